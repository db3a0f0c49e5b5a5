"""Sorting by shards, against Python's own sort."""

from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest

from dbcluster.db.input import shards
from dbcluster.db.input.chunks import Piece, Slot
from dbcluster.errors import InputError

KINDS = {
    "int": lambda rng: int(rng.integers(-(2**63), 2**63) >> rng.integers(60)),
    "uuid": lambda rng: str(UUID(bytes=bytes(rng.integers(12)).ljust(12, b"\1") + rng.bytes(4))),
    "text": lambda rng: "".join(rng.choice(["a", "é", " ", "a" * 9], rng.integers(8))),
    "decimal": lambda rng: str(
        Decimal(int(rng.integers(-9999, 9999))) / 10 ** int(rng.integers(4))
    ),
}
ORDERS = {"int": int, "uuid": UUID, "text": str.encode, "decimal": Decimal}


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "CHUNK_ROWS", 4)


def draw_keys(kind, rng):
    return sorted({KINDS[kind](rng) for _ in range(rng.integers(1, 200))}, key=ORDERS[kind])


def sort(kind, keys, rng):
    """Gives each key's place in `keys`, which travels beside it as a number and as a category."""
    layout = [
        Slot(name="id", role="key", kind=kind, channel="keys" if kind == "int" else "texts"),
        Slot(name="x", role="feature", kind="number", channel="numbers"),
        Slot(name="c", role="feature", kind="category", channel="texts"),
    ]
    rows = np.arange(len(keys))
    # In order, shuffled, or as two partitions whose keys interleave.
    rows = [rows, rng.permutation(rows), np.append(rows[::2], rows[1::2])][rng.integers(3)]
    parts = [part for part in np.split(rows, np.sort(rng.choice(len(rows), 9))) if len(part)]
    chunks = []
    for place in rng.permutation(len(parts)):
        part = parts[place]
        values = np.array([keys[row] if kind == "int" else keys[row].encode() for row in part])
        names = Piece(np.arange(len(part)), [b"%d" % row for row in part])
        chunks.append(shards.in_key_order(layout, [Piece(values), Piece(part * 1.0), names]))

    forms, planned = shards.plan(layout, chunks, 16)
    columns = [np.zeros(len(keys), form.dtype) for form in forms]
    for shard in planned:
        slices = [shards.cut(chunks[i], rows) for i, rows in shard.slices]
        shards.merge(forms, slices, [each[shard.rows.start : shard.rows.stop] for each in columns])
    found, numbers, codes = (column.tolist() for column in columns)
    assert [int(forms[2].names[int(code)]) for code in codes] == numbers
    return found if kind == "int" else [key.decode() for key in found], numbers


@pytest.mark.parametrize("kind", KINDS)
def test_rows_come_out_in_the_order_of_their_keys(kind):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        keys = draw_keys(kind, rng)
        assert sort(kind, keys, rng) == (keys, list(range(len(keys)))), seed


@pytest.mark.parametrize("kind", KINDS)
def test_a_repeated_key_is_named_wherever_it_falls(kind):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        keys = draw_keys(kind, rng)
        place = rng.integers(len(keys))
        keys[place:place] = [keys[place]] * rng.choice([1, 1, 2, 30])
        with pytest.raises(InputError) as raised:
            sort(kind, keys, rng)
        assert f"several rows have {keys[place]}. " in str(raised.value), seed


def test_long_keys_make_for_smaller_shards(monkeypatch):
    monkeypatch.setattr(shards, "_MOST_SHARD_BYTES", 100_000)
    layout = [Slot(name="id", role="key", kind="text", channel="texts")]
    keys = np.array([b"%02000d" % key for key in range(1000)])
    forms, planned = shards.plan(layout, [[Piece(keys)]], 16)
    assert shards.sorting_bytes(forms, len(planned[0].rows)) <= 100_000
