"""What of an agent's words may be stored, given what else its prompt held. Nothing here does I/O.

A thread can hold words that do not belong where the run writes: a private turn's, another scope's,
another member's and, for a shared space, the user's own memories. A reply to a prompt that held
private words is not kept at all. Any other loses each sentence that shares a word with those alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from langchain_core.messages import BaseMessage

from langmem_ext.context.sections.rendering import Note
from langmem_ext.run.authorship import has_prose
from langmem_ext.run.lines import Line
from langmem_ext.run.places import Place
from langmem_ext.run.transcript import Transcript
from langmem_ext.storage.origins import PRIVATE, Fate
from langmem_ext.text import messages as chat
from langmem_ext.text.echoes import Words, telling_words, words
from langmem_ext.text.messages import Said
from langmem_ext.text.own_tools import is_a_forgetting, is_own_result
from langmem_ext.text.sentences import WITHHELD, replaced, sentences

_MESSAGES_IN_VIEW = 400


class Standing(Enum):
    OWN = "this run's, and not yet logged"
    ADMITTED = "stored where this run's readers can see it anyway"
    NEUTRAL = "unlogged, and after a message that is admitted"
    FOREIGN = "not to be repeated here"
    PRIVATE = "from a private run"


@dataclass(frozen=True)
class Verdict:
    said: Said | None = None
    """As it may be stored, if at all."""
    fate: Fate | None = None
    borrowed: tuple[int, ...] = ()


def standings(lines: Sequence[Line], place: Place) -> Iterator[Standing]:
    """A reply or a result that was never logged stands with the message before it."""
    last = Standing.NEUTRAL
    for line in lines:
        rows = line.origins
        if line.own and all(row.fate in (None, "pending") and not row.borrowed for row in rows):
            last = Standing.OWN
        elif any(place.admits(row) and not row.borrowed for row in rows):
            last = Standing.ADMITTED
        elif any(fate in PRIVATE for fate in (line.stray, *(row.fate for row in rows))):
            last = Standing.PRIVATE
        elif rows or (line.is_human and line.said):
            last = Standing.FOREIGN
        elif line.own:
            last = Standing.OWN
        elif last in (Standing.ADMITTED, Standing.OWN):
            last = Standing.NEUTRAL
        yield last


class Screen:
    """Judges the agent's words in a transcript.

    `notes` are the memories that its prompts held, and `state` is the rest of the graph's state.
    """

    def __init__(
        self, transcript: Transcript, notes: Iterable[Note], state: Sequence[Any] = ()
    ) -> None:
        self._state = state
        self._transcript, self._place = transcript, transcript.log.place
        self._notes = list(notes)
        outer, inner = transcript.outer, transcript.lines
        self._standing = dict(zip(inner, standings(inner, self._place), strict=True))
        self._outer_holds_private = False
        if outer:
            found = dict(zip(outer.lines, standings(outer.lines, self._place), strict=True))
            anywhere = Standing.PRIVATE in found.values()
            self._outer_holds_private = outer.prompts.held_private if outer.prompts else anywhere
            self._standing = found | self._standing

    def has_private(self, messages: Sequence[Any]) -> bool:
        """Whether any of these is a private run's."""
        if not (private := [x for x, its in self._standing.items() if its is Standing.PRIVATE]):
            return False
        ids = {chat.convert(message).id for message in messages}
        return None in ids or any(line.message.id in ids for line in private)

    @property
    def holds_private(self) -> bool:
        """Whether what the agent says now may come from a private turn."""
        prompts = self._transcript.prompts
        held = prompts.held_private if prompts else Standing.PRIVATE in self._standing.values()
        return held or self._outer_holds_private or self._may_hold_a_digest

    def repeats_foreign_words(self, text: str) -> bool:
        return bool(self._foreign.size and np.isin(words(text), self._unfamiliar(())).any())

    @cached_property
    def verdicts(self) -> dict[Line, Verdict]:
        """For each line that is the run's own."""
        found: dict[Line, Verdict] = {}
        private_before, passed_on, forgot = self._outer_holds_private, False, False
        results: list[Words] = []
        for line in self._transcript.lines:
            standing = self._standing[line]
            private_before |= standing is Standing.PRIVATE
            passed_on |= line.own and standing is not Standing.OWN
            # What was forgotten is still in this turn's prompt, and no later forget would find it.
            forgot |= line.own and is_a_forgetting(line.message)
            if standing is not Standing.OWN or not line.said:
                continue
            said = line.said._replace(by_agent=line.by_agent)
            exposed = line.prompt.held_private if line.prompt else private_before
            if line.is_users:
                verdict, passed_on = Verdict(said), False
            elif line.by_agent and not self._transcript.outer and (fate := self._fate_of_a_summary):
                verdict = Verdict(fate=fate)
            elif exposed or forgot or self._outer_holds_private or self._may_hold_a_digest:
                verdict = Verdict(fate="withheld")
            elif said.source == "tool" and not passed_on:  # It knows only what it was passed.
                verdict = Verdict(said)
                results += [words(said.text)] if self._foreign.size else []
            else:
                verdict = self._without_foreign_words(said, results)
            passed_on |= verdict != Verdict(said)
            found[line] = verdict
        return found

    def may_keep_result(self, result: BaseMessage) -> bool:
        """Whether all of a tool's result may be stored here."""
        return _call_of(result) not in self._unkept_results

    @cached_property
    def _unkept_results(self) -> set[tuple[object, object]]:
        def is_kept(line: Line) -> bool:
            if verdict := self.verdicts.get(line):
                return not verdict.fate and not verdict.borrowed
            return self._standing[line] in (Standing.ADMITTED, Standing.OWN)

        results = (line for line in self._transcript.lines if line.source == "tool")
        return {_call_of(line.message) for line in results if not is_kept(line)}

    @cached_property
    def _may_hold_a_digest(self) -> bool:
        """Whether the host may have put a summary of its own in place of words to keep out."""
        if not self._fate_of_a_summary:
            return False
        lines = (self._transcript.outer or self._transcript).lines
        return any(x.message.type == "system" for x in lines) or any(map(has_prose, self._state))

    @cached_property
    def _fate_of_a_summary(self) -> Fate | None:
        """It may tell of messages that are gone, so that its words cannot be checked."""
        transcript = self._transcript.outer or self._transcript
        present = {row for line in transcript.lines for row in line.origins}
        gone = [
            row
            for row in transcript.log.rows
            if row.author in ("user", None) and row not in present and not self._place.admits(row)
        ]
        return "off" if any(row.fate in PRIVATE for row in gone) else "withheld" if gone else None

    def _without_foreign_words(self, said: Said, results: Sequence[Words]) -> Verdict:
        if not self._foreign.size or not np.isin(words(said.text), self._foreign).any():
            return Verdict(said)
        unfamiliar = self._unfamiliar(results)
        if not (borrowed := tuple(np.flatnonzero(np.isin(words(said.text), unfamiliar)).tolist())):
            return Verdict(said)
        cut = [
            span
            for span in sentences(said.text)
            if np.isin(words(said.text[slice(*span)]), unfamiliar).any()
        ]
        left = replaced(said.text, cut, WITHHELD)
        if not cut or not any(char.isalnum() for char in left.replace(WITHHELD, "")):
            return Verdict(fate="withheld", borrowed=borrowed)
        return Verdict(said._replace(remainder=left, calls=()), borrowed=borrowed)

    def _unfamiliar(self, results: Sequence[Words]) -> Words:
        return np.setdiff1d(self._foreign, np.concatenate([self._familiar, *results]))

    @cached_property
    def _foreign(self) -> Words:
        found = [
            _words_of(note.text, by_agent=note.entry.source == "agent")
            for note in self._notes
            if not self._place.reads(note.space_id, shared=note.shared)
        ]
        for line, standing in self._in_view():
            if standing in (Standing.FOREIGN, Standing.PRIVATE):
                found += self._foreign_in(line)
            elif self._place.space.id != self._place.own.id and is_own_result(line.message):
                found.append(words(line.text))
        return np.concatenate([np.zeros(0, np.uint32), *found])

    def _foreign_in(self, line: Line) -> list[Words]:
        borrowed = [position for row in line.origins for position in row.borrowed]
        found = [words(line.text).take(borrowed, mode="clip")] if borrowed else []
        if found and any(self._place.admits(row._replace(fate=None)) for row in line.origins):
            return found  # The rest of it is the user's own, here.
        text = line.text
        for call in line.said.calls if line.said else ():  # A tool's names are the host's.
            text = text.replace(call.text, call.values)
        return [*found, _words_of(text, by_agent=line.source == "agent")]

    @cached_property
    def _familiar(self) -> Words:
        """The words that are here already, or that the user has said to this run."""
        found = [
            words(note.text)
            for note in self._notes
            if self._place.reads(note.space_id, shared=note.shared)
        ]
        for line, standing in self._in_view():
            stored = any(row.fate is None for row in line.origins)
            if standing in (Standing.ADMITTED, Standing.OWN) and (line.is_users or stored):
                found.append(words(line.text))
        return np.concatenate([np.zeros(0, np.uint32), *found])

    def _in_view(self) -> list[tuple[Line, Standing]]:
        return list(self._standing.items())[-_MESSAGES_IN_VIEW:]


def _call_of(result: BaseMessage) -> tuple[object, object]:
    return result.id, getattr(result, "tool_call_id", None)


def _words_of(text: str, *, by_agent: bool) -> Words:
    """An agent's replies share their everyday words, which tell nothing."""
    return telling_words(text) if by_agent else words(text)
