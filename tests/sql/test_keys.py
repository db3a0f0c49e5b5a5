"""A key is found, may have several columns, and may be missing from an exploratory run."""

import pytest

from dbcluster.report import render_report
from tests.support.models import Model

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
        ("i AS row_number, 'Land ' || i AS country", "", "country"),
        ('i AS "Sl_No", i * 7 AS card_no', "", "card_no"),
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
    assert "is repeated" in ann.rejection("t", key="(store, flag)")


MOMENT = "TIMESTAMPTZ '2024-01-01' + i * interval '97 hours'"


@pytest.mark.parametrize(
    ("columns", "key", "elsewhere"),
    [
        (f"i % 3 AS a, {MOMENT} AS b", "(a, b)", "TimeZone = 'Europe/London'"),
        (f"tstzrange({MOMENT}, NULL) AS a", "a", "TimeZone = 'Asia/Tokyo'"),
        ("i * interval '1 day' AS a", "a", "IntervalStyle = 'iso_8601'"),
    ],
)
def test_a_key_is_the_same_from_a_session_with_other_settings(db, ann, columns, key, elsewhere):
    ann.execute("SET TimeZone = 'UTC'")
    model, request = Model(ann), {"key": key, "features": ["x"], "k": 2}
    fit = model.fit(table(ann, columns, "GRANT SELECT ON t TO PUBLIC"), **request)
    keys, first = set(model.current), ann.fit("t", **request)
    model.call("share", db.reader.role)

    for session in ann, db.reader:
        session.execute(f"SET {elsewhere}")
    for run in model.score("t"), model.fit("t"), model.fit("t", inherit=False, **request):
        moves = "SELECT count FROM dbcluster.transitions WHERE run_id = %s"
        assert ann.column(f"{moves} AND from_segment_id = to_segment_id", run.id) == [30, 30]
    assert set(model.current) == keys
    joined = f"""
        SELECT count(*) FROM t, dbcluster.runs r JOIN dbcluster.assignments l USING (run_id)
        WHERE run_id = {fit.id} AND l.key_text = dbcluster.key_text({key}, r.key_spelling)
    """
    assert db.reader.value(joined) == 60

    second = ann.fit("t", **request)
    assert "spelled" in ann.refusal("SELECT dbcluster.compare(%s, %s)", first.id, second.id)
    assert "spelled" in ann.refusal("SELECT dbcluster.promote(%s, 'm')", second.id)
    assert ann.value(f"SELECT dbcluster.forget('m', {key}) FROM t LIMIT 1") == 4


def test_a_direct_read_needs_the_models_time_zone_under_any_name(db):
    user = db.owner
    user.execute("SET TimeZone = 'UTC'")
    fit = user.fit(table(user, f"i % 3 AS a, {MOMENT} AS b"), key="(a, b)", k=2, model="m")
    user.execute("SET TimeZone = 'Etc/UTC'")
    assert user.score("m", "t", read="direct").groups == fit.groups
    user.execute("SET TimeZone = 'Europe/London'")
    assert '"TimeZone": "UTC"' in user.rejection("t", "score", model="m", read="direct")


def reload(ann, counter, order, n_rows=60):
    """The same people, numbered in this order."""
    ann.execute(f"""
        DROP TABLE IF EXISTS t;
        CREATE TABLE t AS SELECT row_number() OVER (ORDER BY {order}) - 1 AS {counter}, {X}
        FROM generate_series(1, {n_rows}) i
    """)
    return "t"


@pytest.mark.parametrize("counter", ["index", "row_id", "n"])
def test_a_reload_in_another_order_moves_nobody(db, ann, counter):
    model = Model(ann)
    assert model.fit(reload(ann, counter, "i")).run.key == counter
    low = "SELECT DISTINCT segment_id FROM t JOIN dbcluster.current_assignments"
    low += f" ON key_int = {counter} WHERE x < 50"
    segment = ann.value(low)
    assert "renumbered_rows" not in model.score("t").warnings

    for _ in range(2):
        scoring = model.score(reload(ann, counter, "-i", 50))
    assert ann.value(low) == segment
    assert len(model.current) == 50
    assert not model.view("moves")
    assert not model.view("transitions", "from_segment_id <> to_segment_id")
    counts = "SELECT n_total, n_new, n_moved FROM dbcluster.scorings ORDER BY run_id"
    assert ann.rows(counts) == [(60, 0, 0), (50, 50, 0), (50, 0, 0)]
    assert "prune" in model.refusal("forget", 7)

    ann.execute("SELECT dbcluster.delete_run(%s)", scoring.id - 1)
    assert ann.rows(counts) == [(60, 0, 0), (50, 50, 0)]
    sizes = [(row.size, row.previous_size) for row in model.view("current_segments")]
    assert sizes == [(25, None), (25, None)]
    assert "changed segment" not in render_report(db.engine, scoring.id)

    refit = model.fit(reload(ann, counter, "i", 50))
    assert f"key => '{counter}'" in refit.warnings["renumbered_rows"]
    assert {row.from_segment_id for row in refit.view("transitions")} == {None}
    assert ann.value(low) == segment
    model.call("prune", 1)
    assert model.call("forget", 7) == 1


@pytest.mark.parametrize(("at_fit", "at_scoring"), [("index", None), (None, "index")])
def test_a_counter_that_is_named_as_the_key_is_followed(ann, at_fit, at_scoring):
    model = Model(ann)
    model.fit(reload(ann, "index", "i"), key=at_fit)
    ann.execute("UPDATE t SET x = 0 WHERE index = 0")
    assert "renumbered_rows" not in model.score("t", key=at_scoring).warnings
    assert [row.key_int for row in model.view("moves")] == [0]


@pytest.mark.parametrize("group_by", [None, "half"])
def test_a_counter_is_followed_while_its_rows_stay_as_they_were(ann, group_by):
    model = Model(ann)
    reload(ann, "index", "i")
    ann.execute("CREATE VIEW v AS SELECT *, mod(index / 2, 2) AS half FROM t")
    ann.execute("CREATE VIEW nobody AS SELECT * FROM v WHERE false")
    runs = [
        model.fit("v", features=["x"], k=2, group_by=group_by),
        model.score("nobody"),
        model.score("v"),
        model.fit("v", k=3),
    ]
    assert not any("renumbered_rows" in run.warnings for run in runs)
    assert model.call("forget", 7) == 3
    ann.execute("UPDATE t SET index = 59 - index")
    assert "renumbered_rows" in model.score("v").warnings


def test_a_fresh_start_with_another_key_traces_no_row_by_it(ann):
    model = Model(ann)
    model.fit(table(ann, "i AS id, 61 - i AS account_id"), features=["x"], k=2)
    before = {key: row.segment_id for key, row in model.current.items()}
    refit = model.fit("t", key="account_id", features=["x"], k=2, inherit=False)
    assert {row.from_segment_id for row in refit.view("transitions")} == {None}
    assert {str(61 - row.key_int): row.segment_id for row in model.current.values()} == before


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
