"""Each cluster's number, name and colour, which every table and picture shares."""

from dataclasses import dataclass

from matplotlib.colors import to_rgb
from matplotlib.typing import ColorType

from dbcluster.report.queries import DRAWN_CLUSTERS, Record, Results
from dbcluster.report.wording import shortened

NOISE = -1
GREY = "#b4bac2"
# Six of Okabe and Ito's colours and two of Tol's, which stay apart under colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#882255")


@dataclass(frozen=True)
class Cluster:
    cluster: int
    number: int  # as shown: a model's segment id, which lasts from version to version
    name: str
    size: int
    share: float
    description: str

    @property
    def colour(self) -> str:
        return colour_of(self.cluster)


class Roster:
    """The listed clusters, largest first."""

    def __init__(self, results: Results) -> None:
        self.noun = "cluster" if results.run.model is None else "segment"
        self.listed = [_cluster(row) for row in results.clusters]
        self.drawn = self.listed[:DRAWN_CLUSTERS]
        self.count = len(results.sizes)
        self.n_noise = results.run.n_rows - sum(results.sizes)
        self.by_cluster = {each.cluster: each for each in self.listed}

    def tick(self, cluster: Cluster) -> str:
        return self.tick_for(cluster.number, cluster.name)

    def tick_for(self, number: int, name: str) -> str:
        if number == NOISE:
            return "Noise"
        if name.lower() == f"{self.noun} {number}":
            return name
        return f"{shortened(name, 22)} · {number}"

    def note_on_colours(self) -> str:
        if self.count <= len(PALETTE):
            return ""
        return f" Colours repeat, so {self.noun}s are numbered where there is room, largest first."

    def note_on_drawn(self) -> str:
        if len(self.drawn) == self.count:
            return ""
        return f" Only the {len(self.drawn)} largest of {self.count:,} {self.noun}s are drawn."


def colour_of(cluster: int) -> str:
    """Colours repeat beyond the palette, so pictures also number their clusters."""
    return GREY if cluster == NOISE else PALETTE[(cluster - 1) % len(PALETTE)]


def ink_on(background: ColorType) -> str:
    """The text colour that reads best."""
    red, green, blue = to_rgb(background)
    luminance = 0.2126 * red**2.2 + 0.7152 * green**2.2 + 0.0722 * blue**2.2
    return "#ffffff" if luminance < 0.28 else "#14181f"


def _cluster(row: Record) -> Cluster:
    given = row.segment_name or row.label
    name = f"Cluster {row.cluster}" if given is None else given
    number = row.segment_id or row.cluster
    return Cluster(row.cluster, number, name, row.size, row.share, row.description or "")
