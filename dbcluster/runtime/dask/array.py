"""An array whose shards, which are runs of consecutive rows, lie on Dask workers."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
from distributed import Future
from numpy.typing import DTypeLike

from dbcluster.runtime.dask.cluster import Cluster
from dbcluster.runtime.rowwise import Array, Item, Result, Sharded, map_rows


class ShardRef(NamedTuple):
    """Where a shard is. A task gives a tuple of arrays, and the shard is one of them."""

    future: Future
    position: int


class DaskArray(Sharded):
    def __init__(
        self,
        cluster: Cluster,
        shards: list[ShardRef],
        shard_rows: int,
        shape: tuple[int, ...],
        dtype: DTypeLike,
    ) -> None:
        self._cluster, self._shards, self._shard_rows = cluster, shards, shard_rows
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.ndim, self.size = len(shape), math.prod(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a sharded array can only be passed over, or sampled")

    def __reduce__(self) -> NoReturn:
        self.__array__()

    def __getitem__(self, index: Any) -> Array:
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        flat = np.ravel(rows)
        order = np.argsort(flat)
        out = np.empty((len(flat), *self.shape[1:]), self.dtype)
        if len(flat):
            taken = self._cluster.fetch(self._take(flat[order]))
            out[order] = np.concatenate(taken)
        return out if np.ndim(rows) else out[0]

    def __setitem__(self, row: int, value: Any) -> None:
        shard, offset = divmod(int(row), self._shard_rows)
        future, position = self._shards[shard]
        changed = self._cluster.submit(partial(_with_value, position, offset, value), future)
        self._shards[shard] = ShardRef(changed, 0)

    def run_pass(
        self, work: Callable[..., Result], size: int, reads: Sequence[Any], writes: Sequence[Any]
    ) -> Iterator[Result]:
        # A task carries slices of this machine's arrays, so few are submitted at a time.
        under_way: deque[tuple[int, Future]] = deque()
        most = 16 + 4 * self._cluster.thread_count() if len(self._shards) > 16 else 16
        for shard in range(len(self._shards)):
            under_way.append((shard, self._start(shard, work, size, reads, writes)))
            if len(under_way) > most:
                yield from self._finish([under_way.popleft()], writes)
        yield from self._finish(list(under_way), writes)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        # Each depends on our shard, so that Dask makes it on the same worker.
        futures = [
            self._cluster.submit(partial(_zeros, position, shape[1:], dtype), future)
            for future, position in self._shards
        ]
        return self._like(futures, shape, dtype)

    def kept(self, mask: Array) -> Array:
        rows = np.flatnonzero(mask)
        futures = [
            self._cluster.submit(_joined, *self._take(rows[start : start + self._shard_rows]))
            for start in range(0, len(rows), self._shard_rows)
        ]
        return self._like(futures, (len(rows), *self.shape[1:]), self.dtype)

    def spread(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        progress: Callable[[float], None],
    ) -> list[Result]:
        # Sent once, however many items there are.
        shared = self._cluster.submit(partial(_identity, work))
        futures = [self._cluster.submit(partial(_call, item), shared) for item in items]
        results = []
        for future in futures:
            results += self._cluster.fetch([future])
            progress(len(results) / len(futures))
        return results

    def _like(self, futures: list[Future], shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        shards = [ShardRef(future, 0) for future in futures]
        return cast(Array, DaskArray(self._cluster, shards, self._shard_rows, shape, dtype))

    def _rows(self, shard: int) -> slice:
        return slice(shard * self._shard_rows, (shard + 1) * self._shard_rows)

    def _take(self, ascending: Array) -> list[Future]:
        shards, starts = np.unique(ascending // self._shard_rows, return_index=True)
        return [
            self._cluster.submit(partial(_take, held.position, offsets), held.future)
            for held, offsets in zip(
                (self._shards[shard] for shard in shards),
                np.split(ascending % self._shard_rows, starts[1:]),
                strict=True,
            )
        ]

    def _start(
        self,
        shard: int,
        work: Callable[..., Any],
        size: int,
        reads: Sequence[Any],
        writes: Sequence[Any],
    ) -> Future:
        """Submit one shard's pass. The future has its results, and its writes to local arrays."""
        futures, arguments = [], []
        for array in (*reads, *writes):
            if isinstance(array, DaskArray):
                future, position = array._shards[shard]
                futures.append(future)
                arguments.append(position)
            else:
                arguments.append(array[self._rows(shard)])
        done = self._cluster.submit(partial(_run_pass, work, size, arguments, len(reads)), *futures)
        remote = [
            position for position, array in enumerate(writes, 1) if isinstance(array, DaskArray)
        ]
        for position in remote:
            writes[position - 1]._shards[shard] = ShardRef(done, position)
        return self._cluster.submit(partial(_without, remote), done) if remote else done

    def _finish(self, started: list[tuple[int, Future]], writes: Sequence[Any]) -> Iterator[Any]:
        answers = self._cluster.fetch([future for _, future in started])
        for (shard, _), (results, *written) in zip(started, answers, strict=True):
            for array, values in zip(writes, written, strict=True):
                if values is not None:
                    array[self._rows(shard)] = values
            yield from results


# The rest runs on the Dask workers.


def _run_pass(
    work: Callable[..., Any], size: int, arguments: list[Any], n_reads: int, *held: Sequence[Array]
) -> tuple[Any, ...]:
    """An integer among the arguments is a shard's position in the next tuple of `held`."""
    sources = iter(held)
    arrays = [next(sources)[each] if isinstance(each, int) else each for each in arguments]
    writes = [array.copy() for array in arrays[n_reads:]]
    return map_rows(work, *map(_writable, arrays[:n_reads]), writes=writes, size=size), *writes


def _writable(array: Any) -> Any:
    """numba would compile each kernel again for arrays that came read-only off the network."""
    return np.require(array, requirements="W") if isinstance(array, np.ndarray) else array


def _without(positions: list[int], held: tuple[Any, ...]) -> list[Any]:
    return [None if position in positions else each for position, each in enumerate(held)]


def _take(position: int, offsets: Array, held: Sequence[Array]) -> Array:
    return held[position][offsets]


def _joined(*parts: Array) -> tuple[Array]:
    return (np.concatenate(parts),)


def _zeros(
    position: int, widths: tuple[int, ...], dtype: DTypeLike, held: Sequence[Array]
) -> tuple[Array]:
    return (np.zeros((len(held[position]), *widths), dtype),)


def _with_value(position: int, offset: int, value: Any, held: Sequence[Array]) -> tuple[Array]:
    changed = held[position].copy()
    changed[offset] = value
    return (changed,)


def _identity(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    return work


def _call(item: Item, work: Callable[[Item], Result]) -> Result:
    return work(item)
