"""Encoding the passages that were stored without vectors."""

from itertools import groupby

from langmem_ext.errors import EncoderError
from langmem_ext.recall.encoder import Encoder
from langmem_ext.recall.indexing import passage_text
from langmem_ext.storage import entries, passages, settings, spaces
from langmem_ext.storage.database import Database
from langmem_ext.storage.passages import NUMBER_BITS

_BATCH = 64


def encode_some(db: Database, encoder: Encoder) -> int:
    """Encode and commit one batch, and return its size: 0 when there is no backlog."""
    work = []
    with db.read() as conn:
        for space_id, group in groupby(passages.pending(conn, _BATCH), lambda row: row.space_id):
            rows = list(group)
            if tx := spaces.by_id(conn, space_id):
                seqs = {row.id >> NUMBER_BITS for row in rows}
                records = {entry.seq: entry for entry in entries.by_seqs(tx, seqs)}
                texts = [passage_text(records[r.id >> NUMBER_BITS], r.start, r.stop) for r in rows]
                work.append((space_id, tx.epoch, [row.id for row in rows], texts))

    for space_id, epoch, ids, texts in work:
        try:
            encoded = encoder.passages(texts)
        except EncoderError:
            if len(texts) == 1:
                raise
            # One text that the encoder refuses should not hold up those behind it.
            del ids[:-1]
            encoded = encoder.passages(texts[-1:])
        with db.write() as conn:
            settings.claim_encoder(conn, encoder.name, len(encoded[0].vector))
            held = spaces.by_id(conn, space_id, hold=True)
            if held and held.epoch == epoch:  # Otherwise the text may have changed since.
                rows_to_fill = [(i, e.vector, e.tokens) for i, e in zip(ids, encoded, strict=True)]
                passages.fill(spaces.lock(conn, space_id), rows_to_fill)
    return sum(len(ids) for _, _, ids, _ in work)
