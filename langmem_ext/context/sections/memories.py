"""Making notes of records: the pinned ones, and those that an earlier call showed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from langmem_ext.context.conversation import Conversation
from langmem_ext.context.sections.rendering import Note
from langmem_ext.reader.labels import Aim
from langmem_ext.reader.reader import Reader
from langmem_ext.reader.traits import LEANS, is_vital
from langmem_ext.records import TRUST, Entry
from langmem_ext.storage import entries, withheld
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.turn_state import Shown
from langmem_ext.support import filters, inputs
from langmem_ext.text import answers
from langmem_ext.text.messages import shorten, text_of
from langmem_ext.text.sentences import Span
from langmem_ext.text.terms import terms
from langmem_ext.writing.reconcile import outdating, rivals

CARRIED_OVER = "fixed for this turn"
_DUE_SOON, _OVERDUE, _MOST_DUE = timedelta(days=7), timedelta(days=3), 5
_CHARS_PER_TOKEN, _LONG_PIN = 8, 300


def _leans_on_context(text: str, aim: Aim | None) -> bool:
    """Whether a message makes little sense without what came before it."""
    return not terms(text[:500]) or bool(aim and max(aim.of("leaning"), aim.of("resume")) > 0.5)


def search_text(conversation: Conversation, reader: Reader) -> str:
    """The user's message and, if it is a short follow-up, the turn before it."""
    text = text_of(conversation.question)
    if not _leans_on_context(text, reader.aim(inputs.clean(shorten(text, 2_000)))):
        return text
    spoken = (
        s.messages[0] for s in conversation.backwards(conversation.position) if len(s.messages) == 1
    )
    before = [shorten(text_of(m), 250 if m.type == "human" else 150) for m in islice(spoken, 2)]
    return " ".join([*reversed(before), text])


def pinned(
    readable: Sequence[StoredSpace], now: datetime, profile: Collection[str], room: int
) -> list[Note]:
    """What is in every prompt, most important first.

    That is health, the profile, what a person pinned, the newest pins, and tasks that are soon due.
    Shared pins far beyond `room` tokens are left to be recalled like any other record.
    """
    own = [space for space in readable if not space.shared]
    values = {
        key: (s, held) for s in reversed(own) for key, held in _by_key(s, profile, now).items()
    }
    found = {e.id: (space, e, "profile") for space, held in values.values() for e in held}
    standing = entries.pinned_or_due(readable, now, now - _OVERDUE, now + _DUE_SOON)
    for space in readable:
        pins = (e for e in reversed(standing[space.id]) if e.pinned and e.id not in found)
        found |= {entry.id: (space, entry, "pinned") for entry in pins}
    ordered, characters = [], 0
    for space, entry, why in sorted(
        found.values(),
        key=lambda f: (f[0].shared, not is_vital(f[1].traits), f[2] != "profile", f[1].auto_pinned),
    ):
        if space.shared and characters > _CHARS_PER_TOKEN * room:
            break
        ordered.append(_with_question(space, note_of(space, entry, why)))
        characters += min(len(entry.text), _LONG_PIN)
    due = [
        note_of(space, entry, "due soon")
        for space in own
        for entry in sorted(standing[space.id], key=lambda e: (e.due_at or now, e.seq))
        if entry.id not in found and entry.trust > TRUST["tool"]
    ]
    return with_rivals(readable, [*ordered, *due[:_MOST_DUE]], now)


def _with_question(space: StoredSpace, pin: Note) -> Note:
    """A pinned "yes" or "shellfish" comes with the question that it answers."""
    entry, companions = pin.entry, []
    if entry.traits & LEANS and entry.text == entry.quote:
        said = {e.seq: e for e in entries.by_ids(space, entry.derived_from[:1])}
        for seq, asked in entries.episodes_beside(space, said, after=False).items():
            if asked.source == "agent" and (span := answers.last_question(asked.text)):
                start = max(said[seq].text.find(entry.text), 0)
                companions = [
                    note_of(space, asked, f"answered by {entry.id}", span),
                    note_of(space, said[seq], pin.why, (start, start + len(entry.text))),
                ]
    return replace(pin, companions=companions)


def _by_key(
    space: StoredSpace, keys: Collection[str], now: datetime
) -> dict[str | None, list[Entry]]:
    held = entries.holding(space, keys, now) if keys else []
    return {key: [e for e in held if e.key == key] for key in dict.fromkeys(e.key for e in held)}


def matching(notes: Iterable[Note], where: Mapping[str, Any]) -> list[Note]:
    """Also what came along with a hit must pass the filter."""
    kept = (note for note in notes if filters.matches(note.entry.metadata, where))
    return [replace(note, companions=matching(note.companions, where)) for note in kept]


def pins_within(pins: Iterable[Note], where: Mapping[str, Any]) -> list[Note]:
    """A user's own pin holds everywhere, unless it is marked as being for somewhere else.

    An allergy holds even then. A shared pin must pass, as the filter may say who can see it.
    """

    def holds(pin: Note) -> bool:
        unmarked = filters.fields(where).isdisjoint(pin.entry.metadata)
        everywhere = not pin.shared and (unmarked or is_vital(pin.entry.traits))
        return everywhere or filters.matches(pin.entry.metadata, where)

    return [replace(p, companions=pins_within(p.companions, where)) for p in filter(holds, pins)]


def labelled(notes: Iterable[Note], profile: Collection[str]) -> list[Note]:
    return [replace(n, label=n.entry.key) if n.entry.key in profile else n for n in notes]  # type: ignore[arg-type]


def note_of(space: StoredSpace, entry: Entry, why: str, span: Span | None = None) -> Note:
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


def with_rivals(
    readable: Sequence[StoredSpace], notes: Iterable[Note], now: datetime
) -> list[Note]:
    """Each with the other sides of its dispute, and what holds now with what is to come."""
    completed, spaces = [], {space.id: space for space in readable}
    for note in notes:
        entry, others = note.entry, []
        space = spaces[note.space_id]
        if entry.status == "disputed":
            sides = rivals(entry, entries.disputed(space))
            others += [note_of(space, side, f"disputes {entry.id}") for side in sides]
        if entry.kind != "episode" and (entry.valid_to or entry.valid_from > now):
            values = (e for e in entries.in_slot(space, entry.slot) if e.is_current(now))
            others += [note_of(space, e, f"goes with {entry.id}") for e in values if e != entry]
        companions = [*note.companions, *others]
        completed.append(replace(note, by_month=False, companions=companions) if others else note)
    return completed


def by_reference(
    readable: Sequence[StoredSpace], refs: Sequence[Shown], now: datetime
) -> list[Note]:
    """The notes that an earlier call in this turn showed, less any since retired."""
    named = {ref.space_id for ref in refs}
    found = {
        (space.id, entry.id): (space, entry)
        for space in readable
        if space.id in named
        for entry in entries.by_ids(
            space, [ref.record_id for ref in refs if ref.space_id == space.id]
        )
        if entry.is_current(now) or entry.kind == "summary"
    }
    return [
        replace(
            note_of(*found[ref[:2]], CARRIED_OVER, (ref.start, ref.stop)),
            by_month=ref.by_month,
            borrowed=ref.borrowed,
            ended=ref.ended,
            step=ref.step,
            held=ref.held,
        )
        for ref in refs
        if ref[:2] in found
    ]
