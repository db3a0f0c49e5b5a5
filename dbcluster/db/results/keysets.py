"""Gives each of a job's rows its slot in a keyset. sql/31_keysets.sql describes the layout."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Engine, text

from dbcluster.db.connect import MOST_CONNECTIONS, driver
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.wire import MalformedInputError
from dbcluster.db.queue import Job, attempt_transaction, hold_claim
from dbcluster.db.results.copy import bit_column, read_bits, write_columns
from dbcluster.db.results.packed_keys import Ints, PackedKeys
from dbcluster.runtime import spill
from dbcluster.runtime.threads import at_most, map_items

SLOTS = 224  # to a block
_BATCH_BLOCKS = 256
_BATCH_SLOTS = _BATCH_BLOCKS * SLOTS

# An earlier try in this attempt may have left a claim, and keys that are of no use now.
_CLAIM = """
    WITH given_up AS (
        INSERT INTO dbcluster_private.keysets_to_sweep
        SELECT keyset FROM dbcluster_private.keyset_claims WHERE job_id = :id
    )
    INSERT INTO dbcluster_private.keyset_claims VALUES (:id, :keyset)
    ON CONFLICT (job_id) DO UPDATE SET keyset = excluded.keyset
"""


@dataclass(frozen=True)
class Batch:
    """Some blocks in ascending order, with the job's row in each of their slots, or -1."""

    blocks: NDArray[np.int32]
    rows: Ints  # (blocks, SLOTS)

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.rows >= 0


@dataclass(frozen=True)
class Slots:
    """Where a job's rows lie in a keyset."""

    keyset: int
    keys: PackedKeys
    batches: list[Batch]
    n_keys: int  # in the keyset, which may have more than the job


def take_slots(engine: Engine, job: Job, job_keys: Keys, is_over: threading.Event) -> Slots:
    """Commits the keys that are new, ahead of the run. They go again if the attempt fails.

    Once `is_over` is set, it may give up and leave some unwritten.
    """
    keys = PackedKeys(job_keys)
    with attempt_transaction(engine, job) as connection:
        slots = _join_keyset(connection, job, keys)
        is_new = slots is None
        slots = slots or _begin_keyset(connection, keys)
        connection.execute(text(_CLAIM), {"id": job.id, "keyset": slots.keyset})
        hold_claim(connection, job)

    # No other job can find a new keyset, so it may be written in parts.
    def write_part(batch: Batch) -> None:
        if not is_over.is_set():
            with attempt_transaction(engine, job) as connection:
                _write_keys(connection, slots.keyset, keys, batch)
                hold_claim(connection, job)

    with at_most(MOST_CONNECTIONS):
        map_items(write_part, slots.batches if is_new else [])
    return slots


def find_slots(connection: Connection, keyset: int, keys: PackedKeys) -> Slots:
    """The slots of those keys that the keyset has."""
    query = """
        SELECT block, varbit_send(present), keys FROM dbcluster_private.key_blocks
        WHERE keyset = %s AND block >= %s AND block < %s ORDER BY block
    """
    size = text("SELECT n_blocks FROM dbcluster_private.keysets WHERE keyset = :keyset")
    batches, n_keys = [], 0
    for start in range(0, connection.scalar(size, {"keyset": keyset}), _BATCH_BLOCKS):
        arguments = keyset, start, start + _BATCH_BLOCKS
        if not (stored := driver(connection).execute(query, arguments, binary=True).fetchall()):
            continue
        blocks, masks, packed = zip(*stored, strict=True)
        present = read_bits(masks).ravel()
        wanted = np.concatenate([np.frombuffer(each, f"S{len(each) // SLOTS}") for each in packed])
        rows = keys.find(wanted, present).reshape(-1, SLOTS)
        n_keys += int(np.count_nonzero(present))
        if (is_used := (rows >= 0).any(axis=1)).any():
            batches.append(Batch(np.array(blocks, np.int32)[is_used], *spill.adopt(rows[is_used])))
    return Slots(keyset, keys, batches, n_keys)


def write_key_list(connection: Connection, job: Job, slots: Slots) -> int:
    """Gives the run's `key_list`: its keyset, or a list of its own if it has few of those keys."""
    needs_own = text("SELECT dbcluster_private.needs_own_list(:n_rows, :n_keys)")
    if not connection.scalar(needs_own, {"n_rows": len(slots.keys), "n_keys": slots.n_keys}):
        return slots.keyset
    for batch in slots.batches:
        _list_keys(connection, -job.id, slots.keys, batch)
    return -job.id


def list_keys_of_small_runs(connection: Connection, slots: Slots) -> None:
    """The keyset may have outgrown earlier runs."""
    query = text("SELECT dbcluster_private.list_keys_of_small_runs(:keyset, :n_keys)")
    connection.execute(query, {"keyset": slots.keyset, "n_keys": slots.n_keys})


def are_stored(connection: Connection, job: Job, slots: Slots) -> bool:
    """False if the keys were committed and then lost, as a failover to a replica may do."""
    query = text("""
        SELECT count(*) FROM dbcluster_private.keyset_claims
        JOIN dbcluster_private.key_blocks USING (keyset)
        WHERE job_id = :id
    """)
    n_blocks = sum(len(batch.blocks) for batch in slots.batches)
    return bool(connection.scalar(query, {"id": job.id}) >= n_blocks)


