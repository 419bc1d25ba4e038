"""Queries on a thread's checkpoints, pending writes and their content."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, ScalarSelect, Table, bindparam, delete, exists, func, select

from langmem_ext.storage.keys import Key as Name
from langmem_ext.storage.keys import in_tenant, stored
from langmem_ext.storage.schema import blobs, checkpoints, links, settings, threads, writes
from langmem_ext.storage.statements import Row, batches, insert_new, send, upsert
from langmem_ext.storage.threads import StoredThread

Key = tuple[str, str]
"""A checkpoint's namespace and id."""
Link = tuple[bytes, bytes]
"""The digests of the list before a message, and of the message."""

_c, _w = checkpoints.c, writes.c
_NAMED = threads.c.name == bindparam("name")
_NS, _ID = bindparam("ns", type_=_c.ns.type), bindparam("id", type_=_c.id.type)
_others = checkpoints.alias("others")


def _latest_id(ns: object) -> ScalarSelect[str]:
    here = (_others.c.thread_id == threads.c.id, _others.c.ns == ns)
    return (
        select(_others.c.id)
        .where(*here)
        .order_by(_others.c.id.desc())
        .limit(1)
        .correlate(threads)
        .scalar_subquery()
    )


_ITS_WRITES = (_w.thread_id == threads.c.id, _w.ns == _NS)
_LOAD = (
    select(
        threads,
        *(_c.id.label("checkpoint"), _c.parent, _c.data),
        exists().where(*_ITS_WRITES, _w.checkpoint_id == _c.id).label("has_writes"),
        select(settings.c.value).where(settings.c.name == "erasures").label("erasures"),
    )
    .outerjoin_from(
        threads,
        checkpoints,
        (_c.thread_id == threads.c.id)
        & (_c.ns == _NS)
        & (_c.id == func.coalesce(_ID, _latest_id(_NS))),
    )
    .where(_NAMED)
)
_LOCK = select(threads.c.id).where(_NAMED).with_for_update()
_BEFORE_A_WRITE = (
    select(
        threads,
        _latest_id(""),
        select(_c.data)
        .where(_c.thread_id == threads.c.id, _c.ns == _NS, _c.id == _ID)
        .scalar_subquery(),
        select(_w.data)
        .where(*_ITS_WRITES, _w.checkpoint_id == _ID, _w.task_id == bindparam("task"))
        .scalar_subquery(),
    )
    .where(_NAMED)
    .with_for_update(of=threads)
)
_WRITES = select(_w.task_id, _w.data).where(
    _w.thread_id == bindparam("thread"),
    _w.ns == bindparam("ns"),
    _w.checkpoint_id == bindparam("id"),
)
_BLOBS = select(blobs.c.digest, blobs.c.data).where(
    blobs.c.thread_id == bindparam("thread"),
    blobs.c.digest.in_(bindparam("digests", expanding=True)),
)
_LINKS = select(links.c.digest, links.c.previous, links.c.blob).where(
    links.c.thread_id == bindparam("thread")
)
_head = _LINKS.where(links.c.digest == bindparam("head")).cte("chain", recursive=True)
_CHAIN = select(_head.union_all(_LINKS.where(links.c.digest == _head.c.previous)))


class Loaded(NamedTuple):
    thread: StoredThread
    id: str | None
    """None if the thread has no such checkpoint."""
    parent: str | None
    data: bytes
    has_writes: bool
    erasures: str
    """As `spaces.erasures`."""


class Held(NamedTuple):
    """A thread that is locked for a write, with what that write builds on."""

    thread: StoredThread
    latest_id: str | None = None
    """Of the outermost graph's checkpoints."""
    checkpoint: bytes | None = None
    writes: bytes | None = None


def load(conn: Connection, name: Name, ns: str, checkpoint_id: str | None) -> Loaded | None:
    """A thread and that checkpoint of it, or with no id the latest."""
    row = conn.execute(_LOAD, {"name": name, "ns": ns, "id": checkpoint_id or None}).first()
    return None if row is None else Loaded(StoredThread(conn, *row[:4]), *row[4:])


def hold(
    conn: Connection, name: Name, ns: str, checkpoint_id: str | None, task_id: str
) -> Held | None:
    if conn.dialect.name == "postgresql":
        send(conn, _LOCK, {"name": name})  # First, so that the query sees what it had waited for.
    values = {"name": name, "ns": ns, "id": checkpoint_id, "task": task_id}
    row = conn.execute(_BEFORE_A_WRITE, values).first()
    return None if row is None else Held(StoredThread(conn, *row[:4]), *row[4:])


