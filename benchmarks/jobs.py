"""From a job row to indexed labels, beside scripts that do the same from Python."""

import statistics
from collections.abc import Iterator

import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
from sqlalchemy import create_engine

from benchmarks import scripts
from benchmarks.harness import Row, blobs, timed, timed_peer
from benchmarks.service import Service, service


def rows() -> Iterator[Row]:
    with service() as running:
        running.load("small", blobs(1000, 8, 4, 3))
        for k in (4, None):
            times = [timed(lambda k=k: running.run("small", k=k), 1)[0] for _ in range(15)]
            work = f"1,000 x 8, {'k chosen' if k is None else f'k {k}'}, INSERT to results"
            note = f"median of 15; the first took {times[0]:.2f} s"
            yield Row(work, float(statistics.median(times)), "0.25 s", quality=note)

        running.load("large", blobs(1_000_000, 16, 32, 2))
        yield _beside(running, "snapshot", "5x", "pandas, scikit-learn, to_sql", _usual_script)
        yield _beside(running, "direct", "2x", "connectorx, scikit-learn, ADBC", _expert_script)
        for k in (32, None):
            yield _auto_beside_kmeans(running, k)


def _auto_beside_kmeans(running: Service, k: int | None) -> Row:
    plain, _ = running.timed(lambda: running.run("large", k=k))
    seconds, _ = running.timed(lambda: running.run("large", k=k, algorithm="auto"))
    work = f"`auto`, 1M x 16, {'k chosen' if k is None else f'k {k}'}"
    note = f"{seconds / plain:.2f} times our k-means job"
    return Row(work, seconds, f"{4 * plain:.1f} s, 4 times k-means", quality=note)


def _beside(running: Service, read: str, target: str, peer: str, script) -> Row:
    seconds, run_id = running.timed(lambda: running.run("large", {"read": read}, k=32))
    phases = ", ".join(f"{name} {time:.2f}" for name, time in running.phases(run_id).items())
    running.settle()
    peer_seconds, wss = timed_peer(lambda: script(running))
    note = f"WSS {running.metric(run_id, 'wss') / wss:.3f} of the script's; {phases}"
    return Row(f"1M x 16, k 32, `{read}`", seconds, target, peer, peer_seconds, note)


def _usual_script(running: Service) -> float:
    engine = create_engine(running.url.replace("postgresql:", "postgresql+psycopg:"))
    frame = pd.read_sql("SELECT * FROM large", engine)
    fit = KMeans(32, random_state=0).fit(StandardScaler().fit_transform(frame.drop(columns="id")))
    table = scripts.new_table()
    pd.DataFrame({"id": frame["id"], "cluster": fit.labels_}).to_sql(table, engine, index=False)
    running.connection.execute(f"CREATE INDEX ON {table} (id)")
    engine.dispose()
    return fit.inertia_


def _expert_script(running: Service) -> float:
    table = scripts.read_arrow(running, "SELECT * FROM large")
    points = StandardScaler(copy=False).fit_transform(
        scripts.as_matrix(table, table.column_names[1:])
    )
    fit = KMeans(32, random_state=0, copy_x=False).fit(points)
    scripts.write_labels(running, table["id"].to_numpy(), fit.labels_)
    return fit.inertia_
