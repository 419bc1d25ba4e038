"""Queries that look over many spaces, or over all of one, for an operator."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from langmem_ext.records import CURRENT, Kind, Status
from langmem_ext.storage import keys
from langmem_ext.storage.entries import status_at
from langmem_ext.storage.passages import NUMBER_BITS
from langmem_ext.storage.schema import WAITING, passages, records, spaces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row, batches

_c, _s = records.c, spaces.c
_IS_MESSAGE = (_c.kind == "episode") & (_c.verdict != "version")


def names(conn: sa.Connection, tenant: str | None) -> Sequence[Row]:
    """(id, shared, name) of each of a tenant's spaces or, with None, of everyone's."""
    query = sa.select(_s.id, _s.shared, _s.name).where(_under(tenant))
    return conn.execute(query.order_by(_s.shared, _s.name)).all()


def counts(conn: sa.Connection, space_ids: Collection[int], now: datetime) -> list[Row]:
    """(space id, kind, status, how many)."""
    found: list[Row] = []
    for batch in batches(space_ids):
        each = sa.select(_c.space_id, _c.kind, status_at(now).label("status"))
        rows = each.where(_c.space_id.in_(batch)).subquery()
        found += conn.execute(sa.select(*rows.c, sa.func.count()).group_by(*rows.c))
    return found


def waiting(conn: sa.Connection, now: datetime) -> Sequence[Row]:
    """Every tenant's quarantined and disputed records, oldest first, with their spaces' names."""
    columns = (_c.space_id, _c.seq, _c.id, _c.status, _c.verdict, _c.target, _c.recorded_at)
    query = sa.select(*columns, _s.name, _s.shared).join(spaces, _s.id == _c.space_id)
    rows = conn.execute(query.where(sa.text(WAITING), status_at(now) == _c.status))
    # Sorted here: ORDER BY tempts SQLite to walk every record.
    return sorted(rows, key=lambda row: (row.recorded_at, row.space_id, row.seq))


def holders(conn: sa.Connection, tenant: str | None, record_id: str) -> list[int]:
    """The ids of the spaces that have this record: a tenant's or, with None, anyone's."""
    has = sa.exists().where(_c.space_id == _s.id, _c.id == record_id)
    return list(conn.scalars(sa.select(_s.id).where(_under(tenant), has)))


def wordings(
    space: StoredSpace,
    now: datetime,
    kinds: Sequence[Kind],
    statuses: Sequence[Status] | None,
    *,
    with_text: bool,
) -> Sequence[Row]:
    """(seq, id, valid_from) of each such record and, `with_text`, what it can be found by."""
    query = sa.select(_c.seq, _c.id, _c.valid_from)
    if with_text:
        query = query.add_columns(_c.text, _c.quote, _c.key, _c.thread_id)
    query = query.where(_c.space_id == space.id, _c.kind.in_(kinds))
    return space.conn.execute(
        query if statuses is None else query.where(status_at(now).in_(statuses))
    ).all()


def threads(space: StoredSpace) -> Sequence[Row]:
    """Each thread's id, how many messages it has, the seq of its first and the time of its last."""
    query = sa.select(
        _c.thread_id,
        sa.func.count().label("messages"),
        sa.func.coalesce(
            sa.func.min(sa.case((_c.source == "user", _c.seq))), sa.func.min(_c.seq)
        ).label("first"),
        sa.func.max(_c.valid_from).label("last_at"),
    )
    query = query.where(_c.space_id == space.id, _IS_MESSAGE, _c.thread_id.is_not(None))
    return space.conn.execute(query.group_by(_c.thread_id)).all()


def triples(space: StoredSpace, now: datetime) -> Sequence[Row]:
    """(id, triple) of the current records that have one, newest first."""
    query = sa.select(_c.id, _c.triple).where(_c.space_id == space.id, _c.triple.is_not(None))
    return space.conn.execute(
        query.where(status_at(now).in_(CURRENT)).order_by(_c.seq.desc())
    ).all()


def links(space: StoredSpace) -> list[tuple[tuple[int, int, int], bytes]]:
    """The seq, start and stop of each sentence that has links, with those as they are stored."""
    p = passages.c
    query = sa.select(p.id, p.start, p.stop, p.links).where(p.space_id == space.id)
    rows = space.conn.execute(query.where(p.links.is_not(None), p.labels.is_not(None)))
    return [((row.id >> NUMBER_BITS, row.start, row.stop), row.links) for row in rows]


def _under(tenant: str | None) -> sa.ColumnElement[bool]:
    return sa.true() if tenant is None else keys.in_tenant(_s.name, tenant)
