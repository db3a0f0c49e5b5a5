"""Each cluster's number, name and colour, which every table and picture shares."""

from dataclasses import dataclass

from matplotlib.colors import to_rgb
from matplotlib.typing import ColorType

from dbcluster.core.data.arrays import NOISE
from dbcluster.report.queries import DRAWN_CLUSTERS, Record, Results
from dbcluster.report.wording import shortened

GREY = "#b4bac2"


@dataclass(frozen=True)
class Cluster:
    cluster: int
    number: int  # as shown: a model's segment id, which lasts from version to version
    name: str
    colour: str
    size: int = 0
    share: float = 0.0  # of its group's rows, or of the run's where there are no groups
    description: str = ""
    group: str | None = None  # as shown: "store Leeds"

    @property
    def is_named(self) -> bool:
        """Whether its name says more than its number."""
        return self.name not in (f"Cluster {self.number}", f"Segment {self.number}")


class Roster:
    """The listed clusters, largest first."""

    def __init__(self, results: Results) -> None:
        self.noun = "cluster" if results.run.model is None else "segment"
        self.listed = [_cluster(row, results.run.group_by) for row in results.clusters]
        self.drawn = self.listed[:DRAWN_CLUSTERS]
        self.sizes: list[int] = [each.size for each in results.sizes]  # of the unlisted too
        self.count = len(self.sizes)
        self.noise = Cluster(NOISE, NOISE, "Noise", GREY, results.run.n_rows - sum(self.sizes))
        self.by_cluster = {each.cluster: each for each in self.listed}
        self._by_number = {each.number: each for each in [*self.listed, self.noise]}
        self._colours: dict[int, str] = {each.cluster: each.colour for each in results.sizes}
        self._segment_names = {each.segment_id: each.segment_name for each in results.segments}
        for each in results.moves:
            self._segment_names[each.from_segment_id] = each.from_segment_name
            self._segment_names[each.to_segment_id] = each.to_segment_name

    def colour_of(self, cluster: int) -> str:
        return self._colours.get(cluster, GREY)

    def segment(self, number: int) -> Cluster:
        """Also one that this run lacks, such as a retired one. That has no colour."""
        name = self._segment_names.get(number) or f"Segment {number}"
        return self._by_number.get(number) or Cluster(0, number, name, "#e9ecf0")

    def note_on_colours(self) -> str:
        if len(set(self._colours.values())) == self.count:
            return ""
        return f" Colours repeat, so {self.noun}s are numbered where there is room, largest first."

    def note_on_drawn(self) -> str:
        if len(self.drawn) == self.count:
            return ""
        return f" Only the {len(self.drawn)} largest of {self.count:,} {self.noun}s are drawn."


def ink_on(background: ColorType) -> str:
    """The text colour that reads best."""
    red, green, blue = to_rgb(background)
    luminance = 0.2126 * red**2.2 + 0.7152 * green**2.2 + 0.0722 * blue**2.2
    return "#ffffff" if luminance < 0.28 else "#14181f"


def _cluster(row: Record, group_by: str | None) -> Cluster:
    given = row.segment_name or row.label
    name = f"Cluster {row.cluster}" if given is None else given
    number = row.segment_id or row.cluster
    group = f"{group_by} {shortened(row.group_value, 60)}" if group_by else None
    description = row.description or ""
    return Cluster(
        row.cluster, number, name, row.colour, row.size, row.share or 0, description, group
    )
