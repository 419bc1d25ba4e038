"""The default vector index: a Chroma collection that mirrors the database's vectors.

It holds ids and vectors and no text, which Chroma's `delete` would leave on disk.
"""

import secrets
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from langmem_ext.errors import LangmemError, StorageError
from langmem_ext.recall.encoder import Floats
from langmem_ext.storage.statements import batches

_LOCK_SECONDS = 120


def _settings() -> Any:
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False)


class Embedded:
    """Embedded Chroma is made for one process: a second goes stale, and two writers lose vectors.

    So each use holds a file lock, and reopens the client if another process has written.
    """

    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        self._folder, self._marker = folder, folder / "last-write"
        self._lock = threading.Lock()
        self._client: Any = None
        self._seen: str | None = None

    @contextmanager
    def client(self, *, writing: bool) -> Iterator[Any]:
        import chromadb

        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock, FileLock(self._folder / "lock", timeout=_LOCK_SECONDS):
            last_write = self._marker.read_text() if self._marker.exists() else ""
            if last_write != self._seen:
                if self._client is not None:
                    self._client.close()
                self._client = chromadb.PersistentClient(self._folder, _settings())
            if writing:
                self._marker.write_text(last_write := secrets.token_hex(8))
            self._seen = last_write
            yield self._client


class Server:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self.name = f"{self._url.hostname}:{self._url.port}"
        self._client: Any = None

    @contextmanager
    def client(self, *, writing: bool) -> Iterator[Any]:
        import chromadb

        if self._client is None:
            secure = self._url.scheme == "https"
            port = self._url.port or (443 if secure else 8000)
            self._client = chromadb.HttpClient(
                self._url.hostname or "", port, secure, settings=_settings()
            )
        yield self._client


embedded = cache(Embedded)
"""One for each folder: Chroma shares a folder's state among a process's clients."""


class Mirror:
    def __init__(self, home: Embedded | Server, name: str) -> None:
        self._home, self._name = home, name

    def reconcile(
        self,
        wanted: Callable[[], Collection[str]],
        vectors: Callable[[list[str]], tuple[list[str], Floats]],
    ) -> None:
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
        try:
            with self._home.client(writing=writing) as client:
                yield client.get_or_create_collection(
                    self._name, embedding_function=None, configuration={"hnsw": {"space": "cosine"}}
                )
        except LangmemError:
            raise
        except Exception as error:
            raise StorageError(f"Chroma at {self._home.name} failed: {error}") from error
