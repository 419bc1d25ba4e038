"""Checkpointed threads: who they belong to, and deleting and copying them."""

import hashlib
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, delete, func, insert, literal, select, update

from langmem_ext.storage import keys, schema, settings
from langmem_ext.storage.keys import Key
from langmem_ext.storage.schema import checkpoints, deleted_threads, spaces, thread_users, threads
from langmem_ext.storage.statements import batches, insert_new, upsert

_CONTENT = (checkpoints, schema.writes, schema.blobs, schema.links)


@dataclass(frozen=True)
class StoredThread:
    """A transaction's view of one thread."""

    conn: Connection = field(repr=False)
    id: int
    key: Key
    epoch: int
    secret: bytes = field(repr=False)

    @property
    def name(self) -> str:
        return self.key.name


_BY_NAME = select(threads).where(threads.c.name == bindparam("name"))
_HELD = _BY_NAME.with_for_update()
_USERS = (
    select(spaces.c.name)
    .join(thread_users, thread_users.c.space_id == spaces.c.id)
    .where(thread_users.c.thread_id == bindparam("thread"))
)
_DELETED_AT = select(deleted_threads.c.last_checkpoint).where(
    deleted_threads.c.digest == bindparam("digest")
)


def find(conn: Connection, name: Key, *, hold: bool = False) -> StoredThread | None:
    """With `hold`, no one else can write to the thread until the transaction ends."""
    row = conn.execute(_HELD if hold else _BY_NAME, {"name": name}).first()
    return None if row is None else StoredThread(conn, *row)


def ensure(conn: Connection, name: Key, secret: bytes | None = None) -> StoredThread:
    while (found := find(conn, name, hold=True)) is None:
        row = {"name": name, "epoch": 0, "secret": secret or secrets.token_bytes(16)}
        insert_new(conn, threads, [row])
    return found


def of_tenant(conn: Connection, tenant: str | None) -> list[Key]:
    return list(conn.scalars(select(threads.c.name).where(keys.in_tenant(threads.c.name, tenant))))


def of_user(conn: Connection, space_id: int) -> list[Key]:
    theirs = select(thread_users.c.thread_id).where(thread_users.c.space_id == space_id)
    return list(conn.scalars(select(threads.c.name).where(threads.c.id.in_(theirs))))


def users(thread: StoredThread) -> list[str]:
    return [user.name for user in thread.conn.scalars(_USERS, {"thread": thread.id})]


def add_user(thread: StoredThread, space_id: int) -> None:
    insert_new(thread.conn, thread_users, [{"thread_id": thread.id, "space_id": space_id}])


def mark_freed(thread: StoredThread) -> None:
    this = update(threads).where(threads.c.id == thread.id)
    thread.conn.execute(this.values(epoch=threads.c.epoch + 1))


def remove(thread: StoredThread) -> int:
    """Delete a thread and return how many checkpoints it had.

    A tombstone with no name in it lets a run that is still going be told from a later one.
    """
    conn = thread.conn
    total, last = conn.execute(
        select(func.count(), func.max(checkpoints.c.id)).where(checkpoints.c.thread_id == thread.id)
    ).one()
    if last is not None:
        digest = _digest(settings.get(conn, "identity") or "", thread.key)
        upsert(conn, deleted_threads, [{"digest": digest, "last_checkpoint": last}])
    for table in (*_CONTENT, thread_users):
        conn.execute(delete(table).where(table.c.thread_id == thread.id))
    conn.execute(delete(threads).where(threads.c.id == thread.id))
    return int(total)


def deleted_at(conn: Connection, identity: str, name: Key) -> str | None:
    """The id of the newest checkpoint that a thread of this name had when it was last deleted."""
    last: str | None = conn.scalar(_DELETED_AT, {"digest": _digest(identity, name)})
    return last


def drop_tombstones(conn: Connection, identity: str, names: Collection[Key]) -> None:
    for digests in batches([_digest(identity, name) for name in names]):
        conn.execute(delete(deleted_threads).where(deleted_threads.c.digest.in_(digests)))


def copy(source: StoredThread, target: StoredThread) -> None:
    for table in (*_CONTENT, thread_users):
        rest = [column for column in table.columns if column.name != "thread_id"]
        rows = select(literal(target.id), *rest).where(table.c.thread_id == source.id)
        source.conn.execute(insert(table).from_select([table.c.thread_id, *rest], rows))


def _digest(identity: str, name: Key) -> bytes:
    data = (name.name if name.tenant is None else keys.stored(name)).encode(errors="surrogatepass")
    return hashlib.blake2b(data, key=identity.encode(), digest_size=16).digest()
