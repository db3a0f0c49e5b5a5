import sqlite3

import numpy as np
import pytest

from dbcluster.core.data.columns import NULL_BITS, Column
from dbcluster.core.explain import explain
from dbcluster.core.explain.rules.round_thresholds import round_number
from dbcluster.runtime.lockstep import complete

DAY = 86_400


def rules(features, labels):
    return complete(explain(features, (), np.array(labels, dtype=np.int32), seed=0)).rules


def conditions(values, labels, kind="number", categories=(), name="x", needs_cast=True):
    column = Column(name, kind, np.array(values, dtype=float), categories, needs_cast)
    return [rule.condition for rule in rules([column], labels)]


def assert_sqlite_agrees(features, labels, found):
    """Without their casts, rules on numbers and categories run in any SQL engine."""
    cells = [
        np.array(c.categories)[c.values.astype(int)] if c.categories else c.values for c in features
    ]
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE t (label, {', '.join(c.name for c in features)})")
    rows = zip(labels.tolist(), *(values.tolist() for values in cells), strict=True)
    database.executemany(f"INSERT INTO t VALUES (?{', ?' * len(features)})", rows)
    for label, condition, precision, coverage in found:
        where = condition.replace("::float8", "").replace("::text", "")
        query = f"SELECT count(*), sum(label = {label}) FROM t WHERE {where}"
        matched, hits = database.execute(query).fetchone()
        assert (precision, coverage) == (hits / matched, hits / (labels == label).sum())
    database.close()


@pytest.mark.parametrize(("n_rows", "k"), [(30, 3), (2_000, 6), (40_000, 4), (3_000, 150)])
def test_stated_figures_are_what_the_condition_gives(n_rows, k):
    rng = np.random.default_rng(k)
    points = rng.normal(size=(n_rows, 4))
    labels = np.argmin(((points[:, None] - points[:k]) ** 2).sum(axis=2), axis=1)
    labels[k:][rng.random(n_rows - k) < 0.05] = -1
    points[rng.random(n_rows) < 0.02, 0] = np.nan
    points[rng.random(n_rows) < 0.02, 0] = np.inf
    points[rng.random(n_rows) < 0.02, 0] = -np.inf
    features = [
        Column("a", "number", points[:, 0]),
        Column("b", "number", np.round(points[:, 1] * 30), needs_cast=k % 4 > 0),
        Column("c", "boolean", 1.0 * (points[:, 2] > 0)),
        Column("d", "category", np.floor(points[:, 3] * 2) % 7, tuple("abcdefg")),
    ]
    found = rules(features, labels)
    assert_sqlite_agrees(features, labels, found)
    assert np.mean([rule.precision * rule.coverage for rule in found]) > 0.3


def test_a_planted_box_is_found_among_noise():
    points = np.random.default_rng(0).uniform(0, 100, (60_000, 8))
    inside = (points[:, 1] > 50) & (points[:, 4] > 20) & (points[:, 4] < 60) & (points[:, 6] < 30)
    features = [Column(f"x{i}", "number", values) for i, values in enumerate(points.T)]
    rule = rules(features, inside)[1]
    assert sorted(rule.condition.split('"')[1::2]) == ["x1", "x4", "x6"]
    assert min(rule.precision, rule.coverage) > 0.97


def test_each_of_many_small_clusters_gets_an_exact_rule():
    labels = np.arange(9_000) % 900
    points = np.array(divmod(labels, 30)) * 10 + np.random.default_rng(0).random((2, 9_000))
    found = rules([Column("x", "number", points[0]), Column("y", "number", points[1])], labels)
    assert {rule[2:] for rule in found} == {(1, 1)}


