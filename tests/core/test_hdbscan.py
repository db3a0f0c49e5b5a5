import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score

from dbcluster.algorithms import HDBSCAN
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.arrays import NOISE
from dbcluster.core.geometry.space import Space
from dbcluster.errors import UnreachableKError
from tests.core.neighbour_cases import every_route, make_space, mutual_reachability, plain_distances
from tests.core.support import fit_with, peak_bytes, with_threads


def fit(rows, k=0, **options):
    return fit_with(HDBSCAN, rows, k, **options)


def uneven_blobs(seed, n_rows=400):
    """Of random number, width and dimension, over background noise."""
    rng = np.random.default_rng(seed)
    k, n_columns = rng.integers(2, 7), rng.integers(1, 6)
    truth = rng.integers(k, size=n_rows)
    noise = rng.normal(size=(n_rows, n_columns)) * rng.uniform(0.3, 1.5, (k, 1))[truth]
    points = rng.uniform(-12, 12, (k, n_columns))[truth] + noise
    points[: n_rows // 10] = rng.uniform(-15, 15, (n_rows // 10, n_columns))
    return Space(points)


def scikit_learn(matrix, min_size, min_points):
    return cluster.HDBSCAN(min_size, min_points, metric="precomputed", copy=True).fit(matrix)


def assert_same_clusters(labels, expected):
    assert np.array_equal(labels == NOISE, expected == NOISE)
    assert adjusted_rand_score(labels, expected) == 1


def by_definition(matrix, min_size):
    """Campello et al.'s hierarchy and choice, by removing each length of link in turn."""

    def best_within(rows, birth):
        stability, left = 0.0, rows
        for height in np.unique(matrix[np.ix_(rows, rows)])[::-1]:
            parts = connected_components(matrix[np.ix_(left, left)] < height)[1]
            large = [left[parts == part] for part in np.flatnonzero(np.bincount(parts) >= min_size)]
            staying = large[0] if len(large) == 1 else []
            stability += (len(left) - len(staying)) * (1 / height - 1 / birth)
            if len(large) != 1:
                break
            left = staying
        below = [best_within(part, height) for part in large]
        total = sum(each for each, _ in below)
        if stability >= total and birth < np.inf:
            return stability, [rows]
        return total, [part for _, parts in below for part in parts]

    labels = np.full(len(matrix), NOISE)
    for label, rows in enumerate(best_within(np.arange(len(matrix)), np.inf)[1]):
        labels[rows] = label
    return labels


@pytest.mark.parametrize("seed", range(20))
def test_is_scikit_learns_exactly_where_no_links_tie(seed):
    space, min_size, min_points = uneven_blobs(seed), 5 + seed, 1 + seed % 2
    result = fit(space, min_cluster_size=min_size, min_points=min_points)
    oracle = scikit_learn(plain_distances(space, space.points), min_size, min_points)
    assert_same_clusters(result.labels, oracle.labels_)
    np.testing.assert_allclose(result.probabilities, oracle.probabilities_, atol=1e-9)


def test_differs_from_scikit_learn_only_by_how_ties_fall():
    """A row's links tie at its core distance, and scikit-learn undoes them in some order."""
    agreements = []
    for seed in range(20):
        space, min_size, min_points = uneven_blobs(seed), 15 + seed, 3 + seed % 10
        result = fit(space, min_cluster_size=min_size, min_points=min_points)
        oracle = scikit_learn(plain_distances(space, space.points), min_size, min_points)
        agreements.append(adjusted_rand_score(result.labels, oracle.labels_))
    assert min(agreements) > 0.95
    assert np.mean(agreements) > 0.99


@pytest.mark.parametrize("seed", range(6))
def test_follows_the_definition_where_links_tie(seed):
    space, min_size, min_points = uneven_blobs(seed, 45), 3 + seed % 3, 3 + seed // 2
    expected = by_definition(mutual_reachability(space, min_points), min_size)
    assert expected.max() > 0
    result = fit(space, min_cluster_size=min_size, min_points=min_points)
    assert_same_clusters(result.labels, expected)


@every_route
def test_every_distance_agrees_with_scikit_learn_and_with_scoring(metric, n_columns):
    space = make_space(metric, 600, n_columns)
    result = fit(space, min_cluster_size=30, min_points=6)
    oracle = scikit_learn(np.maximum(plain_distances(space, space.points), 0), 30, 6)
    assert result.k > 1
    assert adjusted_rand_score(result.labels, oracle.labels_) > 0.97
    for fitted in (result, fit(space, 4)):
        labels, probabilities = fitted.labeller.label_with_probabilities(space)
        assert np.array_equal(labels, fitted.labels)
        np.testing.assert_allclose(probabilities, fitted.probabilities)


@pytest.mark.parametrize("on_grid", [False, True])
def test_neither_row_order_nor_thread_count_matters(on_grid):
    space = make_space("euclidean", 2000, 2, on_grid=on_grid)
    order = np.random.default_rng(0).permutation(2000)
    one = with_threads(1, lambda: fit(space))
    five = with_threads(5, lambda: fit(space.take(order)))
    assert_same_clusters(one.labels[order], five.labels)
    assert np.array_equal(one.probabilities[order], five.probabilities)


def test_a_new_row_is_weaker_the_farther_out_and_at_last_noise():
    points = np.random.default_rng(0).normal(size=(600, 2)) + [[0, 0], [12, 0]] * 300
    result = fit(points)
    new = Space(np.array([[0, 0], [0, 2], [0, 5], [0, 50.0]]))
    labels, strengths = result.labeller.label_with_probabilities(new)
    assert labels.tolist() == [result.labels[0]] * 3 + [NOISE]
    assert (np.diff(strengths) < 0).all()
    assert strengths[-1] == 0


def test_a_column_of_counts_makes_no_stripes():
    i = np.arange(1, 601)
    points = np.column_stack([3 + 15 * (i % 2) + i % 5, 100 + 300 * (i % 2) + i % 61])
    assert_same_clusters(fit(points / points.std(axis=0)).labels, i % 2)


@pytest.mark.parametrize("values", [[2, 7], [1, 2, 3, 4, 5], [0, 1, 5, 90]])
def test_piles_of_copies_are_the_clusters(values):
    result = fit(np.repeat(values, 40))
    assert_same_clusters(result.labels, np.repeat(values, 40))
    assert set(result.probabilities) == {1}


@pytest.mark.parametrize("rows", [[1], [1, 2], [1] * 50, range(50)])
def test_rows_that_never_split_are_noise_with_a_remedy(rows):
    result = fit(rows)
    assert set(result.labels) == {NOISE}
    assert "give k" in result.cautions[0].message


@pytest.mark.parametrize(
    ("points", "truth"),
    [
        datasets.make_moons(500, noise=0.07, random_state=0),
        datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=0),
        datasets.make_blobs([900, 60, 200], cluster_std=[1, 0.2, 0.6], random_state=1),
    ],
)
def test_k_parts_follow_shapes_and_take_in_outliers(points, truth):
    strays = np.array([[40, 40], [-900, 3], [1e6, 1e6]])
    result = fit(np.vstack([points, strays]), truth.max() + 1)
    assert result.labels.min() == 0
    assert adjusted_rand_score(truth, result.labels[:-3]) > 0.98


@pytest.mark.parametrize("seed", range(10))
def test_k_parts_are_sizeable_and_keep_copies_together(seed):
    points, k = uneven_blobs(seed).points.round(1).repeat(2, axis=0), 1 + seed % 8
    result = fit(points, k, min_cluster_size=12)
    assert result.k == k
    assert result.sizes.min() >= 12
    assert np.array_equal(result.labels[::2], result.labels[1::2])


def test_a_k_that_the_rows_cannot_give_is_refused():
    with pytest.raises(UnreachableKError, match="only 3 dense parts"):
        fit(np.repeat([0, 5, 9], 40), 4)
    with pytest.raises(UnreachableKError, match="of 300 or more rows"):
        fit(uneven_blobs(0), 2, min_cluster_size=300)


@pytest.mark.parametrize("k", [0, 5])
@pytest.mark.parametrize("shape", [(100_000, 2), (3000, 100)])
def test_the_memory_estimate_is_close_above_the_peak(shape, k):
    space = make_space("euclidean", *shape)
    peak = with_threads(1, lambda: peak_bytes(lambda: fit(space, k)))
    assert peak <= with_threads(1, lambda: HDBSCAN.memory(Problem(space), k)) <= 3 * peak
