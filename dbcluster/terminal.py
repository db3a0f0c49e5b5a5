"""How the command line shows progress and results."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from sqlalchemy import Engine

from dbcluster.db import client

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

# Users' names and values are printed, so nothing is read as markup.
_out = Console(markup=False, emoji=False, highlight=False)
_err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(message: str) -> None:
    _out.print(_harmless(message), soft_wrap=True)


def complain(message: str) -> None:
    _err.print(f"error: {_harmless(message)}", style="red", soft_wrap=True)


def follow_with_bar(engine: Engine, run_id: int) -> None:
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    hidden = not _err.is_terminal
    with Progress(
        *columns, TimeElapsedColumn(), console=_err, transient=True, disable=hidden
    ) as bar:
        task = bar.add_task("queued", total=1)
        client.follow(
            engine,
            run_id,
            lambda phase, share: bar.update(task, description=f"{phase:8}", completed=share),
        )


def show_json(record: client.Record) -> None:
    print(json.dumps(record, indent=2, default=str))


def show_run(run: client.Record) -> None:
    left_out = f", {run['n_excluded']:,} left out" if run["n_excluded"] else ""
    version = f', version {run["version"]} of "{run["model"]}"' if run["model"] else ""
    say(
        f"Run {run['run_id']}{version}: {run['algorithm']} found {run['k']} clusters in "
        f"{run['n_rows']:,} rows of {run['source']}{left_out}."
    )
    name = "segment_name" if run["model"] else "cluster"
    _table(
        ["segment" if run["model"] else "cluster", "rows", "share", "description"],
        (
            [row[name], f"{row['size']:,}", f"{row['share']:.1%}", row["description"]]
            for row in run["clusters"]
        ),
    )
    _table(
        ["metric", "value", "sample"],
        ([row["metric"], row["value"], row["sample_size"]] for row in run["metrics"]),
    )
    for warning in run["warnings"]:
        _out.print(_harmless(f"warning ({warning['code']}): {warning['message']}"), style="yellow")


def show_status(status: client.Record) -> None:
    outdated = (
        "" if status["is_current"] else ' It differs from this code: run "dbcluster migrate".'
    )
    say(f"dbcluster {status['release']}, schema {status['schema']}.{outdated}")
    if workers := status["workers"]:
        _table(
            ["worker", "state", "job", "threads", "last heartbeat"],
            (
                [
                    row["name"],
                    ("busy" if row["is_busy"] else "idle") if row["is_alive"] else "silent",
                    row["current_job"],
                    row["threads"],
                    f"{row['last_heartbeat']:%Y-%m-%d %H:%M:%S %Z}",
                ]
                for row in workers
            ),
        )
    if not any(row["is_alive"] for row in workers):
        say('No worker is alive. Start one with "dbcluster worker".')
    _table(
        ["status", "jobs (open, or in 24 h)", "mean wait (s)", "mean run (s)"],
        (list(row.values()) for row in status["queue"]),
    )


def _table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*headers, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(_cell, row))
    _out.print()
    _out.print(table)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else _harmless(str(value))


def _harmless(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)
