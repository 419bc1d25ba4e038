"""Queries on a space's records."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, fields, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from langmem_ext.records import (
    CURRENT,
    KINDS,
    MEMORY_KINDS,
    SOURCES,
    Amendment,
    Entry,
    Kind,
    Status,
)
from langmem_ext.storage import keys as stored_keys
from langmem_ext.storage import passages
from langmem_ext.storage.schema import WAITING, records, sightings
from langmem_ext.storage.schema import spaces as all_spaces
from langmem_ext.storage.sightings import STORED, seqs_of
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row, batches, send, upsert

_DAY, _FEW, _LATEST_REPLIES = 86_400, 20, 500
_c = records.c
_FIELDS = [f.name for f in fields(Entry) if f.name in _c]
_AMENDMENTS = "\0amendments"
"""The key under which the column of metadata holds them. A caller can neither set nor see it."""
_SELECT = sa.select(
    *(_c[name] for name in _FIELDS), passages.TRAITS_OF_RECORD.label("traits")
).where(_c.space_id == sa.bindparam("space"))
_BY_SEQ = _SELECT.where(_c.seq.in_(sa.bindparam("values", expanding=True)))
_SEEN = sightings.c.seq
_asked = records.alias("asked")


def _neighbour(nearest: Any, side: Any) -> Any:
    in_thread = (STORED, sightings.c.thread_id == _asked.c.thread_id, ~sightings.c.abandoned)
    seq = sa.select(nearest).where(*in_thread, side).correlate(_asked).scalar_subquery()
    named = _asked.c.seq.in_(sa.bindparam("values", expanding=True))
    pairs = sa.select(_asked.c.seq.label("of"), seq.label("seq"))
    found = pairs.where(_asked.c.space_id == sa.bindparam("space"), named).subquery()
    return _SELECT.add_columns(found.c.of).join_from(found, records, _c.seq == found.c.seq)


_BESIDE = {
    True: _neighbour(sa.func.min(_SEEN), _asked.c.seq < _SEEN),
    False: _neighbour(sa.func.max(_SEEN), _asked.c.seq > _SEEN),
}
_RECALLED = (
    sa.update(records)
    .where(_c.space_id == sa.bindparam("space"), _c.id.in_(sa.bindparam("ids", expanding=True)))
    .values(recalls=_c.recalls + 1)
)
_BY_ID = _SELECT.where(_c.id.in_(sa.bindparam("values", expanding=True)))
_IS_MEMORY = _c.kind.in_(MEMORY_KINDS)
_ANYWHERE = sa.select(*_SELECT.selected_columns, _c.space_id)
_PINNED = _ANYWHERE.where(
    _c.space_id.in_(sa.bindparam("ids", expanding=True)),
    _c.kind.in_(KINDS),  # Naming them brings in their index.
    _c.pinned == sa.true(),
)
_STANDING = sa.union_all(
    _PINNED,
    _ANYWHERE.where(
        _c.space_id.in_(sa.bindparam("own", expanding=True)),
        _c.kind == "task",
        _c.pinned == sa.false(),
        _c.due_at.between(sa.bindparam("first"), sa.bindparam("last")),
    ),
)
_IN_SLOT = _SELECT.where(_c.slot == sa.bindparam("slot"))


def save(space: StoredSpace, entries: Iterable[Entry]) -> None:
    rows = [
        {name: getattr(entry, name) for name in _FIELDS}
        | {"space_id": space.id, "changed": space.version, "metadata": _stored_metadata(entry)}
        for entry in entries
    ]
    upsert(space.conn, records, rows)


def _stored_metadata(entry: Entry) -> dict[str, Any]:
    """An amendment quotes its sentence, so it is never stored once those words are gone."""
    own = {key: value for key, value in entry.metadata.items() if key != _AMENDMENTS}
    amendments = [astuple(each) for each in entry.amendments if each.sentence in entry.text]
    return own | {_AMENDMENTS: amendments} if amendments else own


def discard(space: StoredSpace, episodes: Collection[Entry]) -> None:
    """Remove messages that were kept only for a job, and so mostly never indexed."""
    seqs = sorted(episode.seq for episode in episodes)
    _delete(space, seqs)
    passages.remove(space, [seq for seq, had in passages.of_records(space, seqs).items() if had])


def _delete(space: StoredSpace, seqs: Collection[int]) -> None:
    for batch in batches(seqs):
        space.conn.execute(sa.delete(records).where(_c.space_id == space.id, _c.seq.in_(batch)))


def remove(space: StoredSpace, entries: Collection[Entry]) -> None:
    seqs = [entry.seq for entry in entries]
    _delete(space, seqs)
    for ids in batches([entry.id for entry in entries if entry.kind != "episode"]):
        orphans = sa.update(records).where(_c.space_id == space.id, _c.superseded_by.in_(ids))
        space.conn.execute(orphans.values(superseded_by=None))
    passages.remove(space, seqs)
    if linked := {each.other for entry in entries for each in entry.amendments if each.other}:
        gone = {entry.id for entry in entries}
        save(space, (_without_links(other, gone) for other in by_ids(space, linked)))


def _without_links(entry: Entry, gone: Collection[str]) -> Entry:
    return replace(entry, amendments=tuple(a for a in entry.amendments if a.other not in gone))


def get(space: StoredSpace, record_id: str) -> Entry | None:
    return next(iter(by_ids(space, [record_id])), None)


def by_ids(space: StoredSpace, ids: Collection[str]) -> list[Entry]:
    return [entry for batch in batches(ids) for entry in _run(space, _BY_ID, values=batch)]


def by_seqs(space: StoredSpace, seqs: Collection[int]) -> list[Entry]:
    return [entry for batch in batches(seqs) for entry in _run(space, _BY_SEQ, values=batch)]


def seqs_by_id(space: StoredSpace, ids: Collection[str]) -> dict[str, int]:
    query = _BY_ID.with_only_columns(_c.id, _c.seq)
    found = (space.conn.execute(query, {"space": space.id, "values": b}) for b in batches(ids))
    return {record_id: seq for rows in found for record_id, seq in rows}


def in_slot(space: StoredSpace, slot: str) -> list[Entry]:
    return _run(space, _IN_SLOT, slot=slot)


def summary_slot(thread_id: str) -> str:
    return f"summary:{thread_id}"


def summary_of(space: StoredSpace, thread_id: str) -> Entry | None:
    """The thread's current one."""
    slot = summary_slot(thread_id)
    return next(iter(_run(space, _IN_SLOT.where(_c.status == "active"), slot=slot)), None)


