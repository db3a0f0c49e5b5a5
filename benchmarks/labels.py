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
# Each kind of key, made from a number.
KEYS = {"integer": "{}", "uuid": "md5({}::text)::uuid", "text": "'customer-' || {}"}
TARGETS = {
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


def rows() -> Iterator[Row]:
    with service() as running:
        running.load("numbered", blobs(N_ROWS, 16, 32, spread=2))
        running.connection.execute(f"""
            CREATE TABLE few AS SELECT * FROM numbered LIMIT 100000;
            CREATE SEQUENCE new_numbers START {N_ROWS + 1}
        """)
        for work in _QUERIES:  # loads the kernels
            running.finish(_QUERIES[work], "few", Jsonb({"read": "snapshot"}))
        columns = ", ".join(f"x{i + 1}" for i in range(16))
        for kind, key in KEYS.items():
            table = f"by_{kind}"
            running.connection.execute(f"""
                CREATE TABLE {table} AS SELECT {key.format("id")} AS id, {columns} FROM numbered;
                ALTER TABLE {table} ADD PRIMARY KEY (id)
            """)
            running.settle(table)
            yield from _jobs(running, table, kind)
            running.connection.execute(f"DROP TABLE {table}")


def _jobs(running: Service, table: str, kind: str) -> Iterator[Row]:
    fitting, fitted = timed_peer(lambda: _expert_script(running, table), REPEATS)
    scoring, _ = timed_peer(lambda: _expert_script(running, table, fitted), REPEATS)
    if kind == "integer":
        yield from _default_request(running, table, fitting, fitted[-1].inertia_)

    def both_reads(work: str, case: str, before: Callable[[], object]) -> Iterator[Row]:
        peer = scoring if work == "scoring" else fitting
        for read, target in TARGETS[work].items():
            seconds, _, note = _job(running, table, work, read, before, peer)
            yield Row(f"{work}, {case}, `{read}`", seconds, target, EXPERT, peer, note)

    def replace_keys() -> None:
        new_key = KEYS[kind].format("nextval('new_numbers')")
        running.connection.execute(f"UPDATE {table} SET id = {new_key} WHERE random() < 0.05")

    yield from both_reads("first run", f"{kind} keys", running.delete_runs)
    running.finish(_QUERIES["a new model"], table, Jsonb({"read": "direct"}))
    for case, before in (f"{kind} keys", lambda: None), (f"5% new {kind} keys", replace_keys):
        for work in "later run", "refit", "scoring":
            yield from both_reads(work, case, before)
            if before is replace_keys and work == "later run":  # so the model lacks only 5% too
                running.finish(_QUERIES["refit"], table, Jsonb({"read": "direct"}))


def _default_request(running: Service, table: str, expert: Timing, its_wss: float) -> Iterator[Row]:
    usual, usual_wss = timed_peer(lambda: _usual_script(running, table), REPEATS)
    seconds, run_id, note = _job(
        running, table, "a new model", "snapshot", running.delete_runs, expert
    )
    work, wss = "the default request: a new model, `snapshot`", running.metric(run_id, "wss")
    note = f"WSS {wss / its_wss:.3f} of the script's; {note}"
    yield Row(work, seconds, "2x", EXPERT, expert, note)
    note = f"WSS {wss / usual_wss:.3f} of the script's"
    yield Row(work, seconds, "5x", "usual script", usual, note)


def _job(
    running: Service, table: str, work: str, read: str, before: Callable[[], object], peer: Timing
) -> tuple[Timing, int, str]:
    """Its time, run and phases. Bytes are told only for a direct read, which stores no input."""
    sizes = []

    def prepare() -> None:
        before()
        running.vacuum()
        sizes[:] = running.value(_STORED_BYTES), running.value(_WAL_BYTES)

    job = partial(running.finish, _QUERIES[work], table, Jsonb({"read": read}))
    seconds, run_id = timed(job, len(peer.times), prepare)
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
