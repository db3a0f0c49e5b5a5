"""Checks the column that the option `row_weight` names, and turns it into the rows' weights."""

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats
from dbcluster.core.data.findings import Caution
from dbcluster.core.data.weights import NO_WEIGHTS
from dbcluster.db.input.source import Source
from dbcluster.errors import InputError, UnfitRowsError
from dbcluster.runtime.rowwise import gathered, map_rows, per_row

# Within these, weights can be squared and summed. A smaller one counts as 0.
_LEAST, _MOST = 1e-100, 1e20


def read_weights(source: Source, needs_some: bool) -> tuple[Floats, tuple[Caution, ...]]:
    """NULL and NaN count as 0. A fit `needs_some` weight, while a scoring can do without."""
    if not (fields := source.with_role("weight")):
        return NO_WEIGHTS, ()
    assert source.keys is not None
    name, values = fields[0].slot.name, gathered(fields[0].values)

    def is_out_of_range(chunk: Floats) -> Bools:
        return (chunk < 0) | (chunk > _MOST)

    if (is_bad := per_row(is_out_of_range, values, dtype=np.bool_)).any():
        row, n_others = int(is_bad.argmax()), np.count_nonzero(is_bad) - 1
        cause = "negative" if values[row] < 0 else f"over {_MOST:g}"
        others = f", and {n_others:,} more rows are out of range" if n_others else ""
        raise InputError(
            f'a weight cannot be {cause}, but "{name}" is {values[row]:g} at key '
            f"{source.keys.text(row)}{others}. Fix that, or use a view that gives a weight of 0."
        )
    weights = per_row(lambda chunk: np.where(chunk >= _LEAST, chunk, 0.0), values)
    if needs_some and not weights.any():
        raise UnfitRowsError(
            f'"{name}" is 0 or NULL in every row, so no row counts. Name another column in the '
            'option "row_weight", or remove it.'
        )
    if not (n_missing := sum(map_rows(lambda chunk: np.isnan(chunk).sum(), values))):
        return weights, ()
    message = (
        f'"{name}" is NULL or NaN in {n_missing:,} of the {len(values):,} rows. They have a weight '
        "of 0: they are labelled, but shape no cluster or figure. To count them, fill it in."
    )
    return weights, (Caution("missing_weights", message),)
