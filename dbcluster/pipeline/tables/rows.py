"""The tables that name some of the source's rows."""

import numpy as np

from dbcluster.db.results.copy import Columns, text_column
from dbcluster.pipeline.computed_run import Run
from dbcluster.runtime.rowwise import per_row


def excluded_rows(run: Run) -> Columns:
    exclusions = run.data.exclusions
    if not exclusions.reasons:
        return {}
    rows, reasons = exclusions.rows_and_reasons()
    keys, texts = run.data.all_keys, np.ma.getdata(text_column(exclusions.reasons))
    key_type = keys.take(slice(1)).as_bytes().dtype
    return {
        "row_key": per_row(lambda some: keys.take(some).as_bytes(), rows, dtype=key_type),
        "reason": per_row(texts.take, reasons, dtype=texts.dtype),
    }


def exemplars(run: Run) -> Columns:
    if not (geometry := run.review.geometry):
        return {}
    by_kind = dict(geometry.exemplars)
    by_kind["namesake"] = np.full_like(by_kind["typical"], -1)
    for label, row in run.review.explanation.namesakes.items():
        by_kind["namesake"][label, 0] = row
    found = np.stack(list(by_kind.values()))
    kinds, labels, ranks = np.nonzero(found >= 0)
    rows = found[kinds, labels, ranks]
    return {
        "cluster": run.labelling.numbered(labels),
        "kind": text_column(list(by_kind))[kinds],
        "rank": (ranks + 1).astype(np.int32),
        "row_key": run.data.keys.take(rows).as_bytes(),
        "distance": geometry.internal.distances[rows],
    }


def projections(run: Run) -> Columns:
    if not (geometry := run.review.geometry):
        return {}
    rows = geometry.projection.rows
    return {
        "cluster": run.labelling.numbered(run.labelling.clustering.labels[rows]),
        "row_key": run.data.keys.take(rows).as_bytes(),
        "x": geometry.projection.x,
        "y": geometry.projection.y,
        "silhouette": geometry.internal.silhouettes[rows],
    }
