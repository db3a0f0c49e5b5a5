"""The option `reduce`, against scikit-learn's principal components."""

import json

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from tests.sql.test_models_scoring import assert_predict_agrees
from tests.support.models import Model


def groups(n_rows=90, width=6):
    rng = np.random.default_rng(0)
    return 5 * rng.normal(size=(3, width))[np.arange(n_rows) % 3] + rng.normal(size=(n_rows, width))


@pytest.mark.parametrize(("reduce", "shape"), [(2, (90, 6)), (0.95, (90, 6)), (3, (12, 20))])
def test_a_fit_is_made_on_the_principal_components(user, reduce, shape):
    points = groups(*shape)
    result = user.fit(
        user.load("t", points), algorithm="agglomerative", linkage="complete", k=3, reduce=reduce
    )
    oracle = PCA(reduce)
    reduced = oracle.fit_transform((points - points.mean(axis=0)) / points.std(axis=0))
    assert result.heights[-1] == pytest.approx(pdist(reduced).max())
    assert result.metrics["variance_kept"] == pytest.approx(oracle.explained_variance_ratio_.sum())
    assert (
        f"{oracle.n_components_} principal" in result.view("run_columns", "position")[1].treatment
    )

    labels = np.array(result.labels)
    means = np.array([points[labels == n].mean(axis=0) for n in (1, 2, 3)])
    assert result.centres == pytest.approx(means)
    assert set(result.values("centroids", "scaled_value", "1")) == {None}
    assert all('"x' in rule for rule in result.values("rules", "condition", "1"))
    assert result.cut(k=3).labels == result.labels


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "som"])
@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_a_model_scores_and_predicts_through_its_components(user, algorithm, distance):
    points = groups()
    points[::7, 2] = np.nan
    user.load("t", points, word=list("abc") * 30)
    model = Model(user, algorithm + distance)
    features = [*(f"x{i}" for i in range(1, 7)), "word"]
    fit = model.fit("t", features=features, algorithm=algorithm, distance=distance, k=3, reduce=2)
    assert fit.partition == [list(range(start, 91, 3)) for start in (1, 2, 3)]
    scored = assert_predict_agrees(model, "t")
    assert [scored[key].cluster for key in range(1, 91)] == fit.labels
    user.execute("UPDATE t SET id = -id")  # so that segments are matched by the stored steps
    refit = model.fit("t")
    assert json.loads(refit.run.options)["reduce"] == 2
    assert set(refit.values("segments", "event", "1")) == {"continued"}


def test_what_cannot_be_reduced_is_refused_at_the_insert(user):
    user.load("t", groups(width=2))
    assert "3 components of only 2" in user.rejection("t", reduce=3)
    for distance in ("gower", "haversine"):
        assert "principal" in user.rejection("t", algorithm="dbscan", distance=distance, reduce=1)
    for value in (0, 1.5, -1, "auto"):
        assert "cannot be" in user.rejection("t", reduce=value)
