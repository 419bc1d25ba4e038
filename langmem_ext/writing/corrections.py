"""What a person can do to one record. Its id stays, and its history shows what it was."""

from collections.abc import Sequence
from dataclasses import replace

from langmem_ext.errors import InputError, TrustError
from langmem_ext.recall.index import indexing
from langmem_ext.records import CURRENT, Entry, Source, Triple
from langmem_ext.storage import entries, withheld
from langmem_ext.storage.passages import Passage
from langmem_ext.writing import amending, reconcile, trust
from langmem_ext.writing.triples import reworded
from langmem_ext.writing.writer import Change, new_id

WORDING = ("text", "triple", "source", "trust", "confidence", "amendments")
_MAY_TAKE_BACK = 0.3


def edit(
    change: Change,
    entry: Entry,
    text: str,
    triple: Triple | tuple[()] | None,
    prepared: Sequence[Passage],
    by: Source,
) -> Entry:
    """Change a record's text. With None its triple follows the words, and with () it goes."""
    if entry.status not in (*CURRENT, "quarantined") or not entry.searchable:
        raise InputError(f"Record {entry.id} is {entry.status}. Restore it before editing it.")
    if triple is None and (text == entry.text or not _takes_back(entry, text, prepared)):
        triple = reworded(entry.triple, entry.text, text)
    if (text, triple or None) == (entry.text, entry.triple):
        return entry
    edited = replace(amending.with_text(entry, text), triple=triple or None, recorded_at=change.now)
    change.check(edited)
    if entry.kind != "episode":  # An episode keeps its speaker.
        edited = replace(edited, source=by, trust=change.trust, confidence=1.0, auto_pinned=False)
    return _reword(change, entry, edited, prepared, "by request")


def _takes_back(entry: Entry, text: str, prepared: Sequence[Passage]) -> bool:
    """Whether the reader finds, among the new words, that something has ended or was never so."""
    new = [s for s in indexing.sentences_in(prepared) if text[s.start : s.stop] not in entry.text]
    return bool((indexing.labels_of(new).of("change", "deny") > _MAY_TAKE_BACK).any())


def _undo_edit(change: Change, version: Entry) -> Entry:
    """The record says what it did before, on the word of whoever said that."""
    entry = entries.get(change.space, version.superseded_by or "")
    if entry is None or entry.status_at(change.now) not in (*CURRENT, "quarantined"):
        raise InputError(
            f"Record {version.id} is an old wording of a retired one. Restore that first."
        )
    if (entry.text, entry.triple) == (version.text, version.triple):
        raise InputError(f"Record {entry.id} already has that wording.")
    earlier = {name: getattr(version, name) for name in WORDING}
    restored = replace(entry, recorded_at=change.now, **earlier)
    change.check(restored)
    return _reword(change, entry, restored, None, "an edit was undone")


def _reword(
    change: Change, entry: Entry, edited: Entry, prepared: Sequence[Passage] | None, reason: str
) -> Entry:
    change.rewrite(edited, prepared)
    change.log("edit", entry.id, reason)
    old = replace(_copy(change, entry), verdict="version", status="superseded")
    change.update(
        [replace(old, valid_to=change.now, superseded_by=entry.id)], "the text before an edit"
    )
    return edited


def pin(change: Change, entry: Entry, pinned: bool) -> Entry:
    if not trust.may_pin(change.trust, entry, pinned):
        raise TrustError(f"Changing the pin of record {entry.id} takes someone more trusted.")
    updated = replace(entry, pinned=pinned)
    if change.trust >= entry.trust:
        updated = replace(updated, auto_pinned=False)
    if pinned and change.trust >= trust.USER:
        updated = replace(updated, trust=trust.vouched_for(entry))
    change.save([updated])
    change.log("pin" if pinned else "unpin", entry.id, "by request")
    return updated


def approve(change: Change, entry: Entry) -> Entry:
    """Let a quarantined record have the effect that it was held back from."""
    if entry.status != "quarantined":
        raise InputError(
            f"Record {entry.id} is {entry.status}; only a quarantined one is approved."
        )
    change.log("approve", entry.id, "by request")
    if entry.is_hidden:
        return show_again(change, entry, "shown again by request")
    target = entries.get(change.space, entry.target) if entry.target else None
    slots = {entry.slot, (target or entry).slot}
    others = [e for slot in slots for e in reconcile.timeline(entries.in_slot(change.space, slot))]
    level = trust.vouched_for(entry, others)
    approved = replace(entry, status="active", trust=level, auto_pinned=False)
    change.save([approved])
    change.reconcile(approved)
    withheld.release(change.space.conn, entry.id)
    return change.get(entry.id)


def show_again(change: Change, hidden: Entry, reason: str) -> Entry:
    """Undo what a denial, or a request to forget, did to a record."""
    shown = replace(hidden, status="active", withdrawn=False, superseded_by=None)
    change.update([shown], reason, [hidden])
    change.reconcile(shown)
    for record_id in filter(None, (hidden.id, hidden.superseded_by)):
        withheld.release(change.space.conn, record_id)
    return change.get(hidden.id)


def restore(change: Change, entry: Entry) -> Entry:
    """Make a retired record current again.

    With a key, it takes its slot back from now on. Without one, it was retired by mistake and
    stands beside what replaced it. Restoring the text from before an edit undoes the edit.
    """
    if entry.verdict == "version":
        return _undo_edit(change, entry)
    if entry.is_hidden:
        return approve(change, entry)
    if not entry.searchable:
        raise InputError(
            f"Record {entry.id} is part of another's history. Edit or restore that one."
        )
    if entry.status == "quarantined" or entry.is_current(change.now):
        raise InputError(f"Record {entry.id} is {entry.status}; only a retired one is restored.")
    change.log("restore", entry.id, "by request")
    restored = replace(entry, status="active", valid_to=None, superseded_by=None, expires_at=None)
    restored = replace(restored, verdict="new", target=None, copy_of=None, withdrawn=False)
    slot = entries.in_slot(change.space, entry.slot)
    others = [e for e in reconcile.timeline(slot) if e.id != entry.id]
    if not entry.key or not others:
        alone = replace(restored, slot=entry.slot if entry.key else new_id())
        change.update([alone], "restored", [entry])
        return change.get(entry.id)
    latest = max(map(reconcile.moment, others))
    restored = replace(
        restored,
        valid_from=change.now if change.now > latest else latest + latest.resolution,
        trust=max(member.trust for member in (entry, *others)),
    )
    change.update([restored], "restored", [entry])
    past = replace(_copy(change, entry), derived_from=(), copy_of=entry.id)
    change.rewrite(past)
    change.reconcile(restored)
    return change.get(entry.id)


def resolve(change: Change, entry: Entry, keep: str) -> Entry:
    """Settle a dispute for the record `keep`, or for "both"."""
    if entry.status != "disputed":
        raise InputError(f"Record {entry.id} is {entry.status}, not disputed.")
    sides = [entry, *reconcile.rivals(entry, entries.disputed(change.space))]
    ids = [side.id for side in sides]
    if keep != "both" and keep not in ids:
        raise InputError(f"keep must be one of {', '.join(ids)} or 'both', not {keep!r:.60}.")
    for side in sides:
        trust.require(change.trust, side, None, change.now)
    change.update(reconcile.decide(sides, keep), "its dispute was resolved", sides)
    return change.get(entry.id if keep == "both" else keep)


def _copy(change: Change, entry: Entry) -> Entry:
    (seq,) = change.space.take_seqs(1)
    return replace(entry, id=new_id(), seq=seq, pinned=False, auto_pinned=False, copy_of=None)
