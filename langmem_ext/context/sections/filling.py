"""Filling a section's room with whole notes or documents."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

from langchain_core.documents import Document

from langmem_ext.context.compaction.excerpts import cut
from langmem_ext.context.counting import Meter
from langmem_ext.context.prompt import item
from langmem_ext.context.sections import rendering
from langmem_ext.context.sections.rendering import Note
from langmem_ext.records import Item
from langmem_ext.storage.turn_state import Shown

Render = Callable[[Sequence[Note], datetime], str]
Days = dict[str, frozenset[str]]
"""The threads under each day's heading."""
_LEAST_CUT_DOCUMENT = 80


def notes_size(notes: Sequence[Note], render: Render, now: datetime, meter: Meter) -> int:
    """No less than all of them would take."""
    every = [side for note in notes for side in (note, *note.companions)]
    texts = (*_headings(every, {}, now), *(rendering.line(note, now) for note in every))
    lines = sum(meter.text(text) + 1 for text in texts)
    return lines + _frame(every[0], render, now, meter) if every else 0


def by_worth(notes: Sequence[Note], now: datetime, meter: Meter) -> list[Note]:
    """The best few first, then the rest by their score for each token they cost."""

    def worth(note: Note) -> float:
        cost = meter.text(rendering.line(note, now)) + 10
        return note.score / cost

    return [*notes[:5], *sorted(notes[5:], key=worth, reverse=True)]


def pack_notes(
    section: str, notes: Sequence[Note], render: Render, room: int, now: datetime, meter: Meter
) -> tuple[list[Note], list[Item]]:
    left = room - (_frame(notes[0], render, now, meter) if notes else 0)
    kept: dict[Shown, Note] = {}
    of_record: dict[tuple[int, str], set[Shown]] = defaultdict(set)
    days: Days = {}
    items: dict[Shown, Item] = {}

    def cost(note: Note) -> int:
        return meter.text(rendering.line(note, now) + "\n")

    for note in notes:
        sides = {side.ref: side for side in (note, *note.companions)}.values()
        group = [s for s in sides if not any(_covers(ref, s.ref) for ref in of_record[s.ref[:2]])]
        inside = {ref for s in group for ref in of_record[s.ref[:2]] if _covers(s.ref, ref)}
        total = sum(map(cost, group)) - sum(cost(kept[ref]) for ref in inside)
        if total <= left:
            more_days = dict(days)
            total += sum(meter.text(f"{heading}\n") for heading in _headings(group, more_days, now))
        if total <= left:
            left, days = left - total, more_days
            for ref in inside:
                del kept[ref], items[ref]
                of_record[ref[:2]].remove(ref)
            for side in group:
                of_record[side.ref[:2]].add(side.ref)
            kept |= {side.ref: side for side in group}
            items |= {s.ref: item(section, s.entry.id, "kept", s.why, cost(s)) for s in group}
        elif note in group:
            items[note.ref] = item(
                section, note.entry.id, "dropped", f"no room ({note.why})", cost(note)
            )
    return list(kept.values()), list(items.values())


def _headings(notes: Iterable[Note], days: Days, now: datetime) -> Iterator[str]:
    """Those that these notes add to a block. `days` is what the block has, and is updated."""
    for note in notes:
        day, chat = rendering.day(note, now), rendering.chat_of(note)
        if day not in days:
            yield day
        chats = days.get(day, frozenset())
        if chat and chats and chat not in chats:
            yield rendering.ANOTHER_CHAT
        days[day] = chats | {chat} if chat else chats


def _covers(outer: Shown, inner: Shown) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop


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


def _frame(note: Note, render: Render, now: datetime, meter: Meter) -> int:
    """What a block costs beyond its lines."""
    lines = render([note], now).split("\n")
    return meter.text("\n".join([*lines[:2], lines[-1]])) + 2
