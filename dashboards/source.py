"""Reads the dashboard's source: dashboard.yaml and datasets/."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

_FOLDER = Path(__file__).parent
_SOURCE = yaml.safe_load((_FOLDER / "dashboard.yaml").read_text(encoding="utf-8"))

# The one section that is about the service, and so outside the model filter.
SERVICE_SECTION = "Queue"


@dataclass(frozen=True)
class Chart:
    title: str
    dataset: str
    width: int
    height: int
    empty: str | None  # why it may have nothing to show
    settings: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Filter:
    name: str
    column: str
    choices: str  # the dataset that lists them
    narrows: list[str]  # datasets
    required: bool = False  # then it has exactly one value, the first by default


Row = list[Chart] | str  # text is a note


def _chart(entry: dict[str, Any]) -> Chart:
    settings = {"height": 50, "empty": None} | _SOURCE["kinds"][entry.pop("kind")] | entry
    title, dataset, width, height, empty = map(
        settings.pop, ("title", "dataset", "width", "height", "empty")
    )
    return Chart(title, dataset, width, height, empty, settings)


def charts_of(*sections: str) -> list[Chart]:
    rows = [row for section in sections for row in SECTIONS[section]]
    return [chart for row in rows if not isinstance(row, str) for chart in row]


SECTIONS: dict[str, list[Row]] = {
    name: [row if isinstance(row, str) else list(map(_chart, row)) for row in rows]
    for name, rows in _SOURCE["sections"].items()
}
CHARTS = charts_of(*SECTIONS)
FILTERS = [Filter(name, **entry) for name, entry in _SOURCE["filters"].items()]
DATASETS = {path.stem: path.read_text() for path in sorted(_FOLDER.glob("datasets/*.sql"))}
