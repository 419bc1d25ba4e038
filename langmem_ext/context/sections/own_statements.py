"""Notes of what the user has said that bears on a message, and of what they have said since."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from langmem_ext.context.sections.memories import note_of
from langmem_ext.context.sections.rendering import Note
from langmem_ext.recall.query import Query
from langmem_ext.recall.statements import Statements
from langmem_ext.storage import entries
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text.sentences import sentence_around

_SPREAD, _SPREAD_OF_A_REQUEST = 0.45, 0.2
_TASTES, _TASTE_SCORE = 3, 0.9
_SAME_MESSAGE_WEIGHT = 0.6
_STILL_DATED = timedelta(days=14)


def bearing(
    own: StoredSpace, statements: Statements, asked: Query, hits: Sequence[Note], now: datetime
) -> Iterator[Note]:
    """Even a question of general knowledge gets the user's tastes, if it is on their subject."""
    personal = asked.general < 0.5
    ranked = statements.ranked(asked) if personal or hits else []
    tastes = [each for each in ranked if each.is_taste and asked.asks_back < 0.5][:_TASTES]
    others = ranked[: round(len(ranked) * min(1, 2 * asked.personal))] if personal else []
    chosen = dict.fromkeys([*tastes, *others])
    stored = {entry.seq: entry for entry in entries.by_seqs(own, {each.seq for each in chosen})}
    spread, used = _SPREAD + asked.asking * (_SPREAD_OF_A_REQUEST - _SPREAD), set()
    memories = [hit for hit in hits if hit.entry.quote]
    for each in (each for each in chosen if each.seq in stored):
        entry = stored[each.seq]
        score = (asked.personal + asked.asks_back / 4) * math.exp(-each.behind / spread)
        score *= _SAME_MESSAGE_WEIGHT if each.seq in used else 1
        used.add(each.seq)
        if any(_quotes(hit, entry.id, entry.text[slice(*each.span)]) for hit in memories):
            continue
        span = sentence_around(entry.text, each.span)
        score = max(score, _TASTE_SCORE) if each in tastes else score
        note = note_of(own, entry, "bears on the message", span, score)
        yield replace(note, loose=now - entry.valid_from > _STILL_DATED)


def with_updates(
    own: StoredSpace, statements: Statements, notes: Sequence[Note], leaders: int
) -> Iterator[Note]:
    """Each note with what was said later on its matter."""
    passages = [(n.entry.seq, n.span) if n.space_id == own.id else None for n in notes]
    later = statements.updates(passages, leaders)
    said = {e.seq: e for e in entries.by_seqs(own, {each.seq for found in later for each in found})}
    for note, found in zip(notes, later, strict=True):
        why = f"said after {note.entry.id}"
        since = [
            note_of(own, entry, why, sentence_around(entry.text, each.span))
            for each in found
            if (entry := said.get(each.seq))
        ]
        yield replace(note, companions=since, loose=False) if since else note


def _quotes(memory: Note, episode_id: str, statement: str) -> bool:
    entry = memory.entry
    return episode_id in entry.derived_from and statement.rstrip(".!") in (entry.quote or "")
