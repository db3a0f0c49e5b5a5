"""Runs the named benchmarks, or all of them, and prints one Markdown table."""

import importlib
import multiprocessing
import os
import sys
import time

from benchmarks.harness import Row
from dbcluster.runtime.threads import limit_blas

# The modules, with their headings. The last four are slow, and so come last.
SUBJECTS = {
    "labels": "Whole jobs on 1M x 16, k 32",
    "jobs": "The plain request",
    "tables": "Whole jobs on other kinds of data",
    "shapes": "Whole jobs on other shapes",
    "weights": "Row weights and bounded sizes",
    "groups": "Grouped jobs",
    "kmeans": "K-means, the fit alone",
    "trees": "Trees, the fit alone",
    "density": "Single linkage and DBSCAN, the fit alone",
    "hdbscan": "HDBSCAN, the fit alone",
    "kmedoids": "K-medoids, the fit alone",
    "mixture": "Mixtures, the fit alone",
    "som": "Self-organising maps, the fit alone",
    "measures": "Measures alone",
    "models": "Looking up and predicting",
    "report": "Reports and summary views",
    "reading": "Small queries in a busy database",
    "exploring": "Comparing runs",
    "interfaces": "Interfaces and features",
    "waiting": "Starting, compiling and queueing",
    "quality": "The plain request on real tables",
    "scale": "Scale",
    "upgrade": "Upgrading",
}


def main() -> None:
    subjects = sys.argv[1:] or list(SUBJECTS)
    if unknown := set(subjects) - set(SUBJECTS):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(SUBJECTS)}.")
    os.environ["DBCLUSTER_PRECOMPILE"] = "false"  # an idle worker would slow the peers
    _print("work", "ours", "peer", "its time", "ratio", "target", "notes")
    print("|---|--:|---|--:|--:|---|---|", flush=True)
    if failed := [subject for subject in subjects if not _succeeds(subject)]:
        sys.exit(f"These failed: {' '.join(failed)}.")


def _succeeds(subject: str) -> bool:
    """In a process of its own, so that its memory, threads and errors don't reach the next."""
    _print(f"**{SUBJECTS[subject]}**")
    started = time.perf_counter()
    process = multiprocessing.get_context("fork").Process(target=_show, args=[subject])
    process.start()
    process.join()
    if process.exitcode:
        _print(f"**`{subject}` failed here**")
    if not sys.stdout.isatty():  # where it would break up the table
        print(f"{subject} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
    return not process.exitcode


def _show(subject: str) -> None:
    limit_blas()  # as in a worker; `timed_peer` lifts it
    for row in importlib.import_module(f"benchmarks.{subject}").rows():
        _print(*_cells(row))


def _print(*cells: str) -> None:
    print(f"| {' | '.join([*cells, *[''] * (7 - len(cells))])} |", flush=True)


def _cells(row: Row) -> list[str]:
    ours, theirs = row.times
    ratio = f"{theirs / ours:.3g}x" if theirs else ""
    target = f"{row.target}, **missed**" if row.is_missed else row.target
    return [row.work, _time(ours), row.peer, _time(theirs), ratio, target, row.quality]


def _time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


if __name__ == "__main__":
    main()
