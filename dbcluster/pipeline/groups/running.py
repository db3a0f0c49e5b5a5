"""Takes each group through the usual phases, on all cores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dbcluster.core.data.arrays import Bools
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.evaluation.projection import Projection
from dbcluster.db.queue import Job
from dbcluster.errors import InputError, UnfitRowsError
from dbcluster.pipeline.computed_run import Run
from dbcluster.pipeline.groups.merge import GroupRuns
from dbcluster.pipeline.groups.split import Group, alone, find_groups, with_chosen_columns
from dbcluster.pipeline.groups.summary import Result
from dbcluster.pipeline.numbering import with_numbering
from dbcluster.pipeline.outcome import lay_out
from dbcluster.pipeline.phase_monitor import Monitor
from dbcluster.pipeline.read import Reading
from dbcluster.runtime.lockstep import Staged, complete, in_lockstep
from dbcluster.runtime.processes import collecting_rarely, map_in_processes
from dbcluster.runtime.threads import thread_count

_LEAST_FOR_PROCESSES = 8  # groups; fewer are done before the processes have started
_LOCKSTEP_ROWS = 4096  # of the groups that a process works on at once
_PLOTTED_ROWS = 15_000  # of all groups together
_LEAST_PLOTTED = 10  # of each


@collecting_rarely()
def run_groups(
    job: Job,
    reading: Reading,
    compute: Callable[[Job, Reading, Monitor], Staged[Run]],
    monitor: Monitor,
) -> GroupRuns:
    """`compute` prepares, fits and evaluates. All of that counts as the phase "fit" here."""
    with monitor.phase("prepare"):
        [column] = reading.source.with_role("group")
        groups = find_groups(job, column)
        job, reading = with_chosen_columns(job, reading, groups)
    n_plotted = max(_LEAST_PLOTTED, _PLOTTED_ROWS // max(len(groups), 1))

    def run(group: Group, progress: Progress = silent) -> Staged[Result | str]:
        """The result, or the reason for leaving the group out."""
        try:
            own_monitor = Monitor(lambda _, share: progress(share))
            found = yield from compute(*alone(job, reading, group), own_monitor)
        except UnfitRowsError as error:
            return str(error)
        except InputError as error:
            raise InputError(f"in the group '{group.value}': {error}") from None
        yield
        outcome = with_numbering(lay_out(_with_few_plotted(found, n_plotted)))
        if job.needs_version_tables:
            outcome.tables.update(outcome.version_tables())
        return Result(outcome.row, outcome.tables, outcome.labels, outcome.parts, _kept(found))

    with monitor.phase("fit") as progress:
        results = _run_all(run, groups, progress)
    if not any(isinstance(each, Result) for each in results.values()):
        if not reading.version:
            largest = max(groups, key=lambda group: len(group.rows))
            raise InputError(
                f'no group of "{column.slot.name}" could be clustered. Of the largest: '
                f"{results[largest]}"
            )
        # A scoring may have no row to label. Then it is laid out like that of an empty group.
        empty = Group(len(groups) + 1, next(iter(reading.version.groups)), np.arange(0))
        results[empty] = complete(run(empty))
    return GroupRuns(job, reading, results)


def _with_few_plotted(run: Run, most: int) -> Run:
    if geometry := run.review.geometry:
        whole = geometry.projection
        some = slice(None, None, max(1, -(-len(whole.rows) // most)))
        thinned = Projection(whole.rows[some], whole.x[some], whole.y[some], whole.axes)
        run.review.geometry = replace(geometry, projection=thinned)
    return run


def _kept(run: Run) -> Bools | slice:
    return run.data.exclusions.kept if run.data.exclusions.reasons else slice(None)


def _run_all(
    run: Callable[..., Staged[Result | str]], groups: list[Group], progress: Progress
) -> dict[Group, Result | str]:
    """A large group has all threads to itself. Small ones spend their time in Python, not in
    kernels, so they go to a process for each core.
    """
    n_rows = sum(len(group.rows) for group in groups)
    waiting = sorted(groups, key=lambda group: len(group.rows))
    results: dict[Group, Result | str] = {}
    n_done = 0
    # The largest always runs here, which loads the kernels before the processes are forked.
    while waiting and (
        not results
        or len(waiting) < _LEAST_FOR_PROCESSES
        or len(waiting[-1].rows) > (n_rows - n_done) / (2 * thread_count())
    ):
        group = waiting.pop()
        start, n_done = n_done, n_done + len(group.rows)
        results[group] = complete(run(group, part(progress, start / n_rows, n_done / n_rows)))

    def run_batch(batch: Sequence[Group]) -> Iterator[Result | str]:
        size = max(1, _LOCKSTEP_ROWS // max(1, *(len(group.rows) for group in batch)))
        for start in range(0, len(batch), size):
            yield from in_lockstep([run(group) for group in batch[start : start + size]])

    for group, result in map_in_processes(run_batch, waiting[::-1]):
        results[group] = result
        n_done += len(group.rows)
        progress(n_done / n_rows)
    return {group: results[group] for group in groups}
