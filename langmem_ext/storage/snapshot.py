"""One read transaction for all the steps of a prompt."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from langmem_ext.storage import spaces
from langmem_ext.storage.database import Connection, Database
from langmem_ext.storage.keys import Key
from langmem_ext.storage.spaces import StoredSpace


class Snapshot:
    """Begins its transaction at the first `read`, and keeps it until `release` or its block's end.

    Steps may run in other threads. One that overlaps another, or comes after the block, gets a
    transaction of its own, so a search that has missed its deadline holds nobody up.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._in_use = threading.RLock()
        self._depth = 0
        self._transaction = ExitStack()
        self._conn: Connection | None = None
        self._readable: dict[Key, list[StoredSpace]] = {}
        self._over = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._over = True
        self.release()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        if not self._in_use.acquire(blocking=False):
            with self._db.read() as conn:
                yield conn
            return
        self._depth += 1
        failed = True
        try:
            with self._db.guarded():
                self._conn = self._conn or self._transaction.enter_context(self._db.read())
                yield self._conn
            failed = False
        finally:
            self._depth -= 1
            self._in_use.release()
            if failed or self._over:
                self.release()

    def readable_by(self, conn: Connection, user: Key) -> list[StoredSpace]:
        """`spaces.readable_by`, asked once in a transaction."""
        if conn is not self._conn:
            return spaces.readable_by(conn, user)
        if user not in self._readable:
            self._readable[user] = spaces.readable_by(conn, user)
        return self._readable[user]

    def release(self) -> None:
        """End the transaction, before a write or a slow call. A later `read` begins another."""
        if self._in_use.acquire(blocking=False):
            try:
                if not self._depth:
                    self._conn, self._readable = None, {}
                    self._transaction.close()
            finally:
                self._in_use.release()
