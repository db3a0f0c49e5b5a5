"""Any name, any kind of relation, any key, and any session."""

import pytest
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from dbcluster.db.schema.migrate import migrate
from tests.support.cases import HALVES, TWO_GROUPS, assert_rules_hold, quoted

ODD_NAMES = [
    "Mixed Case", 'say "hi"', "it's", "100%s %I %(a)s", ":name ::int", "back\\slash", "select",
    "価格 ñ", "a.b,{c}", "$1 $$", " padded ", "new\nline", "NULL", "x" * 63,
    "key", "numbers", "chunk", "source", "layout", "r",  # words of our own queries
]  # fmt: skip


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_for_a_schema_table_and_column(shared_db, name):
    owner, odd = shared_db.owner, quoted(name)
    owner.load("plain", TWO_GROUPS)
    owner.execute(f"CREATE SCHEMA {odd}; CREATE TABLE {odd}.{odd} (id, {odd}) AS TABLE plain")
    for read in ("snapshot", "direct"):
        result = owner.fit(f"{odd}.{odd}", k=2, features=[name], weights={name: 2}, read=read)
        assert result.partition == HALVES
    assert result.values("centroids", "feature", "cluster") == [name, name]
    assert result.values("clusters", "description", "cluster") == [f"low {name}", f"high {name}"]
    assert_rules_hold(result, f"{odd}.{odd}")
    assert len(owner.fit(f"{odd}.{odd}", k=2, key=name, features=["id"]).groups) == 2


def test_a_column_may_be_named_in_another_case_while_that_is_clear(user):
    user.load("points", Spend=TWO_GROUPS, ab=TWO_GROUPS, AB=TWO_GROUPS)
    run_id = user.fit("POINTS", k=2, features=["spend", '"AB"', "ab"]).id
    assert user.job(run_id).features == ["Spend", "AB", "ab"]
    assert '"Ab" does not exist' in user.rejection("points", features=["Ab"])


RELATIONS = {
    "view": "CREATE VIEW it AS TABLE plain",
    "materialized": "CREATE MATERIALIZED VIEW it AS TABLE plain",
    "unlogged": "CREATE UNLOGGED TABLE it AS TABLE plain",
    "partitioned": """
        CREATE TABLE it (id bigint PRIMARY KEY, x1 float8) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF it FOR VALUES FROM (0) TO (3);
        CREATE TABLE rest PARTITION OF it DEFAULT;
        INSERT INTO it TABLE plain
    """,
    "inherited": """
        CREATE TABLE it AS SELECT * FROM plain WHERE id > 4;
        CREATE TABLE child (extra int) INHERITS (it);
        INSERT INTO child SELECT * FROM plain WHERE id <= 4
    """,
    "altered": """
        CREATE TABLE it (gone int, id bigint PRIMARY KEY, raw text,
            x1 float8 GENERATED ALWAYS AS (length(raw)) STORED);
        ALTER TABLE it DROP gone;
        INSERT INTO it SELECT id, repeat('x', x1::int) FROM plain
    """,
}


@pytest.mark.parametrize("kind", RELATIONS)
def test_any_kind_of_relation(shared_db, kind):
    owner = shared_db.connect("owner")
    owner.execute(f"CREATE SCHEMA {kind}; SET search_path = {kind}")
    owner.load("plain", TWO_GROUPS)
    owner.execute(RELATIONS[kind])
    for read in ("snapshot", "direct"):
        assert owner.fit("it", k=2, read=read).centres.tolist() == [[1], [11]]


def test_a_temporary_table_may_go_before_the_job_runs(user):
    user.load("pg_temp.points", TWO_GROUPS)
    run_id = user.submit("points", k=2)
    user.execute("DROP TABLE points")
    assert user.finish(run_id).partition == HALVES


def test_a_foreign_table(shared_db, user):
    user.load("points", TWO_GROUPS)
    login = conninfo_to_dict(user.url)
    host, port = shared_db.admin.rows("""
        SELECT split_part(current_setting('unix_socket_directories'), ',', 1),
            current_setting('port')
    """)[0]
    shared_db.admin.execute(
        sql.SQL("""
            CREATE EXTENSION postgres_fdw;
            CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host {}, port {}, dbname {});
            CREATE USER MAPPING FOR {role} SERVER itself
                OPTIONS (user {}, password {}, password_required 'false');
            GRANT USAGE ON FOREIGN SERVER itself TO {role}
        """).format(
            host, port, shared_db.name, user.role, login["password"], role=sql.Identifier(user.role)
        )
    )
    user.execute(
        "CREATE FOREIGN TABLE far (id int, x1 real) SERVER itself OPTIONS (table_name 'points')"
    )
    assert user.fit("far", k=2).partition == HALVES


