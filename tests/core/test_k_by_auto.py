import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dbcluster.algorithms import ALGORITHMS
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.algorithms.kmeans.quick_kmeans import quick_kmeans
from dbcluster.core.data.progress import silent
from dbcluster.core.evaluation.choose_k import choose_k
from dbcluster.core.geometry.space import (
    COSINE,
    GOWER,
    HAVERSINE,
    MANHATTAN,
    Space,
    given_distances,
)
from dbcluster.options import Options
from tests.core.support import as_space, planted, with_threads


def choose(rows, name="kmeans", **options):
    problem, algorithm = Problem(as_space(rows), Options(**options)), ALGORITHMS[name]
    return choose_k(problem, algorithm, algorithm.begin(problem, silent), silent)


def curve(choice, metric):
    return {score.k: score.value for score in choice.scores if score.metric == metric}


def lattice(n_rows, side, spacing):
    """Blobs on a square grid, which no coarser grouping suits."""
    cells = np.arange(n_rows) % side**2
    noise = np.random.default_rng(side).normal(size=(n_rows, 2))
    return np.c_[cells % side, cells // side] * spacing + noise


def continuum(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 2)) * [3, 1.5] @ rng.normal(size=(2, 8)) + rng.normal(
        size=(n_rows, 8)
    )


@pytest.mark.parametrize(
    ("n", "d", "k", "spread"),
    [(40, 3, 4, 15), (600, 30, 2, 1), (900, 8, 11, 5), (12_000, 16, 100, 3), (2500, 200, 37, 1)],
)
def test_the_number_of_blobs_is_found(n, d, k, spread):
    choice = choose(planted(n, d, k, spread)[0])
    assert choice.k == k
    assert "natural groups" in choice.reason
    assert [each.code for each in choice.cautions] == ["k_at_limit"] * (k == 100)


@pytest.mark.parametrize("side", [4, 7])
def test_blobs_that_touch_are_counted(side):
    assert choose(lattice(120 * side**2, side, 4.5)).k == side**2


@pytest.mark.parametrize("seed", range(3))
def test_the_firms_of_a_panel_are_not_each_a_group(seed):
    rng = np.random.default_rng(seed)
    firms = continuum(50, seed)
    years = np.repeat(firms, 11, axis=0) + rng.normal(0, 0.6, (550, 8))
    assert choose(years).k <= 12


@pytest.mark.parametrize("seed", [2, 5, 10])  # the last two have a chance elbow
def test_loose_piles_of_copies_are_not_each_a_group(seed):
    rng = np.random.default_rng(seed)
    prices, popularity = rng.normal(size=(200, 3)), rng.lognormal(0, 1.5, 200)
    purchases = rng.choice(prices, 3000, p=popularity / popularity.sum())
    assert choose(purchases).k <= 12


@pytest.mark.parametrize("spacing", [5, 12])
def test_many_real_groups_of_whole_numbers_are_counted(spacing):
    assert choose(lattice(2500, 5, spacing).round()).k == 25


def test_a_lone_rating_of_ten_levels_is_banded():
    assert choose(np.arange(600.0) % 10).k <= 8


def test_near_groups_stay_apart_though_the_silhouette_would_merge_them():
    centres = np.array([[0, 0], [8, 0], [4, 7], [100, 0], [108, 0]])
    truth = np.repeat(range(5), [500, 400, 300, 90, 60])
    points = centres[truth] + np.random.default_rng(0).normal(size=(len(truth), 2))
    assert (choose(points).k, choose(points, k_by="silhouette").k) == (5, 2)


def test_two_blobs_that_overlap_are_not_cut_finer():
    points = np.random.default_rng(3).normal(size=(600, 2))
    points[:300] += 2.2
    choice = choose(points)
    assert choice.k == 2
    assert "No natural groups" in choice.reason


