"""Shows the service's views as attributes that give DataFrames."""

from typing import TYPE_CHECKING, Any, Self, overload

from psycopg import sql

from dbcluster.client.session import Record, Session

if TYPE_CHECKING:
    from pandas import DataFrame


class HasViews:
    """Something that owns some rows of the views: a run, a model, or the whole database."""

    def __init__(self, session: Session, **owned: Any) -> None:
        self._session = session
        self._owned = owned  # the columns that pick its rows, with their values

    def records(self, view: str) -> list[Record]:
        """The rows of one of its views as dicts, which need no pandas."""
        return self._session.records(self._query(getattr(type(self), view)))

    def _frame(self, view: "View") -> "DataFrame":
        return self._session.frame(self._query(view)).drop(columns=list(self._owned))

    def _query(self, view: "View") -> sql.Composed:
        conditions = [
            sql.SQL("{} = {}").format(sql.Identifier(name), value)
            for name, value in self._owned.items()
        ]
        return sql.SQL("SELECT * FROM {} WHERE {} ORDER BY {}").format(
            sql.Identifier("dbcluster", view.name),
            sql.SQL(" AND ").join([*conditions, sql.SQL("true")]),
            sql.SQL(view.order),
        )


class View:
    """The view that the attribute is named after. It is read anew at each use."""

    def __init__(self, order: str) -> None:
        self.order = order

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: HasViews, owner: type) -> "DataFrame": ...
    def __get__(self, instance: HasViews | None, owner: type) -> Any:
        return self if instance is None else instance._frame(self)
