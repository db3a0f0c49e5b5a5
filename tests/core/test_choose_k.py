import weakref

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

from dbcluster.algorithms import KMEANS
from dbcluster.core.algorithms.clustering import Clustering, Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.evaluation.choose_k import choose_k
from dbcluster.core.evaluation.k_sweep import KS_PER_PASS
from dbcluster.core.geometry.space import Space, given_distances
from dbcluster.errors import InputError
from dbcluster.options import Options


def four_blobs(n, d=4):
    return np.eye(d)[np.arange(n) % 4] * 9 + np.random.default_rng(0).normal(size=(n, d))


def kmeans(points):
    return KMEANS.begin(Problem(Space(points)), silent)


def choose(rows, clusterer=None, space=None, **options):
    points = np.array(rows, dtype=float).reshape(len(rows), -1)
    problem = Problem(space or Space(points), Options(**{"k_by": "silhouette"} | options))
    choice = choose_k(problem, KMEANS, clusterer or kmeans(points), silent)
    table = {}
    for score in choice.scores:
        table.setdefault(score.metric, {})[score.k] = score.value
    return choice, table


@pytest.mark.parametrize("d", [4, 400])
def test_every_score_points_at_four_blobs(d):
    choice, table = choose(four_blobs(600, d))
    assert choice.clustering.k == 4
    assert set(table) == {"silhouette", "wss", "elbow", "gap", "gap_error"}
    assert max(table["elbow"], key=table["elbow"].get) == 4
    gap, error = table["gap"], table["gap_error"]
    assert next(k for k in gap if gap[k] >= gap[k + 1] - error[k + 1]) == 4
    assert [(m.name, m.value, m.sample_size) for m in choice.measures] == [("gap", gap[4], 300)]


@pytest.mark.parametrize("given", [False, True])
def test_the_shared_pass_scores_each_k_as_if_alone(given):
    points = four_blobs(700, 7)
    clusterer = kmeans(points)
    space = given_distances(cdist(points, points)) if given else None
    _, table = choose(points, clusterer, space, k_range=[2, 14])
    assert list(table["wss"]) == list(range(2, 15))
    for k in table["wss"]:
        labels = clusterer(k, silent).labels
        assert table["silhouette"][k] == pytest.approx(silhouette_score(points, labels), abs=1e-9)
        wss = sum(points[labels == c].var(axis=0).sum() * (labels == c).sum() for c in range(k))
        assert table["wss"][k] == pytest.approx(wss, rel=1e-3)


@pytest.mark.parametrize("rule", ["silhouette", "elbow", "gap"])
def test_each_rule_finds_six_blobs_and_says_so(rule):
    points = np.eye(6)[np.arange(360) % 6] * 12 + np.random.default_rng(0).normal(size=(360, 6))
    choice, _ = choose(points, k_by=rule, k_range=[2, 14])
    assert choice.k == 6
    assert rule in choice.reason


@pytest.mark.parametrize("rule", ["elbow", "gap"])
def test_a_rule_that_is_undefined_gives_way_to_the_silhouette(rule):
    choice, _ = choose([2, 2, 2, 7, 7, 7], k_by=rule)
    assert choice.k == 2
    assert "silhouette" in choice.reason


def test_uniform_noise_has_no_gap():
    _, table = choose(np.random.default_rng(0).random((300, 2)) * [3, 1])
    assert np.abs(list(table["gap"].values())).max() < 0.3


def test_a_sample_holds_a_tiny_cluster_and_keeps_the_mean():
    points = four_blobs(22_000)
    points[:5] += 100
    choice, table = choose(points, k_range=[2, 5])
    exact = choose(points, k_range=[2, 5], silhouette="exact")[1]
    assert table["silhouette"] == pytest.approx(exact["silhouette"], abs=0.01)
    assert table["silhouette"] != exact["silhouette"]
    assert (choice.clustering.k, np.bincount(choice.clustering.labels).min()) == (5, 5)


def test_an_offset_changes_nothing():
    rows = np.array([0, 1, 2, 10, 11, 12])
    choice, table = choose(rows + 1_700_000_000)
    assert choice.clustering.k == 2
    assert list(table["wss"]) == [2, 3, 4, 5]
    assert (table["wss"][2], table["silhouette"][2]) == pytest.approx((4, 0.865657), abs=1e-6)
    assert table["gap"][2] == pytest.approx(choose(rows)[1]["gap"][2])


def test_ks_beyond_the_distinct_rows_are_dropped():
    choice, table = choose([2, 2, 2, 7, 7, 7])
    assert (table["silhouette"], table["elbow"], table["gap"]) == ({2: 1}, {2: None}, {2: None})
    assert choice.measures[0].note


@pytest.mark.parametrize(("rows", "words"), [([1, 2], "at least 3 rows"), ([5] * 9, "1 distinct")])
def test_no_k_is_left(rows, words):
    with pytest.raises(InputError, match=words):
        choose(rows)


def test_few_clusterings_are_held_at_once():
    made, alive = [], []

    def clusterer(k, progress):
        alive.append(sum(reference() is not None for reference in made))
        clustering = Clustering((np.arange(100) * k // 100).astype(np.int32))
        made.append(weakref.ref(clustering))
        return clustering

    choose(np.arange(100), clusterer, k_range=[2, 40])
    assert len(made) == 39
    assert max(alive) <= KS_PER_PASS + 1
