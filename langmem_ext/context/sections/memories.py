"""Making notes of records: the pinned ones, and those that an earlier call showed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from langmem_ext.context.conversation import Conversation
from langmem_ext.context.sections.rendering import Note
from langmem_ext.records import Entry
from langmem_ext.storage import entries, withheld
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.turn_state import Shown
from langmem_ext.text.english.own_words import is_vital
from langmem_ext.text.english.wording import leans_on_context
from langmem_ext.text.messages import shorten, text_of
from langmem_ext.text.sentences import Span
from langmem_ext.writing.reconcile import outdating, rivals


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
        outdated=list(_outdated(space, entry, span)),
        score=score,
    )


def _outdated(space: StoredSpace, entry: Entry, span: Span) -> Iterator[tuple[Span, datetime]]:
    if entry.kind != "episode" or not entry.valid_to:
        return
    for retired in outdating(entry, entries.derived_from(space, [entry.id])):
        quote = next((q for q in retired.quotes if q in entry.text), entry.text)
        start = entry.text.index(quote)
        start, stop = max(start, span[0]), min(start + len(quote), span[1])
        if start < stop and retired.valid_to:
            yield (start - span[0], stop - span[0]), retired.valid_to


def with_rivals(readable: Sequence[StoredSpace], notes: Iterable[Note]) -> list[Note]:
    completed = []
    for note in notes:
        if note.entry.status == "disputed":
            space = next(space for space in readable if space.id == note.space_id)
            others = rivals(note.entry, entries.disputed(space))
            note = replace(
                note,
                loose=False,
                companions=[*note.companions]
                + [note_of(space, e, f"disputes {note.entry.id}") for e in others],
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
        replace(
            note_of(*found[space_id, record_id], "fixed for this turn", (start, stop)), loose=loose
        )
        for space_id, record_id, start, stop, loose in refs
        if (space_id, record_id) in found
    ]
