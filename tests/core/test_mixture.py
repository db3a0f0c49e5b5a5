"""Gaussian mixtures, against scikit-learn and SciPy's densities."""

from functools import partial

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from dbcluster.algorithms import MIXTURE
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.algorithms.labellers import Labeller
from dbcluster.core.geometry.space import Space
from dbcluster.errors import UnreachableKError
from dbcluster.options import Options
from tests.core.support import fit_with, peak_bytes, planted, with_threads

FORMS = ["spherical", "diag", "tied", "full"]

fit = partial(fit_with, MIXTURE)


def measure(clustering, name):
    return next(each.value for each in clustering.measures if each.name == name)


def drawn(form, n_rows, n_columns, k, seed, spread=4):
    """Rows from a random mixture whose covariances have this form, and their components."""
    rng = np.random.default_rng(seed)
    roots = {
        "spherical": rng.uniform(0.4, 2, (k, 1, 1)) * np.eye(n_columns),
        "diag": rng.uniform(0.3, 2, (k, 1, n_columns)) * np.eye(n_columns),
        "tied": np.tile(np.eye(n_columns) + rng.normal(0, 0.4, (n_columns,) * 2), (k, 1, 1)),
        "full": np.eye(n_columns) + rng.normal(0, 0.4, (k, n_columns, n_columns)),
    }[form]
    truth = rng.choice(k, n_rows, p=rng.dirichlet(np.full(k, 8)))
    noise = np.einsum("ifg,ig->if", roots[truth], rng.normal(size=(n_rows, n_columns)))
    return rng.normal(0, spread, (k, n_columns))[truth] + noise, truth


def log_joint(clustering, points, kept=slice(None)):
    """By SciPy, for each row and component."""
    gaussians, logs = clustering.labeller.gaussians, []
    for weight, mean, white in zip(gaussians.weights, *gaussians[::2], strict=True):
        root = np.linalg.inv(white if len(white) > 1 else np.diag(white[0]))[kept]
        density = multivariate_normal(mean[kept], root @ root.T)
        logs.append(np.log(weight) + density.logpdf(points[:, kept]))
    return np.column_stack(logs)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(8))
