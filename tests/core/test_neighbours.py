import numpy as np
import pytest

from dbcluster.core.geometry.neighbours.kdtree import build_index, build_tree, prune_tree
from dbcluster.core.geometry.neighbours.nearest import kth_nearest, nearest_rows
from dbcluster.core.geometry.neighbours.reduced_distance import to_distances, to_rdist
from dbcluster.core.geometry.space import COSINE, EUCLIDEAN, HAVERSINE, MANHATTAN, Space
from tests.core.neighbour_cases import every_route, make_space, plain_distances
from tests.core.support import with_threads


def last_nearest(distances):
    return distances.shape[1] - 1 - distances[:, ::-1].argmin(axis=1)


@every_route
@pytest.mark.parametrize("n_rows", [1, 2, 1500])
def test_nearest_rows_agree_with_a_plain_search(metric, n_columns, n_rows):
    whole = make_space(metric, n_rows + 200, n_columns)
    space, queries = whole.take(np.arange(n_rows)), whole.points[n_rows:]
    expected = plain_distances(space, queries)
    rows, distances = nearest_rows(space, queries)
    assert np.array_equal(rows, last_nearest(expected))
    np.testing.assert_allclose(distances, expected.min(axis=1), atol=1e-12)


@every_route
@pytest.mark.parametrize("k", [2, 7, 600])
def test_kth_nearest_agrees_with_sorting(metric, n_columns, k):
    space = make_space(metric, 600, n_columns)
    queries = space.points[:50]
    _, distances = kth_nearest(build_index(space), queries, k)
    expected = np.sort(plain_distances(space, queries), axis=1)[:, k - 1]
    np.testing.assert_allclose(distances, expected, atol=1e-12)


@pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(20, 2), (5000, 2), (3000, 5), (3000, 30)])
@pytest.mark.parametrize("offset", [0, 1_700_000_000])
def test_a_tie_goes_to_the_later_row(metric, n_rows, n_columns, offset):
    rng = np.random.default_rng(0)
    space = Space(rng.integers(3, size=(n_rows, n_columns)) * 1.0, metric)
    queries = rng.integers(5, size=(100, n_columns)) / 2
    rows, _ = nearest_rows(Space(space.points + offset, metric), queries + offset)
    assert np.array_equal(rows, last_nearest(plain_distances(space, queries)))


@pytest.mark.parametrize("n_columns", [3, 7, 14])
def test_tree_and_brute_force_round_alike(n_columns):
    rng = np.random.default_rng(0)
    points = rng.integers(3, size=(2300, n_columns)) * 0.1
    space, queries = Space(points[300:]), points[:300] + 0.05
    by_tree = kth_nearest(build_tree(space), queries, 1)
    assert np.array_equal(by_tree, kth_nearest(space, queries, 1))


@pytest.mark.parametrize("scale", [1e-30, 1e-21, 1, 1e14, 1e40])
def test_differences_too_fine_for_float32_are_seen(scale):
    rng = np.random.default_rng(0)
    sides = rng.choice([-1.0, 1.0], size=(700, 1))
    points = scale * (sides + 1e-5 * rng.normal(size=(700, 32)))
    space, queries = Space(points[100:]), points[:100]
    rows, _ = nearest_rows(space, queries)
    assert np.array_equal(rows, last_nearest(plain_distances(space, queries)))


def test_a_pruned_tree_finds_only_the_kept_rows():
    space = make_space("euclidean", 3000, 2)
    is_kept = (space.points[:, 0] > np.median(space.points[:, 0])) | (np.arange(3000) % 90 == 0)
    tree = build_tree(space)
    rows, _ = kth_nearest(prune_tree(tree, is_kept[tree.rows]), space.points[:300], 1)
    expected = last_nearest(plain_distances(space.take(is_kept), space.points[:300]))
    assert np.array_equal(rows, np.flatnonzero(is_kept)[expected])


def test_values_of_every_size_make_a_deep_tree_that_works():
    points = 2.0 ** np.arange(-400, 400, 0.25)[:, None]
    rows, _ = nearest_rows(Space(points), points * 1.01)
    assert np.array_equal(rows, np.arange(len(points)))


def test_many_copies():
    rows, distances = nearest_rows(Space(np.zeros((200_000, 2))), np.full((20_000, 2), [3.0, 4.0]))
    assert set(rows) == {199_999}
    assert set(distances) == {5.0}


def test_no_queries_and_no_rows():
    none, some = np.empty((0, 2)), np.ones((3, 2))
    assert len(nearest_rows(Space(some), none)[0]) == 0
    rows, distances = nearest_rows(Space(none), some)
    assert set(rows) == {-1}
    assert set(distances) == {np.inf}


def test_thread_count_changes_nothing():
    space = make_space("euclidean", 6000, 2, on_grid=True)
    one, five = (with_threads(n, lambda: nearest_rows(space, space.points + 0.5)) for n in (1, 5))
    assert np.array_equal(one, five)


@pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN, COSINE, HAVERSINE])
@pytest.mark.parametrize("distance", [1e-9, 0.1, 3**0.5, 111.2])
def test_a_radius_becomes_the_last_reduced_distance_within_it(metric, distance):
    rdist = to_rdist(metric, distance)
    within, beyond = to_distances(metric, np.array([rdist, np.nextafter(rdist, np.inf)]))
    assert within <= distance < beyond
