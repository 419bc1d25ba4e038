"""Learning from how a prompt turned out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from langmem_ext.messages import shorten
from langmem_ext.storage import entries, spaces, traces
from langmem_ext.storage.spaces import Tx

_SITUATION_CHARS = 400


def rate(own: Tx, number: int, helpful: bool) -> None:
    """Raise or lower what a trace recalled. A second rating of it replaces the first."""
    if (trace := traces.get(own, number)) is None:
        return
    step = _vote(helpful) - _vote(trace.helpful)
    traces.rate(own, number, helpful)
    recalled = defaultdict(list)
    for space_id, record_id, *_ in trace.data["plan"]["recalled"]:
        recalled[space_id].append(record_id)
    for space_id in sorted(spaces.existing(own.conn, recalled)) if step else ():
        tx = own if space_id == own.id else spaces.lock(own.conn, space_id)
        found = entries.by_ids(tx, recalled[space_id])
        entries.save(tx, [replace(entry, feedback=entry.feedback + step) for entry in found])


def situation(own: Tx, thread_id: str | None, request_digest: int) -> Sequence[str]:
    """The request behind a trace, as a cue, if its episode is stored."""
    asked = entries.episode_of(own, thread_id, request_digest)
    return [shorten(asked.text, _SITUATION_CHARS)] if asked else []


def _vote(helpful: bool | None) -> int:
    return 0 if helpful is None else 1 if helpful else -1
