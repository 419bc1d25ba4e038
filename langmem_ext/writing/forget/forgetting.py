"""Forgetting a record, and rejecting a proposal."""

from collections import Counter
from collections.abc import Mapping, Sequence

from langmem_ext.errors import InputError
from langmem_ext.records import Entry, Receipt, Source
from langmem_ext.storage import entries, sightings, traces
from langmem_ext.writing import trust
from langmem_ext.writing.forget import provenance
from langmem_ext.writing.forget.provenance import Forgetting
from langmem_ext.writing.writer import Change, Target, Writer

_COUNTED = ("records", "episodes", "summaries", "redacted", "tool_results")


def forget(
    writer: Writer,
    target: Target,
    by: Source,
    record_id: str,
    *,
    dry_run: bool = False,
    asked_in: Mapping[str, str] | None = None,
    request_id: str | None = None,
) -> Receipt:
    """Remove a record and what derives from it. With `request_id`, that request is approved."""

    def run(*, dry_run: bool) -> tuple[Forgetting, Counter[str], Sequence[int]]:
        with writer.change(target, by, needs="write") as change:
            if request_id:
                change.log("approve", change.get(request_id).id, "by request")
            entry = change.get(record_id)
            trust.require(change.trust, entry, None, change.now)
            if entry.status == "quarantined":
                return *_reject(change, entry, dry_run), ()
            everything = list(entries.every(change.space))
            plan = provenance.trace(entry, everything, change.trust, asked_in or {})
            counts = _carry_out(change, plan, everything, record_id, dry_run)
            readers = (
                entries.spaces_shown(change.space, plan.removed) if change.space.shared else ()
            )
            return plan, counts, readers

    if not target.shared:
        return _receipt(*run(dry_run=dry_run)[:2])
    # Its readers' replies go first: if one of them fails, the record is there to forget again.
    plan, counts, readers = run(dry_run=True)
    elsewhere = sum((_cut_readers_replies(writer, s, plan, dry_run) for s in readers), Counter())
    if not dry_run:
        plan, counts, _ = run(dry_run=False)
    return _receipt(plan, counts + elsewhere)


def reject(change: Change, entry: Entry) -> Receipt:
    if entry.status != "quarantined":
        raise InputError(
            f"Record {entry.id} is {entry.status}; only a quarantined one is rejected."
        )
    return _receipt(*_reject(change, entry, dry_run=False))


def _reject(change: Change, entry: Entry, dry_run: bool) -> tuple[Forgetting, Counter[str]]:
    plan = provenance.rejection(entry, entries.in_slot(change.space, entry.slot))
    if dry_run:
        change.discard()
    else:
        change.remove(list(plan.removed.values()), "reject", "by request")
    return plan, Counter(records=len(plan.removed))


def _cut_readers_replies(
    writer: Writer, space_id: int, shared: Forgetting, dry_run: bool
) -> Counter[str]:
    """Their ids stay out of the receipt, as they are another user's."""
    with writer.change(Target(space_id=space_id), "agent") as change:
        plan, everything = Forgetting(wordings=shared.wordings), list(entries.every(change.space))
        provenance.cut_echoes(plan, everything, shared.removed, change.trust, {})
        return _carry_out(change, plan, everything, "a shared record", dry_run)


def _carry_out(
    change: Change, plan: Forgetting, everything: Sequence[Entry], cause: str, dry_run: bool
) -> Counter[str]:
    space, removed = change.space, list(plan.removed.values())
    counts = Counter(
        {"episode": "episodes", "summary": "summaries"}.get(e.kind, "records") for e in removed
    )
    counts.update(redacted=len(plan.redacted), tool_results=traces.count_results(space))
    if dry_run:
        change.discard()
        return counts
    for entry in plan.redacted.values():
        change.rewrite(entry)
        change.log("redact", entry.id, f"it repeated {cause}")
    change.remove(removed, "forget", f"by request, with {cause}")
    messages = [e.seq for e in (*removed, *plan.redacted.values()) if e.kind == "episode"]
    sightings.redact(space, messages + _unkept(change, removed, everything))
    # These are a cache, and JSON escapes would hide the words from a search.
    traces.drop_results(space)
    return counts


def _unkept(change: Change, removed: Sequence[Entry], everything: Sequence[Entry]) -> list[int]:
    """Where the transcript is gone, the whole message and its reply are masked in prompts."""
    ids, seqs = {e.id for e in everything}, {e.seq for e in everything}
    found = []
    for entry in removed:
        if entry.quote and entry.thread_id and not ids.issuperset(entry.derived_from):
            log = sightings.of_thread(change.space, entry.thread_id)
            for position, seen in enumerate(log):
                if seen.message_id == entry.message_id and seen.seq < entry.seq:
                    found += [near.seq for near in log[position : position + 2]]
    return [seq for seq in found if seq not in seqs]


def _receipt(plan: Forgetting, counts: Counter[str]) -> Receipt:
    return Receipt(
        counts={name: counts[name] for name in _COUNTED},
        removed=tuple(plan.removed),
        redacted=tuple(plan.redacted),
        related=tuple(plan.related),
    )
