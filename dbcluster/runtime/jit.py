"""The one place where functions are compiled, by numba. A compiled function is a "kernel"."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from dbcluster.runtime.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# A plain 0 as an argument makes numba compile the callee once more, for that constant.
ZERO = cast(int, np.int64(0))

# Lets sums vectorise, and leaves NaN and infinity their meaning.
_REORDER_SUMS = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile to serial code that frees the GIL and keeps the order of its arithmetic."""
    return _compile(function)


def fast_kernel(function: Function) -> Function:
    """As `kernel`, but sums may be reordered and fused."""
    return _compile(function, fastmath=_REORDER_SUMS)


def inline(function: Function) -> Function:
    """A small helper that is pasted into the kernels that call it."""
    return _compile(function, inline="always")


def step(function: Function) -> Function:
    """As `inline`, but pasted by LLVM, so it is compiled once and keeps its order of arithmetic.

    Around a real call numba counts references to each array, which can outlast the work itself.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["forceinline"] = True
    return compiled


def _compile(function: Function, **flags: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **flags)(function)
    compiled._cache = KernelCache(compiled)
    return compiled
