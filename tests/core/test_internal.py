import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.progress import silent
from dbcluster.core.evaluation import distance_sums, silhouette_sample
from dbcluster.core.evaluation.internal_measures import measure_internal
from dbcluster.core.geometry.space import (
    EARTH_RADIUS_METRES,
    GOWER,
    METRICS,
    Space,
    given_distances,
)
from dbcluster.options import Options
from tests.core.support import as_space, with_threads

COMPARISONS = {"silhouette", "dunn", "calinski_harabasz", "davies_bouldin"}


def measure(rows, labels, options=None, **fitted):
    clustering = Clustering(np.array(labels, dtype=np.int32), **fitted)
    result = measure_internal(as_space(rows), clustering, options or Options(), silent)
    return result, {found.name: found for found in result.measures}


def blobs(n, d, k, spread=2.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % k)
    return rng.normal(0, spread, (k, d))[labels] + rng.normal(size=(n, d)), labels


def space_and_matrix(name, points):
    if name == "precomputed":
        return given_distances(cdist(points, points)), cdist(points, points)
    if name == "gower":
        points = (points - points.min(axis=0)) / np.ptp(points, axis=0)
        points[:, 0] = np.round(points[:, 0] * 3)
        points[::7, 1] = np.nan
        table = np.array([np.arange(points.shape[1]) + 1.0, np.arange(points.shape[1]) == 0])
        gaps = np.abs(points[:, None] - points)
        gaps[..., 0] = gaps[..., 0] > 0
        matrix = np.nan_to_num(gaps) @ table[0] / (~np.isnan(gaps) @ table[0])
        return Space(points, GOWER, table), matrix
    if name in ("cosine", "haversine"):
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
    chords = cdist(points, points, "cityblock" if name == "manhattan" else "euclidean")
    if name == "haversine":
        return Space(points, METRICS[name]), 2 * EARTH_RADIUS_METRES * np.arcsin(chords / 2)
    return Space(points, METRICS[name]), chords**2 / 2 if name == "cosine" else chords


def test_worked_example():
    rows = [(2, 5), (3, 4), (4, 6), (8, 3), (9, 2), (10, 5), (6, 10), (7, 8), (8, 9)]
    result, found = measure(rows, np.repeat([0, 1, 2], 3))
    expected = {
        "silhouette": 0.614855, "dunn": 1.140175, "wss": 14.666667, "tss": 121.555556,
        "bss": 106.888889, "calinski_harabasz": 21.863636, "davies_bouldin": 0.424620,
    }  # fmt: skip
    assert {name: found[name].value for name in expected} == pytest.approx(expected, abs=1e-6)
    assert result.silhouettes[0] == pytest.approx(0.718417, abs=1e-6)
    assert found["wss"].per_cluster == pytest.approx([4, 20 / 3, 4])
    assert found["bcv"].value == pytest.approx(pdist([(3, 5), (9, 10 / 3), (7, 9)]).sum())


def test_noise_is_left_out():
    result, found = measure([0, 1, 10, 11, -50, 60], [0, 0, 1, 1, -1, -1])
    assert found["silhouette"].value == pytest.approx(0.899749, abs=1e-6)
    assert (found["noise_share"].value, found["tss"].value) == pytest.approx((1 / 3, 101))
    assert np.isnan([result.distances[4:], result.silhouettes[4:]]).all()


def test_a_lone_row_scores_zero():
    result, _ = measure([0, 2, 10], [0, 0, 1])
    assert result.silhouettes == pytest.approx([0.8, 0.75, 0])
    assert result.medoids.tolist() == [0, 2]


@pytest.mark.parametrize("d", [1, 20])
def test_an_offset_changes_nothing(d):
    points, labels = blobs(300, d, 3)
    points = np.round(points * 8)
    plain, shifted = measure(points, labels)[1], measure(points + 1_700_000_000, labels)[1]
    for name, found in plain.items():
        assert shifted[name].value == pytest.approx(found.value, rel=1e-11)


def test_tight_clusters_far_apart_keep_their_digits():
    points, labels = blobs(200, 12, 4, spread=1e8)
    matrix, same = cdist(points, points), labels[:, None] == labels
    dunn = matrix[~same].min() / matrix[same].max()
    assert measure(points, labels)[1]["dunn"].value == pytest.approx(dunn, rel=1e-9)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(("d", "k"), [(3, 4), (9, 150)])
@pytest.mark.parametrize("most_sums", [1, 2**23])
def test_pairwise_measures_match_the_matrix(name, d, k, most_sums, monkeypatch):
    monkeypatch.setattr(distance_sums, "_TILE", 64)
    monkeypatch.setattr(distance_sums, "_MOST_SUMS", most_sums)
    points, labels = blobs(290, d, k)
    space, matrix = space_and_matrix(name, points)
    result, found = measure(space, labels)
    expected = metrics.silhouette_samples(matrix, labels, metric="precomputed")
    assert result.silhouettes == pytest.approx(expected, abs=1e-10)
    assert found["silhouette"].per_cluster[1] == pytest.approx(expected[labels == 1].mean())
    same = labels[:, None] == labels
    gaps = [matrix[labels == c][:, labels != c].min() for c in range(k)]
    assert found["dunn"].per_cluster == pytest.approx(gaps / matrix[same].max())
    if not space.has_coordinates:
        least = [(matrix * same).sum(axis=1)[labels == c].min() for c in range(k)]
        assert (matrix * same).sum(axis=1)[result.medoids] == pytest.approx(least)
        assert result.distances == pytest.approx(matrix[np.arange(290), result.medoids[labels]])


