"""Finding the memories that a prompt could use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice

from langmem_ext.context.conversation import Conversation
from langmem_ext.context.prompt import Request
from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.recall import query
from langmem_ext.recall.search import Found
from langmem_ext.records import Entry, Kind
from langmem_ext.storage import entries, withheld
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.turn_state import Shown
from langmem_ext.text.english.standing import is_vital
from langmem_ext.text.english.wording import leans_on_context
from langmem_ext.text.messages import shorten, text_of
from langmem_ext.text.sentences import WITHHELD, Span
from langmem_ext.text.splitting import split
from langmem_ext.writing.reconcile import rivals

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


def pinned(readable: Sequence[StoredSpace], now: datetime) -> list[Note]:
    """Most important first: health, then what a person pinned, then the newest."""
    found = ((space, e) for space in readable for e in reversed(entries.pinned(space, now)))
    notes = [note_of(space, entry, "pinned") for space, entry in found]
    notes.sort(key=lambda n: (n.shared, not is_vital(n.entry), n.entry.auto_pinned))
    return with_rivals(readable, notes)


def note_of(
    space: StoredSpace, entry: Entry, why: str, span: Span | None = None, score: float = 1
) -> Note:
    """Of one passage, or of the whole record."""
    span = span or (0, len(entry.text))
    hidden = withheld.in_passage(space, entry, span)
    return Note(
        space_id=space.id,
        shared=space.shared,
        entry=entry,
        span=span,
        why=why,
        hidden=hidden,
        score=score,
    )


def with_rivals(readable: Sequence[StoredSpace], notes: Iterable[Note]) -> list[Note]:
    completed = []
    for note in notes:
        if note.entry.status == "disputed":
            space = next(space for space in readable if space.id == note.space_id)
            others = rivals(note.entry, entries.disputed(space))
            note = replace(
                note, companions=[note_of(space, e, f"disputes {note.entry.id}") for e in others]
            )
        completed.append(note)
    return completed


def by_reference(
    readable: Sequence[StoredSpace], refs: Sequence[Shown], now: datetime
) -> list[Note]:
    """The notes that an earlier call in this turn showed, less any since retired."""
    found = {
        (space.id, entry.id): (space, entry)
        for space in readable
        for entry in entries.by_ids(
            space, [ref.record_id for ref in refs if ref.space_id == space.id]
        )
        if entry.is_current(now) or entry.kind == "summary"
    }
    return [
        note_of(*found[space_id, record_id], "fixed for this turn", (start, stop))
        for space_id, record_id, start, stop in refs
        if (space_id, record_id) in found
    ]


@dataclass(frozen=True)
class Recall:
    """One turn's search."""

    address: Address
    request: Request
    text: str
    kinds: Sequence[Kind] | None
    without: Mapping[int, Sequence[int]]
    opens_thread: bool

    def __call__(self) -> list[Note]:
        core, now = self.address.core, self.request.now
        scope = query.Scope(now=now, kinds=self.kinds, without=self.without)
        parsed = query.parse(self.text, now, core.encoder) if self.text.strip() else None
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
            spaces = {space.id: space for space in readable}
            notes = [
                note_of(spaces[h.space_id], h.entry, f"score {h.score:.2f}", h.span, h.score)
                for h in found
                if h.text != WITHHELD
            ]
            if self.opens_thread and leans_on_context(self.text):
                notes[3:3] = self._last_ending(readable)
            elif self.opens_thread and notes:
                ending = self._last_ending(readable)
                notes[3:3] = [n for n in ending if now - n.entry.valid_from < _STILL_FRESH]
            unique: dict[object, Note] = {}
            for note in notes:
                unique.setdefault(note.ref[:2], note)
            return with_rivals(readable, unique.values())

    def _last_ending(self, readable: Sequence[StoredSpace]) -> list[Note]:
        if not readable or readable[0].shared or (self.kinds and "episode" not in self.kinds):
            return []
        own = readable[0]
        ending = entries.last_thread(
            own, self.request.thread_id, self.request.now, _ENDING_MESSAGES
        )
        return [
            note_of(own, e, "how the last thread ended", split(e.text, 300)[-(e.source == "agent")])
            for e in reversed(ending)
            if e.seq not in self.without.get(own.id, ())
        ]
