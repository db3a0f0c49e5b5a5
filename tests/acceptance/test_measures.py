"""Measures, the choice of k, and whether there is any structure."""

from functools import partial

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn import metrics

from tests.support.cases import ALGORITHMS, asking, blobs, partition

approx = partial(pytest.approx, rel=1e-6, abs=1e-9)


def by_cluster(result, metric):
    return [row.value for row in result.view("cluster_metrics", "cluster") if row.metric == metric]


def k_scores(result, metric):
    return {row.k: row.value for row in result.view("k_scores", "k") if row.metric == metric}


def cell_counts(result):
    query = "SELECT count FROM dbcluster.contingency WHERE run_id = %s ORDER BY cluster, class"
    return result.session.column(query, result.id)


def wss(points, labels):
    groups = [points[labels == label] for label in np.unique(labels)]
    return [((group - group.mean(axis=0)) ** 2).sum() for group in groups]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_measures_equal_scikit_learns(user, algorithm):
    points, classes = blobs(300, 5, 3, spread=2.5)
    user.load("points", points * (1, 100, 0.01), known=classes)
    request = asking(algorithm, 4, 0.3) | ({"tol": 0} if algorithm == "kmeans" else {})
    result = user.fit("points", truth="known", **request)
    labels = np.array(result.labels)
    own, scaled = labels[labels > 0], (points / points.std(axis=0))[labels > 0]
    table = metrics.cluster.contingency_matrix(labels, classes)
    expected = {
        "wss": sum(wss(scaled, own)),
        "tss": wss(scaled, own * 0)[0],
        "silhouette": metrics.silhouette_score(scaled, own),
        "calinski_harabasz": metrics.calinski_harabasz_score(scaled, own),
        "davies_bouldin": metrics.davies_bouldin_score(scaled, own),
        "purity": table.max(axis=1).sum() / 300,
        "mutual_information": metrics.mutual_info_score(classes, labels),
        "nmi": metrics.normalized_mutual_info_score(classes, labels),
        "ari": metrics.adjusted_rand_score(classes, labels),
    }
    assert {name: result.metrics[name] for name in expected} == approx(expected)
    assert by_cluster(result, "wss") == approx(wss(scaled, own))
    assert by_cluster(result, "purity") == approx((table.max(1) / table.sum(1))[-own.max() :])
    assert cell_counts(result) == table[table > 0].tolist()
    sizes = result.values("clusters", "size", "cluster")
    assert sizes == np.bincount(own)[1:].tolist() == sorted(sizes, reverse=True)


def test_labels_made_elsewhere_get_the_measures_of_a_fit(user):
    points, _ = blobs(200, 4)
    fitted = user.fit(user.load("points", points), algorithm="dbscan", eps=0.1, min_points=5)
    assert -1 in fitted.labels
    result = user.evaluate(user.load("points", points, mine=fitted.labels), labels="mine")
    assert result.labels == fitted.labels
    assert result.metrics | {"eps": 0.1} == approx(fitted.metrics)
    assert all(row.label == str(row.cluster) for row in result.view("clusters"))


def test_rows_without_a_label_or_a_class(user):
    mine, known = ["a", "a", "b", "b", None, "b"], [1, 1, 2, 2, 2, None]
    user.load("points", [0, 1, 10, 11, 5, 12], mine=mine, known=known)
    result = user.evaluate("points", labels="mine", truth="known")
    assert result.values("excluded_rows", "row_key", "1") == ["5"]
    assert result.metrics["ari"] == 1
    assert sum(cell_counts(result)) == 4


def test_a_sampled_figure_says_so(user):
    user.load("points", blobs(21_000, 3, spread=3)[0])
    sampled, exact = (
        {row.metric: row for row in user.fit("points", k=3, silhouette=how).view("metrics")}
        for how in ("auto", "exact")
    )
    assert (exact["silhouette"].method, exact["silhouette"].sample_size) == ("exact", None)
    assert (sampled["silhouette"].method, sampled["wss"].method) == ("sampled", "exact")
    assert 1_000 < sampled["silhouette"].sample_size < 21_000
    assert sampled["silhouette"].value == approx(exact["silhouette"].value, abs=0.01)
    assert sampled["dunn"].value >= exact["dunn"].value


