"""Examples small enough to work out on paper."""

from functools import partial

import numpy as np
import pytest

from tests.support.cases import load_pairs

approx = partial(pytest.approx, abs=1e-6)

CUSTOMERS = [(1, 3), (3, 3), (4, 3), (5, 3), (1, 2), (4, 2), (1, 1), (2, 1)]
THREE_TRIPLES = [(2, 5), (3, 4), (4, 6), (8, 3), (9, 2), (10, 5), (6, 10), (7, 8), (8, 9)]


@pytest.mark.parametrize("stop", ["stable", "ratio"])
def test_kmeans_from_three_customers(user, stop):
    user.load("customers", CUSTOMERS, id=list("ABCDEFGH"))
    result = user.fit("customers", k=3, scale="none", init=["B", "E", "F"], stop=stop)
    assert result.groups == {1: ["B"], 2: list("AEGH"), 3: list("CDF")}
    assert result.centres == approx(np.array([(3, 3), (1.25, 1.75), (13 / 3, 8 / 3)]))
    history = [(row.bcv, row.wcv, row.ratio) for row in result.view("iterations", "iteration")]
    expected = [(6.6503, 7, 0.95), (6.7417, 4.8333, 1.3948)]
    assert np.array(history) == approx(np.array(expected), abs=1e-4)
    assert result.metrics["bcv_wcv_ratio"] == approx(1.3948, abs=1e-4)
    assert result.run.converged


def merged(result):
    """The keys under each merge, in order."""
    under = {row.node: row.row_key for row in result.view("tree_nodes") if row.row_key}
    parents = {row.node: row.parent for row in result.view("tree_nodes")}
    for row in result.view("merges", "step"):
        assert parents[row.left_node] == parents[row.right_node]
        keys = "".join(sorted(under[row.left_node] + under[row.right_node]))
        under[parents[row.left_node]] = keys
        assert row.size == len(keys)
        yield keys


@pytest.mark.parametrize(
    ("linkage", "heights"),
    [("single", [1, 2, 3, 4]), ("complete", [1, 2, 5, 8]), ("average", [1, 2, 4, 6.5])],
)
def test_agglomerative_from_given_distances(user, linkage, heights):
    pairs = load_pairs(user, "AB 1, AC 5, AD 6, AE 8, BC 3, BD 8, BE 7, CD 4, CE 6, DE 2")
    result = user.fit(**pairs, algorithm="agglomerative", linkage=linkage, k=2)
    assert result.heights == approx(heights)
    assert list(merged(result)) == ["AB", "DE", "ABC", "ABCDE"]
    assert result.groups == {1: list("ABC"), 2: list("DE")}


def test_divisive_from_given_distances(user):
    pairs = load_pairs(user, "AB 12, AC 9, AD 32, AE 31, BC 9, BD 25, BE 27, CD 23, CE 24, DE 9")
    result = user.fit(**pairs, algorithm="divisive", k=2)
    assert result.partition == [list("ABC"), list("DE")]
    assert result.cut(k=3).partition == [["A"], list("BC"), list("DE")]
    assert result.heights == [9, 9, 12, 32]
    assert result.metrics["divisive_coefficient"] == approx(0.7)


def test_internal_measures(user):
    user.load("points", THREE_TRIPLES, mine=list("aaabbbccc"))
    result = user.evaluate("points", labels="mine", scale="none")
    expected = {
        "silhouette": 0.614855,
        "dunn": 1.140175,
        "wss": 14.666667,
        "bss": 121.555556 - 14.666667,
        "tss": 121.555556,
        "calinski_harabasz": 21.863636,
        "davies_bouldin": 0.424620,
    }
    assert {name: result.metrics[name] for name in expected} == approx(expected)
    assert result.assignments[0].silhouette == approx(0.718417)
    assert {row.method for row in result.view("metrics")} == {"exact"}


def test_external_measures(user):
    counts = np.array([(5, 1, 0), (1, 4, 1), (2, 0, 3)])
    clusters, classes = np.repeat(np.indices((3, 3)).reshape(2, -1), counts.ravel(), axis=1)
    user.load("items", mine=clusters, shape=np.array(list("xod"))[classes])
    result = user.evaluate("items", labels="mine", truth="shape")
    expected = {"purity": 12 / 17, "entropy": 0.956745, "nmi": 0.364562, "ari": 0.242915}
    assert {name: result.metrics[name] for name in expected} == approx(expected)
    by_cluster = result.view("cluster_metrics", "cluster")
    assert [row.value for row in by_cluster if row.metric == "purity"] == approx(
        [5 / 6, 4 / 6, 3 / 5]
    )
    cells = user.execute(
        "SELECT cluster, class, count FROM dbcluster.contingency WHERE run_id = %s", result.id
    )
    assert set(cells) == {(i + 1, "xod"[j], n) for (i, j), n in np.ndenumerate(counts) if n}
