import numpy as np
import pytest

from dbcluster.core.prepare.moments import measure_moments


@pytest.mark.parametrize("unit", [1e-300, 1, 1e306])
@pytest.mark.parametrize("unit_of_weight", [1e-60, 1, 1e15])
def test_the_units_of_values_and_weights_change_no_moment(unit, unit_of_weight):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=300), rng.random(300)
    mean = np.average(values, weights=weights)
    deviation = np.average((values - mean) ** 2, weights=weights) ** 0.5
    found = measure_moments(values * unit, [], weights * unit_of_weight)
    assert (found.mean[0] / unit, found.deviation[0] / unit) == pytest.approx((mean, deviation))
