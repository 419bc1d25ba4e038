"""Lessons that need no model: an error and what mended it, once for each error."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from langmem_ext.recall.index import indexing
from langmem_ext.records import TRUST, Entry
from langmem_ext.storage import entries, sightings
from langmem_ext.storage.passages import Passage
from langmem_ext.text.calls import as_json
from langmem_ext.text.messages import Call, Said, shorten
from langmem_ext.writing.observe.attempts import Setback, setbacks
from langmem_ext.writing.writer import Change, Writer, draft

_PER_TURN = 10
_CALL_CHARS, _TASK_CHARS = 240, 400
TIMES = "times"


@dataclass(frozen=True)
class Trial:
    """What one turn showed about one error."""

    draft: Entry
    passages: Sequence[Passage] | None
    """None if the turn found no way to mend it, so that there is nothing new to keep."""
    signature: str
    digests: Sequence[int]
    """Those of the messages that it repeats."""
    in_vain: Collection[str]
    """The records that were in the prompt while the error came back, or stayed unmended."""


def of_turns(
    writer: Writer, said: Sequence[Said], first_new: int, last: Entry, digest: Callable[[int], int]
) -> Iterator[Trial]:
    """From each turn that is over, and that has a message at or after `first_new`.

    `last` is the latest episode, and `digest` gives that of the message at a position.
    """
    starts = [i for i, m in enumerate(said) if m.source == "user" and not m.by_agent] or [0]
    for start, stop in zip(starts, [*starts[1:], len(said)], strict=True):
        over = stop < len(said) or (said[-1].source == "agent" and not said[-1].calls_tools)
        found = setbacks(said, start, stop) if over and stop > first_new else ()
        for setback in islice(found, _PER_TURN):
            failed, lesson = setback.failures[-1], _drafted(setback, said[start], last, writer)
            repeated = [start, failed.asked, failed.answered, *(a.asked for a in setback.mending)]
            while_failing = [said[each.asked] for each in setback.failures[1:]]
            while_failing += [] if setback.mending else said[failed.asked : stop]
            yield Trial(
                lesson,
                indexing.prepare([lesson], writer.encoder)[0] if setback.teaches else None,
                writer.masker.text(failed.signature),
                list(map(digest, repeated)) if setback.teaches else (),
                {record_id for message in while_failing for record_id in message.shown},
            )


def keep(change: Change, trial: Trial) -> None:
    """Store a lesson, bring the error's earlier one up to date, or let that one sink."""
    space, lesson = change.space, replace(trial.draft, slot=_slot(change, trial))
    known = (e for e in entries.in_slot(space, lesson.slot) if e.is_current(change.now))
    old = next(known, None)
    if old and (old.trust > TRUST["tool"] or change.review):
        return  # A person has vouched for it.
    if old and old.id in trial.in_vain:
        change.save([old := replace(old, feedback=old.feedback - 1)])
    redacted = sightings.redactions(space, [lesson.thread_id or ""]) if trial.passages else {}
    if trial.passages is None or not redacted.keys().isdisjoint(trial.digests):
        return
    found = sightings.seqs_of(space, lesson.thread_id, trial.digests)
    latest = {digest: seq for seq, digest in sorted(found.items())}
    lesson = replace(
        lesson, derived_from=tuple(e.id for e in entries.by_seqs(space, latest.values()))
    )
    if old is None:
        change.learn(lesson, trial.passages)
    elif not lesson.derived_from or not set(lesson.derived_from) <= set(old.derived_from):
        _merge(change, old, lesson, trial.passages)


def times_met(record: Entry) -> int:
    """How many turns have met and mended a lesson's error."""
    times = record.metadata.get(TIMES) if record.slot.startswith("lesson:") else None
    return times if isinstance(times, int) else 1


def _merge(change: Change, old: Entry, new: Entry, passages: Sequence[Passage]) -> None:
    """The latest way to mend it is kept. Another way than before starts with a clean slate."""
    counted = replace(old, metadata={**old.metadata, TIMES: times_met(old) + 1})
    if new.valid_from < old.valid_from:
        change.save([counted])
    else:
        same = new.text.partition("\nThen")[2] == old.text.partition("\nThen")[2]
        fields = ("text", "cues", "derived_from", "valid_from", "thread_id", "message_id")
        latest = replace(counted, **{name: getattr(new, name) for name in fields})
        change.rewrite(replace(latest, feedback=old.feedback + 0.5 if same else 0), passages)
    change.log("update", old.id, "its error was met and mended again")


def _slot(change: Change, trial: Trial) -> str:
    """Lessons that a filter or a grant could tell apart are never merged."""
    member = change.member.id if change.member else None
    parts = as_json([trial.signature, sorted(trial.draft.metadata.items()), member])
    hashed = hashlib.blake2b(parts.encode(errors="replace"), key=change.space.secret, digest_size=8)
    return f"lesson:{hashed.hexdigest()}"


def _drafted(setback: Setback, task: Said, last: Entry, writer: Writer) -> Entry:
    """It has a tool's trust, as it repeats the error."""
    failed, mask = setback.failures[-1], writer.masker.text

    def brief(call: Call) -> str:
        return " ".join(shorten(mask(call.text), _CALL_CHARS).split())

    error, steps = mask(failed.error or ""), (brief(each.call) for each in setback.mending)
    return draft(
        kind="lesson",
        text="\n".join([f"{brief(failed.call)} failed:", error, "Then this worked:", *steps]),
        source="tool",
        cues=(mask(shorten(task.text, _TASK_CHARS)), error),
        valid_from=last.valid_from,
        recorded_at=last.recorded_at,
        utc_offset=last.utc_offset,
        thread_id=last.thread_id,
        message_id=last.message_id,
        metadata={k: v for k, v in last.metadata.items() if k not in ("tool", "failed")},
    )
