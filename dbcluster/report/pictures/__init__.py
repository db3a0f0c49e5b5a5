"""The pictures. Each drawer gives None where it does not apply to the run."""

from dbcluster.report.pictures import dendrogram, k_curves, scatter, sizes_and_silhouettes, som
from dbcluster.report.pictures.canvas import Picture, house_style
from dbcluster.report.queries import Results
from dbcluster.report.roster import Roster

_DRAWERS = (
    scatter.projection,
    sizes_and_silhouettes.sizes,
    dendrogram.dendrogram,
    som.u_matrix,
    sizes_and_silhouettes.silhouettes,
    k_curves.curves,
)


def draw_pictures(results: Results, roster: Roster) -> dict[str, Picture]:
    with house_style():
        return {each.name: each for draw in _DRAWERS if (each := draw(results, roster))}
