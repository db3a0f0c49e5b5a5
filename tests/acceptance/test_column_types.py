"""Each type of column gives what the same values give as float8, or a message that says why not."""

import numpy as np
import pytest

from tests.support.cases import HALVES, TWO_GROUPS, assert_rules_hold, blobs, partition

DAY = 86_400

# A column made from the whole number n, and the centre that n = 1 gives.
NUMBERS = {
    **{name: (f"n::{name}", 1) for name in ("int2", "int4", "int8", "real", "numeric(9, 2)")},
    "money": ("(n * 1000.25)::money", 1000.25),
    "domain": ("n::deeper", 1),
    "money domain": ("n::money::price", 1),
    "huge numeric": ("n * 1e200", 1e200),
    "tiny numeric": ("n * 1e-200", 1e-200),
    "date": ("DATE '1970-01-01' + n", 1),
    "ancient date": ("DATE '0100-01-01 BC' + n", -755_686),
    "far date": ("DATE '20000-01-01' + n", 6_585_323),
    "timestamp": ("TIMESTAMP '1970-01-01' + n * interval '1.5 s'", 1.5),
    "timestamptz": ("TIMESTAMPTZ '1970-01-01 00:00+01' + n * interval '1 h'", 0),
    "interval": ("n * interval '1 year'", 365.25 * DAY),
    "boolean": ("n > 5", 0),
}


def require_pgvectors_types(user, sql):
    if ("halfvec" in sql or "sparsevec" in sql) and not user.value("SELECT to_regtype('halfvec')"):
        pytest.skip("this server's pgvector is older than 0.7")


@pytest.fixture
def column(user):
    """Makes the table t, with x from an expression in n."""
    user.load("plain", n=TWO_GROUPS)
    user.execute("""
        CREATE DOMAIN amount AS numeric CHECK (VALUE >= 0); CREATE DOMAIN deeper AS amount;
        CREATE DOMAIN price AS money; CREATE DOMAIN point3 AS vector(3);
        CREATE TYPE size AS ENUM ('small', 'large', 'unused')
    """)

    def make(expression):
        require_pgvectors_types(user, expression)
        user.execute(
            f"CREATE TABLE t AS SELECT id, {expression} AS x FROM (SELECT id, n::int FROM plain) _"
        )
        return "t"

    return make


@pytest.mark.parametrize("kind", NUMBERS)
def test_types_that_are_read_as_numbers(user, column, kind):
    expression, centre = NUMBERS[kind]
    column(expression)
    user.execute("INSERT INTO t VALUES (7, NULL)")
    result = user.fit("t", features=["x"], k=2)
    assert (result.partition, result.run.n_excluded) == (HALVES, 1)
    assert result.centres[0, 0] == pytest.approx(centre, rel=1e-9, abs=0 if centre else 1e-9)
    assert {(rule.precision, rule.coverage) for rule in assert_rules_hold(result, "t")} == {(1, 1)}


@pytest.mark.parametrize("kind", ["numeric", "real", "date", "timestamp", "timestamptz"])
def test_infinite_values_count_as_missing(user, column, kind):
    column(f"n::{kind}" if kind in ("numeric", "real") else f"(DATE '2024-01-01' + n)::{kind}")
    user.execute("INSERT INTO t VALUES (7, 'infinity'), (8, '-infinity')")
    result = user.fit("t", features=["x"], k=2)
    assert (result.partition, result.run.n_excluded) == (HALVES, 2)
    assert_rules_hold(result, "t")


@pytest.mark.parametrize("value", ["1e400", "1e-400"])
def test_a_numeric_beyond_float8_is_named(user, column, value):
    assert "out of range" in user.rejection(column(f"n * {value}"), k=2)


def test_values_too_large_to_square_are_named(user, column):
    assert '"x" has values too large' in user.failure(column("n * 1e200"), k=2, scale="none")


