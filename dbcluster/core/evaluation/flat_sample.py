"""A sample of the rows in Euclidean coordinates, on which k is chosen and structure is judged.

Given distances go through landmark multidimensional scaling (de Silva and Tenenbaum 2004), a sphere
through a map projection, and each of Gower's categories becomes a column of 0 and 1.
"""

from functools import cached_property

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.sampling import generator, shuffled_rows
from dbcluster.core.data.weights import sample_by_weight, take_weights
from dbcluster.core.geometry.axes import leading_subspace
from dbcluster.core.geometry.space import GOWER, PRECOMPUTED, Space, squared_distances
from dbcluster.runtime.jit import ZERO, kernel
from dbcluster.runtime.threads import map_ranges

_LEAST_ROWS, _MOST_ROWS, _MOST_VALUES = 3000, 8000, 2_400_000
_LANDMARKS = 150
_CURVED_COLUMNS = 8  # a sphere of more dimensions passes for a Gaussian blob as it is
_MOST_CATEGORIES = 20  # of one feature; the rarer ones share a column
_FIRST_ROWS = 300  # which tell whether a column repeats its values
_LEVEL_SHARE = 0.05  # of the rows, from which a value is a level of its scale
_MOST_AXES = 24
_GRAPH_ROWS, _NEIGHBOURS = 2000, 12