@pytest.mark.parametrize(("d", "k"), [(1, 2), (5, 7), (40, 300)])
def test_sums_of_squares_match_scikit_learn_and_their_pairwise_form(d, k):
    points, labels = blobs(700, d, k)
    result, found = measure(points, labels)
    means = np.array([points[labels == c].mean(axis=0) for c in range(k)])
    assert result.distances == pytest.approx(np.linalg.norm(points - means[labels], axis=1))
    assert found["bcv"].value == pytest.approx(pdist(means).sum())
    for name in ("calinski_harabasz", "davies_bouldin"):
        assert found[name].value == pytest.approx(getattr(metrics, f"{name}_score")(points, labels))
    pairwise = measure(given_distances(cdist(points, points)), labels)[1]
    for name in ("wss", "bss", "tss", "calinski_harabasz"):
        assert pairwise[name].value == pytest.approx(found[name].value)


def test_wss_is_about_kmeans_centres_but_not_about_medoids():
    rows, labels, centres = [0, 2, 3, 10], [0, 0, 0, 1], np.array([[0.0], [10.0]])
    found = measure(rows, labels, centres=centres)[1]
    assert [found[name].value for name in ("wss", "bss", "bcv")] == pytest.approx([13, 43.75, 10])
    result, found = measure(rows, labels, centres=centres, medoids=np.array([0, 3]))
    assert found["wss"].value == pytest.approx(14 / 3)
    assert result.distances.tolist() == [0, 2, 3, 0]


def test_spherical_centres_are_unit_vectors_even_where_rows_cancel():
    points = np.array([[1.0, 0], [-1, 0], [0, 1], [1, 0]])
    result, _ = measure(Space(points, METRICS["cosine"]), [0, 0, 1, 1])
    assert result.centres == pytest.approx(np.array([[1, 0], [0.5**0.5, 0.5**0.5]]))
    assert result.distances == pytest.approx([0, 2, 1 - 0.5**0.5, 1 - 0.5**0.5])


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("rows", "labels", "undefined"),
    [
        ([1, 2], [-1, -1], {*COMPARISONS, "bcv_wcv_ratio", "wss", "bss", "tss", "bcv"}),
        ([5], [0], {*COMPARISONS, "bcv_wcv_ratio"}),
        ([0, 2, 10], [0, 0, 0], {*COMPARISONS, "bcv_wcv_ratio"}),
        ([0, 2, 10], [0, 1, 2], {*COMPARISONS, "bcv_wcv_ratio"}),
        ([0.1] * 4, [0, 0, 1, 1], {*COMPARISONS, "bcv_wcv_ratio"}),
        ([0.1] * 3 + [0.7] * 3, [0, 0, 0, 1, 1, 1], {"bcv_wcv_ratio", "dunn", "calinski_harabasz"}),
        ([-1, 0, 1, -2, 0, 2], [0, 0, 0, 1, 1, 1], {"davies_bouldin"}),
    ],
)
def test_undefined_measures_have_a_note(rows, labels, undefined, given):
    space = given_distances(np.abs(np.subtract.outer(rows, rows), dtype=float)) if given else rows
    found = measure(space, labels)[1]
    assert len(found) == 10
    assert {name for name in found if found[name].value is None} == undefined
    assert all(found[name].note for name in undefined)


def test_a_sample_holds_small_clusters_and_keeps_the_mean():
    points, labels = blobs(24_000, 3, 3)
    labels[:3], labels[3], labels[4:200] = 3, 4, -1
    points[:3] += 40
    result, found = measure(points, labels)
    exact = measure(points, labels, Options(silhouette="exact"))[1]
    assert exact["silhouette"].sample_size is None
    assert found["silhouette"].sample_size == np.isfinite(result.silhouettes).sum() < 12_000
    assert found["silhouette"].value == pytest.approx(exact["silhouette"].value, abs=0.01)
    assert found["silhouette"].per_cluster == pytest.approx(
        exact["silhouette"].per_cluster, abs=0.03
    )
    assert found["dunn"].value >= exact["dunn"].value
    assert found["wss"].sample_size is None


@pytest.mark.parametrize("k", [5, 400])
def test_sampled_pairwise_sums_of_squares_estimate_the_exact_ones(k, monkeypatch):
    points, labels = blobs(3000, 4, k)
    exact = measure(points, labels)[1]
    monkeypatch.setattr(silhouette_sample, "EXACT_ROWS", 100)
    monkeypatch.setattr(silhouette_sample, "_affordable_rows", lambda space, k: (600, 1500))
    found = measure(given_distances(cdist(points, points)), labels)[1]
    for name in ("wss", "tss", "silhouette"):
        assert found[name].sample_size < 1000
        assert found[name].value == pytest.approx(exact[name].value, rel=0.06, abs=0.04)
    assert np.isfinite(found["silhouette"].per_cluster).all()


@pytest.mark.parametrize(("width", "is_exact"), [(8, True), (1536, False)])
def test_the_default_silhouette_is_exact_where_that_is_cheap(width, is_exact):
    labels = (np.arange(5000) % 3).astype(np.int32)
    drawn = silhouette_sample.draw_sample(Space(np.zeros((5000, width))), [labels], Options())
    assert drawn.is_whole == is_exact


def test_any_thread_count_gives_the_same_bits():
    points, labels = blobs(2500, 300, 6)
    results = []
    for count in (1, 3):
        result, found = with_threads(count, lambda: measure(points, labels))
        results.append((result.silhouettes.tolist(), [m.value for m in found.values()]))
    assert results[0] == results[1]
