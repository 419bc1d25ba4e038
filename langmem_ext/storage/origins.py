"""Reading the log of messages across spaces, to learn whose run brought each one."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, bindparam, delete, false, func, select, union_all

from langmem_ext.storage import keys
from langmem_ext.storage.schema import sightings, spaces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import batches, insert_new, send

Fate = Literal["pending", "stray", "withheld", "read", "off"]
"""Why a message has no episode.

"pending": its run had not reached a writer. "stray": no run is known to have brought it.
"withheld": a reply to a prompt that held private words. "read", "off": its run's private mode.
"""
PRIVATE: tuple[Fate, ...] = ("read", "off")
_MOST = 5_000
"""Hosts may give the same id to everyone's first message, or to everyone's thread."""


class Origin(NamedTuple):
    """One message, as one space has logged it. It holds no text."""

    space_id: int
    thread_id: str
    seq: int
    message_id: str | None
    digest: int
    """Keyed by the space's secret."""
    at: int
    writer: int | None = None
    checkpoint: str | None = None
    abandoned: bool = False
    fate: Fate | None = None
    """None if it was stored."""
    author: str | None = None
    turn: int | None = None
    """A random number that stands for its run, and for the resumes of that run."""
    run_space: int | None = None
    """The space of its run's user and scope."""
    borrowed: tuple[int, ...] = ()
    """Which of its terms it took from text that may not be stored here. It was stored without."""


_c = sightings.c
_SELECT = select(*(_c[name] for name in Origin._fields))
_THREAD = _c.thread_id == bindparam("thread")
_family = select(spaces.c.id).where(
    spaces.c.shared == false(),
    (spaces.c.name == bindparam("user")) | keys.starting_with(spaces.c.name, "scopes"),
)
_ELSEWHERE = _c.space_id != bindparam("space")
_HERE = _SELECT.where(_c.space_id == bindparam("space"), _THREAD, _c.seq > bindparam("after"))
_OF_THREAD = union_all(
    _HERE,
    _SELECT.where(_c.space_id.in_(_family), _ELSEWHERE, _THREAD),
    _SELECT.where(_c.space_id.in_(_family), _c.thread_id == "", ~_THREAD),
    _SELECT.where(_c.writer == bindparam("member"), _ELSEWHERE, _THREAD),
)
_LAST = select(func.max(_c.seq)).where(_c.space_id == bindparam("space"), _THREAD)


def of_thread(
    conn: Connection, space_id: int, user: StoredSpace | None, thread_id: str, after: int = 0
) -> list[Origin]:
    """The thread's log in one space after a seq, and in every other space where the user wrote.

    The private messages of the user's runs that named no thread belong to any.
    """
    values: dict[str, Any] = {"space": space_id, "thread": thread_id, "after": after}
    if user:
        values |= {"user": user.key, "member": user.id}
        values |= keys.prefix_bounds("scopes", keys.scopes_prefix(user.key))
    return sorted(_run(conn, _OF_THREAD if user else _HERE, values), key=lambda row: row.seq)


def of_anyone(conn: Connection, tenant: str | None, thread_id: str) -> list[Origin]:
    """What any of a tenant's users has logged of a thread."""
    theirs = _SELECT.join(spaces, spaces.c.id == _c.space_id)
    query = theirs.where(_THREAD, keys.in_tenant(spaces.c.name, tenant)).limit(_MOST)
    return _run(conn, query, {"thread": thread_id})


def with_ids(conn: Connection, ids: Collection[str]) -> list[Origin]:
    """In any tenant and thread."""
    query = _SELECT.limit(_MOST)
    return [
        row for some in batches(ids) for row in _run(conn, query.where(_c.message_id.in_(some)))
    ]


def with_digests(space: StoredSpace, digests: Collection[int]) -> list[Origin]:
    query = _SELECT.where(_c.space_id == space.id)
    found = (_run(space.conn, query.where(_c.digest.in_(some))) for some in batches(digests))
    return [row for rows in found for row in rows]


def last_seq(space: StoredSpace, thread_id: str) -> int:
    return int(space.conn.scalar(_LAST, {"space": space.id, "thread": thread_id}) or 0)


def add(conn: Connection, new: Sequence[Origin]) -> None:
    insert_new(conn, sightings, [row._asdict() for row in new])


def remove(conn: Connection, rows: Sequence[Origin]) -> None:
    this = (_c.space_id == bindparam("space"), _THREAD, _c.seq == bindparam("number"))
    if places := [{"space": r.space_id, "thread": r.thread_id, "number": r.seq} for r in rows]:
        send(conn, delete(sightings).where(*this), places)


def _run(conn: Connection, query: Any, values: Any = None) -> list[Origin]:
    return list(map(Origin._make, conn.execute(query, values).all()))
