"""Lloyd's iterations from a given start, and inputs that are easy to get wrong."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from dbcluster.core.algorithms.kmeans import nearest_centres
from dbcluster.core.geometry.space import COSINE, EUCLIDEAN, HAVERSINE
from dbcluster.errors import InputError
from tests.core.kmeans_cases import (
    assert_consistent,
    directions,
    fit,
    line,
    nearest,
    plain_lloyd,
    wss,
)
from tests.core.support import planted

CUSTOMERS = np.array([[1, 3], [3, 3], [4, 3], [5, 3], [1, 2], [4, 2], [1, 1], [2, 1]], float)
INITS = ["auto", "kmeans++", "random"]
# Rows, columns, k, spread. Narrow rows, wide rows and many centres each take their own path.
SHAPES = [(900, 1, 5, 3), (3000, 3, 7, 1), (1500, 17, 9, 0.5), (700, 130, 6, 0.15)]
MANY_CENTRES = [(6000, 2, 160, 10), (4000, 60, 140, 1)]


def assert_as_plain_lloyd(points, k, metric=EUCLIDEAN, **options):
    start = np.random.default_rng(1).choice(len(points), k, replace=False)
    labels, centres, history, converged = plain_lloyd(
        points, points[start], spherical=metric != EUCLIDEAN, **options
    )
    result = fit(points, k, start, metric, **options)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_allclose(result.centres, centres, atol=1e-10)
    np.testing.assert_allclose([(i.wcv, i.bcv, i.moved) for i in result.iterations], history, 1e-9)
    assert result.converged == converged


def test_worked_example():
    result = fit(CUSTOMERS, 3, [1, 4, 5])
    assert result.labels.tolist() == [1, 0, 2, 2, 1, 2, 1, 1]
    np.testing.assert_allclose(result.centres, [[3, 3], [1.25, 1.75], [13 / 3, 8 / 3]])
    history = [(i.bcv, i.wcv, i.bcv / i.wcv) for i in result.iterations]
    np.testing.assert_allclose(history, [(6.6503, 7, 0.95), (6.7417, 4.8333, 1.3948)], atol=5e-5)
    assert result.converged


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "options", [{}, {"tol": 0}, {"tol": 0.05}, {"max_iter": 3}, {"stop": "ratio", "tol": 0}]
)
def test_agrees_with_plain_lloyd(shape, options):
    assert_as_plain_lloyd(planted(*shape)[0], shape[2], **options)


@pytest.mark.parametrize("shape", MANY_CENTRES)
def test_many_centres_agree_with_plain_lloyd(shape):
    assert_as_plain_lloyd(planted(*shape)[0], shape[2], tol=0)


def test_ratio_can_stop_before_the_rows_settle():
    points = planted(2000, 5, 1, 0)[0]
    assert_as_plain_lloyd(points, 4, stop="ratio", tol=0)
    early, late = (fit(points, 4, range(4), stop=stop, tol=0) for stop in ("ratio", "stable"))
    assert early.converged
    assert early.iterations[-1].moved > 0
    assert late.iterations[-1].moved == 0


@pytest.mark.parametrize(("metric", "n_columns"), [(COSINE, 5), (COSINE, 70), (HAVERSINE, 3)])
def test_spherical_centres_are_mean_directions(metric, n_columns):
    assert_as_plain_lloyd(directions(planted(1000, n_columns, 6, 0.6)[0]), 6, metric)


@pytest.mark.parametrize("shape", SHAPES + MANY_CENTRES)
def test_gives_scikit_learns_labels_from_the_same_start(shape):
    points, k = planted(*shape)[0], shape[2]
    start = np.random.default_rng(2).choice(len(points), k, replace=False)
    peer = KMeans(k, init=points[start]).fit(points)
    np.testing.assert_array_equal(fit(points, k, start).labels, peer.labels_)


@pytest.mark.parametrize("init", INITS)
def test_an_offset_changes_nothing(init):
    points = line([0, 1, 2, 10, 11, 12])
    result = fit(points + 1_700_000_000, 2, init=init)
    np.testing.assert_array_equal(result.labels, fit(points, 2, init=init).labels)
    assert wss(points + 1_700_000_000, result) == 4


@pytest.mark.parametrize("init", INITS)
def test_rows_that_float32_cannot_tell_apart(init):
    points = line([16777216.0, 16777216.5, 16777217.0])
    result = fit(points, 3, init=init)
    assert sorted(result.labels) == [0, 1, 2]
    assert wss(points, result) == 0


@pytest.mark.parametrize("factor", [2.0**-300, 2.0**300])
def test_units_change_nothing(factor):
    points = planted(500, 3, 5, 2)[0]
    np.testing.assert_array_equal(fit(points * factor, 5).labels, fit(points, 5).labels)


def test_a_far_outlier_does_not_blur_the_other_rows():
    points = np.vstack([planted(600, 2, 3, 50)[0], [[1e15, 0]]])
    result = fit(points, 4)
    assert sorted(np.bincount(result.labels)) == [1, 200, 200, 200]
    assert result.iterations[-1].wcv == pytest.approx(wss(points, result))


def test_too_few_distinct_rows():
    with pytest.raises(InputError, match="only 2 distinct rows"):
        fit(line([2, 2, 2, 7, 7, 7]), 3)


@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize("seed", range(20))
def test_a_start_that_empties_clusters(seed, max_iter):
    rng = np.random.default_rng(seed)
    points = rng.integers(4, size=(60, 2)).astype(float)
    points[:4] = points[0]
    result = fit(points, 7, np.arange(7), max_iter=max_iter)
    assert_consistent(points, result, 7)
    np.testing.assert_array_equal(nearest_centres(points, result.centres), result.labels)


def test_a_fit_that_is_cut_short_agrees_with_itself():
    result = fit(line([0, 2, 3, 10]), 2, [0, 1], max_iter=1)
    assert result.centres.ravel().tolist() == [0, 5]
    assert result.labels.tolist() == [0, 0, 1, 1]
    assert not result.converged
    assert [caution.code for caution in result.cautions] == ["not_converged"]


def test_rows_with_no_mean_direction_keep_a_unit_centre():
    result = fit(np.array([[1.0, 0], [-1, 0]]), 1, metric=COSINE)
    assert np.linalg.norm(result.centres) == 1


@pytest.mark.parametrize("n_columns", [1, 3, 64])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_nearest_centres_settles_ties_for_the_later(n_columns, offset):
    rng = np.random.default_rng(0)
    points, centres = (rng.integers(3, size=(n, n_columns)) + offset for n in (1000, 11))
    np.testing.assert_array_equal(nearest_centres(points, centres), nearest(points, centres))


@pytest.mark.parametrize("n_columns", [2, 64])
def test_nearest_centres_sees_gaps_below_float32(n_columns):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(5, n_columns))
    points = (centres[0] + centres[1]) / 2 + rng.normal(0, 1e-10, (500, n_columns))
    points[0] *= 1e40
    np.testing.assert_array_equal(
        nearest_centres(points, centres[:2]), nearest(points, centres[:2])
    )
