"""Turning a source's sections into the chunks that are stored, searched and cited."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from langmem_ext.documents import tables
from langmem_ext.documents.loaders import Section
from langmem_ext.recall.index.indexing import chunk_terms, chunk_text
from langmem_ext.support.inputs import clean
from langmem_ext.text.splitting import split

CHUNK_CHARS = 1_200
_NOT_ENCODED = {"vector": None, "tokens": None}


def chunks_of(
    collection: str, source: str, title: str, sections: Iterable[Section]
) -> list[dict[str, Any]]:
    """A chunk's id follows from its words, so an edit elsewhere in the file leaves it alone."""
    rows: dict[str, dict[str, Any]] = {}
    for section in sections:
        details, whole = section.metadata, clean(section.text)
        place = [f"{name} {details[name]}" for name in ("page", "row") if name in details]
        citation = ", ".join(filter(None, [title, str(details.get("heading", "")), *place]))
        for text in _parts(whole, with_headers=section.may_have_tables):
            metadata = {**details, "source": source, "citation": citation}
            words = chunk_text(text, metadata)
            chunk_id = _id_of(collection, source, words)
            if chunk_id in rows and rows[chunk_id]["metadata"] != metadata:
                # The same words may be there twice, for two audiences.
                chunk_id = _id_of(collection, source, words, repr(metadata))
            row = {"id": chunk_id, "text": text, "metadata": metadata, **_NOT_ENCODED}
            rows.setdefault(chunk_id, row | {"terms": chunk_terms(text, metadata)})
    return list(rows.values())


def _parts(whole: str, *, with_headers: bool) -> Iterator[str]:
    """One that starts among a table's rows is given the table's header."""
    found = tables.headers(whole) if with_headers else iter(())
    table = next(found, None)
    for start, stop in split(whole, CHUNK_CHARS):
        while table and table[0][1] <= start:
            table = next(found, None)
        header = f"{table[1]}\n" if table and table[0][0] <= start else ""
        yield header + whole[start:stop]


def _id_of(*parts: str) -> str:
    """Qdrant accepts only UUIDs."""
    name = "\0".join(parts).encode(errors="surrogatepass")
    return str(uuid.UUID(bytes=hashlib.sha256(name).digest()[:16]))
