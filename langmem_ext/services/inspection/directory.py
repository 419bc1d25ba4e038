"""Which users and shared spaces there are, and what each amounts to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from langmem_ext.core import Core
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import CURRENT, Access, Usage
from langmem_ext.services.inspection import decisions, sentences
from langmem_ext.services.inspection.shapes import Card, Paging, card, matcher, paged, require
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, jobs, settings, spaces, surveys, traces, usage
from langmem_ext.storage.database import Connection
from langmem_ext.support import inputs

_TOPICS_TOKENS = 2_000


class _Name(NamedTuple):
    name: str
    shared: bool
    tenant: str | None


@dataclass(frozen=True, kw_only=True)
class Counted:
    """A user or a shared space, with how much it holds."""

    name: str
    shared: bool
    tenant: str | None
    memories: int
    episodes: int
    to_review: int


@dataclass(frozen=True, kw_only=True)
class Located:
    """The space of the record, or else the prompt, that has an id."""

    space: str
    shared: bool
    tenant: str | None
    record: str | None = None
    prompt: str | None = None


@dataclass(frozen=True, kw_only=True)
class Directory:
    """A page of users and shared spaces, and whatever has the query as its id."""

    paging: Paging
    items: list[Counted]
    located: list[Located]


@dataclass(frozen=True, kw_only=True)
class Overview(Counted):
    """A space as a whole."""

    cases: int
    scopes: list[str]
    profile: list[tuple[str, list[Card]]]
    reads: list[str]
    members: list[tuple[str | None, Access]]
    usage: Usage
    jobs_queued: int
    jobs_failing: list[str]


@dataclass(frozen=True, kw_only=True)
class Topic:
    """What holds now on one topic. Each card has only the words that are about it."""

    name: str | None
    lines: list[Card]


def census(memory: Memory) -> list[Counted]:
    """Count each space of one tenant, or of none, over all of its scopes."""
    core = core_of(memory)
    with core.db.read() as conn:
        own = {
            name: ids for name, ids in _by_name(conn, core).items() if name.tenant == core.tenant
        }
        return _counted(conn, own, core.clock())


def search(memory: Memory, query: str, page: int) -> Directory:
    """Find spaces by their name or their tenant's. Only a tenant's view stops at that tenant."""
    core, matches, exact = core_of(memory), matcher(query, stems=False), query.strip()
    with core.db.read() as conn:
        every = _by_name(conn, core)
        named = [name for name in every if matches(name.name, name.tenant)]
        shown, paging = paged(sorted(named, key=lambda name: name.name != exact), page)
        items = _counted(conn, {name: every[name] for name in shown}, core.clock())
        tenants = dict.fromkeys(name.tenant for name in every)
        located = list(_locate(conn, core, tenants, exact)) if exact and " " not in exact else []
    return Directory(paging=paging, items=items, located=located)


def overview(space: Space) -> Overview:
    """Describe a space. With no scope, that covers all of a user's."""
    address, cases = address_of(space), decisions.count(space)
    core, now = address.core, address.core.clock()
    with address.read_own() as own:
        conn, ids = require(own, address)[0].conn, [each.id for each in own]
        fields = settings.profile_fields(conn)
        held = {key: list[Card]() for key in (() if address.shared else fields)}
        for each in own if held else ():
            for entry in entries.holding(each, fields, now):
                held[entry.key or ""].append(card(each, entry, now))
        family = [] if address.shared else spaces.of_user(conn, address.key)
        readable = [] if address.shared else spaces.readable_by(conn, address.key)
        queued = [job for each in own for job in jobs.of_space(each)]
        (counted,) = _counted(conn, {_Name(address.name, address.shared, core.tenant): ids}, now)
        return Overview(
            **vars(counted),
            cases=cases,
            scopes=[each.key.scope for each in family if each.key.scope],
            profile=list(held.items()),
            reads=[each.name for each in readable if each.shared],
            members=list(spaces.members(own[0]).items()) if address.shared else [],
            usage=usage.total(conn, core.tenant, ids, None),
            jobs_queued=len(queued),
            jobs_failing=[job.error for job in queued if job.error],
        )


def topics(space: Space) -> list[Topic]:
    """Group what holds now about a user by topic, as `Space.overview` gives it."""
    address, lines = address_of(space), defaultdict(list)
    hits, now = space.overview(max_tokens=_TOPICS_TOKENS), address.core.clock()
    with address.read_all() as readable:
        ids = {hit.record.id for hit in hits}
        held = {e.id: (each, e) for each in readable for e in entries.by_ids(each, ids)}
        for hit in (hit for hit in hits if hit.record.id in held):
            holder, entry = held[hit.record.id]
            line = replace(card(holder, entry, now), text=hit.text)
            lines[hit.topic or sentences.likeliest_topic(holder, entry)].append(line)
    return [Topic(name=name, lines=found) for name, found in lines.items()]


def _locate(
    conn: Connection, core: Core, tenants: Iterable[str | None], some_id: str
) -> Iterator[Located]:
    """An import can give records of two spaces one id, so there may be several."""
    holders = surveys.holders(conn, core.tenant, inputs.name(some_id, "id"))
    for space in spaces.by_ids(conn, holders).values():
        yield Located(
            space=space.name, shared=space.shared, tenant=space.key.tenant, record=some_id
        )
    for tenant in tenants:
        own = core if tenant is None else core.of_tenant(tenant)
        if (traced := own.locate_trace(conn, some_id)) and traces.get(*traced):
            yield Located(space=traced[0].name, shared=False, tenant=tenant, prompt=some_id)


def _by_name(conn: Connection, core: Core) -> dict[_Name, list[int]]:
    """Gather the ids of each user's scopes."""
    found = defaultdict(list)
    for space_id, shared, key in surveys.names(conn, core.tenant):
        found[_Name(key.name, shared, key.tenant)].append(space_id)
    return found


def _counted(
    conn: Connection, named: Mapping[_Name, Sequence[int]], now: datetime
) -> list[Counted]:
    totals = {name: Counter(memories=0, episodes=0, to_review=0) for name in named}
    owner = {space_id: totals[name] for name, ids in named.items() for space_id in ids}
    for space_id, kind, status, count in surveys.counts(conn, owner, now):
        counts = owner[space_id]
        counts["episodes" if kind == "episode" else "memories"] += count * (status in CURRENT)
        counts["to_review"] += count * (status in ("quarantined", "disputed"))
    return [
        Counted(name=name, shared=shared, tenant=tenant, **counts)
        for (name, shared, tenant), counts in totals.items()
    ]
