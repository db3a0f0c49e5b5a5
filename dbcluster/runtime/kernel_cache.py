"""Keeps compiled kernels on disk, each under a hash of all that went into it.

numba's own cache notices a change to a kernel's file only. But the compiled code also holds the
constants and other kernels that it uses, wherever those are defined.
"""

import dis
import functools
import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target


class KernelCache(NullCache):  # type: ignore[misc]
    """Hashes the kernel at its first call, when all the names that it uses are defined."""

    def __init__(self, kernel: Dispatcher) -> None:
        self._kernel = kernel

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return self._for_signature(sig).load_overload(sig, target_context)

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(OSError):  # a full disk costs only another compilation
            self._for_signature(sig).save_overload(sig, cres)

    def _for_signature(self, sig: Any) -> FunctionCache:
        """Each signature has its own files, so processes that compile at once cannot mix them."""
        folder, name = _cache_root() / fingerprint(self._kernel), _hash(repr(sig))
        locator = SimpleNamespace(
            get_cache_path=lambda: str(folder),
            ensure_cache_path=lambda: folder.mkdir(exist_ok=True),
            get_source_stamp=lambda: folder.name,
            get_disambiguator=lambda: name,
        )

        class Files(CompileResultCacheImpl):  # type: ignore[misc]
            _locator_classes = (SimpleNamespace(from_function=lambda *_: locator),)

        class Cache(FunctionCache):  # type: ignore[misc]
            _impl_class = Files

        return Cache(self._kernel.py_func)


@functools.cache
def fingerprint(kernel: Dispatcher) -> str:
    """A hash of the kernel's code and flags, of each global that it reads, and of the compiler."""
    function = kernel.py_func
    read = {
        name: _describe(value)
        for name, value in _globals_read(function.__code__, function.__globals__)
        if value is not kernel
    }
    own = function.__code__, function.__defaults__, sorted(kernel.targetoptions.items())
    names = function.__module__, function.__qualname__, numba.__version__, np.__version__
    return _hash(repr((names, _describe(own), sorted(read.items()))))


def _globals_read(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """With their names. For `module.CONSTANT` it gives the module, then the constant."""
    name, value = "", None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            name, value = instruction.argval, namespace.get(instruction.argval)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            name, value = f"{name}.{instruction.argval}", getattr(value, instruction.argval)
        else:
            value = None if instruction.opname != "EXTENDED_ARG" else value
            continue
        yield name, value
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from _globals_read(nested, namespace)


def _describe(value: Any) -> Any:
    """What the compiler sees of a value, in a form that prints alike in every process."""
    if isinstance(value, Dispatcher):
        return fingerprint(value)
    if isinstance(value, _Intrinsic):  # it writes machine code, with the help of its whole file
        return Path(inspect.getfile(inspect.unwrap(value))).read_bytes()
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, _describe(value.co_consts)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple | list):
        return [_describe(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if hasattr(value, "__name__"):  # a library's module or function, or a named tuple's class
        return value.__name__, getattr(value, "_fields", None)
    return repr(value)


def completion_marker() -> Path:
    """A file that says that this code's kernels are all in the cache, for this processor."""
    package = Path(__file__).parents[1]
    sources = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.version, numba.__version__, np.__version__
    return _cache_root() / f"complete-{_hash(repr((sources, processor, versions)))}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@functools.cache
def _cache_root() -> Path:
    root = platformdirs.user_cache_path("dbcluster") / "kernels"
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    return root if os.access(root, os.W_OK) else Path(tempfile.mkdtemp(prefix="dbcluster-"))
