"""Queries on a space's records."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Text,
    and_,
    bindparam,
    case,
    delete,
    func,
    or_,
    select,
    type_coerce,
    update,
)

from langmem_ext.records import CURRENT, KINDS, MEMORY_KINDS, SOURCES, Entry, Kind, Status
from langmem_ext.storage import passages
from langmem_ext.storage.columns import micros
from langmem_ext.storage.schema import records, sightings
from langmem_ext.storage.sightings import seqs_of
from langmem_ext.storage.spaces import Tx
from langmem_ext.storage.statements import Row, batches, upsert

_c = records.c
_FIELDS = [f.name for f in fields(Entry) if f.name != "space"]
_SELECT = select(*(_c[name] for name in _FIELDS)).where(_c.space_id == bindparam("space"))
_BY_SEQ = _SELECT.where(_c.seq.in_(bindparam("values", expanding=True)))
_BY_ID = _SELECT.where(_c.id.in_(bindparam("values", expanding=True)))
_IS_MEMORY = _c.kind.in_(MEMORY_KINDS)
_PINNED = _SELECT.where(_c.kind.in_([*MEMORY_KINDS, "episode"]), _c.pinned == True)  # noqa: E712
_IN_SLOT = _SELECT.where(_c.slot == bindparam("slot"))


def save(tx: Tx, entries: Iterable[Entry]) -> None:
    rows = [
        {name: getattr(entry, name) for name in _FIELDS}
        | {"space_id": tx.id, "changed": tx.version}
        for entry in entries
    ]
    upsert(tx.conn, records, rows)


def remove(tx: Tx, entries: Collection[Entry]) -> None:
    seqs = [entry.seq for entry in entries]
    for batch in batches(seqs):
        tx.conn.execute(delete(records).where(_c.space_id == tx.id, _c.seq.in_(batch)))
    for ids in batches([entry.id for entry in entries if entry.kind != "episode"]):
        orphans = update(records).where(_c.space_id == tx.id, _c.superseded_by.in_(ids))
        tx.conn.execute(orphans.values(superseded_by=None))
    passages.remove(tx, seqs)


def get(tx: Tx, record_id: str) -> Entry | None:
    return next(iter(by_ids(tx, [record_id])), None)


def by_ids(tx: Tx, ids: Collection[str]) -> list[Entry]:
    return [entry for batch in batches(ids) for entry in _run(tx, _BY_ID, values=batch)]


def by_seqs(tx: Tx, seqs: Collection[int]) -> list[Entry]:
    return [entry for batch in batches(seqs) for entry in _run(tx, _BY_SEQ, values=batch)]


def in_slot(tx: Tx, slot: str) -> list[Entry]:
    return _run(tx, _IN_SLOT, slot=slot)


def current_in_slot(tx: Tx, slot: str) -> Entry | None:
    return next(iter(_run(tx, _IN_SLOT.where(_c.status == "active"), slot=slot)), None)


def pinned(tx: Tx, now: datetime) -> list[Entry]:
    """The current pinned records, oldest first."""
    found = (entry for entry in _run(tx, _PINNED) if entry.is_current(now))
    return sorted(found, key=lambda entry: (entry.valid_from, entry.seq))


def disputed(tx: Tx) -> list[Entry]:
    return _matching(tx, _IS_MEMORY, _c.status == "disputed")


def same_text(tx: Tx, kind: Kind, text: str) -> list[Entry]:
    return _matching(tx, _c.kind == kind, _c.text == text)


def derived_from(tx: Tx, episode_ids: Collection[str]) -> list[Entry]:
    wanted = set(episode_ids)
    rows = tx.conn.execute(select(_c.seq, _c.derived_from).where(_c.space_id == tx.id, _IS_MEMORY))
    return by_seqs(tx, [seq for seq, sources in rows if wanted.intersection(sources)])


def spaces_shown(tx: Tx, ids: Collection[str]) -> list[int]:
    """The other spaces in which a reply's prompt held one of these records."""
    found: set[int] = set()
    for batch in batches(ids, 100):
        held = or_(*(type_coerce(_c.shown, Text).contains(i, autoescape=True) for i in batch))
        found.update(tx.conn.scalars(select(_c.space_id).where(held).distinct()))
    return sorted(found - {tx.id})


def written_by(tx: Tx, writer: int) -> list[Entry]:
    return _matching(tx, _c.writer == writer)


