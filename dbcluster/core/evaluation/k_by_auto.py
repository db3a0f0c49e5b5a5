"""The rules behind k_by "auto": the natural groups where there are any, else a useful cut.

Fitting every k up to 100 would take too long. So k-means cuts a sample into many small pieces,
Ward's method merges them, and the few k at which the cost of a merge jumps are tried besides the
small ones. Of the clusterings that thin regions part, the finest with clear borders wins. Where
there is none, the rows are a continuum, and the cut of 3 to 8 segments that best repeats on
resampled rows wins.
"""

from collections.abc import Sequence

import numpy as np

from dbcluster.algorithms import AGGLOMERATIVE, KMEANS, Algorithm
from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem
from dbcluster.core.data.arrays import Floats, Labels
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.evaluation.flat_sample import FlatSample, leading_components, sample_size
from dbcluster.core.evaluation.k_sweep import KS_PER_PASS, Sweep, best_k
from dbcluster.core.evaluation.reproducibility import dependence, reproducibility
from dbcluster.core.evaluation.separation import Separation, measure_separation
from dbcluster.core.geometry.duplicates import distinct_rows
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options

_SMALL_KS = 9  # how many of the lowest k are always tried
_SCAN_AXES = 100
_ROWS_PER_PIECE = 5
_LEAST_JUMP, _MOST_JUMPS = 1.3, 3
_MOST_STEPS = 5  # from a promising k to its neighbours
_WELL_SEPARATED, _STRONG = 0.5, 0.7  # mean silhouettes, after Kaufman and Rousseeuw
_MANY_GROUPS = 12  # more are hard to act on, and need more evidence
_SHARP_ELBOW = 3.0  # what the last cluster gains, over what one more would; chance gives 2
_HINT = 1.5  # evidence for a gap that is too weak to call it natural
_RICH_INSIDE = 0.1  # the dependence within a group, from which it is worth cutting

_MOST_SEGMENTS = 8
_ROWS_PER_SEGMENT = 8
_LARGEST_SHARE, _SMALLEST_SHARE = 0.8, 0.01
# Added to a cut's ARI on resampled rows. Fewer segments repeat more easily, but tell less.
_PREFERENCE = {2: -0.3, 4: 0.03, 5: 0.04, 6: 0.04, 7: 0.02}


