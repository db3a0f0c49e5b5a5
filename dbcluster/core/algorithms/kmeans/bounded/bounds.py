"""The arithmetic of the option `size`: which k its bounds allow, and which they suggest."""

import math
from dataclasses import dataclass

from dbcluster.core.algorithms.clustering import Problem
from dbcluster.errors import UnreachableKError
from dbcluster.options import MAX_K

ROUNDING = 1e-12  # of a sum of weights
_FEW_CLUSTERS = 8  # where the bounds call for more, the rows' shape has no say in k


@dataclass(frozen=True)
class Bounds:
    """In rows or, where they have weights, in weight."""

    fewest: float
    most: float  # may be infinite
    total: float
    heaviest: float  # of one row
    is_weighted: bool

    @classmethod
    def of(cls, problem: Problem) -> "Bounds":
        assert problem.options.size
        fewest, most = problem.options.size[0] or 0.0, problem.options.size[1] or math.inf
        spaces = [each for each in (problem.space, problem.held_out) if each is not None]
        total = sum(each.total_weight for each in spaces)
        if problem.space.is_weighted:
            heaviest = max(float(each.weights.max(initial=0)) for each in spaces)
            return cls(fewest, most, total, heaviest, is_weighted=True)
        return cls(math.ceil(fewest), most // 1 if most < math.inf else most, total, 1, False)

    def possible_ks(self) -> range:
        """Raises the error that says why, if there is none."""
        if self.heaviest > self.most:
            raise UnreachableKError(
                f'the option "size" allows a cluster at most {self._amount(self.most)}, but one '
                f"row alone counts {_number(self.heaviest)}. Raise that bound to as much, or "
                "leave the row out."
            )
        lowest = max(1, math.ceil(self.total / self.most * (1 - ROUNDING)))
        highest = self.total / self.fewest * (1 + ROUNDING) if self.fewest else math.inf
        if self.total < self.fewest * (1 - ROUNDING):
            raise UnreachableKError(f'{self._too_few(1)} Lower the first bound of "size".')
        if lowest > highest:
            raise UnreachableKError(
                f'no k fits the option "size": {self._too_many(lowest - 1)} And '
                f"{self._too_few(lowest)} Widen the bounds."
            )
        if lowest > MAX_K:
            raise UnreachableKError(
                f'{self._too_many(MAX_K)} That k is the limit, so raise the second bound of "size".'
            )
        return range(lowest, int(min(highest, MAX_K)) + 1)

    def require(self, k: int) -> None:
        if k in (ks := self.possible_ks()):
            return
        cause = self._too_many(k) if k < ks[0] else self._too_few(k)
        others = f"from {ks[0]:,} to {ks[-1]:,}" if len(ks) > 1 else f"of {ks[0]:,}"
        mean = round(self.total / k, 2) or self.total / k
        raise UnreachableKError(
            f'k does not fit the option "size": {cause} Give a k {others}, or bounds that take in '
            f"{_number(self.total)} / {k:,} = {_number(mean)}."
        )

    def implied_k(self) -> tuple[int, str] | None:
        """The k that follows from the bounds and the reason, unless they leave a real choice."""
        ks = self.possible_ks()
        if len(ks) == 1:
            return ks[0], f'k is {ks[0]:,}, the only number that the option "size" allows.'
        if self.most <= 2 * self.fewest:
            k = min(max(round(2 * self.total / (self.fewest + self.most)), ks[0]), ks[-1])
            return (
                k,
                f'k is {k:,}, which puts the mean cluster midway between the bounds of "size".',
            )
        if ks[0] <= _FEW_CLUSTERS:
            return None
        # Rows of unlike weights cannot fill every cluster to the brim.
        room = self.most - (min(self.heaviest, self.most / 10) if self.is_weighted else 0)
        k = min(math.ceil(self.total / room), ks[-1])
        spare = ", with a little room to spare" if k > ks[0] else ""
        return k, f'k is {k:,}, the fewest clusters that the option "size" allows{spare}.'

    def _too_many(self, k: int) -> str:
        return (
            f"{_clusters(k)} of at most {self._amount(self.most)} can hold "
            f"{_number(k * self.most)}, but there {self._there_are()}."
        )

    def _too_few(self, k: int) -> str:
        return (
            f"{_clusters(k)} of at least {self._amount(self.fewest)} would need "
            f"{_number(k * self.fewest)}, but there {self._there_are()}."
        )

    def _there_are(self) -> str:
        return f"{'is' if self.is_weighted else 'are'} {self._amount(self.total)}"

    def _amount(self, value: float) -> str:
        return f"{_number(value)} {'in weight' if self.is_weighted else 'rows'}"


def _clusters(k: int) -> str:
    return f"{k:,} cluster{'s' * (k != 1)}"


def _number(value: float) -> str:
    return f"{value:,.12g}"
