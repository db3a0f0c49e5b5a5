import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from dbcluster.core.algorithms.clustering import Tree
from dbcluster.core.algorithms.trees import cut_by_count, cut_by_height, parents, tree_from_edges
from dbcluster.errors import InputError


def chain(heights):
    rows = np.arange(len(heights))
    return tree_from_edges(rows, rows + 1, np.array(heights, float))


def test_edges_join_the_clusters_of_their_rows():
    tree = tree_from_edges(np.array([3, 0, 1, 4]), np.array([4, 1, 2, 0]), np.arange(4.0))
    assert tree.left.tolist() == [3, 0, 2, 5]
    assert tree.right.tolist() == [4, 1, 6, 7]
    assert tree.sizes.tolist() == [2, 2, 3, 5]
    assert parents(tree).tolist() == [6, 6, 7, 5, 5, 8, 7, 8, -1]
    assert cut_by_count(tree, 3).tolist() == [0, 0, 1, 2, 2]


def test_one_row():
    tree = chain([])
    assert parents(tree).tolist() == [-1]
    assert cut_by_count(tree, 1).tolist() == cut_by_height(tree, 0).tolist() == [0]


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_tied_heights_give_exactly_k_clusters(k):
    assert set(cut_by_count(chain([1, 1, 1]), k)) == set(range(k))


@pytest.mark.parametrize("k", [0, 5])
def test_an_impossible_k_is_refused(k):
    with pytest.raises(InputError, match="from 1 to 4"):
        cut_by_count(chain([1, 2, 3]), k)


def test_a_merge_that_rests_on_a_higher_one_is_undone_with_it():
    assert cut_by_height(chain([2, 1.8, 1.7]), 1.9).tolist() == [0, 1, 2, 3]
    assert cut_by_height(chain([2, 1.8, 1.7]), 2).tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("method", ["average", "centroid"])
def test_height_cuts_agree_with_scipy(method):
    merges = linkage(np.random.default_rng(0).normal(size=(80, 6)), method)
    left, right, _, sizes = merges.T.astype(np.int64, order="C")
    tree = Tree(left, right, merges[:, 2], sizes)
    for height in [0, *tree.heights]:
        expected = fcluster(merges, height, "distance")
        assert adjusted_rand_score(expected, cut_by_height(tree, height)) == 1


def test_a_very_deep_tree():
    tree = chain(np.arange(300_000))
    assert np.bincount(cut_by_count(tree, 2)).tolist() == [300_000, 1]
    assert cut_by_height(tree, 9).max() == 299_990