def _join_keyset(connection: Connection, job: Job, keys: PackedKeys) -> Slots | None:
    """Adds the job's new keys to an earlier run's keyset. None if a new keyset is better.

    A scoring has no choice, as its labels must line up with its version's.
    """
    is_scoring = job.task == "score"
    keyset = _earlier_keyset(connection, job, keys.kind)
    lock = f"""
        SELECT n_blocks FROM dbcluster_private.keysets WHERE keyset = :keyset
        FOR UPDATE {"" if is_scoring else "SKIP LOCKED"}
    """
    first_free = connection.scalar(text(lock), {"keyset": keyset})
    if keyset is None or first_free is None:
        return None
    known = find_slots(connection, keyset, keys)
    is_known = spill.allocate(len(keys) + 1, np.bool_)  # row -1 falls on the extra one
    for batch in known.batches:
        is_known[batch.rows] = True
    n_known = int(np.count_nonzero(is_known[:-1]))
    if not is_scoring and 2 * n_known < max(len(keys), known.n_keys):
        return None

    added = list(_new_batches(is_known[:-1], first_free))
    for batch in added:
        _write_keys(connection, keyset, keys, batch)
    # An update even if it adds nothing, so that a user's repeatable-read transaction notices it.
    connection.execute(
        text("UPDATE dbcluster_private.keysets SET n_blocks = :n_blocks WHERE keyset = :keyset"),
        {"keyset": keyset, "n_blocks": first_free + sum(len(batch.blocks) for batch in added)},
    )
    return Slots(keyset, keys, known.batches + added, known.n_keys + len(keys) - n_known)


def _earlier_keyset(connection: Connection, job: Job, kind: str) -> int | None:
    """That of the run that the job builds on, or of its model, or of its like on this source."""
    if job.task in ("cut", "score"):
        choice = "r.run_id = j.base_run"
    elif job.model is not None:
        choice = """
            r.holder_id = j.holder_id AND r.run_id = (
                SELECT coalesce(published_run, (
                    SELECT max(run_id) FROM dbcluster_private.runs WHERE model = m.model))
                FROM dbcluster_private.models m WHERE model = j.model)
        """
    else:
        choice = """
            r.holder_id = j.holder_id AND r.source = j.source AND r.key IS NOT DISTINCT FROM j.key
            AND r.model IS NULL AND r.task <> 'cut'
        """
    query = f"""
        SELECT r.keyset, replace(r.key_kind, 'decimal', 'text') AS kind
        FROM dbcluster.jobs j JOIN dbcluster_private.runs r ON {choice}
        WHERE j.id = :id ORDER BY r.run_id DESC LIMIT 1
    """
    earlier = connection.execute(text(query), {"id": job.id}).first()
    if earlier and earlier.kind != kind and job.task == "score":
        raise MalformedInputError("its keys are not of the model's kind")
    return earlier.keyset if earlier and earlier.kind == kind else None


def _begin_keyset(connection: Connection, keys: PackedKeys) -> Slots:
    batches = list(_new_batches(np.broadcast_to(False, len(keys)), 0))
    keyset = connection.scalar(
        text("INSERT INTO dbcluster_private.keysets (n_blocks) VALUES (:n) RETURNING keyset"),
        {"n": sum(len(batch.blocks) for batch in batches)},
    )
    return Slots(keyset, keys, batches, len(keys))


def _new_batches(has_slot: NDArray[np.bool_], first_block: int) -> Iterator[Batch]:
    """Fills new blocks with the rows that have no slot, in the order of their keys."""
    waiting = np.empty(0, np.int64)
    for start in range(0, len(has_slot), _BATCH_SLOTS):
        stop = start + _BATCH_SLOTS
        waiting = np.append(waiting, start + np.flatnonzero(~has_slot[start:stop]))
        while len(waiting) >= (_BATCH_SLOTS if stop < len(has_slot) else 1):
            rows, waiting = waiting[:_BATCH_SLOTS], waiting[_BATCH_SLOTS:]
            rows = np.append(rows, np.full(-len(rows) % SLOTS, -1)).reshape(-1, SLOTS)
            blocks = np.arange(first_block, first_block + len(rows), dtype=np.int32)
            first_block += len(rows)
            yield Batch(blocks, *spill.adopt(rows))


def _write_keys(connection: Connection, keyset: int, keys: PackedKeys, batch: Batch) -> None:
    _list_keys(connection, keyset, keys, batch)
    packed = keys.values[batch.rows]
    packed[~batch.present] = b""
    # One long text must not widen every block.
    widths = np.full(len(packed), packed.itemsize)
    if keys.kind == "text":
        widths = np.strings.str_len(packed).max(axis=1, initial=1)
    write = partial(write_columns, connection, "key_blocks")
    for width in np.unique(widths).tolist():
        some = widths == width
        write(
            {
                "keyset": np.full(np.count_nonzero(some), keyset),
                "block": batch.blocks[some],
                "present": bit_column(batch.present[some]),
                "keys": packed[some].astype(f"S{width}").view(f"V{width * SLOTS}")[:, 0],
            }
        )


def _list_keys(connection: Connection, key_list: int, keys: PackedKeys, batch: Batch) -> None:
    blocks, slots = np.nonzero(batch.present)
    columns: dict[str, NDArray[Any]] = {
        "key_list": np.broadcast_to(np.int64(key_list), len(slots)),
        "block": batch.blocks[blocks],
        "slot": slots.astype(np.int16),
    }
    write_columns(connection, "keys", columns | keys.column(batch.rows[blocks, slots]))
