"""Finding the memories that a prompt could use."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from langmem_ext.context.conversation import Conversation
from langmem_ext.context.rendering import Note
from langmem_ext.core import Address
from langmem_ext.messages import shorten, text_of
from langmem_ext.recall import query
from langmem_ext.recall.passages import split
from langmem_ext.recall.search import Found
from langmem_ext.recall.terms import terms
from langmem_ext.records import Entry, Kind
from langmem_ext.sentences import WITHHELD, Span
from langmem_ext.storage import entries, withheld
from langmem_ext.storage.spaces import Tx
from langmem_ext.writing.reconcile import rivals
from langmem_ext.writing.standing import is_vital

ON_TOPIC = 0.5
"""If no hit scores this much, the message is about nothing that memory knows."""
ADVICE_ON_TOPIC = 0.2
"""A lesson is worded for the task it came from, and missing one costs more than showing it."""
LEAST_SCORE = 0.03
_HITS = 80
_ADVICE: tuple[Kind, ...] = ("lesson", "procedure", "preference", "task")
_ADVICE_HITS = 3
_ENDING_MESSAGES = 3
_STILL_FRESH = timedelta(days=3)

_RESUMES = re.compile(
    r"\b(?:where (?:were|was|did) (?:we|i)\b(?: (?:leave|get|stop)|\W*$)|left off|last time"
    r"|i'm back|back again"
    r"|(?:pick|catch) (?:\w+ )?up|carry on|continue|any (?:news|updates?|progress)|as "
    r"(?:we )?discussed)",
    re.IGNORECASE,
)
_LEANS = re.compile(
    r"^\W*(?:and|but|so|also|what about|how about|hi|hello|hey|good morning|yes|no|ok|okay)\b"
    r"|\b(?:it|this|those|these|them|they|he|she|him|her|ones?|other|again|still|else|same|instead)\b"
    r"|\b(?:that|there)\W*$",
    re.IGNORECASE,
)


def leans_on_context(text: str) -> bool:
    """Whether a message makes little sense without what came before it."""
    content = len(terms(text[:500]))
    return not content or bool(
        _RESUMES.search(text[:500]) or (content <= 4 and _LEANS.search(text[:500]))
    )


def search_text(conversation: Conversation) -> str:
    """The current message and, if it is a short follow-up, the turn before it."""
    text = text_of(conversation.current)
    if not leans_on_context(text):
        return text
    spoken = (
        s.messages[0] for s in conversation.backwards(conversation.position) if len(s.messages) == 1
    )
    before = [shorten(text_of(m), 250 if m.type == "human" else 150) for m in islice(spoken, 2)]
    return " ".join([*reversed(before), text])


def pinned(readable: Sequence[Tx], now: datetime) -> list[Note]:
    """Most important first: health, then what a person pinned, then the newest."""
    notes = [
        note_of(tx, entry, "pinned")
        for tx in readable
        for entry in reversed(entries.pinned(tx, now))
    ]
    notes.sort(
        key=lambda n: (
            n.shared,
            not is_vital(n.entry),
            n.entry.auto_pinned,
        )
    )
    return with_rivals(readable, notes)


def note_of(tx: Tx, entry: Entry, why: str, span: Span | None = None) -> Note:
    """Of one passage, or of the whole record."""
    span = span or (0, len(entry.text))
    hidden = withheld.in_passage(tx, entry, span)
    return Note(space_id=tx.id, shared=tx.shared, entry=entry, span=span, why=why, hidden=hidden)


def with_rivals(readable: Sequence[Tx], notes: Iterable[Note]) -> list[Note]:
    completed = []
    for note in notes:
        if note.entry.status == "disputed":
            tx = next(tx for tx in readable if tx.id == note.space_id)
            others = rivals(note.entry, entries.disputed(tx))
            note = replace(
                note, companions=[note_of(tx, e, f"disputes {note.entry.id}") for e in others]
            )
        completed.append(note)
    return completed


def by_reference(
    readable: Sequence[Tx], refs: Sequence[Sequence[Any]], now: datetime
) -> list[Note]:
    """The notes that an earlier call in this turn showed, less any since retired."""
    found = {
        (tx.id, entry.id): (tx, entry)
        for tx in readable
        for entry in entries.by_ids(tx, [ref[1] for ref in refs if ref[0] == tx.id])
        if entry.is_current(now) or entry.kind == "summary"
    }
    return [
        note_of(*found[space_id, record_id], "fixed for this turn", (start, stop))
        for space_id, record_id, start, stop in refs
        if (space_id, record_id) in found
    ]


@dataclass(frozen=True, kw_only=True)
class Recall:
    """One turn's search."""

    address: Address
    text: str
    now: datetime
    kinds: Sequence[Kind] | None
    without: Mapping[int, Sequence[int]]
    thread_id: str | None
    opens_thread: bool

    def __call__(self) -> list[Note]:
        core = self.address.core
        scope = query.Scope(now=self.now, kinds=self.kinds, without=self.without)
        parsed = query.parse(self.text, self.now, core.encoder) if self.text.strip() else None
        with self.address.read_all() as readable:
            found: list[Found] = []
            if parsed:
                found = core.searcher.search(readable, parsed, scope, _HITS)
                on_topic = {hit.space_id for hit in found if hit.score >= ON_TOPIC}
                found = [h for h in found if h.space_id in on_topic and h.score >= LEAST_SCORE]
                kinds = [kind for kind in _ADVICE if self.kinds is None or kind in self.kinds]
                advice = core.searcher.search(
                    readable, parsed, replace(scope, kinds=kinds), _ADVICE_HITS
                )
                found[2:2] = [hit for hit in advice if hit.score >= ADVICE_ON_TOPIC]
            shared = {tx.id for tx in readable if tx.shared}
            notes = [
                Note(
                    space_id=hit.space_id,
                    shared=hit.space_id in shared,
                    entry=hit.entry,
                    span=hit.span,
                    hidden=hit.hidden,
                    score=hit.score,
                    why=f"score {hit.score:.2f}",
                )
                for hit in found
                if hit.text != WITHHELD
            ]
            if self.opens_thread and leans_on_context(self.text):
                notes[3:3] = self._last_ending(readable)
            elif self.opens_thread and notes:
                ending = self._last_ending(readable)
                notes[3:3] = [n for n in ending if self.now - n.entry.valid_from < _STILL_FRESH]
            unique: dict[object, Note] = {}
            for note in notes:
                unique.setdefault(note.ref[:2], note)
            return with_rivals(readable, unique.values())

    def _last_ending(self, readable: Sequence[Tx]) -> list[Note]:
        if not readable or readable[0].shared or (self.kinds and "episode" not in self.kinds):
            return []
        own = readable[0]
        return [
            note_of(
                own,
                entry,
                "how the last thread ended",
                split(entry.text, 300)[-1 if entry.source == "agent" else 0],
            )
            for entry in reversed(
                entries.last_thread(own, self.thread_id, self.now, _ENDING_MESSAGES)
            )
            if entry.seq not in self.without.get(own.id, ())
        ]
