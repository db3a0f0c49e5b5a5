"""Reads a run's labels back, and copies its other results to the job that promotes it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from sqlalchemy import Connection, text

from dbcluster.db.connect import driver
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.wire import fixed_array
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import json_text, read_bits, write_table
from dbcluster.db.results.keysets import SLOTS
from dbcluster.db.results.labels import RowLabels, unpack_clusters
from dbcluster.db.results.packed_anchors import read_packed_anchors
from dbcluster.db.results.packed_keys import unpack_keys
from dbcluster.db.results.stored import Row
from dbcluster.db.results.write import LARGE_TABLES
from dbcluster.errors import InputError
from dbcluster.runtime import spill
from dbcluster.runtime.rowwise import per_row

_BATCH_BLOCKS = 256
_ARRAYS = {
    "distances": np.float64,
    "silhouettes": np.float64,
    "probabilities": np.float64,
    "units": np.int32,
}
_NOT_COPIED = "runs", "label_blocks", "packed_anchors", "phases"

_BLOCKS = f"""
    SELECT block, varbit_send(l.present), varbit_send(outliers), clusters, keys,
        {", ".join(f"array_send(array_replace({name}::float8[], NULL, 'NaN'))" for name in _ARRAYS)}
    FROM dbcluster_private.label_blocks l, LATERAL (
        SELECT keys FROM dbcluster_private.key_blocks WHERE keyset = %s AND block = l.block OFFSET 0
    ) AS k
    WHERE run_id = %s AND block > %s ORDER BY block LIMIT {_BATCH_BLOCKS}
"""
_RESULT_TABLES = """
    SELECT relname, array_agg(attname::text)
    FROM pg_class JOIN pg_attribute ON attrelid = oid AND attnum > 0 AND NOT attisdropped
    WHERE relnamespace = 'dbcluster_private'::regnamespace AND relkind = 'r'
    GROUP BY oid, relname HAVING bool_or(attname = 'run_id') ORDER BY oid
"""


def read_labels(connection: Connection, run: Row) -> tuple[Keys, RowLabels]:
    """In the order of the keys, as a job has them. The transaction must see one snapshot."""
    widest = "SELECT max(length(keys)) FROM dbcluster_private.key_blocks WHERE keyset = :keyset"
    key_width = connection.scalar(text(widest), {"keyset": run["keyset"]}) // SLOTS
    columns: dict[str, NDArray[Any]] = {}
    n_rows, last_block = 0, -1

    def store(name: str, values: NDArray[Any], dtype: Any) -> None:
        if name not in columns:
            columns[name] = spill.allocate(run["n_rows"], dtype)
            if columns[name].dtype.kind == "f":
                columns[name][:] = np.nan
        columns[name][n_rows : n_rows + len(values)] = values

    cursor = driver(connection).cursor(binary=True)
    while stored := cursor.execute(_BLOCKS, (run["keyset"], run["run_id"], last_block)).fetchall():
        blocks, masks, outliers, clusters, packed, *arrays = zip(*stored, strict=True)
        present = read_bits(masks)
        slots = np.concatenate([np.frombuffer(each, f"S{len(each) // SLOTS}") for each in packed])
        keys = unpack_keys(run["key_kind"], slots[present.ravel()].astype(f"S{key_width}"))
        store("keys", keys, keys.dtype)
        store("clusters", unpack_clusters(clusters)[present], np.int32)
        store("outliers", read_bits(outliers)[present], np.bool_)
        for (name, dtype), sent in zip(_ARRAYS.items(), arrays, strict=True):
            if any(sent):
                store(name, _by_slot(sent)[present], dtype)
        n_rows, last_block = n_rows + len(keys), blocks[-1]

    # forget() leaves fewer labels than the run had rows.
    columns = {name: values[:n_rows] for name, values in columns.items()}
    if (order := Keys(run["key_kind"], columns["keys"]).order()) is not None:
        columns = {n: per_row(each.take, order, dtype=each.dtype) for n, each in columns.items()}
    return Keys(run["key_kind"], columns.pop("keys")), RowLabels(**columns)


def _by_slot(sent: tuple[bytes | None, ...]) -> NDArray[np.float64]:
    nothing = np.full(SLOTS, np.nan)
    return np.stack([fixed_array(each, ">f8", 1) if each else nothing for each in sent])


def copy_large_tables(connection: Connection, job: Job, run: Row) -> None:
    """They need no row in `runs`. A cut's version gets the tree as its own."""
    for table, columns in _result_tables(connection):
        if table in LARGE_TABLES:
            _copy(connection, table, columns, _tree(run) if table == "nodes" else job.base_run, job)
    for part in read_packed_anchors(connection, run["run_id"]):
        keys = Keys(run["key_kind"], part["row_key"])
        write_table(connection, "anchors", job.id, {**part, "row_key": keys.as_bytes()})
    _copy_input(connection, job, _tree(run))


