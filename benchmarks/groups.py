"""One grouped job, beside a script that loops over the groups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
from sqlalchemy import create_engine

from benchmarks import scripts
from benchmarks.harness import Row, blobs, timed_peer
from benchmarks.service import Service, service

FEATURES = ["x1", "x2", "x3", "x4"]
K = 3


def rows() -> Iterator[Row]:
    with service() as running:
        yield _beside_loop(running, 1000, 200, "3x")
        yield _beside_loop(running, 20, 10_000, "")


def _beside_loop(running: Service, n_groups: int, n_rows: int, target: str) -> Row:
    points = np.concatenate([blobs(n_rows, len(FEATURES), K, 3, seed) for seed in range(n_groups)])
    running.load("stores", np.column_stack([points, np.repeat(np.arange(n_groups), n_rows)]))
    running.connection.execute("ALTER TABLE stores RENAME x5 TO store")
    running.connection.execute("ALTER TABLE stores ALTER store TYPE integer")
    running.connection.execute("CREATE VIEW two AS SELECT * FROM stores WHERE store < 2")
    running.run("two", {"group_by": "store"}, features=FEATURES, k=K)  # loads the kernels
    seconds, run_id = running.timed(
        lambda: running.run("stores", {"group_by": "store"}, features=FEATURES, k=K)
    )
    running.settle()
    peer_seconds, wss = timed_peer(lambda: _loop(running))
    note = f"WSS {running.metric(run_id, 'wss') / wss:.3f} of the script's; "
    note += running.phases_text(run_id)
    work = f"`group_by`, {n_groups:,} groups of {n_rows:,} x {len(FEATURES)}, k {K}, whole job"
    return Row(work, seconds, target, "pandas, scikit-learn loop, to_sql", peer_seconds, note)


def _loop(running: Service) -> float:
    engine = create_engine(running.url.replace("postgresql:", "postgresql+psycopg:"))
    frame = pd.read_sql("SELECT * FROM stores", engine)
    labels, wss = np.empty(len(frame), np.int64), 0.0
    for _, group in frame.groupby("store"):
        fit = KMeans(K, random_state=0).fit(StandardScaler().fit_transform(group[FEATURES]))
        labels[group.index] = fit.labels_
        wss += fit.inertia_
    table = scripts.new_table()
    frame[["id", "store"]].assign(cluster=labels).to_sql(table, engine, index=False)
    running.connection.execute(f"CREATE INDEX ON {table} (id)")
    engine.dispose()
    return wss
