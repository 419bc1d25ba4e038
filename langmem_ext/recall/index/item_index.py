"""Searching the store's items by meaning, through an index of numbers and vectors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

import numpy as np

from langmem_ext.encoders.encoder import EncodedQuery
from langmem_ext.recall.index.columns import Columns, highest
from langmem_ext.recall.index.vectors import Vectors
from langmem_ext.storage import item_numbers, items, spaces
from langmem_ext.storage.database import Connection, Database
from langmem_ext.storage.ownership import Namespace
from langmem_ext.storage.statements import Row
from langmem_ext.support import process
from langmem_ext.support.memo import Recent

CACHE_BYTES = 256_000_000
_CHECKED = 500
"""Where similarities are estimates, so many more items than are wanted are scored exactly."""


class ItemIndex:
    """The items in and below one namespace.

    A number is never used twice, so one that is no longer in the database is of an item that was
    replaced or deleted. That is noticed when a search comes upon it.
    """

    def __init__(self, tenant: str | None, prefix: Namespace) -> None:
        self._tenant, self._prefix = tenant, prefix
        self.lock = process.Lock()
        self._empty()

    @property
    def nbytes(self) -> int:
        return 3_000 + self._rows.nbytes + self._vectors.nbytes

    def search(
        self, conn: Connection, asked: EncodedQuery, wanted: int, keep: Callable[[Row], bool]
    ) -> list[tuple[Row, float]]:
        """At least the `wanted` best of the items that `keep` accepts, with their scores."""
        self._catch_up(conn, len(asked.vector))
        if not len(self._rows):
            return []
        numbers, estimates = self._rows["number"], self._vectors.cosines(asked.vector)
        unread = self._rows["live"].copy()
        found: list[tuple[Row, float]] = []
        enough = max(wanted, 1) + (0 if self._vectors.whole else _CHECKED)
        step, seen = enough, set[int]()
        while len(found) < enough and unread.any():
            left = np.where(unread, estimates, -np.inf)
            rows = np.flatnonzero(unread & (left >= left[highest(left, step)].min()))
            unread[rows] = False
            stored = items.by_numbers(conn, set(numbers[rows].tolist()) - seen)
            seen.update(row.number for row in stored)
            self._rows["live"][rows] = [number in seen for number in numbers[rows].tolist()]
            found += _scored(list(filter(keep, stored)), asked)
            step *= 4
        return found

    def _empty(self) -> None:
        self._rows = Columns(number="i8", live="?")
        self._vectors = Vectors()
        self._seen: dict[int, int] = {}
        self._loaded = 0

    def _catch_up(self, conn: Connection, width: int) -> None:
        if len(self._rows) > 2 * self._loaded + 1_000:  # Many of its rows may be of old values.
            self._empty()
        seen, latest = self._seen, item_numbers.latest(conn)
        try:
            for page in items.numbered(conn, self._tenant, self._prefix, seen, latest):
                self._append(page, width)
        except BaseException:
            self._empty()
            raise
        self._seen, self._loaded = latest, self._loaded if seen else len(self._rows)

    def _append(self, page: Sequence[Row], width: int) -> None:
        parts = [
            (number, vectors[start : start + width])
            for number, vectors in page
            for start in range(0, len(vectors or b""), width)
        ]
        rows = np.arange(len(self._rows), len(self._rows) + len(parts))
        self._rows.grow(len(self._rows) + len(parts))
        self._rows["number"][rows], self._rows["live"][rows] = [n for n, _ in parts], True
        self._vectors.put(rows, [vector for _, vector in parts])


def _scored(stored: Sequence[Row], asked: EncodedQuery) -> list[tuple[Row, float]]:
    """An item scores as its best passage."""
    if not (stored := [row for row in stored if row.vectors]):
        return []
    sizes = [len(row.vectors) // len(asked.vector) for row in stored]
    cosines = asked.cosines([row.vectors for row in stored])
    best = np.maximum.reduceat(cosines, np.cumsum([0, *sizes[:-1]]))
    return list(zip(stored, best.tolist(), strict=True))


class ItemIndexes:
    """Those of the namespaces searched most recently, within a bound on their total size."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._held = Recent[tuple[str | None, Namespace], ItemIndex](
            CACHE_BYTES, attrgetter("nbytes")
        )
        self._erasures = ""

    @contextmanager
    def use(self, tenant: str | None, prefix: Namespace) -> Iterator[tuple[ItemIndex, Connection]]:
        """The transaction begins once the index is held, so it is never behind the index."""
        key = (tenant, tuple(prefix))
        index = self._held.get_or_make(key, lambda: ItemIndex(*key))
        with index.lock, self._db.read() as conn:
            erasures = spaces.erasures(conn)
            yield index, conn
            self._held.measure_again(key)
        if self._erasures not in ("", erasures):
            self.clear()
        self._erasures = erasures

    def clear(self) -> None:
        self._held.clear()
        self._erasures = ""
