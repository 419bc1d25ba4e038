"""What the search index is built from: each record's passages, with their terms and vectors."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from langmem_ext.encoders.encoder import Encoded
from langmem_ext.storage import spaces
from langmem_ext.storage.schema import passages, records, removals
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row, batches, send

NUMBER_BITS = 16
CUE = -1
"""The `start` of a passage made from a cue. Its `stop` is the cue's position."""
_FOLLOWED_RECORDS, _FOLLOWED_EPOCHS = 2_000, 500
"""Past these, an index is loaded afresh."""
_PAGE = 5_000


@dataclass(frozen=True, slots=True)
class Passage:
    start: int
    stop: int
    traits: int
    terms: bytes
    vector: bytes | None = None
    tokens: bytes | None = None


_p, _r = passages.c, records.c
_IN_SPACE = _p.space_id == sa.bindparam("space")
_IDS = _p.id.in_(sa.bindparam("ids", expanding=True))
_TOKENS = sa.select(_p.id, _p.tokens).where(_IN_SPACE, _IDS)
_VECTORS = sa.select(_p.id, _p.vector).where(_IN_SPACE, _IDS, _p.vector.is_not(None))
_INDEXED = sa.select(_p.id, _p.start, _p.stop, _p.traits, _p.terms, _p.vector).order_by(_p.id)
_AFTER = _INDEXED.where(_IN_SPACE, _p.id > sa.bindparam("after")).limit(_PAGE)
_OF_RECORD = _p.id.between(sa.bindparam("low"), sa.bindparam("high"))
_INDEXED_OF_RECORD = _INDEXED.where(_IN_SPACE, _OF_RECORD)
_REMOVED = sa.select(removals.c.epoch, removals.c.seq).where(
    removals.c.space_id == sa.bindparam("space"), removals.c.epoch > sa.bindparam("epoch")
)
_CHANGED = sa.select(
    *(_r.seq, _r.kind, _r.status, _r.source, _r.confidence, _r.feedback),
    *(
        sa.type_coerce(_r[n], sa.BigInteger).label(n)
        for n in ("valid_from", "valid_to", "expires_at")
    ),
    *(
        sa.type_coerce(_r[n], sa.Text).label(n)
        for n in ("author", "thread_id", "derived_from", "triple")
    ),
    _r.superseded_by,
).where(_r.space_id == sa.bindparam("space"), _r.changed > sa.bindparam("version"))


def add(space: StoredSpace, by_seq: Iterable[tuple[int, Sequence[Passage]]]) -> None:
    rows = [
        {"space_id": space.id, "id": seq << NUMBER_BITS | number}
        | {name: getattr(passage, name) for name in Passage.__slots__}
        for seq, found in by_seq
        for number, passage in enumerate(found)
    ]
    if rows:
        send(space.conn, sa.insert(passages), rows)


def remove(space: StoredSpace, seqs: Collection[int]) -> None:
    if not seqs:
        return
    spans = [_ids_of(space, seq) for seq in seqs]
    space.conn.execute(sa.delete(passages).where(_IN_SPACE, _OF_RECORD), spans)
    epoch = space.next_epoch()
    old = (removals.c.space_id == space.id, removals.c.epoch <= epoch - _FOLLOWED_EPOCHS)
    space.conn.execute(sa.delete(removals).where(*old))
    if len(seqs) <= _FOLLOWED_RECORDS:
        rows = [{"space_id": space.id, "epoch": epoch, "seq": seq} for seq in set(seqs)]
        space.conn.execute(sa.insert(removals), rows)


def removed_since(space: StoredSpace, epoch: int) -> list[int] | None:
    """The records whose passages were deleted or replaced. None if that is not fully known."""
    if epoch == space.epoch:
        return []
    rows = space.conn.execute(_REMOVED, {"space": space.id, "epoch": epoch}).all()
    complete = len({row.epoch for row in rows}) == space.epoch - epoch
    seqs = sorted({row.seq for row in rows})
    return seqs if complete and len(seqs) <= _FOLLOWED_RECORDS else None


