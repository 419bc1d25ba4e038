"""A collection's chunks in the database, and the indexes that follow them."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore

from langmem_ext.core import Core
from langmem_ext.documents import chroma, ranking
from langmem_ext.encoders.encoder import EncodedQuery, report, to_matrix
from langmem_ext.errors import EncoderError, InputError, hosts_code
from langmem_ext.jobs import backlog
from langmem_ext.recall.index.indexing import chunk_text
from langmem_ext.storage import chunks, settings
from langmem_ext.storage.statements import batches
from langmem_ext.support import filters, process
from langmem_ext.support.arrays import Floats, dots

_CANDIDATES = 50
_SEARCHED_EXACTLY = 500
_BATCH = _ENCODED_BY_A_SEARCH = 64
_UNSETTLED = 200
"""Up to so many of other processes' changes are searched beside the mirror, not through it."""


class Catalog:
    """The collection comes to exist when something is added, and may be erased at any time."""

    def __init__(self, core: Core, name: str, vectorstore: VectorStore | str | None) -> None:
        self._core, self.key = core, core.key(name)
        self._store = vectorstore if isinstance(vectorstore, VectorStore) else None
        self._home = None if self._store else _server(vectorstore)
        self._mirror: chroma.Mirror | chroma.Exact = chroma.Exact()
        if self._home:
            core.on_close.add(self._home.close)
        self._lock = process.Lock()
        self._id = 0
        self._start_over()
        core.caches.add(self)

    def _start_over(self) -> None:
        self._version: int | None = None
        self._keywords = ranking.Keywords()
        self._metadata: tuple[int | None, dict[str, dict[str, Any]]] = (None, {})
        self._pending, self._mirrored = 0, False
        self._unsettled: frozenset[str] = frozenset()
        """The chunks that were written or removed since the mirror was reconciled."""
        self._recent = chroma.Exact()

    def clear(self) -> None:
        """Called after an erasure. If that took this collection, its vectors go too."""
        with self._core.db.read() as conn:
            erased = self._id and chunks.find(conn, self.key)[0] != self._id
        if erased:
            if self._store and self._keywords.row_of:
                self._store.delete(list(self._keywords.row_of))
            self.refresh()

    def digests(self) -> dict[str, str]:
        with self._core.db.read() as conn:
            return chunks.digests(conn, chunks.find(conn, self.key)[0])

    def metadata(self) -> dict[str, dict[str, Any]]:
        """By source, that of one of its chunks."""
        with self._core.db.read() as conn:
            found = chunks.metadata(conn, chunks.find(conn, self.key)[0], None)
        return {each["source"]: each for each in found.values()}

    def put(self, source: str, digest: str | None, rows: Sequence[dict[str, Any]]) -> None:
        """Replace a source's chunks, or with no digest remove it. Call `refresh` afterwards."""
        with self._core.db.read() as conn:
            old = {
                row.id: row
                for row in chunks.of_source(conn, chunks.find(conn, self.key)[0], source)
            }
        if self._store:
            # The store goes first: if either step fails, the source still counts as changed.
            self._send([(r["id"], r["text"], r["metadata"]) for r in rows if r["id"] not in old])
            if stale := list(old.keys() - {row["id"] for row in rows}):
                self._store.delete(stale)
        with self._core.db.write() as conn:
            version = chunks.lock(conn, number := chunks.ensure(conn, self.key))
            if digest is None:
                chunks.remove_source(conn, number, source)
                return
            kept = {
                r.id: {"vector": r.vector, "tokens": r.tokens}
                for r in chunks.of_source(conn, number, source)
            }
            new = [row | kept.get(row["id"], {}) | {"changed": version} for row in rows]
            chunks.put_source(conn, number, source, digest, new)

    def refresh(self, *, settle: bool = True) -> ranking.Keywords:
        """Bring the indexes up to date with the database, whichever process changed it.

        With `settle`, the mirror itself is, however little has changed.
        """
        with self._lock, self._core.db.decoding():
            moved = self._follow()
            if self._pending > _ENCODED_BY_A_SEARCH and not settle:
                self._core.worker.encodes_all = True
                self._core.worker.wake()
            elif self._pending and self._encode():
                moved |= self._follow()
            if self._store:
                self._unsettled = frozenset()
            elif not self._mirrored or len(self._unsettled) > (0 if settle else _UNSETTLED):
                self._mirror.reconcile(self._encoded_ids, self._vectors)
                self._mirrored, self._unsettled, self._recent = True, frozenset(), chroma.Exact()
            elif moved:
                self._recent.reconcile(
                    lambda: self._keywords.row_of.keys() & self._unsettled, self._vectors
                )
            return self._keywords

    def rebuild(self) -> None:
        with self._lock:
            self._start_over()
        ids = list(self.refresh().row_of)
        for batch in batches(ids) if self._store else ():
            self._send([(row.id, row.text, row.metadata) for row in self._rows(batch)])

    def search(self, query: str, k: int, where: Mapping[str, Any] | None) -> list[Document]:
        with self._core.db.decoding():
            return self._search(query, k, where)

    def _search(self, query: str, k: int, where: Mapping[str, Any] | None) -> list[Document]:
        keywords = self.refresh(settle=False)
        if not keywords.row_of or not query:
            return []
        wide = max(_CANDIDATES, 2 * k)
        bm25 = keywords.scores(query)
        allowed = self._matching(where, keywords) if where else None
        matched = (keywords.ids[i] for i in np.argsort(-bm25)[: np.count_nonzero(bm25)])
        ids = list(islice((i for i in matched if allowed is None or i in allowed), wide))
        encoded = None
        try:
            encoded = self._core.encoder.query(query)
            ids += self._nearest_among(query, encoded, wide, allowed, len(keywords.row_of))
        except EncoderError as error:
            report("Searching documents by keyword alone.", error)
        if not (rows := sorted(self._rows(set(ids)), key=lambda row: row.id)):
            return []
        own = np.array(
            [bm25[keywords.row_of[row.id]] if row.id in keywords.row_of else 0 for row in rows],
            np.float32,
        )
        scores = ranking.rank(query, encoded, rows, own, keywords, self._core.searcher.reranker)
        best = (rows[i] for i in np.argsort(-scores, kind="stable")[:k])
        return [Document(row.text, id=row.id, metadata=row.metadata) for row in best]

    def _matching(self, where: Mapping[str, Any], keywords: ranking.Keywords) -> set[str]:
        """Vector stores differ in their filters, so the database's own metadata decides."""
        version, found = self._metadata
        if version != self._version:
            with self._core.db.read() as conn:
                found = found | chunks.metadata(conn, self._id, version)
                self._metadata = (chunks.find(conn, self.key)[1], found)
        return {i for i in keywords.row_of if i in found and filters.matches(found[i], where)}

    def _nearest_among(
        self, query: str, encoded: EncodedQuery, k: int, allowed: set[str] | None, total: int
    ) -> list[str]:
        if allowed is None:
            return self._nearest(query, encoded, k)
        if len(allowed) > _SEARCHED_EXACTLY:
            wider = self._nearest(query, encoded, min(2 * k * total // len(allowed), total))
            if len(found := [chunk_id for chunk_id in wider if chunk_id in allowed]) >= k:
                return found[:k]
        ids, vectors = self._vectors(list(allowed))
        return [ids[row] for row in np.argsort(-dots(vectors, encoded.vector))[:k]] if ids else []

    def _nearest(self, query: str, encoded: EncodedQuery, k: int) -> list[str]:
        if not self._store:
            unsettled, recent = self._unsettled, self._recent.search(encoded.vector, k)
            older = self._mirror.search(encoded.vector, k + len(unsettled))
            near = {i: cosine for i, cosine in older.items() if i not in unsettled} | recent
            return sorted(near, key=lambda chunk_id: -near[chunk_id])[:k]
        with hosts_code():
            found = self._store.similarity_search(query, k=k)
        return [str(each.metadata.get("chunk_id")) for each in found]

    def _send(self, new: Sequence[tuple[str, str, dict[str, Any]]]) -> None:
        for batch in batches(new, _BATCH):
            assert self._store
            documents = [
                Document(chunk_text(text, at), metadata={"chunk_id": key, "source": at["source"]})
                for key, text, at in batch
            ]
            self._store.add_documents(documents, ids=[chunk_id for chunk_id, _, _ in batch])

    def _encode(self) -> bool:
        try:
            backlog.encode_all(self._core.db, self._core.encoder, backlog.of_chunks)
        except EncoderError as error:
            report("Some chunks are stored for keyword search, to be encoded later.", error)
            return False
        return True

    def _follow(self) -> bool:
        """Read what has changed, and return whether anything has."""
        with self._core.db.read() as conn:
            number, version = chunks.find(conn, self.key)
            if number != self._id:
                self._move_to(number)
            elif version == self._version:
                return False
            elif len(self._keywords.ids) > 2 * len(self._keywords.row_of) + 1_000:
                self._start_over()
            settings.check_encoder(conn, self._core.encoder.name)
            written, held = chunks.terms(conn, number, self._version), self._keywords.row_of
            removed: set[str] = set()
            if len(held) + sum(row.id not in held for row in written) != chunks.count(conn, number):
                removed = held.keys() - chunks.ids(conn, number)
            self._pending = len(chunks.pending_ids(conn, number))
        self._keywords, self._version = self._keywords.changed(written, removed), version
        self._unsettled = self._unsettled.union(removed, (row.id for row in written))
        return True

    def _encoded_ids(self) -> set[str]:
        with self._core.db.read() as conn:
            return chunks.ids(conn, self._id) - chunks.pending_ids(conn, self._id)

    def _vectors(self, ids: list[str]) -> tuple[list[str], Floats]:
        rows = [row for row in self._rows(ids) if row.vector]
        return [row.id for row in rows], to_matrix([row.vector for row in rows] or [b"\0"])

    def _rows(self, ids: Collection[str]) -> list[Any]:
        with self._core.db.read() as conn:
            return chunks.by_ids(conn, self._id, ids)

    def _numbers(self) -> set[int]:
        with self._core.db.read() as conn:
            return chunks.numbers(conn)

    def _move_to(self, number: int) -> None:
        """Follow the collection's number, and drop the vectors of any that have been erased."""
        self._id, self._mirror = number, chroma.Exact()
        self._start_over()
        if self._home:
            prefix = f"docs-{self._core.db.identity[:12]}-"
            chroma.drop_others(self._home, prefix, self._numbers)
            made_by = self._core.encoder.name + self._core.encoder.revision
            encoder = hashlib.sha256(made_by.encode()).hexdigest()[:8]
            if number:
                self._mirror = chroma.Mirror(self._home, f"{prefix}{number}-{encoder}")


def _server(url: object) -> chroma.Server | None:
    if isinstance(url, str) and url.startswith(("http://", "https://")):
        return chroma.Server(url)
    if url is not None:
        raise InputError("vectorstore must be a LangChain VectorStore or a Chroma server's URL.")
    return None
