import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from dbcluster.algorithms import SOM
from dbcluster.core.algorithms.som import training
from dbcluster.core.algorithms.som.lattice import build_lattice
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import COSINE, EUCLIDEAN
from dbcluster.errors import InputError
from tests.core.support import as_space, fit_with, planted, with_threads

SHAPES = [
    ([5, 4], "rectangular"),
    ([9, 5], "hexagonal"),
    ([3, 4, 2], "rectangular"),
    ([1, 6], "hexagonal"),
    ([12, 1], "hexagonal"),
]


def fit(points, k, metric=EUCLIDEAN, **options):
    return fit_with(SOM, as_space(points, metric), k, **options)


def measures(clustering):
    return {measure.name: measure.value for measure in clustering.measures}


def lattice_distances(positions, topology):
    places = positions.astype(float)
    if topology == "hexagonal":
        places[:, 0] += positions[:, 1] % 2 / 2
        places[:, 1] *= np.sqrt(3) / 2
    return cdist(places, places)


def plain_online_rule(points, weights, apart, schedule, rng):
    rows = np.concatenate(
        [rng.permutation(len(points)) for _ in range(schedule.n_steps // len(points))]
    )
    rates = schedule.rate * np.geomspace(1, training.LAST_RATE_SHARE, len(rows) + 1)
    radii = np.geomspace(schedule.radius, training.LAST_RADIUS, len(rows) + 1)
    for x, alpha, radius in zip(points[rows], rates, radii, strict=False):
        gaps = apart[np.linalg.norm(weights - x, axis=1).argmin()]
        theta = (
            gaps <= radius + 1e-12 if schedule.is_bubble else np.exp(-((gaps / radius) ** 2) / 2)
        )
        weights = weights + (theta * alpha)[:, None] * (x - weights)
    return weights


@pytest.mark.parametrize(("grid", "topology"), SHAPES)
@pytest.mark.parametrize("is_bubble", [False, True])
def test_training_is_the_online_rule(grid, topology, is_bubble, monkeypatch):
    monkeypatch.setattr(training, "_WORK_PER_REPORT", 2_000)
    rng = np.random.default_rng(0)
    lattice = build_lattice(grid, topology == "hexagonal")
    points, weights = rng.normal(size=(40, 5)), rng.normal(size=(np.prod(grid), 5))
    schedule = training.Schedule(120, 0.3, 2.0, is_bubble)
    apart = lattice_distances(lattice.positions, topology)
    expected = plain_online_rule(points, weights, apart, schedule, np.random.default_rng(1))
    rng = np.random.default_rng(1)
    found = training.train(points, np.zeros(5), weights, lattice, schedule, rng, silent)
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(("grid", "topology"), SHAPES)
def test_the_map_agrees_with_its_definitions(grid, topology):
    points = np.random.default_rng(0).normal(size=(300, 4))
    result = fit(points, 3, grid=grid, topology=topology, init="random")
    som, gaps = result.som, cdist(points, result.som.weights)
    best, second = np.argsort(gaps, axis=1)[:, :2].T
    apart = lattice_distances(som.positions, topology)
    touching = (apart > 0) & (apart < (1.01 if topology == "hexagonal" else 1.8))
    heights = (cdist(som.weights, som.weights) * touching).sum(axis=1) / touching.sum(axis=1)

    assert np.array_equal(som.row_units, best)
    assert np.array_equal(som.hits, np.bincount(best, minlength=np.prod(grid)))
    assert np.array_equal(result.labels, som.unit_labels[best])
    assert set(result.labels) == set(som.unit_labels) == {0, 1, 2}
    np.testing.assert_allclose(som.u_heights, heights)
    assert measures(result) == pytest.approx(
        {
            "quantization_error": gaps.min(axis=1).mean(),
            "topographic_error": 1 - touching[best, second].mean(),
        }
    )


def test_x_and_y_are_not_swapped():
    points = np.random.default_rng(0).random((600, 2)) * [3, 2]
    som = fit(points, 2, grid=[2, 3]).som
    assert som.positions.tolist() == [[x, y, 0] for x in range(2) for y in range(3)]
    assert abs(np.corrcoef(som.positions[:, 1], som.weights[:, 0])[0, 1]) > 0.95


@pytest.mark.parametrize("init", ["pca", "random"])
@pytest.mark.parametrize("neighborhood", ["gaussian", "bubble"])
def test_a_flat_sheet_is_mapped_in_order(init, neighborhood):
    points = np.random.default_rng(0).random((2_000, 2))
    found = measures(fit(points, 2, grid=[8, 8], init=init, neighborhood=neighborhood))
    assert found["topographic_error"] < 0.03
    assert found["quantization_error"] < 0.053  # a perfect 8 x 8 grid has 0.048


@pytest.mark.parametrize("n_columns", [3, 300])
def test_defaults_find_blobs(n_columns):
    points, truth = planted(200, n_columns, 4, spread=8, seed=1)
    result = fit(points, 4)
    assert adjusted_rand_score(truth, result.labels) == 1
    assert result.chosen == {"grid": [9, 9], "epochs": 81}
    assert result.centres is None


def test_an_offset_changes_nothing():
    values = np.array([0, 1, 2, 10, 11, 12])
    plain, moved = fit(values, 2), fit(values + 1_700_000_000, 2)
    assert adjusted_rand_score(plain.labels, values > 5) == 1
    assert np.array_equal(plain.labels, moved.labels)
    np.testing.assert_allclose(moved.som.weights - 1_700_000_000, plain.som.weights, atol=1e-6)


def test_a_spherical_map_has_unit_weights():
    points, truth = planted(300, 6, 3, spread=8, seed=1)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    result = fit(points, 3, metric=COSINE)
    gaps = cdist(points, result.som.weights, "cosine")
    np.testing.assert_allclose(np.linalg.norm(result.som.weights, axis=1), 1)
    assert measures(result)["quantization_error"] == pytest.approx(gaps.min(axis=1).mean())
    assert adjusted_rand_score(truth, result.labels) == 1


def test_a_tie_goes_to_the_later_unit():
    assert fit([4.0], 1, grid=[2, 2]).som.hits.tolist() == [0, 0, 0, 1]


def test_one_unit_has_no_topographic_error():
    found = measures(fit([1, 2, 3], 1, grid=[1, 1]))
    assert found["topographic_error"] is None


def test_more_clusters_than_units_with_rows_are_refused():
    with pytest.raises(InputError, match="only 2 of the map's"):
        fit([2, 2, 2, 7, 7, 7], 3)


def test_any_thread_count_gives_the_same():
    points, _ = planted(10_000, 3, 5, spread=8, seed=1)
    results = [with_threads(count, lambda: fit(points, 5, grid=[6, 6])) for count in (1, 3)]
    assert np.array_equal(results[0].labels, results[1].labels)
    assert results[0].measures == results[1].measures


@pytest.mark.parametrize(
    ("grid", "topology"), [([40, 30], "hexagonal"), ([12, 10, 9], "rectangular")]
)
def test_a_large_maps_shortcuts_cost_no_quality(grid, topology, monkeypatch):
    points, _ = planted(1500, 5, 6, spread=3, seed=2)
    quick = measures(fit(points, 6, grid=grid, topology=topology, epochs=40))
    monkeypatch.setattr(training, "_LARGE_MAP", 10_000)
    plain = measures(fit(points, 6, grid=grid, topology=topology, epochs=40))
    assert quick != plain
    assert quick["quantization_error"] < 1.02 * plain["quantization_error"]
    assert quick["topographic_error"] < plain["topographic_error"] + 0.04  # seeds differ so
