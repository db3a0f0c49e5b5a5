"""The pictures. Each drawer gives None where it does not apply to the run."""

from dbcluster.report.pictures import choice, dendrogram, drift, grids, rows, som
from dbcluster.report.pictures.canvas import Picture, house_style
from dbcluster.report.queries import Results
from dbcluster.report.roster import Roster

_DRAWERS = (
    rows.projection,
    grids.profiles,
    grids.centres,
    rows.sizes,
    drift.shares,
    drift.features,
    grids.transitions,
    dendrogram.dendrogram,
    som.u_matrix,
    rows.silhouettes,
    grids.contingency,
    choice.curves,
)


def draw_pictures(results: Results, roster: Roster) -> list[Picture]:
    with house_style():
        return [picture for draw in _DRAWERS if (picture := draw(results, roster))]
