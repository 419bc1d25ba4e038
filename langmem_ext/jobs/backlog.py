"""Encoding whatever was stored without vectors: passages, documents' chunks and store items."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

from langmem_ext.encoders.encoder import Encoded, Encoder
from langmem_ext.recall.index import indexing
from langmem_ext.storage import chunks, entries, items, passages, settings, spaces
from langmem_ext.storage.database import Connection, Database
from langmem_ext.storage.passages import NUMBER_BITS

_BATCH = 128


class Waiting(NamedTuple):
    """Some texts, and how to store their vectors unless they have changed meanwhile."""

    texts: Sequence[str]
    fill: Callable[[Connection, Sequence[Encoded]], None]


def of_passages(conn: Connection) -> Iterator[Waiting]:
    for space_id, group in groupby(passages.pending(conn, _BATCH), lambda row: row.space_id):
        if space := spaces.by_id(conn, space_id):
            rows = list(group)
            found = entries.by_seqs(space, {row.id >> NUMBER_BITS for row in rows})
            parts = {entry.seq: indexing.texts_of(entry) for entry in found}
            texts = [parts[row.id >> NUMBER_BITS][row.start, row.stop] for row in rows]
            yield Waiting(texts, partial(passages.fill, space, [row.id for row in rows]))


def of_chunks(conn: Connection) -> Iterator[Waiting]:
    for row in chunks.pending(conn, _BATCH):
        yield Waiting([indexing.chunk_text(row.text, row.metadata)], partial(chunks.fill, row))


def of_items(conn: Connection) -> Iterator[Waiting]:
    for row in items.pending(conn, _BATCH):
        yield Waiting(indexing.item_texts(row.value, row.fields), partial(items.fill, row))


def encode_some(
    db: Database, encoder: Encoder, source: Callable[[Connection], Iterator[Waiting]] = of_passages
) -> int:
    """Encode and commit one batch, and return its size: 0 when there is no backlog."""
    with db.read() as conn:
        batch = list(source(conn))
    texts = [text for row in batch for text in row.texts]
    encoded = encoder.passages(texts) if texts else []
    if batch:
        with db.write() as conn:
            settings.claim_encoder(conn, encoder, (each.vector for each in encoded))
            left = iter(encoded)
            for row in batch:
                row.fill(conn, list(islice(left, len(row.texts))))
    return max(len(texts), len(batch))


def encode_all(
    db: Database, encoder: Encoder, source: Callable[[Connection], Iterator[Waiting]]
) -> None:
    while encode_some(db, encoder, source):
        pass
