"""Inputs that trip other tools. A plain list is a column of one-dimensional rows."""

from functools import partial
from itertools import permutations

import numpy as np
import pytest

from dbcluster.runtime import memory
from tests.support.cases import ALGORITHMS, HALVES, TWO_GROUPS, asking

approx = partial(pytest.approx, abs=1e-6)

LINKAGES = ["single", "complete", "average", "centroid"]


@pytest.mark.parametrize(
    "asked",
    [asking(name, 2, 1.5) for name in ALGORITHMS]
    + [asking("agglomerative", 2, 0) | {"linkage": linkage} for linkage in LINKAGES],
    ids=ALGORITHMS + LINKAGES,
)
def test_a_large_offset_changes_nothing(user, asked):
    plain = user.cluster(TWO_GROUPS, **asked)
    moved = user.cluster(np.add(TWO_GROUPS, 1_700_000_000), **asked)
    assert moved.partition == HALVES
    assert (moved.metrics["wss"], moved.metrics["silhouette"]) == approx((4, 0.865657))
    assert moved.metrics == approx(plain.metrics, rel=1e-5)
    assert moved.heights == approx(plain.heights)


def test_a_constant_is_told_from_a_tiny_spread(user):
    user.load("points", [(0.1, 1e-12), (0.1, 2e-12), (0.1, 3e-12)])
    result = user.fit("points", features=["x1", "x2"], k=3)
    assert '"x1"' in result.warnings["constant_feature"]
    assert '"x2"' not in result.warnings["constant_feature"]
    scaled = result.values("centroids", "scaled_value", "feature, cluster")
    assert scaled == approx([0, 0, 0, -1.224745, 0, 1.224745])
    assert result.centres[:, 0].tolist() == [0.1] * 3


def test_nan_infinity_and_null_are_left_out(user):
    user.load("points", x=[0.0, 1, np.nan, np.inf, None, 10, 11])
    result = user.fit("points", k=2, scale="none")
    excluded = result.view("excluded_rows", "row_key")
    assert [row.row_key for row in excluded] == ["3", "4", "5"]
    assert all('"x"' in row.reason for row in excluded)
    assert result.centres.tolist() == [[0.5], [10.5]]
    assert (result.run.n_rows, result.run.n_excluded) == (4, 3)


def test_losing_over_half_of_the_rows_names_the_column(user):
    user.load("points", full=[1, 2, 3, 4, 5], sparse=[1, None, None, None, 2])
    assert '"sparse" is missing in 3' in user.failure("points", features=["full", "sparse"], k=2)


def test_numerics_keep_more_digits_than_a_float4(user):
    user.execute("""
        CREATE TABLE points (id serial, x numeric);
        INSERT INTO points (x) VALUES (16777216.00), (16777216.50), (16777217.00)
    """)
    result = user.fit("points", k=3, scale="none")
    assert (result.labels, result.metrics["wss"]) == ([1, 2, 3], 0)


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "som", "agglomerative", "divisive"])
def test_too_few_distinct_rows(user, algorithm):
    user.load("points", [2, 2, 2, 7, 7, 7])
    assert "only 2 " in user.failure("points", k=3, algorithm=algorithm)


def test_a_start_that_empties_a_cluster(user):
    result = user.cluster([0, 0, 1, 10, 11, 30], init=[1, 2, 4], model="emptied")
    assert list(result.groups) == [1, 2, 3]
    assert user.score("emptied", "points").labels == result.labels


def test_one_iteration_leaves_a_consistent_result(user):
    points = np.array([0, 2, 3, 10])
    result = user.cluster(points, init=[1, 2], max_iter=1)
    gaps = np.abs(points[:, None] - result.centres.T)
    assert result.labels == (gaps.argmin(axis=1) + 1).tolist()
    assert result.metrics["wss"] == approx((gaps.min(axis=1) ** 2).sum())
    assert [row.distance for row in result.assignments] == approx(gaps.min(axis=1))
    assert not result.run.converged
    assert "max_iter" in result.warnings["not_converged"]


def test_kmedoids_swaps_across_clusters(user):
    result = user.cluster([*TWO_GROUPS, 30, 31, 32], algorithm="kmedoids", init=[1, 3, 6])
    assert result.centres.ravel().tolist() == [1, 11, 31]
    assert result.values("clusters", "medoid_key", "cluster") == ["2", "5", "8"]
    assert result.metrics["medoid_cost"] == 6


def test_centroid_linkage_may_merge_lower_than_before(user):
    result = user.cluster(
        [(0, 0), (2, 0), (1, 1.8)], algorithm="agglomerative", linkage="centroid", k=2
    )
    assert result.heights == approx([2, 1.8])
    assert result.partition == [[1, 2], [3]]


@pytest.mark.parametrize("k", [2, 4])
def test_tied_heights_still_give_k_clusters(user, k):
    result = user.cluster([0, 1, 2, 3], algorithm="agglomerative", linkage="single", k=k)
    assert len(result.groups) == result.run.k == k


def test_wards_heights(user):
    assert user.cluster([0, 2, 10], algorithm="agglomerative", k=2).heights == approx(
        [2, 10.392305]
    )


def test_a_tree_that_cannot_fit_in_memory_is_refused(user, monkeypatch):
    user.execute("""
        CREATE TABLE big AS SELECT id, sin(id) AS x, cos(2 * id) AS y
        FROM generate_series(1, 70000) id
    """)
    monkeypatch.setattr(memory, "_limit", 4e9)
    error = user.failure("big", algorithm="agglomerative", linkage="average", k=3)
    assert "70,000 rows needs about" in error
    assert "limit of 4.0 GB" in error
    assert "ward" in error


