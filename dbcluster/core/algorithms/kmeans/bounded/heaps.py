"""A table of pairing heaps (Fredman, Sedgewick, Sleator and Tarjan, 1986) on one pool of entries.

An insert takes constant time, which suits heaps of which only the first few entries are ever taken.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.runtime.jit import step

_ITEM, _CHILD, _SIBLING = range(3)
_NONE = -1


class Heaps(NamedTuple):
    least: Floats  # by heap: its least key, or infinity
    roots: NDArray[np.int32]  # by heap
    keys: Floats  # by entry
    links: NDArray[np.int32]  # by entry: its item, its first child and its next sibling
    used: Ints  # (1): the entries so far

    @classmethod
    def empty(cls, shape: tuple[int, int], capacity: int) -> "Heaps":
        pool = np.empty(capacity), np.empty((capacity, 3), np.int32), np.zeros(1, np.int64)
        return cls(np.full(shape, np.inf), np.full(shape, _NONE, np.int32), *pool)

    def with_room(self, wanted: int) -> "Heaps":
        if self.used[0] + wanted <= len(self.keys):
            return self
        capacity = len(self.keys) * 3 // 2 + wanted
        return self._replace(
            keys=np.resize(self.keys, capacity), links=np.resize(self.links, (capacity, 3))
        )


@step
def peek(heaps: Heaps, a: int, b: int) -> int:
    """The item of the least key in heap (a, b), which must have one."""
    return heaps.links[heaps.roots[a, b], _ITEM]


@step
def push(heaps: Heaps, a: int, b: int | np.integer, key: float, item: int | np.integer) -> None:
    entry, links = heaps.used[0], heaps.links
    heaps.used[0] += 1
    heaps.keys[entry] = key
    links[entry, _ITEM], links[entry, _CHILD], links[entry, _SIBLING] = item, _NONE, _NONE
    heaps.roots[a, b] = _meld(heaps.keys, links, np.int64(heaps.roots[a, b]), entry)
    heaps.least[a, b] = min(heaps.least[a, b], key)


@step
def pop(heaps: Heaps, a: int, b: int) -> None:
    """Melds the root's children in pairs, and then the pairs from last to first."""
    keys, links = heaps.keys, heaps.links
    first, pairs = np.int64(links[heaps.roots[a, b], _CHILD]), np.int64(_NONE)
    while first != _NONE:
        second = np.int64(links[first, _SIBLING])
        following = np.int64(_NONE if second == _NONE else links[second, _SIBLING])
        pair = _meld(keys, links, second, first)
        links[pair, _SIBLING] = pairs
        first, pairs = following, pair
    root = np.int64(_NONE)
    while pairs != _NONE:
        pair, pairs = pairs, np.int64(links[pairs, _SIBLING])
        root = _meld(keys, links, root, pair)
    heaps.roots[a, b], heaps.least[a, b] = root, np.inf if root == _NONE else keys[root]


@step
def _meld(keys: Floats, links: NDArray[np.int32], one: np.int64, other: np.int64) -> np.int64:
    """The root of both trees together. `one` may be missing."""
    if one == _NONE:
        return other
    root, child = (other, one) if keys[other] < keys[one] else (one, other)
    links[child, _SIBLING] = links[root, _CHILD]
    links[root, _CHILD] = child
    return root
