"""The text-free log of the messages that a space has stored. `origins` has the others too."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select, update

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
STORED = (_c.space_id == bindparam("space")) & _c.fate.is_(None)
_THREAD = (
    select(_c.seq, _c.message_id, _c.digest, _c.at)
    .where(STORED, _c.thread_id == bindparam("thread"), ~_c.abandoned)
    .order_by(_c.seq)
)
_PLACED = select(_c.seq, _c.message_id, _c.digest, _c.abandoned).where(
    STORED, _c.thread_id == bindparam("thread")
)
_WITH_DIGEST = select(_c.seq, _c.digest).where(
    STORED, _c.digest.in_(bindparam("digests", expanding=True))
)
_WITH_DIGEST_IN_THREAD = _WITH_DIGEST.where(_c.thread_id == bindparam("thread"))
_REDACTED = (
    select(_c.thread_id, _c.digest, records.c.text)
    .outerjoin(records, (records.c.space_id == _c.space_id) & (records.c.seq == _c.seq))
    .where(_c.space_id == bindparam("space"), _c.redacted.is_not(None))
)


def of_thread(space: StoredSpace, thread_id: str) -> list[Sighting]:
    """Those of its current branch."""
    rows = space.conn.execute(_THREAD, {"space": space.id, "thread": thread_id})
    return list(map(Sighting._make, rows.all()))


def placed(space: StoredSpace, thread_id: str, *, after: str) -> list[Placed]:
    """The messages that were seen after a checkpoint, and those on branches that were left."""
    query = _PLACED.where(_c.abandoned | (_c.checkpoint > after)).order_by(_c.seq)
    rows = space.conn.execute(query, {"space": space.id, "thread": thread_id})
    return list(map(Placed._make, rows))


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


def redact(space: StoredSpace, seqs: Collection[int]) -> None:
    for batch in batches(seqs):
        marked = update(sightings).where(_c.space_id == space.id, _c.seq.in_(batch))
        space.conn.execute(marked.values(redacted=True))


def redactions(space: StoredSpace, threads: Collection[str] | None) -> dict[int, str | None]:
    """By digest, what is left of each message that lost text: None if nothing is."""
    rows = space.conn.execute(_REDACTED, {"space": space.id})
    return {row.digest: row.text for row in rows if threads is None or row.thread_id in threads}


def dump(space: StoredSpace) -> list[dict[str, Any]]:
    columns = (_c.thread_id, _c.seq, _c.message_id, _c.digest, _c.at, _c.redacted)
    query = select(*columns, _c.fate, _c.author, _c.borrowed).where(_c.space_id == space.id)
    return [dict(row) for row in space.conn.execute(query.order_by(_c.seq)).mappings()]


def load(space: StoredSpace, rows: Sequence[dict[str, Any]]) -> None:
    insert_new(
        space.conn, sightings, [{"writer": None, **row, "space_id": space.id} for row in rows]
    )
