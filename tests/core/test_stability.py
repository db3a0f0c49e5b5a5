from types import SimpleNamespace

import numpy as np
import pytest

from dbcluster.algorithms import DBSCAN, KMEANS
from dbcluster.core.algorithms.clustering import Clustering, Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.evaluation.stability import measure_stability
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options


def stability(points, algorithm, k, start_rows=None, **options):
    problem = Problem(Space(points), Options(stability=15, **options), start_rows)
    clustering = algorithm.begin(problem, silent)(k, silent)
    return clustering, measure_stability(problem, algorithm, clustering, silent)


def spied_on(algorithm, fits):
    def begin(problem, progress):
        def clusterer(k, progress):
            fits.append((problem, algorithm.begin(problem, silent)(k, silent)))
            return fits[-1][1]

        return clusterer

    return SimpleNamespace(begin=begin, takes_k=algorithm.takes_k, shared_work=0)


def two_blobs():
    points = np.random.default_rng(0).normal(size=(400, 3))
    points[:100] += 30
    return points


def test_a_real_cluster_is_stable_and_the_parts_of_a_blob_are_not():
    clustering, found = stability(two_blobs(), KMEANS, 4, np.array([0, 397, 398, 399]), init=[1])
    assert found.per_cluster[clustering.labels[0]] > 0.95
    assert np.sort(found.per_cluster)[-2] < 0.8
    assert found.value == pytest.approx(found.per_cluster.mean())


@pytest.mark.parametrize("algorithm", [KMEANS, DBSCAN])
def test_matches_the_definition_in_sets(algorithm):
    points, fits = np.random.default_rng(1).random((120, 2)), []
    _, found = stability(points, spied_on(algorithm, fits), 5, eps=0.08, min_points=4)

    def groups(problem, clustering):
        values = problem.space.points[:, 0]
        return [set(values[clustering.labels == c]) for c in range(clustering.k)]

    for cluster, value in zip(groups(*fits[0]), found.per_cluster, strict=True):
        best = []
        for problem, refit in fits[1:]:
            if drawn := cluster & set(problem.space.points[:, 0]):
                best.append(max(len(drawn & g) / len(drawn | g) for g in groups(problem, refit)))
        assert value == pytest.approx(np.mean(best))


def test_dbscan_keeps_its_eps_and_asks_for_fewer_neighbours():
    fits = []
    clustering, found = stability(two_blobs(), spied_on(DBSCAN, fits), 0, min_points=12)
    assert {problem.options.eps for problem, _ in fits[1:]} == {clustering.chosen["eps"]}
    assert {problem.options.min_points for problem, _ in fits[1:]} <= {7, 8, 9}
    assert found.value > 0.9


def test_the_seed_decides():
    values = [stability(two_blobs(), KMEANS, 4, seed=seed)[1].value for seed in (1, 1, 2)]
    assert values[0] == values[1] != values[2]


@pytest.mark.parametrize("labels", [np.arange(20), np.full(20, -1)])
def test_undefined_where_nothing_can_be_refitted(labels):
    problem = Problem(Space(np.arange(20.0)[:, None]), Options(stability=3))
    found = measure_stability(problem, KMEANS, Clustering(labels.astype(np.int32)), silent)
    assert found.value is None
    assert found.note
