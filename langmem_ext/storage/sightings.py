"""The text-free log of the messages each thread has had."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select, update

from langmem_ext.storage import schema
from langmem_ext.storage.schema import records, sightings
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import batches, insert_new


class Sighting(NamedTuple):
    seq: int
    message_id: str | None
    digest: int
    at: int


class Placed(NamedTuple):
    """A message that a checkpointed run has seen."""

    seq: int
    message_id: str | None
    digest: int
    abandoned: bool


_c = sightings.c
_THREAD = (
    select(_c.seq, _c.message_id, _c.digest, _c.at)
    .where(_c.space_id == bindparam("space"), _c.thread_id == bindparam("thread"), ~_c.abandoned)
    .order_by(_c.seq)
)
_LAST = _THREAD.with_only_columns(func.max(_c.seq)).order_by(None)
_THREAD_FROM = _THREAD.where(_c.seq >= bindparam("first"))
_FIRST_OF = _LAST.with_only_columns(func.min(_c.seq)).where(
    _c.message_id.in_(bindparam("ids", expanding=True))
)
_PLACED = select(_c.seq, _c.message_id, _c.digest, _c.abandoned).where(
    _c.space_id == bindparam("space"), _c.thread_id == bindparam("thread")
)
_NEWEST = _PLACED.order_by(_c.seq.desc()).limit(1)
_WITH_DIGEST = select(_c.seq, _c.digest).where(
    _c.space_id == bindparam("space"), _c.digest.in_(bindparam("digests", expanding=True))
)
_WITH_DIGEST_IN_THREAD = _WITH_DIGEST.where(_c.thread_id == bindparam("thread"))
_p = schema.private.c
_PRIVATE = select(_p.mark).where(
    _p.space_id == bindparam("space"), (_p.thread_id == bindparam("thread")) | (_p.thread_id == "")
)
_REDACTED = (
    select(_c.thread_id, _c.digest, records.c.text)
    .outerjoin(records, (records.c.space_id == _c.space_id) & (records.c.seq == _c.seq))
    .where(_c.space_id == bindparam("space"), _c.redacted.is_not(None))
)


def of_thread(space: StoredSpace, thread_id: str, from_ids: Collection[str] = ()) -> list[Sighting]:
    """Those of its current branch: from the first that has one of these ids, or else all."""
    place = {"space": space.id, "thread": thread_id}
    firsts = (space.conn.scalar(_FIRST_OF, place | {"ids": ids}) for ids in batches(from_ids))
    first = min(filter(None, firsts), default=0)
    return list(
        map(Sighting._make, space.conn.execute(_THREAD_FROM, place | {"first": first}).all())
    )


def placed(space: StoredSpace, thread_id: str, *, after: str) -> list[Placed]:
    """The messages that were seen after a checkpoint, and those on branches that were left."""
    query = _PLACED.where(_c.abandoned | (_c.checkpoint > after)).order_by(_c.seq)
    rows = space.conn.execute(query, {"space": space.id, "thread": thread_id})
    return list(map(Placed._make, rows))


def newest(space: StoredSpace, thread_id: str) -> Placed | None:
    row = space.conn.execute(_NEWEST, {"space": space.id, "thread": thread_id}).first()
    return None if row is None else Placed._make(row)


def mark_abandoned(space: StoredSpace, thread_id: str, seqs: Collection[int]) -> None:
    _set(space, thread_id, seqs, abandoned=True)


def take_up(space: StoredSpace, thread_id: str, seqs: Collection[int], checkpoint: str) -> None:
    """They count as seen now, so that a return to any older branch leaves them again."""
    _set(space, thread_id, seqs, abandoned=False, checkpoint=checkpoint)


def _set(space: StoredSpace, thread_id: str, seqs: Collection[int], **values: object) -> None:
    here = update(sightings).where(_c.space_id == space.id, _c.thread_id == thread_id)
    for batch in batches(seqs):
        space.conn.execute(here.where(_c.seq.in_(batch)).values(**values))


def seqs_of(space: StoredSpace, thread_id: str | None, digests: Collection[int]) -> dict[int, int]:
    """The seq of each message with one of these digests, mapped to its digest."""
    query = _WITH_DIGEST if thread_id is None else _WITH_DIGEST_IN_THREAD
    place = {"space": space.id, "thread": thread_id}
    found = (space.conn.execute(query, place | {"digests": batch}) for batch in batches(digests))
    return {seq: digest for rows in found for seq, digest in rows}


def with_digest(space: StoredSpace, thread_id: str | None, digest: int) -> list[Sighting]:
    """Each time that these words were said: on any branch and, with no thread, in any."""
    query = _WITH_DIGEST if thread_id is None else _WITH_DIGEST_IN_THREAD
    values = {"space": space.id, "thread": thread_id, "digests": [digest]}
    rows = space.conn.execute(query.with_only_columns(*_THREAD.selected_columns), values)
    return list(map(Sighting._make, rows))


def add(
    space: StoredSpace,
    thread_id: str,
    seen: Sequence[Sighting],
    writer: int | None,
    checkpoint: str | None,
) -> None:
    shared = {"space_id": space.id, "thread_id": thread_id, "writer": writer, "redacted": None}
    shared["checkpoint"] = checkpoint
    insert_new(space.conn, sightings, [shared | sighting._asdict() for sighting in seen])


def redact(space: StoredSpace, seqs: Collection[int]) -> None:
    for batch in batches(seqs):
        marked = update(sightings).where(_c.space_id == space.id, _c.seq.in_(batch))
        space.conn.execute(marked.values(redacted=True))


def redactions(space: StoredSpace, thread_id: str | None) -> dict[int, str | None]:
    """By digest, what is left of each message that lost text: None if nothing is."""
    rows = space.conn.execute(_REDACTED, {"space": space.id})
    return {row.digest: row.text for row in rows if thread_id in (None, row.thread_id)}


def dump(space: StoredSpace) -> list[dict[str, Any]]:
    columns = (_c.thread_id, _c.seq, _c.message_id, _c.digest, _c.at, _c.redacted)
    query = select(*columns).where(_c.space_id == space.id).order_by(_c.seq)
    return [dict(row) for row in space.conn.execute(query).mappings()]


def load(space: StoredSpace, rows: Sequence[dict[str, Any]]) -> None:
    insert_new(
        space.conn, sightings, [{"writer": None, **row, "space_id": space.id} for row in rows]
    )


def last(space: StoredSpace, thread_id: str) -> int:
    """The seq of the thread's newest message, or 0."""
    return int(space.conn.scalar(_LAST, {"space": space.id, "thread": thread_id}) or 0)


def add_private(user: StoredSpace, thread_id: str, marks: Collection[int]) -> None:
    rows = [{"space_id": user.id, "thread_id": thread_id, "mark": mark} for mark in set(marks)]
    insert_new(user.conn, schema.private, rows)


def private(user: StoredSpace, thread_id: str) -> set[int]:
    """The marks of this thread, and of runs that named none."""
    return set(user.conn.scalars(_PRIVATE, {"space": user.id, "thread": thread_id}))


def message_ids(conn: Connection, space_ids: Collection[int], thread_id: str) -> set[str | None]:
    query = select(_c.message_id).where(_c.space_id.in_(space_ids), _c.thread_id == thread_id)
    return set(conn.scalars(query)) - {None}
