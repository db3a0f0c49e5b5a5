"""Profiles, descriptions, rules and exemplars, against plain SQL on the source."""

import numpy as np
import pytest

from tests.support.cases import assert_rules_hold, blobs

# Columns of every type, each from its own random number r between 0 and 1.
COLUMNS = {
    "Whole (n)": "(r * 9)::int",
    "real": "round(r::numeric, 1)::real",
    "thirds": "round(r::numeric * 6) / 3 * 3",
    "big": "9007199254740000 + (r * 2000)::int8",
    "odd": "CASE WHEN r < 0.03 THEN 'NaN' WHEN r < 0.06 THEN 'Infinity' ELSE r END",
    "money": "(r::numeric * 50)::money",
    "flag": "r < 0.4",
    "day": "DATE '2020-01-01' + (r * 900)::int",
    "moment": "TIMESTAMP '2024-01-01' + r * interval '2 s'",
    "zoned": "TIMESTAMPTZ '2024-03-30' + r * interval '3 days'",
    "wait": "make_interval(years => (r * 2)::int, days => (r * 999)::int % 9)",
    'it\'s "a" word': "(ARRAY['', 'o''c', 'a\\b', '%s', 'Pro', 'pro', '価'])[1 + r * 6]",
    "padded": "(ARRAY['a', 'b', 'c'])[1 + r * 2]::char(4)",
}


@pytest.fixture
def mixed(user):
    """With one value in fifty NULL."""
    user.execute("SELECT setseed(0); CREATE TABLE mixed AS SELECT generate_series(1, 400) AS id")
    for name, expression in COLUMNS.items():
        user.execute(f"""
            CREATE TABLE wider AS SELECT t.*, CASE WHEN gap > 0.02 THEN {expression} END AS x
            FROM mixed t JOIN (SELECT id, random() AS r, random() AS gap FROM mixed) _ USING (id);
            ALTER TABLE wider RENAME x TO "{name.replace('"', '""')}";
            DROP TABLE mixed; ALTER TABLE wider RENAME TO mixed
        """)
    return "mixed"


@pytest.mark.parametrize(
    "asked",
    [
        {"missing": "skip"},
        {"missing": "impute"},
        {"algorithm": "kmedoids", "distance": "gower"},
        {"algorithm": "dbscan", "k": None, "eps": 0.4, "min_points": 8},
    ],
    ids=["skip", "impute", "gower", "noise"],
)
def test_each_rules_figures_are_what_its_sql_gives(user, mixed, asked):
    names, conditions = list(COLUMNS), ""
    for first in range(0, len(names), 2):
        features = (names * 2)[first : first + 3]
        result = user.fit(mixed, features=features, **{"k": 7} | asked)
        user.execute("SET TimeZone = 'Pacific/Apia'; SET standard_conforming_strings = off")
        conditions += "".join(rule.condition for rule in assert_rules_hold(result, mixed))
    used = [name for name in names if name.replace('"', '""') + '"' in conditions]
    assert len(used) > (8 if asked.get("eps") else 11)


def test_a_rule_counts_the_excluded_rows_that_it_matches(user):
    user.load("t", x=[0, 1, 10, 11, 12, np.nan], y=[5, 5, 5, 5, None, 5])
    low, high = assert_rules_hold(user.fit("t", features=["x", "y"], k=2, missing="skip"), "t")
    assert (low.precision, high.precision) == (1, 2 / 3)


def test_rules_for_vectors_use_the_described_columns(user):
    user.execute("""
        CREATE VIEW t (id, v, topic) AS VALUES (1, '[1,0]'::vector, 'a'), (2, '[9,1]', 'a'),
            (3, '[0,0]', 'a'), (4, '[0,2]', 'b'), (5, '[1,9]', 'b')
    """)
    result = user.fit("t", k=2, distance="cosine", describe=["topic"])
    assert result.values("clusters", "description", "cluster")[1] == "mostly topic = b"
    assert_rules_hold(result, "t")
    assert_rules_hold(user.fit("t", k=2, distance="cosine"), "t")


def test_a_planted_feature_ranks_first(user):
    rng, planted = np.random.default_rng(0), np.arange(600) % 3 == 0
    noise = rng.normal(size=(600, 5)) * 10.0 ** np.arange(5)
    churn = rng.random(600) < np.where(planted, 0.5, 0.1)
    user.load("t", noise, visits=planted * 0.02 + rng.normal(0, 0.001, 600), churn=churn)
    result = user.fit("t", k=2, describe=["churn"])
    first, second = [row for row in result.view("profiles", "rank") if row.cluster == 2][:2]
    assert (first.feature, first.rank, first.described) == ("visits", 1, False)
    assert (second.feature, second.described) == ("churn", True)
    assert second.mean == pytest.approx(churn[planted].mean())
    assert result.values("clusters", "description", "cluster") == ["low visits", "high visits"]
    assert result.values("rules", "condition", "cluster") == [
        '"visits" <= 0.01',
        '"visits" >= 0.01',
    ]


