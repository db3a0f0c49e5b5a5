import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from dbcluster.algorithms import ALGORITHMS
from dbcluster.core.data.progress import silent
from dbcluster.core.evaluation.choose_method import choose_method, trial_bytes
from dbcluster.core.evaluation.neighbour_graph import NeighbourGraph
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options
from tests.core.neighbour_cases import make_space
from tests.core.support import as_space, fit_with, peak_bytes, planted, with_threads


def choose(rows, k=None, **options):
    return choose_method(as_space(rows), k, Options(**options), silent)


def slanted(seed):
    """Three long, parallel groups, which k-means cuts across."""
    truth = np.arange(900) % 3
    along, across = np.random.default_rng(seed).normal(size=(2, 900))
    along, across = 8 * along, across + 7 * truth
    return np.column_stack([along + across, along - across]), truth


SHAPES = {
    "moons": lambda seed: datasets.make_moons(600, noise=0.06, random_state=seed),
    "rings": lambda seed: datasets.make_circles(900, noise=0.05, factor=0.5, random_state=seed),
    "slanted": slanted,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gives_k", [True, False])
@pytest.mark.parametrize(
    ("shape", "winner"), [("moons", "hdbscan"), ("rings", "hdbscan"), ("slanted", "mixture")]
)
def test_a_shape_gets_the_method_that_follows_it(shape, winner, gives_k, seed):
    points, truth = SHAPES[shape](seed)
    plan = choose(points, truth.max() + 1 if gives_k else None)
    assert plan.algorithm == winner
    assert max(plan.candidates, key=lambda each: each.score or -9).chosen
    fit = fit_with(ALGORITHMS[winner], points, plan.k, **plan.options.model_dump())
    assert adjusted_rand_score(truth, fit.labels) > 0.95


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("k", [None, 4])
def test_kmeans_keeps_round_groups_and_rows_without_any(seed, k):
    rng = np.random.default_rng(seed)
    counts = np.column_stack([rng.poisson(2, 1000) / 1.4, rng.normal(size=1000)])
    for points in [planted(1000, 5, 4, 4, seed)[0], rng.normal(size=(1000, 3)), counts]:
        plan = choose(points, k)
        assert (plan.algorithm, plan.k) == ("kmeans", k)


def test_cutting_off_outliers_wins_nothing():
    points = np.random.default_rng(0).normal(size=(1000, 2))
    points[:8] = points[:8] / 9 + 9
    assert choose(points, 2).algorithm == "kmeans"


def test_one_clear_group_does_not_hide_the_others():
    assert choose(datasets.load_digits().data).candidates[0].k > 2


def test_k_range_bounds_the_k_of_a_rival():
    plan = choose(SHAPES["moons"](0)[0], k_range=[3, 5])
    assert 3 <= plan.candidates[0].k <= 5


@pytest.mark.parametrize(
    ("metric", "methods"),
    [
        ("euclidean", {"kmeans", "mixture", "agglomerative", "hdbscan"}),
        *[(name, {"kmeans", "agglomerative", "hdbscan"}) for name in ("cosine", "haversine")],
        *[
            (name, {"kmedoids", "agglomerative", "hdbscan"})
            for name in ("manhattan", "gower", "precomputed")
        ],
    ],
)
def test_each_distance_tries_the_methods_that_can_use_it(metric, methods):
    plan = choose(make_space(metric, 300, 3), distance=metric)
    assert {each.algorithm for each in plan.candidates} == methods
    assert [each.algorithm for each in plan.candidates if each.chosen] == [plan.algorithm]


@pytest.mark.parametrize(
    ("rows", "k"), [([1], 1), ([1, 2], 2), ([1, 2, 9], None), ([1, 5, 9] * 50, None)]
)
def test_few_different_rows_go_to_kmeans(rows, k):
    assert choose(rows, k).algorithm == "kmeans"


def test_thread_count_changes_nothing():
    points = SHAPES["rings"](0)[0]
    assert with_threads(1, lambda: choose(points)) == with_threads(5, lambda: choose(points))


@pytest.mark.parametrize("shape", [(30_000, 2), (3000, 100)])
def test_the_memory_estimate_is_above_the_peak(shape):
    space = make_space("euclidean", *shape)
    assert peak_bytes(lambda: choose(space)) <= trial_bytes(space, None, Options())


def test_the_normalised_cut_is_that_of_the_whole_matrix():
    points = np.random.default_rng(0).normal(size=(200, 2))
    labels = (points[:, 0] > 0).astype(np.int32) + (points[:, 1] > 1)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    ranked = np.sort(distances)
    links = (distances <= ranked[:, [15]]) & (distances > 0)
    weights = links * np.exp(-(distances**2) / np.outer(ranked[:, 6], ranked[:, 6]))
    for weighted, matrix in [(False, 1.0 * links), (True, weights)]:
        both = matrix + matrix.T
        shares = [
            both[labels == c][:, labels != c].sum() / both[labels == c].sum() for c in range(3)
        ]
        found = NeighbourGraph(Space(points), 0).normalised_cut(labels, weighted=weighted)
        assert found == pytest.approx(sum(shares))
