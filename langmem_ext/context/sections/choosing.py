"""Choosing what to recall for one message: information about it, before mere likeness to it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from langmem_ext.context.prompt import Request
from langmem_ext.context.sections.memories import note_of, with_rivals
from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.recall import query
from langmem_ext.recall.query import Query, Scope
from langmem_ext.recall.search import Found, allowed_records
from langmem_ext.recall.statements.bearing import Statements
from langmem_ext.recall.statements.detector import IMPERSONAL, PERSONAL, RECALLS
from langmem_ext.records import Kind
from langmem_ext.storage import entries
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text.english import own_words
from langmem_ext.text.english.wording import leans_on_context
from langmem_ext.text.sentences import WITHHELD
from langmem_ext.text.splitting import split

ADVICE_ON_TOPIC = 0.2
"""A lesson is worded for the task it came from, and missing one costs more than showing it."""
_BARS = {RECALLS: -4.0, PERSONAL: 0.0, IMPERSONAL: 3.0}
"""For each purpose, the log odds of being on topic that the best hit needs."""
_LEAST_SHARE, _LEAST_SHARE_OF_A_REQUEST = 0.03, 0.1
_HITS = 80
_ADVICE: tuple[Kind, ...] = ("lesson", "procedure", "preference", "task")
_ADVICE_HITS = 3
_STATEMENT_SPREAD = 0.6
_IDLE_WEIGHT, _REPLY_WEIGHT = 0.45, 0.65
_NEIGHBOUR_WEIGHT = 0.6
_LEADERS = 6
_ENDING_MESSAGES = 3
_STILL_FRESH = timedelta(days=3)
_STILL_DATED = timedelta(days=14)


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
        core, now = self.address.core, self.request.now
        scope = Scope(now=now, kinds=self.kinds, without=self.without, firsthand=True)
        parsed = (
            query.parse(self.text, now, core.encoder, encode=not self.by_keyword)
            if self.text.strip()
            else None
        )
        with self.address.read_all() as readable:
            notes = self._search(readable, parsed, scope) if parsed else []
            if self.opens_thread and leans_on_context(self.text):
                notes[3:3] = self._last_ending(readable)
            elif self.opens_thread and any(not note.loose for note in notes):
                ending = self._last_ending(readable)
                notes[3:3] = [n for n in ending if now - n.entry.valid_from < _STILL_FRESH]
            return with_rivals(readable, notes)

    def _search(self, readable: Sequence[StoredSpace], parsed: Query, scope: Scope) -> list[Note]:
        searcher, spaces = self.address.core.searcher, {space.id: space for space in readable}

        def noted(hit: Found, score: float) -> Note:
            return note_of(
                spaces[hit.space_id], hit.entry, f"score {hit.score:.2f}", hit.span, score
            )

        found = searcher.search(readable, parsed, scope, _HITS)
        notes = [noted(hit, score) for hit, score in _weighed(found, parsed)]
        notes += [near for note in notes[:2] for near in _neighbours(spaces[note.space_id], note)]
        if readable and not readable[0].shared:
            notes = self._with_statements(readable[0], notes, parsed, scope)
        kinds = [kind for kind in _ADVICE if self.kinds is None or kind in self.kinds]
        advice = searcher.search(readable, parsed, replace(scope, kinds=kinds), _ADVICE_HITS)
        notes[2:2] = [noted(hit, 1) for hit in advice if hit.score >= ADVICE_ON_TOPIC]
        notes[:_LEADERS] = [_with_choice(spaces[n.space_id], n) for n in notes[:_LEADERS]]
        return [_with_antecedent(spaces[n.space_id], n) for n in notes if n.text != WITHHELD]

    def _with_statements(
        self, own: StoredSpace, notes: list[Note], parsed: Query, scope: Scope
    ) -> list[Note]:
        """Add what the user has said that bears on the message, and what has changed since."""
        weight = parsed.purposes[PERSONAL] + parsed.purposes[RECALLS] / 4
        with self.address.core.searcher.indexes.use(own) as index:
            statements = Statements(index, allowed_records(own, index, scope), micros(scope.now))
            ranked = statements.ranked(parsed) if parsed.purposes[IMPERSONAL] < 0.5 else []
            ranked = ranked[: round(len(ranked) * min(1, 2 * parsed.purposes[PERSONAL]))]
            stored = {e.seq: e for e in entries.by_seqs(own, {each.seq for each in ranked})}
            for each in (each for each in ranked if each.seq in stored):
                score = weight * math.exp(-each.behind / _STATEMENT_SPREAD)
                note = note_of(own, stored[each.seq], "bears on the message", each.span, score)
                if not any(_stands_for(other, note) for other in notes):
                    old = scope.now - note.entry.valid_from > _STILL_DATED
                    notes.append(replace(note, loose=old))
            notes.sort(key=lambda note: -note.score)
            for place, note in enumerate(notes[:_LEADERS]):
                later = (
                    list(statements.updates(parsed, note.entry.seq, note.span))
                    if note.space_id == own.id
                    else []
                )
                said = {e.seq: e for e in entries.by_seqs(own, {each.seq for each in later})}
                why = f"said after {note.entry.id}"
                if since := [
                    note_of(own, said[u.seq], why, u.span) for u in later if u.seq in said
                ]:
                    notes[place] = replace(note, companions=since, loose=False)
        return notes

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


def _weighed(found: Sequence[Found], parsed: Query) -> Iterator[tuple[Found, float]]:
    """The hits that are worth showing, each with its share of the best one's claim to room."""
    bar = sum(parsed.purposes[purpose] * odds for purpose, odds in _BARS.items())
    best = {hit.space_id: hit.score for hit in reversed(found)}
    asks_back = parsed.purposes[RECALLS]
    least = _LEAST_SHARE + (1 - asks_back) ** 2 * (_LEAST_SHARE_OF_A_REQUEST - _LEAST_SHARE)
    for hit in found:
        if best[hit.space_id] >= 1 / (1 + math.exp(-bar)):
            weight = 1.0
            if hit.entry.kind == "episode" and not hit.informs:
                weight = _IDLE_WEIGHT if hit.entry.source == "user" else _REPLY_WEIGHT
            if (share := hit.score / found[0].score) >= least:
                yield hit, share * (asks_back + (1 - asks_back) * weight * found[0].score)


