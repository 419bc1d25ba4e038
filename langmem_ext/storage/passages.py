"""What the search index is built from: each record's passages, with their terms and vectors."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from langmem_ext.encoders.encoder import Encoded
from langmem_ext.reader import traits
from langmem_ext.storage import spaces
from langmem_ext.storage.schema import UNREAD, passages, records, removals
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
    """A part of a record's text, a cue, or one of the sentences that the reader found."""

    start: int
    stop: int
    traits: int
    terms: bytes
    vector: bytes | None = None
    tokens: bytes | None = None
    labels: bytes | None = b""
    """A sentence's chances. A record that waits for the reader has None in its first passage."""
    links: bytes | None = None
    """A sentence's, as `link_table` stores them."""


_p, _r = passages.c, records.c
_IN_SPACE = _p.space_id == sa.bindparam("space")
_IDS = _p.id.in_(sa.bindparam("ids", expanding=True))
_TOKENS = sa.select(_p.id, _p.tokens).where(_IN_SPACE, _IDS)
_VECTORS = sa.select(_p.id, _p.vector).where(_IN_SPACE, _IDS, _p.vector.is_not(None))
_INDEXED = sa.select(
    _p.id, _p.start, _p.stop, _p.traits, _p.terms, _p.vector, _p.labels, _p.links
).order_by(_p.id)
_AFTER = _INDEXED.where(_IN_SPACE, _p.id > sa.bindparam("after")).limit(_PAGE)
_OF_RECORD = _p.id.between(sa.bindparam("low"), sa.bindparam("high"))
_FIRST_ID = _r.seq * sa.literal_column(str(1 << NUMBER_BITS), sa.BigInteger)
_OF_RECORDS = (
    _r.space_id == sa.bindparam("space"),
    _r.seq.in_(sa.bindparam("seqs", expanding=True)),
    _p.space_id == _r.space_id,
    _p.id.between(_FIRST_ID, _FIRST_ID + sa.literal_column(str((1 << NUMBER_BITS) - 1))),
)
_INDEXED_OF_RECORDS = _INDEXED.order_by(None).where(*_OF_RECORDS)
_WHOLE_OF_RECORDS = sa.select(_p.id, *(_p[name] for name in Passage.__slots__)).where(*_OF_RECORDS)
_UNREAD = sa.select(_p.space_id, _p.id).where(sa.text(UNREAD))
TRAITS_OF_RECORD = (
    sa.select(
        sa.case((_p.labels.is_(None), sa.literal_column(str(traits.UNREAD))), else_=_p.traits)
    )
    .where(_p.space_id == _r.space_id, _p.id == _FIRST_ID)
    .correlate(records)
    .scalar_subquery()
)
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
    if rows := _rows(space, by_seq):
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


def of_seqs(space: StoredSpace, seqs: Collection[int]) -> list[Row]:
    """As `after` gives them."""
    return _of_seqs(space, _INDEXED_OF_RECORDS, seqs)


def tokens(space: StoredSpace, ids: Collection[int]) -> dict[int, bytes | None]:
    return _by_id(space, _TOKENS, ids)


def vectors(space: StoredSpace, ids: Collection[int]) -> dict[int, bytes]:
    return _by_id(space, _VECTORS, ids)


def pending(conn: sa.Connection, limit: int) -> Sequence[Row]:
    """Passages that wait for the encoder."""
    query = sa.select(_p.space_id, _p.id, _p.start, _p.stop).where(_p.vector.is_(None))
    return conn.execute(query.order_by(_p.space_id, _p.id).limit(limit)).all()


def unread(conn: sa.Connection, limit: int) -> Sequence[Row]:
    """The first passages of records that are encoded, and wait for the reader."""
    return conn.execute(_UNREAD.order_by(_p.space_id, _p.id).limit(limit)).all()


def any_waiting(conn: sa.Connection) -> bool:
    return bool(pending(conn, 1) or unread(conn, 1))


def count_pending(conn: sa.Connection, space_ids: Collection[int] | None = None) -> int:
    """How many passages wait for the encoder or the reader."""
    counting = sa.select(sa.func.count()).select_from(passages)
    parts = [counting.where(_p.vector.is_(None)), counting.where(sa.text(UNREAD))]
    if space_ids is not None:
        parts = [part.where(_p.space_id.in_(b)) for part in parts for b in batches(space_ids)]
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
        _touch(spaces.lock(conn, read.id), {passage_id >> NUMBER_BITS for passage_id in ids})


def label(space: StoredSpace, by_seq: Mapping[int, Sequence[Passage]]) -> None:
    """Store what the reader found: its traits of each passage, and the sentences that follow."""
    rows = _rows(space, by_seq.items())
    this = sa.update(passages).where(_p.space_id == space.id, _p.id == sa.bindparam("which"))
    known = [row for row in rows if not row["traits"] & traits.SENTENCE]
    if known:
        changes = [{"which": row["id"], "traits": row["traits"], "labels": b""} for row in known]
        space.conn.execute(this, changes)
        _touch(space, by_seq)
    if new := [row for row in rows if row["traits"] & traits.SENTENCE]:
        space.conn.execute(sa.insert(passages), new)


def of_records(space: StoredSpace, seqs: Collection[int]) -> dict[int, list[Passage]]:
    found: dict[int, list[Passage]] = {seq: [] for seq in seqs}
    for passage_id, *columns in _of_seqs(space, _WHOLE_OF_RECORDS, found):
        found[passage_id >> NUMBER_BITS].append(Passage(*columns))
    return found


def _of_seqs(space: StoredSpace, query: Any, seqs: Collection[int]) -> list[Row]:
    # Sorted here: ORDER BY tempts SQLite to walk all of the space's passages.
    found = (space.conn.execute(query, {"space": space.id, "seqs": b}) for b in batches(seqs))
    return sorted((row for rows in found for row in rows), key=lambda row: row.id)


def _touch(space: StoredSpace, seqs: Collection[int]) -> None:
    touched = sa.update(records).where(_r.space_id == space.id, _r.seq.in_(list(seqs)))
    space.conn.execute(touched.values(changed=space.version))


def _rows(
    space: StoredSpace, by_seq: Iterable[tuple[int, Sequence[Passage]]]
) -> list[dict[str, Any]]:
    return [
        {"space_id": space.id, "id": seq << NUMBER_BITS | number}
        | {name: getattr(passage, name) for name in Passage.__slots__}
        for seq, found in by_seq
        for number, passage in enumerate(found)
    ]


def _ids_of(space: StoredSpace, seq: int) -> dict[str, int]:
    return {"space": space.id, "low": seq << NUMBER_BITS, "high": (seq + 1 << NUMBER_BITS) - 1}


def _by_id(space: StoredSpace, query: Any, ids: Collection[int]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    for batch in batches(ids):
        found.update(space.conn.execute(query, {"space": space.id, "ids": batch}).all())
    return found
