import numpy as np
import pytest

from dbcluster.runtime.simd import VECTOR_BYTES, aligned_zeros, multiply


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1, 1), (6, 2, 32), (7, 50, 33), (23, 9, 100)])
def test_the_product_is_numpys_and_writes_nothing_else(shape, dtype):
    height, depth, width = shape
    rng = np.random.default_rng(0)
    left = rng.integers(-9, 9, (height, depth)).astype(dtype)  # whole numbers are never rounded
    right, out = aligned_zeros(depth, width, dtype), aligned_zeros(height + 6, width, dtype)
    right[:, :width] = rng.integers(-9, 9, (depth, width))
    multiply(left, right, out)
    np.testing.assert_array_equal(out[:height], left @ right)
    assert not out[height:].any()
    assert out.ctypes.data % VECTOR_BYTES == out.strides[0] % VECTOR_BYTES == 0
