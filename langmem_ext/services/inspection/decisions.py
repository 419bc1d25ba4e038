"""What waits for a person, what each decision would do, and refusing one made on an old view."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from langmem_ext.core import Address, Core
from langmem_ext.errors import AccessError, InputError, NotFoundError, WriteError
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import CURRENT, AuditEvent, Entry, Status
from langmem_ext.services.inspection import sentences, wording
from langmem_ext.services.inspection.shapes import Card, card, holding
from langmem_ext.space import Space, address_of
from langmem_ext.storage import audit, entries, settings, spaces, surveys
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row
from langmem_ext.writing import corrections, reconcile, trust
from langmem_ext.writing.forget import forgetting
from langmem_ext.writing.writer import Change

Waits = Literal["hidden", "asks_to_forget", "proposed", "from_a_tool", "less_trusted", "held"]
CURSOR = r"^-?\d{1,20}\.\d{1,20}\.\d{1,20}$"
_CASES, _EVENTS, _LISTED = 10, 20, 50


@dataclass(frozen=True, kw_only=True)
class Effect:
    """What a decision would do to another record."""

    effect: Literal["replaces", "ends", "disputes"]
    record: Card


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    """The status that a decision would give its record and what else it would do, or why not."""

    becomes: Status | None = None
    effects: Sequence[Effect] = ()
    refusal: str | None = None


@dataclass(frozen=True, kw_only=True)
class Dossier:
    """One record with its past, and what may be done to it.

    A change that gives `seen` is refused if what this showed has changed.
    """

    record: Card
    seen: str
    history: list[Card]
    audit: list[AuditEvent]
    sources: list[Card]
    rivals: list[Card]
    target: Card | None
    hid: list[Card]
    """What this message denied, or asked to have forgotten."""
    withheld: list[str]
    editable: bool
    waits: Waits | None
    approving: Rehearsal | None = None
    restoring: Rehearsal | None = None


@dataclass(frozen=True, kw_only=True)
class Queue:
    """Some cases, with how many wait `before` them. `next` is the `after` of those that follow."""

    items: list[Dossier]
    before: int
    total: int
    next: str | None


@dataclass(frozen=True, kw_only=True)
class Taken(Card):
    """A record that forgetting touches. If it only loses words, this has what is `left`."""

    left: str | None


@dataclass(frozen=True, kw_only=True)
class Listed:
    """The first of `total` records."""

    items: list[Taken]
    total: int


@dataclass(frozen=True, kw_only=True)
class Preview:
    """What forgetting a record would remove and cut, and what only resembles it."""

    counts: dict[str, int]
    removed: Listed
    redacted: Listed
    related: Listed


def counts(memory: Memory) -> Counter[str | None]:
    """Count the cases that wait in each tenant. A tenant's view knows of no other."""
    return Counter(row.name.tenant for row in _cases(core_of(memory)))


def count(space: Space) -> int:
    return len(_cases_of(space))


def queue(within: Memory | Space, after: str | None) -> Queue:
    """List cases, oldest first. A page starts from a case, so that deciding one skips no other."""
    if isinstance(within, Space):
        core, rows = address_of(within).core, _cases_of(within)
    else:
        core, rows = core_of(within), _cases(core_of(within))
    passed = tuple(map(int, after.split("."))) if after else ()
    before = sum(_position(row) <= passed for row in rows)
    shown, items = rows[before : before + _CASES], []
    for row in shown:
        tenant, name, scope = row.name
        own = core if tenant is None else core.of_tenant(tenant)
        address = Address(core=own, name=name, shared=row.shared, scope=scope)
        with suppress(NotFoundError):  # Someone has just decided it.
            items.append(dossier(Space(address), row.id))
    last = ".".join(map(str, _position(shown[-1]))) if before + _CASES < len(rows) else None
    return Queue(items=items, before=before, total=len(rows), next=last)


def dossier(space: Space, record_id: str) -> Dossier:
    """Gather all that a decision about a record needs. Nothing that it bears on is cut short."""
    address, now = address_of(space), address_of(space).core.clock()
    with address.read_reachable() as readable:
        holder, entry = holding(readable, record_id)
        about = entry.superseded_by if entry.is_hidden else entry.target
        slot, target = entries.in_slot(holder, entry.slot), entries.get(holder, about or "")
        rivals = reconcile.rivals(entry, entries.disputed(holder)) * (entry.status == "disputed")
        hid = [each for each in entries.hidden(holder) if each.superseded_by == entry.id]
        found = Dossier(
            record=card(holder, entry, now, whole=True),
            seen=_revision(holder, entry),
            history=[card(holder, each, now) for each in reconcile.history(slot)],
            audit=audit.recent(holder, entry.id, _EVENTS),
            sources=[card(holder, e, now) for e in entries.by_ids(holder, entry.derived_from[:5])],
            rivals=[card(holder, each, now, whole=True) for each in rivals],
            target=card(holder, target, now, whole=True) if target else None,
            hid=[card(holder, each, now) for each in hid],
            withheld=sentences.withheld_in(holder, entry),
            editable=entry.searchable and entry.status_at(now) in (*CURRENT, "quarantined"),
            waits=_why_it_waits(holder, entry),
        )
    events = [replace(e, reason=wording.change(space, e.action, e.reason)) for e in found.audit]
    found = replace(found, audit=events)
    home = Address(
        core=address.core, name=holder.name, shared=holder.shared, scope=holder.key.scope
    )
    if entry.status == "quarantined" and entry.verdict != "forget":
        return replace(found, approving=_rehearsed(home, entry.id, corrections.approve))
    if entry.status != "quarantined" and not entry.is_current(now):
        return replace(found, restoring=_rehearsed(home, entry.id, corrections.restore))
    return found