@pytest.mark.parametrize(
    ("points", "k"), [([5], 1), ([3, 3, 3], 1), ([1, 2], 2), ([1, 1, 4, 4], 2)]
)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_undefined_figure_is_null_with_a_note(user, algorithm, points, k):
    result = user.fit(user.load("points", points), **asking(algorithm, k, 0.1))
    assert result.metrics["calinski_harabasz"] is None
    for row in result.view("metrics"):
        assert row.note if row.value is None else np.isfinite(row.value)


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if not name.endswith("dbscan")])
def test_every_score_points_at_four_groups(user, algorithm):
    rng, classes = np.random.default_rng(0), np.arange(200) % 4
    result = user.cluster(20 * np.eye(4)[classes] + rng.normal(size=(200, 4)), algorithm=algorithm)
    assert result.partition == partition(classes)
    assert {row.k for row in result.view("k_scores") if row.chosen} == {4}
    for metric in ("silhouette", "elbow"):
        scores = k_scores(result, metric)
        assert list(scores) == list(range(2, 11))
        assert max(scores, key=scores.get) == 4
    assert k_scores(result, "gap")[4] > k_scores(result, "gap")[3] + 1


def test_each_ks_scores_are_those_of_the_trees_cut(user):
    points, _ = blobs(100, 3)
    result = user.cluster(points, algorithm="agglomerative", k_range=[3, 6])
    cuts = {k: hierarchy.fcluster(hierarchy.ward(points), k, "maxclust") for k in range(3, 7)}
    assert "k_at_limit" not in result.warnings
    assert k_scores(result, "wss") == approx({k: sum(wss(points, cuts[k])) for k in cuts})
    assert k_scores(result, "silhouette") == approx(
        {k: metrics.silhouette_score(points, cuts[k]) for k in cuts}
    )


def test_a_choice_at_the_top_of_the_range_says_so(user):
    result = user.cluster(blobs(100, 8, spread=50)[0], k_range=[2, 6])
    assert "k_range" in result.warnings["k_at_limit"]


@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize("width", [2, 8])
def test_only_structureless_data_gets_weak_structure(user, width, k):
    rng = np.random.default_rng(0)
    uniform = user.cluster(rng.random((500, width)), k=k)
    assert "weak_structure" in uniform.warnings
    assert uniform.metrics["hopkins"] == approx(0.5, abs=0.1)
    assert "weak_structure" in user.cluster(rng.normal(size=(500, width)), k=k).warnings
    parted = user.cluster(blobs(500, 3, width, spread=30)[0], k=k)
    assert not parted.warnings
    assert parted.metrics["hopkins"] > 0.8


@pytest.mark.parametrize("algorithm", ["kmeans", "agglomerative"])
def test_stability_tells_a_real_cluster_from_an_arbitrary_one(user, algorithm):
    points = np.random.default_rng(0).normal(size=(200, 5))
    points[:20] += 30
    result = user.cluster(points, algorithm=algorithm, k=4, stability=15)
    *arbitrary, real = by_cluster(result, "stability")
    assert result.groups[4] == list(range(1, 21))
    assert real == 1
    assert max(arbitrary) < 0.8
    assert result.metrics["stability"] == approx(np.mean([*arbitrary, real]))


@pytest.mark.parametrize("kind", ["x1 > 5", "(x1 > 5)::int * 0.5", "md5((x1 > 5)::text)::uuid"])
def test_labels_and_classes_may_have_any_type(user, kind):
    user.load("points", [0, 1, 10, 11, 12])
    user.execute(f"CREATE VIEW t AS SELECT *, {kind} AS mine FROM points")
    result = user.evaluate("t", labels="mine", truth="mine")
    assert (result.labels, result.metrics["nmi"]) == ([2, 2, 1, 1, 1], approx(1))


@pytest.mark.parametrize("seed", range(4))
def test_larger_values_are_plotted_to_the_right(user, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(100, 1)) + rng.normal(0, 0.3, (100, 4))
    result = user.fit(user.load("t", points), k=2)
    drawn = {int(row.row_key): row.x for row in result.view("projections")}
    assert np.corrcoef([drawn[key] for key in sorted(drawn)], points.sum(axis=1))[0, 1] > 0.99
