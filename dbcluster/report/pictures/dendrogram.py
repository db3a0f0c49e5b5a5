"""The top of a tree, with its cut."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from dbcluster.report.pictures.canvas import (
    INK,
    Picture,
    new_figure,
    number_ticks,
    picture,
)
from dbcluster.report.pictures.cluster_numbers import tag_clusters
from dbcluster.report.queries import Record, Results
from dbcluster.report.roster import Cluster, Roster
from dbcluster.report.wording import figure, shortened, text_width

_TRUNK = "#8a94a1"
_MOST_TAGS = 25
_LEAF_FONT = 9


class _Top:
    """The drawn nodes. The cut undoes the last k - 1 merges, whatever their heights."""

    def __init__(self, results: Results, roster: Roster) -> None:
        self.nodes = {each.node: each for each in results.tree}
        self.merges = results.tree[len(results.tree) // 2 + 1 :]
        self.last_kept = 2 * results.run.n_fitted - results.run.k
        self.shows_cut = self.merges[0].node <= self.last_kept + 1
        self.leaves = self.leaves_under(results.tree[-1])
        self.x = {leaf.node: float(place) for place, leaf in enumerate(self.leaves)}
        for merge in self.merges:
            self.x[merge.node] = (self.x[merge.left_node] + self.x[merge.right_node]) / 2

        self.branches: list[tuple[Cluster, Record]] = []
        self.colours: dict[int, str] = {}
        if self.shows_cut:
            undone = [each for each in self.merges if each.node > self.last_kept]
            tops = [child for each in undone for child in self.children(each)] or results.tree[-1:]
            for top in tops:
                if top.node <= self.last_kept:
                    self._adopt(top, results.leaf_clusters, roster)
        self.branches.sort(key=lambda branch: -branch[0].size)

    def children(self, node: Record) -> list[Record]:
        if node.node < self.merges[0].node:
            return []
        both = self.nodes[node.left_node], self.nodes[node.right_node]
        return sorted(both, key=lambda child: -child.size)

    def under(self, node: Record) -> list[Record]:
        return [node, *(each for child in self.children(node) for each in self.under(child))]

    def leaves_under(self, node: Record) -> list[Record]:
        return [each for each in self.under(node) if not self.children(each)]

    def _adopt(self, top: Record, leaf_clusters: dict[int, int], roster: Roster) -> None:
        """A branch whose rows were forgotten has no known cluster."""
        known = {leaf_clusters.get(each.node, 0) for each in self.under(top)}
        if cluster := roster.by_cluster.get(max(known)):
            self.branches.append((cluster, top))
            self.colours |= {each.node: cluster.colour for each in self.under(top)}


def dendrogram(results: Results, roster: Roster) -> Picture | None:
    if not results.tree:
        return None
    top = _Top(results, roster)
    cut, about_cut = _cut(results, top)
    is_whole = len(top.leaves) == results.run.n_fitted

    def draw(width: float) -> Figure:
        drawing = new_figure(width, 4.2)
        axes = drawing.subplots()
        _draw_links(axes, top)
        highest = max(cut or 0, *(each.height for each in top.merges)) or 1
        axes.set(xlim=(-1, len(top.leaves)), ylim=(0, 1.06 * highest), ylabel="merge height")
        axes.spines["bottom"].set_visible(False)
        if cut and cut < highest / 12:
            axes.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))
            axes.set_ylabel("merge height (square-root scale)")
        if cut is not None:
            axes.axhline(
                cut, color=INK, lw=1, ls="--", label=f"cut at {figure(cut)}", clip_on=False
            )
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), borderpad=0)

        if len(top.branches) > _MOST_TAGS:
            spans = [[top.x[leaf.node] for leaf in top.leaves_under(n)] for _, n in top.branches]
            places = [(span[0] + span[-1]) / 2 for span in spans]
            number_ticks(axes, places, [cluster for cluster, _ in top.branches])
            axes.set_xlabel(roster.noun)
        else:
            _name_leaves(axes, top, is_whole, width)
            tag_clusters(axes, ((each, top.x[n.node], n.height) for each, n in top.branches))
        return drawing

    caption = "Branches that join low down are alike. "
    if not is_whole:
        caption += f"These are the last {len(top.merges)} of {results.run.n_fitted - 1:,} merges. "
    caption += about_cut
    if any(child.height > each.height for each in top.merges for child in top.children(each)):
        caption += " A merge can lie below one that it rests on, as centroid linkage allows."
    return picture(draw, "dendrogram", "Dendrogram", caption)


def _draw_links(axes: Axes, top: _Top) -> None:
    lines, colours = [], []
    for merge in top.merges:
        for child in top.children(merge):
            x, foot = top.x[child.node], child.height if top.children(child) else 0
            lines += [
                [(x, foot), (x, merge.height)],
                [(x, merge.height), (top.x[merge.node], merge.height)],
            ]
            colours += [top.colours.get(child.node, _TRUNK), top.colours.get(merge.node, _TRUNK)]
    axes.add_collection(
        LineCollection(lines, colors=colours, lw=1.5, capstyle="projecting", clip_on=False)
    )


def _cut(results: Results, top: _Top) -> tuple[float | None, str]:
    """The height of a level line that gives the run's clusters, if there is one, and the words."""
    if not top.shows_cut:
        return None, f"The cut into {results.run.k:,} lies below them."
    if results.run.k == 1:
        return None, "The tree is not cut, so all rows are in one cluster."
    lowest_undone = min(each.height for each in results.tree if each.node > top.last_kept)
    highest_kept = max(each.height for each in results.tree if each.node <= top.last_kept)
    if (given := results.run.settings["height"]) is not None:
        return given, "The dashed line is the cut."
    if highest_kept > lowest_undone:
        return None, "The cut undoes the last merges, and no level line gives it: colours show it."
    if highest_kept == lowest_undone:
        return lowest_undone, "Merges tie at the dashed line, and the cut undoes the later ones."
    return highest_kept / 2 + lowest_undone / 2, "The dashed line is the cut."


def _name_leaves(axes: Axes, top: _Top, is_whole: bool, width: float) -> None:
    room = (72 * width - 70) / (len(top.leaves) + 1)  # points for each leaf
    if room < _LEAF_FONT + 1:
        axes.set_xticks([])
        return
    if is_whole:
        names = [shortened(leaf.row_key or "(forgotten)", 16) for leaf in top.leaves]
    else:
        names = [f"{leaf.size:,}" for leaf in top.leaves]
    is_crowded = 0.65 * _LEAF_FONT * (max(map(text_width, names)) + 0.5) > room
    axes.set_xticks(range(len(names)), names, rotation=90 * is_crowded)
    axes.tick_params("x", length=0, pad=10, labelsize=_LEAF_FONT)
    axes.set_xlabel("key of the row" if is_whole else "rows under the branch")