def test_eps_includes_its_edge(user):
    line = [(0, 0), (3, 4), (6, 8)]
    assert user.cluster(line, algorithm="dbscan", eps=5, min_points=3).labels == [1, 1, 1]
    result = user.cluster(line, algorithm="dbscan", eps=4.999, min_points=3)
    assert (result.labels, result.run.k, result.metrics["noise_share"]) == ([-1, -1, -1], 0, 1)
    assert "eps" in result.warnings["all_noise"]


@pytest.mark.parametrize("kind", ["numeric", "real"])
def test_prices_a_tenth_apart_are_within_a_tenth(user, kind):
    user.execute(f"""
        CREATE TABLE t AS SELECT i AS id, (i * 0.1)::{kind} AS price FROM generate_series(1, 30) i
    """)
    request = {"features": ["price"], "scale": "none"}
    fitted = user.fit("t", model="m", algorithm="dbscan", eps=0.1, min_points=3, **request)
    assert fitted.labels == user.score("m", "t").labels == [1] * 30
    tree = user.fit("t", algorithm="agglomerative", linkage="single", k=2, **request)
    assert tree.cut(height=0.1).run.k == 1
    assert tree.cut(height=0.0999).run.k == 30


def test_the_valleys_of_one_feature_make_no_clusters(user):
    values = np.random.default_rng(0).normal(size=20_000) + 5 * (np.arange(20_000) % 3)
    assert user.fit(user.load("t", x=values), algorithm="dbscan").run.k == 3


def test_a_column_of_counts_is_not_cut_into_stripes(user):
    user.execute("""
        CREATE TABLE t AS
        SELECT i AS id, 3 + 15 * (i % 2) + i % 5 AS orders, 100 + 300 * (i % 2) + i % 61 AS spend
        FROM generate_series(1, 600) i
    """)
    assert user.fit("t", algorithm="dbscan").labels == [1, 2] * 300


@pytest.mark.parametrize("step", [1, -1])
def test_a_border_row_joins_its_nearest_core(user, step):
    points = [0, 1, 2, 4, 13, 23, 25, 26, 27][::step]
    labels = user.cluster(points, algorithm="dbscan", eps=10, min_points=4).labels[::step]
    assert labels == [1] * 5 + [2] * 4


def test_dbscan_with_every_row_in_reach_of_every_other(user, monkeypatch):
    user.execute("""
        CREATE TABLE big AS SELECT id, sin(id) AS x, cos(2 * id) AS y
        FROM generate_series(1, 100000) id
    """)
    monkeypatch.setattr(memory, "_limit", 4e9)
    result = user.fit("big", algorithm="dbscan", eps=5, scale="none")
    assert result.values("clusters", "size", "cluster") == [100_000]


def test_noise_takes_no_part_in_the_silhouette(user):
    result = user.cluster([0, 1, 10, 11, -50, 60], algorithm="dbscan", eps=1.5, min_points=2)
    assert result.labels == [1, 1, 2, 2, -1, -1]
    assert result.metrics["silhouette"] == approx(0.899749)
    assert result.metrics["noise_share"] == approx(1 / 3)


def test_silhouettes_of_a_lone_row_and_a_lone_cluster(user):
    user.load("points", [0, 2, 10], two=list("aab"), one=list("aaa"))
    result = user.evaluate("points", labels="two", scale="none")
    assert [row.silhouette for row in result.assignments] == approx([0.8, 0.75, 0])
    result = user.evaluate("points", labels="one", scale="none")
    [silhouette] = [row for row in result.view("metrics") if row.metric == "silhouette"]
    assert silhouette.value is None
    assert "one cluster" in silhouette.note


def test_pair_counts_do_not_overflow(user):
    user.execute("""
        CREATE VIEW big AS SELECT id, id % 2 AS two, id % 4 AS four
        FROM generate_series(0, 199999) id
    """)
    result = user.evaluate("big", labels="two", truth="four")
    assert result.metrics["ari"] == approx(0.49999625, abs=1e-8)


def test_a_zero_vector_has_no_cosine(user):
    result = user.cluster([(1, 0), (9, 1), (0, 0), (0, 2), (1, 9)], k=2, distance="cosine")
    assert result.partition == [[1, 2], [4, 5]]
    [excluded] = result.view("excluded_rows")
    assert excluded.row_key == "3"
    assert "zero vector" in excluded.reason


def test_haversine_crosses_the_date_line(user):
    user.load("places", [(0, 179.9995), (0, -179.9995)])
    tree = user.fit("places", algorithm="agglomerative", distance="haversine", k=1)
    assert tree.heights == approx([111.2], abs=0.01)
    [(latitude, longitude)] = user.fit("places", distance="haversine", k=1).centres
    assert (latitude, abs(longitude)) == approx((0, 180))


def test_a_maps_x_and_y_are_not_swapped(user):
    points = np.random.default_rng(0).random((200, 2)) * (2, 3)
    result = user.cluster(points, algorithm="som", grid=[2, 3], k=2)
    units = result.view("som_units", "unit")
    assert [(unit.x, unit.y) for unit in units] == list(np.ndindex(2, 3))
    weights = np.reshape(result.values("som_weights", "value", "unit, feature"), (2, 3, 2))
    assert (np.abs(np.diff(weights[..., 1], axis=1)) > 0.5).all()
    assert (np.abs(np.diff(weights[..., 0], axis=0)) > 0.5).all()


def test_a_squares_corners_are_split_alike_in_any_physical_order(user):
    corners, seen = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]), set()
    for order in list(permutations(range(4)))[::5]:
        user.load("points", corners[list(order)], id=order)
        seen.add(tuple(user.fit("points", k=2, scale="none").labels))
    assert len(seen) == 1
