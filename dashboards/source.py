"""Reads the dashboard's source: dashboard.yaml and datasets/."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

_FOLDER = Path(__file__).parent

# The one section that is about the service, and so outside the model filter.
SERVICE_SECTION = "Queue"


@dataclass(frozen=True)
class Chart:
    title: str
    dataset: str
    width: int
    height: int
    settings: dict[str, Any] = field(repr=False)


def _chart(entry: dict[str, Any], kinds: dict[str, Any]) -> Chart:
    settings = {"height": 50} | kinds[entry.pop("kind")] | entry
    title, dataset, width, height = map(settings.pop, ("title", "dataset", "width", "height"))
    return Chart(title, dataset, width, height, settings)


def _sections() -> dict[str, list[list[Chart]]]:
    source = yaml.safe_load((_FOLDER / "dashboard.yaml").read_text())
    return {
        name: [[_chart(entry, source["kinds"]) for entry in row] for row in rows]
        for name, rows in source["sections"].items()
    }


def charts_of(*sections: str) -> list[Chart]:
    return [chart for section in sections for row in SECTIONS[section] for chart in row]


SECTIONS = _sections()
CHARTS = charts_of(*SECTIONS)
DATASETS = {path.stem: path.read_text() for path in sorted(_FOLDER.glob("datasets/*.sql"))}
