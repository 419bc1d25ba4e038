"""A psycopg connection that spends few round trips.

`BEGIN`, and each statement whose result nobody reads, waits for the next query or for the commit,
and travels with it in one pipeline. Importing this module imports psycopg.
"""

import selectors
import time
from typing import Any

import psycopg
from sqlalchemy import Engine, event
from sqlalchemy.exc import DisconnectionError

from langmem_ext.errors import StorageError
from langmem_ext.storage.statements import UNANSWERED

_TRUSTED_SECONDS = 5.0
_HOLD_ANY_TEXT = ("UTF8", "SQL_ASCII")


class _Cursor(psycopg.Cursor[Any]):
    def execute(self, *args: Any, **kwargs: Any) -> Any:
        connection: Any = self.connection
        if not connection.waiting:
            return super().execute(*args, **kwargs)
        with connection.pipeline():
            connection.send_waiting()
            return super().execute(*args, **kwargs)

    def executemany(self, *args: Any, **kwargs: Any) -> None:
        connection: Any = self.connection
        connection.send_waiting()
        super().executemany(*args, **kwargs)


class _Connection(psycopg.Connection[Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.waiting: list[tuple[Any, Any]] = []
        self.used_at = time.monotonic()

    def send_waiting(self) -> None:
        statements, self.waiting = self.waiting, []
        cursor = psycopg.Cursor(self)
        for statement, parameters in statements:
            cursor.execute(statement, parameters)

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        if args or "name" in kwargs:  # A cursor on the server needs its transaction begun.
            self.send_waiting()
        return super().cursor(*args, **kwargs)

    def commit(self) -> None:
        try:
            self.cursor().execute("COMMIT")
        except psycopg.Error:
            if not self.broken:  # A statement that was waiting has failed, and the commit with it.
                self.rollback()
            raise

    def rollback(self) -> None:
        self.waiting, self.used_at = [], time.monotonic()
        super().rollback()


def connect(settings: str) -> Any:
    # A pooler in transaction mode, such as PgBouncer, loses prepared statements.
    connection = _Connection.connect(
        settings,
        autocommit=True,
        prepare_threshold=None,
        cursor_factory=_Cursor,
        client_encoding="UTF8",
    )
    if (encoding := connection.info.parameter_status("server_encoding")) not in _HOLD_ANY_TEXT:
        connection.close()
        raise StorageError(
            f"The database's encoding is {encoding}, which cannot hold every language. "
            "Use one that was created with ENCODING 'UTF8'."
        )
    return connection


def install(engine: Engine) -> None:
    """Have an engine whose connections come from `connect` make use of them."""
    event.listen(engine, "do_execute", lambda c, sql, row, context: _defer(c, sql, [row], context))
    event.listen(engine, "do_executemany", _defer)
    event.listen(engine, "checkout", lambda connection, *_: _require_alive(connection))


def _defer(cursor: Any, statement: str, rows: Any, context: Any) -> bool:
    if not (context and context.execution_options.get(UNANSWERED)):
        return False
    if context.isinsert and context.compiled.effective_returning:
        return False
    cursor.connection.waiting += [(statement, row) for row in rows]
    return True


def _require_alive(connection: _Connection) -> None:
    """Ping one that has been idle, or whose server has spoken unasked, as it does to hang up."""
    try:
        with selectors.DefaultSelector() as selector:
            selector.register(connection.fileno(), selectors.EVENT_READ)
            idle = time.monotonic() - connection.used_at > _TRUSTED_SECONDS
            if idle or selector.select(0):
                connection.execute("SELECT 1")
    except psycopg.Error as error:
        raise DisconnectionError from error  # The pool then opens another.
    connection.used_at = time.monotonic()
