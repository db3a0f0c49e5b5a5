"""Labels within bounds on the sizes, against linear programming."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import eye, kron, vstack
from scipy.spatial.distance import cdist

from dbcluster.algorithms import KMEANS
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.algorithms.kmeans.bounded.transport import Transport
from dbcluster.core.data.progress import silent
from dbcluster.core.data.weights import NO_WEIGHTS
from dbcluster.core.geometry.space import Space
from dbcluster.errors import UnreachableKError
from dbcluster.options import Options


def least_cost(squares, amounts, fewest, most):
    """Where rows may be split."""
    n_rows, k = squares.shape
    by_row, by_cluster = kron(eye(n_rows), np.ones((1, k))), kron(np.ones((1, n_rows)), eye(k))
    limits = np.repeat([most, -fewest], k)
    return linprog(squares.ravel(), vstack([by_cluster, -by_cluster]), limits, by_row, amounts).fun


def uneven_groups(rng, n_rows, n_columns=2):
    centres = rng.normal(0, rng.choice([1, 30]), (5, n_columns))
    groups = rng.choice(5, n_rows, p=rng.dirichlet(np.ones(5)))
    return centres[groups] + rng.normal(size=(n_rows, n_columns))


def fit(points, k, size, weights=NO_WEIGHTS, **options):
    problem = Problem(Space(points, weights=weights), Options(size=size, **options))
    return KMEANS.begin(problem, silent)(k, silent)


@pytest.mark.parametrize("seed", range(60))
def test_the_prices_prove_the_least_cost_from_any_start(seed):
    rng = np.random.default_rng(seed)
    k = int(rng.integers(1, 20))
    n_rows = k * int(rng.integers(1, 12))
    points = uneven_groups(rng, n_rows, rng.integers(1, 7))
    points = points.round() if seed % 3 == 0 else points  # many ties
    amounts = rng.integers(1, 50, n_rows) if seed % 2 else np.ones(n_rows, np.int64)
    mean, room = amounts.sum() / k, rng.choice([0, 0.3], 2)
    fewest, most = int(mean * (1 - room[0])), int(np.ceil(mean * (1 + room[1])))
    centres = points[rng.integers(n_rows, size=k)]

    transport = Transport(points, amounts, centres, rng.normal(0, 5, k) * (seed % 4 < 2))
    labels = transport.solve(np.full(k, fewest), np.full(k, most))
    squares, prices = cdist(points, centres, "sqeuclidean"), transport.prices
    expected = pytest.approx(least_cost(squares, amounts, fewest, most), rel=1e-7, abs=1e-7)
    paid = (squares + prices).min(axis=1)
    assert amounts @ paid - prices @ np.where(prices > 0, most, fewest) == expected
    assert (squares + prices)[np.arange(n_rows), labels] == pytest.approx(paid, abs=1e-7)
    if amounts.max() == 1:
        sizes = np.bincount(labels, minlength=k)
        assert fewest <= sizes.min() <= sizes.max() <= most
        assert squares[np.arange(n_rows), labels].sum() == expected


@pytest.mark.parametrize("seed", range(12))
def test_a_fit_has_the_best_labels_for_its_centres_and_its_labeller_repeats_them(seed):
    rng = np.random.default_rng(seed)
    points, k = uneven_groups(rng, 240) * 10.0 ** rng.integers(-6, 7), [3, 8, 12][seed % 3]
    fewest, most = [(240 // k, 240 // k), (200 // k, 240), (0, 270 // k), (200 // k, 270 // k)][
        seed % 4
    ]
    found = fit(points, k, [fewest, most], tol=0)
    assert found.k == k
    assert max(1, fewest) <= found.sizes.min() <= found.sizes.max() <= most
    squares = cdist(points, found.centres, "sqeuclidean") / points.var()
    own = squares[np.arange(240), found.labels].sum()
    assert own == pytest.approx(least_cost(squares, np.ones(240), fewest, most))
    means = [points[found.labels == j].mean(axis=0) for j in range(k)]
    assert found.centres == pytest.approx(np.array(means))
    assert (found.labeller.label(Space(points)) == found.labels).all()
    assert not found.cautions


@pytest.mark.parametrize("seed", range(12))
def test_weights_stay_within_their_bounds(seed):
    rng = np.random.default_rng(seed)
    points, k = uneven_groups(rng, 900), 9
    weights, room = [
        (rng.lognormal(size=900), 0.2),
        (rng.lognormal(size=900) * 1e-6, 0.005),
        (rng.permutation(np.tile([1.0, 2, 6], 300) * 3), 0),
    ][seed % 3]
    mean = weights.sum() / k
    found = fit(points, k, [mean * (1 - room), mean * (1 + room)], weights)
    assert np.abs(np.bincount(found.labels, weights, k) / mean - 1).max() <= room * (1 + 1e-9)
    assert (found.labeller.label(Space(points)) == found.labels).all()
    assert len(found.labeller.anchors) <= k + (0 if room == 0.2 else 3 * k)  # few exceptions
    assert not found.cautions


def test_tenths_add_up_to_their_bounds():
    found = fit(np.arange(30.0)[:, None] ** 2, 3, [1, 1], np.full(30, 0.1))
    assert found.sizes.tolist() == [10, 10, 10]


def test_weights_that_cannot_be_packed_are_refused():
    with pytest.raises(UnreachableKError, match="one row weighs up to 4"):
        fit(np.arange(3.0)[:, None], 2, [6, 6], np.full(3, 4.0))


def test_bounds_that_hold_anyway_change_nothing():
    points = uneven_groups(np.random.default_rng(0), 500)
    assert (fit(points, 4, [1, 500]).labels == fit(points, 4, None).labels).all()


def test_many_rows_are_fitted_by_way_of_samples():
    points = np.random.default_rng(1).random((32_000, 2)) ** [1, 3]
    found = fit(points, 8, [4000, 4000])
    assert found.sizes.tolist() == [4000] * 8
    assert (found.labeller.label(Space(points)) == found.labels).all()
