"""Forgetting a record or a thread, and rejecting a proposal."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from langmem_ext.errors import InputError
from langmem_ext.records import TRUST, Entry, Receipt, Source
from langmem_ext.storage import (
    entries,
    origins,
    sightings,
    spaces,
    threads,
    tombstones,
    traces,
    withheld,
)
from langmem_ext.storage.database import Connection
from langmem_ext.storage.keys import Key
from langmem_ext.storage.spaces import StoredSpace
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

    def plan(change: Change) -> Sequence[Entry]:
        if request_id:
            change.log("approve", change.get(request_id).id, "by request")
        return [change.get(record_id)]

    trace = partial(provenance.trace, asked_in=asked_in or {})
    return _receipt(*_forget(writer, target, by, plan, record_id, trace, dry_run))


def foresee(
    writer: Writer, target: Target, by: Source, record_id: str
) -> tuple[Forgetting, Receipt]:
    """What `forget` would do, with the text that each redacted record would be left with."""
    trace = partial(provenance.trace, asked_in={})
    plan, counts = _forget(writer, target, by, lambda c: [c.get(record_id)], record_id, trace, True)
    return plan, _receipt(plan, counts)


def knows(space: StoredSpace, thread_id: str) -> bool:
    return bool(origins.last_seq(space, thread_id) or entries.learned_in(space, thread_id))


def forget_thread(
    writer: Writer, targets: Sequence[Target], by: Source, thread_id: str, *, dry_run: bool
) -> Receipt:
    """What is more trusted than the one who asks is left, and is among the `related`."""
    whole, counts = Forgetting(), Counter[str]()

    def named(change: Change) -> Sequence[Entry]:
        found = entries.of_thread(change.space, thread_id)
        if change.member:  # One member's thread may have the same name as another's.
            found = [entry for entry in found if entry.writer == change.member.id]
        else:
            sightings.redact(
                change.space, [s.seq for s in sightings.of_thread(change.space, thread_id)]
            )
        whole.related.extend(e.id for e in found if not change.permits(e, None))
        return [entry for entry in found if change.permits(entry, None)]

    for target in targets:
        plan, more = _forget(
            writer, target, by, named, "its thread", provenance.trace_thread, dry_run
        )
        whole.removed.update(plan.removed)
        whole.redacted.update(plan.redacted)
        whole.related[:] = dict.fromkeys([*whole.related, *plan.related])
        counts += more
    return _receipt(whole, counts)


def delete_checkpoints(conn: Connection, user: Key, thread_id: str) -> int:
    """Return how many went. They stay if the thread holds anyone's words but the key's own."""
    if (thread := threads.find(conn, Key(user.tenant, thread_id), hold=True)) is None:
        return 0
    rows = origins.of_anyone(conn, user.tenant, thread_id)
    logged = spaces.by_ids(conn, {row.writer or row.space_id for row in rows}).values()
    speakers = {*threads.users(thread), *(space.name for space in logged if not space.shared)}
    within = user.scope is None or (bool(logged) and all(s.key == user for s in logged))
    return threads.remove(thread) if speakers == {user.name} and within else 0


def _forget(
    writer: Writer,
    target: Target,
    by: Source,
    choose: Callable[[Change], Sequence[Entry]],
    cause: str,
    trace: Callable[[Sequence[Entry], Sequence[Entry], int], Forgetting],
    dry_run: bool,
) -> tuple[Forgetting, Counter[str]]:
    def chosen(change: Change) -> Sequence[Entry]:
        named = choose(change)
        for entry in named:
            trust.require(change.trust, entry, None, change.now)
        return named

    def run(*, dry_run: bool) -> tuple[Forgetting, Counter[str]]:
        with writer.change(target, by, needs="write") as change:
            if _is_proposal(named := chosen(change)):
                return _reject(change, named[0], dry_run)
            everything, plan = ahead.everything, planned
            if not (ahead.holds_for(change) and named == expected):
                everything = list(entries.every(change.space))
                plan = trace(named, everything, change.trust)
            return plan, _carry_out(change, plan, everything, cause, dry_run)

    with writer.change(target, by, needs="write") as change:
        expected, level = chosen(change), change.trust
        change.discard()
    ahead = _Snapshot(writer, None if _is_proposal(expected) else target.space_id)
    planned = trace(expected, ahead.everything, level)
    with writer.db.read() as conn:
        space = spaces.by_id(conn, target.space_id)
        unscoped = space and not space.shared and space.key.scope is None
        scopes = [s.id for s in spaces.of_user(conn, space.key)[1:]] if space and unscoped else None
        readers = []
        if space and (target.shared or scopes) and not _is_proposal(expected):
            readers = sorted(entries.shown_where(space, planned.removed, scopes))
    # Its readers' replies go first: if one of them fails, the record is there to forget again.
    gone = list(planned.removed.values())
    elsewhere = sum((cut_replies(writer, s, gone, dry_run=dry_run) for s in readers), Counter())
    plan, counts = run(dry_run=dry_run)
    return plan, counts + elsewhere


class _Snapshot:
    """A space's records, read before its lock is taken. On SQLite that lock is everyone's."""

    def __init__(self, writer: Writer, space_id: int | None) -> None:
        with writer.db.read() as conn:
            space = spaces.by_id(conn, space_id) if space_id else None
            self.everything = list(entries.every(space)) if space else []
        self._version = space.version if space else None

    def holds_for(self, change: Change) -> bool:
        return self._version == change.space.version - 1


def _is_proposal(named: Sequence[Entry]) -> bool:
    return len(named) == 1 and named[0].status == "quarantined" and not named[0].is_hidden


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
        tombstones.add(change.space, plan.removed.values())
    return plan, Counter(records=len(plan.removed))


def cut_replies(
    writer: Writer, space_id: int, gone: Sequence[Entry], *, dry_run: bool = False
) -> Counter[str]:
    """Those that repeated these records. Their ids are another user's, and stay out of receipts."""
    wordings, ids = provenance.wordings_of(gone), {entry.id for entry in gone}

    def echoes_in(everything: Sequence[Entry]) -> Forgetting:
        plan = Forgetting(wordings=wordings)
        provenance.cut_echoes(plan, everything, ids, TRUST["agent"], {})
        return plan

    ahead = _Snapshot(writer, space_id)
    plan = echoes_in(everything := ahead.everything)
    with writer.change(Target(space_id=space_id), "agent") as change:
        if not ahead.holds_for(change):
            plan = echoes_in(everything := list(entries.every(change.space)))
        return _carry_out(change, plan, everything, "a record of another space", dry_run)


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
    tombstones.add(space, removed)
    for entry in (entry for entry in removed if entry.is_hidden):
        withheld.release(space.conn, entry.id)
    messages = [e.seq for e in (*removed, *plan.redacted.values()) if e.kind == "episode"]
    sightings.redact(space, messages + _unkept(change, removed, everything))
    # These are a cache, and JSON escapes would hide the words from a search.
    traces.drop_results(space)
    change.deleted = True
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
