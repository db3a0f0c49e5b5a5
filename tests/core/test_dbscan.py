import numpy as np
import pytest
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score

from dbcluster.algorithms import DBSCAN
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.arrays import NOISE
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.neighbours.nearest import nearest_rows
from dbcluster.core.geometry.space import EUCLIDEAN, GOWER, HAVERSINE, MANHATTAN, Space
from dbcluster.errors import InputError
from tests.core.neighbour_cases import every_route, make_space, plain_distances
from tests.core.support import fit_with, peak_bytes, with_threads


def fit(rows, progress=silent, **options):
    return fit_with(DBSCAN, rows, 0, progress=progress, **options)


def on_earth(degrees):
    lat, lon = np.radians(degrees).T
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return Space(points, HAVERSINE)


def three_blobs(n_rows, n_columns):
    truth = np.arange(n_rows) % 3
    points = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    points[:, 0] += 14 * truth
    return points, truth


@pytest.mark.parametrize("offset", [0, 1_700_000_000])
def test_a_row_at_exactly_eps_is_a_neighbour(offset):
    rows = np.array([(0, 0), (3, 4), (6, 8)]) + offset
    result = fit(rows, eps=5, min_points=3)
    assert result.labels.tolist() == [0, 0, 0]
    assert result.labeller.rows.tolist() == [1]
    assert not result.cautions
    assert fit(rows, eps=4.999, min_points=3).labels.tolist() == [NOISE] * 3


