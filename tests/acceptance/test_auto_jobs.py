"""The algorithm "auto" through SQL."""

import json

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from dbcluster.core.evaluation import choose_method
from dbcluster.report import write_report


def moons(n_rows=500, seed=0):
    return datasets.make_moons(n_rows, noise=0.05, random_state=seed)


@pytest.mark.parametrize("k", [None, 2])
def test_the_winner_is_the_run_and_a_refit_keeps_it(db, ann, tmp_path, k):
    points, truth = moons()
    run = ann.fit(ann.load("t", points), algorithm="auto", k=k, model="m")
    assert (run.run.algorithm, ann.job(run.id).algorithm) == ("hdbscan", "auto")
    assert adjusted_rand_score(run.labels, truth) == 1
    candidates = run.view("candidates", "score DESC")
    assert len(candidates) == 4
    assert [(row.algorithm, row.k) for row in candidates if row.chosen] == [("hdbscan", 2)]
    assert candidates[0].chosen
    assert ann.score("m", "t").labels == run.labels
    write_report(db.engine, run.id, tmp_path / "report.html")
    assert "HDBSCAN" in (tmp_path / "report.html").read_text()

    refit = ann.fit("t", model="m")
    assert (refit.run.algorithm, refit.labels) == ("hdbscan", run.labels)
    assert not refit.view("candidates")
    assert ann.fit("t", model="m", algorithm="auto").view("candidates")


def test_round_groups_get_what_the_plain_request_gives(ann):
    table = ann.load("t", datasets.make_blobs(400, 3, centers=4, random_state=1)[0])
    run, plain = ann.fit(table, algorithm="auto", model="m"), ann.fit(table)
    assert (run.run.algorithm, run.labels) == ("kmeans", plain.labels)
    assert run.values("k_scores", "value", "k, metric") == plain.values(
        "k_scores", "value", "k, metric"
    )
    query = "SELECT segment_id FROM t, dbcluster.predict('m', to_jsonb(t)) ORDER BY id"
    assert ann.column(query) == run.labels


def test_a_rival_keeps_its_sample_and_kmeans_takes_every_row(ann):
    points, truth = moons(3000)
    run = ann.cluster(points, algorithm="auto", sample=600)
    assert (run.run.algorithm, json.loads(run.run.options)["sample"]) == ("hdbscan", 600)
    assert adjusted_rand_score(run.labels, truth) > 0.99
    blobs = datasets.make_blobs(3000, centers=3, random_state=1)[0]
    assert "sampled_fit" not in ann.cluster(blobs, algorithm="auto", sample=600).warnings


def test_a_winning_tree_can_be_cut(ann, monkeypatch):
    monkeypatch.setattr(choose_method, "_RIVALS", [choose_method._Contender("agglomerative", 0)])
    monkeypatch.setattr(choose_method, "_MOST_ROWS", 100)
    monkeypatch.setattr(choose_method, "_FEWEST_ROWS", 100)
    table = ann.load("t", moons()[0])
    run = ann.fit(table, algorithm="auto", k=2)
    named = ann.fit(table, algorithm="agglomerative", k=5, sample=100)
    cut = run.cut(5)
    assert (cut.run.algorithm, cut.labels) == ("agglomerative", named.labels)


def test_others_do_not_see_the_candidates(db, ann):
    run = ann.cluster(np.arange(30) % 3, algorithm="auto")
    assert run.view("candidates")
    assert not db.bob.rows("SELECT FROM dbcluster.candidates")


@pytest.mark.parametrize("asked", [{"linkage": "ward"}, {"eps": 1}, {"restarts": 2}])
def test_one_methods_option_is_refused_at_the_insert(ann, asked):
    table = ann.load("t", x=[1.5, 2.5])
    assert "no effect on auto" in ann.rejection(table, algorithm="auto", **asked)
