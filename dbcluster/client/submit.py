"""Submits a job on a table or on a DataFrame."""

import json
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from psycopg import sql
from psycopg.types.json import Jsonb

from dbcluster.client.errors import BadRequestError, PermissionDeniedError
from dbcluster.client.keys import key_columns, spell_keys
from dbcluster.client.run import FrameRows, Run
from dbcluster.client.session import Connection, Session, call

if TYPE_CHECKING:
    from dbcluster.client.upload import Upload

_COLUMN_LISTS = "describe", "exclude", "log"
_SINGLE_COLUMNS = "truth", "labels", "row_weight", "group_by"


def submit(
    session: Session, function: str, source: Any, arguments: dict[str, Any], options: dict[str, Any]
) -> Run:
    """Arguments that are None are left out, so that a refit can inherit them."""
    with session.transaction(as_user=True) as connection:
        [(may_submit,)] = connection.execute(
            "SELECT has_any_column_privilege('dbcluster.jobs', 'INSERT')"
        )
        if not may_submit:
            raise PermissionDeniedError(
                "this login may only read. Ask for the role dbcluster_user."
            )
        if isinstance(source, str):
            return Run(session, _insert(connection, function, source, arguments, options, str))

        from dbcluster.client.upload import TABLE, column_name, upload  # which needs pandas

        uploaded = upload(connection, source)
        run_id = _insert(connection, function, TABLE, arguments, options, column_name)
        keys = _row_keys(connection, run_id, TABLE, uploaded)
        return Run(session, run_id, FrameRows(uploaded.index, keys, uploaded.names))


def _insert(
    connection: Connection,
    function: str,
    source: str,
    arguments: dict[str, Any],
    options: dict[str, Any],
    name_of: Callable[[Any], str],
) -> int:
    given = {name: value for name, value in arguments.items() if value is not None}
    whole = options.pop("options", {})  # as in SQL, they may come in one dict
    if not isinstance(whole, Mapping):
        raise BadRequestError("""options must be a JSON object, such as '{"seed": 7}'.""")
    given, options = (_with_column_names(each, name_of) for each in (given, {**whole, **options}))
    if "k" in given:
        if not isinstance(given["k"], Integral) or abs(int(given["k"])) >= 2**31:
            raise BadRequestError(f"k cannot be {given['k']!r}. Give a number of clusters.")
        given["k"] = int(given["k"])  # from numpy's
    return call(connection, function, given | {"source": source, "options": Jsonb(options, _dumps)})


def _with_column_names(request: dict[str, Any], name_of: Callable[[Any], str]) -> dict[str, Any]:
    """With each label of a column as the table spells it. One label may stand for a list."""

    def names(labels: Any) -> list[str]:
        return [name_of(each) for each in (labels if _is_list(labels) else [labels])]

    def spell(name: str, value: Any) -> Any:
        if value is None or (name == "log" and isinstance(value, str) and value == "auto"):
            return value
        if name == "features" or name in _COLUMN_LISTS:
            return names(value)
        if name == "key" and isinstance(value, list):
            return f"({sql.SQL(', ').join(map(sql.Identifier, names(value))).as_string()})"
        if name == "key" or name in _SINGLE_COLUMNS:
            return name_of(value)
        if name == "weights" and isinstance(value, Mapping):
            return {name_of(label): weight for label, weight in value.items()}
        return value

    return {name: spell(name, value) for name, value in request.items()}


def _is_list(value: Any) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str)


def _dumps(options: Any) -> str:
    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)  # numpy's, or a key

    try:
        return json.dumps(options, default=plain, allow_nan=False, ensure_ascii=False)
    except ValueError:
        raise BadRequestError("an option is NaN or infinite. Give it a finite number.") from None


def _row_keys(connection: Connection, run_id: int, table: str, uploaded: "Upload") -> list[str]:
    """Each of the frame's rows' `row_key`, by the key that the service took. Pairs have none."""
    [(key, columns, spelling)] = connection.execute(
        "SELECT key, columns, asked ->> 'key_spelling' FROM dbcluster.jobs WHERE id = %s", (run_id,)
    )
    if key is None:
        return []
    parts = key_columns(key, [column["name"] for column in columns])
    spell_keys(connection, spelling)
    query = sql.SQL("SELECT ({})::text FROM {} ORDER BY {}").format(
        sql.SQL(", ").join(map(sql.Identifier, parts)),
        sql.Identifier(table),
        sql.Identifier(table, uploaded.position),
    )
    return [text for (text,) in connection.execute(query).fetchall()]
