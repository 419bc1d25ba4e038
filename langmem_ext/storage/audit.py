"""The audit log. It holds ids and fixed phrases, never a user's text or name."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import insert, select

from langmem_ext.records import AuditEvent
from langmem_ext.storage import keys
from langmem_ext.storage.schema import audit, spaces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import send

_c = audit.c


def add(
    space: StoredSpace,
    at: datetime,
    actor: str,
    writer: int | None,
    events: Sequence[tuple[str, str | None, str]],
) -> None:
    """Log a transaction's (action, record id, reason) events."""
    shared = {"space_id": space.id, "version": space.version, "at": at}
    shared |= {"actor": actor, "writer": writer}
    rows = [
        shared | {"position": position, "action": action, "record_id": record_id, "reason": reason}
        for position, (action, record_id, reason) in enumerate(events)
    ]
    if rows:
        send(space.conn, insert(audit), rows)


def recent(space: StoredSpace, record_id: str | None, limit: int | None) -> list[AuditEvent]:
    query = (
        select(audit, spaces.c.name)
        .select_from(audit.outerjoin(spaces, spaces.c.id == _c.writer))
        .where(_c.space_id == space.id)
        .order_by(_c.version.desc(), _c.position.desc())
        .limit(limit)
    )
    if record_id is not None:
        query = query.where(_c.record_id == record_id)
    return [
        AuditEvent(
            at=row.at,
            actor=f"{row.actor} ({row.name.name})" if row.name else row.actor,
            action=row.action,
            record_id=row.record_id,
            reason=row.reason,
        )
        for row in space.conn.execute(query)
    ]


def edits(space: StoredSpace) -> list[tuple[str, str, int | None]]:
    """Oldest first: the record, the version that keeps its text from before, and who edited it."""
    kept = audit.alias()
    follows = (kept.c.space_id == _c.space_id) & (kept.c.version == _c.version)
    query = (
        select(_c.record_id, kept.c.record_id, _c.writer)
        .join_from(audit, kept, follows & (kept.c.position == _c.position + 1))
        .where(_c.space_id == space.id, _c.action == "edit")
    )
    return list(space.conn.execute(query.order_by(_c.version)).tuples())


def spaces_edited_by(user: StoredSpace) -> list[int]:
    tenants = select(spaces.c.id).where(
        spaces.c.shared, keys.in_tenant(spaces.c.name, user.key.tenant)
    )
    theirs = (_c.space_id.in_(tenants), _c.writer == user.id, _c.action == "edit")
    return list(user.conn.scalars(select(_c.space_id).where(*theirs).distinct()))