def test_profiles_are_in_original_units(user):
    rng = np.random.default_rng(0)
    user.load("t", spend=rng.lognormal(5, 1, 200), plan=rng.choice(["free", "pro"], 200))
    result = user.fit("t", features=["spend", "plan"], k=3, log=["spend"])
    expected = user.rows(
        """
        SELECT avg(spend) AS mean, percentile_cont(0.5) WITHIN GROUP (ORDER BY spend) AS median,
            (SELECT avg(spend) FROM t) AS overall, avg((plan = 'pro')::int)::float8 AS pro
        FROM t JOIN dbcluster.assignments ON key_int = id AND run_id = %s
        GROUP BY cluster ORDER BY cluster
        """,
        result.id,
    )
    profiles = result.view("profiles", "cluster")
    spend = [(row.mean, row.median, row.overall_mean) for row in profiles if row.feature == "spend"]
    pro = [row.mean for row in profiles if row.category == "pro"]
    assert np.c_[spend, pro] == pytest.approx(np.array(expected))


def test_each_clusters_values_and_share_of_the_total(user):
    user.execute("""
        CREATE TABLE t AS
        SELECT i AS id, i % 3 * 100 + i % 7 AS x, CASE WHEN i % 5 > 0 THEN i * 1.5 END AS spend,
            i - 10 AS balance, i % 4 = 0 AS churned
        FROM generate_series(1, 90) i
    """)
    result = user.fit("t", k=3, features=["x"], describe=["spend", "balance", "churned"])
    found = {(row.cluster, row.feature): row for row in result.view("profiles")}
    query = """
        SELECT cluster, count(spend), sum(spend) / sum(sum(spend)) OVER (), sum(churned::int) / 22.0
        FROM t JOIN dbcluster.assignments ON key_int = id AND run_id = %s GROUP BY cluster
    """
    for cluster, count, of_spend, of_churn in user.execute(query, result.id):
        spend, balance, churned = (found[cluster, f] for f in ("spend", "balance", "churned"))
        assert (spend.n_values, balance.n_values, balance.share_of_total) == (count, 30, None)
        assert spend.share_of_total == pytest.approx(float(of_spend))
        assert churned.share_of_total == pytest.approx(float(of_churn))


@pytest.mark.parametrize("kind", ["numeric", "numeric(9, 2)", "float8", "real"])
def test_rules_are_as_a_person_would_write_them(user, kind):
    user.execute(f"""
        CREATE TABLE t AS
        SELECT i AS id, (CASE WHEN i < 59 THEN amounts[1 + i % 4] END)::{kind} AS x,
            CASE WHEN i < 59 THEN i % 2 END AS kids, (ARRAY['basic', 'pro'])[1 + i % 2] AS plan
        FROM generate_series(1, 60) i, CAST('{{224.99, 225, 220.5, 226.5}}' AS numeric[]) amounts
    """)
    user.execute("ALTER TABLE t ADD label int; UPDATE t SET label = kids")
    for feature, condition in {"x": ">= 225", "kids": "= 1", "plan": "= 'pro'"}.items():
        result = user.evaluate("t", labels="label", features=[feature])
        conditions = [rule.condition for rule in assert_rules_hold(result, "t")]
        assert f'"{feature}" {condition}' in conditions


def test_rules_follow_values_that_were_repaired(user):
    user.execute("""
        CREATE TABLE t AS
        SELECT i AS id, i % 2 AS label,
            CASE WHEN i % 5 = 0 THEN 999 ELSE 20 + 40 * (i % 2) + i % 7 END AS age,
            CASE WHEN i % 5 = 0 THEN DATE '1900-01-01' ELSE DATE '2020-01-01'
                + 900 * (i % 2) + i END AS day,
            CASE WHEN i % 2 = 0 THEN (ARRAY['pro', 'Pro', 'pro '])[1 + i % 3]
                ELSE (ARRAY['', 'a', 'b', 'c', 'd', 'e', 'f'])[1 + i % 7] END AS plan
        FROM generate_series(1, 300) i
    """)
    for feature in ("age", "day", "plan"):
        rules = assert_rules_hold(user.evaluate("t", labels="label", features=[feature]), "t")
        assert min(rule.precision for rule in rules) > (0.85 if feature == "plan" else 0.999)
    assert {rule.condition for rule in rules} == {
        f"\"plan\" {sign} ('Pro', 'pro', 'pro ')" for sign in ("IN", "NOT IN")
    }


def test_one_far_row_leaves_the_descriptions_alone(user):
    user.execute("""
        CREATE TABLE t AS
        SELECT i AS id, CASE i WHEN 1 THEN 5000000 ELSE 100 + 200 * (i % 3) + i % 17 END AS spend
        FROM generate_series(1, 300) i
    """)
    descriptions = user.fit("t", k=3).values("clusters", "description", "description")
    assert descriptions == ["high spend", "low spend", "mid spend"]


def test_exemplars_are_the_nearest_and_farthest_rows(user):
    points, _ = blobs(90, 3)
    result = user.cluster(points, k=3)
    labels, found = np.array(result.labels), result.view("exemplars", "rank")
    for number, centre in enumerate(result.centres, start=1):
        rows = np.flatnonzero(labels == number)
        keys = (rows[np.argsort(np.linalg.norm(points[rows] - centre, axis=1))] + 1).tolist()
        for kind, expected in {"typical": keys[:5], "outlying": keys[::-1][:5]}.items():
            own = [row for row in found if (row.cluster, row.kind) == (number, kind)]
            assert [int(row.row_key) for row in own] == expected
