"""The one place where functions are compiled."""

import functools
import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs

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
    # numba notices a change to a kernel's own file only, so the folder stands for the others.
    numba.config.CACHE_DIR = str(_cache_root() / _fingerprint(function.__module__))
    return numba.njit(cache=True, nogil=True, error_model="numpy", **flags)(function)


@functools.cache
def _cache_root() -> Path:
    root = platformdirs.user_cache_path("dbcluster") / "kernels"
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    return root if os.access(root, os.W_OK) else Path(tempfile.mkdtemp(prefix="dbcluster-"))


@functools.cache
def _fingerprint(module_name: str) -> str:
    """A hash of the module's source, of every module whose kernels it imports, and of this one."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(inspect.getsource(module).encode() + Path(__file__).read_bytes())
    imported = {
        value.__module__
        for value in vars(module).values()
        if type(value).__module__.startswith("numba.") and callable(value)
    }
    for name in sorted(imported - {module_name}):
        if name.startswith("dbcluster."):
            digest.update(_fingerprint(name).encode())
    return digest.hexdigest()[:16]
