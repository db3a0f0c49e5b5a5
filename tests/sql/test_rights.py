"""A snapshot holds just what its submitter's SELECT gives, and their code runs only as them."""

import pytest

ALL_IDS = list(range(1, 13))


@pytest.fixture
def sales(db):
    """Bob's table, on which ann has no right yet."""
    db.bob.execute("""
        CREATE TABLE sales AS
        SELECT id, id * id AS amount, 1000 + id AS margin, id % 3 AS region
        FROM generate_series(1, 12) AS id
    """)


def assert_sees(session, source, ids):
    assert session.column(f"SELECT id FROM {source} ORDER BY id") == ids
    run = session.fit(source, features=["amount"], k=2)
    assert [row.key_int for row in run.assignments] == ids


def test_a_source_needs_select(ann, sales):
    assert "Ask its owner to grant you SELECT" in ann.rejection("sales")


def test_column_grants(db, ann, sales):
    db.bob.execute(f"GRANT SELECT (id, amount) ON sales TO {ann.role}")
    assert ann.fit("sales", k=2).values("preparation", "feature", "feature") == ["amount"]
    closed = [
        {"features": ["margin"]}, {"key": "margin"}, {"truth": "margin"}, {"describe": ["margin"]},
        {"function": "evaluate", "labels": "margin"},
    ]  # fmt: skip
    for request in closed:
        assert 'permission denied for column "margin"' in ann.rejection("sales", **request)


@pytest.mark.parametrize(
    "policy",
    ["current_user = '{role}' AND region = 1", "region = current_setting('app.region')::int"],
)
def test_row_security(db, ann, sales, policy):
    db.bob.execute(f"""
        GRANT SELECT ON sales TO PUBLIC;
        ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON sales USING ({policy.format(role=ann.role)});
        CREATE VIEW as_reader WITH (security_invoker) AS SELECT * FROM sales;
        CREATE VIEW as_bob AS SELECT * FROM sales;
        GRANT SELECT ON as_reader, as_bob TO PUBLIC;
    """)
    ann.execute("SET app.region = 1")
    assert_sees(ann, "sales", [1, 4, 7, 10])
    assert_sees(ann, "as_reader", [1, 4, 7, 10])
    assert_sees(ann, "as_bob", ALL_IDS)


def test_an_invoker_view_needs_the_right_to_its_table(db, ann, sales):
    db.bob.execute("""
        CREATE VIEW as_reader WITH (security_invoker) AS SELECT * FROM sales;
        GRANT SELECT ON as_reader TO PUBLIC;
    """)
    assert "permission denied for table sales" in ann.rejection("as_reader")


def test_set_role(db, ann, sales, new_role):
    clerk = new_role(f"IN ROLE dbcluster_user ROLE {ann.role}")
    db.bob.execute(f"""
        GRANT SELECT ON sales TO {clerk};
        ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON sales USING (current_user <> '{clerk}' OR region = 0);
    """)
    assert_sees(ann, "sales", ALL_IDS)
    ann.execute(f"SET ROLE {clerk}")
    assert_sees(ann, "sales", [3, 6, 9, 12])
    assert ann.column("SELECT owner FROM dbcluster.runs") == [clerk]


def test_names_and_views_follow_the_search_path(db, ann):
    db.admin.execute(f"CREATE SCHEMA east AUTHORIZATION {ann.role}")
    ann.execute("""
        CREATE TABLE public.sales AS SELECT id, id AS amount FROM generate_series(1, 4) AS id;
        CREATE TABLE east.sales AS SELECT id, id AS amount FROM generate_series(5, 8) AS id;
        CREATE FUNCTION public.local_sales() RETURNS TABLE (id int, amount int)
        LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT * FROM sales; END $$;
        CREATE VIEW public.local AS SELECT * FROM local_sales();
    """)
    assert_sees(ann, "local", [1, 2, 3, 4])
    ann.execute("SET search_path = east, public")
    assert_sees(ann, "local", [5, 6, 7, 8])
    assert_sees(ann, "sales", [5, 6, 7, 8])


def test_a_job_sees_its_transactions_own_rows_and_temporary_tables(ann):
    with ann.connection.transaction():
        ann.execute("""
            CREATE TEMP TABLE jobs ON COMMIT DROP AS
            SELECT id, id AS amount FROM generate_series(1, 12) AS id
        """)
        run_id = ann.submit("jobs", k=2)
    assert [row.key_int for row in ann.finish(run_id).assignments] == ALL_IDS


def test_a_submitters_function_cast_and_operator_run_as_the_submitter(db, ann):
    ann.execute("""
        CREATE TABLE calls (what text, role name DEFAULT current_user);
        GRANT INSERT ON calls TO PUBLIC;
        CREATE FUNCTION note(what text) RETURNS int LANGUAGE sql
        AS 'INSERT INTO public.calls VALUES (what) RETURNING 0';
        CREATE TYPE size AS ENUM ('s');
        CREATE FUNCTION named(size) RETURNS text LANGUAGE sql RETURN 'size ' || note('cast');
        CREATE CAST (size AS text) WITH FUNCTION named;
        CREATE FUNCTION divide(float8, int) RETURNS float8 LANGUAGE sql
        RETURN $1 + note('operator');
        CREATE OPERATOR / (FUNCTION = divide, LEFTARG = float8, RIGHTARG = int);
        CREATE VIEW noted AS
        SELECT id, id + note('function') AS x, id::float8 / 1 AS y, 's'::size AS size
        FROM generate_series(1, 6) AS id;
    """)
    ann.fit("noted", k=2, describe=["size"], model="m", algorithm="agglomerative").cut(k=3)
    ann.score("m", "noted")
    calls = ann.rows("SELECT DISTINCT * FROM calls ORDER BY 1")
    assert calls == [(what, ann.role) for what in ("cast", "function", "operator")]


def test_the_worker_calls_no_function_that_a_user_planted(db, ann, sales):
    """In a schema that users may create in, theirs can be a closer match than the built-in one."""
    for planted in ("array_send(bigint[])", "array_send(float8[])", "quote_ident(name)"):
        db.bob.execute(f"""
            CREATE FUNCTION public.{planted} RETURNS text LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'ran as %', current_user; END $$
        """)
    for _ in range(2):
        db.bob.fit("sales", k=2, model="m")
    db.bob.score("m", "sales")
    db.bob.execute("SELECT dbcluster.publish('m', 1)")


def test_odd_names_stay_names(ann):
    ann.execute('''
        CREATE TABLE "a""; DROP TABLE b; -- %s :x" AS
        SELECT id AS "i'd", id * id AS "x"" FROM t; %I {}" FROM generate_series(1, 6) AS id
    ''')  # fmt: skip
    run = ann.fit('"a""; DROP TABLE b; -- %s :x"', key="i'd", k=2, model="'; -- %s")
    assert run.values("preparation", "feature", "feature") == ['x" FROM t; %I {}']