def pinned(space: StoredSpace, now: datetime) -> list[Entry]:
    """The current pinned records, oldest first."""
    rows = space.conn.execute(_PINNED, {"ids": [space.id]}).all()
    found = (entry for *row, _ in rows if (entry := _entry(space, row)).is_current(now))
    return sorted(found, key=lambda entry: (entry.valid_from, entry.seq))


def pinned_or_due(
    spaces: Sequence[StoredSpace], now: datetime, first: datetime, last: datetime
) -> dict[int, list[Entry]]:
    """By space, oldest first: its pins and, unless it is shared, the tasks due in a period."""
    by_id, found = {s.id: s for s in spaces}, {s.id: list[Entry]() for s in spaces}
    for ids in batches(by_id):
        own = [space_id for space_id in ids if not by_id[space_id].shared]
        values = {"ids": ids, "own": own, "first": first, "last": last}
        for *row, space_id in spaces[0].conn.execute(_STANDING, values).all():
            if (entry := _entry(by_id[space_id], row)).is_current(now):
                found[space_id].append(entry)
    for listed in found.values():
        listed.sort(key=lambda entry: (entry.valid_from, entry.seq))
    return found


def holding(space: StoredSpace, keys: Collection[str], now: datetime) -> list[Entry]:
    """The current records with these keys."""
    slots = _c.slot.in_([f"key:{key}" for key in keys])
    return [e for e in _matching(space, slots, _c.status.in_(CURRENT)) if e.is_current(now)]


