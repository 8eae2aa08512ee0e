"""The base class of all repositories."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from typing import Any, cast

from sqlalchemy import JSON, CursorResult, Executable, Select, bindparam, column, func, select
from sqlalchemy.orm import Session

MAX_ID = 2**63 - 1


class Repository:
    """Queries over one session. The service that owns the unit of work commits."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def get_by_id[T](self, model: type[T], id_: int) -> T | None:
        """Return the entity, or None. `id_` may be user input beyond the range of a SQLite integer."""
        return self.session.get(model, id_) if 0 < id_ <= MAX_ID else None

    def fetch_rows[T](self, row_type: Callable[..., T], query: Executable, **parameters: object) -> list[T]:
        """Flush the session, and return `row_type(*row)` for each row. This is cheaper than loading entities.

        `parameters` are bound to a `query` that was built once. Building one takes longer than an indexed lookup.
        """
        self.session.flush()
        return [row_type(*row) for row in self.session.connection().execute(query, parameters).all()]

    def fetch_dataclasses[T](self, row_type: type[T], query: Executable, **parameters: object) -> list[T]:
        """Return an instance of `row_type` for each row. `query` selects one column per field, in field order."""
        names = [field.name for field in fields(cast(Any, row_type))]
        return self.fetch_rows(
            lambda *row: row_type(**dict(zip(names, row, strict=True))), query, **parameters
        )

    def execute_write(self, statement: Executable) -> None:
        """Execute `statement` outside the ORM. Entities that are already loaded are not refreshed."""
        self.session.flush()
        self.session.connection().execute(statement)

    def execute_write_many(self, statement: Executable, rows: Sequence[dict[str, Any]]) -> int:
        """Execute `statement` for each parameter set in `rows`, and return the number of changed rows."""
        self.session.flush()
        return self.session.connection().execute(statement, rows).rowcount if rows else 0

    def execute_sql(self, statement: str, parameters: Sequence[Any] = ()) -> CursorResult[*tuple[Any, ...]]:
        """Execute SQL text. Use it only for the full-text indexes and for bulk message operations."""
        return self.session.connection().exec_driver_sql(statement, tuple(parameters))

    def execute_sql_many(self, statement: str, rows: Sequence[Any]) -> None:
        if rows:
            self.session.connection().exec_driver_sql(statement, rows)


def select_values(values: Iterable[int | str]) -> Select[Any]:
    """Return a subquery for `column.in_()` that binds any number of `values` as one parameter."""
    return select(column("value")).select_from(func.json_each(json.dumps(list(values))))


def select_bound_values(name: str) -> Select[Any]:
    """Like `select_values`, for a query that is built once. The values are the list in the parameter `name`."""
    return select(column("value")).select_from(func.json_each(bindparam(name, type_=JSON)))
