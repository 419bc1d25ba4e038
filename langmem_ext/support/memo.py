"""Remembering results, because each turn repeats most of the last one."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache, cached

from langmem_ext.support import process

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Recent(Generic[K, V]):
    """The values that were used most recently, up to a total size. Threads may share it.

    A value that is larger than the limit is kept alone.
    """

    def __init__(self, limit: int, size_of: Callable[[V], int] = lambda _: 1) -> None:
        self._cache: LRUCache[K, V] = LRUCache(limit, lambda value: min(size_of(value), limit))
        self._lock = process.Lock()

    @property
    def size(self) -> int:
        return int(self._cache.currsize)

    def keys(self) -> list[K]:
        with self._lock:
            return list(self._cache)

    def get(self, key: K) -> V | None:
        with self._lock:
            return self._cache.get(key)

    def get_or_make(self, key: K, make: Callable[[], V]) -> V:
        with self._lock:
            return self._cache[key] if key in self._cache else self._cache.setdefault(key, make())

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._cache.pop(key, None)
            self._cache[key] = value

    def measure_again(self, key: K) -> None:
        """After its value has grown."""
        with self._lock:
            if key in self._cache:
                self._cache[key] = self._cache.pop(key)

    def pop(self, key: K) -> V | None:
        with self._lock:
            return self._cache.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._cache.clear()


def by_hash(work: Callable[[str], V], size: int = 20_000) -> Callable[[str], V]:
    """Only the text's hash is kept, so an erasure need not clear it. `work` must give no text."""
    lock: Any = process.Lock()
    return cached(LRUCache(size), key=hash, lock=lock)(work)
