"""The default vector index: a Chroma collection that mirrors the database's vectors.

It holds ids and vectors and no text, which Chroma's `delete` would leave on disk.
"""

import secrets
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from filelock import FileLock

from langmem_ext.encoders.encoder import Floats
from langmem_ext.errors import LangmemError, StorageError
from langmem_ext.storage.statements import batches
from langmem_ext.support import process

_LOCK_SECONDS = 120
Vectors = Callable[[list[str]], tuple[list[str], Floats]]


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

    So each use holds a file lock, and reopens the client if another process has written.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.name = str(folder)
        self._folder, self._marker = folder, folder / "last-write"
        self._seen = ""

    @contextmanager
    def client(self, *, writing: bool) -> Iterator[Any]:
        import chromadb

        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock, FileLock(self._folder / "lock", timeout=_LOCK_SECONDS):
            last_write = self._marker.read_text() if self._marker.exists() else ""
            if last_write != self._seen:
                self._disconnect()
            self._client = self._client or chromadb.PersistentClient(self._folder, _settings())
            if writing:
                self._marker.write_text(last_write := secrets.token_hex(8))
            self._seen = last_write
            yield self._client


class Server(_Home):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = urlsplit(url)
        self.name = f"{self._url.hostname}:{self._url.port}"

    @contextmanager
    def client(self, *, writing: bool) -> Iterator[Any]:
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
        with self._collection(writing=False) as collection:
            have = set(collection.get(include=[])["ids"])
        # Asked second, so that a vector another worker has just added is never taken for stale.
        want = set(wanted())
        for batch in batches(have - want):
            with self._collection(writing=True) as collection:
                collection.delete(ids=batch)
        for ids, matrix in map(vectors, batches(want - have)):
            if ids:
                with self._collection(writing=True) as collection:
                    collection.upsert(ids=ids, embeddings=matrix)

    def search(self, vector: Floats, k: int) -> list[str]:
        with self._collection(writing=False) as collection:
            return list(
                collection.query(query_embeddings=vector[None], n_results=k, include=[])["ids"][0]
            )

    @contextmanager
    def _collection(self, *, writing: bool) -> Iterator[Any]:
        with _client(self.home, writing=writing) as client:
            yield client.get_or_create_collection(
                self._name, embedding_function=None, configuration={"hnsw": {"space": "cosine"}}
            )


def drop_others(
    home: Embedded | Server, prefix: str, existing: Callable[[], Collection[int]]
) -> None:
    """Of the collections named `prefix` and a number, delete those that were erased."""
    with _client(home, writing=False) as client:
        names = [each.name for each in client.list_collections() if each.name.startswith(prefix)]
    alive = existing()  # Asked second, so that a new collection is never taken for an erased one.
    for name in names:
        if int(name.removeprefix(prefix).partition("-")[0]) not in alive:
            with _client(home, writing=True) as client:
                client.delete_collection(name)


@contextmanager
def _client(home: Embedded | Server, *, writing: bool) -> Iterator[Any]:
    try:
        with process.busy(), home.client(writing=writing) as client:
            yield client
    except LangmemError:
        raise
    except Exception as error:
        raise StorageError(f"Chroma at {home.name} failed: {error}") from error


class StandIn:
    """An exact search in this process's memory, for a child that cannot use embedded Chroma."""

    def __init__(self) -> None:
        self._held: tuple[list[str], Floats] = ([], np.zeros((0, 0), np.float32))

    def reconcile(self, wanted: Callable[[], Collection[str]], vectors: Vectors) -> None:
        rows, want = dict(zip(*self._held, strict=True)), set(wanted())
        for ids, matrix in map(vectors, batches(want - rows.keys())):
            rows |= zip(ids, matrix, strict=False)
        kept = sorted(want & rows.keys())
        self._held = (kept, np.array([rows[chunk_id] for chunk_id in kept], np.float32))

    def search(self, vector: Floats, k: int) -> list[str]:
        ids, matrix = self._held
        return [ids[row] for row in np.argsort(-(matrix @ vector))[:k]] if ids else []
