"""A direct read gives what a snapshot would, or is refused."""

import pytest
from psycopg.conninfo import make_conninfo

from dbcluster.pipeline.connections import Connections
from dbcluster.service.background import background_worker

DIRECT = {"read": "direct", "k": 2}
ORDERS = """
    CREATE TYPE size AS ENUM ('small', 'large');
    CREATE DOMAIN amount AS numeric CHECK (VALUE > 0);
    CREATE TABLE orders AS
    SELECT id, id % 8 AS customer, (id * id)::amount AS total, id::money AS fee,
        timestamptz '2020-01-01 00:00+00' + id * interval '31 hours' AS placed,
        (ARRAY['small', 'large'])[id % 2 + 1]::size AS size, jsonb_build_object('n', id) AS extra
    FROM generate_series(1, 24) AS id;
"""
ORDINARY_VIEWS = [
    """SELECT customer AS id, least(current_date, '2021-01-01') - max(placed)::date AS recency,
        count(*) AS orders, round(avg(total), 2) AS spend FROM orders GROUP BY customer""",
    """SELECT id, extract(hour FROM placed) AS hour, to_char(placed, 'DD')::int AS day FROM orders
        WHERE placed < now() - interval '90 days'""",
    """SELECT concat_ws('/', size, date_trunc('day', placed)) AS id, sum(total) FROM orders
        GROUP BY 1""",
    "SELECT 'order ' || id || format(' of %s', placed::date) AS id, fee FROM orders",
    "SELECT placed::text AS id, (extra ->> 'n')::float8 AS n, ln(1 + total) FROM orders",
    """WITH ranked AS (SELECT *, rank() OVER (PARTITION BY size ORDER BY total) FROM orders)
        SELECT id, rank, CASE WHEN size::text ILIKE 's%' THEN 1 ELSE coalesce(fee::numeric, 0) END
        FROM ranked WHERE customer IN (1, 2, 3, 4)""",
    """SELECT a.id, percentile_cont(0.5) WITHIN GROUP (ORDER BY b.total), stddev(b.total),
        count(*) FILTER (WHERE b.placed::date >= '2020-01-09'),
        length(array_to_string(array_agg(b.id), ','))
        FROM orders a JOIN orders b USING (customer) GROUP BY a.id""",
]
HELPER = "CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';"
WHERE = "CREATE OR REPLACE VIEW v AS SELECT id, total FROM orders WHERE"
# Each changes the view v or what it reads.
DEPENDENCES = [
    ("ALTER TABLE orders ENABLE ROW LEVEL SECURITY", "orders has row security"),
    ("CREATE TABLE kid () INHERITS (orders); ALTER TABLE kid ENABLE ROW LEVEL SECURITY", "kid has"),
    (f"{WHERE} current_user <> 'x'", "the current role"),
    (f"{WHERE} session_user <> 'x'", "the current role"),
    (f"{WHERE} current_setting('app.tenant', true) IS NULL", "current_setting()"),
    (f"{WHERE} pg_has_role('dbcluster_user', 'USAGE')", "pg_has_role()"),
    (f"{WHERE} random() < 2", "random()"),
    (f"{WHERE} tableoid::regclass::text = 'orders'", "the type regclass"),
    (f"{WHERE} EXISTS (SELECT FROM pg_stat_activity)", "pg_stat_get_activity()"),
    (f"{HELPER} {WHERE} f(id) > 0", "f()"),
    (f"{HELPER} CREATE OPERATOR ! (FUNCTION = f, RIGHTARG = int); {WHERE} !id > 0", "f()"),
    (
        f"""CREATE AGGREGATE top(int) (SFUNC = int4larger, STYPE = int);
        {WHERE} id IN (SELECT top(id) OVER (ORDER BY id) FROM orders)""",
        "top()",
    ),
    (
        """CREATE FUNCTION named(size) RETURNS text LANGUAGE sql RETURN current_user::text;
        CREATE CAST (size AS text) WITH FUNCTION named""",
        "a cast by named()",
    ),
]


