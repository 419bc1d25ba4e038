"""Deciding what a new statement changes. Everything here is pure: the caller does the storing.

Successive values of one thing share a slot. A slot's state follows from its members' times and
trust alone, so the order in which they arrive does not matter.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from langmem_ext.records import CURRENT, Entry
from langmem_ext.writing import trust

_SOURCES_KEPT = 50
_SKEW = timedelta(minutes=1)
"""Two machines' clocks may differ by this much without one's present being the other's future."""


def reconcile(new: Entry, known: Sequence[Entry]) -> list[Entry]:
    """Return the entries to write.

    `known` holds the target, the members of its slot and of the new entry's, and all disputes.
    """
    before = {entry.id: entry for entry in known}
    target = before.get(new.target or "")
    if target and new.verdict == "repeats":
        if new.valid_from < target.valid_to if target.valid_to else target.status in CURRENT:
            return _confirm(target, new)
        new = replace(new, verdict="changes")
    if new.status == "quarantined":
        return [new]

    world = before | {entry.id: entry for entry in _place(new, target, known)}
    slot = world[new.id].slot
    if target and _calls_off(new, target):
        off = {target.id, *([new.id] if new.verdict == "ends" else [])}
        world |= {e.id: e for e in _taken_out(off, world.values())}
    world |= {e.id: e for e in settle(e for e in world.values() if e.slot == slot)}
    world |= {e.id: e for e in calm(list(world.values()))}
    return [entry for entry in world.values() if entry != before.get(entry.id)]


def timeline(members: Iterable[Entry]) -> list[Entry]:
    """The members of a slot that have held it, in order."""
    taking_part = (
        e
        for e in members
        if e.status != "quarantined" and e.verdict not in ("version", "forget") and not e.withdrawn
    )
    return sorted(taking_part, key=lambda e: (moment(e), e.seq))


def history(members: Iterable[Entry]) -> list[Entry]:
    """Every member of a slot, oldest first, with each earlier wording before its record."""
    return sorted(members, key=lambda e: (moment(e), e.verdict != "version", e.seq))


def moment(entry: Entry) -> datetime:
    """Its place in a timeline. A change beats all that was said before, whatever date it names."""
    if entry.said_at and entry.verdict in ("changes", "ends", "refines"):
        return max(entry.valid_from, entry.said_at)
    return entry.valid_from


def without(ids: Collection[str], members: Sequence[Entry]) -> list[Entry]:
    """The members of a slot that change when these are withdrawn."""
    world = {entry.id: entry for entry in (*members, *_taken_out(ids, members))}
    if members[0].kind not in ("episode", "summary"):
        world |= {entry.id: entry for entry in settle(world.values())}
    return [world[entry.id] for entry in members if world[entry.id] != entry]


def settle(members: Iterable[Entry]) -> list[Entry]:
    """Each member of a slot holds until the next one that is trusted at least as much."""
    settled = []
    holder = None
    for entry in timeline(members):
        if entry.verdict == "ends":
            entry = replace(entry, status="expired", valid_to=entry.valid_from)
        if holder is None:
            holder = entry
        elif not trust.may_replace(entry, holder) and not _lapsed(holder, entry):
            settled.append(replace(entry, status="quarantined", valid_to=None, superseded_by=None))
        else:
            settled.append(retire(holder, entry))
            holder = entry
    return [*settled, holder] if holder else settled


def retire(old: Entry, successor: Entry) -> Entry:
    """If the successor is still to come, `old` stays current until its `valid_to`."""
    end = max(old.valid_from, min(old.valid_to or successor.valid_from, successor.valid_from))
    waits = old.status in CURRENT and old.kind != "episode" and end > _said(successor) + _SKEW
    status = old.status if waits and successor.valid_from > old.valid_from else "superseded"
    return replace(old, status=status, valid_to=end, superseded_by=successor.id)


def rivals(entry: Entry, others: Iterable[Entry]) -> list[Entry]:
    """The other sides of its dispute. Two records that dispute a third are at odds as well."""

    def ends(side: Entry) -> set[str | None]:
        return {side.id, side.target if side.verdict == "conflicts" else side.id}

    disputed = [other for other in others if other.status == "disputed" and other.id != entry.id]
    reached, size = ends(entry), 0
    while size < len(reached):
        size = len(reached)
        reached = reached.union(*(ends(other) for other in disputed if ends(other) & reached))
    return [other for other in disputed if other.id in reached]


def decide(sides: Sequence[Entry], keep: str) -> list[Entry]:
    """End a dispute. The side that is kept takes over the others' pin, key and trust."""
    calmed = [
        replace(side, status="active", verdict="new", target=None)
        if side.verdict == "conflicts"
        else replace(side, status="active")
        for side in sides
    ]
    if (winner := next((side for side in calmed if side.id == keep), None)) is None:
        return calmed
    losers = [side for side in calmed if side.id != keep]
    if pins := [side for side in sides if side.pinned]:
        winner = replace(winner, pinned=True, auto_pinned=all(pin.auto_pinned for pin in pins))
    winner = replace(winner, trust=trust.vouched_for(winner, losers))
    if not winner.key and (keyed := next((side for side in losers if side.key), None)):
        since = moment(keyed) + keyed.valid_from.resolution * (keyed.seq > winner.seq)
        winner = replace(
            winner, key=keyed.key, slot=keyed.slot, valid_from=max(winner.valid_from, since)
        )
    return [winner, *(retire(loser, winner) for loser in losers)]