def learned_in(space: StoredSpace, thread_id: str) -> list[Entry]:
    return _matching(space, _IS_MEMORY, _c.thread_id == thread_id)


def of_thread(space: StoredSpace, thread_id: str) -> list[Entry]:
    return _matching(space, _c.thread_id == thread_id)


def aimed_at(space: StoredSpace, ids: Collection[str]) -> list[Entry]:
    """The pins that these messages lifted."""
    return [
        entry
        for batch in batches(ids)
        for entry in _matching(space, _IS_MEMORY, _c.verdict == "new", _c.target.in_(batch))
    ]


def disputed(space: StoredSpace) -> list[Entry]:
    return _matching(space, _IS_MEMORY, _c.status == "disputed")


def hidden(space: StoredSpace) -> list[Entry]:
    return [entry for entry in _matching(space, sa.text(WAITING), _c.withdrawn) if entry.is_hidden]


def repeating(space: StoredSpace, ids: Sequence[str]) -> list[Entry]:
    """The latest replies whose prompts held one of these records."""
    shown = sa.type_coerce(_c.shown, sa.Text)
    held = sa.or_(*(shown.contains(record_id, autoescape=True) for record_id in ids[:_FEW]))
    return _run(space, _SELECT.where(held).order_by(_c.seq.desc()).limit(_LATEST_REPLIES))


def same_text(space: StoredSpace, kind: Kind, text: str) -> list[Entry]:
    return _matching(space, _c.kind == kind, _c.text == text)


def derived_from(space: StoredSpace, episode_ids: Collection[str]) -> list[Entry]:
    wanted = set(episode_ids)
    query = sa.select(_c.seq, _c.derived_from).where(_c.space_id == space.id, _IS_MEMORY)
    if len(wanted) == 1 and (only := next(iter(wanted))).isalnum() and only.isascii():
        query = query.where(sa.type_coerce(_c.derived_from, sa.Text).contains(only))
    rows = space.conn.execute(query)
    return by_seqs(space, [seq for seq, sources in rows if wanted.intersection(sources)])


def shown_where(
    space: StoredSpace, ids: Collection[str], among: Collection[int] | None
) -> dict[int, set[str]]:
    """By each other space of its tenant, those of these records that its replies' prompts held."""
    tenants = sa.select(all_spaces.c.id).where(
        stored_keys.in_tenant(all_spaces.c.name, space.key.tenant)
    )
    text = sa.type_coerce(_c.shown, sa.Text)
    query = sa.select(_c.space_id, _c.shown).where(
        _c.space_id.in_(among or tenants), _c.space_id != space.id, text.is_not(None)
    )
    if len(ids) <= _FEW:
        query = query.where(sa.or_(sa.false(), *(text.contains(i, autoescape=True) for i in ids)))
    found: dict[int, set[str]] = {}
    for space_id, shown in space.conn.execute(query) if ids else ():
        if held := {record_id for record_id in shown if record_id in ids}:
            found.setdefault(space_id, set()).update(held)
    return found


def written_by(space: StoredSpace, writer: int) -> list[Entry]:
    return _matching(space, _c.writer == writer)


def episodes(space: StoredSpace, thread_id: str, first_seq: int, last_seq: int) -> list[Entry]:
    """A stretch of a thread's current episodes, in order."""
    seqs = sa.select(sightings.c.seq).where(
        sightings.c.space_id == space.id,
        sightings.c.thread_id == thread_id,
        sightings.c.seq.between(first_seq, last_seq),
    )
    return _matching(space, _c.seq.in_(seqs), _c.status != "superseded")


def episode_of(space: StoredSpace, thread_id: str | None, digest: int) -> Entry | None:
    """The latest episode of the message with this digest."""
    return next(iter(by_seqs(space, sorted(seqs_of(space, thread_id, [digest]))[-1:])), None)


