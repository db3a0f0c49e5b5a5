"""Sorts an input's rows by key, one shard of consecutive keys at a time.

Each chunk is sorted on arrival, so a shard's rows are one slice of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbcluster.db.input.chunks import Piece, Slot, uneven_vectors
from dbcluster.db.input.keys import Keys, keys_at_ranks
from dbcluster.errors import InputError
from dbcluster.runtime.rowwise import CHUNK_ROWS
from dbcluster.runtime.spill import adopt, allocate, trim

Chunk = list[Piece]  # a piece for each slot of the layout

_MOST_SHARD_ROWS = 2**20
_MOST_SHARD_BYTES = 2**27


class NoRowsError(InputError):
    """Only a scoring can do without them."""


@dataclass(frozen=True)
class Form:
    """What a whole column will be like. Categories are positions in `names`, which is sorted."""

    slot: Slot
    dtype: np.dtype[Any]
    widths: tuple[int, ...] = ()
    names: tuple[bytes, ...] = ()

    @property
    def is_category(self) -> bool:
        return self.slot.channel == "texts" and self.slot.role != "key"


class Shard(NamedTuple):
    rows: range
    slices: list[tuple[int, slice]]  # of which chunk, which rows


def in_key_order(layout: Sequence[Slot], chunk: Chunk) -> Chunk:
    order = Keys(layout[0].kind, chunk[0].values).order() if layout[0].role == "key" else None
    if order is None:
        return chunk
    return [Piece(piece.values.take(order, 0), piece.names) for piece in chunk]


def cut(chunk: Chunk, rows: slice) -> Chunk:
    return [Piece(piece.values[rows], piece.names) for piece in chunk]


def spillable(chunk: Chunk) -> Chunk:
    adopted = adopt(*(piece.values for piece in chunk))
    return [Piece(values, piece.names) for values, piece in zip(adopted, chunk, strict=True)]


def outline(chunk: Chunk) -> Chunk:
    """All that `plan` needs of a chunk."""
    return chunk[:1] + cut(chunk[1:], slice(0))


def plan(
    layout: Sequence[Slot], chunks: Sequence[Chunk], n_shards: int
) -> tuple[list[Form], list[Shard]]:
    """About `n_shards`, or more if they would be large, or fewer if they would be small."""
    if not chunks:
        raise NoRowsError("the source has no rows. Check that it is filled.")
    forms = _forms(layout, chunks)
    n_rows = sum(len(chunk[0].values) for chunk in chunks)
    if layout[0].role != "key":
        return forms, [Shard(range(n_rows), [(i, slice(None)) for i in range(len(chunks))])]

    row_bytes = sum(form.dtype.itemsize * math.prod(form.widths) for form in forms)
    row_bytes = max(row_bytes, sorting_bytes(forms, 1))
    size = min(n_rows // n_shards, _MOST_SHARD_ROWS, _MOST_SHARD_BYTES // row_bytes)
    edges = [*range(0, n_rows, max(1, size // CHUNK_ROWS) * CHUNK_ROWS), n_rows]
    shards = [Shard(range(*ends), []) for ends in pairwise(edges)]
    keys = [Keys(layout[0].kind, chunk[0].values) for chunk in chunks]
    firsts = np.concatenate([each.take(slice(1)).sortable() for each in keys])
    sequence = np.argsort(firsts).tolist()
    borders = _keys_at(edges[1:-1], [keys[i] for i in sequence], firsts.dtype)
    for i in sequence:
        ends = [0, *np.searchsorted(keys[i].sortable(), borders).tolist(), len(keys[i])]
        for place in np.flatnonzero(np.diff(ends)):
            shards[place].slices.append((i, slice(ends[place], ends[place + 1])))
    return forms, shards


def sorting_bytes(forms: Sequence[Form], n_rows: int) -> int:
    """The memory that `merge` needs for a moment: some copies of the keys, and of their order."""
    return n_rows * (4 * forms[0].dtype.itemsize + 48)


def merge(forms: Sequence[Form], slices: Sequence[Chunk], outs: Sequence[NDArray[Any]]) -> None:
    """Fill a shard's part of each column."""
    ends = accumulate((len(each[0].values) for each in slices), initial=0)
    places: list[Any] = [slice(*pair) for pair in pairwise(ends)]
    order, columns = None, list(enumerate(zip(forms, outs, strict=True)))
    if slices and forms[0].slot.role == "key":
        keys = Keys(forms[0].slot.kind, np.concatenate([each[0].values for each in slices]))
        if (order := keys.order()) is not None:
            keys = Keys(keys.kind, keys.values.take(order))
            _require_unique(keys, forms[0].slot)
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order))
            places = [ranks[place] for place in places]
        outs[0][: len(keys)] = keys.values
        del columns[0]

    for i, (form, out) in columns:
        if order is not None and not form.is_category and not form.widths:
            # Rows in no order come in many short slices, which would be slow to place one by one.
            trim()
            values = np.concatenate([each[i].values for each in slices])
            values.take(order, out=out[: len(order)], mode="clip")  # "raise" would buffer `out`
            continue
        codes = {name: code for code, name in enumerate(form.names)}
        for place, pieces in zip(places, slices, strict=True):
            trim()
            values = pieces[i].values
            if form.is_category:
                values = np.array([*map(codes.__getitem__, pieces[i].names), np.nan])[values]
            out[place] = values if values.size else np.nan


