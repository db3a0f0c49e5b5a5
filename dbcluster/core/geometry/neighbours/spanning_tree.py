"""The minimum spanning tree of the rows, which single linkage is made from."""

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.boruvka import boruvka
from dbcluster.core.geometry.neighbours.filtered_kruskal import sieve, sieve_bytes
from dbcluster.core.geometry.neighbours.float32_bounds import screen_helps
from dbcluster.core.geometry.neighbours.kdtree import boxes_help, build_tree, tree_bytes
from dbcluster.core.geometry.neighbours.prim import prim
from dbcluster.core.geometry.neighbours.reduced_distance import require_measurable, to_distances
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.threads import thread_count


def spanning_tree(space: Space, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its length. The edges are not sorted."""
    require_measurable(space)
    if _tree_pays(space):
        first_rows, second_rows, gaps = boruvka(build_tree(space), progress)
    elif screen_helps(space):
        first_rows, second_rows, gaps = sieve(space.points, progress)
    else:
        first_rows, second_rows, gaps = prim(space, progress)
    return first_rows, second_rows, to_distances(space.metric, gaps)


def spanning_tree_bytes(space: Space) -> int:
    if _tree_pays(space):
        return tree_bytes(space) + (80 + 8 * thread_count()) * space.n_rows
    if screen_helps(space):
        return sieve_bytes(space.points)
    return space.points.nbytes + 24 * space.n_rows


def _tree_pays(space: Space) -> bool:
    """Boxes rule out less with each column. The limit is where the two meet on Gaussian blobs."""
    n_rows, n_columns = space.points.shape
    return (
        boxes_help(space) and n_rows > 1000 + (400 if screen_helps(space) else 120) * n_columns**2
    )
