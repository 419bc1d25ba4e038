"""Remembering results, because each turn repeats most of the last one."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache, cached

from langmem_ext.support import process

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Recent(Generic[K, V]):
    """The values that were used most recently, up to a total size. Threads may share it."""

    def __init__(self, limit: int, size_of: Callable[[V], int] | None = None) -> None:
        self._cache: LRUCache[K, V] = LRUCache(limit, size_of)
        self._lock = process.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            return self._cache.get(key)

    def put(self, key: K, value: V) -> None:
        """A value that is larger than the limit is not kept."""
        with self._lock:
            self._cache.pop(key, None)
            if self._cache.getsizeof(value) <= self._cache.maxsize:
                self._cache[key] = value

    def clear(self) -> None:
        with self._lock:
            self._cache.clear()


def by_hash(work: Callable[[str], V], size: int = 20_000) -> Callable[[str], V]:
    """Only the text's hash is kept, so an erasure need not clear it. `work` must give no text."""
    lock: Any = process.Lock()
    return cached(LRUCache(size), key=hash, lock=lock)(work)