def copy_run(connection: Connection, job: Job, changed: dict[str, Any]) -> None:
    """The run's row, with some columns `changed`, and all tables that refer to it."""
    own = {"run_id": job.id, "task": "fit", "base_run": job.base_run, "model": job.model}
    # From here on the new row's foreign key keeps the run. This shows that it was whole so far.
    copied = connection.execute(
        text("""
            INSERT INTO dbcluster_private.runs
            SELECT new.* FROM dbcluster_private.runs r, jsonb_populate_record(
                r, CAST(:changed AS jsonb) || jsonb_build_object('options', r.options
                    || jsonb_build_object('height', NULL, 'publish', CAST(:publish AS boolean)))
            ) AS new
            WHERE r.run_id = :base_run AND dbcluster_private.has_version_tables(r)
        """),
        {
            "changed": json_text(own | changed),
            "publish": job.options.get("publish", True),
            "base_run": job.base_run,
        },
    )
    if copied.rowcount == 0:
        raise InputError(f"run {job.base_run} was deleted while it was being promoted.")
    for table, columns in _result_tables(connection):
        if table not in LARGE_TABLES:
            _copy(connection, table, columns, job.base_run, job)


def set_segments(connection: Connection, job: Job, segment_of: dict[int, int]) -> None:
    connection.execute(
        text("""
            UPDATE dbcluster_private.clusters
            SET segment_id = CAST(CAST(:segments AS jsonb) ->> CAST(cluster AS text) AS integer)
            WHERE run_id = :id
        """),
        {"id": job.id, "segments": json_text(segment_of)},
    )


def _tree(run: Row) -> int | None:
    return run["base_run"] if run["task"] == "cut" else run["run_id"]


def _result_tables(connection: Connection) -> list[tuple[str, list[str]]]:
    """Found in the catalog, so that a new one is not forgotten. Those of models are empty here."""
    found = connection.execute(text(_RESULT_TABLES))
    return [(table, columns) for table, columns in found if table not in _NOT_COPIED]


def _copy(
    connection: Connection, table: str, columns: list[str], run_id: int | None, job: Job
) -> None:
    others = sql.SQL(", ").join(sql.Identifier(name) for name in columns if name != "run_id")
    statement = sql.SQL("INSERT INTO {0} (run_id, {1}) SELECT %s, {1} FROM {0} WHERE run_id = %s")
    name = sql.Identifier("dbcluster_private", table)
    driver(connection).execute(statement.format(name, others), (job.id, run_id))


def _copy_input(connection: Connection, job: Job, tree: int | None) -> None:
    """For later cuts. A job's owner can read its input, so it goes only to one who could before."""
    connection.execute(
        text("""
            WITH sealed AS (
                INSERT INTO dbcluster_private.inputs
                SELECT copied.*
                FROM dbcluster_private.inputs i, dbcluster.jobs old, dbcluster.jobs new,
                    jsonb_populate_record(i, jsonb_build_object('job_id', new.id)) AS copied
                WHERE i.job_id = :tree AND old.id = :tree AND new.id = :id
                  AND dbcluster_private.inherits(new.owner_id, old.owner_id)
                RETURNING job_id
            )
            INSERT INTO dbcluster_private.chunks
            SELECT sealed.job_id, chunk, keys, numbers, texts, vectors
            FROM sealed, dbcluster_private.chunks c WHERE c.job_id = :tree
        """),
        {"id": job.id, "tree": tree},
    )
