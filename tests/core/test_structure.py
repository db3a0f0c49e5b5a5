import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from dbcluster.algorithms import DBSCAN, KMEANS
from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.evaluation.structure import assess_structure
from dbcluster.core.geometry.space import COSINE, GOWER, Space, given_distances
from dbcluster.options import Options
from tests.core.support import as_space, fit_with, planted


def assess(rows, labels, seed=0):
    return assess_structure(
        as_space(rows), Clustering(np.array(labels, dtype=np.int32)), Options(seed=seed)
    )


def verdict(rows, labels, seed=0):
    found = assess(rows, labels, seed)
    codes = [caution.code for caution in found.cautions]
    assert codes == ["weak_structure"] * (found.verdict == "arbitrary")
    return found.verdict


def warns(rows, labels, seed=0):
    return verdict(rows, labels, seed) == "arbitrary"


def kmeans(points, k):
    return fit_with(KMEANS, points, k, init="kmeans++", max_iter=20).labels


@pytest.mark.parametrize("d", [1, 2, 8, 384])
@pytest.mark.parametrize("n", [50, 700])
def test_independent_columns_are_arbitrary(n, d):
    n_warned = 0
    for seed in range(16):
        rng = np.random.default_rng(seed)
        points = [rng.random, rng.normal, rng.exponential, rng.lognormal][seed % 4](size=(n, d))
        n_warned += warns(points, kmeans(points, 2 + seed // 2), seed)
    assert n_warned >= 15


@pytest.mark.parametrize("d", [2, 8, 100])
@pytest.mark.parametrize("k", [2, 4])
def test_a_cut_along_columns_that_go_together_is_reproducible(d, k):
    rng = np.random.default_rng(d)
    points = 2 * rng.normal(size=(800, 1)) + rng.normal(size=(800, d))
    assert verdict(points, kmeans(points, k)) == "reproducible"
    assert warns(points, rng.permutation(kmeans(points, k)))


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_the_unit_changes_nothing(unit):
    rng = np.random.default_rng(0)
    points = 2 * rng.normal(size=(300, 1)) + rng.normal(size=(300, 3))
    assert verdict(points * unit, kmeans(points, 3)) == "reproducible"


def test_a_split_on_a_random_flag_is_arbitrary():
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=300)
    assert warns(np.c_[rng.normal(size=(300, 2)), 2 * flags], flags)


@pytest.mark.parametrize("loyalty", [0, 0.8])
def test_one_hot_categories_count_when_they_go_together(loyalty):
    rng = np.random.default_rng(0)
    loyal = rng.random((600, 3)) < loyalty
    codes = np.where(loyal, np.arange(600)[:, None] % 4, rng.integers(4, size=(600, 3)))
    points = np.eye(4)[codes].reshape(600, -1)
    assert warns(points, kmeans(points, 4)) == (loyalty == 0)


@pytest.mark.parametrize(("n_levels", "d"), [(5, 3), (5, 6), (10, 3), (2, 8)])
def test_random_ratings_are_weak(n_levels, d):
    points = np.random.default_rng(d).integers(n_levels, size=(2000, d)).astype(float)
    assert warns(points, kmeans(points, 9))


@pytest.mark.parametrize(("n_levels", "d"), [(5, 6), (10, 3), (2, 12)])
def test_ratings_of_three_kinds_of_people_are_not(n_levels, d):
    rng = np.random.default_rng(d)
    tastes = (np.arange(d) % 3 == rng.integers(3, size=(2000, 1))) * 0.8 + 0.1
    points = rng.binomial(n_levels - 1, tastes).astype(float)
    assert not warns(points, kmeans(points, 3))


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_trees_of_noise_are_weak(method):
    points = np.random.default_rng(0).normal(size=(400, 2))
    assert warns(points, fcluster(linkage(points, method), 4, "maxclust") - 1)


@pytest.mark.parametrize(
    ("n", "d", "k", "spread"),
    [(50, 8, 4, 4), (600, 1, 3, 40), (600, 30, 2, 1), (3000, 2, 200, 200), (600, 384, 5, 1)],
)
def test_separate_blobs_are_natural_until_they_are_cut_in_pieces(n, d, k, spread):
    points, _ = planted(n, d, k, spread)
    assert verdict(points, fit_with(KMEANS, points, k).labels) == "natural"
    assert verdict(points, kmeans(points, 3 * k)) != "natural"


@pytest.mark.parametrize("shape", [(20_000, 384, 60, 0.3), (60_000, 4, 3000, 60)])
def test_many_blobs_are_natural(shape):
    assert verdict(*planted(*shape)) == "natural"


def test_labels_that_ignore_the_blobs_are_weak():
    points, labels = planted(600, 3, 3, 10)
    assert warns(points, np.random.default_rng(0).permutation(labels))


def test_rings_are_natural():
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    angles, radii = rng.uniform(0, 2 * np.pi, 600), 1 + labels + rng.normal(0, 0.07, 600)
    assert verdict(np.c_[radii * np.cos(angles), radii * np.sin(angles)], labels) == "natural"


@pytest.mark.parametrize(
    ("n", "n_far", "found"),
    [
        (167, 1, "arbitrary"),
        (167, 3, "arbitrary"),
        (100_000, 5, "arbitrary"),
        (3000, 60, "natural"),
    ],
)
def test_a_small_far_group_is_natural_and_outliers_are_not(n, n_far, found):
    points = np.random.default_rng(0).normal(size=(n, 2))
    points[:n_far] += 100
    assert verdict(points, np.arange(n) < n_far) == found


@pytest.mark.parametrize("d", [1, 2, 3])
def test_islands_that_dbscan_finds_in_noise_are_arbitrary(d):
    points = np.random.default_rng(d).random((1500, d))
    eps = np.median(np.sort(cdist(points, points))[:, 7])
    found = fit_with(DBSCAN, points, 0, eps=float(eps) * 0.95, min_points=8)
    assert found.k > 2
    assert warns(points, found.labels)


@pytest.mark.parametrize(
    ("rows", "labels", "weak"),
    [
        (np.array([0, 1, 2, 10, 11, 12]) + 1_700_000_000, [0, 0, 0, 1, 1, 1], False),
        (
            np.reshape([2, 5, 3, 4, 4, 6, 8, 3, 9, 2, 10, 5, 6, 10, 7, 8, 8, 9], (9, 2)),
            np.arange(9) // 3,
            False,
        ),
        ([0, 1, 10, 11, -50, 60], [0, 0, 1, 1, -1, -1], False),
        ([2, 2, 2, 7, 7, 7], [0, 0, 0, 1, 1, 1], False),
        ([0, 1, 2, 3], [0, 0, 1, 1], True),
        ([0.1] * 40, np.arange(40) % 2, True),
        ([1, 2], [0, 1], True),
        ([1, 2], [-1, -1], True),
        ([1], [0], True),
    ],
)
def test_tiny_inputs(rows, labels, weak):
    assert warns(rows, labels) == weak


@pytest.mark.parametrize("spread", [0, 6])
@pytest.mark.parametrize("kind", ["cosine", "precomputed", "gower"])
def test_other_distances(kind, spread):
    points = np.random.default_rng(0).normal(size=(600, 3)) + spread * np.eye(3)[np.arange(600) % 3]
    labels = kmeans(points, 3)
    if kind == "cosine":
        space = Space(points / np.linalg.norm(points, axis=1, keepdims=True), COSINE)
    elif kind == "precomputed":
        space = given_distances(cdist(points, points, "cityblock"))
    else:
        points[::9, 0] = np.nan
        space = Space(points, GOWER, np.array([[1.0, 1, 1], [0, 0, 0]]))
    assert warns(space, labels) == (spread == 0)


@pytest.mark.parametrize("loyalty", [0, 0.8])
def test_categories_count_when_they_go_together(loyalty):
    rng = np.random.default_rng(0)
    loyal = rng.random((300, 6)) < loyalty
    points = np.where(loyal, np.arange(300)[:, None] % 3, rng.integers(3, size=(300, 6))) * 1.0
    space = Space(points, GOWER, np.ones((2, 6)))
    assert warns(space, points[:, 0]) == (loyalty == 0)
    hopkins = assess(space, points[:, 0]).measures[0]
    assert hopkins.value is None
    assert hopkins.note


def test_hopkins_is_a_half_for_noise_and_near_one_for_blobs():
    points, labels = planted(5000, 2, 4, 30)
    clustered = assess(points, labels).measures[0]
    uniform = assess(np.random.default_rng(1).random((5000, 2)), labels).measures[0]
    assert clustered.value > 0.95
    assert (uniform.value, uniform.sample_size) == (pytest.approx(0.5, abs=0.06), 2000)