@pytest.mark.parametrize("kind", ["text", "varchar(9)", "char(9)", "name", "size"])
def test_text_and_enums_are_categories(user, column, kind):
    column(f"(CASE WHEN n < 5 THEN 'small' ELSE 'large' END)::{kind}")
    result = user.fit("t", features=["x"], k=2)
    assert result.partition == HALVES
    first = result.view("centroids", "cluster, feature")[:2]
    assert [(row.feature, row.value) for row in first] == [("x=large", 0), ("x=small", 1)]
    assert_rules_hold(result, "t")


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("(i * 1.5)::text", "holds numbers"),
        ("'$' || to_char(i % 30 * 1000, 'FM999,990')", "holds numbers"),
        ("CASE WHEN i % 9 = 0 THEN 'NA' ELSE i::text END", "holds numbers"),
        ("replace((i % 30 * 1.5)::text, '.', ',') || ' €'", "holds numbers"),
        ("(DATE '2024-01-01' + i % 40)::text", "holds dates"),
        ("to_char(DATE '2024-01-01' + i, 'DD/MM/YYYY')", "holds dates"),
        ("md5(i::text)", "a new value in most rows"),
    ],
)
def test_text_that_is_no_category_is_named(user, expression, cause):
    user.execute(
        f"CREATE VIEW t AS SELECT i AS id, {expression} AS x FROM generate_series(1, 100) i"
    )
    error = user.failure("t", features=["x"], k=2)
    assert error.startswith('"x"')
    assert cause in error


def test_default_features_are_the_numeric_columns(user):
    user.execute("""
        CREATE TABLE t AS SELECT i AS id, i::int2 AS a, 'w' AS word, i::money AS b, now() AS seen,
            i > 1 AS flag, ARRAY[i] AS list, i / 2.0 AS c, i AS known, i AS churn
        FROM generate_series(1, 5) i
    """)
    result = user.fit("t", k=2, truth="known", describe=["churn"])
    assert result.values("preparation", "feature", "position") == ["a", "b", "c"]


@pytest.mark.parametrize(
    "kind", ["int2[]", "real[]", "float8[]", "numeric[]", "vector", "halfvec(3)", "point3"]
)
def test_vectors_give_what_their_elements_give_unscaled(user, column, kind):
    require_pgvectors_types(user, kind)
    points, classes = blobs(60, 3, 3, spread=40)
    plain = user.cluster(points.round(), k=3)
    user.execute(f"""
        CREATE TABLE t AS SELECT id, ARRAY[x1, x2, x3]::{kind} AS v, 'w' AS word FROM points;
        INSERT INTO t VALUES (99, NULL)
    """)
    result = user.fit("t", k=3)
    assert (result.partition, result.run.n_excluded) == (partition(classes), 1)
    assert (result.centres == plain.centres).all()
    assert result.metrics == plain.metrics
    assert result.values("centroids", "feature", "cluster, feature")[:3] == ["v[1]", "v[2]", "v[3]"]


def test_an_array_with_a_gap_is_left_out(user, column):
    column("ARRAY[n, 1]::float8[]")
    user.execute(
        "INSERT INTO t VALUES (7, '{1, NULL}'), (8, '{}'), (9, '{NaN, 1}'), (10, '[5:6]={11, 1}')"
    )
    assert user.fit("t", k=2).partition == [[1, 2, 3], [4, 5, 6, 10]]


def test_a_matrix_is_read_row_by_row(user, column):
    centres = user.fit(column("ARRAY[[n, 1], [2, 3]]"), k=2).centres
    assert centres == pytest.approx(np.array([[1, 1, 2, 3], [11, 1, 2, 3]]))


@pytest.mark.parametrize("kind", ["real[]", "vector", "halfvec"])
def test_vectors_of_different_lengths_are_named(user, column, kind):
    column(f"array_fill(n, ARRAY[2 + n / 12])::{kind}")
    error = user.failure("t", features=["x"], k=2)
    assert '"x" holds vectors of different lengths, such as 2 and 3' in error


def test_pgvector_need_not_be_on_the_search_path(user, column):
    column("ARRAY[n, 1]::vector")
    user.execute('SET search_path = "$user"')
    assert user.fit("t", k=2).partition == HALVES


@pytest.mark.parametrize(
    "expression",
    ["circle(point(n, n), 1)", "to_jsonb(n)", "ARRAY[n::text]", "ARRAY[n, 1]::vector::sparsevec"],
)
def test_other_types_are_refused(user, column, expression):
    assert 'column "x" has type' in user.rejection(column(expression), features=["x"])
