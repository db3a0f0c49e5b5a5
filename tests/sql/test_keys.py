"""A key is found, may have several columns, and may be missing from an exploratory run."""

import pytest

X = "100.5 * (i % 2) + i % 7 / 10.0 AS x"


def table(ann, columns, then="", n_rows=60):
    ann.execute(f"CREATE TABLE t AS SELECT {columns}, {X} FROM generate_series(1, {n_rows}) i")
    ann.execute(then)
    return "t"


@pytest.mark.parametrize(
    ("columns", "then", "key"),
    [
        ("i AS id, -i AS code", "ALTER TABLE t ADD PRIMARY KEY (code)", "code"),
        ('i % 6 AS store, i / 6 AS "S,K""U"', 'ALTER TABLE t ADD PRIMARY KEY (store, "S,K""U")',
         '(store, "S,K""U")'),
        ('-i AS cust_id, i AS "ID"', "", "ID"),
        ("i * i AS a, -i AS cust_id", "CREATE UNIQUE INDEX ON t (a)", "a"),
        ("nullif(i, 1) AS a, -i AS cust_id", "CREATE UNIQUE INDEX ON t (a)", "cust_id"),
        ("i AS index, 'C' || i AS \"CUST_ID\"", "", "CUST_ID"),
        ('i * 7 AS "Customer ID"', "", "Customer ID"),
        ("i % 5 AS id, i % 9 AS store_id, i * 3 AS index", "", "index"),
        ("i AS index, 'Land ' || i AS country", "", "country"),
        ("i AS index, repeat('word ', 50) || i AS body", "", "index"),
        ("md5(i::text)::uuid AS who", "", "who"),
        ("DATE '2024-01-01' + i AS day", "", "day"),
        ("i + 500 AS n", "", "n"),
        ("i * i AS amount_paid", "", None),
    ],
)  # fmt: skip
def test_the_best_key_is_found(ann, columns, then, key):
    result = ann.fit(table(ann, columns, then), features=["x"], k=2)
    assert result.run.key == key
    roles = [column["role"] for column in ann.job(result.id).columns]
    assert roles.count("key") == (0 if key is None else 2 if key.startswith("(") else 1)


def test_a_column_that_repeats_only_late_is_no_key(ann):
    source = table(ann, "i % 2500 AS id, i AS index", n_rows=3000)
    assert ann.fit(source, features=["x"], k=2).run.key == "index"


def test_a_view_is_probed_under_the_users_search_path(ann):
    ann.execute(f"""
        CREATE FUNCTION inner_rows() RETURNS SETOF int LANGUAGE sql RETURN generate_series(1, 9);
        CREATE FUNCTION outer_rows() RETURNS SETOF int LANGUAGE sql AS 'SELECT inner_rows()';
        CREATE VIEW v AS SELECT i AS cust_id, {X} FROM outer_rows() AS i
    """)
    assert ann.fit("v", k=2).run.key == "cust_id"


def test_a_key_of_several_columns_joins_as_their_row(ann):
    ann.execute("SET TimeZone = 'Asia/Tokyo'")
    columns = """(ARRAY['a b', 'c,"d', NULL])[1 + i % 3] AS store, i % 2 = 0 AS flag,
        TIMESTAMPTZ '2024-01-01' + i * interval '1 hour' AS at"""
    fit = ann.fit(table(ann, columns), key="( STORE,flag, at)", features=["x"], k=2, model="m")
    assert fit.run.key == "(store, flag, at)"
    joined = """
        SELECT count(*) FROM t JOIN dbcluster.current_assignments a
        ON a.key_text = (t.store, t.flag, t.at)::text
        GROUP BY segment_id, x > 50
    """
    assert ann.column(joined) == [30, 30]
    assert ann.score("m", "t").labels == fit.labels

    ann.execute("SET TimeZone = 'UTC'")
    assert "Asia/Tokyo" in ann.rejection("t", "score", model="m")
    assert "is repeated" in ann.rejection("t", key="(store, flag)")


@pytest.mark.parametrize("read", ["snapshot", "direct"])
def test_with_no_key_a_run_works_and_says_how_to_join(db, read):
    user = db.owner
    result = user.fit(table(user, "i % 3 AS id", n_rows=30_000), features=["x"], k=2, read=read)
    assert result.run.key is None
    assert result.labels == [1, 2] * 15_000
    user.execute(result.warnings["no_key"].rpartition(": ")[2])
    keyed = user.fit("keyed", features=["x"], k=2)
    assert (keyed.run.key, "no_key" in keyed.warnings) == ("row_id", False)


def test_a_model_needs_a_key_and_the_error_lists_candidates(ann):
    error = ann.rejection(table(ann, "i % 3 AS id, 'n' || i % 9 AS name"), model="m")
    assert "The candidates were: id, name" in error
    ann.execute(error.rpartition(": ")[2])
    assert ann.fit("keyed", model="m", k=2).run.key == "row_id"


def test_every_timestamptz_key_can_be_cast_back(ann):
    ann.execute("""
        CREATE TABLE t AS SELECT id, row_number() OVER () AS x
        FROM unnest('{infinity, -infinity, 0044-03-15 12:00+00 BC, 2024-01-01}'::timestamptz[]) id
    """)
    ann.fit("t", features=["x"], k=2)
    joined = "SELECT count(*) FROM t JOIN dbcluster.assignments ON key_text::timestamptz = id"
    assert ann.value(joined) == 4
