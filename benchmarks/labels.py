"""Whole jobs on a million rows for each kind of key, and what their labels take up."""

from collections.abc import Callable, Iterator

from psycopg.types.json import Jsonb
from sklearn.cluster import KMeans
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Row, Timing, blobs, timed, timed_peer
from benchmarks.scripts import as_matrix, read_arrow, write_labels
from benchmarks.service import Service, service

N_ROWS, REPEATS = 1_000_000, 2
PEER = "connectorx, scikit-learn, ADBC"
# Each makes a key from a number.
KEYS = {"integer": "{}", "uuid": "md5(({})::text)::uuid", "text": "'customer-' || {}"}
TARGETS = {
    "first run": {"direct": "2.5x", "snapshot": "2x"},
    "later run": {"direct": "4x", "snapshot": "2.5x"},
    "refit": {"direct": "3x", "snapshot": "2x"},
    "scoring": {"direct": "2x", "snapshot": "1.3x"},
}
_SUBMIT = "SELECT dbcluster.submit(%(table)s, k => 32, options => %(options)s{})"
_QUERIES = {
    "first run": _SUBMIT.format(""),
    "later run": _SUBMIT.format(""),
    "refit": _SUBMIT.format(", model => %(table)s"),
    "scoring": "SELECT dbcluster.score(%(table)s, %(table)s, options => %(options)s)",
}
_STORED_BYTES = """
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relnamespace = 'dbcluster_private'::regnamespace AND relkind = 'r'
"""
_WAL_BYTES = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"


def rows() -> Iterator[Row]:
    with service() as running:
        running.load("numbered", blobs(N_ROWS, 16, 32, spread=2))
        for kind in KEYS:
            load(running, kind)
            yield from jobs(running, kind)


def load(running: Service, kind: str) -> None:
    columns = ", ".join(f"x{i + 1}" for i in range(16))
    running.connection.execute(f"""
        CREATE TABLE by_{kind} AS SELECT {KEYS[kind].format("id")} AS id, {columns} FROM numbered;
        ALTER TABLE by_{kind} ADD PRIMARY KEY (id)
    """)
    running.settle(f"by_{kind}")


def jobs(running: Service, kind: str) -> Iterator[Row]:
    fit_seconds, fitted = timed_peer(lambda: script(running, kind, None), REPEATS)
    score_seconds, _ = timed_peer(lambda: script(running, kind, fitted), REPEATS)

    def delete_runs() -> None:
        running.connection.execute(
            "SELECT dbcluster.delete_run(run_id) FROM dbcluster.runs WHERE model IS NULL"
        )

    def replace_keys() -> None:
        new_key = KEYS[kind].format("nextval('numbers')")
        running.connection.execute(f"""
            CREATE SEQUENCE IF NOT EXISTS numbers START {N_ROWS + 1};
            UPDATE by_{kind} SET id = {new_key} WHERE random() < 0.05
        """)

    def measure(work: str, keys: str, before: Callable[[], None]) -> Iterator[Row]:
        for read, target in TARGETS[work].items():
            seconds, note = min(job(running, kind, work, read, before) for _ in range(REPEATS))
            peer_seconds = score_seconds if work == "scoring" else fit_seconds
            name = f"{work}, 1M x 16, k 32, {kind} keys{keys}, `{read}`"
            yield Row(name, seconds, target, PEER, peer_seconds, note)

    job(running, kind, "refit", "direct", lambda: None)  # the model's first version
    yield from measure("first run", "", delete_runs)
    for work in "later run", "refit", "scoring":
        yield from measure(work, "", lambda: None)
    for work in "later run", "refit", "scoring":
        job(running, kind, work, "direct", lambda: None)  # it catches up with the table's keys
        yield from measure(work, ", 5% new", replace_keys)


def job(
    running: Service, kind: str, work: str, read: str, before: Callable[[], None]
) -> tuple[Timing, str]:
    """Its time and phases. Bytes are told only for a direct read, which stores no input."""
    before()
    running.settle(f"by_{kind} (id), dbcluster_private.chunks (chunk)")
    arguments = {"table": f"by_{kind}", "options": Jsonb({"read": read})}
    stored, logged = running.value(_STORED_BYTES), running.value(_WAL_BYTES)

    def submit_and_wait() -> int:
        [run_id] = running.connection.execute(_QUERIES[work], arguments).fetchone()
        return running.finish("SELECT %s", run_id)

    seconds, run_id = timed(submit_and_wait, 1, running.compute_pid)
    note = ", ".join(f"{name} {time:.2f}" for name, time in running.phases(run_id).items())
    if read == "direct":
        stored, logged = running.value(_STORED_BYTES) - stored, running.value(_WAL_BYTES) - logged
        note += f"; a row adds {stored / N_ROWS:.1f} bytes, and {logged / N_ROWS:.1f} of WAL"
    return seconds, note


def script(running: Service, kind: str, fitted: Pipeline | None) -> Pipeline:
    """Reads, fits or scores, and writes indexed labels. It keeps no history and matches nothing."""
    source = read_arrow(running, f"SELECT * FROM by_{kind}", by_id=kind == "integer")
    points = as_matrix(source, source.column_names[1:])
    if fitted is None:
        steps = StandardScaler(copy=False), KMeans(32, random_state=0, copy_x=False)
        fitted = make_pipeline(*steps).fit(points)
        labels = fitted[-1].labels_
    else:
        labels = fitted.predict(points)
    write_labels(running, source["id"], labels)
    return fitted
