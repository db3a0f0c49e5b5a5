"""HDBSCAN through SQL."""

import json

import numpy as np
import pytest
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score

from dbcluster.core.algorithms import hdbscan
from dbcluster.report import write_report
from dbcluster.runtime import memory


def moons(n_rows=400, seed=0):
    return datasets.make_moons(n_rows, noise=0.05, random_state=seed)


def with_strays():
    return np.vstack([moons()[0], [[5, 5], [-4, 3], [6, -3]]])


def probabilities(result):
    return [row.probability for row in result.assignments]


def test_labels_and_strengths_are_scikit_learns_and_scoring_repeats_them(db, ann, tmp_path):
    points = with_strays()
    run = ann.cluster(points, algorithm="hdbscan", min_cluster_size=40, min_points=2, model="m")
    peer = cluster.HDBSCAN(40, 2, copy=True).fit(points)
    assert adjusted_rand_score(run.labels, peer.labels_) == 1
    assert run.labels[-3:] == [-1] * 3
    assert probabilities(run) == pytest.approx(peer.probabilities_, abs=1e-6)
    assert [row.is_outlier for row in run.assignments] == [False] * 400 + [True] * 3

    scoring = ann.score("m", "points")
    assert scoring.labels == run.labels
    assert probabilities(scoring) == pytest.approx(probabilities(run))
    write_report(db.engine, run.id, tmp_path / "report.html")
    assert "HDBSCAN" in (tmp_path / "report.html").read_text()


def test_new_rows_join_their_shapes_and_a_shift_shows_as_drift(ann):
    ann.fit(ann.load("t", moons()[0]), algorithm="hdbscan", model="m")
    later, truth = moons(seed=1)
    assert adjusted_rand_score(ann.score("m", ann.load("later", later)).labels, truth) > 0.95
    shifted = ann.score("m", ann.load("later", later + np.array([9, 0])))
    assert shifted.metrics["outlier_share"] == 1
    assert {row.feature: row.psi for row in shifted.view("drift")}["x1"] > 1


def test_a_refit_finds_its_own_k_again_unless_it_was_given_one(ann):
    table = ann.load("t", with_strays())
    first = ann.fit(table, algorithm="hdbscan", model="found")
    assert json.loads(first.run.options)["min_cluster_size"] == 20
    given = ann.fit(table, algorithm="hdbscan", k=2, model="given")
    assert set(given.labels) == {1, 2}
    ann.execute("INSERT INTO t SELECT id + 1000, x1 / 9, x2 / 9 - 3 FROM t WHERE id % 5 = 0")
    assert ann.fit(table, model="found").run.k > 2
    assert set(ann.fit(table, model="given").labels) == {1, 2}


def test_forgotten_rows_leave_the_model(ann):
    ann.cluster(with_strays(), algorithm="hdbscan", k=3, min_cluster_size=2, model="m")
    before = ann.score("m", "points").labels
    for key in (401, 402, 403):
        assert ann.value("SELECT dbcluster.forget('m', %s)", key) > 0
    assert ann.score("m", "points").labels[:400] == before[:400]


@pytest.mark.parametrize("k", [None, 2])
def test_a_sample_labels_every_row_and_is_stable(ann, k):
    points, truth = moons(4000)
    run = ann.cluster(
        points, algorithm="hdbscan", k=k, sample=500, min_cluster_size=1000, stability=3
    )
    assert "sampled_fit" in run.warnings
    assert adjusted_rand_score(run.labels, truth) > 0.95
    assert run.metrics["stability"] > 0.9
    assert None not in probabilities(run)


def test_places_and_categories(ann):
    ann.execute("""
        CREATE TABLE t AS
        SELECT i AS id, 45 + sin(i) / 99 AS lat, 179.995 - 359.99 * (i % 2) AS lon,
            i / 200.0 + 9 * (i % 2) AS x, chr(65 + i % 2) AS kind
        FROM generate_series(1, 200) i
    """)
    mixed = ann.fit("t", algorithm="hdbscan", features=["x", "kind"], distance="gower")
    assert mixed.labels == [1, 2] * 100
    places = ann.fit("t", algorithm="hdbscan", features=["lat", "lon"], distance="haversine", k=2)
    assert places.labels == [1, 2] * 100


def test_a_fit_over_the_memory_limit_names_sample(ann, monkeypatch):
    table = ann.load("t", moons()[0])
    monkeypatch.setattr(memory, "_limit", 1e11)
    monkeypatch.setattr(hdbscan, "memory", lambda problem, k: 2e11)
    assert '"sample"' in ann.failure(table, algorithm="hdbscan")


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        ({"algorithm": "dbscan", "min_cluster_size": 5}, "no effect on dbscan"),
        ({"eps": 1}, "no effect on hdbscan"),
        ({"k_range": [2, 5]}, "no effect on hdbscan"),
        ({"min_cluster_size": 1}, "from 2"),
    ],
)
def test_an_option_that_does_not_fit_is_refused_at_the_insert(ann, asked, told):
    assert told in ann.rejection(ann.load("t", x=[1.5, 2.5]), **{"algorithm": "hdbscan"} | asked)


def test_narrow_gaps_make_groups_natural_and_chance_gaps_do_not(ann):
    truth, turns = np.arange(600) % 3, np.linspace(3, 10, 600)
    angles = turns + truth * 2 * np.pi / 3
    spirals = np.column_stack([turns * np.cos(angles), turns * np.sin(angles)])
    run = ann.cluster(spirals, algorithm="hdbscan", k=3)
    assert (adjusted_rand_score(run.labels, truth), run.run.structure) == (1, "natural")
    square = np.random.default_rng(0).random((1000, 2))
    assert ann.cluster(square, algorithm="hdbscan", k=3).run.structure != "natural"
