import numpy as np
import pytest

from dbcluster.core.data.columns import Column
from dbcluster.core.explain import Explanation, explain
from dbcluster.runtime import threads
from dbcluster.runtime.lockstep import complete

PLANS = ("basic", "pro", "team")


def column(name, values, kind="number", categories=()):
    return Column(name, kind, np.array(values, dtype=float), categories)


def run(features, labels, described=()):
    return complete(explain(features, described, np.array(labels, dtype=np.int32), seed=0))


def noise(n_rows, n_columns, rng):
    return [column(f"noise{i}", rng.normal(size=n_rows) * 10**i) for i in range(n_columns)]


def test_a_profile_worked_out_on_paper():
    spend = column("spend", [1, 2, 6, 10, 14, np.nan, np.inf, 9])
    first, second = run([spend], [0, 0, 0, 1, 1, 1, 1, -1]).profiles
    # The whole has mean 7 and variance 124 / 6; the clusters have variances 14 / 3 and 4.
    effects = -4 / np.sqrt((14 / 3 + 124 / 6) / 2), 5 / np.sqrt((4 + 124 / 6) / 2)
    assert first == pytest.approx((0, "spend", None, 3, 2, 7, effects[0], 1, "2", 3, 9 / 42))
    assert second == pytest.approx((1, "spend", None, 12, 12, 7, effects[1], 1, "12", 2, 24 / 42))


def test_a_category_has_the_effect_of_its_indicator():
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(90) < 0.1, np.nan, rng.integers(3, size=90))
    is_pro = np.where(np.isnan(codes), np.nan, codes == 1)
    features = [column("plan", codes, "category", PLANS), column("is_pro", is_pro)]
    rows = {(p.label, p.feature, p.category): p for p in run(features, np.arange(90) % 2).profiles}
    share, number = rows[1, "plan", "pro"], rows[1, "is_pro", None]
    assert share.median is None
    for field in ("mean", "overall_mean", "effect"):
        assert getattr(share, field) == pytest.approx(getattr(number, field))


def test_means_are_exact_and_medians_close_on_a_large_table():
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, 3, size=120_000)
    values = np.sort(rng.normal(size=len(labels))) + labels  # so a sample must be a random one
    for row in run([column("x", values)], labels).profiles:
        own = values[labels == row.label]
        assert (row.mean, row.overall_mean) == pytest.approx((own.mean(), values.mean()), abs=1e-12)
        assert row.median == pytest.approx(np.median(own), abs=0.04)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1_700_000_000), (1e-200, 0), (1e300, 0)])
def test_units_and_offsets_do_not_change_effects_or_rules(scale, offset):
    values, labels = np.array([0, 1, 2, 10, 11, 12.0]), [0, 0, 0, 1, 1, 1]
    plain = run([column("x", values)], labels)
    moved = run([column("x", values * scale + offset)], labels)
    assert [p.effect for p in moved.profiles] == pytest.approx([p.effect for p in plain.profiles])
    assert [rule[2:] for rule in moved.rules] == [(1, 1), (1, 1)]


@pytest.mark.parametrize("kind", ["number", "category", "boolean"])
def test_a_planted_feature_ranks_first(kind):
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(3_000) < 30, 0, rng.integers(1, 3, size=3_000))
    planted = rng.normal(size=3_000) + 2 * (labels == 0) if kind == "number" else labels == 0
    ids = column("id", np.arange(3_000), "category", tuple(f"{i:04}" for i in range(3_000)))
    categories = PLANS if kind == "category" else ()
    result = run([*noise(3_000, 20, rng), ids, column("it", planted, kind, categories)], labels)
    own = [row for row in result.profiles if row.label == 0]
    assert own[0].feature == "it"
    assert own[0].effect > 0
    assert [row.rank for row in own] == list(range(1, len(own) + 1))
    assert sum(row.feature == "id" for row in own) == 20
    assert result.rules[0].condition.startswith('"it"')


def test_a_column_of_many_categories_keeps_each_clusters_commonest():
    codes = np.concatenate([np.arange(100), np.full(60, 77), np.full(40, 3)])
    city = column("city", codes, "category", tuple(f"c{i:02}" for i in range(100)))
    top = run([city], [0] * 100 + [1] * 100).profiles[20:]
    assert [(p.category, p.mean, p.overall_mean) for p in top] == [
        ("c77", 0.6, 0.305),
        ("c03", 0.4, 0.205),
    ]


def test_constant_and_empty_columns_have_no_effect():
    features = [column("same", [0.1] * 6), column("none", [np.nan] * 6)]
    result = run([*features, column("blank", [np.nan] * 6, "category")], [0, 0, 0, 0, 1, 1])
    assert [(p.mean, p.overall_mean, p.effect) for p in result.profiles] == [
        (0.1, 0.1, 0),
        (None, None, 0),
    ] * 2
    assert result.descriptions == ("close to the overall average",) * 2
    assert [rule[1:] for rule in result.rules] == [("TRUE", 4 / 6, 1), ("TRUE", 2 / 6, 1)]


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("number", 1234567.8, "1234568"),
        ("money", 12.5, "12.50"),
        ("boolean", 1, "100%"),
        ("date", 19_723, "2024-01-01"),
        ("timestamp", 1_700_000_000, "2023-11-14 22:13:20"),
        ("timestamptz", -1, "1969-12-31 23:59:59+00"),
        ("interval", 129_600, "1.5 days"),
    ],
)
def test_typical_values_are_readable(kind, value, text):
    assert run([column("x", [value], kind)], [0]).profiles[0].typical == text


