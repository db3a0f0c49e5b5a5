"""Union-find: disjoint sets, as an array of parents. A set's root is its lowest member."""

from collections.abc import Callable

from dbcluster.core.data.arrays import Ints
from dbcluster.core.data.progress import Progress
from dbcluster.runtime.jit import kernel, step
from dbcluster.runtime.threads import map_items, thread_count

MAX_COPIES = 8


@step
def find(parents: Ints, member: int) -> int:
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@step
def unite(parents: Ints, a: int, b: int) -> bool:
    """Join two members' sets. False if they were one already."""
    a, b = find(parents, a), find(parents, b)
    parents[max(a, b)] = min(a, b)
    return a != b


@kernel
def number_sets(parents: Ints) -> int:
    """Replace each parent by the number of its set, from 0. Gives how many sets there are."""
    n_sets = 0
    for member in range(len(parents)):
        parent = parents[member]
        parents[member] = n_sets if parent == member else parents[parent]
        n_sets += parent == member
    return n_sets


def unite_in_threads(
    parents: Ints, work: Callable[[Ints, int], None], n_tasks: int, progress: Progress
) -> None:
    """Run `work(parents, task)` for each task, with a copy of the sets for each thread.

    The union of the copies is the same however the tasks fall to the threads.
    """
    pending = iter(range(n_tasks))

    def drain(_: int) -> Ints:
        own = parents.copy()
        for task in pending:
            progress(task / n_tasks)
            work(own, task)
        return own

    for own in map_items(drain, range(min(thread_count(), MAX_COPIES, n_tasks))):
        _absorb(parents, own)


@kernel
def _absorb(parents: Ints, others: Ints) -> None:
    for member in range(len(parents)):
        if parents[member] != others[member]:
            unite(parents, member, others[member])
