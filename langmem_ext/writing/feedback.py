"""Learning from how a prompt turned out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from langmem_ext.storage import entries, spaces, traces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row
from langmem_ext.text.messages import shorten

_SITUATION_CHARS = 400


def rate(own: StoredSpace, number: int, helpful: bool) -> None:
    """Raise or lower what a trace recalled. A second rating of it replaces the first."""
    if (trace := traces.get(own, number)) is None:
        return
    step = _vote(helpful) - _vote(trace.helpful)
    traces.rate(own, number, helpful)
    recalled = defaultdict(list)
    for shown in state.recalled if (state := traces.state(trace)) else ():
        recalled[shown.space_id].append(shown.record_id)
    for space_id in sorted(spaces.existing(own.conn, recalled)) if step else ():
        space = own if space_id == own.id else spaces.lock(own.conn, space_id)
        found = entries.by_ids(space, recalled[space_id])
        entries.save(space, [replace(entry, feedback=entry.feedback + step) for entry in found])


def situation(own: StoredSpace, trace: Row) -> Sequence[str]:
    """The request behind a trace, as a cue, if its episode is stored."""
    state = traces.state(trace)
    asked = state and entries.episode_of(own, trace.thread_id, state.request)
    return [shorten(asked.text, _SITUATION_CHARS)] if asked else []


def _vote(helpful: bool | None) -> int:
    return 0 if helpful is None else 1 if helpful else -1
