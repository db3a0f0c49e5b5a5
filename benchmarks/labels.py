"""Whole jobs on a million rows, first and later, with and without a model, beside two scripts."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from psycopg.types.json import Jsonb
from sklearn.cluster import KMeans
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sqlalchemy import create_engine

from benchmarks.harness import Row, Timing, blobs, timed, timed_peer
from benchmarks.scripts import EXPERT, as_matrix, new_table, read_arrow, write_labels
from benchmarks.service import Service, service

N_ROWS, REPEATS = 1_000_000, 2
KEYS = {"uuid": "md5(id::text)::uuid", "text": "'customer-' || id"}
TARGETS = {
    "a new model": {"snapshot": "2x"},
    "first run": {"snapshot": "2x", "direct": "2.5x"},
    "later run": {"snapshot": "2.5x", "direct": "4x"},
    "refit": {"snapshot": "2x", "direct": "3x"},
    "scoring": {"snapshot": "1.3x", "direct": "2x"},
}
_SUBMIT = "SELECT dbcluster.submit(%s, options => %s, k => 32{})"
_QUERIES = {
    "a new model": _SUBMIT.format(", model => 'm'"),
    "first run": _SUBMIT.format(""),
    "later run": _SUBMIT.format(""),
    "refit": _SUBMIT.format(", model => 'm'"),
    "scoring": "SELECT dbcluster.score('m', %s, options => %s)",
}
_STORED_BYTES = """
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relnamespace = 'dbcluster_private'::regnamespace AND relkind = 'r'
"""
_WAL_BYTES = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
_REPLACE_KEYS = f"""
    CREATE SEQUENCE IF NOT EXISTS numbers START {N_ROWS + 1};
    UPDATE by_integer SET id = nextval('numbers') WHERE random() < 0.05
"""


def rows() -> Iterator[Row]:
    with service() as running:
        running.load("by_integer", blobs(N_ROWS, 16, 32, spread=2))
        running.connection.execute("CREATE TABLE few AS SELECT * FROM by_integer LIMIT 100000")
        for work in _QUERIES:  # loads the kernels
            running.finish(_QUERIES[work], "few", Jsonb({"read": "snapshot"}))
        yield from _integer_keys(running)
        for kind in KEYS:
            yield from _other_keys(running, kind)


def _integer_keys(running: Service) -> Iterator[Row]:
    table = "by_integer"
    fitting, fitted = timed_peer(lambda: _expert_script(running, table), REPEATS)
    scoring, _ = timed_peer(lambda: _expert_script(running, table, fitted), REPEATS)
    usual, usual_wss = timed_peer(lambda: _usual_script(running, table), REPEATS)

    seconds, run_id, note = _job(running, table, "a new model", "snapshot", running.delete_runs)
    work, wss = "the default request: a new model, `snapshot`", running.metric(run_id, "wss")
    note = f"WSS {wss / fitted[-1].inertia_:.3f} of the script's; {note}"
    yield Row(work, seconds, "2x", EXPERT, fitting, note)
    note = f"WSS {wss / usual_wss:.3f} of the script's"
    yield Row(work, seconds, "5x", "usual script", usual, note)

    yield from _rows(running, table, "refit", fitting)
    yield from _rows(running, table, "scoring", scoring)
    yield from _rows(running, table, "first run", fitting, before=running.delete_runs)
    yield from _rows(running, table, "later run", fitting)

    running.finish(_QUERIES["a new model"], table, Jsonb({"read": "direct"}))
    changed = partial(running.connection.execute, _REPLACE_KEYS)
    yield from _rows(running, table, "scoring", scoring, ", 5% new keys", ["snapshot"], changed)


def _other_keys(running: Service, kind: str) -> Iterator[Row]:
    table, columns = f"by_{kind}", ", ".join(f"x{i + 1}" for i in range(16))
    running.connection.execute(f"""
        CREATE TABLE {table} AS SELECT {KEYS[kind]} AS id, {columns} FROM by_integer;
        ALTER TABLE {table} ADD PRIMARY KEY (id)
    """)
    running.settle(table)
    fitting, _ = timed_peer(lambda: _expert_script(running, table), 1)
    beside = partial(_rows, running, table, peer=fitting, case=f", {kind} keys", reads=["snapshot"])
    yield from beside("a new model", before=running.delete_runs)
    yield from beside("refit")
    running.connection.execute(f"DROP TABLE {table}")


def _rows(
    running: Service,
    table: str,
    work: str,
    peer: Timing,
    case: str = "",
    reads: list[str] | None = None,
    before: Callable[[], object] = lambda: None,
) -> Iterator[Row]:
    for read in reads or TARGETS[work]:
        seconds, _, note = _job(running, table, work, read, before)
        yield Row(f"{work}{case}, `{read}`", seconds, TARGETS[work][read], EXPERT, peer, note)


def _job(
    running: Service, table: str, work: str, read: str, before: Callable[[], object]
) -> tuple[Timing, int, str]:
    """Its time, run and phases. Bytes are told only for a direct read, which stores no input."""
    sizes = []

    def prepare() -> None:
        before()
        running.vacuum()
        sizes[:] = running.value(_STORED_BYTES), running.value(_WAL_BYTES)

    job = partial(running.finish, _QUERIES[work], table, Jsonb({"read": read}))
    seconds, run_id = timed(job, REPEATS if table == "by_integer" else 1, prepare)
    note = running.phases_text(run_id)
    if read == "direct":
        stored = (running.value(_STORED_BYTES) - sizes[0]) / N_ROWS
        logged = (running.value(_WAL_BYTES) - sizes[1]) / N_ROWS
        note += f"; a row adds {stored:.1f} bytes, and {logged:.1f} of WAL"
    return seconds, run_id, note


def _expert_script(running: Service, table: str, fitted: Pipeline | None = None) -> Pipeline:
    """Reads, fits or scores, and writes indexed labels. It keeps no history and matches nothing."""
    source = read_arrow(running, f"SELECT * FROM {table}", by_id=table == "by_integer")
    points = as_matrix(source, source.column_names[1:])
    if fitted is None:
        steps = StandardScaler(copy=False), KMeans(32, random_state=0, copy_x=False)
        fitted = make_pipeline(*steps).fit(points)
        labels = fitted[-1].labels_
    else:
        labels = fitted.predict(points)
    write_labels(running, source["id"], labels)
    return fitted


def _usual_script(running: Service, table: str) -> float:
    engine = create_engine(running.url.replace("postgresql:", "postgresql+psycopg:"))
    frame = pd.read_sql(f"SELECT * FROM {table}", engine)
    fit = KMeans(32, random_state=0).fit(StandardScaler().fit_transform(frame.drop(columns="id")))
    labels = new_table()
    pd.DataFrame({"id": frame["id"], "cluster": fit.labels_}).to_sql(labels, engine, index=False)
    running.connection.execute(f"CREATE INDEX ON {labels} (id)")
    engine.dispose()
    return fit.inertia_
