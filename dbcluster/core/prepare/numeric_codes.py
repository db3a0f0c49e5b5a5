"""Numbers that stand for categories, such as region 3, made into categories to describe by."""

from dataclasses import replace

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import NULL_BITS, Column
from dbcluster.core.prepare.cautions import MAX_CATEGORIES
from dbcluster.core.prepare.column_choice import holds_codes
from dbcluster.core.prepare.survey import Survey
from dbcluster.runtime.rowwise import chunk_results, map_rows, zeros_beside


def with_codes_as_categories(survey: Survey) -> Column:
    """The column as it is, unless it holds codes."""
    column = survey.column
    if not holds_codes(survey):
        return column
    found: set[float] = set()
    for some in chunk_results(lambda chunk: np.unique(chunk[np.isfinite(chunk)]), column.values):
        found.update(some.tolist())
        if len(found) > MAX_CATEGORIES or (some % 1).any():  # in rows that the sample lacks
            return column
    categories = tuple(sorted(f"{abs(code):.0f}" for code in found))
    values = category_positions(column.values, categories, other=np.nan)
    # SQL takes '3' for a number where it is compared with one, so a rule needs no cast.
    return replace(column, kind="category", values=values, categories=categories, needs_cast=False)


def category_positions(numbers: Floats, categories: tuple[str, ...], other: float) -> Floats:
    """Each number's position in `categories`. It is `other` for one that is not there, nor NULL."""
    codes = np.array([float(text) for text in categories])
    order = np.argsort(codes)

    def fill(chunk: Floats, out: Floats) -> None:
        nearest = order.take(np.searchsorted(codes[order], chunk), mode="clip")
        out[:] = np.where(codes[nearest] == chunk, nearest, other)
        out[chunk.view(np.uint64) == NULL_BITS] = np.nan

    positions = zeros_beside(numbers)
    map_rows(fill, numbers, writes=[positions])
    return positions
