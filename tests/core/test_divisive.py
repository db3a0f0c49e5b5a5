import numpy as np
import pytest
from scipy.spatial.distance import squareform

from dbcluster.algorithms import DIVISIVE
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.geometry.space import GOWER, MANHATTAN, METRICS, Space, given_distances
from dbcluster.errors import InputError
from tests.core.support import (
    distance_matrix,
    fit_with,
    peak_bytes,
    random_space,
    with_threads,
)
from tests.core.tree_cases import as_lists, line


def fit(space, k=1):
    return fit_with(DIVISIVE, space, k)


def plain_splinter(matrix):
    moved = np.arange(len(matrix)) == matrix.sum(axis=1).argmax()
    while (~moved).sum() > 1:
        # Cross-multiplied means keep whole numbers exact.
        to_rest, to_splinter = matrix[:, ~moved].sum(axis=1), matrix[:, moved].sum(axis=1)
        gains = np.where(moved, 0, to_rest * moved.sum() - to_splinter * ((~moved).sum() - 1))
        if gains.max() <= 0:
            break
        moved[gains.argmax()] = True
    return moved


def plain_diameters(matrix):
    diameters, pending = {}, [np.arange(len(matrix))]
    while pending:
        rows = pending.pop()
        if len(rows) > 1:
            within = matrix[np.ix_(rows, rows)]
            diameters[frozenset(rows.tolist())] = within.max()
            moved = plain_splinter(within)
            pending += [rows[moved], rows[~moved]]
    return diameters


def assert_same_as_plain(space):
    tree = fit(space).tree
    members = [frozenset([row]) for row in range(space.n_rows)]
    for left, right in zip(tree.left, tree.right, strict=True):
        members.append(members[left] | members[right])
    ours = dict(zip(members[space.n_rows :], tree.heights, strict=True))
    expected = plain_diameters(distance_matrix(space))
    assert ours == pytest.approx(expected, rel=1e-12)
    assert (np.diff(tree.heights) >= 0).all()


def test_worked_example():
    space = given_distances(squareform([12.0, 9, 32, 31, 9, 25, 27, 23, 24, 9]))
    assert fit(space, 2).labels.tolist() == [0, 0, 0, 1, 1]
    result = fit(space, 3)
    assert result.labels.tolist() == [0, 1, 1, 2, 2]
    assert result.tree.heights.tolist() == [9, 9, 12, 32]
    assert [(m.name, m.value) for m in result.measures] == [
        ("divisive_coefficient", pytest.approx(0.7))
    ]


@pytest.mark.parametrize("metric", METRICS)
def test_every_distance(metric):
    assert_same_as_plain(random_space(metric, 300))


def test_many_columns():
    assert_same_as_plain(Space(np.random.default_rng(0).normal(size=(130, 1536))))


@pytest.mark.parametrize("seed", range(5))
def test_ties_go_to_the_first_row(seed):
    points = np.random.default_rng(seed).integers(5, size=(90, 2)).astype(float)
    assert_same_as_plain(Space(points, MANHATTAN))


def test_rounding_does_not_break_ties():
    points = np.random.default_rng(0).integers(9, size=(150, 2)).astype(float)
    tenths = Space(points / 10, MANHATTAN)
    tree = fit(tenths).tree
    exact = fit(Space(points, MANHATTAN)).tree
    np.testing.assert_allclose(tree.heights * 10, exact.heights)
    assert sorted(tree.sizes) == sorted(exact.sizes)


def test_far_outliers_leave_no_rounding_behind():
    assert_same_as_plain(line(*np.random.default_rng(0).normal(size=60), 1e9, 1e18, 1e27))


def test_a_row_with_no_values_under_gower():
    points = np.array([[0.0], [np.nan], [0.1], [0.7], [np.nan], [1.0]])
    assert_same_as_plain(Space(points, GOWER, np.array([[1.0], [0.0]])))


def test_a_tree_that_sheds_one_row_at_a_time():
    reach = 1 + np.arange(1500.0)
    matrix = np.maximum.outer(reach, reach) * (1 - np.eye(1500))
    matrix += squareform(squareform(np.add.outer(reach, reach), checks=False)) * 1e-3
    assert fit(given_distances(matrix)).tree.sizes.tolist() == list(range(2, 1501))


def test_many_duplicates():
    space = line(*np.arange(3000) % 3)
    result = fit(space, 3)
    assert (result.labels == space.points[:, 0]).all()
    assert result.tree.heights[-3:].tolist() == [0, 1, 2]


def test_an_offset_changes_nothing():
    values = np.array([0, 1, 2, 10, 11, 12])
    assert as_lists(fit(line(*values + 1_700_000_000)).tree) == as_lists(fit(line(*values)).tree)


def test_the_thread_count_changes_nothing():
    space = random_space("euclidean", 2500)
    trees = [as_lists(with_threads(n, lambda: fit(space)).tree) for n in (1, 3)]
    assert trees[0] == trees[1]


@pytest.mark.parametrize("values", [[3], [3, 3]])
def test_the_coefficient_needs_two_rows_apart(values):
    (measure,) = fit(line(*values)).measures
    assert measure.value is None
    assert measure.note


def test_progress_is_reported_within_a_long_split():
    shares = []
    DIVISIVE.begin(Problem(line(*np.arange(4000))), shares.append)
    assert shares[-1] == max(shares) == 1
    assert np.diff([0, *sorted(shares)]).max() < 0.1


def test_the_memory_estimate_is_close_above_the_peak():
    space = random_space("euclidean", 4000)
    peak = peak_bytes(lambda: fit(space))
    assert peak <= DIVISIVE.memory(Problem(space), 2) <= 2 * peak


def test_overflow_is_an_input_error():
    with pytest.raises(InputError, match="overflows"):
        fit(line(0, 1, 1e200))


def test_many_copies_of_few_rows_stay_together():
    distinct = np.random.default_rng(0).normal(size=(50, 3))
    result = fit(Space(np.tile(distinct, (2000, 1))), 50)
    assert (result.labels.reshape(2000, 50) == result.labels[:50]).all()
    assert np.count_nonzero(result.tree.heights) == 49
    assert result.tree.heights[-1] == pytest.approx(distance_matrix(Space(distinct)).max())
