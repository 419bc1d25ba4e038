"""Choosing what to recall for one message: information about it, before mere likeness to it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from langmem_ext.context.prompt import Request
from langmem_ext.context.sections import companions, overview, own_statements
from langmem_ext.context.sections.memories import leans_on_context, note_of, with_rivals
from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.reader import traits
from langmem_ext.recall.query import Query, Scope
from langmem_ext.recall.search import Found, allowed_records
from langmem_ext.recall.statements import Statements
from langmem_ext.records import Kind
from langmem_ext.storage import entries
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text.sentences import WITHHELD
from langmem_ext.text.splitting import split

ADVICE_ON_TOPIC = 0.15
"""A lesson is worded for the task it came from, and missing one costs more than showing it."""
_ASKING_BACK_BAR, _GENERAL_BAR = -4.0, 3.0
"""For these purposes, the log odds of being on topic that the best hit needs."""
_LEAST_SHARE, _LEAST_SHARE_OF_A_REQUEST = 0.03, 0.1
_SURELY_ON_TOPIC = 0.99
_LESSON_FITS = 0.6
"""One that was made of a failed call has its task and its error as cues, and must match one."""
_HITS = 80
_ADVICE: tuple[Kind, ...] = ("lesson", "procedure", "preference", "task")
_ADVICE_HITS, _WHOLE_ADVICE = 3, 2_500
_IDLE_WEIGHT, _REPLY_WEIGHT = 0.45, 0.65
_WHOLE_HITS, _LEADERS = 3, 6
_ENDING_MESSAGES = 3
_STILL_FRESH = timedelta(days=3)


@dataclass(frozen=True)
class Recall:
    """One turn's search."""

    address: Address
    request: Request
    text: str
    kinds: Sequence[Kind] | None
    without: Mapping[int, Sequence[int]]
    opens_thread: bool
    by_keyword: bool = False

    def __call__(self) -> list[Note]:
        now = self.request.now
        scope = Scope(
            now=now,
            kinds=self.kinds,
            where=self.request.where,
            without=self.without,
            firsthand=True,
            hurried=True,
        )
        parsed = (
            self.address.parse(self.text, now, encode=not self.by_keyword)
            if self.text.strip()
            else None
        )
        kinds = [kind for kind in _ADVICE if self.kinds is None or kind in self.kinds]
        wanted = [(scope, _HITS), (replace(scope, kinds=kinds), _ADVICE_HITS)]
        found, advice = self.address.searches(parsed, wanted) if parsed else ([], [])
        with self.address.read_all() as readable:
            notes = self._notes(readable, parsed, scope, found, advice) if parsed else []
            if self.opens_thread and leans_on_context(self.text, parsed.aim if parsed else None):
                notes[3:3] = self._last_ending(readable)
            elif self.opens_thread and any(not note.loose for note in notes):
                ending = self._last_ending(readable)
                notes[3:3] = [n for n in ending if now - n.entry.valid_from < _STILL_FRESH]
            return with_rivals(readable, notes, now)

    def _notes(
        self,
        readable: Sequence[StoredSpace],
        parsed: Query,
        scope: Scope,
        found: Sequence[Found],
        advice: Sequence[Found],
    ) -> list[Note]:
        searcher, spaces = self.address.core.searcher, {space.id: space for space in readable}

        def noted(hit: Found, score: float) -> Note:
            return note_of(
                spaces[hit.space_id], hit.entry, f"score {hit.score:.2f}", hit.span, score
            )

        # A grant may have been revoked since the search.
        found, advice = ([h for h in hits if h.space_id in spaces] for hits in (found, advice))
        notes = [noted(hit, score) for hit, score in _weighed(found, parsed)]
        around = [n for hit in notes[:2] for n in companions.neighbours(spaces[hit.space_id], hit)]
        notes[_WHOLE_HITS:] = [
            part
            for hit in notes[_WHOLE_HITS:]
            for part in companions.gist_first(spaces[hit.space_id], hit, parsed.text)
        ]
        notes += around
        wants_overview = bool(parsed.aim and parsed.aim.of("overview") > 0.5)
        notes = [] if wants_overview else notes
        for own in (space for space in readable if not space.shared):
            with searcher.indexes.use(own) as index:
                allowed = allowed_records(own, index, scope)
                said = Statements(
                    index, allowed, micros(scope.now), None if wants_overview else parsed
                )
                if wants_overview:
                    notes += overview.of(own, said, scope)
                else:
                    notes += list(own_statements.bearing(own, said, parsed, notes, scope.now))
                notes.sort(key=lambda note: -note.score)
                notes = list(own_statements.with_updates(own, said, notes, _LEADERS))
        advice_bar = ADVICE_ON_TOPIC + parsed.general * (_LESSON_FITS - ADVICE_ON_TOPIC)
        notes[2:2] = [
            noted(
                replace(hit, span=(0, len(hit.entry.text)))
                if len(hit.entry.text) <= _WHOLE_ADVICE
                else hit,
                1,
            )
            for hit in advice
            if hit.score >= (_LESSON_FITS if hit.entry.source == "tool" else advice_bar)
        ]
        notes[:_LEADERS] = companions.with_choices(spaces, notes[:_LEADERS])
        return list(companions.with_antecedents(spaces, [n for n in notes if n.text != WITHHELD]))

    def _last_ending(self, readable: Sequence[StoredSpace]) -> list[Note]:
        if not readable or readable[0].shared or (self.kinds and "episode" not in self.kinds):
            return []
        own, request = readable[0], self.request
        return [
            note_of(own, e, "how the last thread ended", split(e.text, 300)[-(e.source == "agent")])
            for e in reversed(
                entries.last_thread(own, request.thread_id, request.now, _ENDING_MESSAGES)
            )
            if e.seq not in self.without.get(own.id, ())
        ]


