"""The minimum spanning tree of the rows, which single linkage is made from."""

import numpy as np

from dbcluster.core.arrays import Floats, Ints
from dbcluster.core.neighbours.boruvka import boruvka
from dbcluster.core.neighbours.gaps import to_distances
from dbcluster.core.neighbours.kdtree import boxes_help, build_tree
from dbcluster.core.neighbours.prim import prim
from dbcluster.core.neighbours.walk import (
    node_span,
)
from dbcluster.core.progress import Progress
from dbcluster.core.space import Space
from dbcluster.errors import InputError


def spanning_tree(space: Space, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its length. The edges are not sorted."""
    if boxes_help(space) and space.n_rows > 50 * 2 ** space.points.shape[1]:
        tree = build_tree(space)
        if not np.isfinite(node_span(tree, 0, 0)):
            raise InputError(
                "The features are too large to measure distances between rows. "
                'Scale them, for example with "scale": "standard".'
            )
        first_rows, second_rows, gaps = boruvka(tree, progress)
    else:
        first_rows, second_rows, gaps = prim(space, progress)
    return first_rows, second_rows, to_distances(space.metric, gaps)
