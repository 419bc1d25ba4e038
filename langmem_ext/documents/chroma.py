"""The default vector index: a Chroma collection that mirrors the database's vectors.

It holds ids and vectors and no text, which Chroma's `delete` would leave on disk.
"""

import secrets
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import numpy as np
from filelock import FileLock

from langmem_ext.encoders.encoder import Floats
from langmem_ext.errors import LangmemError, StorageError
from langmem_ext.storage.statements import batches
from langmem_ext.support import process
from langmem_ext.support.arrays import dots

_LOCK_SECONDS = 120
Vectors = Callable[[list[str]], tuple[list[str], Floats]]
Use = Literal["search", "read", "write"]
"""A search need not see what other processes have written since the last read or write."""


def _settings() -> Any:
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False)


class _Home(process.ForkAware):
    """Where the collections live. The client opens on use, so closing it is always safe."""

    def __init__(self) -> None:
        self._lock = process.Lock()
        self._client: Any = None
        self.watch_forks()

    def close(self) -> None:
        with process.busy(), self._lock:
            self._disconnect()

    def before_fork(self) -> None:
        self.close()

    def _disconnect(self) -> None:
        if self._client is not None:
            client, self._client = self._client, None
            client.close()


class _Engine(process.ForkAware):
    """Chroma's embedded engine starts threads once for a process, and hangs without them."""

    usable = True

    def in_child(self) -> None:
        self.usable = "chromadb_rust_bindings" not in sys.modules


engine = _Engine()
engine.watch_forks()


class Embedded(_Home):
    """Embedded Chroma is made for one process: a second goes stale, and two writers lose vectors.

    So each use holds a file lock. If another process has written, the client is reopened, which is
    slow, unless what it already holds will do.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.name = str(folder)
        self._folder, self._marker = folder, folder / "last-write"
        self._seen = ""

    @contextmanager
    def client(self, use: Use) -> Iterator[Any]:
        import chromadb

        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock, FileLock(self._folder / "lock", timeout=_LOCK_SECONDS):
            last_write = self._marker.read_text() if self._marker.exists() else ""
            if last_write != self._seen and use != "search":
                self._disconnect()
            if self._client is None:
                self._client = chromadb.PersistentClient(self._folder, _settings())
                self._seen = last_write
            if use == "write":
                self._seen = secrets.token_hex(8)
                self._marker.write_text(self._seen)
            yield self._client


class Server(_Home):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = urlsplit(url)
        self.name = f"{self._url.hostname}:{self._url.port}"

    @contextmanager
    def client(self, use: Use) -> Iterator[Any]:
        import chromadb

        secure = self._url.scheme == "https"
        port = self._url.port or (443 if secure else 8000)
        with self._lock:
            client = self._client = self._client or chromadb.HttpClient(
                self._url.hostname or "", port, secure, settings=_settings()
            )
        yield client


embedded = cache(Embedded)
"""One for each folder: Chroma shares a folder's state among a process's clients."""


class Mirror:
    def __init__(self, home: Embedded | Server, name: str) -> None:
        self.home, self._name = home, name

    def reconcile(self, wanted: Callable[[], Collection[str]], vectors: Vectors) -> None:
        """Make the collection hold exactly the `wanted` ids."""
        with self._collection("read") as collection:
            have = set(collection.get(include=[])["ids"])
        # Asked second, so that a vector another worker has just added is never taken for stale.
        want = set(wanted())
        for batch in batches(have - want):
            with self._collection("write") as collection:
                collection.delete(ids=batch)
        for ids, matrix in map(vectors, batches(want - have)):
            if ids:
                with self._collection("write") as collection:
                    collection.upsert(ids=ids, embeddings=matrix)

    def search(self, vector: Floats, k: int) -> dict[str, float]:
        """The nearest ids, with their cosines."""
        with self._collection("search") as collection:
            found = collection.query(vector[None], n_results=k, include=["distances"])
        return {i: 1 - far for i, far in zip(found["ids"][0], found["distances"][0], strict=True)}

    @contextmanager
    def _collection(self, use: Use) -> Iterator[Any]:
        with _client(self.home, use) as client:
            yield client.get_or_create_collection(
                self._name, embedding_function=None, configuration={"hnsw": {"space": "cosine"}}
            )


def drop_others(
    home: Embedded | Server, prefix: str, existing: Callable[[], Collection[int]]
) -> None:
    """Of the collections named `prefix` and a number, delete those that were erased."""
    with _client(home, "read") as client:
        names = [each.name for each in client.list_collections() if each.name.startswith(prefix)]
    alive = existing()  # Asked second, so that a new collection is never taken for an erased one.
    for name in names:
        if int(name.removeprefix(prefix).partition("-")[0]) not in alive:
            with _client(home, "write") as client:
                client.delete_collection(name)


@contextmanager
def _client(home: Embedded | Server, use: Use) -> Iterator[Any]:
    try:
        with process.busy(), home.client(use) as client:
            yield client
    except LangmemError:
        raise
    except Exception as error:
        raise StorageError(f"Chroma at {home.name} failed: {error}") from error


class StandIn:
    """An exact search in memory: of the latest changes, or of all where Chroma cannot run."""

    def __init__(self) -> None:
        self._held: tuple[list[str], Floats] = ([], np.zeros((0, 0), np.float32))

    def reconcile(self, wanted: Callable[[], Collection[str]], vectors: Vectors) -> None:
        rows, want = dict(zip(*self._held, strict=True)), set(wanted())
        for ids, matrix in map(vectors, batches(want - rows.keys())):
            rows |= zip(ids, matrix, strict=False)
        kept = sorted(want & rows.keys())
        self._held = (kept, np.array([rows[chunk_id] for chunk_id in kept], np.float32))

    def search(self, vector: Floats, k: int) -> dict[str, float]:
        ids, matrix = self._held
        cosines = dots(matrix, vector) if ids else np.zeros(0)
        return {ids[row]: float(cosines[row]) for row in np.argsort(-cosines)[:k]}
