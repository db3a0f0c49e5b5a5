"""Streams keys and labels to a file that a spreadsheet opens."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from psycopg import sql

from dbcluster.client.errors import BadRequestError, NotFoundError
from dbcluster.client.keys import key_columns, spell_keys
from dbcluster.client.session import Connection, Record, Session

Row = Sequence[str | None]

_NUMBER_TYPES = ("int2", "int4", "int8", "float4", "float8", "numeric")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_EXCEL_ROWS = 1_048_575  # below the header
_EXCEL_DIGITS = 15


def export(
    session: Session,
    run: Record,
    is_current: bool,
    path: Path,
    segment: str | int | None,
    columns: Sequence[str],
    source: str | None,
) -> int:
    """The labels of `run`, or with `is_current` those that its model has now."""
    with session.transaction() as connection:
        spell_keys(connection, run["key_spelling"])
        query = _query(connection, run, is_current, segment, columns, source or run["source"])
        described = connection.execute(query + sql.SQL(" LIMIT 0")).description or []
        header = [column.name for column in described]
        types = [column.type_display for column in described]
        write = _write_excel if path.suffix.lower() == ".xlsx" else _write_csv
        with (
            _replacing(path) as draft,
            connection.cursor().copy(sql.SQL("COPY ({}) TO STDOUT").format(query)) as copy,
        ):
            return write(draft, header, types, copy.rows())


def _query(
    connection: Connection,
    run: Record,
    is_current: bool,
    segment: str | int | None,
    columns: Sequence[str],
    source: str,
) -> sql.Composed:
    key = sql.Identifier("a", run["key_column"])
    shown: list[sql.Composable] = [key + sql.SQL(" AS ") + sql.Identifier(run["key"] or "row")]
    if run["model"] is None:
        view, labels = "assignments", "a.cluster"
    else:
        view = "current_assignments" if is_current else "assignment_history"
        labels = "a.segment_id, a.segment_name"
    shown.append(sql.SQL(f"{labels}, a.distance, a.is_outlier::text"))
    owner = "model" if is_current else "run_id"
    where = [sql.SQL("{} = {}").format(sql.Identifier("a", owner), run[owner])]
    if segment is not None:
        where.append(_is_in_segment(connection, run, str(segment)))
    join: sql.Composable = sql.SQL("")
    if columns:
        join, added = _join_source(connection, run, source, columns)
        shown += added
    return sql.SQL("SELECT {} FROM {} AS a {} WHERE {} ORDER BY {}").format(
        sql.SQL(", ").join(shown),
        sql.Identifier("dbcluster", view),
        join,
        sql.SQL(" AND ").join(where),
        key,
    )


def _is_in_segment(connection: Connection, run: Record, segment: str) -> sql.Composed:
    """By a segment's name or id, or by a cluster's number where there is no model."""
    rows = connection.execute(
        """
        SELECT coalesce(segment_id, cluster), coalesce(segment_name, cluster::text)
        FROM dbcluster.clusters WHERE run_id = %s ORDER BY 1
        """,
        [run["run_id"]],
    ).fetchall()
    numbers = {str(number): number for number, _ in rows} | {"noise": -1, "-1": -1}
    numbers |= {name: number for number, name in rows}
    if segment not in numbers:
        known = ", ".join(name for _, name in rows[:50])
        raise NotFoundError(f'there is no segment "{segment}". The segments are: {known}.')
    column = "cluster" if run["model"] is None else "segment_id"
    return sql.SQL("{} = {}").format(sql.Identifier("a", column), numbers[segment])


def _join_source(
    connection: Connection, run: Record, source: str, wanted: Sequence[str]
) -> tuple[sql.Composed, list[sql.Identifier]]:
    """The join, and the wanted columns. "*" stands for all but the key."""
    if run["key"] is None:
        raise BadRequestError(
            f"run {run['run_id']} has no key to join its source by. Cluster a table with one."
        )
    found = connection.execute(
        """
        SELECT attrelid::regclass::text, attname, format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
        """,
        [source],
    ).fetchall()
    if not found:
        raise NotFoundError(f"{source} does not exist. Name the table to join as the source.")
    types = {name: type_name for _, name, type_name in found}

    def find(name: str) -> str:
        matches = [name] if name in types else [n for n in types if n.lower() == name.lower()]
        if len(matches) != 1:
            raise NotFoundError(f'{source} has no column "{name}". It has: {", ".join(types)}.')
        return matches[0]

    parts = [find(part) for part in key_columns(run["key"], types)]
    own = sql.SQL("({})").format(sql.SQL(", ").join(sql.Identifier("s", part) for part in parts))
    # The table's name and the type come from the catalog, which quotes them.
    cast = sql.SQL(
        "::text = a.key_text" if parts[1:] else f" = a.{run['key_column']}::{types[parts[0]]}"
    )
    names = [name for name in types if [name] != parts] if "*" in wanted else map(find, wanted)
    join = sql.SQL("LEFT JOIN {} AS s ON {}{}").format(sql.SQL(found[0][0]), own, cast)
    return join, [sql.Identifier("s", name) for name in names]


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file that takes the place of `path` once it is whole."""
    is_special = path.exists() and not path.is_file()  # such as /dev/stdout
    draft = path if is_special else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        if not is_special:
            draft.replace(path)
    except OSError as error:
        raise BadRequestError(
            f"cannot write {path}: {error.strerror}. Name a file in a folder that you may write to."
        ) from None
    finally:
        if not is_special and draft.exists():
            draft.unlink()


def _write_csv(path: Path, header: Row, types: list[str], rows: Iterable[Row]) -> int:
    """A byte order mark tells Excel that it is UTF-8, and an apostrophe disarms a formula."""

    def as_text(value: str | None) -> str | None:
        return f"'{value}" if value and value.startswith(_FORMULA_STARTS) else value

    texts = [i for i, name in enumerate(types) if not name.startswith(_NUMBER_TYPES)]
    n_rows = 0
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        for row in map(list, rows):
            for i in texts:
                row[i] = as_text(row[i])
            writer.writerow(row)
            n_rows += 1
    return n_rows


def _write_excel(path: Path, header: Row, types: list[str], rows: Iterable[Row]) -> int:
    """Cells have types here, so Excel also leaves alone a key such as 007."""
    from xlsxwriter import Workbook

    def cell(value: str | None, type_name: str) -> Any:
        is_number = value and type_name.startswith(_NUMBER_TYPES) and value[-1].isdigit()
        if not value or not is_number or (value.isdigit() and len(value) > _EXCEL_DIGITS):
            return value
        return float(value)

    settings = {"constant_memory": True}
    n_rows = 0
    with path.open("wb") as file, Workbook(file, settings) as workbook:
        sheet = workbook.add_worksheet()
        # Left to itself, XlsxWriter takes some strings for formulas or links.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, header)
        for n_rows, row in enumerate(rows, start=1):
            if n_rows > _EXCEL_ROWS:
                raise BadRequestError(
                    f"a sheet holds {_EXCEL_ROWS:,} rows. Export one segment, or to a .csv file."
                )
            sheet.write_row(n_rows, 0, map(cell, row, types))
    return n_rows
