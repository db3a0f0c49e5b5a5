import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.neighbours.spanning_tree import spanning_tree
from dbcluster.core.geometry.space import Space
from dbcluster.errors import InputError
from tests.core.neighbour_cases import every_route, make_space, mutual_reachability, plain_distances
from tests.core.support import with_threads


def assert_spans(first_rows, second_rows, n_rows):
    assert len(first_rows) == n_rows - 1
    edges = coo_array((np.ones(n_rows - 1), (first_rows, second_rows)), shape=(n_rows, n_rows))
    assert connected_components(edges, directed=False)[0] == 1


@every_route
@pytest.mark.parametrize("on_grid", [False, True])
def test_lengths_are_scipys_single_linkage_heights(metric, n_columns, on_grid):
    n_rows = 2200 if n_columns <= 3 else 600  # enough for Boruvka, and for two blocks of Prim
    space = make_space(metric, n_rows, n_columns, on_grid=on_grid)
    first_rows, second_rows, lengths = spanning_tree(space, silent)
    matrix = plain_distances(space, space.points)
    assert_spans(first_rows, second_rows, n_rows)
    np.testing.assert_allclose(lengths, matrix[first_rows, second_rows], atol=1e-12)
    heights = linkage(squareform(matrix, checks=False), "single")[:, 2]
    np.testing.assert_allclose(lengths, heights, atol=1e-12)


@every_route
@pytest.mark.parametrize(("on_grid", "min_points"), [(False, 5), (True, 12), (False, 70)])
def test_mutual_reachability_agrees_with_the_whole_matrix(metric, n_columns, on_grid, min_points):
    n_rows = 2200 if n_columns <= 3 else 600
    space = make_space(metric, n_rows, n_columns, on_grid=on_grid)
    first_rows, second_rows, lengths = spanning_tree(space, silent, min_points)
    matrix = mutual_reachability(space, min_points)
    assert_spans(first_rows, second_rows, n_rows)
    np.testing.assert_allclose(lengths, matrix[first_rows, second_rows], atol=1e-12)
    heights = linkage(squareform(matrix, checks=False), "single")[:, 2]
    np.testing.assert_allclose(lengths, heights, atol=1e-12)


def test_boruvka_over_more_columns():
    space = make_space("euclidean", 4200, 5)
    lengths = spanning_tree(space, silent)[2]
    np.testing.assert_allclose(lengths, linkage(space.points, "single")[:, 2])


@pytest.mark.parametrize("n_values", [2, 1000])
@pytest.mark.parametrize("far", [1, 1e7, 1e40])
def test_filtered_kruskal_is_exact_where_float32_is_not(n_values, far):
    rng = np.random.default_rng(0)
    points = rng.integers(n_values, size=(1700, 12)) + far * rng.integers(2, size=(1700, 1))
    first_rows, second_rows, lengths = spanning_tree(Space(points * 1.0), silent)
    assert_spans(first_rows, second_rows, len(points))
    np.testing.assert_allclose(lengths, linkage(points, "single")[:, 2], rtol=1e-14)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 513, 514, 30_000])
def test_rows_on_a_line_join_their_neighbours(n_rows):
    values = np.random.default_rng(0).permutation(n_rows) ** 2.0
    lengths = spanning_tree(Space(1_700_000_000 + values[:, None]), silent)[2]
    assert np.array_equal(lengths, np.diff(np.sort(values)))


def test_many_copies():
    points = np.random.default_rng(0).integers(3, size=(300_000, 2)) * 1.0
    first_rows, second_rows, lengths = spanning_tree(Space(points), silent)
    assert_spans(first_rows, second_rows, len(points))
    assert lengths.sum() == 8


@pytest.mark.parametrize("shape", [(20_000, 3), (4000, 12)])
def test_ties_fall_alike_for_any_thread_count(shape):
    space = make_space("euclidean", *shape, on_grid=True)
    one, five = (with_threads(n, lambda: spanning_tree(space, silent)) for n in (1, 5))
    assert np.array_equal(one, five)


@pytest.mark.parametrize("n_columns", [2, 30])
def test_progress_rises_and_the_points_are_left_alone(n_columns):
    space, shares = make_space("euclidean", 3000, n_columns), []
    before = space.points.copy()
    with_threads(1, lambda: spanning_tree(space, shares.append))
    assert len(shares) > 3
    assert np.diff([0, *shares, 1]).min() > -1e-12
    assert np.array_equal(space.points, before)


def test_distances_that_overflow_are_refused():
    with pytest.raises(InputError, match="Scale the features"):
        spanning_tree(Space(np.arange(2000.0)[:, None] * 1e200), silent)
