"""Recall for those who ask for it outright: an agent's search, and a user's overview."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from langmem_ext.context.sections import packing, recalling, rendering
from langmem_ext.context.sections.packing import Packed
from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.reader.labels import REQUEST_LABELS, Aim
from langmem_ext.reader.network import WIDTH
from langmem_ext.recall.query import Scope
from langmem_ext.records import Hit
from langmem_ext.storage import entries
from langmem_ext.support import inputs

_PAGE_TOKENS, _LIST_TOKENS = 500, 2_500
"""A search's result takes the first, or up to the second for lines that are all likely."""
_OVERVIEW = "What do you know about me?"


def search(address: Address, text: str, now: datetime) -> Packed:
    """An agent that searches wants an answer, so the stakes are those of a question."""
    text = inputs.text(text, "The query", inputs.MAX_QUERY_CHARS, blank=True)
    if not (query := address.parse(text, now)).text:
        return Packed()
    count = address.core.counter()

    def cost(note: Note) -> int:
        return count(rendering.listed(note, now)) + 1

    notes = recalling.notes_for(address, query, Scope(now=now, stakes=1))
    if not (packed := packing.pack(notes, _PAGE_TOKENS, count, cost)).missing:
        return packed
    return packing.pack([n for n in notes if n.likely], _LIST_TOKENS, count, cost)


def overview(address: Address, max_tokens: int) -> list[Hit]:
    """The lines that a user would get for asking, less any that no longer hold, by topic."""
    now, count = address.core.clock(), address.core.counter()
    query = address.parse(_OVERVIEW, now)
    if query.aim is None:
        chances = np.array([name == "overview" for name in REQUEST_LABELS], np.float32)
        nowhere = np.zeros(WIDTH, np.float32)
        query = replace(query, aim=Aim(chances, nowhere, nowhere, "en"))

    def cost(note: Note) -> int:
        return count(note.text)

    with address.read_all() as readable:
        pins = {space.id: [pin.seq for pin in entries.pinned(space, now)] for space in readable}
    current = {
        note.text: replace(note, private=0)
        for note in reversed(
            recalling.notes_for(address, query, Scope(now=now, stakes=1, pins=pins))
        )
        if note.shared == address.shared
        and (note.topic or note.entry.kind != "episode")
        and not (note.ended or note.outdated or note.borrowed)
    }.values()
    # Each hit has one topic, so a message gives way to its own sentences.
    divided = {note.key for note in current if note.text != note.entry.text}
    single = [note for note in current if note.key not in divided or note.text != note.entry.text]
    kept = packing.pack(packing.by_worth(single, cost), max_tokens, count, cost).kept
    topics = list(dict.fromkeys(note.topic for note in kept))
    kept.sort(key=lambda note: (topics.index(note.topic), note.entry.valid_from, note.span))
    return [note.hit() for note in kept if not note.ended]