def calm(entries: Sequence[Entry]) -> list[Entry]:
    """A dispute is over once its other side is gone."""
    disputed = [entry for entry in entries if entry.status == "disputed"]
    return [replace(entry, status="active") for entry in disputed if not rivals(entry, disputed)]


def outdating(episode: Entry, derived: Sequence[Entry]) -> list[Entry]:
    """The things that an episode said which no longer hold."""
    mine = [e for e in derived if episode.id in e.derived_from and trust.may_replace(e, episode)]
    texts = {entry.id: entry.text for entry in mine}
    versions = sorted((e for e in mine if e.verdict == "version"), key=lambda e: -e.seq)
    as_said = {version.superseded_by: version.text for version in versions}
    edited = {i for i, text in as_said.items() if texts.get(i or "") != text}
    return [
        entry
        for entry in mine
        if entry.valid_to
        and entry.kind != "summary"
        and entry.verdict != "ends"
        # A fuller version of the same statement outdates nothing, but an edit that stands does.
        and (
            entry.superseded_by in edited
            if entry.verdict == "version"
            else entry.superseded_by not in texts
        )
    ]


def outdate(episode: Entry, derived: Sequence[Entry]) -> Entry:
    """Date an episode's `valid_to` by the first thing it said that no longer holds."""
    ends = [entry.valid_to for entry in outdating(episode, derived) if entry.valid_to]
    return replace(episode, valid_to=min(ends, default=None))


def _said(entry: Entry) -> datetime:
    return entry.said_at or entry.recorded_at


def _calls_off(new: Entry, target: Entry) -> bool:
    """Whether it changes or ends a plan that had yet to come true."""
    planned = _said(target) <= _said(new) < target.valid_from - _SKEW
    return planned and new.verdict in ("changes", "ends") and trust.may_replace(new, target)


def _taken_out(ids: Collection[str], members: Iterable[Entry]) -> Iterator[Entry]:
    for e in members:
        if e.id in ids:
            yield replace(
                e, withdrawn=True, status="superseded", valid_to=e.valid_from, superseded_by=None
            )
        elif e.superseded_by in ids and e.verdict != "version" and e.kind != "episode":
            yield replace(e, status="active", valid_to=None, superseded_by=None)


def _lapsed(holder: Entry, entry: Entry) -> bool:
    return holder.expires_at is not None and holder.expires_at <= entry.valid_from


def _confirm(target: Entry, new: Entry) -> list[Entry]:
    if not trust.confirms(new, target):
        return []
    sources = tuple(dict.fromkeys(target.derived_from + new.derived_from))
    if new.derived_from and sources == target.derived_from:
        return []
    return [
        replace(
            target,
            derived_from=sources[:1] + sources[1:][-_SOURCES_KEPT:],
            quotes=tuple(dict.fromkeys(target.quotes + new.quotes)),
            confidence=(1 + target.confidence) / 2,
            trust=new.trust,
            pinned=target.pinned or new.pinned,
            auto_pinned=(target.auto_pinned or new.auto_pinned)
            and not any(e.pinned and not e.auto_pinned for e in (target, new)),
        )
    ]


def _place(new: Entry, target: Entry | None, known: Sequence[Entry]) -> list[Entry]:
    """Put the new entry in its slot, along with any others that must move."""
    if target is None or new.verdict == "new":
        return [new]
    if new.verdict == "conflicts":
        new = replace(new, slot=new.id, key=None)
        if target.status not in CURRENT:
            return [new]
        if not trust.may_replace(new, target):
            return [replace(new, status="quarantined")]
        return [replace(new, status="disputed"), replace(target, status="disputed")]

    if new.kind == target.kind == "task":
        new = replace(new, due_at=new.due_at or target.due_at)
    if target.pinned and not new.pinned and new.verdict != "ends" and new.trust > trust.TOOL:
        new = replace(new, pinned=True, auto_pinned=target.auto_pinned)
    if new.verdict == "refines":
        new = replace(
            new,
            valid_from=target.valid_from,
            said_at=moment(target) if target.valid_from <= _said(target) else _said(target),
            expires_at=new.expires_at or target.expires_at,
            derived_from=tuple(dict.fromkeys(new.derived_from + target.derived_from)),
            quotes=tuple(dict.fromkeys(new.quotes + target.quotes)),
        )
    if new.key and not target.key and trust.may_replace(new, target):
        return [new, *(replace(e, slot=new.slot) for e in known if e.slot == target.slot)]
    return [replace(new, slot=target.slot, key=target.key)]
