"""A reader's small queries beside a year of other users' runs, on a server with default settings.

The embedded server has no JIT compiler. Set DBCLUSTER_PG_BIN to time one that has.
"""

import statistics
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import psycopg

from benchmarks import busy_year
from benchmarks.harness import Row, timed
from benchmarks.service import Service, with_worker
from dbcluster.db.connect import open_engine
from dbcluster.db.schema.migrate import migrate
from dbcluster.embedded import Server, embedded_server

_MOST_DRIFTED = """
    SELECT * FROM dbcluster.drift WHERE model = 'wide' AND kind = 'feature'
    ORDER BY psi DESC LIMIT 10
"""


def rows() -> Iterator[Row]:
    with embedded_server(autovacuum="off") as server, _connect(server, "postgres") as admin:
        admin.execute("CREATE ROLE bench LOGIN CREATEROLE; GRANT ALL ON SCHEMA public TO PUBLIC")
        admin.execute("GRANT CREATE ON DATABASE postgres TO bench")
        url = server.url("bench")
        migrate(open_engine(url))
        admin.execute("CREATE ROLE analyst LOGIN IN ROLE dbcluster_user")
        admin.execute("CREATE ROLE others LOGIN IN ROLE dbcluster_user")
        with _connect(server, "analyst") as analyst, _connect(server, "others") as others:
            with with_worker(Service(server, url, admin)):
                _fill(admin, Service(server, url, analyst), Service(server, url, others))
            jit = "with" if admin.execute("SELECT pg_jit_available()").fetchone()[0] else "no"
            for state in "stale", "fresh":
                setting = f"{jit} JIT, {state} statistics"
                small = busy_year.queries_on_a_small_model(analyst, "small")
                yield _slowest(analyst, small, f"every view of a 100-row model, {setting}")
                few = busy_year.queries_on_a_few_rows(analyst, "large")
                yield _slowest(analyst, few, f"a few rows of a 1M-row model, {setting}")
                yield _slowest(analyst, [_MOST_DRIFTED], f"ten of 1,599 features, {setting}")
                admin.execute("ANALYZE")


def _connect(server: Server, login: str) -> psycopg.Connection[Any]:
    """Each query is planned anew, as an application's plain query is."""
    return psycopg.connect(server.url(login), autocommit=True, prepare_threshold=None)


def _fill(admin: psycopg.Connection[Any], analyst: Service, others: Service) -> None:
    """The others have 1,500 runs, with 14 million labels on 7 million keys."""
    wide = ", ".join(f"i % 3 * 3 + random() AS x{column}" for column in range(1599))
    admin.execute(f"""
        CREATE TABLE large AS SELECT i AS id, i % 8 * 5 + random() AS x, random() AS y
        FROM generate_series(1, 1000000) AS i;
        CREATE VIEW theirs AS SELECT * FROM large WHERE id <= 200000;
        CREATE VIEW wide AS SELECT i AS id, {wide} FROM generate_series(1, 60) AS i;
        GRANT SELECT ON large, theirs, wide TO PUBLIC
    """)
    for user, name in (analyst, "small"), (others, "other"):
        busy_year.make_small_model(user.connection, partial(user.finish, "SELECT %s"), name)
    for user, table in (analyst, "large"), (analyst, "wide"), (others, "theirs"):
        user.run(table, k=3, model=table)
        user.finish("SELECT dbcluster.score(%s, %s)", table, table)
    busy_year.copy_model(admin, "other", 365)
    busy_year.copy_model(admin, "theirs", 34)
    analyst.run("small", k=2)  # the last job of that year, which sees how the tables have grown


def _slowest(reader: psycopg.Connection[Any], queries: Iterable[str], work: str) -> Row:
    times = [timed(lambda query=query: reader.execute(query).fetchall())[0] for query in queries]
    note = f"the slowest of {len(times)}; median {1000 * statistics.median(times):.1f} ms"
    return Row(work, float(max(times)), "under 50 ms", quality=note if len(times) > 1 else "")
