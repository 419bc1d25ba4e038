"""Searching for what a model should read, and making notes of it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from langmem_ext.context.sections.memories import note_of, with_rivals
from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.recall.gathering import LISTED
from langmem_ext.recall.lines import Found
from langmem_ext.recall.query import Query, Scope
from langmem_ext.recall.worth import unanswered
from langmem_ext.storage.spaces import StoredSpace

_STILL_DATED = timedelta(days=14)
_LIKELY, _LIKELY_ENTRY, _LEADING = 0.3, 0.01, 10


def notes_for(
    address: Address, query: Query, scope: Scope, explained: tuple[int, int] | None = None
) -> list[Note]:
    """The lines that may be worth their tokens, best first. The packer has the last word."""
    found = address.search(query, replace(scope, for_model=True), LISTED, explained)
    with address.read_all() as readable:
        # A grant may have been revoked since the search.
        found = [each for each in found if any(each.space_id == s.id for s in readable)]
        notes, listing = as_notes(readable, found, query, scope), _wants_a_list(query, found)
    stakes = unanswered(found[0].score) if found and not listing else 1
    return [
        replace(note, likely=_is_likely(each, found[0], listing), decisive=note.decisive * stakes)
        for note, each in zip(notes, found, strict=True)
    ]


def as_notes(
    readable: Sequence[StoredSpace], found: Sequence[Found], query: Query, scope: Scope
) -> list[Note]:
    """One for each line, with its companions and its rivals."""
    needs_days = query.periods or sum(f.score * (f.decisive - 0.5) for f in found) > 0
    dated_from = None if needs_days else scope.now - _STILL_DATED
    spaces = {space.id: space for space in readable}
    notes = [_note(spaces[each.space_id], each, query, dated_from) for each in found]
    return with_rivals(readable, notes, scope.now)


def _wants_a_list(query: Query, found: Sequence[Found]) -> bool:
    """A question about the past does too, if what answers it best are entries of a series."""
    entries = sum(each.belongs_in_a_list for each in found[:_LEADING]) / _LEADING
    return query.chance_of("list") + entries * query.chance_of("past") > 0.5


def _is_likely(found: Found, best: Found, listing: bool) -> bool:
    """A list is right only if it is whole, so its entries are given the benefit of the doubt."""
    on_topic = found.topic == best.topic
    if listing and found.entry.source != "agent" and (found.belongs_in_a_list or on_topic):
        in_the_series = on_topic and found.belongs_in_a_list
        bar = _LIKELY_ENTRY * (best.score if in_the_series else 1)
        return found.score >= bar + _LIKELY * found.private * (not on_topic)
    return found.score >= _LIKELY


def _note(space: StoredSpace, found: Found, query: Query, dated_from: datetime | None) -> Note:
    return replace(
        note_of(space, found.entry, found.role or f"score {found.score:.3f}", found.span),
        score=found.score,
        optional=True,
        decisive=found.decisive,
        private=found.private * (1 - query.needs(found.topic)),
        topic=found.topic,
        signals=found.why,
        borrowed=found.borrowed,
        ended=tuple(found.ended),
        by_month=bool(dated_from and found.entry.valid_from < dated_from),
        companions=[_note(space, each, query, dated_from) for each in found.companions],
    )
