"""A collection's chunks in the database, and the indexes that follow them."""

import hashlib
import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore

from langmem_ext.core import Core
from langmem_ext.documents import chroma, ranking
from langmem_ext.encoders.encoder import EncodedQuery, Floats, to_matrix
from langmem_ext.errors import EncoderError, InputError, hosts_code
from langmem_ext.jobs import backlog
from langmem_ext.recall.index.indexing import chunk_text
from langmem_ext.storage import chunks, settings
from langmem_ext.storage.statements import batches
from langmem_ext.support import process

logger = logging.getLogger("langmem_ext")

_CANDIDATES = 50
_BATCH = 64


class Catalog(process.ForkAware):
    def __init__(self, core: Core, name: str, vectorstore: VectorStore | str | None) -> None:
        self._core = core
        with core.db.write() as conn:
            self._id = chunks.ensure(conn, name)
        self._index = (
            vectorstore if isinstance(vectorstore, VectorStore) else self._mirror(vectorstore)
        )
        if isinstance(self._index, chroma.Mirror):
            core.on_close.add(self._index.home.close)
        if vectorstore is None:
            self.watch_forks()
        self._lock = process.Lock()
        self._version = -1
        self._keywords = ranking.Keywords([])

    def in_child(self) -> None:
        if isinstance(self._index, chroma.Mirror):
            self._index, self._version = chroma.StandIn(), -1

    def digests(self) -> dict[str, str]:
        with self._core.db.read() as conn:
            return chunks.digests(conn, self._id)

    def put(self, source: str, digest: str | None, rows: Sequence[dict[str, Any]]) -> None:
        """Replace a source's chunks, or with no digest remove it. Call `refresh` afterwards."""
        with self._core.db.read() as conn:
            old = {row.id: row for row in chunks.of_source(conn, self._id, source)}
        if isinstance(self._index, VectorStore):
            # The store goes first: if either step fails, the source still counts as changed.
            self._send([(r["id"], r["text"], r["metadata"]) for r in rows if r["id"] not in old])
            if stale := list(old.keys() - {row["id"] for row in rows}):
                self._index.delete(stale)
        with self._core.db.write() as conn:
            chunks.lock(conn, self._id)
            if digest is None:
                chunks.remove_source(conn, self._id, source)
                return
            kept = {
                r.id: {"vector": r.vector, "tokens": r.tokens}
                for r in chunks.of_source(conn, self._id, source)
            }
            chunks.put_source(
                conn, self._id, source, digest, [row | kept.get(row["id"], {}) for row in rows]
            )

    def refresh(self) -> ranking.Keywords:
        """Bring the indexes up to date with the database, whichever process changed it."""
        with self._lock, self._core.db.decoding():
            version, rows = self._snapshot(unless=self._version)
            if rows is not None:
                complete = True
                if any(row.pending for row in rows):
                    complete = self._encode()
                    version, rows = self._snapshot()
                if not isinstance(self._index, VectorStore):
                    self._index.reconcile(self._encoded_ids, self._vectors)
                self._keywords = ranking.Keywords(rows or [])
                self._version = version if complete else -1
            return self._keywords

    def rebuild(self) -> None:
        self._version = -1
        ids = self.refresh().ids
        for batch in batches(ids) if isinstance(self._index, VectorStore) else ():
            self._send([(row.id, row.text, row.metadata) for row in self._rows(batch)])

    def search(self, query: str, k: int) -> list[Document]:
        with self._core.db.decoding():
            return self._search(query, k)

    def _search(self, query: str, k: int) -> list[Document]:
        keywords = self.refresh()
        if not keywords.ids or not query:
            return []
        wide = max(_CANDIDATES, 2 * k)
        bm25 = keywords.scores(query)
        ids = [keywords.ids[i] for i in np.argsort(-bm25)[:wide] if bm25[i] > 0]
        encoded = None
        try:
            encoded = self._core.encoder.query(query)
            ids += self._nearest(query, encoded, wide)
        except EncoderError as error:
            logger.warning("Searching documents by keyword alone. %s", error)
        if not (rows := sorted(self._rows(set(ids)), key=lambda row: row.id)):
            return []
        own = np.array(
            [bm25[keywords.row_of[row.id]] if row.id in keywords.row_of else 0 for row in rows],
            np.float32,
        )
        scores = ranking.rank(query, encoded, rows, own, keywords, self._core.searcher.reranker)
        best = (rows[i] for i in np.argsort(-scores, kind="stable")[:k])
        return [Document(row.text, id=row.id, metadata=row.metadata) for row in best]

    def _nearest(self, query: str, encoded: EncodedQuery, k: int) -> list[str]:
        if not isinstance(self._index, VectorStore):
            return self._index.search(encoded.vector, k)
        with hosts_code():
            found = self._index.similarity_search(query, k=k)
        return [str(each.metadata.get("chunk_id")) for each in found]

    def _send(self, new: Sequence[tuple[str, str, dict[str, Any]]]) -> None:
        for batch in batches(new, _BATCH):
            assert isinstance(self._index, VectorStore)
            documents = [
                Document(chunk_text(text, at), metadata={"chunk_id": key, "source": at["source"]})
                for key, text, at in batch
            ]
            self._index.add_documents(documents, ids=[chunk_id for chunk_id, _, _ in batch])

    def _encode(self) -> bool:
        try:
            backlog.encode_all(self._core.db, self._core.encoder, backlog.of_chunks)
        except EncoderError as error:
            logger.warning(
                "Some chunks are stored for keyword search, to be encoded later. %s", error
            )
            return False
        return True

    def _snapshot(self, unless: int | None = None) -> tuple[int, Sequence[Any] | None]:
        with self._core.db.read() as conn:
            if (version := chunks.version(conn, self._id)) == unless:
                return version, None
            settings.check_encoder(conn, self._core.encoder.name)
            return version, chunks.terms(conn, self._id)

    def _encoded_ids(self) -> list[str]:
        return [row.id for row in self._snapshot()[1] or () if not row.pending]

    def _vectors(self, ids: list[str]) -> tuple[list[str], Floats]:
        rows = [row for row in self._rows(ids) if row.vector]
        return [row.id for row in rows], to_matrix([row.vector for row in rows] or [b"\0"])

    def _rows(self, ids: Collection[str]) -> list[Any]:
        with self._core.db.read() as conn:
            return chunks.by_ids(conn, self._id, ids)

    def _mirror(self, url: object) -> chroma.Mirror | chroma.StandIn:
        db = self._core.db
        encoder = hashlib.sha256(self._core.encoder.name.encode()).hexdigest()[:8]
        name = f"docs-{db.identity[:12]}-{self._id}-{encoder}"
        if isinstance(url, str) and url.startswith(("http://", "https://")):
            return chroma.Mirror(chroma.Server(url), name)
        if url is not None:
            raise InputError(
                "vectorstore must be a LangChain VectorStore or a Chroma server's URL."
            )
        if not chroma.engine.usable:
            return chroma.StandIn()
        # With PostgreSQL, each machine builds its own copy from the database's vectors.
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = Path(f"{db.path}.chroma") if db.path else caches / "langmem-ext" / db.identity
        return chroma.Mirror(chroma.embedded(folder.resolve()), name)
