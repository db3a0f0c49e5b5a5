"""A notebook that imports any part of the package keeps its own process as it was."""

import subprocess
import sys

# The libraries come first, as what they do to a process is not ours to answer for.
SCRIPT = """
import decimal, gc, importlib, locale, logging, os, pkgutil, random, signal, sys, tempfile
import threading, warnings
import alembic.command, distributed, matplotlib.figure, numba, numpy, psycopg, rattler, typer
import rich.console, rich.progress, rich.table
import scipy.linalg, scipy.optimize, scipy.special, scipy.stats, threadpoolctl

threadpoolctl.threadpool_limits(2)

def state():
    return {
        "BLAS threads": {pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "environment": dict(os.environ),
        "threads": threading.active_count(),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "numpy": (numpy.geterr(), numpy.get_printoptions(), repr(numpy.random.get_state())),
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "matplotlib": dict.copy(matplotlib.rcParams),
        "random": random.getstate(),
        "interpreter": (
            gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), sys.getrecursionlimit(),
            sys.getswitchinterval(), sys.excepthook, list(sys.path), os.getcwd(), tempfile.tempdir,
            locale.setlocale(locale.LC_ALL), repr(decimal.getcontext()),
        ),
    }

tempfile.gettempdir()
before = state()
import dbcluster
for module in pkgutil.walk_packages(dbcluster.__path__, "dbcluster."):
    importlib.import_module(module.name)
    after = state()
    changed = [name for name in before if before[name] != after[name]]
    assert not changed, f"importing {module.name} changed {changed}"
assert "dbcluster.runtime.dask.task" in sys.modules
"""


def test_no_import_changes_the_process():
    finished = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
