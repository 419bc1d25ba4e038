"""What an agent's own steps bring up: corrections, decisions, and the lessons of its errors."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from langmem_ext.context.conversation import Step
from langmem_ext.context.sections import memories, packing, recalling, rendering
from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.recall.call_judge import LATE_STEPS, Action
from langmem_ext.recall.query import Scope
from langmem_ext.records import TRUST, Kind
from langmem_ext.storage.turn_state import Shown
from langmem_ext.text import calls
from langmem_ext.text import messages as chat
from langmem_ext.text.english.failures import failure
from langmem_ext.text.own_tools import HELD, is_held, is_own_call
from langmem_ext.text.sentences import unpunctuated

RELATED, APPLIES = 0.04, 0.2
"""The least chance at which a line is shown after a step, and at which it holds a call.

Both are low, because a mistake that is made again costs far more than a line, or a second call.
"""
ALSO_APPLIES = 0.04
"""A call is held only once, so the model is told whatever else might apply to it."""
ALLOWANCE, SURELY_RELATED = 550, 0.4
"""Once a turn's steps have brought up so many tokens, a line needs the second chance."""
_LINES, _CALLS_OF_A_STEP = 6, 6
_LESSON_FITS, _LESSONS, _KEPT_IF_UNHELPFUL = 0.5, 2, 0.7
_LESSON_KINDS: tuple[Kind, ...] = ("lesson", "procedure")


@dataclass(frozen=True)
class Reminder:
    note: Note
    words: str
    """A prompt that has these has no need of it."""
    applies: float = 0

    def is_in(self, seen: Iterable[str]) -> bool:
        return any(unpunctuated(self.words) in text for text in seen)


def after_steps(
    address: Address,
    turn: Sequence[Step],
    new: int,
    scope: Scope,
    shown: Sequence[Note],
    spoken: Sequence[str],
) -> list[Note]:
    """The notes that go with each of a turn's last `new` steps.

    The prompt has the notes `shown` already, and people's messages that are `spoken`.
    """
    notes, count = list(shown), address.core.counter()
    for number in range(max(len(turn) - new, 0), len(turn)):
        seen = [*spoken, *(note.text for note in notes)]
        spent = sum(count(rendering.line(n, scope.now)) for n in notes if n.step is not None)
        least = RELATED if spent < ALLOWANCE else SURELY_RELATED
        found = _of_a_step(address, turn[number], _latest(turn[:number]), scope, notes)
        fresh = [each.note for each in found if each.note.score >= least and not each.is_in(seen)]
        best = chosen(sorted(fresh, key=lambda note: -note.score), scope)
        notes += [replace(note, step=turn[number].position) for note in best]
    return notes[len(shown) :]


def before_call(
    address: Address, call: Mapping[str, Any], earlier: Sequence[Step], scope: Scope
) -> list[Reminder]:
    """A person's words that might apply to a call, the likeliest first."""
    text, encoder = calls.described(call["name"], call["args"]), address.core.encoder
    found = _about(
        address, Action.of(encoder, call["name"], text, _latest(earlier), ran=False), scope
    )
    spoken = (r for r in found if r.note.entry.trust >= TRUST["user"] and not r.note.borrowed)
    return sorted((r for r in spoken if r.applies >= ALSO_APPLIES), key=lambda r: -r.applies)


def chosen(best: Sequence[Note], scope: Scope) -> list[Note]:
    """The first few that are not too private, each once and with its companions."""
    notes = memories.matching(best, scope.where) if scope.where else best
    kept = packing.pack(notes[:_LINES], math.inf, len, lambda _: 0).kept
    return [replace(note, companions=()) for note in kept]


def of_held_calls(address: Address, steps: Iterable[Step], scope: Scope) -> list[Note]:
    """What the results of held calls have told the model."""
    refs = [
        Shown(*ref)._replace(step=step.position, held=True)
        for step in steps
        for result in filter(is_held, step.messages)
        for ref in result.response_metadata[HELD]
    ]
    if not refs:
        return []
    with address.read_all() as readable:
        return memories.by_reference(readable, list(dict.fromkeys(refs)), scope.now)


class _Done(NamedTuple):
    tool: str
    text: str
    error: str | None


def _done(step: Step) -> Iterator[_Done]:
    """Its calls that ran, other than to memory's own tools."""
    made = getattr(step.messages[0], "tool_calls", ())
    for call, result in list(zip(made, step.messages[1:], strict=False))[:_CALLS_OF_A_STEP]:
        if not (is_own_call(call) or is_held(result)):
            text = chat.text_of(result)
            error = failure(text, flagged=getattr(result, "status", "") == "error")
            yield _Done(
                call["name"], calls.described(call["name"], call["args"], error or text), error
            )


def _latest(steps: Sequence[Step]) -> list[str]:
    return [each.text for step in steps[-LATE_STEPS:] for each in _done(step)]


def _of_a_step(
    address: Address, step: Step, before: Sequence[str], scope: Scope, notes: Iterable[Note]
) -> Iterator[Reminder]:
    shown = defaultdict(list)
    for note in notes:
        shown[note.space_id].append((note.entry.seq, *note.span))
    for tool, text, error in _done(step):
        if action := Action.of(address.core.encoder, tool, text, before, ran=True):
            yield from _about(address, replace(action, error=error, shown=shown), scope)
        yield from _lessons(address, error, scope) if error else ()


def _about(address: Address, action: Action | None, scope: Scope) -> list[Reminder]:
    if action is None:
        return []
    with address.read_all() as readable:
        found = address.core.searcher.guiding(readable, action, scope)
        notes = recalling.as_notes(readable, [each.found for each in found], action.query, scope)
    return [
        Reminder(replace(note, optional=False), each.sentence, each.applies)
        for note, each in zip(notes, found, strict=True)
    ]


def _lessons(address: Address, error: str, scope: Scope) -> Iterator[Reminder]:
    """What was learned from errors like this one, less what has been shown in vain."""
    if kinds := [kind for kind in _LESSON_KINDS if scope.kinds is None or kind in scope.kinds]:
        query = address.parse(error, scope.now)
        for note in recalling.notes_for(address, query, replace(scope, kinds=kinds))[:_LESSONS]:
            if note.score * _KEPT_IF_UNHELPFUL ** max(-note.entry.feedback, 0) >= _LESSON_FITS:
                lesson = replace(note, why="for the error just met", score=1, optional=False)
                yield Reminder(lesson, note.text)