def test_descriptions_read_naturally():
    labels = np.arange(200) % 2
    jitter = np.random.default_rng(0).normal(size=200)
    features = [
        column("spend", 20 * labels + jitter),
        column("joined", np.round(19_000 - 500 * labels + 150 * jitter), "date"),
        column("plan", labels * (np.arange(200) > 50), "category", PLANS),
    ]
    assert run(features, labels).descriptions[1] == "high spend, early joined, mostly plan = pro"
    active = column("active", labels, "boolean")
    assert run([active], labels).descriptions == ("never active", "always active")


@pytest.mark.parametrize(("kind", "subject"), [("number", "x = 1"), ("boolean", "x")])
def test_a_column_of_0_and_1_reads_as_a_rate(kind, subject):
    flags = np.concatenate([np.arange(200) < share for share in (1, 90, 180)])
    result = run([column("x", flags, kind)], np.arange(600) // 200)
    assert [row.typical for row in result.profiles] == ["0.5%", "45%", "90%"]
    assert result.descriptions[::2] == (f"rarely {subject} (0.5%)", f"mostly {subject} (90%)")


def test_one_other_value_makes_it_no_rate():
    values = np.append(np.arange(99_999) % 2, 2)
    assert [row.typical for row in run([column("x", values)], values > 0).profiles] == ["0", "1"]


def test_years_read_as_years():
    result = run([column("Year_Birth", [1972, 1975, 1998, 2001])], [0, 0, 1, 1])
    assert result.descriptions == ("early Year_Birth", "recent Year_Birth")
    assert [(row.typical, row.share_of_total) for row in result.profiles] == [
        ("1973", None),
        ("1999", None),
    ]


def test_a_few_extreme_values_do_not_make_a_cluster_high():
    labels = (np.arange(2_000) < 200).astype(int)
    spend = np.random.default_rng(0).uniform(1, 100, 2_000)
    spend[:16] = 1e4
    result = run([column("x", labels + 1), column("spend", spend)], labels)
    assert result.profiles[-1].effect > 0.3
    assert result.descriptions == ("low x", "high x")


def test_a_slight_difference_is_called_so():
    labels = np.arange(4_000) % 2
    age = np.random.default_rng(0).normal(size=4_000) + 0.6 * labels
    assert run([column("age", age)], labels).descriptions[1] == "somewhat high age"


def test_a_column_that_repeats_a_named_one_gives_way():
    rng, labels = np.random.default_rng(0), np.arange(2_000) % 2
    size = rng.normal(size=2_000) + 1.5 * labels
    twins = [column(f"size{i}", size * 2**i) for i in range(3)]
    age = column("age", rng.normal(size=2_000) - labels)
    assert run([*twins, age], labels).descriptions[1] == "high size0, low age, high size1"


@pytest.mark.parametrize(
    ("n_known", "phrase"),
    [
        (3, "mostly missing plan"),
        (100, "mostly plan = pro where known"),
        (400, "mostly plan = pro"),
    ],
)
def test_a_description_rests_on_enough_values(n_known, phrase):
    rows, labels = np.arange(2_000), (np.arange(2_000) < 400).astype(int)
    is_known = np.where(labels, rows < n_known, rows % 2 == 0)
    plan = column("plan", np.where(is_known, labels, np.nan), "category", PLANS)
    result = run([plan, column("noise", rows % 7)], labels)
    assert result.descriptions[1] == phrase
    own = [(row.feature, row.n_values) for row in result.profiles if row.label == 1]
    assert own[0] == (("noise", 400) if n_known == 3 else ("plan", n_known))


@pytest.mark.parametrize(("offset", "text"), [(1, "123000"), (1.7e9, "1700123000")])
def test_typical_values_keep_only_the_digits_that_tell(offset, text):
    labels = np.arange(50) // 10
    descriptions = run([column("x", offset + labels * 123_456)], labels).descriptions
    assert descriptions[1] == f"low x (about {text})"


def test_a_cluster_without_values_says_so():
    assert run([column("x", [1, 2, np.nan])], [0, 0, 1]).descriptions[1] == "missing x"


def test_like_clusters_are_told_apart():
    labels = np.arange(50) // 10
    assert run([column("x", labels * 10 + 1)], labels).descriptions == (
        "low x (about 1)",
        "low x (about 11)",
        "mid x",
        "high x (about 31)",
        "high x (about 41)",
    )


def test_described_columns_are_profiled_and_speak_only_for_vectors():
    labels, churn = [0, 0, 1, 1], column("churn", [0, 0, 1, 1], "boolean")
    result = run([column("x", [1, 2, 8, 9])], labels, [churn])
    assert {row.feature for row in result.profiles} == {"x", "churn"}
    assert result.descriptions == ("low x", "high x")
    assert "churn" not in result.rules[0].condition
    result = run([column("embedding", np.eye(4), "vector")], labels, [churn])
    assert {row.feature for row in result.profiles} == {"churn"}
    assert result.descriptions[1] == "always churn"


def test_nothing_to_explain():
    assert run([column("x", [1, 2])], [-1, -1]) == run([], []) == Explanation()
    assert run([column("x", [1, 2])], [0, 0]).descriptions == ("all rows",)
    bare = run([], [0, 1, 1, -1])
    assert (bare.profiles, len(bare.descriptions)) == ((), 2)
    assert bare.rules == ((0, "TRUE", 0.25, 1), (1, "TRUE", 0.5, 1))


def test_any_thread_count_gives_the_same(monkeypatch):
    features, results = noise(60_000, 9, np.random.default_rng(0)), []
    labels = np.argmax([c.values / c.values.std() for c in features], axis=0)
    for count in (1, 3):
        monkeypatch.setattr(threads, "_count", count)
        results.append(run(features, labels))
    assert results[0] == results[1]
