"""The indexes of a collection's vectors: in this process, or on a Chroma server.

Chroma is never embedded. Its engine writes uninitialised memory to its files, and with that the
text of whichever user the process has served. A server is sent ids and vectors, and no text.
"""

from base64 import b64encode
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import numpy as np

from langmem_ext.errors import LangmemError, StorageError
from langmem_ext.storage.statements import batches
from langmem_ext.support import process
from langmem_ext.support.arrays import Floats, dots

TIMEOUT_SECONDS = 30
Vectors = Callable[[list[str]], tuple[list[str], Floats]]


class Server(process.ForkAware):
    """The client opens on use, so closing it is always safe."""

    def __init__(self, url: str) -> None:
        self._url, self._lock = urlsplit(url), process.Lock()
        self._client: Any = None
        self.watch_forks()

    @contextmanager
    def client(self) -> Iterator[Any]:
        try:
            with process.busy():
                yield self._connected()
        except LangmemError:
            raise
        except Exception as error:
            place = f"{self._url.hostname}:{self._url.port}"
            raise StorageError(f"Chroma at {place} failed: {error}") from error

    def close(self) -> None:
        with process.busy(), self._lock:
            if self._client is not None:
                client, self._client = self._client, None
                client.close()

    def before_fork(self) -> None:
        self.close()

    def _connected(self) -> Any:
        with self._lock:
            self._client = self._client or _connect(self._url)
            return self._client


def _connect(url: SplitResult) -> Any:
    """Chroma's client has no timeout, and makes requests as it opens. So one of ours goes first."""
    import chromadb
    import httpx

    port = "" if url.port or url.scheme == "https" else ":8000"
    host = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{port}{url.path.rstrip('/')}"
    headers = {}
    if url.username:
        pair = f"{unquote(url.username)}:{unquote(url.password or '')}"
        headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
    beat = f"{host.removesuffix('/api/v2')}/api/v2/heartbeat"
    httpx.get(beat, headers=headers, timeout=TIMEOUT_SECONDS).raise_for_status()
    settings = chromadb.config.Settings(anonymized_telemetry=False)
    client: Any = chromadb.HttpClient(host, headers=headers, settings=settings)
    client._server._session.timeout = TIMEOUT_SECONDS
    return client


class Mirror:
    def __init__(self, home: Server, name: str) -> None:
        self.home, self._name = home, name

    def reconcile(self, wanted: Callable[[], Collection[str]], vectors: Vectors) -> None:
        """Make the collection hold exactly the `wanted` ids."""
        with self._collection() as collection:
            have = set(collection.get(include=[])["ids"])
        # Asked second, so that a vector another worker has just added is never taken for stale.
        want = set(wanted())
        for batch in batches(have - want):
            with self._collection() as collection:
                collection.delete(ids=batch)
        for ids, matrix in map(vectors, batches(want - have)):
            if ids:
                with self._collection() as collection:
                    collection.upsert(ids=ids, embeddings=matrix)

    def search(self, vector: Floats, k: int) -> dict[str, float]:
        """The nearest ids, with their cosines."""
        with self._collection() as collection:
            found = collection.query(vector[None], n_results=k, include=["distances"])
        return {i: 1 - far for i, far in zip(found["ids"][0], found["distances"][0], strict=True)}

    @contextmanager
    def _collection(self) -> Iterator[Any]:
        with self.home.client() as client:
            yield client.get_or_create_collection(
                self._name, embedding_function=None, configuration={"hnsw": {"space": "cosine"}}
            )


def drop_others(home: Server, prefix: str, existing: Callable[[], Collection[int]]) -> None:
    """Of the collections named `prefix` and a number, delete those that were erased."""
    with home.client() as client:
        names = [each.name for each in client.list_collections() if each.name.startswith(prefix)]
    alive = existing()  # Asked second, so that a new collection is never taken for an erased one.
    for name in names:
        if int(name.removeprefix(prefix).partition("-")[0]) not in alive:
            with home.client() as client:
                client.delete_collection(name)


class Exact:
    """A search in memory: of all the vectors or, beside a server, of the latest changes."""

    def __init__(self) -> None:
        self._held: tuple[list[str], Floats] = ([], np.zeros((0, 0), np.float32))

    def reconcile(self, wanted: Callable[[], Collection[str]], vectors: Vectors) -> None:
        (ids, matrix), want = self._held, set(wanted())
        kept = [row for row, chunk_id in enumerate(ids) if chunk_id in want]
        parts = [([ids[row] for row in kept], matrix[kept])]
        parts += map(vectors, batches(sorted(want.difference(ids))))
        filled = [part for part in parts if part[0]] or parts[:1]
        ids = [chunk_id for some, _ in filled for chunk_id in some]
        self._held = (ids, np.concatenate([rows for _, rows in filled]))

    def search(self, vector: Floats, k: int) -> dict[str, float]:
        ids, matrix = self._held
        cosines = dots(matrix, vector) if ids else np.zeros(0)
        return {ids[row]: float(cosines[row]) for row in np.argsort(-cosines)[:k]}