def _stands_for(memory: Note, statement: Note) -> bool:
    """Whether it is a record that quotes all of the statement."""
    said = statement.entry.text[slice(*statement.span)].rstrip(".!")
    return statement.entry.id in memory.entry.derived_from and said in (memory.entry.quote or "")


def _neighbours(space: StoredSpace, note: Note) -> Iterator[Note]:
    """The passages on either side of a good hit, in a long message."""
    spans = split(note.entry.text) if len(note.entry.text) > note.span[1] - note.span[0] else []
    if note.span in spans:
        place = spans.index(note.span)
        for step in (1, -1, 2, 3):
            if 0 <= place + step < len(spans):
                score = note.score * _NEIGHBOUR_WEIGHT ** abs(step)
                yield note_of(space, note.entry, "beside a good hit", spans[place + step], score)


def _with_choice(space: StoredSpace, note: Note) -> Note:
    """An offer of options comes with the user's choice, which shares no word with a question."""
    if (note.entry.kind, note.entry.source) != ("episode", "agent"):
        return note
    answer = entries.episode_beside(space, note.entry, after=True)
    if not answer or answer.source != "user" or not own_words.picks(answer.text):
        return note
    chosen = note_of(space, answer, f"answers {note.entry.id}")
    return replace(note, companions=[*note.companions, chosen])


def _with_antecedent(space: StoredSpace, note: Note) -> Note:
    """A "yes" or "the second one" comes whole, and with what it answers."""
    entry = note.entry
    if entry.source != "user" or entry.kind != "episode" or not own_words.leans(entry.text):
        return note
    whole = replace(
        note_of(space, entry, note.why, None, note.score),
        loose=note.loose,
        companions=note.companions,
    )
    asked = entries.episode_beside(space, entry, after=False)
    if asked and asked.source == "agent" and (span := own_words.antecedent(entry.text, asked.text)):
        answered = replace(note_of(space, asked, f"answered by {entry.id}", span), loose=note.loose)
        return replace(whole, companions=[*whole.companions, answered])
    return whole
