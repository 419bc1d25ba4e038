"""Telling a conversation's new messages from those a host has sent before."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from langmem_ext.storage.columns import micros
from langmem_ext.storage.sightings import Sighting

_STARTS_TRIED = 8
_RETRY_MICROS = 3_600 * 10**6


class Incoming(NamedTuple):
    id: str | None
    digest: int
    at: int | None
    """Its time, if the caller gave one."""
    by_user: bool = False


def align(
    stored: Sequence[Sighting], incoming: Sequence[Incoming], now: datetime, *, by_id: bool = False
) -> dict[int, Sighting | None]:
    """Map the position of each message to store to the one it replaces, if any."""
    fresh = _unmatched(stored, incoming, by_id=by_id)
    turns = [position for position, message in enumerate(incoming) if message.by_user]
    if fresh or not turns or by_id or (len(turns) > 1 and turns[-1] < len(incoming) - 1):
        return fresh
    # A turn that is sent alone, or that awaits its reply, may be a routine and not a retry.
    asked, ids = incoming[turns[-1]], {seen.message_id for seen in stored} - {None}
    times = [seen.at for seen in stored if seen.digest == asked.digest]
    if asked.id in ids or asked.at in times or not is_said_again(asked, max(times, default=0), now):
        return {}
    return {n: None for n in range(turns[-1], len(incoming)) if incoming[n].id not in ids}


def is_said_again(message: Incoming, last_said: int, now: datetime) -> bool:
    """Whether words that were stored at `last_said` are a new message, having no id in common."""
    if message.at is not None:
        return message.at != last_said
    return message.id is not None and abs(micros(now) - last_said) > _RETRY_MICROS


def _unmatched(
    stored: Sequence[Sighting], incoming: Sequence[Incoming], *, by_id: bool
) -> dict[int, Sighting | None]:
    latest = {seen.message_id: p for p, seen in enumerate(stored) if seen.message_id}
    places: dict[int, list[int]] = defaultdict(list)
    for position, seen in enumerate(stored):
        places[seen.digest].append(position)

    first_known = next((i for i, message in enumerate(incoming) if message.id in latest), None)
    first_known = -1 if by_id else first_known
    start = (0, 0) if first_known is not None else _resent_from(stored, incoming, places)
    last_of_id = {message.id: i for i, message in enumerate(incoming)}
    fresh: dict[int, Sighting | None] = {}
    cursor = len(stored)
    for i, message in enumerate(incoming):
        if start and i == start[0]:
            cursor = start[1]
        if message.id and last_of_id[message.id] != i:
            continue
        if message.id in latest:
            cursor = latest[message.id] + 1
            if stored[cursor - 1].digest != message.digest:
                fresh[i] = stored[cursor - 1]
            continue
        found = _next(places, message.digest, cursor)
        # Once the host has shown that it keeps its ids, a new id is a new message.
        ids_hold = first_known is not None and i > first_known and message.id
        if found is None or (ids_hold and stored[found].message_id):
            fresh[i] = None
        else:
            cursor = found + 1
    return fresh


def _next(places: dict[int, list[int]], digest: int, cursor: int) -> int | None:
    positions = places.get(digest, ())
    index = bisect_left(positions, cursor)
    return positions[index] if index < len(positions) else None


def _resent_from(
    stored: Sequence[Sighting], incoming: Sequence[Incoming], places: dict[int, list[int]]
) -> tuple[int, int] | None:
    """Find where `incoming` starts to repeat `stored`: a position in each, or None if it is new.

    A host without ids may send its whole history, a window of it, or only what is new, and equal
    words may be a resend or a second "yes". So try the places where its first message occurs, and
    count how many of the next ones follow in order. Three are a resend. One or two are only if they
    have the same time, or reach the thread's start or its end. The second message is tried as well,
    because the first may be one that the host rewrites, such as its own summary.
    """
    best, longest = None, 0
    for i, first in enumerate(incoming[:2]):
        positions = places.get(first.digest, [])
        timed = [p for p in positions if stored[p].at == first.at]
        for position in dict.fromkeys([*positions[:1], *timed[:1], *positions[-_STARTS_TRIED:]]):
            run, cursor = 0, position
            for message in incoming[i:]:
                if (found := _next(places, message.digest, cursor)) is None:
                    break
                run, cursor = run + 1, found + 1
            at_start, at_end = position == 0, cursor == len(stored)
            more = i + run < len(incoming)
            if run > 2 or (run == 2 and (at_start or (at_end and more))):
                convincing = True
            elif i > 0:
                convincing = False
            elif first.at is not None and not more:
                convincing = stored[position].at == first.at
            else:  # A lone "yes" is a resend only of the whole thread, or of its unanswered end.
                convincing = position in timed or (at_end and (more or at_start))
            if convincing and run > longest:
                best, longest = (i, position), run
    return best
