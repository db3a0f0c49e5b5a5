"""Explicit vector arithmetic (SIMD) for kernels, and a product of small matrices built on it.

The compiler vectorises only an innermost loop, and only a long one pays. BLAS repacks its inputs at
each call, and may not know the processor's widest registers. Here a kernel holds a vector of
numbers as one value: `load` makes it, `+`, `-` and `*` work on each lane, and `store` writes it.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from dbcluster.runtime.jit import kernel, step

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Two registers, so that the six sums of `multiply` keep twelve busy. No result depends on it.
VECTOR_BYTES = 128 if "+avx512f" in _FEATURES else 64
SINGLE_LANES, DOUBLE_LANES = VECTOR_BYTES // 4, VECTOR_BYTES // 8
_TILE_ROWS = 6


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Float) -> None:
        self.dtype, self.lanes = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({self.lanes} x {dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _address(context: Any, builder: Any, matrix: Any, arguments: Any) -> Any:
    array = context.make_array(matrix)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:3])
    return builder.bitcast(first, context.get_value_type(_Vector(matrix.dtype)).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The vector that starts at `matrix[row, column]`. The row must have room for all of it."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, matrix, arguments), align=1)

    signature = _Vector(matrix.dtype)(matrix, types.intp, types.intp)
    return (signature, generate) if matrix.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, matrix, arguments), align=1)

    signature = types.void(matrix, types.intp, types.intp, _Vector(matrix.dtype))
    return (signature, generate) if matrix.layout == "C" else None


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    """Lets an operator take a vector on its left, and a vector or one number on its right."""

    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        is_number = not isinstance(right, _Vector)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            a, b = arguments
            if is_number:
                zeros = ir.VectorType(cgutils.int32_t, left.lanes)(None)
                first = builder.insert_element(a.type(None), b, cgutils.int32_t(0))
                b = builder.shuffle_vector(first, first, zeros)
            return getattr(builder, instruction)(a, b, flags=["contract"])

        return left(left, left.dtype if is_number else left), generate

    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if isinstance(a, _Vector) else None

    for operation in operations:
        overload(operation, strict=False)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")


@kernel
def aligned_zeros(n_rows: int, n_columns: int, dtype: Any = np.float64) -> NDArray[Any]:
    """With the columns rounded up to whole vectors, none of which straddles two cache lines."""
    size = np.empty(0, dtype).itemsize
    lanes = VECTOR_BYTES // size
    width = (n_columns + lanes - 1) // lanes * lanes
    memory = np.zeros(n_rows * width + lanes, dtype)
    start = -np.int64(memory.ctypes.data) % VECTOR_BYTES // size
    return memory[start : start + n_rows * width].reshape(n_rows, width)


@step
def copy_into(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Copies a matrix into one that may be padded. An assignment to a slice is far slower."""
    for i in range(len(source)):
        for f in range(source.shape[1]):
            target[i, f] = source[i, f]


@step
def multiply(left: NDArray[Any], right: NDArray[Any], out: NDArray[Any], at: int = 0) -> None:
    """Writes `left @ right` into `out`, from column `at`. Its width must be of whole vectors."""
    last = len(left) - 1
    for column in range(0, right.shape[1], VECTOR_BYTES // right.itemsize):
        for first in range(0, len(left), _TILE_ROWS):
            # Past the end, the last row is repeated. Unsigned indices need no check for a sign.
            a, b = np.uint64(first), np.uint64(min(first + 1, last))
            c, d = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
            e, f = np.uint64(min(first + 4, last)), np.uint64(min(first + 5, last))
            x = load(right, 0, column)
            sum_a, sum_b, sum_c = x * left[a, 0], x * left[b, 0], x * left[c, 0]
            sum_d, sum_e, sum_f = x * left[d, 0], x * left[e, 0], x * left[f, 0]
            for term in range(1, left.shape[1]):
                x, i = load(right, term, column), np.uint64(term)
                sum_a += x * left[a, i]
                sum_b += x * left[b, i]
                sum_c += x * left[c, i]
                sum_d += x * left[d, i]
                sum_e += x * left[e, i]
                sum_f += x * left[f, i]
            store(out, a, at + column, sum_a)
            store(out, b, at + column, sum_b)
            store(out, c, at + column, sum_c)
            store(out, d, at + column, sum_d)
            store(out, e, at + column, sum_e)
            store(out, f, at + column, sum_f)
