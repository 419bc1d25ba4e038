"""What an operator can do to one record. Its id stays, and its history shows what it was."""

from collections.abc import Sequence
from dataclasses import replace

from langmem_ext.errors import InputError
from langmem_ext.records import CURRENT, TRUST, Entry, Source
from langmem_ext.storage import entries
from langmem_ext.storage.passages import Passage
from langmem_ext.writing import reconcile
from langmem_ext.writing.forgetting import forget
from langmem_ext.writing.writer import Change, new_id


def edit(change: Change, entry: Entry, text: str, prepared: Sequence[Passage], by: Source) -> Entry:
    if entry.status not in (*CURRENT, "quarantined") or not entry.searchable:
        raise InputError(f"Record {entry.id} is {entry.status}. Restore it before editing it.")
    if entry.trust > TRUST[by]:
        raise InputError(f"Record {entry.id} was set by an operator, so only one can edit it.")
    if text == entry.text:
        return entry
    old = replace(_copy(change, entry), verdict="version", status="superseded", triple=None)
    old = replace(old, valid_to=change.now, superseded_by=entry.id)
    # The triple described the old text. An episode keeps its speaker.
    edited = replace(entry, text=text, triple=None, recorded_at=change.now)
    if entry.kind != "episode":
        edited = replace(edited, source=by, trust=TRUST[by], confidence=1.0, auto_pinned=False)
    change.rewrite(edited, prepared)
    change.log("edit", entry.id, "by request")
    change.update([old], "the text before an edit")
    return edited


def pin(change: Change, entry: Entry, pinned: bool) -> Entry:
    updated = replace(entry, pinned=pinned, auto_pinned=False)
    entries.save(change.tx, [updated])
    change.log("pin" if pinned else "unpin", entry.id, "by request")
    return updated


def approve(change: Change, entry: Entry) -> Entry:
    """Let a quarantined record have the effect that it was held back from."""
    if entry.status != "quarantined":
        raise InputError(
            f"Record {entry.id} is {entry.status}; only a quarantined one is approved."
        )
    change.log("approve", entry.id, "by request")
    target = entries.get(change.tx, entry.target) if entry.target else None
    if entry.verdict == "forget":
        forget(change, target or entry)
        return replace(entry, status="expired")
    others = [
        e for slot in {entry.slot, (target or entry).slot} for e in entries.in_slot(change.tx, slot)
    ]
    trust = max(TRUST["user"], *(other.trust for other in others))
    approved = replace(entry, status="active", trust=trust, auto_pinned=False)
    entries.save(change.tx, [approved])
    change.reconcile(approved)
    return change.get(entry.id)


def restore(change: Change, entry: Entry) -> Entry:
    """Make a retired record current again.

    With a key, it takes its slot back from now on. Without one, it was retired by mistake and
    stands beside what replaced it.
    """
    if entry.verdict == "version" or not entry.searchable:
        raise InputError(
            f"Record {entry.id} is part of another's history. Edit or restore that one."
        )
    if entry.status == "quarantined" or entries.is_current(entry, change.now):
        raise InputError(f"Record {entry.id} is {entry.status}; only a retired one is restored.")
    change.log("restore", entry.id, "by request")
    restored = replace(entry, status="active", valid_to=None, superseded_by=None, expires_at=None)
    restored = replace(restored, verdict="new", target=None)
    others = [e for e in entries.in_slot(change.tx, entry.slot) if e.id != entry.id]
    if not entry.key or not others:
        change.update([replace(restored, slot=new_id())], "restored", [entry])
        return change.get(entry.id)
    past = replace(_copy(change, entry), derived_from=())
    change.rewrite(past)
    latest = max(other.valid_from for other in others)
    restored = replace(
        restored,
        valid_from=change.now if change.now > latest else latest + latest.resolution,
        trust=max(member.trust for member in (entry, *others) if member.status != "quarantined"),
    )
    change.update([restored], "restored", [entry])
    change.reconcile(restored)
    return change.get(entry.id)


def resolve(change: Change, entry: Entry, keep: str) -> Entry:
    """Settle a dispute for the record `keep`, or for "both"."""
    if entry.status != "disputed":
        raise InputError(f"Record {entry.id} is {entry.status}, not disputed.")
    disputed = entries.disputed(change.tx)
    sides = {side.id: side for side in (entry, *reconcile.rivals(entry, disputed))}
    if keep == "both":
        settled = [replace(side, status="active") for side in sides.values()]
    elif winner := sides.get(keep):
        losers = reconcile.rivals(winner, disputed)
        settled = [replace(winner, status="active"), *(reconcile.retire(e, winner) for e in losers)]
    else:
        raise InputError(f"keep must be one of {', '.join(sides)} or 'both', not {keep!r:.60}.")
    change.update(settled, "its dispute was resolved", disputed)
    change.calm()
    return change.get(entry.id if keep == "both" else keep)


def _copy(change: Change, entry: Entry) -> Entry:
    (seq,) = change.tx.take_seqs(1)
    return replace(entry, id=new_id(), seq=seq, pinned=False, auto_pinned=False)
