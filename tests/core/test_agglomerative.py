import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform

from dbcluster.algorithms import AGGLOMERATIVE
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import METRICS, Space, given_distances
from dbcluster.errors import InputError
from dbcluster.options import Options
from tests.core.support import (
    distance_matrix,
    peak_bytes,
    random_space,
    with_threads,
)
from tests.core.tree_cases import as_lists, line

ANY_DISTANCE = ["single", "complete", "average"]
LINKAGES = [*ANY_DISTANCE, "ward", "centroid"]


def fit(space, linkage, k=1, progress=silent):
    return AGGLOMERATIVE.begin(Problem(space, Options(linkage=linkage)), progress)(k, silent)


def memory(space, linkage):
    return AGGLOMERATIVE.memory(Problem(space, Options(linkage=linkage)), 2)


def assert_same_as_scipy(tree, merges):
    ours = np.column_stack([tree.left, tree.right, tree.heights, tree.sizes])
    np.testing.assert_allclose(ours, merges, rtol=1e-12)


def gap(a, b, linkage):
    if linkage in ANY_DISTANCE:
        return {"single": np.min, "complete": np.max, "average": np.mean}[linkage](cdist(a, b))
    weight = 2 * len(a) * len(b) / (len(a) + len(b)) if linkage == "ward" else 1
    return np.sqrt(weight) * np.linalg.norm(a.mean(axis=0) - b.mean(axis=0))


@pytest.mark.parametrize(
    ("linkage", "heights"),
    [("single", [1, 2, 3, 4]), ("complete", [1, 2, 5, 8]), ("average", [1, 2, 4, 6.5])],
)
def test_worked_example(linkage, heights):
    tree = fit(given_distances(squareform([1.0, 5, 6, 8, 3, 8, 7, 4, 6, 2])), linkage).tree
    assert as_lists(tree) == [[0, 3, 2, 6], [1, 4, 5, 7], heights, [2, 2, 3, 5]]


def test_ward_heights():
    assert fit(line(0, 2, 10), "ward").tree.heights == pytest.approx([2, 10.392305])


def test_a_centroid_inversion():
    result = fit(Space(np.array([[0, 0], [2, 0], [1, 1.8]])), "centroid", 2)
    assert result.tree.heights == pytest.approx([2, 1.8])
    assert result.labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize("k", [2, 4])
def test_ties_give_exactly_k_clusters(k):
    assert fit(line(0, 1, 2, 3), "single", k).k == k


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("shape", [(2, 1), (300, 1), (2500, 3), (150, 1536)])
def test_agrees_with_scipy(linkage, shape):
    points = np.random.default_rng(1).normal(size=shape)
    before = points.copy()
    assert_same_as_scipy(fit(Space(points), linkage).tree, hierarchy.linkage(points, linkage))
    assert (points == before).all()


@pytest.mark.parametrize("linkage", ANY_DISTANCE)
@pytest.mark.parametrize("metric", METRICS)
def test_every_distance(linkage, metric):
    space = random_space(metric, 120)
    tree = fit(space, linkage).tree
    merges = hierarchy.linkage(squareform(distance_matrix(space)), linkage)
    np.testing.assert_allclose(tree.heights, merges[:, 2], rtol=1e-12)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("seed", range(3))
def test_among_ties_and_duplicates_each_merge_is_of_a_closest_pair(linkage, seed):
    points = np.random.default_rng(seed).integers(4, size=(28, 2)).astype(float)
    tree = fit(Space(points), linkage).tree
    clusters = dict(enumerate(points[:, None]))
    for step, height in enumerate(tree.heights):
        least = min(
            gap(clusters[a], clusters[b], linkage) for a in clusters for b in clusters if a < b
        )
        left, right = clusters.pop(tree.left[step]), clusters.pop(tree.right[step])
        assert [height, gap(left, right, linkage)] == pytest.approx([least, least])
        clusters[len(points) + step] = np.vstack([left, right])


@pytest.mark.parametrize("linkage", LINKAGES)
def test_an_offset_changes_nothing(linkage):
    points = np.random.default_rng(0).integers(30, size=(200, 2)).astype(float)
    plain, moved = (fit(Space(points + offset), linkage).tree for offset in (0, 1_700_000_000))
    assert as_lists(plain) == as_lists(moved)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_the_thread_count_changes_nothing(linkage):
    space = Space(np.random.default_rng(0).integers(12, size=(900, 3)).astype(float))
    trees = [as_lists(with_threads(n, lambda: fit(space, linkage)).tree) for n in (1, 3)]
    assert trees[0] == trees[1]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_one_row_and_equal_rows(linkage):
    assert fit(line(3), linkage).labels.tolist() == [0]
    assert fit(line(3, 3, 3), linkage).tree.heights.tolist() == [0, 0]


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_duplicates_cost_little(linkage):
    space = line(*np.arange(100_000) % 3)
    assert memory(space, linkage) < 50e6
    assert (fit(space, linkage, 3).labels == space.points[:, 0]).all()


@pytest.mark.parametrize("linkage", ["single", "ward", "average"])
@pytest.mark.parametrize("n_columns", [2, 40])
def test_the_memory_estimate_is_close_above_the_peak(linkage, n_columns):
    space = Space(np.random.default_rng(0).normal(size=(3000, n_columns)))
    peak = with_threads(2, lambda: peak_bytes(lambda: fit(space, linkage)))
    assert peak <= with_threads(2, lambda: memory(space, linkage)) <= 3 * peak


def test_the_stored_distances_fit_when_every_row_pairs_off_first():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.normal(size=(700, 4)), 2, axis=0) + rng.normal(0, 1e-4, (1400, 4))
    assert_same_as_scipy(fit(Space(points), "average").tree, hierarchy.linkage(points, "average"))


def test_the_default_linkage_follows_the_distance():
    assert fit(random_space("euclidean", 9), None).chosen == {"linkage": "ward"}
    assert fit(random_space("cosine", 9), None).chosen == {"linkage": "average"}


@pytest.mark.parametrize("linkage", ["complete", "average", "ward", "centroid"])
def test_overflow_is_an_input_error(linkage):
    with pytest.raises(InputError, match="overflows"):
        fit(line(0, 1, 1e200, -1e200), linkage)


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_progress_is_reported_along_the_way(linkage):
    shares = []
    fit(random_space("euclidean", 1000), linkage, progress=shares.append)
    assert shares[-1] == max(shares) == 1
    assert any(0.4 < share < 0.9 for share in shares)
