"""Keeping the indexes of the spaces that are in use, and keeping them up to date."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from langmem_ext.encoders.encoder import LocalEncoder
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.storage import passages, settings, spaces
from langmem_ext.storage.database import Connection
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import process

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
        self._limit = limit
        self._lock = process.Lock()
        self._holders: OrderedDict[int, _Holder] = OrderedDict()
        self._erasures = ""
        self._checked: weakref.ref[Connection] | None = None
        """The transaction in which that was last read."""
        self.nbytes = 0

    @contextmanager
    def use(self, space: StoredSpace) -> Iterator[SpaceIndex]:
        """Lend the space's index, with every commit that `space` can see."""
        with self._lock:
            if space.id not in self._holders:
                self._holders[space.id] = _Holder()
            holder = self._holders[space.id]
            self._holders.move_to_end(space.id)
        with holder.lock:
            index = holder.index
            if index is None or space.version > index.version:
                index = self._refreshed(holder, space)
            with index.reading(space):
                yield index

    def glance(self, space: StoredSpace, look: Callable[[SpaceIndex], T]) -> T:
        """As `use`, at a fraction of the cost, for a look at what the index itself holds."""
        with self._lock:
            if holder := self._holders.get(space.id):
                self._holders.move_to_end(space.id)
        if holder:
            with holder.lock:
                if holder.index and holder.index.version >= space.version:
                    return look(holder.index)
        with self.use(space) as index:
            return look(index)

    def drop_erased(self, conn: Connection) -> None:
        """Those of the spaces that any process has erased."""
        if self._checked and self._checked() is conn:
            return
        erasures, self._checked = spaces.erasures(conn), weakref.ref(conn)
        if erasures != self._erasures:
            with self._lock:
                cached = list(self._holders)
            self.drop(*set(cached) - spaces.existing(conn, cached))
            self._erasures = erasures

    def drop(self, *space_ids: int) -> None:
        with self._lock:
            for space_id in space_ids:
                if holder := self._holders.pop(space_id, None):
                    self.nbytes -= holder.nbytes

    def clear(self) -> None:
        with self._lock:
            self._holders.clear()
            self.nbytes = 0

    def _refreshed(self, holder: _Holder, space: StoredSpace) -> SpaceIndex:
        # Taken out first, so that a failure halfway leaves nothing half updated behind.
        index, holder.index = holder.index, None
        removed = passages.removed_since(space, index.epoch) if index else None
        if index is None or removed is None or index.wasteful:
            stored = settings.get(space.conn, "encoder") or self._encoder_name
            index, removed = (
                SpaceIndex(
                    default_encoder=stored == LocalEncoder.name,
                    foreign=stored != self._encoder_name,
                ),
                [],
            )
        with index.reading(space):
            index.catch_up(space, removed)
        holder.index = index
        with self._lock:
            if self._holders.get(space.id) is holder:
                self.nbytes += index.nbytes - holder.nbytes
                holder.nbytes = index.nbytes
            while self.nbytes > self._limit and len(self._holders) > 1:
                self.nbytes -= self._holders.popitem(last=False)[1].nbytes
        return index
