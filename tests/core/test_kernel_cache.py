"""A cached kernel must not outlive a change to anything that it uses."""

import os
import subprocess
import sys

import pytest

FILES = {
    "sizes.py": """
from typing import NamedTuple
import numpy as np
LEAF_SIZE, OFFSET, TABLE = 10, 100, np.array([1000])
class Pair(NamedTuple):
    first: int
    second: int
""",
    "helpers.py": """
from dbcluster.runtime.jit import kernel
from sizes import LEAF_SIZE
@kernel
def leaves(n):
    return n * LEAF_SIZE
""",
    "machine.py": """
from numba import types
from numba.extending import intrinsic
@intrinsic
def extra(_):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 0)
""",
    "main.py": """
import sizes
from dbcluster.runtime.jit import kernel
from helpers import leaves
from machine import extra
from sizes import TABLE, Pair
@kernel
def total(n):
    return leaves(n) + sizes.OFFSET + TABLE[0] + Pair(1, 2).first + extra()
print(total(1), len(total.stats.cache_hits))
""",
}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("= 10,", "= 20,", "1121 0"),
        (", 100,", ", 200,", "1211 0"),
        ("[1000]", "[2000]", "2111 0"),
        ("first: int\n    second", "second: int\n    first", "1112 0"),
        ("n * LEAF_SIZE", "n + LEAF_SIZE", "1112 0"),
        ("int64, 0)", "int64, 5)", "1116 0"),
        ("@kernel", "# Only a comment is new.\n@kernel", "1111 1"),
    ],
)
def test_a_kernel_is_compiled_anew_just_when_what_it_uses_changes(tmp_path, old, new, expected):
    def run(files):
        for name, source in files.items():
            (tmp_path / name).write_text(source)
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        command = [sys.executable, "-B", tmp_path / "main.py"]
        return subprocess.check_output(command, env=env, text=True).strip()

    assert run(FILES) == "1111 0"
    assert run({name: source.replace(old, new) for name, source in FILES.items()}) == expected
