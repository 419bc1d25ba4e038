"""The text-free log of the messages each thread has had."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select, update

from langmem_ext.storage.schema import records, sightings
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import batches, insert_new


class Sighting(NamedTuple):
    seq: int
    message_id: str | None
    digest: int
    at: int


_c = sightings.c
_THREAD = (
    select(_c.seq, _c.message_id, _c.digest, _c.at)
    .where(_c.space_id == bindparam("space"), _c.thread_id == bindparam("thread"))
    .order_by(_c.seq)
)
_LAST = _THREAD.with_only_columns(func.max(_c.seq)).order_by(None)
_REDACTED = (
    select(_c.thread_id, _c.digest, records.c.text)
    .outerjoin(records, (records.c.space_id == _c.space_id) & (records.c.seq == _c.seq))
    .where(_c.space_id == bindparam("space"), _c.redacted.is_not(None))
)


def of_thread(space: StoredSpace, thread_id: str) -> list[Sighting]:
    rows = space.conn.execute(_THREAD, {"space": space.id, "thread": thread_id}).all()
    return list(map(Sighting._make, rows))


def seqs_of(space: StoredSpace, thread_id: str | None, digests: Collection[int]) -> dict[int, int]:
    """The seq of each message with one of these digests, mapped to its digest."""
    query = select(_c.seq, _c.digest).where(_c.space_id == space.id)
    if thread_id is not None:
        query = query.where(_c.thread_id == thread_id)
    found = (space.conn.execute(query.where(_c.digest.in_(batch))) for batch in batches(digests))
    return {seq: digest for rows in found for seq, digest in rows}


def add(space: StoredSpace, thread_id: str, seen: Sequence[Sighting], writer: int | None) -> None:
    shared = {"space_id": space.id, "thread_id": thread_id, "writer": writer, "redacted": None}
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
