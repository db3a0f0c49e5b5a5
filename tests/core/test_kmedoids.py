from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from dbcluster.algorithms import KMEDOIDS
from dbcluster.core.geometry.space import GOWER, METRICS, Space, distance
from dbcluster.errors import InputError
from tests.core.support import distance_matrix, fit_with, planted, random_space, with_threads

NINE = [0, 1, 2, 10, 11, 12, 30, 31, 32]

fit = partial(fit_with, KMEDOIDS)


def cost(clustering):
    (measure,) = clustering.measures
    assert measure.name == "medoid_cost"
    return measure.value


def assert_no_swap_helps(matrix, clustering):
    medoids = clustering.medoids
    assert cost(clustering) == pytest.approx(matrix[medoids].min(axis=0).sum())
    for place in range(len(medoids)):
        rest = matrix[np.delete(medoids, place)].min(axis=0, initial=np.inf)
        assert np.minimum(matrix, rest).sum(axis=1).min() >= cost(clustering) * (1 - 1e-9)


def plain_pam(matrix, k):
    """The cost that BUILD and then SWAP end at."""

    def costs_with_each_row(medoids):
        costs = np.minimum(matrix, matrix[medoids].min(axis=0, initial=np.inf)).sum(axis=1)
        return np.round(costs, 9)

    medoids = []
    while len(medoids) < k:  # the later row wins a tie
        medoids.append(len(matrix) - 1 - costs_with_each_row(medoids)[::-1].argmin())
    while True:
        now = matrix[medoids].min(axis=0).sum()
        swaps = np.column_stack(
            [costs_with_each_row(medoids[:j] + medoids[j + 1 :]) for j in range(k)]
        )
        if swaps.min() > now - 1e-8:
            return now
        row, j = np.unravel_index(swaps.argmin(), swaps.shape)
        medoids[j] = row


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("seed", range(12))
def test_a_small_table_ends_no_higher_than_pam(name, seed):
    n_rows, k = np.random.default_rng(seed).integers([20, 2], [120, 13])
    space = random_space(name, n_rows, seed)
    matrix = distance_matrix(space)
    unit = matrix.max()
    assert cost(fit(space, k, seed=seed)) / unit <= plain_pam(matrix / unit, k) + 1e-9


@pytest.mark.parametrize("offset", [0, 1_700_000_000])
def test_swaps_cross_clusters(offset):
    result = fit(np.add(NINE, offset), 3, start=[0, 2, 5])
    assert (result.centres[:, 0] - offset).tolist() == [1, 11, 31]
    assert result.labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert cost(result) == 6
    assert result.converged
    assert (result.iterations[-1].wcv, result.iterations[-1].bcv) == (6, 60)
    assert result.iterations[-1].moved == 0 < result.iterations[0].moved


def test_clusters_follow_the_order_of_the_start():
    assert fit(NINE, 3, start=[8, 0, 3]).medoids.tolist() == [7, 1, 4]


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(("k", "init"), [(1, "auto"), (2, "random"), (7, "kmeans++")])
def test_no_single_swap_improves_the_result(name, k, init):
    space = random_space(name, 60, seed=k)
    points = space.points
    matrix = np.array([[distance(space.metric, space.table, a, b) for b in points] for a in points])
    result = fit(space, k, tol=0, init=init)
    assert_no_swap_helps(matrix, result)
    assert np.array_equal(result.labels, matrix[result.medoids].argmin(axis=0))
    assert np.array_equal(result.centres, points[result.medoids], equal_nan=True)


@pytest.mark.parametrize("n_columns", [2, 200])
def test_several_blocks_and_tiles_reach_an_optimum(n_columns):
    points = planted(700, n_columns, 5, spread=1)[0]
    result = fit(Space(points), 6, tol=0)
    assert_no_swap_helps(cdist(points, points), result)
    assert result.iterations[-1].bcv == pytest.approx(pdist(result.centres).sum())


def test_a_tie_goes_to_the_later_medoid():
    values = [0, 0, 0, 5, 10, 10, 10]
    assert fit(values, 2, start=[0, 4]).labels[3] == 1
    assert fit(values, 2, start=[4, 0]).labels[3] == 1


