"""Keeping in a trace what a line's marks depended on, so that it can be rendered as it was sent.

Only times and places in the text are kept, and only for the lines that had such marks.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Any

from langmem_ext.context.sections import rendering
from langmem_ext.context.sections.rendering import Note
from langmem_ext.records import Entry
from langmem_ext.storage.turn_state import Shown
from langmem_ext.writing.observe.lessons import TIMES, times_met


def noted(notes: Iterable[Note], now: datetime) -> dict[str, Any]:
    """What a trace needs, besides its turn's state, to render these notes again."""
    marks = {f"{note.entry.id} {note.span[0]}": found for note in notes if (found := _marks(note))}
    return {"utc_offset": (now.utcoffset() or timedelta()).total_seconds(), "marks": marks}


def rendered(
    kept: Mapping[str, Any], at: datetime, ref: Shown, entry: Entry, *, shared: bool
) -> tuple[str | None, str]:
    """The line's heading, if it had one, and the line. `entry` has the wording that was sent."""
    marks = kept.get("marks", {}).get(f"{ref.record_id} {ref.start}", {})
    now = at.astimezone(timezone(timedelta(seconds=kept.get("utc_offset", 0))))
    then = replace(
        entry,
        status="disputed" if "disputed" in marks else "active",
        valid_to=datetime.fromisoformat(marks["until"]) if "until" in marks else None,
        metadata={TIMES: marks.get("times", 1)},
    )
    note = Note(
        space_id=ref.space_id,
        shared=shared,
        entry=then,
        span=(ref.start, ref.stop),
        why="",
        hidden=[(start, stop) for start, stop in marks.get("hidden", ())],
        outdated=[((a, b), datetime.fromisoformat(t)) for a, b, t in marks.get("outdated", ())],
        label=(entry.key or "") if "profile" in marks else "",
        ended=ref.ended,
        borrowed=ref.borrowed,
        by_month=ref.by_month,
    )
    is_dated = ref.step is None or ref.held
    return rendering.day(note, now) if is_dated else None, rendering.line(note, now)


def _marks(note: Note) -> dict[str, Any]:
    entry = note.entry
    marks = {
        "disputed": entry.status == "disputed",
        "until": entry.valid_to and entry.valid_to.isoformat(),
        "times": times_met(entry) > 1 and times_met(entry),
        "hidden": list(note.hidden),
        "outdated": [(*span, since.isoformat()) for span, since in note.outdated],
        "profile": bool(note.label),
    }
    return {name: value for name, value in marks.items() if value}
