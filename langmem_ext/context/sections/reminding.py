"""What an agent's own steps bring up: corrections, decisions, and the lessons of its errors."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage

from langmem_ext.context.conversation import Step
from langmem_ext.context.sections import memories, packing, recalling
from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.recall.guidance import Action
from langmem_ext.recall.query import Scope
from langmem_ext.records import TRUST, Kind
from langmem_ext.storage.turn_state import Shown
from langmem_ext.text import calls
from langmem_ext.text import messages as chat
from langmem_ext.text.english.failures import failure
from langmem_ext.text.own_tools import HELD, is_held, is_own_call

RELATED, APPLIES = 0.2, 0.2
"""The least chance at which a line is shown after a step, and at which it holds a call."""
ALSO_APPLIES = 0.05
"""A call is held only once, so the model is told whatever else might apply to it."""
_LINES, _CALLS_OF_A_STEP = 3, 6
_LESSON_FITS, _LESSONS, _KEPT_IF_UNHELPFUL = 0.5, 2, 0.7
_LESSON_KINDS: tuple[Kind, ...] = ("lesson", "procedure")
_ENDS = " .,;:!。，、；"


@dataclass(frozen=True)
class Reminder:
    note: Note
    words: str
    """A prompt that has these has no need of it."""
    applies: float = 0

    def is_in(self, seen: Iterable[str]) -> bool:
        return any(self.words.rstrip(_ENDS) in text for text in seen)


def after_steps(
    address: Address, steps: Sequence[Step], scope: Scope, seen: Iterable[str]
) -> list[Note]:
    """The notes that go with each step. `seen` are the texts that the prompt has already."""
    found, seen = list[Note](), list(seen)
    for step in steps:
        fresh = [each for each in _of_a_step(address, step, scope) if not each.is_in(seen)]
        best = sorted((each.note for each in fresh), key=lambda note: -note.score)
        notes = chosen(best, scope)
        found += [replace(note, step=step.position) for note in notes]
        seen += [note.text for note in notes]
    return found


def before_call(address: Address, call: Mapping[str, Any], scope: Scope) -> list[Reminder]:
    """A person's words that might apply to a call, the likeliest first."""
    found = _about(address, call, scope)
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


def _of_a_step(address: Address, step: Step, scope: Scope) -> Iterator[Reminder]:
    made = getattr(step.messages[0], "tool_calls", ())
    for call, result in list(zip(made, step.messages[1:], strict=False))[:_CALLS_OF_A_STEP]:
        if is_own_call(call) or is_held(result):
            continue
        error = _error(result)
        found = _about(address, call, scope, error or chat.text_of(result), error)
        yield from (each for each in found if each.note.score >= RELATED)
        yield from _lessons(address, error, scope) if error else ()


def _error(result: BaseMessage) -> str | None:
    return failure(chat.text_of(result), flagged=getattr(result, "status", "") == "error")


def _about(
    address: Address,
    call: Mapping[str, Any],
    scope: Scope,
    result: str | None = None,
    error: str | None = None,
) -> list[Reminder]:
    core, text = address.core, calls.described(call["name"], call["args"], result)
    action = Action.of(core.encoder, call["name"], text, ran=result is not None, error=error)
    if action is None:
        return []
    with address.read_all() as readable:
        found = core.searcher.guiding(readable, action, scope)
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
