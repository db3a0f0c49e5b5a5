"""FasterPAM's step: the best swap for a candidate row, from one scan of its distances.

Schubert and Rousseeuw's idea is that each row's nearest and second-nearest medoid are enough to
price all k swaps at once.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.least_two import least_two
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import Space, distances
from dbcluster.runtime.jit import fast_kernel, kernel

_TILE_BYTES = 2**18
_BATCH = 8  # candidates that share a tile of rows while it is in the cache
_ROUNDING = 1e-10  # a saving under this share of its terms is not real


class State(NamedTuple):
    """The medoids, and each row's two nearest among them."""

    medoids: Ints
    medoid_columns: Floats
    nearest: Ints  # 2 x rows: places in `medoids`
    gaps: Floats  # 2 x rows: the distances to them
    members: Ints  # rows, cluster by cluster
    member_gaps: Floats  # `gaps` in that order, so that sums by cluster vectorise
    starts: Ints


def start_state(space: Space, medoids: Ints) -> State:
    n, k = space.n_rows, len(medoids)
    state = State(
        medoids.copy(),
        space.points[medoids].T.copy(),
        np.empty((2, n), dtype=np.int64),
        np.empty((2, n)),
        np.empty(n, dtype=np.int64),
        np.empty((2, n)),
        np.empty(k + 1, dtype=np.int64),
    )
    _find_nearest_two(space, state, np.arange(n))
    _sort_members(state)
    return state


@kernel
def distance_rows(space: Space, columns: Floats, rows: Ints, out: Floats) -> None:
    """The distances from each of `rows` to every row."""
    n = columns.shape[1]
    tile = max(_TILE_BYTES // (8 * max(len(columns), 1)), 128)
    for start in range(0, n, tile):
        for i in range(len(rows)):
            line = out[i, start : min(start + tile, n)]
            distances(space.metric, space.table, space.points[rows[i]], columns, start, line)


@kernel
def price_swaps(
    space: Space, columns: Floats, state: State, candidates: Ints, savings: Floats
) -> None:
    """What each candidate's best swap would save, or 0."""
    lines = np.empty((_BATCH, columns.shape[1]))
    for start in range(0, len(candidates), _BATCH):
        batch = candidates[start : start + _BATCH]
        distance_rows(space, columns, batch, lines)
        for i in range(len(batch)):
            savings[start + i] = _best_swap(state, batch[i], lines[i])[1]


@kernel
def make_swaps(space: Space, columns: Floats, state: State, candidates: Ints) -> int:
    """Swaps in, one after another, each candidate that still saves something. Gives the count."""
    lines = np.empty((1, columns.shape[1]))
    n_swaps = 0
    for i in range(len(candidates)):
        distance_rows(space, columns, candidates[i : i + 1], lines)
        place, saving = _best_swap(state, candidates[i], lines[0])
        if saving > 0:
            _swap(space, state, place, candidates[i], lines[0])
            n_swaps += 1
    return n_swaps


@kernel
def _best_swap(state: State, candidate: int, line: Floats) -> tuple[int, float]:
    """The medoid whose place the candidate should take, and the saving."""
    # Medoids stay apart and each is its own nearest, so no cluster empties. That is not a given
    # with missing values or given distances, where unlike rows can be at distance 0.
    if line[candidate] > 0 or state.gaps[1, candidate] == 0:
        return 0, 0.0
    twin = state.nearest[0, candidate] if state.gaps[0, candidate] == 0 else -1
    members, gaps, starts = state.members, state.member_gaps, state.starts
    gain, least_loss, best = 0.0, np.inf, 0
    for place in range(len(state.medoids)):
        a, b = starts[place], starts[place + 1]
        cluster_gain, loss = _gain_and_loss(line, members[a:b], gaps[0, a:b], gaps[1, a:b])
        gain += cluster_gain
        if loss < least_loss and (twin < 0 or twin == place):
            least_loss, best = loss, place
    return best, (gain - least_loss if gain - least_loss > _ROUNDING * gain else 0.0)


@fast_kernel
def _gain_and_loss(line: Floats, rows: Ints, first: Floats, second: Floats) -> tuple[float, float]:
    """What one cluster's rows gain by the candidate, and then lose if their medoid goes."""
    gain = loss = 0.0
    for j in range(len(rows)):
        gap = line[np.uint64(rows[j])]
        change = (gap if gap < second[j] else second[j]) - first[j]
        gain -= change if change < 0 else 0.0
        loss += change if change > 0 else 0.0
    return gain, loss


@kernel
def _swap(space: Space, state: State, place: int, candidate: int, line: Floats) -> None:
    state.medoids[place] = candidate
    for f in range(len(state.medoid_columns)):
        state.medoid_columns[f, place] = space.points[candidate, f]
    nearest, gaps = state.nearest, state.gaps
    orphans, n_orphans = np.empty(len(line), np.int64), 0
    for row in range(len(line)):
        gap = line[row]
        if nearest[0, row] == place and gap <= gaps[1, row]:
            gaps[0, row] = gap
        elif gap < gaps[0, row]:
            nearest[1, row], gaps[1, row] = nearest[0, row], gaps[0, row]
            nearest[0, row], gaps[0, row] = place, gap
        elif gap < gaps[1, row]:
            nearest[1, row], gaps[1, row] = place, gap
        elif nearest[0, row] == place or nearest[1, row] == place:
            orphans[n_orphans] = row
            n_orphans += 1
    _find_nearest_two(space, state, orphans[:n_orphans])
    _sort_members(state)


@kernel
def _find_nearest_two(space: Space, state: State, rows: Ints) -> None:
    line = np.empty(len(state.medoids))
    nearest, gaps = state.nearest, state.gaps
    for row in rows:
        distances(space.metric, space.table, space.points[row], state.medoid_columns, 0, line)
        nearest[0, row], nearest[1, row], gaps[0, row], gaps[1, row] = least_two(line)


@kernel
def _sort_members(state: State) -> None:
    nearest, starts, members = state.nearest[0], state.starts, state.members
    gaps, member_gaps = state.gaps, state.member_gaps
    starts[:] = 0
    for row in range(len(nearest)):
        starts[nearest[row]] += 1
    for place in range(1, len(starts)):
        starts[place] += starts[place - 1]
    for row in range(len(nearest) - 1, -1, -1):
        starts[nearest[row]] -= 1
        j = starts[nearest[row]]
        members[j], member_gaps[0, j], member_gaps[1, j] = row, gaps[0, row], gaps[1, row]