def sample_size(space: Space) -> int:
    """Enough rows to tell a hundred clusters apart."""
    return min(max(_MOST_VALUES // int(space.points.shape[1]), _LEAST_ROWS), _MOST_ROWS)


class FlatSample:
    """The rows come in random order, so the first few are a sample too.

    Weighted rows are drawn by weight. One that is drawn several times is there once, as a pile of
    copies would pass for a group, and `copies` says how often.
    """

    def __init__(self, space: Space, rows: Ints, copies: Ints, seed: int) -> None:
        self.rows, self.copies, self.seed = rows, copies, seed
        self.space = space.take(rows)
        if space.is_weighted:
            self.space = self.space._replace(weights=copies * (space.total_weight / copies.sum()))
        self.numbers = flat_points(space, rows)
        self.points = self.numbers
        if space.metric == GOWER:
            self.points = np.hstack([self.numbers, *_gower_indicators(self.space)])

    @classmethod
    def draw(cls, space: Space, seed: int, among: Ints | None = None) -> "FlatSample":
        rng, size = generator(seed), sample_size(space)
        weights = space.weights if among is None else take_weights(space.weights, among)
        if np.count_nonzero(weights):
            rows, copies = sample_by_weight(weights, size, rng)
        else:
            rows = shuffled_rows(space.n_rows if among is None else len(among), size, rng)
            copies = np.ones(len(rows), np.int64)
        return cls(space, rows if among is None else among[rows], copies, seed)

    def with_copies(self, positions: Ints) -> Ints:
        return positions.repeat(self.copies[positions])

    @cached_property
    def features(self) -> Ints:
        """The feature behind each column of `points`. The columns of a category share theirs."""
        return _features_of_columns(self.points)

    @cached_property
    def measurements(self) -> Floats:
        """The points without their categories, and with ratings, counts and flags smoothed.

        The empty space between such values comes from how they were recorded, and parts no groups.
        """
        is_measured = np.bincount(self.features)[self.features] == 1
        points = self.points if is_measured.all() else self.points[:, is_measured]
        return _spread_ties(points, self.seed)

    @cached_property
    def narrow_points(self) -> Floats:
        return leading_components(self.points, _MOST_AXES, self.seed)

    @cached_property
    def neighbours(self) -> Ints:
        """For each of the first rows, its nearest among them by `measurements`."""
        points = leading_components(self.measurements[:_GRAPH_ROWS], _MOST_AXES, self.seed)
        columns = points.T.copy()
        found = np.zeros((len(points), min(_NEIGHBOURS, len(points) - 1)), np.int64)
        map_ranges(lambda *ends: _fill_neighbours(points, columns, found, *ends), len(found), 256)
        return found


def leading_components(centred: Floats, size: int, seed: int) -> Floats:
    """At most `size` columns, which keep as much of the spread as they can."""
    if centred.shape[1] <= size:
        return np.ascontiguousarray(centred)
    return centred @ leading_subspace(centred, size, generator(seed))


def flat_points(space: Space, rows: Ints) -> Floats:
    """Centred coordinates for shuffled rows; there may be no column. Categories are left out."""
    points = space.points[rows]
    if space.metric == PRECOMPUTED:
        points = _classical_scaling(space.table, points[:, 0].astype(np.int64))
    elif space.metric == GOWER:
        points = _gower_numbers(points, space.table)
    elif space.is_spherical and points.shape[1] <= _CURVED_COLUMNS:
        points = _unrolled(points)
    points -= points[0].copy()  # so that a constant column comes out as exactly 0
    points -= points.sum(axis=0) / len(points)
    return points


def _classical_scaling(table: Floats, rows: Ints) -> Floats:
    """Coordinates that reproduce the distances to the first rows, as far as any can."""
    squares = table[np.ix_(rows, rows[:_LANDMARKS])] ** 2
    squares -= squares[:_LANDMARKS].mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(-squares[:_LANDMARKS] / 2)
    # Axes no larger than the negative ones only describe how the distance bends.
    real = values > min(max(-3 * values[0], 1e-9 * values[-1]), values[-1] / 2)
    points: Floats = squares @ (vectors[:, real] / np.sqrt(values[real])) / -2
    return points


def _gower_numbers(points: Floats, table: Floats) -> Floats:
    kept = (table[1] == 0) & (table[0] > 0) & ~np.isnan(points).all(axis=0)
    numbers = np.ascontiguousarray(points[:, kept] * table[0, kept])
    # A mean in place of each missing value would look like a cluster.
    for column in numbers.T:
        missing = np.isnan(column)
        column[missing] = np.resize(column[~missing], missing.sum())
    return numbers


def _gower_indicators(space: Space) -> list[Floats]:
    """For each category feature, centred columns in which unlike rows are its weight apart."""
    blocks = []
    for values, weight, is_category in zip(space.points.T, *space.table, strict=True):
        if is_category and weight > 0:
            _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
            ranks = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_CATEGORIES)
            block = np.eye(ranks.max() + 1)[ranks[codes]] * weight / np.sqrt(2)
            blocks.append(block - block.mean(axis=0))
    return blocks


def _unrolled(points: Floats) -> Floats:
    """The azimuthal equidistant map about the mean direction. On the globe: north and east."""
    pole = points.mean(axis=0)
    length = np.linalg.norm(pole)
    pole = pole / length if length > 1e-9 else points[0]
    plane = np.linalg.qr(np.column_stack([pole, np.eye(len(pole))[::-1]])).Q[:, 1:]
    tangents = points @ plane
    sines = np.linalg.norm(tangents, axis=1)
    if not (sines > 1e-12).any():
        return points
    angles = np.arctan2(sines, points @ pole)
    unrolled: Floats = tangents * (angles / np.maximum(sines, 1e-300))[:, None]
    return unrolled


def _features_of_columns(points: Floats) -> Ints:
    """A category is a run of two-valued columns, of which each row has exactly one high."""
    features = np.arange(points.shape[1])
    is_high, is_two_valued = points > 0, _have_two_values(points[:_FIRST_ROWS].copy())
    for start in is_two_valued.nonzero()[0]:
        if features[start] != start:
            continue
        stop, covered = start + 1, is_high[:, start].copy()
        while stop < len(features) and is_two_valued[stop] and not is_high[covered, stop].any():
            covered |= is_high[:, stop]
            stop += 1
            if covered.all():
                features[start:stop] = start
                break
    return features


@kernel
def _have_two_values(points: Floats) -> Bools:
    """By column, whether it has at most two."""
    found = np.ones(points.shape[1], np.bool_)
    for f in range(points.shape[1]):
        first = second = points[0, f]
        for value in points[:, f]:
            second = value if second == first else second
            if value != first and value != second:
                found[f] = False
                break
    return found


def _spread_ties(points: Floats, seed: int) -> Floats:
    """Spreads the copies of each value evenly, to halfway to the next values."""
    first = np.sort(points[:_FIRST_ROWS], axis=0)
    [tied] = ((first[1:] == first[:-1]).sum(axis=0) > len(first) // 10).nonzero()
    if not len(tied):
        return points
    spread, rng = points.copy(), generator(seed)
    for column in tied:
        values, codes, counts = np.unique(points[:, column], False, True, True)
        if len(values) > 1:
            steps = _steps_around(values)
            # Filled-in gaps lie between the levels of a rating, and must not shorten its steps.
            [levels] = (counts >= _LEVEL_SHARE * len(points)).nonzero()
            if len(levels) > 2 and 2 * counts[levels].sum() > len(points):
                wide = _steps_around(values[levels]).clip(max=2 * np.diff(values[levels]).min())
                steps[:, levels] = np.maximum(steps[:, levels], wide)
            below, above = steps
            offsets = rng.uniform(-below[codes] / 2, above[codes] / 2)
            spread[:, column] += np.where(counts[codes] > 1, offsets, 0)
    return spread


def _steps_around(ascending: Floats) -> Floats:
    """Below and above each value. Either is at most twice the other, so that real gaps stay."""
    steps = np.pad(np.diff(ascending), 1, mode="edge")
    return np.minimum([steps[:-1], steps[1:]], [2 * steps[1:], 2 * steps[:-1]])


@kernel
def _fill_neighbours(points: Floats, columns: Floats, found: Ints, start: int, stop: int) -> None:
    squares, least = np.empty(len(points)), np.empty(found.shape[1])
    for row in range(start, stop):
        squared_distances(points[row], columns, ZERO, squares)
        squares[row] = np.inf
        least[:] = np.inf
        for other in range(len(points)):
            rank = len(least) - 1
            if squares[other] < least[rank]:
                while rank > 0 and squares[other] < least[rank - 1]:
                    least[rank], found[row, rank] = least[rank - 1], found[row, rank - 1]
                    rank -= 1
                least[rank], found[row, rank] = squares[other], other
