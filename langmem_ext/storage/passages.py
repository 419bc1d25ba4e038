"""What the search index is built from: each record's passages, with their terms and vectors."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    BigInteger,
    Connection,
    Text,
    bindparam,
    delete,
    func,
    insert,
    select,
    type_coerce,
    update,
)

from langmem_ext.storage.schema import passages, records
from langmem_ext.storage.spaces import Tx
from langmem_ext.storage.statements import Row, batches

NUMBER_BITS = 16
CUE = -1
"""The `start` of a passage made from a cue. Its `stop` is the cue's position."""


@dataclass(frozen=True, slots=True)
class Passage:
    start: int
    stop: int
    traits: int
    terms: bytes
    vector: bytes | None = None
    tokens: bytes | None = None


_p, _r = passages.c, records.c
_IN_SPACE = _p.space_id == bindparam("space")
_IDS = _p.id.in_(bindparam("ids", expanding=True))
_TOKENS = select(_p.id, _p.tokens).where(_IN_SPACE, _IDS)
_VECTORS = select(_p.id, _p.vector).where(_IN_SPACE, _IDS, _p.vector.is_not(None))
_AFTER = (
    select(_p.id, _p.start, _p.stop, _p.traits, _p.terms, _p.vector)
    .where(_IN_SPACE, _p.id > bindparam("after"))
    .order_by(_p.id)
    .limit(10_000)
)
_COUNT_AFTER = select(func.count()).where(_IN_SPACE, _p.id > bindparam("after"))
_CHANGED = select(
    *(_r.seq, _r.id, _r.kind, _r.status, _r.source, _r.confidence, _r.feedback),
    *(type_coerce(_r[n], BigInteger).label(n) for n in ("valid_from", "valid_to", "expires_at")),
    *(type_coerce(_r[n], Text).label(n) for n in ("author", "thread_id", "derived_from", "triple")),
    _r.superseded_by,
).where(_r.space_id == bindparam("space"), _r.changed > bindparam("version"))


def add(tx: Tx, by_seq: Iterable[tuple[int, Sequence[Passage]]]) -> None:
    rows = [
        {"space_id": tx.id, "id": seq << NUMBER_BITS | number}
        | {name: getattr(passage, name) for name in Passage.__slots__}
        for seq, found in by_seq
        for number, passage in enumerate(found)
    ]
    if rows:
        tx.conn.execute(insert(passages), rows)


def remove(tx: Tx, seqs: Collection[int]) -> None:
    if seqs:
        spans = [
            {"space": tx.id, "low": seq << NUMBER_BITS, "high": (seq + 1 << NUMBER_BITS) - 1}
            for seq in seqs
        ]
        between = _p.id.between(bindparam("low"), bindparam("high"))
        tx.conn.execute(delete(passages).where(_IN_SPACE, between), spans)
        tx.rebuild_indexes()


def changed_records(tx: Tx, version: int) -> Sequence[Row]:
    """What ranking needs of each record written since `version`, undecoded for speed."""
    return tx.conn.execute(_CHANGED, {"space": tx.id, "version": version}).all()


def count_after(tx: Tx, passage_id: int) -> int:
    return int(tx.conn.scalar(_COUNT_AFTER, {"space": tx.id, "after": passage_id}) or 0)


def after(tx: Tx, passage_id: int) -> Iterator[Sequence[Row]]:
    while rows := tx.conn.execute(_AFTER, {"space": tx.id, "after": passage_id}).all():
        yield rows
        passage_id = rows[-1].id


def tokens(tx: Tx, ids: Collection[int]) -> dict[int, bytes | None]:
    return _by_id(tx, _TOKENS, ids)


def vectors(tx: Tx, ids: Collection[int]) -> dict[int, bytes]:
    return _by_id(tx, _VECTORS, ids)


def pending(conn: Connection, limit: int) -> Sequence[Row]:
    """Passages that wait for the encoder."""
    query = select(_p.space_id, _p.id, _p.start, _p.stop).where(_p.vector.is_(None))
    return conn.execute(query.order_by(_p.space_id, _p.id).limit(limit)).all()


def count_pending(conn: Connection) -> int:
    return int(conn.scalar(select(func.count()).where(_p.vector.is_(None))) or 0)


def fill(tx: Tx, encoded: Sequence[tuple[int, bytes, bytes]]) -> None:
    """Store (passage id, vector, tokens), and mark the records so that indexes pick them up."""
    rows = [{"space": tx.id, "passage": i, "vector": v, "tokens": t} for i, v, t in encoded]
    tx.conn.execute(update(passages).where(_IN_SPACE, _p.id == bindparam("passage")), rows)
    seqs = {passage_id >> NUMBER_BITS for passage_id, _, _ in encoded}
    touched = update(records).where(_r.space_id == tx.id, _r.seq.in_(seqs))
    tx.conn.execute(touched.values(changed=tx.version))


def _by_id(tx: Tx, query: Any, ids: Collection[int]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    for batch in batches(ids):
        found.update(tx.conn.execute(query, {"space": tx.id, "ids": batch}).all())
    return found
