import numpy as np
import pytest
from sklearn import metrics

from dbcluster.core.evaluation.external_measures import measure_external


def measure(labels, classes):
    result = measure_external(
        np.array(labels, dtype=np.int32), np.where(np.less(classes, 0), np.nan, classes)
    )
    return result, {found.name: found for found in result.measures}


def test_worked_example():
    counts = [5, 1, 0, 1, 4, 1, 2, 0, 3]
    result, found = measure(
        np.repeat(np.arange(9) // 3, counts), np.repeat(np.arange(9) % 3, counts)
    )
    expected = {"purity": 12 / 17, "entropy": 0.956745, "nmi": 0.364562, "ari": 0.242915}
    assert {name: found[name].value for name in expected} == pytest.approx(expected, abs=1e-6)
    assert found["purity"].per_cluster == pytest.approx([5 / 6, 4 / 6, 3 / 5])
    assert found["entropy"].per_cluster[2] == pytest.approx(0.970951, abs=1e-6)
    assert result.cell_counts.tolist() == [5, 1, 1, 4, 1, 2, 3]
    assert result.cell_classes.tolist() == [0, 1, 0, 1, 2, 0, 2]


def test_pair_counts_do_not_overflow():
    rows = np.arange(200_000)
    assert measure(rows % 2, rows % 4)[1]["ari"].value == pytest.approx(0.49999625, abs=1e-8)


def test_a_class_per_row_needs_no_square_table():
    rows = np.arange(200_000)
    result, found = measure(rows, rows[::-1])
    assert len(result.cell_counts) == len(rows)
    assert (found["ari"].value, found["nmi"].value) == pytest.approx((1, 1))


@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 10, 300])
    labels, classes = rng.integers(-1, rng.integers(6), n), rng.integers(rng.integers(1, 6), size=n)
    found = measure(labels, classes)[1]
    for name, oracle in [
        ("mutual_information", metrics.mutual_info_score),
        ("nmi", metrics.normalized_mutual_info_score),
        ("ari", metrics.adjusted_rand_score),
    ]:
        assert found[name].value == pytest.approx(oracle(classes, labels), abs=1e-12)


def test_unknown_classes_are_left_out_and_noise_is_a_group():
    result, found = measure([0, 0, -1, -1, 1], [0, 0, 0, 1, -1])
    assert result.cell_labels.tolist() == [-1, -1, 0]
    assert found["purity"].value == 0.75
    assert found["purity"].per_cluster == pytest.approx([1, np.nan], nan_ok=True)
    assert "unknown class (1)" in found["ari"].note
    assert "Noise rows (2)" in found["ari"].note


def test_no_known_class():
    result, found = measure([0, 1], [-1, -1])
    assert len(result.cell_counts) == 0
    assert [(m.value, bool(m.note)) for m in found.values()] == [(None, True)] * 5