def merged(forms: Sequence[Form], slices: Sequence[Chunk]) -> list[NDArray[Any]]:
    """A shard's part of each column, in memory."""
    n_rows = sum(len(each[0].values) for each in slices)
    columns = [np.empty((n_rows, *form.widths), form.dtype) for form in forms]
    merge(forms, slices, columns)
    return columns


def joined(layout: Sequence[Slot], chunks: Sequence[Chunk]) -> Chunk:
    """One chunk of all their rows, which is the same however they were split."""
    forms, pieces = _forms(layout, chunks), []
    for i, (form, values) in enumerate(zip(forms, merged(forms, chunks), strict=True)):
        if form.is_category:
            values = np.nan_to_num(values, nan=-1).astype(np.int32)
        elif not any(chunk[i].values.size for chunk in chunks):  # vectors of no known length yet
            values = values[:, :0]
        pieces.append(Piece(values, form.names))
    return pieces


def _forms(layout: Sequence[Slot], chunks: Sequence[Chunk]) -> list[Form]:
    return [_form(slot, [chunk[i] for chunk in chunks]) for i, slot in enumerate(layout)]


def _form(slot: Slot, pieces: list[Piece]) -> Form:
    if slot.role == "key":
        return Form(slot, np.result_type(*{piece.values.dtype for piece in pieces}))
    if slot.channel == "vectors":
        widths = {piece.values.shape[1] for piece in pieces} - {0} or {1}
        if len(widths) > 1:
            raise uneven_vectors(slot, min(widths), max(widths))
        dtype = np.float64 if slot.kind == "array" else np.float32  # as pgvector stores them
        return Form(slot, np.dtype(dtype), tuple(widths))
    names = sorted({name for piece in pieces for name in piece.names})
    return Form(slot, np.dtype(np.float64), names=tuple(names))


def _keys_at(ranks: list[int], keys: list[Keys], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Found in place, as all the keys might not fit in memory."""
    ends = list(accumulate(map(len, keys), initial=0))
    pool, is_sorted = allocate(ends[-1], dtype), True
    for each, (start, stop) in zip(keys, pairwise(ends), strict=True):
        trim()
        pool[start:stop] = each.sortable()
        is_sorted &= start == 0 or pool[start - 1] < pool[start]
    if not ranks or is_sorted:
        return pool[ranks]
    # Each chunk is sorted, so its first and last keys are its extremes.
    return keys_at_ranks(pool, ranks, pool[[*ends[:-1], *(end - 1 for end in ends[1:])]])


def _require_unique(keys: Keys, slot: Slot) -> None:
    repeats = keys.values[1:] == keys.values[:-1]
    if repeats.any():
        raise InputError(
            f'key "{slot.name}" is repeated: several rows have {keys.text(int(repeats.argmax()))}. '
            "Name a unique, non-null column as the key."
        )