@pytest.fixture
def login(db, ann, new_role):
    """The worker's --source-url login, which is granted to ann and may read her tables."""
    role = new_role(f"ROLE {ann.role}")
    ann.execute(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {role}")
    ann.execute(ORDERS)
    db.connections = Connections(db.url("owner"), make_conninfo(db.url("ann"), user=role))
    yield role
    db.connections.engine.dispose()
    db.connections.source_engine.dispose()


def test_ordinary_views_give_what_their_snapshots_give(ann, login):
    ann.execute("SET TimeZone = 'Asia/Kathmandu'")
    for view in ORDINARY_VIEWS:
        ann.execute(f"DROP VIEW IF EXISTS v; CREATE VIEW v AS {view}")
        with ann.connection.transaction():
            ann.execute("SET LOCAL DateStyle = 'SQL, DMY'")
            direct, snapshot = ann.submit("v", **DIRECT), ann.submit("v", k=2)
        direct, snapshot = ann.finish(direct), ann.finish(snapshot)
        assert direct.groups == snapshot.groups, view
        assert (direct.centres == snapshot.centres).all(), view


def test_partitioned_tables_and_materialized_views(ann, login):
    ann.execute("""
        CREATE TABLE parted (id int, total numeric) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (9);
        CREATE TABLE high PARTITION OF parted DEFAULT;
        INSERT INTO parted SELECT id, total FROM orders;
        CREATE MATERIALIZED VIEW stored AS SELECT id, total FROM orders WHERE current_user <> 'x';
    """)
    expected = ann.fit("parted", k=2).groups
    assert ann.fit("parted", **DIRECT).groups == ann.fit("stored", **DIRECT).groups == expected


@pytest.mark.parametrize(("change", "cause"), DEPENDENCES, ids=[d[1] for d in DEPENDENCES])
def test_a_source_that_depends_on_the_session_is_refused_even_after_submit(
    db, ann, login, change, cause
):
    ann.execute(f"{WHERE} true; CREATE VIEW outermost AS SELECT * FROM v")
    earlier = ann.submit("outermost", **DIRECT)
    ann.execute(change)
    db.work()
    for told in (ann.job(earlier).error, ann.rejection("outermost", **DIRECT)):
        assert cause in told
        assert "to use a snapshot" in told
    ann.submit("outermost", k=2)


def test_temporary_and_foreign_tables_are_refused(db, ann):
    ann.execute("CREATE TEMP TABLE passing AS SELECT 1 AS id, 2 AS x")
    db.admin.execute("""
        CREATE FOREIGN DATA WRAPPER inert;
        CREATE SERVER nowhere FOREIGN DATA WRAPPER inert;
        CREATE FOREIGN TABLE far (id int, x int) SERVER nowhere;
        GRANT SELECT ON far TO PUBLIC;
    """)
    assert "is temporary" in ann.rejection("passing", **DIRECT)
    assert "is a foreign table" in ann.rejection("far", **DIRECT)


def test_the_workers_own_login_reads_for_no_ordinary_user(ann):
    ann.execute(f"{ORDERS} GRANT SELECT ON orders TO PUBLIC")
    assert "start the worker with a --source-url" in ann.failure("orders", **DIRECT)


def test_the_submitter_must_still_have_the_logins_rights(db, ann, login):
    run_id = ann.submit("orders", **DIRECT)
    db.admin.execute(f"REVOKE {login} FROM {ann.role}")
    db.work()
    assert f'whose rights "{ann.role}" does not have' in ann.job(run_id).error


def test_the_submitter_must_be_free_to_become_the_login(db, ann, login):
    if ann.connection.info.server_version < 160000:
        pytest.skip("every member may SET ROLE")
    db.admin.execute(f"GRANT {login} TO {ann.role} WITH SET FALSE")
    assert "does not have" in ann.failure("orders", **DIRECT)


def test_a_superuser_login_reads_only_for_superusers(db, ann, login):
    db.admin.execute(f"ALTER ROLE {login} SUPERUSER")
    assert "does not have" in ann.failure("orders", **DIRECT)


def test_a_login_with_column_grants_reads_just_those(ann, login):
    ann.execute(f"REVOKE ALL ON orders FROM {login}")
    assert "Grant it SELECT" in ann.failure("orders", **DIRECT)
    ann.execute(f"GRANT SELECT (id, total) ON orders TO {login}")
    assert ann.fit("orders", features=["total"], **DIRECT).run.n_rows == 24
    assert "permission denied" in ann.failure("orders", features=["fee"], **DIRECT)


def test_a_worker_with_a_source_url(db, ann, login, tmp_path):
    ann.execute("GRANT SELECT ON orders TO PUBLIC")
    url = make_conninfo(db.url("ann"), user=login)
    with background_worker(db.url("owner"), "--source-url", url, log=tmp_path / "log"):
        assert f'runs as "{login}", whose rights' in db.bob.rejection("orders", **DIRECT)
        run_id = ann.submit("orders", **DIRECT)
        assert ann.value("SELECT dbcluster.wait(%s, '2 minutes')", run_id) == "succeeded"
    assert db.cluster.password not in (tmp_path / "log").read_text()


def test_citext_changes_nothing(db, ann, login):
    db.admin.execute("CREATE EXTENSION citext")
    ann.execute("""
        CREATE TABLE people AS
        SELECT id, total, id % 2 = 0 AS is_member, size::text::citext AS size,
            'ab'::char(2) AS country, '10.0.0.1'::inet AS address
        FROM orders;
        CREATE VIEW chosen AS SELECT * FROM people WHERE size = 'LARGE' OR size = country::citext;
    """)
    for source in ("people", "chosen"):
        asked = {"features": ["total", "is_member", "size"], "k": 2}
        assert ann.fit(source, read="direct", **asked).groups == ann.fit(source, **asked).groups
