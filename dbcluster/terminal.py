"""How the command line shows results."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from dbcluster.client.run import Run
from dbcluster.client.session import Record

_MOST_LINES, _MOST_NAMES = 15, 20
_MOST_GROUPED_CLUSTERS = 60
_ROLE_ORDER = {"key": 0, "feature": 1, "ignored": 3}
_STRUCTURES = {
    "natural": "They are natural groups, with gaps between them.",
    "reproducible": "There are no gaps between them, but the same cut comes back on other rows.",
    "arbitrary": "They are arbitrary: these columns show no groups.",
}

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

# Users' names and values are printed, so nothing is read as markup.
_out = Console(markup=False, emoji=False, highlight=False)
_err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(message: str) -> None:
    _out.print(_harmless(message), soft_wrap=True)


def complain(message: str) -> None:
    _err.print(f"error: {_harmless(message)}", style="red", soft_wrap=True)


def warn(message: str) -> None:
    _err.print(f"note: {_harmless(message)}", style="yellow", soft_wrap=True)


def show_json(record: Record) -> None:
    print(json.dumps(record, indent=2, default=str))


def summary(run: Run) -> Record:
    """What `show_run` and `show_scoring` show, and `--json` prints."""
    info = run.info
    views = ["clusters", "run_columns", "warnings", "metrics"]
    views += ["transitions", "drift"] if info["task"] == "score" else []
    views += ["groups"] if info["group_by"] else []
    return (
        info
        | {"options": json.loads(info["options"])}
        | {view: run.records(view) for view in views}
    )


def show_run(run: Record) -> None:
    version = f', version {run["version"]} of "{run["model"]}"' if run["model"] else ""
    say(
        f"Run {run['run_id']}{version}: "
        f"{run['algorithm']} found {run['k']} clusters in {_rows(run)}."
    )
    heading, name = ("segment", "segment_name") if run["model"] else ("cluster", "cluster")
    if run["group_by"]:
        _show_groups(run, heading, name)
    else:
        if run["structure"]:
            say(_STRUCTURES[run["structure"]])
        _table(
            [heading, "rows", "share", "description"],
            (
                [row[name], f"{row['size']:,}", f"{row['share']:.1%}", row["description"]]
                for row in run["clusters"]
            ),
        )
    _show_columns(run["run_columns"])
    _show_warnings(run["warnings"])
    _table(
        ["metric", "value", "sample"],
        ([row["metric"], row["value"], row["sample_size"]] for row in run["metrics"]),
    )


def _show_groups(run: Record, heading: str, name: str) -> None:
    """The largest groups, each with its clusters."""
    groups = [row for row in run["groups"] if not row["reason"]]
    verdicts = Counter(row["structure"] for row in groups).most_common()
    say(
        f'{len(groups):,} groups by "{run["group_by"]}" were each clustered by themselves: '
        + ", ".join(f"{count:,} with {verdict} clusters" for verdict, count in verdicts)
        + "."
    )
    clusters = defaultdict(list)
    for row in run["clusters"]:
        figures = f"{row['size']:,}", f"{row['share_of_group']:.1%}", row["description"]
        clusters[row["group_value"]].append([row[name], *figures])
    lines: list[list[Any]] = []
    groups.sort(key=lambda row: row["n_rows"])
    while groups and len(lines) < _MOST_GROUPED_CLUSTERS:
        value = groups.pop()["group_value"]
        lines += [[None if i else value, *line] for i, line in enumerate(clusters[value])]
    _table([run["group_by"], heading, "rows", "of group", "description"], lines)
    if groups:
        say(f"\nThe other {len(groups):,} groups are in dbcluster.groups and dbcluster.clusters.")


def show_scoring(run: Record) -> None:
    say(f'Run {run["run_id"]}: version {run["version"]} of "{run["model"]}" scored {_rows(run)}.')
    shares = [row for row in run["drift"] if row["kind"] == "share"]
    if run["group_by"] and len(shares) > _MOST_GROUPED_CLUSTERS:
        shares = sorted(shares, key=lambda row: -row["psi"])[:_MOST_LINES]
        say("These segments' shares changed most. dbcluster.drift has them all.")
    sizes = {row["segment_id"]: row["size"] for row in run["clusters"]}
    sizes[-1] = run["n_rows"] - sum(sizes.values())
    _table(
        ["segment", "rows", "share", "at the fit"],
        (
            [row["segment_name"], f"{sizes[row['segment_id']]:,}", *_percents(row)]
            for row in sorted(shares, key=lambda row: row["segment_id"])
        ),
    )
    _show_moves(run["transitions"])
    features = [row for row in run["drift"] if row["kind"] == "feature"]
    _table(
        ["feature", "mean", "at the fit", "drift (PSI)"],
        (
            [row["feature"], row["value"], row["fit_value"], row["psi"]]
            for row in features[:_MOST_LINES]
        ),
    )
    say("\nA PSI under 0.1 is usually taken as stable, and over 0.25 as a reason to refit.")
    _show_warnings(run["warnings"])


def _rows(run: Record) -> str:
    left_out = f", {run['n_excluded']:,} left out" if run["n_excluded"] else ""
    return f"{run['n_rows']:,} rows of {run['source']}{left_out}"


def _percents(drift: Record) -> list[str]:
    return [f"{drift[name]:.1%}" for name in ("value", "fit_value")]


def _show_moves(transitions: list[Record]) -> None:
    known = [row for row in transitions if row["from_segment_id"] is not None]
    moves = [row for row in known if row["from_segment_id"] != row["to_segment_id"]]
    n_all, n_known, n_moved = (
        sum(row["count"] for row in rows) for rows in (transitions, known, moves)
    )
    if transitions:
        say(
            f"\n{n_moved:,} of {n_known:,} known rows changed segment, "
            f"and {n_all - n_known:,} are new."
        )
    largest = sorted(moves, key=lambda row: -row["count"])[:_MOST_LINES]
    _table(
        ["from", "to", "rows"],
        (
            [row["from_segment_name"], row["to_segment_name"], f"{row['count']:,}"]
            for row in largest
        ),
    )


def _show_columns(columns: list[Record]) -> None:
    """Columns that fared alike share a line."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in sorted(columns, key=lambda row: _ROLE_ORDER.get(row["role"], 2)):
        told = ": ".join(filter(None, [row["treatment"], row["reason"]]))
        alike[row["role"], told].append(row["column_name"])

    def listed(names: list[str]) -> str:
        more = f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
        return ", ".join(names[:_MOST_NAMES]) + more

    _table(
        ["role", "columns", "how and why"],
        ([role, listed(names), told] for (role, told), names in alike.items()),
    )


def _show_warnings(warnings: list[Record]) -> None:
    for warning in warnings:
        message = f"\nwarning ({warning['code']}): {warning['message']}"
        _out.print(_harmless(message), style="yellow", soft_wrap=True)


def show_status(status: Record) -> None:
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
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(_cell, row))
    if table.row_count:
        _out.print()
        _out.print(table)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else _harmless(str(value))


def _harmless(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)