def put(
    thread: StoredThread, key: Key, parent: str | None, run_id: str | None, data: bytes
) -> None:
    row = {"thread_id": thread.id, "ns": key[0], "id": key[1], "parent": parent}
    upsert(thread.conn, checkpoints, [row | {"run_id": run_id, "data": data}])


def keys(
    conn: Connection,
    tenant: str | None,
    thread: Name | None,
    ns: str | None,
    only: str | None,
    before: str | None,
    limit: int | None,
) -> Sequence[Row]:
    """(thread name, namespace, id) of the matching checkpoints, newest first."""
    query = select(threads.c.name, _c.ns, _c.id).join(threads, threads.c.id == _c.thread_id)
    query = query.where(in_tenant(threads.c.name, tenant))
    for column, value in ((threads.c.name, thread), (_c.ns, ns), (_c.id, only)):
        if value is not None:
            query = query.where(column == value)
    if before is not None:
        query = query.where(_c.id < before)
    return conn.execute(query.order_by(_c.id.desc()).limit(limit)).all()


def every(thread: StoredThread) -> Sequence[Row]:
    query = select(checkpoints).where(_c.thread_id == thread.id).order_by(_c.id)
    return thread.conn.execute(query).all()


def threads_of_runs(conn: Connection, run_ids: Collection[str]) -> list[Name]:
    query = select(threads.c.name).join(checkpoints, threads.c.id == _c.thread_id).distinct()
    found = (conn.scalars(query.where(_c.run_id.in_(batch))) for batch in batches(run_ids))
    return sorted({name for names in found for name in names}, key=stored)


def remove(thread: StoredThread, doomed: Collection[Key]) -> None:
    rows = [{"n": ns, "i": checkpoint_id} for ns, checkpoint_id in doomed]
    for table, id_column in ((checkpoints, _c.id), (writes, _w.checkpoint_id)):
        match = (table.c.ns == bindparam("n"), id_column == bindparam("i"))
        if rows:
            thread.conn.execute(delete(table).where(table.c.thread_id == thread.id, *match), rows)


def get_writes(thread: StoredThread, key: Key) -> dict[str, bytes]:
    rows = thread.conn.execute(_WRITES, {"thread": thread.id, "ns": key[0], "id": key[1]})
    return dict(rows.all())


def put_writes(thread: StoredThread, key: Key, task_id: str, data: bytes) -> None:
    row = {"thread_id": thread.id, "ns": key[0], "checkpoint_id": key[1], "task_id": task_id}
    upsert(thread.conn, writes, [row | {"data": data}])


def every_write(thread: StoredThread) -> Sequence[bytes]:
    return thread.conn.scalars(select(_w.data).where(_w.thread_id == thread.id)).all()


def get_blobs(thread: StoredThread, digests: Collection[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for batch in batches(digests):
        rows = thread.conn.execute(_BLOBS, {"thread": thread.id, "digests": batch})
        found.update(rows.all())
    return found


def get_chain(thread: StoredThread, head: bytes) -> dict[bytes, Link]:
    rows = thread.conn.execute(_CHAIN, {"thread": thread.id, "head": head})
    return {digest: (previous, blob) for digest, previous, blob in rows}


def every_link(thread: StoredThread) -> dict[bytes, Link]:
    rows = thread.conn.execute(_LINKS, {"thread": thread.id})
    return {digest: (previous, blob) for digest, previous, blob in rows}


def put_content(
    thread: StoredThread, new_blobs: Mapping[bytes, bytes], new_links: Mapping[bytes, Link]
) -> None:
    key = {"thread_id": thread.id}
    insert_new(thread.conn, blobs, [key | {"digest": d, "data": v} for d, v in new_blobs.items()])
    rows = [key | {"digest": d, "previous": p, "blob": b} for d, (p, b) in new_links.items()]
    insert_new(thread.conn, links, rows)


def keep_only(thread: StoredThread, live: Collection[bytes]) -> None:
    """Free the blobs and links whose digests are not in `live`."""
    table: Table
    for table in (blobs, links):
        mine = table.c.thread_id == thread.id
        dead = [d for d in thread.conn.scalars(select(table.c.digest).where(mine)) if d not in live]
        for batch in batches(dead):
            thread.conn.execute(delete(table).where(mine, table.c.digest.in_(batch)))
