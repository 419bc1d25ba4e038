"""One open database, and its transactions."""

import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError

from langmem_ext.errors import InputError, StorageError
from langmem_ext.storage import engines, migrations, settings

RECONNECT_SECONDS = 15
SCRUB_SECONDS = 5


class Database:
    """A SQLite file or a PostgreSQL database in the current format, safe to share among threads."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        if not isinstance(url, str | os.PathLike):
            raise InputError(f"The database must be a path or a URL, not {type(url).__name__}.")
        url = os.fspath(url)
        self._scratch = tempfile.TemporaryDirectory() if url == ":memory:" else None
        self._pid = os.getpid()
        self._turn = threading.Lock()
        self._patience = 0.0
        self._closed = False
        self.path: Path | None = None
        if engines.is_postgres(url):
            self._engine = engines.postgres_engine(url)
            self.name = self._engine.url.set(drivername="postgresql", query={}).render_as_string()
        else:
            self.path = engines.sqlite_path(
                f"{self._scratch.name}/memory.db" if self._scratch else url
            )
            self.name = str(self.path)
            engines.create_private(self.path)
            with self._translated(), engines.sqlite_probe(self.path).connect() as conn:
                conn.exec_driver_sql("BEGIN")
                migrations.version(conn, self.name)
            self._engine = engines.sqlite_engine(self.path)
        try:
            self.identity = self._prepare()
        except BaseException:
            self.close()
            raise
        self._patience = 0.0 if self.path else RECONNECT_SECONDS

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A consistent snapshot."""
        with self._connection() as conn:
            if self.path:
                _begin(conn, "BEGIN")
            else:
                conn.execution_options(isolation_level="REPEATABLE READ")
            yield conn

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is durable once the block ends, and undone if it raises."""
        # SQLite's waiters poll with growing sleeps; threads queue here instead.
        with self._connection() as conn, self._turn if self.path else nullcontext():
            if self.path:
                _begin(conn, "BEGIN IMMEDIATE")
            yield conn
            conn.commit()

    def scrub(self) -> None:
        """Leave no deleted byte in a SQLite file or its log."""
        if not self.path:
            return
        with self._connection() as conn, self._turn:
            # secure_delete misses the copies that rows leave behind when pages are rebalanced.
            conn.exec_driver_sql("VACUUM")
            # The write-ahead log keeps deleted pages until it is truncated.
            conn.exec_driver_sql("PRAGMA busy_timeout=500")
            try:
                deadline = time.monotonic() + SCRUB_SECONDS
                while conn.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    if time.monotonic() > deadline:
                        raise StorageError(
                            f"The rows are deleted, but an open read transaction keeps their bytes "
                            f"in {self.name} or its log. End that transaction and erase again."
                        )
                    time.sleep(0.02)
            finally:
                conn.exec_driver_sql(f"PRAGMA busy_timeout={engines.BUSY_SECONDS * 1000}")

    def close(self) -> None:
        self._closed = True
        self._engine.dispose()
        if self._scratch:
            self._scratch.cleanup()

    def _prepare(self) -> str:
        with self.read() as conn:
            current = migrations.version(conn, self.name) == len(migrations.MIGRATIONS)
        if not current:
            if self.path:
                self._use_write_ahead_log()
            with self.write() as conn:
                migrations.migrate(conn, self.name)
        with self.read() as conn:
            return settings.get(conn, "identity") or ""

    def _use_write_ahead_log(self) -> None:
        deadline = time.monotonic() + engines.BUSY_SECONDS
        with self._connection() as conn:
            while True:
                try:
                    conn.exec_driver_sql("PRAGMA journal_mode=WAL")
                    return
                except OperationalError as error:
                    # This pragma does not wait for a process that is creating the file too.
                    if "locked" not in str(error.orig) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.02)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        if self._closed:
            raise StorageError(f"{self.name} is closed. Open a new Memory.")
        if self._pid != os.getpid():  # A forked child must not use its parent's connections.
            self._pid, self._turn = os.getpid(), threading.Lock()
            self._engine.dispose(close=False)
        with self._translated(), self._connect() as conn:
            yield conn

    def _connect(self) -> Connection:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._engine.connect()
            except OperationalError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.25)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise StorageError(f"{self.name}: {cause}") from error


def _begin(conn: Connection, statement: str) -> None:
    """Straight to the driver: through SQLAlchemy this costs as much as a query."""
    conn.begin()
    conn.connection.cursor().execute(statement)
