"""Puts a DataFrame in a temporary table, which lasts until the end of the transaction."""

import datetime
import decimal
import struct
import uuid
import zlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from psycopg import sql

from dbcluster.client.errors import BadRequestError
from dbcluster.client.session import Connection, require_pandas

pd = require_pandas()

TABLE = "dataframe"

_SYSTEM_COLUMNS = {"", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
_MOST_NAME_BYTES = 63
_MOST_COLUMNS = 1590  # PostgreSQL's limit, less room for the index
_BATCH_VALUES = 500_000
_FLOAT8_OID = 701
# Of a column of Python objects.
_OBJECT_TYPES: list[tuple[Any, str]] = [
    (bool | np.bool_, "bool"),
    (decimal.Decimal, "numeric"),
    (datetime.timedelta, "interval"),
    (uuid.UUID, "uuid"),
    (datetime.date, "date"),
    (list | tuple | np.ndarray, "float8[]"),
]


@dataclass(frozen=True)
class Upload:
    index: Any  # the frame's
    names: dict[str, Hashable]  # the frame's label for each of the table's columns
    position: str  # the column that numbers the rows


def column_name(label: Hashable) -> str:
    """The label as it is, unless PostgreSQL reserves it or would cut it short."""
    name = str(label)
    if name in _SYSTEM_COLUMNS:
        return f"{name}_"
    if len(encoded := name.encode()) > _MOST_NAME_BYTES:
        return f"{encoded[:54].decode(errors='ignore')}~{zlib.crc32(encoded):08x}"
    return name


def upload(connection: Connection, frame: Any) -> Upload:
    if isinstance(frame, pd.Series | np.ndarray):
        frame = pd.DataFrame(frame)
    if not isinstance(frame, pd.DataFrame):
        raise BadRequestError(
            f"the source is a {type(frame).__name__}. Give a table's name or a pandas DataFrame."
        )
    if frame.shape[1] > _MOST_COLUMNS:
        raise BadRequestError(
            f"the DataFrame has {frame.shape[1]:,} columns, over the limit of {_MOST_COLUMNS:,}. "
            'Put them in one column of vectors, as pd.DataFrame({"v": list(frame.to_numpy())}).'
        )
    names = {column_name(label): label for label in frame.columns}
    if len(names) < frame.shape[1]:
        labels = frame.columns.map(column_name)
        raise BadRequestError(
            f'the DataFrame has two columns named "{labels[labels.duplicated()][0]}". Rename one.'
        )
    own = {name: frame.iloc[:, i] for i, name in enumerate(names)}
    index = _index_columns(frame.index, own)
    position = _unused("row", index | own)
    columns = index | own | {position: pd.Series(np.arange(len(frame)))}
    typed = {name: _typed(values) for name, values in columns.items()}

    # The service takes a primary key for the key, and clusters on no column that a sequence fills.
    types = {name: type_name for name, (type_name, _) in typed.items()}
    types |= {name: "bigserial" for name in (*index, position) if types[name] == "int8"}
    parts = [sql.SQL("{} {}").format(sql.Identifier(n), sql.SQL(t)) for n, t in types.items()]
    connection.execute("SET LOCAL search_path = pg_catalog, pg_temp")
    create = sql.SQL("CREATE TEMPORARY TABLE {} ({}) ON COMMIT DROP")
    connection.execute(create.format(sql.Identifier(TABLE), sql.SQL(", ").join(parts)))
    _copy(connection, list(typed.values()))
    if index and any(name is not None for name in frame.index.names):
        key = sql.SQL(", ").join(map(sql.Identifier, index))
        connection.execute(
            sql.SQL("ALTER TABLE {} ADD PRIMARY KEY ({})").format(sql.Identifier(TABLE), key)
        )
    return Upload(frame.index, names, position)


def _index_columns(index: Any, taken: Iterable[str]) -> dict[str, Any]:
    """An index that tells the rows apart goes along, as it may be their key."""
    levels = [pd.Series(index.get_level_values(i)) for i in range(index.nlevels)]
    if not index.is_unique or any(level.isna().any() for level in levels):
        return {}
    if all(name is None for name in index.names) and (levels[1:] or levels[0].dtype.kind == "f"):
        return {}  # it would pass for a feature
    columns: dict[str, Any] = {}
    for name, level in zip(index.names, levels, strict=True):
        wanted = "index" if name is None else column_name(name)
        if wanted in taken:  # as after reset_index(), or set_index(drop=False)
            return {}
        columns[_unused(wanted, columns)] = level
    return columns


def _unused(name: str, taken: Iterable[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _typed(values: Any) -> tuple[str, Any]:
    """A PostgreSQL type, and the values in a form whose Python objects psycopg writes as that."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "text", values.astype(object).map(str, na_action="ignore")
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    match values.dtype.kind:
        case "b":
            return "bool", values
        case "u" if (values >= 2**63).any():
            values = values.astype(object)
        case "i" | "u":
            return "int8", values
        case "f":
            return "float8", values
        case "M":
            is_aware = values.dt.tz is not None
            return "timestamptz" if is_aware else "timestamp", values
        case "m":
            return "interval", values
    return _typed_objects(values)


def _typed_objects(values: Any) -> tuple[str, Any]:
    match pd.api.types.infer_dtype(values.dropna()):
        case "integer" if values.dropna().abs().max() < 2**63:
            return "int8", values.astype("Int64")
        case "integer":
            return "numeric", values.map(decimal.Decimal, na_action="ignore")
        case "floating" | "mixed-integer-float":
            return "float8", values.astype("Float64")
        case "datetime":  # perhaps in several time zones
            return "timestamptz", pd.to_datetime(values, utc=True)
    kinds = {type(value) for value in values.dropna()}
    for python_type, type_name in _OBJECT_TYPES:
        if kinds and all(issubclass(kind, python_type) for kind in kinds):
            if type_name != "float8[]":
                return type_name, values
            if all(np.asarray(each).dtype.kind in "biuf" for each in values.dropna()):
                return type_name, values
    # PostgreSQL's text cannot hold a NUL.
    return "text", values.map(lambda value: str(value).replace("\0", ""), na_action="ignore")


def _copy(connection: Connection, columns: Sequence[tuple[str, Any]]) -> None:
    statement = sql.SQL("COPY {} FROM STDIN (FORMAT BINARY)").format(sql.Identifier(TABLE))
    size = max(1, _BATCH_VALUES // len(columns) // (100 if "float8[]" in dict(columns) else 1))
    with connection.cursor().copy(statement) as copy:
        copy.set_types([name.replace("float8[]", "bytea") for name, _ in columns])
        for start in range(0, len(columns[0][1]), size):
            batch = [_objects(name, values.iloc[start : start + size]) for name, values in columns]
            for row in zip(*batch, strict=True):
                copy.write_row(row)


def _objects(type_name: str, values: Any) -> list[Any]:
    """With None for NaN, NaT and NA."""
    objects = np.array(values.astype(object), object)
    objects[values.isna().to_numpy()] = None
    if type_name == "float8[]":
        return [None if vector is None else _array_bytes(vector) for vector in objects]
    return objects.tolist()


def _array_bytes(vector: Any) -> bytes:
    """PostgreSQL's binary form of a float8[], which numpy writes far faster than psycopg does."""
    elements = np.empty(np.size(vector), [("length", ">i4"), ("value", ">f8")])
    elements["length"], elements["value"] = 8, np.ravel(vector)
    return struct.pack(">5i", 1, 0, _FLOAT8_OID, len(elements), 1) + elements.tobytes()
