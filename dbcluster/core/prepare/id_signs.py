"""How a column's values give it away as an id, whatever it is called."""

from collections.abc import Sequence

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.prepare.survey import ENOUGH_VALUES, Survey

_FIRST_ROWS = 5000  # in which the order of the values is looked at
_LEAST_GROUPS = 30  # to tell ids by, where the rows are in no order


def id_behaviour(survey: Survey) -> str | None:
    """The sign that the column shows by itself, if any."""
    if not survey.has_whole_numbers or len(survey.distinct) < 10:
        return None
    first = survey.column.values[:_FIRST_ROWS]
    first = first[np.abs(first) < 2**53]
    if len(first) < ENOUGH_VALUES:
        return None
    distinct = np.unique(first)
    # An id has no groups, so wide gaps speak for a measurement.
    is_even = np.diff(distinct).max(initial=0) < 0.1 * (distinct[-1] - distinct[0])
    if is_even and len(distinct) > 0.9 * len(first) and np.mean(np.diff(first) == 1) > 0.7:
        return "it counts the rows off"
    # Measurements packed this densely would repeat about ten times.
    if is_even and len(distinct) == len(first) and np.ptp(first) < len(first) ** 2 / 20:
        return "its whole numbers never repeat"
    # The rows of each person or firm follow each other, and there are often as many of each.
    blocks = np.diff(np.flatnonzero(np.diff(first, prepend=np.nan, append=np.nan)))
    if len(blocks) == len(distinct) and 20 <= len(blocks) <= len(first) / 2:
        is_balanced = np.bincount(blocks).max() > 0.7 * len(blocks)
        if is_balanced or np.array_equal(distinct, np.arange(1, len(distinct) + 1)):
            return "it numbers blocks of rows"
    return None


def numbers_groups(survey: Survey, table: Sequence[Survey]) -> bool:
    """Whether it holds ids of schools or firms, each with traits of its own in another column."""
    if not survey.has_whole_numbers:
        return False
    others = [each for each in table if each is not survey and each.column.kind != "vector"]
    return _sorts_groups(survey, others) or _counts_groups_off(survey, others)


def _sorts_groups(survey: Survey, others: Sequence[Survey]) -> bool:
    """The rows are sorted by it, and another column changes only where it does.

    The table may as well be sorted by a measurement, but what follows from that rises or falls
    with it, as a square or a band does. Values are halved so that no difference overflows.
    """

    def has_attribute(starts: Bools, other: Survey) -> bool:
        steps = np.diff(np.nan_to_num(other.column.values[: len(starts) + 1]) / 2)
        return not steps[~starts].any() and min((steps > 0).sum(), (steps < 0).sum()) >= 3

    if not (np.diff(survey.sample.values[~survey.is_missing] / 2) >= 0).all():
        return False
    first = survey.column.values[:_FIRST_ROWS]
    starts = first[1:] != first[:-1]
    return 10 <= starts.sum() <= len(starts) / 2 and any(has_attribute(starts, o) for o in others)


def _counts_groups_off(survey: Survey, others: Sequence[Survey]) -> bool:
    """It runs from 1 to n without thinning out, and group 7 is no more like 8 than like any other.

    A count or a score has few rows at its far end, and other columns change smoothly along it.
    """
    n_groups = len(survey.distinct)
    if n_groups < _LEAST_GROUPS or survey.distinct[0] != 1 or survey.distinct[-1] > 1.1 * n_groups:
        return False
    groups = np.searchsorted(survey.distinct, survey.sample.values[~survey.is_missing])
    sizes = np.bincount(groups)
    fifths = [part.mean() for part in np.array_split(sizes, 5)]
    # Groups of one size are a cycle, such as the weeks of each year.
    if sizes.mean() < 3 or max(fifths) > 2.5 * min(fifths) or sizes.var() < sizes.mean() / 4:
        return False
    return any(_jumps_about(groups, each.sample.values[~survey.is_missing]) for each in others)


def _jumps_about(groups: Ints, values: Floats) -> bool:
    """Whether the groups' means differ (the F ratio), in no order (von Neumann's ratio)."""
    is_known = np.abs(values) < 1e100
    groups, values = np.unique(groups[is_known], return_inverse=True)[1], values[is_known]
    sizes = np.bincount(groups)
    if not _LEAST_GROUPS <= len(sizes) <= len(values) / 2:
        return False
    means = np.bincount(groups, values) / sizes
    between = sizes @ (means - values.mean()) ** 2 / (len(sizes) - 1)
    within = np.sum((values - means[groups]) ** 2) / (len(values) - len(sizes))
    is_varied = np.ptp(values) > 0 and between > 4 * within
    # The median, so that a few odd groups do not decide. It is 0.9 variances for a random order.
    return bool(is_varied and np.median(np.diff(means) ** 2) > 0.3 * means.var())
