"""k-means that chooses its own start."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from dbcluster.algorithms import KMEANS
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.algorithms.kmeans.hartigan import hartigan_means
from dbcluster.core.algorithms.kmeans.quick_kmeans import quick_kmeans
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import COSINE, HAVERSINE, Space
from tests.core.kmeans_cases import assert_consistent, directions, fit, line, nearest, wss
from tests.core.support import planted, with_threads

INITS = ["auto", "kmeans++", "random"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("per_cluster", [40, 1500])
def test_finds_every_cluster_of_a_grid(per_cluster, seed):
    truth = np.arange(49 * per_cluster) % 49
    noise = np.random.default_rng(seed).normal(size=(len(truth), 2))
    points = 7.0 * np.column_stack(np.divmod(truth, 7)) + noise
    assert adjusted_rand_score(truth, fit(points, 49, seed=seed).labels) > 0.99


@pytest.mark.parametrize("shape", [(50_000, 16, 32, 2), (9000, 200, 30, 0.5), (8000, 8, 150, 10)])
def test_finds_planted_clusters(shape):
    points, truth = planted(*shape)
    assert adjusted_rand_score(truth, fit(points, shape[2]).labels) > 0.995


@pytest.mark.parametrize("seed", range(5))
def test_the_sample_keeps_a_handful_of_far_rows(seed):
    points = planted(200_000, 2, 3, 20)[0]
    points[70_000:70_003] += 5000
    labels = fit(points, 4, seed=seed).labels
    assert np.flatnonzero(labels == labels[70_000]).tolist() == [70_000, 70_001, 70_002]


@pytest.mark.parametrize("seed", range(3))
def test_hartigans_passes_beat_as_many_of_lloyds_on_wide_rows(seed):
    points = planted(2000, 300, 20, 0.3, seed)[0] + 1e9
    rng = np.random.default_rng(seed)
    start = rng.choice(len(points), 20, replace=False)
    means = hartigan_means(points, points[start], rng, silent)
    error = ((points - means[nearest(points, means)]) ** 2).sum()
    assert error < 0.998 * wss(points, fit(points, 20, start, max_iter=10))


@pytest.mark.parametrize("far", [1e4, 1e15, 1e100])
def test_a_far_outlier_does_not_blur_wide_rows(far):
    points = np.vstack([planted(600, 40, 3, 5)[0], np.full((1, 40), far)])
    assert sorted(fit(points, 4).sizes) == [1, 200, 200, 200]


def test_costly_passes_end_early_and_lose_little():
    points = np.random.default_rng(0).normal(size=(18_000, 256)) / np.sqrt(np.arange(1, 257))
    one, three = (with_threads(count, lambda: fit(points, 60)) for count in (1, 3))
    np.testing.assert_array_equal(one.centres, three.centres)
    assert_consistent(points, one, 60)
    assert one.converged
    assert wss(points, one) < 1.005 * KMeans(60, random_state=0).fit(points).inertia_
    endless = fit(points, 60, tol=0)
    assert endless.iterations[-1].moved == 0
    assert len(one.iterations) < len(endless.iterations) / 3


@pytest.mark.parametrize("seed", range(3))
def test_finds_faint_groups_among_many_columns(seed):
    points, truth = planted(20_000, 512, 50, 0.166, seed)
    assert adjusted_rand_score(truth, fit(points, 50, seed=seed).labels) > 0.5


def test_cosine_groups_by_direction():
    points, truth = planted(2000, 20, 8, 3)
    result = fit(directions(points), 8, metric=COSINE)
    assert adjusted_rand_score(truth, result.labels) == 1
    np.testing.assert_allclose(np.linalg.norm(result.centres, axis=1), 1)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_works_where_mean_directions_are_short(seed):
    points, truth = planted(8000, 128, 40, 0.7, seed)
    result = fit(directions(points), 40, metric=COSINE, seed=seed)
    assert adjusted_rand_score(truth, result.labels) > 0.995


def test_haversine_parts_places_metres_apart_and_joins_them_across_the_date_line():
    lon = np.radians([179.99995, -179.99995, 179.999, 179.9991, 0, 0.0001])
    points = np.column_stack([np.cos(lon), np.sin(lon), np.zeros(6)])
    assert adjusted_rand_score([0, 0, 1, 1, 2, 2], fit(points, 3, metric=HAVERSINE).labels) == 1


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("n_rows", [100, 150_000])
def test_nearly_all_rows_the_same(init, n_rows):
    points = np.zeros((n_rows, 2))
    points[-5:, 0] = [1, 2, 3, 4, 1e-9]
    result = fit(points, 6, init=init)
    assert_consistent(points, result, 6)
    assert wss(points, result) < 1e-25


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("k", [1, 5, 26, 27])
def test_many_duplicates(init, k):
    points = np.random.default_rng(0).integers(3, size=(20_000, 3)) / 10
    assert_consistent(points, fit(points, k, init=init), k)


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("shape", [(140_000, 3, 6, 1), (6000, 100, 140, 0.5)])
def test_any_thread_count_gives_the_same_bits(init, shape):
    work = partial(fit, planted(*shape)[0], shape[2], init=init, max_iter=10)
    results = [with_threads(count, work) for count in (1, 3)]
    np.testing.assert_array_equal(results[0].labels, results[1].labels)
    np.testing.assert_array_equal(results[0].centres, results[1].centres)
    assert results[0].iterations == results[1].iterations


def test_a_tied_square_is_cut_the_same_way_by_any_thread_count():
    work = partial(fit, np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), 2)
    assert len({tuple(with_threads(count, work).labels) for count in (1, 2, 5)}) == 1


def test_more_restarts_never_do_worse():
    points = planted(600, 2, 12, 20)[0]
    errors = [wss(points, fit(points, 12, init="random", restarts=n)) for n in (1, 3, 10, 30)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0]


def test_a_given_start_is_one_plain_run_unless_there_are_restarts():
    points = line([0, 1, 10, 11, 20, 21])
    assert wss(points, fit(points, 3, [0, 1, 2])) == 101
    assert wss(points, fit(points, 3, [0, 1, 2], restarts=2)) == 1.5
    assert fit(points, 3, [4, 0, 2], restarts=5).labels.tolist() == [1, 1, 2, 2, 0, 0]


def test_progress_rises_to_one():
    shares = []
    fit(planted(30_000, 2, 5, 2)[0], 5, progress=shares.append, restarts=2)
    assert shares == sorted(shares)
    assert shares[0] >= 0
    assert shares[-1] == 1


@pytest.mark.parametrize(
    "options", [{}, {"init": "kmeans++"}, {"init": "random"}, {"start": [0, 0, 0, 1]}]
)
def test_a_mapped_file_is_fitted_without_a_copy(options, tmp_path):
    points = planted(400_000, 8, 4, 3)[0]
    expected = fit(points, 4, **options)
    mapped = np.memmap(tmp_path / "points", float, "w+", shape=points.shape)
    mapped[:] = points
    tracemalloc.start()
    result = with_threads(2, lambda: fit(mapped, 4, **options))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(result.labels, expected.labels)
    assert peak < min(KMEANS.memory(Problem(Space(points)), 4), points.nbytes / 3)


@pytest.mark.parametrize("seed", range(10))
def test_two_centres_do_not_settle_for_cutting_a_noise_column(seed):
    rng = np.random.default_rng(seed)
    is_far = np.arange(240) < 40
    points = np.column_stack([rng.normal(size=240), rng.normal(30 * is_far)])
    labels = fit(points / points.std(axis=0), 2, seed=seed).labels
    assert ((labels == labels[0]) == is_far).all()


@pytest.mark.parametrize(("k", "n_columns"), [(3, 2), (6, 10)])
def test_plain_fits_count_a_weight_as_copies(k, n_columns):
    rng = np.random.default_rng(k)
    planted = np.arange(120) % k
    points = 30 * rng.normal(size=(k, n_columns))[planted] + rng.normal(size=(120, n_columns))
    copies = rng.integers(1, 6, 120)
    clusters = [points[planted == j].repeat(copies[planted == j], axis=0) for j in range(k)]
    fit = quick_kmeans(points, k, 10, rng, copies.astype(float))
    assert fit.wss == pytest.approx(sum(len(c) * c.var(axis=0).sum() for c in clusters), rel=1e-4)
    means = np.array([cluster.mean(axis=0) for cluster in clusters])
    assert fit.centres[fit.labels[:k]] == pytest.approx(means, abs=1e-3)
