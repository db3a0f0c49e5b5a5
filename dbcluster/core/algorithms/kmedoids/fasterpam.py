"""FasterPAM's search: swap a medoid for another row whenever that lowers the cost.

Each row keeps its nearest and second-nearest medoid. With those, one scan of a candidate's
distances evaluates its swap with each of the k medoids. Unlike PAM, it does not look for the best
swap of all, but makes a helpful one as soon as it is found.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.clustering import Iteration, ratio_stalled
from dbcluster.core.algorithms.kmedoids.working_set import WorkingSet, distance_rows
from dbcluster.core.algorithms.two_nearest import two_nearest
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.space import Space, distances
from dbcluster.options import Options
from dbcluster.runtime.jit import fast_kernel, kernel
from dbcluster.runtime.threads import map_ranges

_FIRST_BLOCK, _LARGEST_BLOCK = 64, 2_048  # candidates that are evaluated against the same medoids
_TASK_PAIRS = 400_000
_NEIGHBOURS = 24
_BATCH = 8  # candidates that share a tile of rows while it is in the cache
_ROUNDING = 1e-10  # a saving under this share of its terms is not real


@dataclass(frozen=True)
class Solution:
    medoids: Ints  # rows of the working set
    cost: float
    converged: bool
    iterations: tuple[Iteration, ...]


def run_fasterpam(
    working_set: WorkingSet,
    starts: Ints,
    n_candidates: int,
    options: Options,
    rng: np.random.Generator,
    progress: Progress,
) -> Solution:
    """Passes of swaps until none helps. Each tries `n_candidates` rows as a medoid."""
    search = _Search(working_set, starts)
    candidates = rng.permutation(len(working_set.rows))
    iterations: list[Iteration] = []
    converged = False
    while not converged and len(iterations) < options.max_iter:
        cost, labels = search.cost, search.state.nearest[0].copy()
        if n_candidates < len(working_set.rows):
            candidates = search.draw_candidates(n_candidates, rng)
        done = 1 - 0.25 ** len(iterations)
        n_swaps = search.run_pass(candidates, part(progress, done, done + 0.75 * (1 - done)))
        iterations.append(search.measure(labels))
        converged = (
            n_swaps == 0
            or cost - search.cost < options.tol * cost
            or (options.stop == "ratio" and ratio_stalled(iterations))
        )
    return Solution(search.state.medoids, search.cost, converged, tuple(iterations))


def run_pam_swaps(working_set: WorkingSet, starts: Ints) -> Ints:
    """The original PAM's SWAP phase, which always makes the best swap of all."""
    search = _Search(working_set, starts)
    while search.try_swaps(np.arange(len(working_set.rows)), most=1):
        pass
    return search.state.medoids


