"""The minimum spanning tree of the rows, which single linkage is made from."""

from dbcluster.core.arrays import Floats, Ints
from dbcluster.core.neighbours.boruvka import boruvka
from dbcluster.core.neighbours.gaps import require_measurable, to_distances
from dbcluster.core.neighbours.kdtree import boxes_help, build_tree
from dbcluster.core.neighbours.prim import prim
from dbcluster.core.progress import Progress
from dbcluster.core.space import Space


def spanning_tree(space: Space, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its length. The edges are not sorted."""
    require_measurable(space)
    if _tree_pays(space):
        first_rows, second_rows, gaps = boruvka(build_tree(space), progress)
    else:
        first_rows, second_rows, gaps = prim(space, progress)
    return first_rows, second_rows, to_distances(space.metric, gaps)


def _tree_pays(space: Space) -> bool:
    """Boxes rule out less with each column. The limit is where the two meet on Gaussian blobs."""
    n_rows, n_columns = space.points.shape
    return boxes_help(space) and n_rows > 1000 + 120 * n_columns**2
