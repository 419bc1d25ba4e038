"""One open database, and its transactions."""

import os
import shutil
import sqlite3
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError

from langmem_ext.errors import InputError, LangmemError, StorageError, is_the_hosts
from langmem_ext.storage import engines, settings
from langmem_ext.storage.migrations import steps as migrations
from langmem_ext.storage.migrations.leftovers import remove_embedded_chroma
from langmem_ext.support import patience, process

__all__ = ["Connection", "Database"]
RECONNECT_SECONDS = 15
SCRUB_SECONDS = 5
# What decoding a damaged row raises.
_UNREADABLE = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, zlib.error)
_open_at_fork: set[Path] = set()
"""Files that the parent was using as it forked. SQLite's locks on them are void in this process."""


class Database(process.ForkAware):
    """A SQLite file or a PostgreSQL database in the current format, safe to share among threads.

    Without `upgrade`, one in an earlier format is refused and left as it is.
    """

    def __init__(self, url: str | os.PathLike[str], *, upgrade: bool = True) -> None:
        if not isinstance(url, str | os.PathLike):
            raise InputError(f"The database must be a path or a URL, not {type(url).__name__}.")
        url = os.fspath(url)
        self._remove_scratch = None
        if url == ":memory:":
            scratch = tempfile.mkdtemp()
            url = f"{scratch}/memory.db"
            self._remove_scratch = weakref.finalize(self, shutil.rmtree, scratch, True)
        self._turn = process.Lock()
        self._in_use: set[Connection] = set()
        self._patience = 0.0
        self._closed = False
        self.path: Path | None = None
        if engines.is_postgres(url):
            self._engine, self.name = engines.postgres_engine(url)
        else:
            self.path = engines.sqlite_path(url)
            self.name = str(self.path)
            engines.create_private(self.path)
            with self.guarded(), engines.sqlite_probe(self.path).connect() as conn:
                conn.exec_driver_sql("BEGIN")
                migrations.version(conn, self.name)
            self._engine = engines.sqlite_engine(self.path)
        self.watch_forks()
        try:
            self.identity = self._prepare(upgrade)
        except BaseException:
            self.close()
            raise
        remove_embedded_chroma(self.path, self.identity)
        self._patience = 0.0 if self.path else RECONNECT_SECONDS

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A consistent snapshot."""
        with self._connection() as conn:
            self._begin(conn, sqlite="BEGIN", postgres="BEGIN ISOLATION LEVEL REPEATABLE READ")
            yield conn

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is durable once the block ends, and undone if it raises."""
        # SQLite's waiters poll with growing sleeps; threads queue here instead.
        with self._connection() as conn, self._turn if self.path else nullcontext():
            self._begin(
                conn, sqlite="BEGIN IMMEDIATE", postgres="BEGIN ISOLATION LEVEL READ COMMITTED"
            )
            yield conn
            conn.commit()

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Report a stored value that makes no sense. Each transaction does this by itself."""
        try:
            yield
        except _UNREADABLE as error:
            if isinstance(error, LangmemError) or is_the_hosts(error):
                raise
            raise StorageError(
                f"{self.name} holds something that cannot be read ({error!r:.200}). If it is "
                "damaged, restore a backup."
            ) from error

    def rewrite(self) -> None:
        """Leave no deleted byte in a SQLite file or its log. Writers wait meanwhile."""
        with self._connection() as conn, self._turn:
            # secure_delete misses the copies that rows leave behind when pages are rebalanced.
            conn.exec_driver_sql("VACUUM")
        if not patience.until_true(self.truncate_log, SCRUB_SECONDS, 0.02):
            raise StorageError(
                f"The rows are deleted, but an open read transaction keeps their bytes in "
                f"{self.name} or its log. End that transaction and erase again."
            )

    def truncate_log(self) -> bool:
        """It keeps deleted pages until then. Returns False if a reader is in the way."""
        with self._connection() as conn, self._turn:
            conn.exec_driver_sql("PRAGMA busy_timeout=500")
            try:
                return not conn.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                conn.exec_driver_sql(f"PRAGMA busy_timeout={engines.BUSY_SECONDS * 1000}")

    def close(self) -> None:
        self._closed = True
        self._engine.dispose()
        if self._remove_scratch:
            self._remove_scratch()

    def before_fork(self) -> None:
        self._engine.dispose()

    def in_child(self) -> None:
        self._engine.dispose(close=False)
        if self._remove_scratch:
            self._remove_scratch.detach()
        if self._in_use and self.path:
            _open_at_fork.add(self.path.resolve())

    def _prepare(self, upgrade: bool) -> str:
        with self.read() as conn:
            found = migrations.version(conn, self.name)
        if found < len(migrations.MIGRATIONS):
            if not upgrade:
                raise StorageError(
                    f"{self.name} has the earlier format {found}. Stop the earlier release's "
                    "workers, and upgrade it with `langmem-ext reindex`."
                    if found
                    else f"{self.name} holds no memory."
                )
            if self.path:
                self._use_write_ahead_log()
            with self.write() as conn:
                migrations.migrate(conn, self.name)
        with self.read() as conn:
            return settings.get(conn, "identity") or ""

    def _use_write_ahead_log(self) -> None:
        """This pragma does not wait for a process that is creating the file too."""
        with self._connection() as conn:
            switch = partial(conn.exec_driver_sql, "PRAGMA journal_mode=WAL")
            patience.despite(
                lambda error: "locked" in str(error), switch, engines.BUSY_SECONDS, 0.02
            )

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        if self._closed:
            raise StorageError(f"{self.name} is closed. Open a new Memory.")
        with self.guarded(), self._connect() as conn:
            self._in_use.add(conn)
            try:
                yield conn
            finally:
                self._in_use.discard(conn)

    def _connect(self) -> Connection:
        if not self._patience:
            return self._engine.connect()
        return patience.despite(
            lambda error: isinstance(error, OperationalError),
            self._engine.connect,
            self._patience,
            0.25,
        )

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn the driver's errors into ours, and hold off a fork."""
        if _open_at_fork and self.path and self.path.resolve() in _open_at_fork:
            raise StorageError(
                f"This process was forked in the middle of a transaction on {self.name}, so its "
                "writes could be lost. Fork between calls, or use the 'spawn' start method."
            )
        try:
            with process.busy(), self.decoding():
                yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise StorageError(f"{self.name}: {cause}") from error

    def _begin(self, conn: Connection, *, sqlite: str, postgres: str) -> None:
        """Straight to the driver: through SQLAlchemy this costs as much as a query."""
        conn.begin()
        driver: Any = conn.connection.dbapi_connection
        if self.path:
            driver.execute(sqlite)
        else:
            limit = f"SET LOCAL lock_timeout = '{engines.BUSY_SECONDS}s'"  # As with SQLite.
            driver.waiting += [(postgres, None), (limit, None)]