def changed_records(space: StoredSpace, version: int) -> Iterator[Sequence[Row]]:
    """In pages, what ranking needs of each record written since `version`, undecoded for speed."""
    return space.conn.execute(_CHANGED, {"space": space.id, "version": version}).partitions(_PAGE)


def after(space: StoredSpace, seq: int) -> Iterator[Sequence[Row]]:
    """In pages, the passages of the records after this one."""
    last = _ids_of(space, seq)["high"]
    while rows := space.conn.execute(_AFTER, {"space": space.id, "after": last}).all():
        yield rows
        if len(rows) < _PAGE:
            return
        last = rows[-1].id


def of_seqs(space: StoredSpace, seqs: Iterable[int]) -> list[Row]:
    """As `after` gives them."""
    found = (space.conn.execute(_INDEXED_OF_RECORD, _ids_of(space, seq)) for seq in seqs)
    return [row for rows in found for row in rows]


def tokens(space: StoredSpace, ids: Collection[int]) -> dict[int, bytes | None]:
    return _by_id(space, _TOKENS, ids)


def vectors(space: StoredSpace, ids: Collection[int]) -> dict[int, bytes]:
    return _by_id(space, _VECTORS, ids)


def pending(conn: sa.Connection, limit: int) -> Sequence[Row]:
    """Passages that wait for the encoder."""
    query = sa.select(_p.space_id, _p.id, _p.start, _p.stop, _p.traits).where(_p.vector.is_(None))
    return conn.execute(query.order_by(_p.space_id, _p.id).limit(limit)).all()


def count_pending(conn: sa.Connection, space_ids: Collection[int] | None = None) -> int:
    query = sa.select(sa.func.count()).where(_p.vector.is_(None))
    parts = (
        [query]
        if space_ids is None
        else (query.where(_p.space_id.in_(b)) for b in batches(space_ids))
    )
    return sum(conn.scalar(part) or 0 for part in parts)


def fill(
    read: StoredSpace, ids: Sequence[int], conn: sa.Connection, encoded: Sequence[Encoded]
) -> None:
    """Store vectors unless text has changed since `read`, and tell the indexes to pick them up."""
    held = spaces.by_id(conn, read.id, hold=True)
    if held and held.epoch == read.epoch:
        this = sa.update(passages).where(_p.space_id == read.id, _p.id == sa.bindparam("which"))
        rows = zip(ids, encoded, strict=True)
        conn.execute(this, [{"which": i, "vector": e.vector, "tokens": e.tokens} for i, e in rows])
        owners = _r.seq.in_({passage_id >> NUMBER_BITS for passage_id in ids})
        touched = sa.update(records).where(_r.space_id == read.id, owners)
        conn.execute(touched.values(changed=spaces.lock(conn, read.id).version))


def of_records(space: StoredSpace, seqs: Sequence[int]) -> dict[int, list[Passage]]:
    """`seqs` are in order, and near each other."""
    found: dict[int, list[Passage]] = {seq: [] for seq in seqs}
    low, high = (seqs[0], seqs[-1] + 1) if seqs else (0, 0)
    query = sa.select(_p.id, *(_p[name] for name in Passage.__slots__)).order_by(_p.id)
    query = query.where(_IN_SPACE, _p.id.between(low << NUMBER_BITS, (high << NUMBER_BITS) - 1))
    for passage_id, *columns in space.conn.execute(query, {"space": space.id}):
        found.get(passage_id >> NUMBER_BITS, []).append(Passage(*columns))
    return found


def _ids_of(space: StoredSpace, seq: int) -> dict[str, int]:
    return {"space": space.id, "low": seq << NUMBER_BITS, "high": (seq + 1 << NUMBER_BITS) - 1}


def _by_id(space: StoredSpace, query: Any, ids: Collection[int]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    for batch in batches(ids):
        found.update(space.conn.execute(query, {"space": space.id, "ids": batch}).all())
    return found
