"""What to show a user who asks what is known about them: a little of everything."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from langmem_ext.context.sections.memories import note_of
from langmem_ext.context.sections.rendering import Note
from langmem_ext.recall.query import Scope
from langmem_ext.recall.statements import Statements
from langmem_ext.records import CURRENT, Kind
from langmem_ext.storage import entries
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text.sentences import sentence_around

_KINDS: tuple[Kind, ...] = ("fact", "preference", "task")
_MOST = 80
_WHY = "part of an overview"


def of(space: StoredSpace, said: Statements, scope: Scope) -> list[Note]:
    """Its memories of each kind and its most varied statements, taking turns."""
    left_out = set(scope.without.get(space.id, ()))
    kinds = [kind for kind in _KINDS if scope.kinds is None or kind in scope.kinds]
    listed = [entries.listing(space, scope.now, [kind], CURRENT, _MOST) for kind in kinds]
    quotes = {entry.quote for found in listed for entry in found if entry.quote}
    columns = [
        [note_of(space, e, _WHY) for e in found if e.seq not in left_out] for found in listed
    ]
    columns.append(
        [note for note in _statements(space, said) if not any(q in note.text for q in quotes)]
    )
    notes = [note for row in zip_longest(*columns) for note in row if note]
    return [
        replace(note, loose=True, score=1 / (1 + place / 10)) for place, note in enumerate(notes)
    ]


def _statements(space: StoredSpace, said: Statements) -> Iterator[Note]:
    varied = said.varied(_MOST)
    stored = {entry.seq: entry for entry in entries.by_seqs(space, {each.seq for each in varied})}
    for each in varied:
        if entry := stored.get(each.seq):
            yield note_of(space, entry, _WHY, sentence_around(entry.text, each.span))