def lessons_for(
    address: Address, errors: Sequence[str], request: Request, kinds: Sequence[Kind] | None
) -> list[Note]:
    """What was learned from errors like those that the agent has just met."""
    wanted = [kind for kind in _ADVICE[:2] if kinds is None or kind in kinds]
    notes, now = [], request.now
    scope = Scope(now=now, kinds=wanted, where=request.where, hurried=True)
    for error in errors if wanted else ():
        hits = address.search(address.parse(error, now), scope, 2)
        with address.read_all() as readable:
            spaces = {space.id: space for space in readable}
            notes += [
                note_of(spaces[hit.space_id], hit.entry, "for the error just met")
                for hit in hits
                if hit.score >= _LESSON_FITS and hit.space_id in spaces
            ]
    return notes


def _weighed(found: Sequence[Found], parsed: Query) -> Iterator[tuple[Found, float]]:
    """The hits that are worth showing, each with its share of the best one's claim to room."""
    bar = parsed.asks_back * _ASKING_BACK_BAR + parsed.general * _GENERAL_BAR
    best = {hit.space_id: hit.score for hit in reversed(found)}
    # A question of fact that memory matches this closely is about the user's own things.
    asks_back = parsed.asks_back + parsed.general * any(
        hit.score > _SURELY_ON_TOPIC for hit in found[:1]
    )
    least = _LEAST_SHARE + (1 - asks_back) ** 2 * (_LEAST_SHARE_OF_A_REQUEST - _LEAST_SHARE)
    for hit in found:
        if best[hit.space_id] >= 1 / (1 + math.exp(-bar)):
            weight = 1.0
            if hit.entry.kind == "episode" and not hit.traits & traits.TELLS:
                weight = _IDLE_WEIGHT if hit.entry.source == "user" else _REPLY_WEIGHT
            if (share := hit.score / found[0].score) >= least:
                yield hit, share * (asks_back + (1 - asks_back) * weight * found[0].score)
