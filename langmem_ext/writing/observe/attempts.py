"""Finding in a turn the calls that failed, and the calls that mended them. Pure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from langmem_ext.text import calls
from langmem_ext.text.english.failures import failure, names_a_cause
from langmem_ext.text.messages import Call, Said
from langmem_ext.text.terms import terms

_WINDOW, _MENDING_CALLS, _COMPARED_CHARS = 15, 3, 300
_RETRY = 0.55
"""How alike two calls' arguments must be, for the second to be another try at the first."""
_VARYING = re.compile(r"\b(?:0x)?[\da-f]*\d[\da-f.:-]*(?:ms|s)?\b|/tmp/\S+")


@dataclass(frozen=True)
class Attempt:
    call: Call
    error: str | None
    asked: int
    answered: int
    """The positions of the call's message and of its result."""

    @property
    def signature(self) -> str:
        """The same each time that this error is met, whatever its line numbers, ids and times."""
        return f"{self.call.name}: {_VARYING.sub('0', self.error or '')}"


@dataclass(frozen=True)
class Setback:
    """One error of a turn."""

    failures: Sequence[Attempt]
    mending: Sequence[Attempt]
    """The calls that put it right, ending with the one that then worked. There may be none."""

    @property
    def teaches(self) -> bool:
        """It does not if trying again was enough."""
        return [each.call.text for each in self.mending] not in ([], [self.failures[-1].call.text])


def setbacks(said: Sequence[Said], start: int, stop: int) -> Iterator[Setback]:
    """A file tool's error is a slip over that file's contents, which says nothing of next time."""
    attempts, failed = list(_attempts(said, start, stop)), dict[str, list[Attempt]]()
    for each in attempts:
        on_files = calls.edits_a_file(each.call.arguments) or _only_looks(each)
        if each.error and names_a_cause(each.error) and not on_files:
            failed.setdefault(each.signature, []).append(each)
    for failures in failed.values():
        later = [each for each in attempts if each.asked > failures[-1].asked][:_WINDOW]
        yield Setback(failures, _mending(failures[-1], [each for each in later if not each.error]))


def _attempts(said: Sequence[Said], start: int, stop: int) -> Iterator[Attempt]:
    """A call with no result among the messages had an empty one."""
    results: dict[str | None, int] = {}
    found = []
    for asked in reversed(range(start, stop)):
        if said[asked].source == "tool":
            results[said[asked].answers] = asked
        for call in reversed(said[asked].calls):
            result = said[at := results.pop(call.id, asked)]
            error = failure(result.text, flagged=result.failed) if at != asked else None
            found += [Attempt(call, error, asked, at)] if result.ran else []
    return reversed(found)


def _mending(failed: Attempt, worked: Sequence[Attempt]) -> list[Attempt]:
    """The retry, after the calls before it that have most to do with the error."""
    likeness = [_likeness(failed.call, each.call) for each in worked]
    if max(likeness, default=0) < _RETRY:
        return []
    *between, retry = worked[: likeness.index(max(likeness)) + 1]
    named = set(terms(failed.error or ""))

    def on_the_error(each: Attempt) -> bool:
        return not named.isdisjoint(terms(each.call.values[: 4 * _COMPARED_CHARS]))

    changes = [each for each in between if not _only_looks(each)]
    best = sorted(changes, key=on_the_error)[-_MENDING_CALLS:]
    return [*(each for each in changes if each in best), retry]


def _only_looks(attempt: Attempt) -> bool:
    return calls.looks_at_files(attempt.call.arguments)


def _likeness(one: Call, other: Call) -> float:
    if one.name != other.name:
        return 0
    return SequenceMatcher(
        None, one.values[:_COMPARED_CHARS], other.values[:_COMPARED_CHARS]
    ).ratio()
