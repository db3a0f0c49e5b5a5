"""Migrating the labels that release 0.1.0 stored."""

import gzip
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import psycopg

from benchmarks.harness import Row, timed
from benchmarks.service import SETTINGS
from dbcluster.db.connect import open_engine
from dbcluster.db.schema.migrate import migrate
from dbcluster.embedded import embedded_server

_DUMP = Path(__file__).parent.parent / "tests/migrations/frozen/0.1.0.json.gz"
_FIGURES = """
    SELECT pg_database_size(current_database()), (pg_current_wal_insert_lsn() - '0/0')::bigint,
        (SELECT temp_bytes FROM pg_stat_database WHERE datname = current_database()),
        (SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
         WHERE relname IN ('keys', 'key_blocks', 'label_blocks', 'current_blocks'))
"""


def add_labels(owner: psycopg.Connection, runs: str, n_keys: int) -> int:
    """Enlarges some runs of a 0.1.0 schema. Each gets its own nineteen in twenty of the keys."""
    added = owner.execute(f"""
        INSERT INTO dbcluster_private.labels
            (run_id, key_int, key_uuid, key_text, cluster, distance, silhouette)
        SELECT run_id,
            CASE WHEN key_kind = 'int' THEN 1000 + i END,
            CASE WHEN key_kind = 'uuid' THEN md5('added' || i)::uuid END,
            CASE key_kind WHEN 'text' THEN repeat('é', i % 5) || i
                WHEN 'decimal' THEN i || '.25' END,
            CASE WHEN i % 97 = 0 THEN -1 ELSE 1 + (i + run_id) % k END,
            CASE WHEN i % 97 > 0 THEN abs(sin(i * run_id)) END,
            CASE WHEN i % 199 = 0 THEN cos(i) END
        FROM dbcluster_private.runs, generate_series(1, {n_keys}) AS i
        WHERE ({runs}) AND hashint8(i * 1000 + run_id) % 20 <> 0
    """).rowcount
    owner.execute("""
        UPDATE dbcluster_private.runs r SET n_rows = counted.n_rows
        FROM (SELECT run_id, count(*) AS n_rows FROM dbcluster_private.labels GROUP BY 1) AS counted
        WHERE counted.run_id = r.run_id;
        SELECT dbcluster_private.publish_run(model, published_run) FROM dbcluster_private.models
        WHERE published_run IS NOT NULL
    """)
    return added


def rows() -> Iterator[Row]:
    for runs, work in (
        ("model = 'shared' AND version = 1 AND task = 'fit'", "one run"),
        ("model = 'shared'", "three runs that share their keys"),
    ):
        yield _migration(runs, work)


def _migration(runs: str, work: str) -> Row:
    with embedded_server(**SETTINGS) as server:
        with psycopg.connect(server.url(), autocommit=True) as admin:
            admin.execute("CREATE ROLE site_owner LOGIN CREATEROLE")
            admin.execute("CREATE DATABASE site OWNER site_owner")
        url = server.url("site_owner", "site")
        dump = json.loads(gzip.decompress(_DUMP.read_bytes()))["dump"]
        subprocess.run(
            [server.binaries / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file=-", url],
            input=f"CREATE ROLE dbcluster_user; CREATE ROLE dbcluster_reader;\n{dump}",
            text=True,
            capture_output=True,
            check=True,
        )
        with psycopg.connect(url, autocommit=True) as owner:
            millions = add_labels(owner, runs, 1_050_000) / 1e6
            owner.execute("VACUUM ANALYZE")
            size, logged, spilled, _ = owner.execute(_FIGURES).fetchone()
            engine = open_engine(url)
            seconds, _ = timed(lambda: migrate(engine), 1)
            engine.dispose()
            new_size, new_logged, new_spilled, tables = owner.execute(_FIGURES).fetchone()
    megabytes = {
        "new tables": tables,
        "WAL": new_logged - logged,
        "temporary files": new_spilled - spilled,
        "freed at the end": size + tables - new_size,
    }
    note = ", ".join(f"{name} {n / millions / 1e6:.0f} MB" for name, n in megabytes.items())
    work = f"migrate from 0.1.0, a million labels of {work}"
    return Row(work, seconds / millions, "", quality=note)