def episodes_beside(space: StoredSpace, seqs: Collection[int], *, after: bool) -> dict[int, Entry]:
    """By the seq of each message, the current one just before or after it in its thread."""
    query, place = _BESIDE[after], {"space": space.id}
    rows = (
        row for some in batches(seqs) for row in space.conn.execute(query, place | {"values": some})
    )
    found = {row[-1]: _entry(space, row[:-1]) for row in rows}
    return {seq: entry for seq, entry in found.items() if entry.status == "active"}


def page(space: StoredSpace, after: int, limit: int = 1000) -> list[Entry]:
    """The next records in order of writing."""
    return _run(space, _SELECT.where(_c.seq > after).order_by(_c.seq).limit(limit))


def every(space: StoredSpace) -> Iterable[Entry]:
    after = 0
    while found := page(space, after):
        yield from found
        after = found[-1].seq


def listing(
    space: StoredSpace,
    now: datetime,
    kinds: Sequence[Kind],
    statuses: Sequence[Status] | None,
    limit: int | None = None,
    offset: int = 0,
    *,
    thread_id: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[Entry]:
    query = _SELECT.where(_c.kind.in_(kinds))
    query = query if thread_id is None else query.where(_c.thread_id == thread_id)
    query = query if since is None else query.where(_c.valid_from >= since)
    query = query if until is None else query.where(_c.valid_from < until)
    if statuses is not None:
        query = query.where(status_at(now).in_(statuses))
    query = query.order_by(_c.valid_from.desc(), _c.seq.desc()).limit(limit).offset(offset)
    return _run(space, query)


def threads(space: StoredSpace) -> Sequence[Row]:
    """(id, the time of its latest record) for each thread of which anything is kept."""
    query = sa.select(_c.thread_id, sa.func.max(_c.valid_from)).group_by(_c.thread_id)
    return space.conn.execute(query.where(_c.space_id == space.id, _c.thread_id.is_not(None))).all()


def metadata(space: StoredSpace) -> Sequence[Row]:
    """(seq, metadata) for each record that has any."""
    query = sa.select(_c.seq, _c.metadata).where(_c.space_id == space.id, _c.metadata.is_not(None))
    return space.conn.execute(query).all()


def count_recall(space: StoredSpace, ids: Collection[str]) -> None:
    for batch in batches(ids):
        send(space.conn, _RECALLED, {"space": space.id, "ids": batch})


def status_at(now: datetime) -> sa.ColumnElement[str]:
    """As `Entry.status_at`."""
    return sa.case(
        (_c.status.not_in(CURRENT), _c.status),
        (sa.and_(_c.kind != "episode", _c.valid_to <= now), "superseded"),
        (_c.expires_at <= now, "expired"),
        else_=_c.status,
    )


def _matching(
    space: StoredSpace, *conditions: sa.ColumnElement[bool] | sa.TextClause
) -> list[Entry]:
    # Sorted here: ORDER BY tempts SQLite to walk the whole space in key order.
    return sorted(_run(space, _SELECT.where(*conditions)), key=lambda entry: entry.seq)


def _run(space: StoredSpace, query: Any, **values: Any) -> list[Entry]:
    rows = space.conn.execute(query, {"space": space.id, **values}).all()
    return [_entry(space, row) for row in rows]


def _entry(space: StoredSpace, row: Sequence[Any]) -> Entry:
    entry = object.__new__(Entry)  # A frozen class's own __init__ is several times slower.
    columns = vars(entry)
    columns.update(zip(_FIELDS, row[:-1], strict=True), space=space.name, scope=space.key.scope)
    columns["traits"] = row[-1] or 0
    columns["triple"] = entry.triple or None
    # SQLite lets any column hold anything.
    if not -_DAY < (entry.utc_offset or 0) < _DAY:
        raise ValueError(f"record {entry.id!r} has an offset from UTC that is out of range")
    if bytes in map(type, row) or entry.kind not in KINDS or entry.source not in SOURCES:
        raise ValueError(f"record {entry.id!r} has a value of the wrong kind")
    stored = entry.metadata.pop(_AMENDMENTS, None)
    columns["amendments"] = tuple(Amendment(*each) for each in stored) if stored else ()
    return entry