def test_thresholds_are_round_and_between_values():
    assert conditions([3, 31, 72, 88, 131, 140], [0, 0, 1, 1, 2, 2]) == [
        '"x" <= 50',
        '"x" BETWEEN 50 AND 100',
        '"x" >= 100',
    ]


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        ([0, 0, 1, 1], "= 0", "= 1"),
        ([0, 0, 0.37, 9], "= 0", "> 0"),
        ([1, 2, 3, 4], "<= 2", ">= 3"),
        ([1950, 1973, 1974, 1990], "<= 1973", ">= 1974"),
        ([9.99, 224.99, 225, 400], "< 225", ">= 225"),
        ([9.99, 225, 225.01, 400], "<= 225", "> 225"),
    ],
)
def test_thresholds_are_as_a_person_would_write_them(values, low, high):
    assert conditions(values, [0, 0, 1, 1], needs_cast=False) == [f'"x" {low}', f'"x" {high}']


def test_a_type_of_many_digits_is_trusted_only_with_amounts():
    assert conditions([9.99, 224.99, 225, 400], [0, 0, 1, 1])[1] == '"x" >= 225'
    assert conditions([1, 2, 3, 4], [0, 0, 1, 1]) == ['"x" <= 2.5', '"x" >= 2.5']


@pytest.mark.parametrize(
    ("below", "above", "expected"),
    [
        (-3, 8, 0),
        (0.21, 0.38, 0.3),
        (1_234, 1_890, 1_500),
        (1e300, 3e300, 2e300),
        (0, 5e-324, 5e-324),
    ],
)
def test_round_numbers(below, above, expected):
    assert round_number(below, above) == expected


def test_an_upper_end_shuts_out_nan():
    assert conditions([1, 2, 8, 9, np.nan], [0, 0, 1, 1, 0])[1] == '"x" BETWEEN 5 AND 15'
    null = np.uint64(NULL_BITS).view(float)
    assert conditions([1, 2, 8, 9, null], [0, 0, 1, 1, 0])[1] == '"x" >= 5'


def test_a_value_on_the_threshold_brings_a_cast():
    low, high = conditions([2.0**60, 2.0**60 + 256], [0, 1])
    assert low.startswith('"x"::float8 <= ')
    assert high.startswith('"x"::float8 >= ')


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("money", [1, 9], '"x"::numeric >= 5'),
        ("boolean", [0, 1], '"x"'),
        ("date", [19_600, 19_800], "\"x\" >= DATE '2024-01-01'"),
        ("date", [19_723, 19_724], "\"x\" >= DATE '2024-01-02'"),
        ("timestamp", [0, 2 * DAY], "\"x\" >= TIMESTAMP '1970-01-02 00:00:00'"),
        ("timestamptz", [60, 7_000], "\"x\" >= TIMESTAMPTZ '1970-01-01 01:00:00+00'"),
        ("timestamp", [0.1, 0.9], 'extract(epoch FROM "x")::float8 >= 0.5'),
        ("interval", [20 * DAY, 40 * DAY], 'extract(epoch FROM "x") >= 30 * 86400'),
    ],
)
def test_each_kind_has_its_literal(kind, values, expected):
    column = Column("x", kind, np.array(values, dtype=float))
    low, high = rules([column], [0, 1])
    assert high == (1, expected, 1, 1)
    assert low[2:] == (1, 1)


def test_names_and_values_are_quoted():
    assert conditions([0, 1], [0, 1], "category", ("a\\'b", "o'c"), name='My "x"') == [
        '"My ""x"""::text = E\'a\\\\\'\'b\'',
        '"My ""x"""::text = \'o\'\'c\'',
    ]


def test_categories_are_listed_or_barred():
    letters = tuple("abcdefgh")
    assert conditions(range(8), [0, 1, 0, 1, 1, 1, 1, 1], "category", letters)[0] == (
        "\"x\"::text IN ('a', 'c')"
    )
    assert conditions(range(8), [0] * 7 + [1], "category", letters)[0] == "\"x\"::text <> 'h'"


def test_lookalike_categories_are_compared_bytewise():
    found = conditions([0, 1], [0, 1], "category", ("Pro", "pro"))
    assert found[1] == '"x"::text COLLATE "C" = \'pro\''
