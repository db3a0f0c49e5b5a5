"""A run as one self-contained HTML page."""

import os
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Engine

from dbcluster.errors import InputError
from dbcluster.report.page import render_page
from dbcluster.report.queries import read_results


def render_report(engine: Engine, run_id: int) -> str:
    return render_page(read_results(engine, run_id))


def write_report(engine: Engine, run_id: int, path: Path) -> None:
    page = render_report(engine, run_id)
    existed = os.path.lexists(path)
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        if not existed:  # a full disk would leave half a page
            with suppress(OSError):
                path.unlink()
        raise InputError(
            f"cannot write {path}: {error.strerror}. Name a file in a folder that you may write to."
        ) from None
