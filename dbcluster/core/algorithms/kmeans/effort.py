"""Where k-means gives up its last few tenths of a percent, to save most of its time.

Among very wide rows, such as embeddings, every row is nearly as far from other centres as from its
own. So bounds skip few rows, each step costs a full pass, and tiny gains go on for dozens of steps.
"""

from dbcluster.core.data.arrays import Floats

WIDE_COLUMNS = 200
_COSTLY_PASS = 2**28  # rows x centres x columns


def is_costly(points: Floats, k: int) -> bool:
    n_rows, n_columns = points.shape
    return n_columns >= WIDE_COLUMNS and n_rows * k * n_columns >= _COSTLY_PASS
