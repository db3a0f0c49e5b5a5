"""The cheapest labels within bounds on the clusters' loads, which is a transportation problem.

It is solved exactly, by successive shortest paths on a graph whose nodes are the clusters. Every
row is always in its cheapest cluster at the current prices.

Dijkstra's method finds the cheapest chain of moves from a cluster with too much to one with too
little. The prices on the way rise until those moves cost nothing, and they are made. From the
prices of the last iteration, few chains are needed.

An edge's length is that of the best row to move along it, so each edge has a heap of rows. A row is
at first listed only for its next cheapest clusters. One more heap for each cluster holds what its
rows would at least pay in any other, and a row is listed anew when a search gets that far.

One more node, the hub, stands for the freedom between the bounds. Each cluster has a quota, and an
edge to or from the hub raises or lowers that. A row that counts for more than 1 may be split, so
what lies in a cluster is a piece of a row.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.bounded.heaps import Heaps, peek, pop, push
from dbcluster.core.algorithms.kmeans.bounded.prices import cheapest_of
from dbcluster.core.algorithms.kmeans.nearest_centre import chunk_rows
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.geometry.space import squared_distances
from dbcluster.runtime.jit import ZERO, inline, kernel, step
from dbcluster.runtime.rowwise import map_rows

_LISTED = 2  # other clusters, at first
_ROW, _CLUSTER, _AMOUNT, _NEXT = range(4)  # of a piece; piece i is the first of row i
_FEWEST, _QUOTA, _MOST = range(3)
_CHAINS_PER_CALL = 20_000


class _Network(NamedTuple):
    """The hub is node k. In the heaps, column k is for the clusters not listed for a row."""

    points: Floats
    columns: Floats  # the centres, transposed
    prices: Floats  # by node. They only rise, so what a row would at least pay stays true.
    excess: Ints  # by node
    quotas: Ints  # (3, k): each cluster's, between its bounds
    pieces: Ints
    n_pieces: Ints  # (1)


class Transport:
    """Rows that count for whole `amounts`. Each starts in its cheapest cluster at `prices`."""

    def __init__(self, points: Floats, amounts: Ints, centres: Floats, prices: Floats) -> None:
        n_rows, k, columns = len(points), len(centres), centres.T.copy()
        pieces = np.empty((n_rows + 4 * k, 4), np.int64)
        self._n_rows, self._total = n_rows, int(amounts.sum())
        others, keys = np.empty((n_rows, _LISTED + 1), np.int32), np.empty((n_rows, _LISTED + 1))

        def list_rows(rows: range, some: Floats, near: Labels, gaps: Floats) -> None:
            _list_rows(rows.start, some, amounts, columns, prices, pieces, near, gaps)

        map_rows(
            list_rows,
            range(n_rows),
            points,
            writes=[others, keys],
            size=chunk_rows(*centres.shape) // 4,
        )
        self._heaps = Heaps.empty((k, k + 1), keys.size * 5 // 4 + 8 * k)
        loads = _fill_heaps(self._heaps, pieces, others, keys)
        self._network = _Network(
            points, columns, np.append(prices, 0.0), np.append(loads, -self._total),
            np.zeros((3, k), np.int64), pieces, np.array([n_rows]),
        )  # fmt: skip

    @property
    def prices(self) -> Floats:
        """Above 0 only where a cluster is full, and below only where it has its fewest."""
        prices, (fewest, quotas, most) = self._network.prices, self._network.quotas
        return np.where((fewest < quotas) & (quotas < most), 0.0, prices[:-1] - prices[-1])

    def solve(self, fewest: Ints, most: Ints) -> Labels:
        """Each row's cluster, or that of its largest piece. New bounds may follow."""
        net, k, prices = self._network, len(fewest), self.prices
        loads = net.excess[:-1] + net.quotas[_QUOTA]
        quotas = np.select([prices > 0, prices < 0], [most, fewest], np.clip(loads, fewest, most))
        excess = np.append(loads - quotas, quotas.sum() - self._total)
        net = net._replace(excess=excess, quotas=np.stack([fewest, quotas, most]))
        while not _balance(net, self._heaps):
            self._heaps = self._heaps.with_room(8 * (k + 1))
            if net.n_pieces[0] + k > len(net.pieces):
                net = net._replace(pieces=np.resize(net.pieces, (len(net.pieces) * 3 // 2, 4)))
        self._network = net
        return _largest_pieces(net.pieces, self._n_rows)


@kernel
def _list_rows(
    first: int, points: Floats, amounts: Ints, columns: Floats, prices: Floats, pieces: Ints,
    others: Labels, keys: Floats,
) -> None:  # fmt: skip
    squares = np.empty(len(prices))
    for i in range(len(points)):
        squared_distances(points[i], columns, ZERO, squares)
        own, row = cheapest_of(squares, prices), first + i
        _set_piece(pieces, row, row, own, amounts[row], np.int64(-1))
        _next_cheapest(squares, prices, own, others[i], keys[i])


@step
def _set_piece(
    pieces: Ints, piece: int, row: int, cluster: int, amount: int, following: int | np.integer
) -> None:
    pieces[piece, _ROW], pieces[piece, _CLUSTER] = row, cluster
    pieces[piece, _AMOUNT], pieces[piece, _NEXT] = amount, following


@step
def _next_cheapest(squares: Floats, prices: Floats, own: int, others: Labels, keys: Floats) -> None:
    """Fills in the next cheapest clusters, and how much farther each is. Infinity is for none.

    The last entry is for all the rest: the least that they cost, with their price.
    """
    last = len(keys) - 1
    for place in range(len(keys)):
        keys[place] = np.inf
    for j in range(len(squares)):
        key, place = squares[j] + prices[j] - squares[own], last
        if key < keys[last] and j != own:
            while place > 0 and key < keys[place - 1]:
                others[place], keys[place] = others[place - 1], keys[place - 1]
                place -= 1
            others[place], keys[place] = j, key
    for place in range(last):
        if keys[place] < np.inf:
            keys[place] = squares[others[place]] - squares[own]
    others[last] = len(squares)


@kernel
def _fill_heaps(heaps: Heaps, pieces: Ints, others: Labels, keys: Floats) -> Ints:
    """Gives the clusters' loads."""
    loads = np.zeros(len(heaps.least), np.int64)
    for row in range(len(keys)):
        own = pieces[row, _CLUSTER]
        loads[own] += pieces[row, _AMOUNT]
        for place in range(keys.shape[1]):
            if keys[row, place] < np.inf:
                push(heaps, own, np.int64(others[row, place]), keys[row, place], row)
    return loads


@kernel
def _list_piece(net: _Network, heaps: Heaps, piece: int | np.integer, reached: float) -> None:
    """Lists it for the next cheapest clusters, and for twice as many as cost at most `reached`."""
    own, squares = net.pieces[piece, _CLUSTER], np.empty(len(heaps.least))
    squared_distances(net.points[net.pieces[piece, _ROW]], net.columns, ZERO, squares)
    count = _LISTED
    for j in range(len(squares)):
        count += 2 * (squares[j] + net.prices[j] - squares[own] <= reached)
    count = min(count, len(squares)) + 1
    others, keys = np.empty(count, np.int32), np.empty(count)
    _next_cheapest(squares, net.prices, own, others, keys)
    for place in range(count):
        if keys[place] < np.inf:
            push(heaps, own, np.int64(others[place]), keys[place], piece)


@kernel
def _balance(net: _Network, heaps: Heaps) -> bool:
    """Whether no excess is left. It stops early for more room, and now and then for signals."""
    n_nodes, n_chains = len(net.excess), 0
    lengths, parents = np.empty(n_nodes), np.empty(n_nodes, np.int64)
    settled, moving = np.empty(n_nodes, np.int64), np.empty(n_nodes, np.int64)
    for source in range(n_nodes):
        while net.excess[source] > 0:
            n_chains += 1
            if n_chains > _CHAINS_PER_CALL or net.n_pieces[0] + n_nodes - 1 > len(net.pieces):
                return False
            n_settled = _search(net, heaps, source, lengths, parents, settled)
            if not n_settled:
                return False
            target = settled[n_settled - 1]
            for i in range(n_settled):
                net.prices[settled[i]] += lengths[target] - lengths[settled[i]]
            _move_along(net, heaps, source, target, parents, moving)
    return True


@kernel
def _search(
    net: _Network, heaps: Heaps, source: int, lengths: Floats, parents: Ints, settled: Ints
) -> int:
    """Dijkstra's method, up to the nearest node that lacks something, which it settles last.

    Gives the number of settled nodes, or 0 if the heaps need more room.
    """
    prices, pieces, quotas, excess, least = (
        net.prices,
        net.pieces,
        net.quotas,
        net.excess,
        heaps.least,
    )
    hub = len(least)
    open_lengths = np.full(hub + 1, np.inf)  # NaN once settled
    open_lengths[source], parents[source], n_settled = 0.0, -1, 0
    used, enough_room = heaps.used, len(heaps.keys) - (_LISTED + 2) * (hub + 1)
    while used[0] <= enough_room:
        node, length = source, np.inf
        for j in range(hub + 1):
            if open_lengths[j] < length:
                node, length = j, open_lengths[j]

        # A row may have a shorter way than that, to a cluster that it is not listed for.
        unlisted = -1
        for i in range(n_settled):
            a = settled[i]
            if a != hub and lengths[a] + least[a, hub] - prices[a] < length:
                unlisted, length = a, lengths[a] + least[a, hub] - prices[a]
        parent = parents[node]
        if unlisted >= 0:
            piece, reached = peek(heaps, unlisted, hub), least[unlisted, hub]
            pop(heaps, unlisted, hub)
            if not pieces[piece, _AMOUNT]:
                continue
            _list_piece(net, heaps, np.int64(piece), reached)
            node = unlisted
        elif node != hub and 0 <= parent < hub and not pieces[peek(heaps, parent, node), _AMOUNT]:
            pop(heaps, parent, node)  # that piece has left since it was listed
            open_lengths[node] = np.inf
            for i in range(n_settled):
                through = lengths[settled[i]] + _edge(least, prices, quotas, settled[i], node)
                if through < open_lengths[node]:
                    open_lengths[node], parents[node] = through, settled[i]
            continue
        else:
            lengths[node], open_lengths[node], settled[n_settled] = length, np.nan, node
            n_settled += 1
            if excess[node] < 0:
                return n_settled

        for b in range(hub + 1):
            through = lengths[node] + _edge(least, prices, quotas, node, b)
            if through < open_lengths[b]:
                open_lengths[b], parents[b] = through, node
    return 0


@inline
def _edge(least: Floats, prices: Floats, quotas: Ints, a: int, b: int) -> float:
    """What a move from a to b would cost at these prices."""
    hub = len(least)
    if a == hub:
        cost = 0.0 if b != hub and quotas[_QUOTA, b] > quotas[_FEWEST, b] else np.inf
    elif b == hub:
        cost = 0.0 if quotas[_QUOTA, a] < quotas[_MOST, a] else np.inf
    else:
        cost = least[a, b]
    return max(cost + prices[b] - prices[a], 0.0)


@kernel
def _move_along(
    net: _Network, heaps: Heaps, source: int, target: int, parents: Ints, moving: Ints
) -> None:
    """Moves as much along the path as every edge allows."""
    hub, amount, b = len(heaps.least), min(net.excess[source], -net.excess[target]), target
    while b != source:
        a = parents[b]
        if a == hub:
            amount = min(amount, net.quotas[_QUOTA, b] - net.quotas[_FEWEST, b])
        elif b == hub:
            amount = min(amount, net.quotas[_MOST, a] - net.quotas[_QUOTA, a])
        else:
            moving[b] = peek(heaps, a, b)
            amount = min(amount, net.pieces[moving[b], _AMOUNT])
        b = a
    net.excess[source] -= amount
    net.excess[target] += amount
    b = target
    while b != source:
        a = parents[b]
        if a == hub:
            net.quotas[_QUOTA, b] -= amount
        elif b == hub:
            net.quotas[_QUOTA, a] += amount
        else:
            _move_piece(net, heaps, moving[b], b, amount)
        b = a


@step
def _move_piece(net: _Network, heaps: Heaps, piece: int, cluster: int, amount: int) -> None:
    pieces, row = net.pieces, net.pieces[piece, _ROW]
    pieces[piece, _AMOUNT] -= amount
    there = row
    while there >= 0 and pieces[there, _CLUSTER] != cluster:
        there = pieces[there, _NEXT]
    if there < 0:
        there = net.n_pieces[0]
        net.n_pieces[0] += 1
        _set_piece(pieces, there, row, cluster, ZERO, pieces[row, _NEXT])
        pieces[row, _NEXT] = there
    if not pieces[there, _AMOUNT]:
        _list_piece(net, heaps, there, -np.inf)
    pieces[there, _AMOUNT] += amount


@kernel
def _largest_pieces(pieces: Ints, n_rows: int) -> Labels:
    labels = np.empty(n_rows, np.int32)
    for row in range(n_rows):
        largest, piece = row, pieces[row, _NEXT]
        while piece >= 0:
            largest = piece if pieces[piece, _AMOUNT] > pieces[largest, _AMOUNT] else largest
            piece = pieces[piece, _NEXT]
        labels[row] = pieces[largest, _CLUSTER]
    return labels
