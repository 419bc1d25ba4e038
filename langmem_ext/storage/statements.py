"""The few statements that differ between the databases, and long IN lists."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable, Insert, Table
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
Row = Any
"""A result row, whose columns are its attributes."""
Values = Mapping[str, Any]
UNANSWERED = "langmem_unanswered"


def send(conn: Connection, statement: Executable, values: Values | Sequence[Values] = ()) -> None:
    """Execute a write whose result is not read. On PostgreSQL it costs no round trip of its own."""
    conn.execute(statement, values, execution_options={UNANSWERED: True})


def insert_new(conn: Connection, table: Table, rows: Sequence[Values]) -> None:
    """Insert the rows that are not there yet."""
    if rows:
        send(conn, _insert(conn.dialect.name, table, replace=False), rows)


def upsert(conn: Connection, table: Table, rows: Sequence[Values]) -> None:
    if rows:
        send(conn, _insert(conn.dialect.name, table, replace=True), rows)


def batches(values: Collection[T], size: int = 900) -> Iterator[list[T]]:
    """Split values so that no statement passes a database's limit on parameters."""
    listed = list(values)
    return (listed[start : start + size] for start in range(0, len(listed), size))


@cache
def _insert(dialect: str, table: Table, *, replace: bool) -> Insert:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not replace:
        return statement.on_conflict_do_nothing()
    return statement.on_conflict_do_update(
        index_elements=list(table.primary_key),
        set_={c.name: statement.excluded[c.name] for c in table.columns if not c.primary_key},
    )