def test_eps_is_not_squared():
    assert np.sqrt(3) ** 2 < 3
    assert fit([(0, 0, 0), (1, 1, 1)], eps=np.sqrt(3), min_points=2).labels.tolist() == [0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_a_border_row_joins_its_nearest_core_row_in_any_order(seed):
    values = np.random.default_rng(seed).permutation([0, 1, 2, 4, 13, 23, 25, 26, 27])
    labels = dict(zip(values, fit(values, eps=10, min_points=4).labels, strict=True))
    assert labels[13] == labels[4] != labels[23]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tied_border_row_joins_the_later_core_row(sign):
    values = sign * np.array([0, 1, 2, 3, 13, 23, 24, 25, 26])
    assert fit(values, eps=10, min_points=4).labels.tolist() == [0] * 4 + [1] * 5


def test_noise():
    labels = fit([0, 1, 10, 11, -50, 60], eps=1.5, min_points=2).labels
    assert labels.tolist() == [0, 0, 1, 1, NOISE, NOISE]


def test_haversine_eps_is_in_metres_across_the_date_line():
    space = on_earth([(0, 179.9995), (0, -179.9995)])
    assert fit(space, eps=111.3, min_points=2).k == 1
    assert fit(space, eps=111.1, min_points=2).k == 0
    assert fit(on_earth([(0, 0), (0, 180)]), eps=1e8, min_points=2).k == 1


@every_route
@pytest.mark.parametrize("on_grid", [False, True])
def test_agrees_with_scikit_learn_and_with_scoring(metric, n_columns, on_grid):
    space = make_space(metric, 1400, n_columns, on_grid=on_grid)
    matrix = np.maximum(plain_distances(space, space.points), 0)
    ranked = np.sort(matrix, axis=1)
    for min_points, quantile in [(1, 0.5), (4, 0.6), (50, 0.3)]:
        eps = 1.0001 * np.quantile(ranked[:, max(1, min_points - 1)], quantile) + 1e-9
        result = fit(space, eps=eps, min_points=min_points)
        oracle = cluster.DBSCAN(eps, min_samples=min_points, metric="precomputed").fit(matrix)
        core_rows = result.labeller.rows
        assert np.array_equal(core_rows, oracle.core_sample_indices_)
        assert np.array_equal(result.labels[core_rows], oracle.labels_[core_rows])
        assert np.array_equal(result.labels == NOISE, oracle.labels_ == NOISE)
        nearest, distances = nearest_rows(space.take(core_rows), space.points)
        scored = np.where(distances <= eps, result.labels[core_rows[nearest]], NOISE)
        assert np.array_equal(scored, result.labels)


@pytest.mark.parametrize("offset", [0, 1_700_000_000])
def test_wide_rows_at_exactly_eps(offset):
    step = np.zeros(1536)
    step[[5, 900]] = 3, 4
    rows = offset + np.arange(600)[:, None] * step
    assert set(fit(rows, eps=5, min_points=3).labels) == {0}
    assert set(fit(rows, eps=4.9999999, min_points=2).labels) == {NOISE}


@pytest.mark.parametrize(("n_columns", "min_points"), [(2, 5), (2, 100_000), (8, 5), (40, 5)])
def test_100000_rows_all_within_eps(n_columns, min_points):
    points = np.random.default_rng(0).random((100_000, n_columns))
    result = fit(points, eps=10, min_points=min_points)
    assert set(result.labels) == {0}
    assert len(result.labeller.rows) == 100_000


@pytest.mark.parametrize("n_columns", [2, 30])
def test_a_gower_row_with_no_values_is_its_own_neighbour(n_columns):
    points = np.array([[np.nan], [0.0], [0.0]]).repeat(n_columns, axis=1)
    space = Space(points, GOWER, np.array([[1.0], [0.0]]).repeat(n_columns, axis=1))
    assert fit(space, eps=0.5, min_points=1).labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize(("n_rows", "n_columns"), [(20_000, 2), (2500, 30)])
def test_thread_count_changes_nothing(n_rows, n_columns):
    space = make_space("euclidean", n_rows, n_columns)
    one, five = (with_threads(n, lambda: fit(space)) for n in (1, 5))
    assert one.chosen == five.chosen
    assert np.array_equal(one.labels, five.labels)


@pytest.mark.parametrize("n_columns", [2, 30])
def test_progress_rises_to_one(n_columns):
    shares = []
    with_threads(1, lambda: fit(make_space("euclidean", 3000, n_columns), shares.append))
    assert np.diff([0, *shares]).min() > -1e-12
    assert shares[-1] == 1


@pytest.mark.parametrize("shape", [(200_000, 2), (4000, 200)])
def test_the_memory_estimate_is_close_above_the_peak(shape):
    space = make_space("euclidean", *shape)
    peak = with_threads(1, lambda: peak_bytes(lambda: fit(space)))
    assert peak <= with_threads(1, lambda: DBSCAN.memory(Problem(space), 0)) <= 3 * peak


def test_all_noise_comes_with_a_remedy():
    result = fit([0, 5, 9], eps=1, min_points=2)
    assert len(result.labeller.rows) == 0
    assert [caution.code for caution in result.cautions] == ["all_noise"]
    assert "Raise eps" in result.cautions[0].message


@pytest.mark.parametrize("rows", [[1], [1, 2], [1, 1]])
def test_fewer_rows_than_min_points(rows):
    result = fit(rows)
    assert set(result.labels) == {NOISE}
    assert f"at most the number of rows, {len(rows)}" in result.cautions[0].message


def test_distances_that_overflow_are_refused():
    with pytest.raises(InputError, match="Scale the features"):
        fit([0, 1e200, -1e200])


@pytest.mark.parametrize(
    ("metric", "n_rows", "n_columns", "expected"),
    [
        ("euclidean", 50, 1, 5),
        ("gower", 50, 4, 8),
        ("cosine", 50, 40, 20),
        ("haversine", 50, 3, 5),
        ("euclidean", 1000, 2, 11),
        ("euclidean", 1000, 8, 16),
        ("haversine", 90_000, 3, 50),
    ],
)
def test_default_min_points(metric, n_rows, n_columns, expected):
    assert fit(make_space(metric, n_rows, n_columns)).chosen["min_points"] == expected


@every_route
def test_the_reported_options_give_the_same_labels(metric, n_columns):
    space = make_space(metric, 700, n_columns, on_grid=True)
    estimated = fit(space)
    assert estimated.k > 0
    assert np.array_equal(fit(space, **estimated.chosen).labels, estimated.labels)


@pytest.mark.parametrize(
    ("points", "truth"),
    [
        *[three_blobs(*shape) for shape in [(300, 1), (60, 2), (3000, 2), (1000, 8), (900, 50)]],
        datasets.make_moons(500, noise=0.06, random_state=0),
        datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=0),
    ],
)
def test_estimated_eps_finds_the_clusters(points, truth):
    result = fit(points)
    assert result.k == truth.max() + 1
    assert adjusted_rand_score(truth, result.labels) > 0.9


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("n_rows", [2000, 40_000, 1_000_000])
def test_the_defaults_make_no_clusters_of_chance_at_any_size(n_rows, n_columns):
    rng = np.random.default_rng(0)
    apart, truth = three_blobs(n_rows, n_columns)
    overlapping = apart.copy()
    overlapping[:, 0] -= 12 * truth
    for points, k in [(rng.random(apart.shape), 1), (overlapping, 1), (apart, 3)]:
        result = fit(points)
        assert result.k == k
        assert result.sizes.min() > 0.95 * n_rows / k


def test_the_defaults_make_no_crumbs_between_touching_blobs():
    points, truth = three_blobs(500_000, 2)
    points[:, 0] -= 8 * truth
    result = fit(points)
    assert result.k == 3
    assert result.sizes.min() > 0.85 * len(points) / 3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_rows", [20_000, 200_000])
