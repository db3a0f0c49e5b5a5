"""Seeded random tables, against SciPy and scikit-learn."""

from functools import partial

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import metrics
from sklearn.cluster import DBSCAN, KMeans

from dbcluster.algorithms import ALGORITHMS
from tests.support.cases import asking, blobs, partition

approx = partial(pytest.approx, rel=1e-6, abs=1e-9)

SCIPY_NAMES = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


@pytest.mark.parametrize(("n_rows", "k", "width"), [(60, 3, 1), (900, 7, 2), (500, 12, 40)])
def test_kmeans_gives_scikit_learns_labels_from_the_same_start(user, n_rows, k, width):
    points, _ = blobs(n_rows, k, width, spread=1)
    starts = np.random.default_rng(k).choice(n_rows, k, replace=False)
    result = user.cluster(points, init=(starts + 1).tolist(), tol=0)
    oracle = KMeans(k, init=points[starts], n_init=1, tol=0).fit(points)
    assert result.labels == (oracle.labels_ + 1).tolist()
    assert result.centres == approx(oracle.cluster_centers_)
    assert result.metrics["wss"] == approx(oracle.inertia_)
    assert result.values("iterations", "moved", "iteration")[-1] == 0


@pytest.mark.parametrize("init", ["random", "kmeans++"])
def test_restarts_keep_the_lowest_wss(user, init):
    user.load("points", blobs(400, 20, spread=20)[0])
    once, often = (user.fit("points", k=20, init=init, restarts=n).metrics["wss"] for n in (1, 30))
    assert often < once


@pytest.mark.parametrize(
    ("linkage", "distance"),
    [
        ("ward", "euclidean"),
        ("centroid", "euclidean"),
        ("single", "euclidean"),
        ("single", "manhattan"),
        ("complete", "cosine"),
        ("average", "manhattan"),
    ],
)
def test_trees_and_their_cuts_equal_scipys(user, linkage, distance):
    points, _ = blobs(120, 4, 3, spread=2)
    result = user.cluster(
        points, algorithm="agglomerative", linkage=linkage, distance=distance, k=4
    )
    oracle = hierarchy.linkage(points, linkage, SCIPY_NAMES[distance])
    merges = result.view("merges", "step")
    assert result.heights == approx(oracle[:, 2])
    assert [{m.left_node - 1, m.right_node - 1} for m in merges] == list(map(set, oracle[:, :2]))
    assert [m.size for m in merges] == oracle[:, 3].tolist()

    user.execute("DROP TABLE points")  # a cut reads no source
    height = oracle[-7:-5, 2].mean()
    lower = result.cut(height=height)
    assert lower.partition == partition(hierarchy.fcluster(oracle, height, "distance"))
    assert lower.heights == result.heights
    again = lower.cut(k=4)
    assert again.labels == result.labels
    assert again.metrics == result.metrics
    assert again.run.distance_name == distance


@pytest.mark.parametrize(
    ("distance", "eps"), [("euclidean", 0.6), ("manhattan", 0.9), ("cosine", 0.002)]
)
def test_dbscan_finds_scikit_learns_cores_and_noise(user, distance, eps):
    points, _ = blobs(600, 4, 3)
    labels = np.array(
        user.cluster(points, algorithm="dbscan", distance=distance, eps=eps, min_points=6).labels
    )
    oracle = DBSCAN(eps, min_samples=6, metric=distance).fit(points)
    cores = oracle.core_sample_indices_
    assert partition(labels[cores]) == partition(oracle.labels_[cores])
    nearest_core = cores[cdist(points, points[cores], SCIPY_NAMES[distance]).argmin(axis=1)]
    assert (labels == np.where(oracle.labels_ < 0, -1, labels[nearest_core])).all()


def test_an_estimated_eps_is_reported_and_repeats_the_run(user):
    points, classes = blobs(600, 3, spread=30)
    result = user.cluster(points, algorithm="dbscan")
    assert metrics.adjusted_rand_score(classes, result.labels) > 0.9
    assert result.metrics["eps"] == result.run.eps
    assert user.cluster(points, algorithm="dbscan", eps=result.run.eps).labels == result.labels


def test_no_swap_improves_the_medoids(user):
    points, _ = blobs(80, 5, spread=2)
    result = user.cluster(points, algorithm="kmedoids", distance="manhattan", k=4, tol=0)
    medoids = [int(key) - 1 for key in result.values("clusters", "medoid_key", "cluster")]
    gaps = cdist(points, points, "cityblock")
    cost = gaps[medoids].min(axis=0).sum()
    assert result.metrics["medoid_cost"] == approx(cost)
    assert result.labels == (gaps[medoids].argmin(axis=0) + 1).tolist()
    for leaving in range(4):
        others = gaps[np.delete(medoids, leaving)].min(axis=0)
        assert np.minimum(gaps, others).sum(axis=1).min() > cost - 1e-9


@pytest.mark.parametrize(
    "lattice",
    [{"grid": [4, 5], "topology": "hexagonal"}, {"grid": [3, 2, 4], "neighborhood": "bubble"}],
)
def test_a_maps_views_agree_with_its_weights(user, lattice):
    points, classes = blobs(300, 3, 3, spread=40)
    result = user.fit(user.load("points", points), algorithm="som", k=3, **lattice)
    weights = np.reshape(result.values("som_weights", "value", "unit, feature"), (-1, 3))
    gaps = cdist(points / points.std(axis=0), weights / points.std(axis=0))
    units, winners = result.view("som_units", "unit"), gaps.argmin(axis=1)
    assert [row.unit - 1 for row in result.assignments] == winners.tolist()
    assert [unit.hits for unit in units] == np.bincount(winners, minlength=len(units)).tolist()
    assert result.labels == [units[winner].cluster for winner in winners]
    assert result.metrics["quantization_error"] == approx(gaps.min(axis=1).mean())
    assert result.partition == partition(classes)