def episodes(tx: Tx, thread_id: str, first_seq: int, last_seq: int) -> list[Entry]:
    """A stretch of a thread's current episodes, in order."""
    seqs = select(sightings.c.seq).where(
        sightings.c.space_id == tx.id,
        sightings.c.thread_id == thread_id,
        sightings.c.seq.between(first_seq, last_seq),
    )
    return _matching(tx, _c.seq.in_(seqs), _c.status != "superseded")


def episode_of(tx: Tx, thread_id: str | None, digest: int) -> Entry | None:
    """The latest episode of the message with this digest."""
    return next(iter(by_seqs(tx, sorted(seqs_of(tx, thread_id, [digest]))[-1:])), None)


def last_thread(tx: Tx, other_than: str | None, before: datetime, limit: int) -> list[Entry]:
    """The closing words of the thread that was spoken in last."""
    latest = (
        select(sightings.c.thread_id, sightings.c.seq)
        .where(sightings.c.space_id == tx.id, sightings.c.at <= micros(before))
        .where(sightings.c.thread_id.is_distinct_from(other_than))
        .order_by(sightings.c.at.desc(), sightings.c.seq.desc())
    )
    if (last := tx.conn.execute(latest.limit(1)).first()) is None:
        return []
    rows = tx.conn.execute(latest.where(sightings.c.thread_id == last.thread_id).limit(4 * limit))
    found = sorted(by_seqs(tx, [row.seq for row in rows]), key=lambda entry: entry.seq)
    return [e for e in found if e.status == "active" and e.source != "tool"][-limit:]


def page(tx: Tx, after: int, limit: int = 1000) -> list[Entry]:
    """The next records in order of writing."""
    return _run(tx, _SELECT.where(_c.seq > after).order_by(_c.seq).limit(limit))


def every(tx: Tx) -> Iterable[Entry]:
    after = 0
    while found := page(tx, after):
        yield from found
        after = found[-1].seq


def listing(
    tx: Tx,
    now: datetime,
    kinds: Sequence[Kind],
    statuses: Sequence[Status] | None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Entry]:
    query = _SELECT.where(_c.kind.in_(kinds))
    if statuses is not None:
        query = query.where(_status(now).in_(statuses))
    query = query.order_by(_c.valid_from.desc(), _c.seq.desc()).limit(limit).offset(offset)
    return _run(tx, query)


def census(tx: Tx, now: datetime) -> list[tuple[Kind, Status, int]]:
    rows = select(_c.kind, _status(now).label("status")).where(_c.space_id == tx.id).subquery()
    query = select(rows.c.kind, rows.c.status, func.count()).group_by(rows.c.kind, rows.c.status)
    return [(kind, status, count) for kind, status, count in tx.conn.execute(query)]


def metadata(tx: Tx) -> Sequence[Row]:
    """(seq, metadata) for each record that has any."""
    query = select(_c.seq, _c.metadata).where(_c.space_id == tx.id, _c.metadata.is_not(None))
    return tx.conn.execute(query).all()


def count_recall(tx: Tx, ids: Collection[str]) -> None:
    for batch in batches(ids):
        used = update(records).where(_c.space_id == tx.id, _c.id.in_(batch))
        tx.conn.execute(used.values(recalls=_c.recalls + 1))


def _status(now: datetime) -> ColumnElement[str]:
    """A record expires on time, whether or not upkeep has run."""
    return case((and_(_c.status.in_(CURRENT), _c.expires_at <= now), "expired"), else_=_c.status)


def _matching(tx: Tx, *conditions: ColumnElement[bool]) -> list[Entry]:
    # Sorted here: ORDER BY tempts SQLite to walk the whole space in key order.
    return sorted(_run(tx, _SELECT.where(*conditions)), key=lambda entry: entry.seq)


def _run(tx: Tx, query: Any, **values: Any) -> list[Entry]:
    found = []
    for row in tx.conn.execute(query, {"space": tx.id, **values}):
        columns = dict(zip(_FIELDS, row, strict=True))
        columns["triple"] = columns["triple"] or None
        entry = Entry(space=tx.name, **columns)
        # SQLite lets any column hold anything.
        if bytes in map(type, row) or entry.kind not in KINDS or entry.source not in SOURCES:
            raise ValueError(f"record {entry.id!r} has a value of the wrong kind")
        found.append(entry)
    return found
