"""Keeping the indexes of the spaces that are in use, and keeping them up to date."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.storage import passages, settings, spaces
from langmem_ext.storage.database import Connection
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import process
from langmem_ext.support.memo import Recent

CACHE_BYTES = 512_000_000
T = TypeVar("T")


class _Holder:
    def __init__(self) -> None:
        self.lock = process.Lock()
        self.index: SpaceIndex | None = None
        self.nbytes = 0


class IndexCache:
    """The indexes of the spaces used most recently, within a bound on their total size."""

    def __init__(self, encoder_name: str, limit: int = CACHE_BYTES) -> None:
        self._encoder_name = encoder_name
        self._holders = Recent[int, _Holder](limit, lambda holder: holder.nbytes)
        self._erasures = ""
        self._checked: weakref.ref[Connection] | None = None
        """The transaction in which that was last read."""

    @property
    def nbytes(self) -> int:
        return self._holders.size

    @contextmanager
    def use(self, space: StoredSpace) -> Iterator[SpaceIndex]:
        """Lend the space's index, with every commit that `space` can see."""
        holder = self._holders.get_or_make(space.id, _Holder)
        with holder.lock:
            index = holder.index
            if index is None or space.version > index.version:
                index = self._refreshed(holder, space)
            with index.reading(space):
                yield index

    def glance(self, space: StoredSpace, look: Callable[[SpaceIndex], T]) -> T:
        """As `use`, at a fraction of the cost, for a look at what the index itself holds."""
        if holder := self._holders.get(space.id):
            with holder.lock:
                if holder.index and holder.index.version >= space.version:
                    return look(holder.index)
        with self.use(space) as index:
            return look(index)

    @contextmanager
    def if_current(self, space_id: int, version: int | None) -> Iterator[SpaceIndex | None]:
        """Lend the index if it has this version already, and can be used with no transaction."""
        holder = self._holders.get(space_id) or _Holder()
        with holder.lock:
            index = holder.index
            current = index and version is not None and index.version >= version
            yield index if index and current and index.statements.vectors.whole else None

    def drop_erased(self, conn: Connection) -> None:
        """Those of the spaces that any process has erased."""
        if self._checked and self._checked() is conn:
            return
        erasures, self._checked = spaces.erasures(conn), weakref.ref(conn)
        if erasures != self._erasures:
            cached = self._holders.keys()
            for space_id in set(cached) - spaces.existing(conn, cached):
                self._holders.pop(space_id)
            self._erasures = erasures

    def clear(self) -> None:
        self._holders.clear()

    def _refreshed(self, holder: _Holder, space: StoredSpace) -> SpaceIndex:
        # Taken out first, so that a failure halfway leaves nothing half updated behind.
        index, holder.index = holder.index, None
        removed = passages.removed_since(space, index.epoch) if index else None
        if index is None or removed is None or index.wasteful:
            stored = settings.get(space.conn, "encoder") or self._encoder_name
            index, removed = SpaceIndex(foreign=stored != self._encoder_name), []
        with index.reading(space):
            index.catch_up(space, removed)
        holder.index, holder.nbytes = index, index.nbytes
        self._holders.measure_again(space.id)
        return index