def haversine(degrees):
    return 6_371_008.8 * metrics.pairwise.haversine_distances(np.radians(degrees))


def gower(numbers, categories):
    gaps = np.abs(numbers[:, None] - numbers) / (np.nanmax(numbers, 0) - np.nanmin(numbers, 0))
    return np.nanmean(np.dstack([gaps, categories[:, None] != categories]), axis=2)


def three_groups(user, distance):
    """A request on three well-parted groups of 15 rows, and the matrix of their distances."""
    rng, classes = np.random.default_rng(0), np.arange(45) % 3
    points = np.array([(60, 179.9), (-30, 20), (5, -90)])[classes] + rng.normal(size=(45, 2))
    request = {"source": "points", "distance": distance, "scale": "none"}
    if distance == "gower":
        points[rng.random(45) < 0.2, 0] = np.nan
        kinds = np.array(list("abc"))[classes]
        user.load("points", points, kind=kinds)
        return request | {"scale": None, "features": ["x1", "x2", "kind"]}, gower(points, kinds)
    if distance == "precomputed":
        first, second = np.triu_indices(45, 1)
        user.load("points", a=first + 1, b=second + 1, d=pdist(points, "chebyshev"))
        return request | {"features": ["a", "b", "d"]}, cdist(points, points, "chebyshev")
    user.load("points", points)
    if distance == "haversine":
        return request, haversine(points)
    return request, squareform(pdist(points, SCIPY_NAMES[distance]))


@pytest.mark.parametrize(
    ("algorithm", "distance"),
    [(name, each) for name, traits in ALGORITHMS.items() for each in traits.distances],
)
def test_every_method_with_every_distance_it_takes(user, algorithm, distance):
    request, gaps = three_groups(user, distance)
    classes = np.arange(45) % 3
    same = classes[:, None] == classes
    result = user.fit(**request, **asking(algorithm, 3, gaps[same].max()))
    assert result.partition == partition(classes)
    silhouettes = metrics.silhouette_samples(gaps, classes, metric="precomputed")
    assert [row.silhouette for row in result.assignments] == approx(silhouettes)
    assert result.metrics["dunn"] == approx(gaps[~same].min() / gaps[same].max())
    assert "weak_structure" not in result.warnings
    if algorithm == "agglomerative" and distance != "euclidean":
        assert result.heights == approx(hierarchy.average(squareform(gaps, checks=False))[:, 2])
    if algorithm == "kmedoids":
        medoids = [int(key) - 1 for key in result.values("clusters", "medoid_key", "cluster")]
        assert [row.distance for row in result.assignments] == approx(gaps[medoids].min(axis=0))


def test_spherical_kmeans_ignores_length(user):
    points, _ = blobs(200, 4, 5, spread=1)
    lengths = np.random.default_rng(0).lognormal(0, 3, (200, 1))
    result = user.cluster(points * lengths, k=4, distance="cosine", tol=0)
    units, labels = points / np.linalg.norm(points, axis=1, keepdims=True), np.array(result.labels)
    sums = np.array([units[labels == number].sum(axis=0) for number in range(1, 5)])
    assert result.centres == approx(sums / np.linalg.norm(sums, axis=1, keepdims=True))
    assert (labels == cdist(points, sums, "cosine").argmin(axis=1) + 1).all()


@pytest.mark.parametrize("distance", ["cosine", "haversine", "gower", "precomputed"])
def test_a_cut_equals_a_fit_with_that_k(user, distance):
    request, _ = three_groups(user, distance)
    fitted = user.fit(**request, algorithm="divisive", k=5)
    cut = user.fit(**request, algorithm="divisive").cut(k=5)
    assert cut.labels == fitted.labels
    assert cut.metrics.items() <= fitted.metrics.items()


def test_a_cut_keeps_the_trees_preparation_and_truth(user):
    points, classes = blobs(60, 3, spread=20)
    points[5, 0] = np.nan
    user.load("points", points, known=classes, other=classes > 0)
    request = {"truth": "known", "log": ["x1"], "weights": {"x2": 3}, "describe": ["other"]}
    fitted = user.fit("points", algorithm="agglomerative", k=3, **request)
    cut = user.fit("points", algorithm="agglomerative", k=2, **request).cut(k=3)
    for view in ("assignments", "excluded_rows", "metrics", "profiles", "rules"):
        found, expected = ([row[1:] for row in each.view(view)] for each in (cut, fitted))
        assert sorted(found, key=str) == sorted(expected, key=str)


@pytest.mark.parametrize("algorithm", ["kmeans", "som"])
def test_places_on_the_globe_are_given_as_latitude_and_longitude(user, algorithm):
    request, _ = three_groups(user, "haversine")
    result = user.fit(**request, algorithm=algorithm, k=3)
    assert result.centres[1:] == approx(np.array([(-30, 20), (5, -90)]), abs=1)
    for row in result.view("centroids") + result.view("som_weights"):
        assert (row.feature in ("x1", "x2"), row.scaled_value) == (True, None)
