"""The tables of a tree and of a self-organising map."""

import numpy as np

from dbcluster.core.algorithms.trees import parents
from dbcluster.core.prepare.transform import original_units
from dbcluster.db.results.copy import Columns
from dbcluster.pipeline.computed_run import Run


def nodes(run: Run) -> Columns:
    if not (tree := run.labelling.clustering.tree):
        return {}
    rows = run.labelling.clustering.fitted_rows
    keys = run.data.keys.take(slice(None) if rows is None else rows).as_bytes()
    n_rows, numbers = len(keys), np.arange(1, 2 * len(keys), dtype=np.int32)

    def node_numbers(places: np.ndarray) -> np.ndarray:
        return np.ma.masked_equal((places + 1).astype(np.int32), 0)

    return {
        "node": numbers,
        "parent": node_numbers(parents(tree)),
        "left_node": node_numbers(np.append(np.full(n_rows, -1), tree.left)),
        "right_node": node_numbers(np.append(np.full(n_rows, -1), tree.right)),
        "height": np.append(np.zeros(n_rows), tree.heights),
        "size": np.append(np.ones(n_rows), tree.sizes).astype(np.int32),
        "row_key": np.ma.masked_array(np.resize(keys, len(numbers)), numbers > n_rows),
    }


def som_units(run: Run) -> Columns:
    som, prepared = run.labelling.clustering.som, run.data.prepared
    if not som or not prepared:
        return {}
    x, y, z = som.positions.T.astype(np.int32)
    return {
        "unit": np.arange(1, len(x) + 1, dtype=np.int32),
        "x": x,
        "y": y,
        "z": z,
        "hits": som.hits.astype(np.int64),
        "u_height": som.u_heights,
        "cluster": run.labelling.numbered(som.unit_labels),
        "weights": original_units(prepared.recipe, som.weights),
        "scaled_weights": som.weights,
    }