def test_a_small_group_beside_one_blob_makes_two():
    points = np.random.default_rng(0).normal(size=(1000, 3))
    points[:80] += 12
    assert choose(points).k == 2


def test_a_small_group_beside_a_continuum_does_not_leave_it_in_one_piece():
    points = continuum(1500)
    points[:100] += 25
    choice = choose(points)
    assert choice.clustering.sizes.max() < 0.8 * 1500
    assert "coarse" in choice.reason


@pytest.mark.parametrize("seed", range(3))
def test_a_continuum_gets_a_few_segments_that_repeat(seed):
    choice = choose(continuum(1000, seed))
    assert 3 <= choice.k <= 8
    assert curve(choice, "reproducibility")[choice.k] > 0.75
    assert "No natural groups" in choice.reason


def test_a_range_bounds_both_kinds_of_choice():
    assert 12 <= choose(continuum(600), k_range=[12, 15]).k <= 15
    choice = choose(planted(600, 8, 9, 8)[0], k_range=[3, 12])
    assert (choice.k, list(curve(choice, "wss"))) == (9, list(range(3, 13)))


@pytest.mark.parametrize(
    "name",
    [name for name, each in ALGORITHMS.items() if each.takes_k and not each.compares_methods],
)
def test_every_algorithm_finds_many_groups_and_cuts_a_continuum(name):
    assert choose(planted(700, 6, 14, 12)[0], name).k == 14
    assert 2 <= choose(continuum(300), name).k <= 8


@pytest.mark.parametrize("kind", ["manhattan", "cosine", "haversine", "gower", "precomputed"])
def test_every_distance_finds_many_groups(kind):
    points = lattice(640, 4, 12)
    unit = np.c_[np.full(640, 300), points]
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    space = {
        "manhattan": Space(points, MANHATTAN),
        "cosine": Space(unit, COSINE),
        "haversine": Space(unit, HAVERSINE),
        "gower": Space(points / 40, GOWER, np.array([[1.0, 1], [0, 0]])),
        "precomputed": given_distances(cdist(points, points)),
    }[kind]
    assert choose(space, "kmedoids").k == 16


def test_single_linkage_finds_rings():
    rng = np.random.default_rng(0)
    angles, radii = (
        rng.uniform(0, 2 * np.pi, 1500),
        1 + np.arange(1500) % 3 + rng.normal(0, 0.03, 1500),
    )
    rings = np.c_[radii * np.cos(angles), radii * np.sin(angles)]
    assert choose(rings, "agglomerative", linkage="single").k == 3


def test_a_large_table_is_judged_on_a_sample_and_says_so():
    points, truth = planted(30_000, 4, 5, 20)
    choice = choose(points)
    assert (choice.k, choice.clustering) == (5, None)
    assert "sample of 8,000 rows" in choice.reason
    wss = sum(points[truth == group].var(axis=0).sum() * 6000 for group in range(5))
    assert curve(choice, "wss")[5] == pytest.approx(wss, rel=0.03)


def test_a_row_that_the_sample_misses_still_gives_a_k():
    points = np.zeros(100_000)
    points[77_777] = 1
    assert choose(points).k == 2


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_changes_nothing(unit):
    for points in (planted(600, 5, 13, 10)[0], continuum(400)):
        assert choose(points * unit).k == choose(points).k


def test_any_thread_count_gives_the_same_scores():
    one, three = (with_threads(count, lambda: choose(continuum(2500))) for count in (1, 3))
    assert one.scores == three.scores


def test_quick_kmeans_reaches_the_planted_sum_of_squares():
    points, truth = planted(500, 5, 6, 10)
    labels, wss, _ = quick_kmeans(points - points.mean(axis=0), 6, 4, np.random.default_rng(0))
    assert len(set(zip(labels, truth, strict=True))) == 6
    planted_wss = sum(points[truth == c].var(axis=0).sum() * (truth == c).sum() for c in range(6))
    assert wss == pytest.approx(planted_wss, rel=1e-4)
