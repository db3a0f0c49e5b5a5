"""Times a job's phases, and tells how far it is."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dbcluster.core.data.progress import Progress

# Where each phase starts and ends on the progress bar.
SPANS = {
    "read": (0.0, 0.15),
    "prepare": (0.15, 0.2),
    "fit": (0.2, 0.7),
    "evaluate": (0.7, 0.85),
    "version": (0.85, 0.88),  # only for a model's jobs
    "write": (0.88, 0.99),
}


class Monitor:
    def __init__(self, report: Callable[[str, float], None]) -> None:
        self._report = report
        self._lock = threading.Lock()
        self._reported = 0.0
        self._starts: dict[str, float] = {}

    @contextmanager
    def phase(self, name: str) -> Iterator[Progress]:
        start, stop = SPANS[name]

        def progress(share: float) -> None:
            overall = start + (stop - start) * min(share, 1.0)
            with self._lock:
                if overall >= self._reported + 0.002:
                    self._reported = overall
                    self._report(name, overall)

        self._starts[name] = time.perf_counter()
        self._report(name, start)
        yield progress

    def seconds(self) -> dict[str, float]:
        """Each phase lasts until the next starts, and the last until now."""
        ends = [*list(self._starts.values())[1:], time.perf_counter()]
        return {
            name: end - start for (name, start), end in zip(self._starts.items(), ends, strict=True)
        }
