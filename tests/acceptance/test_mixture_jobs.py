"""Gaussian mixtures through SQL."""

import json

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from dbcluster.report import write_report
from tests.support.cases import partition

FORMS = ["spherical", "diag", "tied", "full"]


def probabilities(run):
    return [row.probability for row in run.assignments]


def tight_beside_wide(seed, n_rows=600):
    """Many of the wide group's rows are nearer to the tight group's centre than to their own."""
    rng, is_wide = np.random.default_rng(seed), np.arange(n_rows) % 3 == 0
    noise = rng.normal(size=(n_rows, 2))
    return np.where(is_wide[:, None], 3 * noise + [5, 0], 0.3 * noise)


@pytest.mark.parametrize("form", FORMS)
def test_a_fit_its_scoring_and_predict_agree_with_scikit_learn(ann, form):
    points, later = tight_beside_wide(0), tight_beside_wide(1)
    peer = GaussianMixture(2, covariance_type=form, tol=1e-10, max_iter=999, random_state=0)
    peer.fit(points)
    run = ann.cluster(points, algorithm="mixture", k=2, covariance=form, tol=1e-10, model="m")
    assert run.partition == partition(peer.predict(points))
    assert probabilities(run) == pytest.approx(peer.predict_proba(points).max(axis=1), abs=1e-3)
    assert run.metrics["bic"] == pytest.approx(peer.bic(points))

    scoring = ann.score("m", ann.load("later", later))
    assert scoring.partition == partition(peer.predict(later))
    assert probabilities(scoring) == pytest.approx(peer.predict_proba(later).max(axis=1), abs=1e-3)
    query = "SELECT segment_id FROM later t, dbcluster.predict('m', to_jsonb(t)) ORDER BY id"
    assert ann.column(query) == scoring.labels


def test_predict_copes_with_extreme_values(ann):
    ann.cluster(tight_beside_wide(0), algorithm="mixture", k=2, covariance="full", model="m")
    query = "SELECT segment_id, is_outlier FROM dbcluster.predict('m', %s)"
    assert ann.rows(query, '{"x1": 1e139, "x2": 1e-300}') == [(2, True)]
    assert ann.rows(query, '{"x1": 1e-300, "x2": 0}') == [(1, False)]


def test_a_refit_on_other_features_continues_the_segments(db, ann, tmp_path):
    table = ann.load("t", tight_beside_wide(0))
    first = ann.fit(table, algorithm="mixture", k=2, scale="none", model="m")
    assert json.loads(first.run.options)["covariance"] == "spherical"
    ann.execute("UPDATE t SET id = id + 1000")
    refit = ann.fit(table, algorithm="mixture", k=2, scale="none", model="m", features=["x1"])
    assert refit.values("segments", "event", "segment_id") == ["continued"] * 2
    write_report(db.engine, refit.id, tmp_path / "report.html")
    assert "A Gaussian mixture grouped 600 rows" in (tmp_path / "report.html").read_text()


def test_a_sample_labels_the_other_rows_by_the_mixture(ann):
    points = tight_beside_wide(0, 3000)
    run = ann.cluster(points, algorithm="mixture", k=2, sample=600, model="m")
    assert "sampled_fit" in run.warnings
    scoring = ann.score("m", "points")
    assert run.labels == scoring.labels
    assert probabilities(run) == pytest.approx(probabilities(scoring))
    assert np.mean(np.equal(run.labels, 1 + (np.arange(3000) % 3 == 0))) > 0.99


def test_forgetting_a_clusters_only_row_removes_its_component(ann):
    points = np.vstack([tight_beside_wide(0), [[500, 500]]])
    assert ann.cluster(points, algorithm="mixture", k=3, model="m").labels[-1] == 3
    ann.execute("SELECT dbcluster.forget('m', 601)")
    assert ann.score("m", "points").labels[-1] == 2
    assert (
        ann.value("""SELECT segment_id FROM dbcluster.predict('m', '{"x1": 500, "x2": 500}')""")
        == 2
    )


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        ({"algorithm": "kmeans", "covariance": "full"}, "no effect on kmeans"),
        ({"covariance": "round"}, '"spherical"'),
        ({"distance": "manhattan"}, "cannot use the manhattan"),
        ({"init": "random"}, "no effect on mixture"),
        ({"stop": "ratio"}, "no effect on mixture"),
    ],
)
def test_an_option_that_does_not_fit_is_refused_at_the_insert(ann, asked, told):
    assert told in ann.rejection(ann.load("t", x=[1.5, 2.5]), **{"algorithm": "mixture"} | asked)
