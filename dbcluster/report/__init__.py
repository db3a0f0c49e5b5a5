"""A run as one self-contained HTML page."""

from pathlib import Path

from sqlalchemy import Engine


def write_report(engine: Engine, run_id: int, path: Path) -> None:
    raise NotImplementedError
