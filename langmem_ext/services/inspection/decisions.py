"""What waits for a person, what each decision would do, and refusing one made on an old view."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from langmem_ext.core import Address, Core
from langmem_ext.errors import AccessError, InputError, NotFoundError, WriteError
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import CURRENT, Entry, to_json
from langmem_ext.services.inspection.shapes import View, card, paged
from langmem_ext.space import Space, address_of
from langmem_ext.storage import audit, entries, settings, spaces, surveys
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row
from langmem_ext.writing import corrections, reconcile, trust
from langmem_ext.writing.forget import forgetting
from langmem_ext.writing.writer import Change

_CASES, _EVENTS, _LISTED = 10, 20, 50


def counts(memory: Memory) -> Counter[str | None]:
    """How many cases wait in each tenant. A tenant's view knows of no other."""
    own = core_of(memory).tenant
    return Counter(
        row.name.tenant for row in _cases(core_of(memory)) if own in (None, row.name.tenant)
    )


def count(space: Space) -> int:
    address = address_of(space)
    return len(_cases_in(address.core, address.name, address.shared))


def queue(memory: Memory, name: str | None, shared: bool, page: int) -> View:
    """The cases of every space, or of the one that is named, oldest first."""
    core = core_of(memory)
    shown, where = paged(_cases_in(core, name, shared), page, _CASES)
    items = []
    for row in shown:
        address = Address(core=core, name=row.name.name, shared=row.shared, scope=row.name.scope)
        with suppress(NotFoundError):  # Someone has just decided it.
            items.append(record(Space(address), row.id))
    return where | {"items": items}


def record(space: Space, record_id: str) -> View:
    """One record with its past, and what may be done to it."""
    address, now = address_of(space), address_of(space).core.clock()
    with address.read_reachable() as readable:
        found = ((each, entries.get(each, record_id)) for each in readable)
        holder, entry = next(((each, e) for each, e in found if e), (None, None))
        if holder is None or entry is None:
            raise NotFoundError(f"There is no record {record_id!r}. It may have been forgotten.")
        about = entry.superseded_by if entry.is_hidden else entry.target
        slot, target = entries.in_slot(holder, entry.slot), entries.get(holder, about or "")
        rivals = reconcile.rivals(entry, entries.disputed(holder)) * (entry.status == "disputed")
        view = {
            "record": card(holder, entry, now, whole=True),
            "seen": _revision(holder, entry),
            "history": [card(holder, each, now) for each in reconcile.history(slot)],
            "audit": to_json(audit.recent(holder, entry.id, _EVENTS)),
            "sources": [
                card(holder, e, now) for e in entries.by_ids(holder, entry.derived_from[:5])
            ],
            "rivals": [card(holder, each, now) for each in rivals],
            "target": target and card(holder, target, now),
            "editable": entry.searchable and entry.status_at(now) in (*CURRENT, "quarantined"),
            "waits": _why_it_waits(holder, entry),
        }
    home = Address(
        core=address.core, name=holder.name, shared=holder.shared, scope=holder.key.scope
    )
    if entry.status == "quarantined" and entry.verdict != "forget":
        view["approving"] = _rehearsed(home, entry.id, corrections.approve)
    elif entry.status != "quarantined" and not entry.is_current(now):
        view["restoring"] = _rehearsed(home, entry.id, corrections.restore)
    return view


def as_seen(space: Space, record_id: str, seen: str) -> Space:
    """The same space, in which a change fails unless the record is as `record` last showed it."""

    def check(holder: StoredSpace) -> None:
        entry = entries.get(holder, record_id)
        if entry is None or _revision(holder, entry) != seen:
            raise WriteError(
                "Someone else has changed this since it was shown to you, so nothing was done. "
                "Look at it again."
            )

    return Space(replace(address_of(space), precondition=check))


def preview(space: Space, record_id: str) -> View:
    """What `forget` would take. Each record that would lose words has what is `left` of it."""
    address, now = address_of(space), address_of(space).core.clock()
    target = address.holder_of(record_id)
    plan, receipt = forgetting.foresee(address.core.writer, target, address.corrector, record_id)
    lists = {
        "removed": [entry.id for entry in plan.removed.values() if entry.verdict != "forget"],
        "redacted": list(plan.redacted),
        "related": plan.related,
    }
    view: View = {"counts": receipt.counts}
    with address.core.db.read() as conn:
        if (holder := spaces.by_id(conn, target.space_id)) is None:
            raise spaces.erased()
        for name, ids in lists.items():
            cards = [card(holder, entry, now) for entry in entries.by_ids(holder, ids[:_LISTED])]
            for each in cards if name == "redacted" else ():
                each["left"] = card(holder, plan.redacted[each["id"]], now)["text"]
            view[name] = {"items": cards, "total": len(ids)}
    return view


def _cases_in(core: Core, name: str | None, shared: bool) -> list[Row]:
    rows = (row for row in _cases(core) if row.name.tenant == core.tenant)
    return [row for row in rows if name is None or (row.name.name, row.shared) == (name, shared)]


def _cases(core: Core) -> list[Row]:
    """One row for each quarantined record, and one for each dispute."""
    with core.db.read() as conn:
        rows = surveys.waiting(conn, core.clock())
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
    shown = [(e.id, e.text, e.status, e.pinned, e.valid_to) for e in _bearing_on(holder, entry)]
    return hashlib.blake2b(ascii(shown).encode(), digest_size=8).hexdigest()


def _why_it_waits(holder: StoredSpace, entry: Entry) -> str | None:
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


def _rehearsed(home: Address, record_id: str, act: Callable[[Change, Entry], Entry]) -> View:
    """Make the change and undo it, to say what it does to each record, or why it would fail."""
    try:
        with home.correct(record_id) as change:
            change.discard()
            before = _bearing_on(change.space, entry := change.get(record_id))
            outcome = act(change, entry)
            effects = list(_effects(change, before, outcome))
            return {"becomes": outcome.status_at(change.now), "effects": effects}
    except (InputError, AccessError) as error:
        return {"refusal": str(error)}


def _effects(change: Change, before: Sequence[Entry], outcome: Entry) -> Iterator[View]:
    after = {e.id: e for e in entries.by_ids(change.space, [each.id for each in before])}
    for old in (each for each in before if each.id != outcome.id and each.is_current(change.now)):
        new = after[old.id]
        if new.status == "disputed" != old.status:
            effect = "disputes"
        elif (new.status, new.valid_to) != (old.status, old.valid_to):
            effect = "ends" if outcome.verdict == "ends" else "replaces"
        else:
            continue
        yield {"effect": effect, "record": card(change.space, old, change.now)}
