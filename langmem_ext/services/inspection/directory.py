"""Which users and shared spaces there are, and what each amounts to."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from langmem_ext.errors import NotFoundError
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import CURRENT, to_json
from langmem_ext.services.inspection.shapes import View, card, matcher, paged, place, require
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, jobs, settings, spaces, surveys, usage
from langmem_ext.storage.database import Connection
from langmem_ext.support import inputs

_Name = tuple[str, bool]


def census(memory: Memory) -> list[View]:
    """Each space, with how many memories, episodes and records to review it has in all scopes."""
    core = core_of(memory)
    with core.db.read() as conn:
        return _counted(conn, _by_name(conn, core.tenant), core.clock())


def search(memory: Memory, query: str, page: int) -> View:
    """A page of the census. If the query is a record's or a prompt's id, `found` has its place."""
    core, matches = core_of(memory), matcher(query, stems=False)
    with core.db.read() as conn:
        every = _by_name(conn, core.tenant)
        named = sorted((n for n in every if matches(n[0])), key=lambda n: n[0] != query.strip())
        shown, where = paged(named, page)
        items = _counted(conn, {name: every[name] for name in shown}, core.clock())
    return where | {"items": items, "found": locate(memory, query.strip())}


def locate(memory: Memory, some_id: str) -> View | None:
    """The place of the record or the prompt that has this id."""
    core = core_of(memory)
    if not some_id or " " in some_id:
        return None
    with core.db.read() as conn:
        what, space_id = "record", surveys.holder(conn, core.tenant, inputs.name(some_id, "id"))
        if space_id is None and (traced := core.locate_trace(conn, some_id)):
            what, space_id = "prompt", traced[0].id
        space = spaces.by_id(conn, space_id) if space_id else None
    if space is None or space.key.tenant != core.tenant:
        return None
    with suppress(NotFoundError):
        if what == "record" or memory.trace(some_id):
            return place(space.key, space.shared) | {what: some_id}
    return None


def overview(space: Space) -> View:
    address = address_of(space)
    core, now = address.core, address.core.clock()
    with address.read_own() as own:
        conn, ids = require(own, address)[0].conn, [each.id for each in own]
        fields = settings.profile_fields(conn)
        held = {key: list[View]() for key in (() if address.shared else fields)}
        for each in own if held else ():
            for entry in entries.holding(each, fields, now):
                held[entry.key or ""].append(card(each, entry, now))
        family = [] if address.shared else spaces.of_user(conn, address.key)
        readable = [] if address.shared else spaces.readable_by(conn, address.key)
        members = spaces.members(own[0]) if address.shared else {}
        queued = [job for each in own for job in jobs.of_space(each)]
        return _counted(conn, {(address.name, address.shared): ids}, now)[0] | {
            "scopes": [each.key.scope for each in family if each.key.scope],
            "profile": list(held.items()),
            "reads": [each.name for each in readable if each.shared],
            "members": list(members.items()),
            "usage": to_json(usage.total(conn, core.tenant, ids, None)),
            "jobs_queued": len(queued),
            "jobs_failing": [job.error for job in queued if job.error],
        }


def _by_name(conn: Connection, tenant: str | None) -> dict[_Name, list[int]]:
    """The ids of each user's scopes."""
    found = defaultdict(list)
    for space_id, shared, key in surveys.names(conn, tenant):
        found[key.name, shared].append(space_id)
    return found


def _counted(conn: Connection, named: Mapping[_Name, Sequence[int]], now: datetime) -> list[View]:
    totals = {name: Counter[str]() for name in named}
    owner = {space_id: totals[name] for name, ids in named.items() for space_id in ids}
    for space_id, kind, status, count in surveys.counts(conn, owner, now):
        counts = owner[space_id]
        counts["episodes" if kind == "episode" else "memories"] += count * (status in CURRENT)
        counts["to_review"] += count * (status in ("quarantined", "disputed"))
    return [
        {"name": name, "shared": shared}
        | {what: counts[what] for what in ("memories", "episodes", "to_review")}
        for (name, shared), counts in totals.items()
    ]