def test_a_materialized_view_must_be_filled(user):
    user.execute("CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS id, 2 AS x WITH NO DATA")
    assert "REFRESH" in user.rejection("unfilled")


def test_a_parents_primary_key_does_not_vouch_for_its_children(user):
    user.execute("""
        CREATE TABLE parent (id int PRIMARY KEY, x int); CREATE TABLE child () INHERITS (parent);
        INSERT INTO parent VALUES (1, 1), (2, 2); INSERT INTO child VALUES (2, 3)
    """)
    assert "is repeated" in user.rejection("parent", key="id")
    assert user.fit("parent", k=2).run.key is None


# A key made from i, and the column of `assignments` that holds it.
KEYS = {
    "smallint": ("(i - 3)::int2", "key_int"),
    "largest bigint": ("9223372036854775807 - i", "key_int"),
    "least bigint": ("-9223372036854775807 + (i - 2)", "key_int"),
    "whole numeric": ("(999999999999999990 + i)::numeric(18)", "key_int"),
    "huge numeric": ("1e40 + i", "key_text"),
    "fine numeric": ("1 + i * 1e-30", "key_text"),
    "float": ("1 + i * 2.3e-16::float8", "key_text"),
    "uuid": ("md5(i::text)::uuid", "key_uuid"),
    "text": ("(ARRAY['', ' ', 'a', 'A', E'\\t\\\\N\\n', '価''\"'])[i]", "key_text"),
    "digits": ("repeat('0', i) || '7'", "key_text"),
    "long text": ("repeat('x', 1500) || i", "key_text"),
    "char": ("i::char(5)", "key_text"),
    "date": ("DATE '2024-02-27' + i", "key_text"),
    "timestamptz": ("TIMESTAMPTZ '2024-01-01 00:00+00' + i * interval '1 microsecond'", "key_text"),
    "bytea": ("int4send(i)", "key_text"),
    "inet": ("inet '10.0.0.0' + i", "key_text"),
    "array": ("ARRAY[i, 1]", "key_text"),
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_any_type_come_back_exactly(user, kind):
    expression, column = KEYS[kind]
    user.execute(f"""
        CREATE TABLE t AS SELECT {expression} AS id, x
        FROM unnest(ARRAY[0, 1, 2, 10, 11, NULL]) WITH ORDINALITY AS _ (x, n), CAST(n AS int) AS i
    """)
    result, key_type = user.fit("t", k=2), user.value("SELECT pg_typeof(id)::text FROM t LIMIT 1")
    key_type = key_type.replace("character", "bpchar")

    def joined(view, key, where="true"):
        return user.column(f"""
            SELECT x FROM t
            JOIN (SELECT * FROM dbcluster.{view} WHERE run_id = {result.id} OFFSET 0) v
                ON v.{key}::{key_type} = t.id
            WHERE {where} ORDER BY x
        """)

    assert joined("assignments", column, "cluster = 1") == [0, 1, 2]
    assert joined("assignments", "row_key", "cluster = 2") == [10, 11]
    assert joined("excluded_rows", "row_key") == [None]
    assert joined("clusters", "medoid_key", "cluster = 1") == [1]


@pytest.mark.parametrize(
    ("key", "column"),
    [("i", "key_int"), ("md5(i::text)::uuid", "key_uuid"), ("'c' || i", "key_text")],
)
def test_a_join_on_the_typed_key_uses_an_index(shared_db, user, key, column):
    user.execute(f"""
        CREATE TABLE t AS SELECT {key} AS id, i AS x FROM generate_series(1, 5000) i;
        CREATE TABLE few AS TABLE t LIMIT 2
    """)
    run_id = user.fit("t", k=2).id
    shared_db.admin.execute("ANALYZE")
    plan = user.column(f"""
        EXPLAIN SELECT cluster
        FROM few JOIN dbcluster.assignments ON {column} = id AND run_id = {run_id}
    """)
    assert any("Index Cond" in line and column in line for line in plan), "\n".join(plan)


def test_odd_session_settings_change_nothing(shared_db, user):
    user.execute("""
        CREATE TABLE t AS SELECT
            TIMESTAMPTZ '2024-03-01 00:00+00' + i * interval '1 hour' AS id, i / 7::float8 AS x,
            DATE '2024-01-01' + i AS day, i * interval '-1 day 2 hours' AS wait, i::money AS price,
            now() + i * interval '5 hours' AS seen, 'a\\' || i / 20 AS word,
            DATE '2024-01-02' + i / 10 AS known
        FROM generate_series(1, 39) i
    """)
    odd = shared_db.connect("ann")
    odd.execute("""
        SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'German'; SET IntervalStyle = sql_standard;
        SET extra_float_digits = -15; SET standard_conforming_strings = off;
        SET search_path = ''; SET array_nulls = off; SET transform_null_equals = on;
        SET quote_all_identifiers = on; SET client_encoding = 'LATIN1'; SET work_mem = '64kB';
        SET default_transaction_isolation = 'serializable'; SET plan_cache_mode = force_generic_plan
    """)
    request = {"features": ["x", "day", "wait", "price", "seen", "word"], "truth": "known", "k": 3}
    usual, result = user.fit("t", **request), user.finish(odd.submit(f"{user.role}.t", **request))
    for view in ("assignments", "centroids", "contingency", "rules"):
        query = (
            f"SELECT to_jsonb(v) - 'run_id' FROM dbcluster.{view} v WHERE run_id = %s ORDER BY 1"
        )
        assert user.column(query, result.id) == user.column(query, usual.id)


def test_a_users_own_objects_may_share_our_names(user):
    user.load("points", TWO_GROUPS)
    for name in ("runs", "options", "algorithms", "chunks", "jobs", "features", "pg_temp.models"):
        user.execute(f"CREATE TABLE {name} AS TABLE points")
    assert user.fit("runs", k=2).partition == HALVES


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_in_another_encoding(cluster, encoding):
    with cluster.database(migrated=False) as db:
        cluster.admin(f"DROP DATABASE {db.name}")
        cluster.admin(f"""
            CREATE DATABASE {db.name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'
                OWNER {cluster.role("owner")}
        """)
        migrate(db.engine)
        owner = db.owner
        owner.execute("SET client_encoding = 'UTF8'")
        owner.load("café", id=list("àéîõüß"), größe=TWO_GROUPS, città=list("ñññøøø"))
        for read in ("snapshot", "direct"):
            result = owner.fit("café", features=["größe", "città"], k=2, read=read)
            assert result.partition == [list("ßõü"), list("àéî")]
            assert "città = ñ" in result.view("clusters", "cluster")[1].description
            assert_rules_hold(result, "café")


def test_text_that_ignores_case_keeps_its_spelling(shared_db, user):
    shared_db.admin.execute("CREATE EXTENSION citext")
    user.execute("""
        CREATE TABLE t (id citext PRIMARY KEY, word citext);
        INSERT INTO t VALUES ('Ab', 'pro'), ('aC', 'pro'), ('ad', 'PRO')
    """)
    result = user.fit("t", features=["word"], k=2, clean=[])
    assert result.partition == [["Ab", "aC"], ["ad"]]
    assert_rules_hold(result, "t")


def test_a_table_as_wide_as_postgresql_allows(user):
    columns = ", ".join(f"(id % 2 * 9 + id % {3 + i % 7})::int2 AS c{i}" for i in range(1599))
    user.execute(f"CREATE TABLE t AS SELECT id, {columns} FROM generate_series(1, 20) id")
    result = user.fit("t", k=2)
    assert result.partition == [list(range(1, 21, 2)), list(range(2, 21, 2))]
    assert_rules_hold(result, "t")


def test_text_keys_and_categories_across_many_chunks(user):
    user.execute("""
        CREATE TABLE t AS SELECT repeat('k', i / 4000) || i AS id, 'c' || i / 9000 AS word,
            CASE WHEN i > 9000 THEN ARRAY[i / 9000] END AS v
        FROM generate_series(1, 20000) i
    """)
    result = user.fit("t", features=["word", "v"], k=2, truth="word")
    assert result.values("clusters", "size", "cluster") == [8999, 2001]
    assert (result.run.n_excluded, result.metrics["ari"]) == (9000, 1)
    assert_rules_hold(result, "t")


@pytest.mark.parametrize("kind", ["largest bigint", "huge numeric", "uuid", "text", "date"])
def test_starting_keys_and_pairs_take_any_key(user, kind):
    user.execute(f"""
        CREATE TABLE t AS SELECT {KEYS[kind][0]} AS id, x
        FROM unnest(ARRAY[0, 1, 2, 10, 11]) WITH ORDINALITY AS _ (x, n), CAST(n AS int) AS i;
        CREATE VIEW pairs AS SELECT a.id AS a, b.id AS b, abs(a.x - b.x) FROM t a, t b
    """)
    keys = user.column("SELECT id::text FROM t ORDER BY x")
    init = user.value("SELECT jsonb_agg(id::text ORDER BY x DESC) FROM t WHERE x IN (0, 11)")
    for request in ({"source": "t"}, {"source": "pairs", "distance": "precomputed"}):
        result = user.fit(**request, algorithm="kmedoids", init=init)
        clusters = {row.row_key: row.cluster for row in result.assignments}
        assert clusters == dict(zip(keys, [2, 2, 2, 1, 1], strict=True))
