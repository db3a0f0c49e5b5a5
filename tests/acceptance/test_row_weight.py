"""A row's weight acts like that many copies of it."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

# Measures of all rows. The others are estimates from random samples, which differ.
EXACT = (
    "wss", "bss", "tss", "bcv", "silhouette", "dunn", "calinski_harabasz", "davies_bouldin",
    "noise_share", "medoid_cost", "log_likelihood", "bic", "purity", "entropy", "nmi", "ari",
    "variance_kept",
)  # fmt: skip


def households(seed, n_rows=240):
    rng = np.random.default_rng(seed)
    group = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    points = np.array([[0, 0], [12, 2], [4, 14]])[group] + rng.normal(size=(n_rows, 2))
    return {
        "a": points[:, 0],
        "b": points[:, 1],
        "spend": np.exp(group + rng.normal(size=n_rows) / 2),
        "gappy": np.where(rng.random(n_rows) < 0.1, np.nan, group + rng.random(n_rows)),
        "plan": np.array(["free", "pro", "team"])[np.where(rng.random(n_rows) < 0.8, group, 0)],
        "class": (group + (rng.random(n_rows) < 0.1)) % 3,
        "group": group,
        "w": rng.integers(0, 4, n_rows) + (group == 2) * rng.integers(0, 6, n_rows),
    }


def load_both(user, columns):
    user.load("weighted", **columns)
    user.load("repeated", **{name: np.repeat(each, columns["w"]) for name, each in columns.items()})


def assert_alike(weighted, repeated, weights, rounding=1e-8):
    def figures(run, view, order, *names):
        found = [getattr(row, name) for row in run.view(view, order) for name in names]
        return [-1e9 if each is None else float(each) for each in found]

    assert np.repeat(weighted.labels, weights).tolist() == repeated.labels
    assert figures(weighted, "clusters", "cluster", "weight") == figures(
        repeated, "clusters", "cluster", "size"
    )
    for view, *names in [
        ("centroids", "cluster, feature", "value"),
        ("preparation", "position", "log", "log_unit", "fill", "center", "spread"),
        ("profiles", "cluster, feature, category", "mean", "median", "overall_mean"),
        ("profiles", "cluster, feature, category", "effect", "share_of_total"),
    ]:  # fmt: skip
        expected = pytest.approx(figures(repeated, view, *names), rel=rounding, abs=rounding)
        assert figures(weighted, view, *names) == expected, view
    ours, theirs = (
        {name: run.metrics.get(name) or 0 for name in EXACT} for run in (weighted, repeated)
    )
    assert ours == pytest.approx(theirs, rel=rounding)
    outliers = np.repeat([row.is_outlier for row in weighted.assignments], weights)
    assert outliers.tolist() == [row.is_outlier for row in repeated.assignments]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    "asked",
    [
        {"k": 3},
        {},
        {"k": 3, "features": ["a", "b", "spend", "gappy"], "scale": "robust", "missing": "impute"},
        {"k": 3, "features": ["a", "b", "gappy"], "scale": "minmax", "missing": "skip"},
        {"k": 3, "features": ["a", "b", "spend"], "reduce": 2},
        {"k": 3, "algorithm": "kmedoids", "distance": "manhattan"},
        {"k": 3, "algorithm": "kmedoids", "distance": "gower", "features": ["a", "b", "plan"]},
        {"k": 3, "algorithm": "mixture", "covariance": "full"},
        {"algorithm": "dbscan", "eps": 0.15, "min_points": 12},
        {"k": 3, "algorithm": "auto"},
    ],
    ids=str,
)
def test_whole_weights_give_the_result_of_repeated_rows(user, asked, seed):
    columns = households(seed)
    is_known = ~np.isnan(columns["gappy"]) | (asked.get("missing") != "skip")
    load_both(user, columns)
    asked = {"features": ["a", "b"], "truth": "class"} | asked
    asked["describe"] = [
        name for name in ("spend", "gappy", "plan") if name not in asked["features"]
    ]
    weighted, repeated = (
        user.fit("weighted", row_weight="w", **asked),
        user.fit("repeated", **asked),
    )
    assert_alike(weighted, repeated, columns["w"][is_known])
    assert weighted.run.structure == repeated.run.structure
    assert sum(weighted.values("clusters", "size", "1")) == np.sum(np.array(weighted.labels) > 0)


def test_labels_made_elsewhere_are_measured_by_weight(user):
    columns = households(3)
    load_both(user, columns)
    asked = {"features": ["a", "b"], "labels": "group", "truth": "class", "describe": ["plan"]}
    weighted = user.evaluate("weighted", row_weight="w", **asked)
    assert_alike(weighted, user.evaluate("repeated", **asked), columns["w"])


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "mixture", "dbscan", "auto"])
def test_the_unit_of_the_weights_changes_no_cluster(user, algorithm):
    columns = households(4, 400)
    revenue = np.random.default_rng(4).lognormal(size=400)
    user.load("t", **columns, cents=revenue * 1e7, share=revenue / revenue.sum())
    cents, share = (
        user.fit("t", features=["a", "b"], algorithm=algorithm, row_weight=name)
        for name in ("cents", "share")
    )
    assert cents.labels == share.labels
    assert (
        (cents.run.k, cents.run.structure) == (share.run.k, share.run.structure) == (3, "natural")
    )
    assert cents.metrics["wss"] == pytest.approx(share.metrics["wss"] * 1e7 * revenue.sum())
    assert 0.6 < share.metrics["silhouette"] <= cents.metrics["silhouette"] < 1


def test_weights_reveal_groups_that_the_rows_hide_and_invent_none(user):
    rng = np.random.default_rng(5)
    points = rng.random((4000, 2))
    cities = np.array([[0.2, 0.2], [0.8, 0.3], [0.5, 0.8]])
    nearness = np.exp(-((points[:, None] - cities) ** 2).sum(axis=2) / 0.01).sum(axis=1)
    user.load("t", points, people=1 + 1000 * nearness, chance=rng.lognormal(5, 1.5, 4000))
    run = user.fit("t", features=["x1", "x2"], row_weight="people")
    assert (run.run.k, run.run.structure) == (3, "natural")
    assert np.sort(run.centres, axis=0) == pytest.approx(np.sort(cities, axis=0), abs=0.03)
    assert user.fit("t", features=["x1", "x2"], row_weight="chance").run.structure != "natural"


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "mixture"])
def test_samples_of_a_large_table_keep_its_few_heavy_rows(user, algorithm):
    user.execute("""
        SELECT setseed(0.3);
        CREATE TABLE t AS SELECT id, random() + (id % 2) * 3 + (id <= 30)::int * 1.5 AS a,
            random() + (id <= 30)::int * 2 AS b, CASE WHEN id <= 30 THEN 2000 ELSE 1 END AS w
        FROM generate_series(1, 30000) AS id
    """)
    asked = {"features": ["a", "b"], "k": 4, "algorithm": algorithm, "row_weight": "w"}
    run = user.fit("t", scale="none", **asked)
    assert sorted(run.values("clusters", "size", "1")) == [15, 15, 14985, 14985]
    if algorithm == "kmeans":
        exact = user.fit("t", scale="none", silhouette="exact", **asked).metrics["silhouette"]
        assert run.metrics["silhouette"] == pytest.approx(exact, abs=0.01)
    else:
        sampled = user.fit("t", scale="none", sample=500, **asked)
        assert sampled.partition == run.partition


@pytest.mark.parametrize("n_columns", [2, 30])
def test_dbscan_has_the_core_rows_of_scikit_learn(user, n_columns):
    rng = np.random.default_rng(n_columns)
    points, weights = np.zeros((700, n_columns)), rng.lognormal(size=700)
    points[:, :2] = rng.random((700, 2))
    oracle = DBSCAN(0.04, min_samples=9).fit(points, sample_weight=weights)
    user.load("t", points, w=weights)
    asked = {"features": [f"x{i + 1}" for i in range(n_columns)], "scale": "none"}
    run = user.fit("t", algorithm="dbscan", eps=0.04, min_points=9, row_weight="w", **asked)
    labels, core = np.array(run.labels), oracle.core_sample_indices_
    assert ((labels < 0) == (oracle.labels_ < 0)).all()
    assert adjusted_rand_score(labels[core], oracle.labels_[core]) == 1


def test_profiles_count_rows_and_share_out_weight(user):
    user.load("t", x=[1.0, 2, 3, 11, 12], extra=[1.0, None, 5, 2, 2], w=[0.5, 2, 0, 1, None])
    run = user.fit("t", features=["x"], k=2, row_weight="w", describe=["extra", "w"])
    assert [(row.size, row.weight) for row in run.view("clusters", "cluster")] == [(3, 2.5), (2, 1)]
    first = {row.feature: row for row in run.view("profiles") if row.cluster == 1}
    assert {name: row.n_values for name, row in first.items()} == {"x": 2, "extra": 1, "w": 2}
    assert first["x"].mean == pytest.approx(4.5 / 2.5)
    assert first["extra"].share_of_total == pytest.approx(0.5 / 2.5)
    assert first["w"].share_of_total == pytest.approx(2.5 / 3.5)
    assert '"w" is NULL or NaN in 1 of the 5 rows' in run.warnings["missing_weights"]
    assert "sampled_fit" not in run.warnings


def test_a_model_keeps_its_weights_and_scores_with_or_without_them(user):
    columns = households(6)
    user.load("t", a=columns["a"], b=columns["b"], Revenue=columns["w"] * 1.5)
    first = user.fit("t", k=3, row_weight="revenue", model="weighted")
    roles = {row.column_name: row.role for row in first.view("run_columns")}
    assert roles == {"id": "key", "a": "feature", "b": "feature", "Revenue": "weight"}
    weights = first.values("clusters", "weight", "cluster")
    assert sum(weights) == 1.5 * columns["w"].sum()
    assert user.fit("t", model="weighted").values("clusters", "weight", "cluster") == weights
    assert user.score("weighted", "t").values("clusters", "weight", "cluster") == weights

    user.execute("CREATE VIEW bare AS SELECT id, a, b FROM t")
    user.execute('CREATE VIEW unknown AS SELECT id, a, b, NULL::int AS "Revenue" FROM t')
    for source, total in ("bare", 240), ("unknown", 0):
        scored = user.score("weighted", source)
        assert scored.labels == first.labels
        assert sum(scored.values("clusters", "weight", "1")) == total
    assert '"inherit": false' in user.rejection("t", model="weighted", algorithm="som")
    unweighted = user.fit("t", model="weighted", row_weight=None)
    assert sum(unweighted.values("clusters", "weight", "1")) == 240


def test_auto_tries_only_the_methods_that_use_weights(user):
    run = user.fit(
        user.load("t", **households(7)), features=["a", "b"], algorithm="auto", row_weight="w"
    )
    assert run.values("candidates", "algorithm", "algorithm") == ["kmeans", "mixture"]


def test_bad_weights_are_refused_with_the_cause(user):
    user.load(
        "t", x=[1.0, 2, 3], minus=[1, -2, -1], huge=[1, 1, np.inf], zero=[0, 0, 0], text=list("abc")
    )
    asked = {"features": ["x"], "k": 2}
    assert 'cannot be negative, but "minus" is -2 at key 2' in user.failure(
        "t", row_weight="minus", **asked
    )
    assert '"huge" is inf at key 3' in user.failure("t", row_weight="huge", **asked)
    assert '"zero" is 0 or NULL in every row' in user.failure("t", row_weight="zero", **asked)
    assert '"text", which has type text' in user.rejection("t", row_weight="text", **asked)
    assert '"nothing" does not exist' in user.rejection("t", row_weight="nothing", **asked)
    assert user.rejection("t", row_weight="x", algorithm="hdbscan") == (
        'hdbscan cannot use the option "row_weight". '
        "These algorithms can: auto, dbscan, kmeans, kmedoids, mixture."
    )


def test_each_group_is_weighted_by_itself_and_one_of_no_weight_is_left_out(user):
    columns = households(8, 300)
    store = np.arange(300) % 3
    user.load("t", **columns | {"w": columns["w"] * (store < 2)}, store=store)
    user.execute("CREATE VIEW one AS SELECT * FROM t WHERE store = 0")
    asked = {"features": ["a", "b"], "k": 3, "row_weight": "w"}
    grouped, alone = user.fit("t", group_by="store", **asked), user.fit("one", **asked)
    weights = [row.weight for row in grouped.view("clusters", "cluster") if row.group_value == "0"]
    assert weights == alone.values("clusters", "weight", "cluster")
    assert grouped.run.n_excluded == 100
