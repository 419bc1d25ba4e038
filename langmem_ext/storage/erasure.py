"""Deleting every row that belongs to a user, a shared space or a tenant."""

import secrets
import time
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, delete, exists, or_, select, update

from langmem_ext.records import Receipt
from langmem_ext.storage import entries, items, keys, schema, settings, spaces, threads
from langmem_ext.storage.database import Database
from langmem_ext.storage.keys import Key
from langmem_ext.storage.passages import NUMBER_BITS
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.tenant_copy import staging

_OWNED = {
    "records": schema.records,
    "passages": schema.passages,
    "tombstones": schema.sightings,
    "jobs": schema.jobs,
    "traces": schema.traces,
    "tool_results": schema.tool_results,
    "audit_events": schema.audit,
    "grants": schema.grants,
}
_KEYED = (
    *(table.c.name for table in (schema.spaces, schema.threads, schema.collections)),
    schema.items.c.namespace,
)
_THINNED_AT_ONCE = 100
_COUNTED = (*_OWNED, "shared_records", "threads", "checkpoints", "store_items")


def shared_spaces_written(conn: Connection, user: StoredSpace) -> list[int]:
    written = select(schema.records.c.space_id).where(schema.records.c.writer == user.id)
    return sorted(conn.scalars(written.distinct()))


def erase(conn: Connection, key: Key, *, shared: bool) -> Receipt:
    """Delete a user with all their scopes, or one scope, or a shared space."""
    counts, left = Counter[str](), list[str]()
    if key.tenant is not None:
        staging.discard(conn, key.tenant)  # An unfinished copy may hold them too.
    named = spaces.find(conn, key, shared=shared)
    found = [named] if named else []
    if not shared and key.scope is None:
        # Items need no space, so a user can have only these.
        counts["store_items"], left = items.remove_user(conn, key)
        # Held first, so that no scope is added after they are listed.
        held = named and spaces.by_id(conn, named.id, hold=True)
        found = spaces.of_user(conn, key) if held else []
    for each in found:
        if space := spaces.by_id(conn, each.id, hold=True):
            counts += erase_space(space)
    if counts["store_items"]:
        announce(conn)
    return Receipt(counts={name: counts[name] for name in _COUNTED}, related=tuple(left))


def erase_space(space: StoredSpace) -> Counter[str]:
    """Delete a space, which the caller has locked."""
    counts: Counter[str] = Counter()
    if not space.shared:
        counts += _erase_elsewhere(space)
    for what, table in _OWNED.items():
        counts[what] += space.conn.execute(
            delete(table).where(table.c.space_id == space.id)
        ).rowcount
    for table in (schema.withheld, schema.usage, schema.removals, schema.tombstones):
        space.conn.execute(delete(table).where(table.c.space_id == space.id))
    space.conn.execute(delete(schema.spaces).where(schema.spaces.c.id == space.id))
    announce(space.conn)
    return counts


def erase_tenant(conn: Connection, tenant: str) -> Receipt:
    counts: Counter[str] = Counter()
    staging.erase(conn, tenant)
    for found in spaces.every(conn, tenant):
        if space := spaces.by_id(conn, found.id, hold=True):
            counts += erase_space(space)
            counts["shared_spaces" if space.shared else "users"] += space.key.scope is None
    for key in threads.of_tenant(conn, tenant):
        if thread := threads.find(conn, key, hold=True):
            counts.update(threads=1, checkpoints=threads.remove(thread))
    theirs = keys.in_tenant(schema.collections.c.name, tenant)
    ids = select(schema.collections.c.id).where(theirs)
    conn.execute(delete(schema.chunks).where(schema.chunks.c.collection_id.in_(ids)))
    sources = delete(schema.sources).where(schema.sources.c.collection_id.in_(ids))
    counts["documents"] = conn.execute(sources).rowcount
    conn.execute(delete(schema.collections).where(theirs))
    stored = delete(schema.items).where(keys.in_tenant(schema.items.c.namespace, tenant))
    counts["store_items"] = conn.execute(stored).rowcount
    announce(conn)
    names = ("users", "shared_spaces", "documents", *_COUNTED)
    return Receipt(counts={name: counts[name] for name in names})


def tenants(conn: Connection) -> list[str]:
    """Those that have anything stored."""
    found = (conn.scalars(select(c).where(keys.in_any_tenant(c)).distinct()) for c in _KEYED)
    return sorted({key.tenant for listed in found for key in listed})


def has_tenants(conn: Connection) -> bool:
    return bool(conn.scalar(select(or_(*(exists().where(keys.in_any_tenant(c)) for c in _KEYED)))))


def thin_out(db: Database, space_ids: Sequence[int]) -> Counter[str]:
    """Delete the bulk of these spaces in short transactions, with time for others between them."""
    counts: Counter[str] = Counter()
    records, passages = schema.records, schema.passages
    for space_id in space_ids if db.path else ():  # PostgreSQL's writers do not wait for it.
        first = select(records.c.seq).where(records.c.space_id == space_id).order_by(records.c.seq)
        while True:
            began = time.monotonic()
            with db.write() as conn:
                if (end := conn.scalar(first.offset(_THINNED_AT_ONCE).limit(1))) is None:
                    break
                for what, table, before in (
                    ("records", records, records.c.seq < end),
                    ("passages", passages, passages.c.id < end << NUMBER_BITS),
                ):
                    some = delete(table).where(table.c.space_id == space_id, before)
                    counts[what] += conn.execute(some).rowcount
            time.sleep(2 * (time.monotonic() - began))
    return counts


def announce(conn: Connection) -> None:
    """Have every process drop what it has cached of checkpoints and items."""
    settings.put(conn, "erasures", secrets.token_hex(8))
    settings.note_deletion(conn)


def _erase_elsewhere(user: StoredSpace) -> Counter[str]:
    conn = user.conn
    counts: Counter[str] = Counter()
    for space_id in shared_spaces_written(conn, user):
        shared = spaces.lock(conn, space_id)
        theirs = entries.written_by(shared, user.id)
        entries.remove(shared, theirs)
        shared.next_epoch()  # With no removals to follow, its indexes reload, and lose their name.
        counts["shared_records"] += len(theirs)
    for table in (schema.sightings, schema.jobs):
        conn.execute(delete(table).where(table.c.writer == user.id))
    conn.execute(update(schema.audit).where(schema.audit.c.writer == user.id).values(writer=None))
    counts["grants"] = conn.execute(
        delete(schema.grants).where(schema.grants.c.member == user.id)
    ).rowcount

    # A thread is theirs if a run on it named them, or if it has no owner and they spoke in it.
    owned = set(threads.of_user(conn, user.id))
    spoke_in = select(schema.sightings.c.thread_id).where(schema.sightings.c.space_id == user.id)
    spoken = (Key(user.key.tenant, name) for name in conn.scalars(spoke_in.distinct()))
    for key in sorted(owned.union(spoken), key=keys.stored):
        thread = threads.find(conn, key, hold=True)
        if thread and (key in owned or set(threads.users(thread)) <= {user.name}):
            counts["threads"] += 1
            counts["checkpoints"] += threads.remove(thread)
    return counts