class AutoK:
    """Tries the likely values of k when it is made, and then chooses among them."""

    def __init__(
        self,
        problem: Problem,
        algorithm: Algorithm,
        clusterer: Clusterer,
        ks: range,
        progress: Progress,
    ) -> None:
        space, options = problem.space, problem.options
        self._algorithm, self._options = algorithm, options
        self._sample = FlatSample.draw(space, options.seed)
        self._labels: dict[int, Labels] = {}  # of the sample's rows
        self._separations: dict[int, Separation] = {}
        self._tried: set[int] = set()
        self.whole_fits: dict[int, Clustering] = {}  # kept for small tables only

        # Once a tree or a map is made, cutting it costs little, and another would cut differently.
        self._is_small = space.n_rows <= sample_size(space)
        self._fits_all = self._is_small or algorithm.shared_work > 0.5
        if not self._fits_all:
            space = self._sample.space
            clusterer = algorithm.begin(Problem(space, options), silent)
        first = list(ks)
        if options.k_range is None:
            first = [*ks[:_SMALL_KS], *_promising_ks(self._sample, ks[_SMALL_KS:])]
        if options.silhouette == "auto":
            options = options.model_copy(update={"silhouette": "sampled"})
        self.sweep = Sweep(space, clusterer, options, max(first))
        self._try(first, part(progress, 0.1, 0.8))
        for _ in range(_MOST_STEPS if self.sweep.scores else 0):
            if k := self._leading_k():
                self._try([near for near in (k - 1, k + 1) if near in ks], silent)

    def choose(self) -> tuple[int, str]:
        """The k, and the reason in plain words."""
        exact = [k for k, wss in self.sweep.curve("wss").items() if wss == 0]
        is_one_scale = self._sample.points.shape[1] == 1  # such as a rating, which can be banded
        if exact and not (is_one_scale and exact[0] > _MOST_SEGMENTS):
            return exact[0], f"There are just {exact[0]} different rows, so each has a cluster."
        if (k := self._natural_k()) and not self._hides_a_continuum(k):
            return k, f"The rows fall into {k} natural groups, with few rows between them."
        return self._useful_k()

    def natural_ks(self) -> list[int]:
        return sorted(k for k, found in self._separations.items() if found.is_natural)

    def _try(self, ks: Sequence[int], progress: Progress) -> None:
        ks = [k for k in ks if k not in self._tried]
        self._tried.update(ks)
        for start in range(0, len(ks), KS_PER_PASS):
            batch = ks[start : start + KS_PER_PASS]
            share = part(progress, start / len(ks), (start + len(batch)) / len(ks))
            for k, fit in self.sweep.fit(batch, share).items():
                self._labels[k] = fit.labels[self._sample.rows] if self._fits_all else fit.labels
                self._separations[k] = measure_separation(self._sample, self._labels[k])
                self.sweep.scores[k]["separation"] = self._separations[k].evidence
                if self._is_small:
                    self.whole_fits[k] = fit

    def _leading_k(self) -> int | None:
        if self._algorithm.has_likelihood:
            return best_k({k: -bic for k, bic in self.sweep.curve("bic").items()})
        return self._finest_clear_k(self.natural_ks())

    def _natural_k(self) -> int | None:
        natural = self.natural_ks()
        k = self._finest_clear_k(natural)
        if k and k > _MANY_GROUPS and self._options.k_range is None and self._may_be_lumps(k):
            return self._finest_clear_k([each for each in natural if each <= _MOST_SEGMENTS])
        return k

    def _finest_clear_k(self, natural: list[int]) -> int | None:
        """The silhouette's favourite among the natural k, or a finer one with more clear borders.

        The silhouette alone would merge groups that are near each other and far from the rest.
        """
        if not natural:
            return None
        silhouettes, found = self.sweep.curve("silhouette"), self._separations
        best = best_k({k: silhouettes[k] for k in natural})
        for k in natural:
            if k > best and found[k].adds_clear_borders_to(found[best]):
                best = k
        return best

    def _may_be_lumps(self, k: int) -> bool:
        """Whether the rows are merely lumpy, so that another k would do as well.

        The years of each firm in a panel lie together, with faint borders. Copies, such as the
        purchases at one week's prices, make clear borders by piling up. Real groups may show either
        sign too, but then they are tight, or their number is at an elbow of the WSS.
        """
        wss, sample = self.sweep.curve("wss"), self._sample
        if self.sweep.curve("silhouette")[k] >= _STRONG:
            return False
        if {k - 1, k + 1} <= wss.keys() and (
            wss[k - 1] - wss[k] > _SHARP_ELBOW * abs(wss[k] - wss[k + 1])
        ):
            return False
        n_distinct = len(distinct_rows(sample.space, np.random.default_rng(sample.seed).normal))
        return not self._separations[k].is_clear or 2 * n_distinct < len(sample.rows)

    def _hides_a_continuum(self, k: int) -> bool:
        """Whether the groups are too coarse to be of use, and the largest has more to tell."""
        is_loose_pair = k == 2 and self.sweep.curve("silhouette")[k] < _WELL_SEPARATED
        if not is_loose_pair and self._shares(k).max() <= _LARGEST_SHARE:
            return False
        return self._is_rich_inside(k)

    def _is_rich_inside(self, k: int) -> bool:
        """Whether the features still go together within the largest cluster."""
        in_largest = self._labels[k] == self._shares(k).argmax()
        return dependence(self._sample, 3, in_largest) >= _RICH_INSIDE

    def _useful_k(self) -> tuple[int, str]:
        tried = sorted(self._labels)
        ks = [k for k in tried if k <= _MOST_SEGMENTS] or tried[:_MOST_SEGMENTS]
        ks = [k for k in ks if k * _ROWS_PER_SEGMENT <= len(self._sample.rows)]
        if not ks:
            k = best_k(self.sweep.curve("silhouette"))
            return k, f"The rows are too few to resample, so {k} was chosen by its mean silhouette."
        labellings = [self._labels[k] for k in ks]
        repeats = reproducibility(self._sample, labellings, self._algorithm, self._options)
        merits = {}
        for k, repeat in zip(ks, repeats, strict=True):
            self.sweep.scores[k]["reproducibility"] = repeat
            merits[k] = repeat + _PREFERENCE.get(k, 0.0)
        if 2 in merits and self._separations[2].evidence >= _HINT and not self._is_rich_inside(2):
            merits[2] = repeats[0] + max(_PREFERENCE.values())  # two plain groups that overlap
        n_faults = {k: self._n_size_faults(k) for k in ks}
        k = best_k({k: merits[k] for k in ks if n_faults[k] == min(n_faults.values())})
        cause = "No natural groups were found"
        if natural := self._natural_k():
            cause = f"The widest gaps leave {natural} groups, which is too coarse to be useful"
        return k, (
            f"{cause}, so the rows were cut into {k} segments. That number was chosen by how well "
            "the cut repeats on resampled rows, allowing that fewer segments repeat more easily."
        )

    def _n_size_faults(self, k: int) -> int:
        shares = self._shares(k)
        return int(shares.max() > _LARGEST_SHARE) + int(shares.min() < _SMALLEST_SHARE)

    def _shares(self, k: int) -> Floats:
        return np.bincount(self._labels[k], self._sample.copies, k) / self._sample.copies.sum()


def _promising_ks(sample: FlatSample, ks: range) -> list[int]:
    """Those of `ks` at which one merge more would cost far more than the merges before it."""
    points = leading_components(sample.points, _SCAN_AXES, sample.seed)
    if not ks or not points.any():
        return []
    space = Space(points)
    n_distinct = len(distinct_rows(space, np.random.default_rng(sample.seed).normal))
    n_pieces = min(ks[-1] * 3 // 2, len(points) // _ROWS_PER_PIECE, n_distinct)
    if n_pieces <= ks[0]:
        return []
    pieces = KMEANS.begin(Problem(space, Options(seed=sample.seed, tol=1e-2)), silent)(
        n_pieces, silent
    )
    assert pieces.centres is not None
    tree = AGGLOMERATIVE.begin(Problem(Space(pieces.centres[pieces.labels])), silent)(
        2, silent
    ).tree
    assert tree is not None
    costs = tree.heights[::-1] ** 2  # costs[k - 2] takes k clusters to k - 1
    jumps = {k: costs[k - 2] / costs[k - 1] for k in ks if k < n_pieces and costs[k - 1] > 0}
    best = sorted(jumps, key=lambda k: -jumps[k])[:_MOST_JUMPS]
    return [k for k in best if jumps[k] >= _LEAST_JUMP]