def test_the_defaults_make_no_crumbs_in_the_valleys_of_one_feature(n_rows, seed):
    values = np.random.default_rng(seed).normal(size=n_rows) + 5 * (np.arange(n_rows) % 3)
    result = fit(values)
    assert result.k == 3
    assert result.sizes.min() > 0.9 * n_rows / 3


def test_a_small_far_group_on_one_feature_is_no_crumb():
    values = np.random.default_rng(0).normal(size=20_000)
    values[:60] = 30 + values[:60] / 100
    assert sorted(fit(values).sizes)[:-1] == [60]


def test_the_defaults_make_no_clusters_of_background_noise():
    rings, truth = datasets.make_circles(8000, noise=0.04, factor=0.5, random_state=0)
    background = np.random.default_rng(0).uniform(-1.5, 1.5, (800, 2))
    result = fit(np.vstack([rings, background]))
    assert result.k == 2
    assert adjusted_rand_score(truth, result.labels[:8000]) > 0.99


def test_estimated_eps_on_many_gps_points_leaves_strays_as_noise():
    points, truth = three_blobs(60_000, 2)
    strays = np.random.default_rng(1).uniform(-60, 60, (100, 2))
    labels = fit(on_earth(np.vstack([strays, points / 100 + (48, 2)]))).labels
    assert set(labels[:100]) == {NOISE}
    assert adjusted_rand_score(truth, labels[100:]) > 0.99


def test_estimated_eps_looks_past_copies():
    points, truth = three_blobs(30_000, 2)
    assert adjusted_rand_score(truth, fit(points.round()).labels) > 0.99
    repeated = Space(points[:300].repeat(30, axis=0), MANHATTAN)
    assert adjusted_rand_score(truth[:300].repeat(30), fit(repeated).labels) > 0.99


@pytest.mark.parametrize("values", [[4], [2, 7], [0, 1, 5, 90]])
def test_a_few_piles_of_copies_are_the_clusters(values):
    result = fit(np.repeat(values, 40))
    assert result.labels.tolist() == np.repeat(range(len(values)), 40).tolist()


@pytest.mark.parametrize("stored_as", [np.float64, np.float32])
@pytest.mark.parametrize(("first", "metric"), [(1, EUCLIDEAN), (1, MANHATTAN), (900, EUCLIDEAN)])
def test_tenths_cluster_as_whole_numbers_do(stored_as, first, metric):
    whole = first + np.delete(np.arange(60.0), [20, 40, 42])[:, None]
    tenths = Space((whole / 10).astype(stored_as).astype(float), metric)
    for min_points in (2, 3):  # at 3, the ends of each stretch are border rows
        expected = fit(Space(whole, metric), eps=1, min_points=min_points)
        result = fit(tenths, eps=0.1, min_points=min_points)
        assert expected.k == 3
        assert np.array_equal(result.labels, expected.labels)
        assert np.array_equal(result.labeller.label(tenths), expected.labels)


@pytest.mark.parametrize("transform", [np.asarray, np.log1p])
def test_a_column_of_counts_makes_no_stripes(transform):
    i = np.arange(1, 601)
    points = transform(np.column_stack([3 + 15 * (i % 2) + i % 5, 100 + 300 * (i % 2) + i % 61]))
    assert adjusted_rand_score(i % 2, fit(points / points.std(axis=0)).labels) == 1


def test_one_tight_cluster_does_not_set_eps_for_the_others():
    truth = np.arange(210) % 7
    centres = np.vstack([np.zeros(3), 3 * np.eye(3), -3 * np.eye(3)])
    noise = np.random.default_rng(0).uniform(-0.6, 0.6, (210, 3))
    points = centres[truth] + noise * np.where(truth == 0, 0.1, 1)[:, None]
    assert adjusted_rand_score(truth, fit(points).labels) == 1


@pytest.mark.parametrize("seed", range(3))
def test_cities_are_not_joined_through_the_countryside(seed):
    rng = np.random.default_rng(seed)
    cities = np.array([(40 + 2 * (i // 4), 2.5 * (i % 4)) for i in range(12)])
    suburbs = cities[np.arange(1200) % 12] + 0.1 * rng.standard_t(3, (1200, 2))
    countryside = rng.uniform((39, -1), (45, 9), (1500, 2))
    result = fit(on_earth(np.vstack([cities, suburbs, countryside])))
    assert len(set(result.labels[:12])) >= 10
    assert result.sizes.max() < 0.25 * 2700


def test_messages_give_eps_with_its_unit():
    result = fit(on_earth([(0, 0), (1, 1)]), eps=2500, min_points=2)
    assert "eps = 2,500 metres (2.5 km)." in result.cautions[0].message
    assert fit([0, 1], eps=2, scale="standard").measures[0].note == "2 standard deviations."
