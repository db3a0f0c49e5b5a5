"""Disjoint sets, as an array of parents. A set's root is its lowest member."""

from dbcluster.core.arrays import Ints
from dbcluster.core.neighbours.gaps import step
from dbcluster.jit import kernel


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
