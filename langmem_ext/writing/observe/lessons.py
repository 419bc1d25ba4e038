"""Lessons that need no model: a call that failed, and the calls that mended it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from langmem_ext.records import Entry
from langmem_ext.storage import entries, sightings
from langmem_ext.storage.passages import Passage
from langmem_ext.text.english.failures import failure
from langmem_ext.text.messages import Call, Said, shorten
from langmem_ext.text.secrets.masker import Masker
from langmem_ext.writing.writer import Change, draft

_WINDOW, _MENDING_CALLS, _PER_TURN = 15, 6, 10
_CALL_CHARS, _TASK_CHARS = 300, 400
_RETRY = 0.55
"""How alike two calls' arguments must be, for the second to be another try at the first."""


@dataclass(frozen=True)
class Lesson:
    text: str
    error: str
    task: str
    positions: tuple[int, ...]
    """Of the messages that it repeats."""


@dataclass(frozen=True)
class _Attempt:
    call: Call
    error: str | None
    positions: tuple[int, int]


def of_turns(said: Sequence[Said], first_new: int) -> Iterator[Lesson]:
    """From each turn that is over, and that has a message at or after `first_new`."""
    starts = [i for i, m in enumerate(said) if m.source == "user" and not m.by_agent] or [0]
    for start, stop in zip(starts, [*starts[1:], len(said)], strict=True):
        over = stop < len(said) or (said[-1].source == "agent" and not said[-1].calls_tools)
        if over and stop > first_new:
            found = _lessons(list(_attempts(said, start, stop)))
            for text, error, positions in list(found)[:_PER_TURN]:
                yield Lesson(
                    text, error, shorten(said[start].text, _TASK_CHARS), (start, *positions)
                )


def drafted(lesson: Lesson, last: Entry, masker: Masker) -> Entry:
    """It has a tool's trust, as it repeats the error. `last` is the turn's last episode."""
    return draft(
        kind="lesson",
        text=masker.text(lesson.text),
        source="tool",
        cues=(masker.text(lesson.task), masker.text(lesson.error)),
        valid_from=last.valid_from,
        recorded_at=last.recorded_at,
        utc_offset=last.utc_offset,
        thread_id=last.thread_id,
        message_id=last.message_id,
        metadata=last.metadata,
    )


def keep(
    change: Change, lesson: Entry, digests: Sequence[int], prepared: Sequence[Passage]
) -> None:
    """Store it as derived from the messages with these digests, unless one has lost any text."""
    if set(digests) & sightings.redactions(change.space, [lesson.thread_id or ""]).keys():
        return
    latest = {
        d: seq
        for seq, d in sorted(sightings.seqs_of(change.space, lesson.thread_id, digests).items())
    }
    sources = entries.by_seqs(change.space, latest.values())
    change.learn(replace(lesson, derived_from=tuple(e.id for e in sources)), prepared)


def _attempts(said: Sequence[Said], start: int, stop: int) -> Iterator[_Attempt]:
    """A call with no result among the messages had an empty one."""
    results: dict[str | None, int] = {}
    found = []
    for asked in reversed(range(start, stop)):
        if said[asked].source == "tool":
            results[said[asked].answers] = asked
        for call in reversed(said[asked].calls):
            result = said[at := results.pop(call.id, asked)]
            error = failure(result.text, flagged=result.failed) if at != asked else None
            found.append(_Attempt(call, error, (asked, at)))
    return reversed(found)


def _lessons(attempts: Sequence[_Attempt]) -> Iterator[tuple[str, str, list[int]]]:
    told = set()
    for number, failed in enumerate(attempts):
        if failed.error is None or failed.error in told:
            continue
        later = attempts[number + 1 : number + 1 + _WINDOW]
        worked = [a for a in later if not a.error and a.positions[0] > failed.positions[0]]
        likeness = [_likeness(failed.call, each.call) for each in worked]
        if max(likeness, default=0) < _RETRY:
            continue
        mending = worked[: likeness.index(max(likeness)) + 1][-_MENDING_CALLS:]
        if [each.call.text for each in mending] == [failed.call.text]:
            continue  # Trying again was enough.
        told.add(failed.error)
        steps = (_brief(each.call) for each in mending)
        text = "\n".join(
            [f"{_brief(failed.call)} failed:", failed.error, "Then this worked:", *steps]
        )
        yield text, failed.error, [*failed.positions, *(each.positions[0] for each in mending)]


def _likeness(one: Call, other: Call) -> float:
    if one.name != other.name:
        return 0
    return SequenceMatcher(None, one.values[:_CALL_CHARS], other.values[:_CALL_CHARS]).ratio()


def _brief(call: Call) -> str:
    return " ".join(shorten(call.text, _CALL_CHARS).split())
