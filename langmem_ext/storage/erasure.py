"""Deleting every row that belongs to a user or a shared space."""

import secrets
from collections import Counter

from sqlalchemy import Connection, delete, select, update

from langmem_ext.storage import entries, schema, settings, spaces, threads
from langmem_ext.storage.spaces import StoredSpace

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
COUNTED = (*_OWNED, "shared_records", "threads", "checkpoints", "store_items")


def shared_spaces_written(conn: Connection, user: StoredSpace) -> list[int]:
    written = select(schema.records.c.space_id).where(schema.records.c.writer == user.id)
    return sorted(conn.scalars(written.distinct()))


def erase_space(space: StoredSpace) -> Counter[str]:
    """Delete a space, which the caller has locked."""
    counts: Counter[str] = Counter()
    if not space.shared:
        counts += _erase_elsewhere(space)
    for what, table in _OWNED.items():
        counts[what] += space.conn.execute(
            delete(table).where(table.c.space_id == space.id)
        ).rowcount
    space.conn.execute(delete(schema.withheld).where(schema.withheld.c.space_id == space.id))
    space.conn.execute(delete(schema.spaces).where(schema.spaces.c.id == space.id))
    settings.put(space.conn, "erasures", secrets.token_hex(8))
    return counts


def _erase_elsewhere(user: StoredSpace) -> Counter[str]:
    conn = user.conn
    counts: Counter[str] = Counter()
    for space_id in shared_spaces_written(conn, user):
        shared = spaces.lock(conn, space_id)
        theirs = entries.written_by(shared, user.id)
        entries.remove(shared, theirs)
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
    for name in sorted(owned.union(conn.scalars(spoke_in.distinct()))):
        thread = threads.find(conn, name, hold=True)
        if thread and (name in owned or not threads.users(thread)):
            counts["threads"] += 1
            counts["checkpoints"] += threads.remove(thread)
    return counts