@pytest.mark.parametrize("repeats", [3, 15_000])
def test_too_few_distinct_rows(repeats):
    with pytest.raises(InputError, match="only 2 distinct rows"):
        fit([2, 7] * repeats, 3)


def test_a_start_of_duplicates_still_gives_k_clusters():
    assert sorted(fit([2, 2, 2, 7, 9], 3, start=[0, 1, 2]).centres[:, 0]) == [2, 7, 9]


@pytest.mark.parametrize("n_rows", [1, 2, 9])
def test_a_cluster_for_every_row(n_rows):
    result = fit(NINE[:n_rows], n_rows)
    assert sorted(result.labels) == list(range(n_rows))
    assert cost(result) == 0


@pytest.mark.parametrize("seed", range(20))
def test_missing_values_never_empty_a_cluster(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(4, size=(40, 3)).astype(float)
    points[rng.random(points.shape) < 0.3] = np.nan
    result = fit(Space(points, GOWER, np.ones((2, 3))), 3, seed=seed)
    assert result.labels[result.medoids].tolist() == [0, 1, 2]


def test_stopping_rules():
    space = Space(np.random.default_rng(0).normal(size=(400, 6)))
    run = partial(fit, space, 20, init="kmeans++")
    full, short = run(tol=0), run(max_iter=1)
    assert full.converged
    assert len(full.iterations) > 2
    assert (short.converged, short.iterations) == (False, full.iterations[:1])
    assert len(run(tol=1).iterations) == 1
    ratios = [step.bcv / step.wcv for step in full.iterations]
    peak = next(i for i in range(1, len(ratios)) if ratios[i] <= ratios[i - 1])
    assert run(tol=0, stop="ratio").iterations == full.iterations[: peak + 1]


def test_restarts_keep_the_best():
    space = Space(np.random.default_rng(0).normal(size=(300, 4)))
    costs = [cost(fit(space, 40, init="kmeans++", restarts=n)) for n in (1, 4, 16)]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[0]


def test_a_large_input_is_sampled_and_every_row_labelled():
    points, shares = planted(30_000, 3, 4, spread=8)[0], []
    result = fit(Space(points), 4, progress=shares.append)
    gaps = cdist(points, result.centres)
    assert [caution.code for caution in result.cautions] == ["sampled_fit"]
    assert np.array_equal(result.labels, gaps.argmin(axis=1))
    assert cost(result) == pytest.approx(gaps.min(axis=1).sum())
    means = np.array([points[i::4].mean(axis=0) for i in range(4)])
    assert cost(result) < 1.01 * cdist(points, means).min(axis=1).sum()
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_rows", [15_000, 300_000])
def test_a_handful_of_far_rows_gets_a_medoid(n_rows, seed):
    points = planted(n_rows, 2, 3, 20)[0]
    points[7000:7003] += 1e5
    labels = fit(points, 4, seed=seed).labels
    assert np.flatnonzero(labels == labels[7000]).tolist() == [7000, 7001, 7002]


def test_far_rows_count_no_more_for_being_likelier_in_the_sample():
    values = np.random.default_rng(0).lognormal(size=100_000)
    assert fit(values, 1).centres[0, 0] == pytest.approx(np.median(values), rel=0.04)


def test_trying_some_rows_is_nearly_as_good_as_trying_all():
    points = planted(6000, 8, 5, spread=3)[0]
    assert cost(fit(points, 5)) <= 1.001 * cost(fit(points, 5, tol=0))


def test_distinct_rows_outside_the_sample_are_found():
    values = np.zeros(100_000)
    values[[5, 500, 50_000, 99_000]] = [1, 2, 3, 4]
    assert sorted(fit(values, 5).centres[:, 0]) == [0, 1, 2, 3, 4]


def test_any_thread_count_gives_the_same():
    points, _ = planted(4_000, 4, 6, spread=1)
    results = [with_threads(count, lambda: fit(points, 8)) for count in (1, 3)]
    assert np.array_equal(results[0].medoids, results[1].medoids)
    assert results[0].iterations == results[1].iterations
    assert not results[0].cautions