class _Search:
    def __init__(self, working_set: WorkingSet, starts: Ints) -> None:
        self._space, self._columns = working_set.space, working_set.columns
        self.state = initial_state(working_set, starts)
        self._n_swaps = 0
        self._evaluated_at = np.full(working_set.space.n_rows, -1)  # the count of swaps by then
        self._clusters_seen = np.full((2, len(starts)), -1)  # each cluster's medoid and size

    @property
    def cost(self) -> float:
        return float((self.state.weights * self.state.nearest_distances[0]).sum())

    def draw_candidates(self, count: int, rng: np.random.Generator) -> Ints:
        """Half are the rows nearest to the medoids, which may replace them.

        The others are drawn, and likelier if far from every medoid, as they have most to gain.
        """
        weights, own = self.state.weights, self.state.nearest_distances[0]
        odds = weights * (own + self.cost / len(weights))
        drawn = np.argsort(-odds / rng.exponential(size=len(odds)), kind="stable")[: count // 2]
        k = len(self.state.medoids)
        nearest = [self._nearest_members(label, count // 2 // k) for label in range(k)]
        return np.concatenate([drawn, *nearest])

    def run_pass(self, candidates: Ints, progress: Progress) -> int:
        """Gives the number of swaps."""
        before, start, size = self._n_swaps, 0, _FIRST_BLOCK
        while start < len(candidates):
            # After a swap, the rows around the changed medoids are tried at once. Left for later,
            # each such small move would cost one more pass.
            swapped = self.try_swaps(candidates[start : start + size])
            while swapped:
                swapped = self.try_swaps(self._neighbours())
            start, size = start + size, min(2 * size, _LARGEST_BLOCK)
            progress(min(start / len(candidates), 1.0))
        return self._n_swaps - before

    def measure(self, labels_before: Ints) -> Iteration:
        medoids = self._space.take(self.state.medoids)

        def between(start: int, stop: int) -> float:
            out = np.empty((stop - start, medoids.n_rows))
            distance_rows(medoids, self.state.medoid_columns, np.arange(start, stop), out)
            return float(out.sum())

        return Iteration(
            wcv=float((self.state.weights * self.state.nearest_distances[0] ** 2).sum()),
            bcv=sum(map_ranges(between, medoids.n_rows, 256)) / 2,
            moved=int((self.state.nearest[0] != labels_before).sum()),
        )

    def try_swaps(self, candidates: Ints, most: int | None = None) -> bool:
        """Evaluates the candidates on all threads, then swaps in those that help, best first."""
        candidates = candidates[self._evaluated_at[candidates] != self._n_swaps]
        self._evaluated_at[candidates] = self._n_swaps
        savings = np.empty(len(candidates))

        def evaluate(start: int, stop: int) -> None:
            batch = slice(start, stop)
            evaluate_swaps(
                self._space, self._columns, self.state, candidates[batch], savings[batch]
            )

        map_ranges(evaluate, len(candidates), max(_TASK_PAIRS // self._space.n_rows, 16))
        helpful = candidates[np.argsort(-savings, kind="stable")[: np.count_nonzero(savings)]]
        n_swaps = make_swaps(self._space, self._columns, self.state, helpful[:most])
        self._n_swaps += n_swaps
        return n_swaps > 0

    def _neighbours(self) -> Ints:
        """A few rows next to the medoid of each cluster that changed."""
        before, sizes = self._clusters_seen, np.diff(self.state.cluster_starts)
        self._clusters_seen = np.stack([self.state.medoids, sizes])
        changed = np.flatnonzero((before != self._clusters_seen).any(axis=0)).tolist()
        found = [self._nearest_members(j, min(_NEIGHBOURS, 1 + sizes[j] // 8)) for j in changed]
        return np.concatenate([np.empty(0, dtype=np.int64), *found])

    def _nearest_members(self, label: int, count: int) -> Ints:
        """The rows of a cluster that are nearest to its medoid, the medoid's duplicates aside."""
        start, stop = self.state.cluster_starts[label : label + 2]
        own = self.state.member_distances[0, start:stop]
        apart = np.flatnonzero(own)
        if len(apart) > count:
            apart = apart[own[apart] <= np.partition(own[apart], count)[count]]
            apart = apart[np.argsort(own[apart], kind="stable")[:count]]
        return self.state.members[start + apart]


class State(NamedTuple):
    """The medoids, and each row's two nearest among them."""

    medoids: Ints
    medoid_columns: Floats
    nearest: Ints  # (2, rows): the labels of the nearest and the second-nearest medoid
    nearest_distances: Floats  # (2, rows)
    weights: Floats  # of the rows
    members: Ints  # rows, cluster by cluster
    # Copies in that order, so that the sums by cluster vectorise.
    member_distances: Floats
    member_weights: Floats
    cluster_starts: Ints  # (k + 1): where each cluster begins in `members`


def initial_state(working_set: WorkingSet, medoids: Ints) -> State:
    space, n, k = working_set.space, len(working_set.rows), len(medoids)
    state = State(
        medoids.copy(),
        space.points[medoids].T.copy(),
        np.empty((2, n), dtype=np.int64),
        np.empty((2, n)),
        working_set.weights,
        np.empty(n, dtype=np.int64),
        np.empty((2, n)),
        np.empty(n),
        np.empty(k + 1, dtype=np.int64),
    )
    _find_nearest_two(space, state, np.arange(n))
    _sort_members(state)
    return state


@kernel
def evaluate_swaps(
    space: Space, columns: Floats, state: State, candidates: Ints, savings: Floats
) -> None:
    """What each candidate's best swap would save, or 0."""
    to_candidates = np.empty((_BATCH, columns.shape[1]))
    for start in range(0, len(candidates), _BATCH):
        batch = candidates[start : start + _BATCH]
        distance_rows(space, columns, batch, to_candidates)
        for i in range(len(batch)):
            savings[start + i] = _best_swap(state, batch[i], to_candidates[i])[1]


@kernel
def make_swaps(space: Space, columns: Floats, state: State, candidates: Ints) -> int:
    """Swaps in, one after another, each candidate that still saves something. Gives the count."""
    to_candidates = np.empty((1, columns.shape[1]))
    n_swaps = 0
    for i in range(len(candidates)):
        distance_rows(space, columns, candidates[i : i + 1], to_candidates)
        label, saving = _best_swap(state, candidates[i], to_candidates[0])
        if saving > 0:
            _swap(space, state, label, candidates[i], to_candidates[0])
            n_swaps += 1
    return n_swaps


@kernel
def _best_swap(state: State, candidate: int, to_candidate: Floats) -> tuple[int, float]:
    """The medoid that the candidate should replace, and the saving."""
    # No cluster may empty, so a medoid must be at distance 0 from itself and from no other medoid.
    # With missing values or given distances, even rows that differ can be at distance 0.
    if to_candidate[candidate] > 0 or state.nearest_distances[1, candidate] == 0:
        return 0, 0.0
    same_as = state.nearest[0, candidate] if state.nearest_distances[0, candidate] == 0 else -1
    members, known, cluster_starts = state.members, state.member_distances, state.cluster_starts
    weights = state.member_weights
    gain, least_loss, best = 0.0, np.inf, 0
    for label in range(len(state.medoids)):
        a, b = cluster_starts[label], cluster_starts[label + 1]
        cluster_gain, loss = _gain_and_loss(
            to_candidate, members[a:b], known[0, a:b], known[1, a:b], weights[a:b]
        )
        gain += cluster_gain
        if loss < least_loss and (same_as < 0 or same_as == label):
            least_loss, best = loss, label
    return best, (gain - least_loss if gain - least_loss > _ROUNDING * gain else 0.0)


@fast_kernel
def _gain_and_loss(
    to_candidate: Floats, rows: Ints, first: Floats, second: Floats, weights: Floats
) -> tuple[float, float]:
    """What one cluster's rows gain by the candidate, and then lose if their medoid goes."""
    gain = loss = 0.0
    for j in range(len(rows)):
        distance = to_candidate[np.uint64(rows[j])]
        change = weights[j] * ((distance if distance < second[j] else second[j]) - first[j])
        gain -= change if change < 0 else 0.0
        loss += change if change > 0 else 0.0
    return gain, loss


@kernel
def _swap(space: Space, state: State, label: int, candidate: int, to_candidate: Floats) -> None:
    state.medoids[label] = candidate
    for f in range(len(state.medoid_columns)):
        state.medoid_columns[f, label] = space.points[candidate, f]
    nearest, nearest_distances = state.nearest, state.nearest_distances
    # Rows that lost one of their two nearest medoids, and must be measured against all.
    orphans, n_orphans = np.empty(len(to_candidate), np.int64), 0
    for row in range(len(to_candidate)):
        distance = to_candidate[row]
        if nearest[0, row] == label and distance <= nearest_distances[1, row]:
            nearest_distances[0, row] = distance
        elif distance < nearest_distances[0, row]:
            nearest[1, row], nearest_distances[1, row] = nearest[0, row], nearest_distances[0, row]
            nearest[0, row], nearest_distances[0, row] = label, distance
        elif distance < nearest_distances[1, row]:
            nearest[1, row], nearest_distances[1, row] = label, distance
        elif nearest[0, row] == label or nearest[1, row] == label:
            orphans[n_orphans] = row
            n_orphans += 1
    _find_nearest_two(space, state, orphans[:n_orphans])
    _sort_members(state)


@kernel
def _find_nearest_two(space: Space, state: State, rows: Ints) -> None:
    to_medoids = np.empty(len(state.medoids))
    nearest, nearest_distances = state.nearest, state.nearest_distances
    for row in rows:
        distances(space.metric, space.table, space.points[row], state.medoid_columns, 0, to_medoids)
        nearest[0, row], nearest[1, row], to_first, to_second = two_nearest(to_medoids)
        nearest_distances[0, row], nearest_distances[1, row] = to_first, to_second


@kernel
def _sort_members(state: State) -> None:
    nearest, cluster_starts, members = state.nearest[0], state.cluster_starts, state.members
    nearest_distances, member_distances = state.nearest_distances, state.member_distances
    weights, member_weights = state.weights, state.member_weights
    cluster_starts[:] = 0
    for row in range(len(nearest)):
        cluster_starts[nearest[row]] += 1
    for label in range(1, len(cluster_starts)):
        cluster_starts[label] += cluster_starts[label - 1]
    for row in range(len(nearest) - 1, -1, -1):
        cluster_starts[nearest[row]] -= 1
        j = cluster_starts[nearest[row]]
        members[j], member_weights[j] = row, weights[row]
        member_distances[0, j] = nearest_distances[0, row]
        member_distances[1, j] = nearest_distances[1, row]
