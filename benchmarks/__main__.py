"""Runs the named benchmarks, or all of them, and prints a Markdown table for each."""

import importlib
import os
import subprocess
import sys

from benchmarks.harness import Row, Timing
from dbcluster.runtime.memory import readable
from dbcluster.runtime.threads import limit_blas

SUBJECTS = [
    "jobs", "groups", "labels", "upgrade", "reading", "tables", "kmeans", "trees", "density",
    "hdbscan", "kmedoids", "mixture", "som", "measures", "choice", "quality", "models", "report",
    "interfaces", "shapes", "exploring", "waiting", "scale",
]  # fmt: skip


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(SUBJECTS):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(SUBJECTS)}.")
    if len(sys.argv) == 2:
        _show(sys.argv[1])
        return
    # A process each, so that one's memory and thread pools don't weigh on the next.
    for subject in sys.argv[1:] or SUBJECTS:
        subprocess.run([sys.executable, "-m", "benchmarks", subject], check=True)


def _show(subject: str) -> None:
    print(f"\n### {subject}\n")
    print("| work | ours | peer | its time | ratio | target | memory, ours / peer | notes |")
    print("|---|--:|---|--:|--:|---|--:|---|", flush=True)
    os.environ["DBCLUSTER_PRECOMPILE"] = "false"  # an idle worker would slow the peers
    limit_blas()  # as in a worker; `timed_peer` lifts it
    for row in importlib.import_module(f"benchmarks.{subject}").rows():
        print(f"| {' | '.join(_cells(row))} |", flush=True)


def _cells(row: Row) -> list[str]:
    ratio = f"**{row.peer_seconds / row.seconds:.2f}x**" if row.peer_seconds else ""
    timings = [each for each in (row.seconds, row.peer_seconds) if isinstance(each, Timing)]
    memory = " / ".join(readable(each.added_bytes) for each in timings)
    times = _time(row.seconds), row.peer, _time(row.peer_seconds)
    return [row.work, *times, ratio, row.target, memory, row.quality]


def _time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


if __name__ == "__main__":
    main()
