"""The pictures. Each drawer gives None where it does not apply to the run."""

from dbcluster.report.pictures import choice, dendrogram, rows, scatter, som
from dbcluster.report.pictures.canvas import Picture, house_style
from dbcluster.report.queries import Results
from dbcluster.report.roster import Roster

_DRAWERS = (
    scatter.projection,
    rows.sizes,
    dendrogram.dendrogram,
    som.u_matrix,
    rows.silhouettes,
    choice.curves,
)


def draw_pictures(results: Results, roster: Roster) -> dict[str, Picture]:
    with house_style():
        return {each.name: each for draw in _DRAWERS if (each := draw(results, roster))}