def as_seen(space: Space, record_id: str, seen: str) -> Space:
    """The same space, in which a change fails unless the record is as its dossier last showed."""

    def check(holder: StoredSpace) -> None:
        entry = entries.get(holder, record_id)
        if entry is None or _revision(holder, entry) != seen:
            raise WriteError(
                "Someone else has changed this since it was shown to you, so nothing was done. "
                "Look at it again."
            )

    return Space(replace(address_of(space), precondition=check))


def preview(space: Space, record_id: str) -> Preview:
    """Work out what `forget` would take, and change nothing."""
    address, now = address_of(space), address_of(space).core.clock()
    target = address.holder_of(record_id)
    plan, receipt = forgetting.foresee(address.core.writer, target, address.corrector, record_id)
    left = {i: entry.text for i, entry in plan.redacted.items()}

    def listed(holder: StoredSpace, ids: Sequence[str]) -> Listed:
        cards = (card(holder, e, now, whole=True) for e in entries.by_ids(holder, ids[:_LISTED]))
        return Listed(items=[Taken(**vars(c), left=left.get(c.id)) for c in cards], total=len(ids))

    with address.core.db.read() as conn:
        if (holder := spaces.by_id(conn, target.space_id)) is None:
            raise spaces.erased()
        return Preview(
            counts=dict(receipt.counts),
            removed=listed(holder, [e.id for e in plan.removed.values() if e.verdict != "forget"]),
            redacted=listed(holder, list(plan.redacted)),
            related=listed(holder, plan.related),
        )


def _position(row: Row) -> tuple[int, int, int]:
    return micros(row.recorded_at), row.space_id, row.seq


def _cases_of(space: Space) -> list[Row]:
    address = address_of(space)
    own = address.key.unscoped, address.shared
    return [row for row in _cases(address.core) if (row.name.unscoped, row.shared) == own]


def _cases(core: Core) -> list[Row]:
    """One row for each quarantined record, and one for each dispute."""
    with core.db.read() as conn:
        rows = surveys.waiting(conn, core.clock())
    rows = [row for row in rows if core.tenant in (None, row.name.tenant)]
    disputed, covered, cases = defaultdict(list), set(), []
    for row in (row for row in rows if row.status == "disputed"):
        disputed[row.space_id].append(row)
    for row in (row for row in rows if (row.space_id, row.id) not in covered):
        cases.append(row)
        if row.status == "disputed":
            covered |= {(row.space_id, r.id) for r in reconcile.rivals(row, disputed[row.space_id])}
    return cases


def _bearing_on(holder: StoredSpace, entry: Entry) -> list[Entry]:
    """The records that a decision about this one may change."""
    target = entries.get(holder, entry.target or "")
    found = [
        e for slot in {entry.slot, (target or entry).slot} for e in entries.in_slot(holder, slot)
    ]
    if entry.status == "disputed":
        found += reconcile.rivals(entry, entries.disputed(holder))
    return sorted(found, key=lambda each: each.seq)


def _revision(holder: StoredSpace, entry: Entry) -> str:
    """A rival proposal or an earlier wording has no bearing on a decision, so it does not count."""
    shown = [
        (e.id, e.text, e.triple, e.status, e.pinned, e.valid_to)
        for e in _bearing_on(holder, entry)
        if e.id in (entry.id, entry.target)
        or (e.status != "quarantined" and e.verdict != "version")
    ]
    return hashlib.blake2b(ascii(shown).encode(), digest_size=8).hexdigest()


def _why_it_waits(holder: StoredSpace, entry: Entry) -> Waits | None:
    if entry.status != "quarantined":
        return None
    if entry.is_hidden:
        return "hidden"
    if entry.verdict == "forget":
        return "asks_to_forget"
    if entry.writer and spaces.access(holder, entry.writer) != "write":
        return "proposed"
    if trust.needs_approval(entry, settings.profile_fields(holder.conn)):
        return "from_a_tool"
    return "less_trusted" if len(_bearing_on(holder, entry)) > 1 else "held"


def _rehearsed(home: Address, record_id: str, act: Callable[[Change, Entry], Entry]) -> Rehearsal:
    """Make the change and undo it, to say what it does to each record, or why it would fail."""
    try:
        with home.correct(record_id) as change:
            change.discard()
            before = _bearing_on(change.space, entry := change.get(record_id))
            outcome = act(change, entry)
            effects = list(_effects(change, before, outcome))
            return Rehearsal(becomes=outcome.status_at(change.now), effects=effects)
    except (InputError, AccessError) as error:
        return Rehearsal(refusal=str(error))


def _effects(change: Change, before: Sequence[Entry], outcome: Entry) -> Iterator[Effect]:
    after = {e.id: e for e in entries.by_ids(change.space, [each.id for each in before])}
    for old in (each for each in before if each.id != outcome.id and each.is_current(change.now)):
        new, shown = after[old.id], card(change.space, old, change.now, whole=True)
        if new.status == "disputed" != old.status:
            yield Effect(effect="disputes", record=shown)
        elif (new.status, new.valid_to) != (old.status, old.valid_to):
            yield Effect(effect="ends" if outcome.verdict == "ends" else "replaces", record=shown)