def test_reaches_scikit_learns_likelihood(seed, form):
    n_columns, k = np.random.default_rng(seed).integers([1, 2], [9, 7])
    points, _ = drawn(form, 1500, n_columns, k, seed)
    peer = GaussianMixture(k, covariance_type=form, random_state=seed).fit(points)
    ours = fit(points, k, covariance=form)
    assert measure(ours, "log_likelihood") / len(points) >= peer.score(points) - 1e-4


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(900, 3), (20_000, 3), (1500, 19)])
def test_the_optimum_and_its_bic_are_scikit_learns(shape, form):
    points, _ = drawn(form, *shape, 3, seed=1)
    ours = fit(points, 3, covariance=form, tol=1e-10)
    gaussians = ours.labeller.gaussians
    peer = GaussianMixture(
        3, covariance_type=form, tol=1e-10, reg_covar=0, means_init=gaussians.means, random_state=0
    ).fit(points)
    assert measure(ours, "bic") == pytest.approx(peer.bic(points), abs=1e-3)
    np.testing.assert_allclose(gaussians.means, peer.means_, atol=1e-3)
    np.testing.assert_allclose(ours.probabilities, peer.predict_proba(points).max(1), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_that_converges_quickly_goes_on_past_tol(seed):
    points = planted(40_000, 10, 6, 1.5, seed)[0]
    usual, endless = (fit(points, 6, covariance="full", tol=tol) for tol in (1e-4, 1e-12))
    missed = measure(endless, "log_likelihood") - measure(usual, "log_likelihood")
    assert missed / len(points) < 3e-6


@pytest.mark.parametrize("form", FORMS)
def test_labels_and_probabilities_are_the_posteriors(form):
    points, _ = drawn(form, 700, 4, 3, seed=2, spread=1)
    result = fit(points, 3, covariance=form)
    logs = log_joint(result, points)
    np.testing.assert_array_equal(result.labels, logs.argmax(axis=1))
    np.testing.assert_allclose(result.probabilities, softmax(logs, axis=1).max(axis=1), 1e-9)
    assert measure(result, "log_likelihood") == pytest.approx(logsumexp(logs, axis=1).sum())


@pytest.mark.parametrize("form", ["diag", "full"])
@pytest.mark.parametrize("kept", [[1, 0, 1, 1], [0, 1, 0, 0], [1, 1, 1, 1]])
def test_a_stored_labeller_works_on_some_of_the_columns(kept, form):
    points, kept = drawn(form, 700, 4, 3, seed=2, spread=1)[0], np.array(kept, bool)
    result = fit(points, 3, covariance=form)
    own = result.labeller
    labeller = Labeller.restore(own.anchors, own.labels, **own.settings()).on_dimensions(kept)
    labels, probabilities = labeller.label_with_probabilities(Space(points[:, kept].copy()))
    logs = log_joint(result, points, kept)
    np.testing.assert_array_equal(labels, logs.argmax(axis=1))
    np.testing.assert_allclose(probabilities, softmax(logs, axis=1).max(axis=1), 1e-9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_rows", [2000, 30_000])
def test_bic_finds_the_form_and_k(n_rows, form):
    points, _ = drawn(form, n_rows, 4, 3, seed=3)
    best = min((fit(points, k) for k in range(1, 6)), key=partial(measure, name="bic"))
    assert (best.k, best.chosen) == (3, {"covariance": form})


@pytest.mark.parametrize("seed", range(5))
def test_long_parallel_clusters_that_kmeans_cuts_across(seed):
    rng, truth = np.random.default_rng(seed), np.arange(600) % 2
    along, across = rng.normal(0, 10, 600), rng.normal(3 * truth, 0.3)
    points = np.column_stack([along + across, along - across])
    assert adjusted_rand_score(truth, fit(points, 2, seed=seed).labels) == 1


def test_a_handful_of_far_rows_survives_the_sample():
    points = planted(100_000, 2, 3, 20)[0]
    points[70_000:70_003] += 5000
    labels = fit(points, 4).labels
    assert np.flatnonzero(labels == labels[70_000]).tolist() == [70_000, 70_001, 70_002]


@pytest.mark.parametrize("form", FORMS)
def test_duplicates_and_constant_or_dependent_columns(form):
    points, truth = planted(300, 2, 3, 20)
    points[truth == 0] = points[0]
    points = np.column_stack([points, points.sum(axis=1), np.full(300, 7.0)])
    result = fit(points, 3, covariance=form)
    assert adjusted_rand_score(truth, result.labels) == 1
    assert np.isfinite(measure(result, "bic"))


@pytest.mark.parametrize("seed", range(3))
def test_a_column_of_whole_numbers_is_not_cut_into_its_values(seed):
    rng, truth = np.random.default_rng(seed), np.arange(1000) % 2
    points = np.column_stack([rng.normal(8 * truth), rng.binomial(6, 0.5, 1000)])
    best = min(
        (fit(points, k, restarts=4) for k in range(2, 13, 2)), key=partial(measure, name="bic")
    )
    assert adjusted_rand_score(truth, best.labels) == 1


@pytest.mark.parametrize("form", ["auto", *FORMS])
@pytest.mark.parametrize("seed", range(10))
def test_tiny_tables_give_clusters_that_all_have_rows(seed, form):
    rng = np.random.default_rng(seed)
    points = rng.integers(3, size=rng.integers(1, [12, 20])) * 10.0 ** rng.integers(-3, 4)
    k = rng.integers(len(np.unique(points, axis=0))) + 1
    result = fit(points, k, covariance=form)
    assert result.sizes.all()
    assert [each.code for each in result.cautions] == ["fewer_clusters"] * int(result.k < k)
    assert (result.probabilities >= 1 / k - 1e-9).all()
    np.testing.assert_array_equal(result.labeller.label(Space(points)), result.labels)


@pytest.mark.parametrize("n_set", [1, 10, 50])
def test_a_flag_can_still_be_parted(n_set):
    assert sorted(fit([1] * n_set + [0] * (100 - n_set), 2).sizes) == [n_set, 100 - n_set]


def test_a_component_with_no_rows_is_dropped_with_a_warning():
    result = fit([0] * 90 + [1] * 10 + [1000] * 100, 3)
    assert sorted(result.sizes) == [100, 100]
    assert [each.code for each in result.cautions] == ["fewer_clusters"]


def test_too_few_distinct_rows():
    with pytest.raises(UnreachableKError, match="only 2 distinct rows"):
        fit([2, 2, 2, 7, 7, 7], 3)


@pytest.mark.parametrize(("factor", "offset"), [(2.0**-300, 0), (2.0**300, 0), (1, 1.7e9)])
def test_units_and_offsets_change_nothing(factor, offset):
    points, _ = drawn("full", 500, 3, 3, seed=4)
    result, plain = fit(points * factor + offset, 3), fit(points, 3)
    assert adjusted_rand_score(plain.labels, result.labels) == 1
    np.testing.assert_allclose(result.probabilities, plain.probabilities, atol=1e-4)


@pytest.mark.parametrize("form", ["auto", *FORMS])
def test_a_far_outlier_does_not_blur_the_other_rows(form):
    points = np.vstack([planted(600, 2, 3, 50)[0], [[1e15, 0]]])
    result = fit(points, 4, covariance=form)
    assert sorted(result.sizes) == [1, 200, 200, 200]
    labels, probabilities = result.labeller.label_with_probabilities(Space(np.full((1, 2), 1e200)))
    assert labels[0] >= 0
    assert 0 < probabilities[0] <= 1


def test_a_fit_that_is_cut_short_says_so():
    result = fit(drawn("full", 500, 2, 4, seed=5, spread=1)[0], 4, max_iter=2, tol=0)
    assert not result.converged
    assert [each.code for each in result.cautions] == ["not_converged"]


def test_any_thread_count_gives_the_same_bits():
    points, shares = drawn("full", 30_000, 3, 4, seed=6)[0], []
    one = with_threads(1, lambda: fit(points, 4, progress=shares.append))
    three = with_threads(3, lambda: fit(points, 4))
    np.testing.assert_array_equal(one.probabilities, three.probabilities)
    assert one.measures == three.measures
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize(("shape", "form"), [((100_000, 8), "auto"), ((3000, 100), "full")])
def test_memory_stays_within_the_estimate(shape, form):
    points = planted(*shape, 4, 3)[0]
    estimate = MIXTURE.memory(Problem(Space(points), Options(covariance=form)), 4)
    assert peak_bytes(lambda: fit(points, 4, covariance=form)) < estimate + 24 * len(points)
