"""Filling a section's room with whole notes or documents."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial

from langchain_core.documents import Document

from langmem_ext.context.compaction.excerpts import cut
from langmem_ext.context.counting import Meter
from langmem_ext.context.prompt import item
from langmem_ext.context.sections import packing, rendering
from langmem_ext.context.sections.packing import Dropped, Packed
from langmem_ext.context.sections.rendering import Note
from langmem_ext.records import Fate, Item

Render = Callable[[Sequence[Note], datetime], str]
_LEAST_CUT_DOCUMENT = 80
_REPORTED = 30
"""A trace names so many of the lines that were not worth their tokens."""


class Block:
    """A block of dated lines, as the packer must know it."""

    def __init__(self, section: str, render: Render, now: datetime, meter: Meter) -> None:
        self._section, self._render, self._now, self._meter = section, render, now, meter

    def cost(self, note: Note) -> int:
        return self._meter.text(rendering.line(note, self._now) + "\n")

    def pack(self, notes: Sequence[Note], room: float = math.inf) -> Packed:
        """Its `tokens` include the block's frame."""
        frame = self._frame(notes[0]) if notes else 0
        packed = packing.pack(
            notes, room - frame, self._meter.text, self.cost, partial(self._headings, {})
        )
        packed.tokens += frame * bool(packed.kept)
        return packed

    def items(self, kept: Iterable[Note], dropped: Iterable[Dropped]) -> list[Item]:
        reported = sorted(dropped, key=lambda each: (each.reason != "no room", -each.note.score))
        del reported[_REPORTED + sum(each.reason == "no room" for each in reported) :]
        fates: list[tuple[Note, Fate, str]] = [(note, "kept", note.why) for note in kept]
        fates += [(note, "dropped", f"{reason} ({note.why})") for note, reason in reported]
        return [item(self._section, n.entry.id, fate, why, self.cost(n)) for n, fate, why in fates]

    def _frame(self, note: Note) -> int:
        lines = self._render([note], self._now).split("\n")
        return self._meter.text("\n".join([*lines[:2], lines[-1]])) + 2

    def _headings(self, days: dict[str, frozenset[str]], notes: Sequence[Note], added: bool) -> int:
        """`days` are the threads under each heading so far."""
        new: dict[str, frozenset[str]] = {}
        headings = []
        for note in notes:
            day, chat = rendering.day(note, self._now), rendering.chat_of(note)
            chats = new.get(day, days.get(day))
            if chats is None:
                headings.append(day)
            elif chat and chats and chat not in chats:
                headings.append(rendering.ANOTHER_CHAT)
            new[day] = frozenset([*(chats or ()), *filter(None, [chat])])
        days.update(new if added else ())
        return sum(self._meter.text(f"{heading}\n") for heading in headings)


def pack_documents(
    found: Sequence[Document], query: str, room: int, meter: Meter
) -> tuple[str, list[Item]]:
    kept: list[Document] = []
    items = []
    used = 0
    for rank, document in enumerate(found, 1):
        ref, why = rendering.citation(document), f"rank {rank}"
        cost = meter.text(rendering.documents([*kept, document])) - used
        fits = whole = used + cost <= room
        spare = room - used - (cost - meter.text(document.page_content))
        if not whole and spare >= _LEAST_CUT_DOCUMENT:
            text = cut(document.page_content, query, spare * 9 // 10, meter, "[Cut to fit.]")
            document = Document(text, metadata=document.metadata)
            cost = meter.text(rendering.documents([*kept, document])) - used
            fits = used + cost <= room
        if fits:
            kept.append(document)
            used += cost
        why = why if whole else f"no room for all of it ({why})"
        items.append(
            item("documents", ref, "kept" if whole else "cut" if fits else "dropped", why, cost)
        )
    return rendering.documents(kept), items
