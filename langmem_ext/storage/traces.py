"""What prompts leave behind: their traces, and the tool results they had to cut."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, or_, select, update

from langmem_ext.storage.columns import Name
from langmem_ext.storage.schema import tool_results, traces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row, send, upsert
from langmem_ext.storage.turn_state import TurnState

TRACES_KEPT = 200
TOOL_RESULTS_KEPT = 100

_c, _results = traces.c, tool_results.c
_MINE = _c.space_id == bindparam("space")
_NEWEST = select(traces).where(_MINE).order_by(_c.number.desc())
_LAST_OF_THREAD = _NEWEST.where(
    _c.thread_id.is_not_distinct_from(bindparam("thread", type_=Name))
).limit(1)
_LAST_NUMBER = select(func.max(_c.number)).where(_MINE)
_TRIM = delete(traces).where(_MINE, _c.number <= bindparam("number"))


def add(
    space: StoredSpace,
    thread_id: str | None,
    at: datetime,
    summary: Mapping[str, Any],
    turn: TurnState,
) -> int:
    number: int = (space.conn.scalar(_LAST_NUMBER, {"space": space.id}) or 0) + 1
    data = {**summary, "plan": turn.model_dump()}
    row = {"space_id": space.id, "number": number, "thread_id": thread_id, "at": at, "data": data}
    send(space.conn, insert(traces), row)
    send(space.conn, _TRIM, {"space": space.id, "number": number - TRACES_KEPT})
    return number


def wording(space: StoredSpace, text: str) -> str:
    """A short digest by which a trace can tell whether a record still says what it did."""
    return hashlib.blake2b(
        text.encode(errors="replace"), key=space.secret, digest_size=4
    ).hexdigest()


def get(space: StoredSpace, number: int) -> Row | None:
    return space.conn.execute(_NEWEST.where(_c.number == number), {"space": space.id}).first()


def state(trace: Row | None) -> TurnState | None:
    return trace and TurnState.of(trace.data.get("plan"))


def last_of_thread(space: StoredSpace, thread_id: str | None) -> Row | None:
    return space.conn.execute(_LAST_OF_THREAD, {"space": space.id, "thread": thread_id}).first()


def recent_states(space: StoredSpace, thread_id: str, limit: int) -> list[TurnState]:
    """Of the thread's latest prompts, and of those for which no thread was named."""
    near = _NEWEST.where(or_(_c.thread_id == thread_id, _c.thread_id.is_(None))).limit(limit)
    return list(filter(None, map(state, space.conn.execute(near, {"space": space.id}))))


def recent(space: StoredSpace, limit: int) -> Sequence[Row]:
    return space.conn.execute(_NEWEST.limit(limit), {"space": space.id}).all()


def rate(space: StoredSpace, number: int, helpful: bool) -> None:
    rated = update(traces).where(_c.space_id == space.id, _c.number == number)
    space.conn.execute(rated.values(helpful=helpful))


def keep_results(space: StoredSpace, results: Mapping[str, str], now: datetime) -> None:
    if not results:
        return
    rows = [
        {"space_id": space.id, "id": i, "at": now.timestamp(), "text": t}
        for i, t in results.items()
    ]
    upsert(space.conn, tool_results, rows)
    newest = select(_results.id).where(_results.space_id == space.id).order_by(_results.at.desc())
    older = _results.id.not_in(newest.limit(TOOL_RESULTS_KEPT)) & _results.id.not_in(list(results))
    space.conn.execute(delete(tool_results).where(_results.space_id == space.id, older))


def result(space: StoredSpace, result_id: str) -> str | None:
    query = select(_results.text).where(_results.space_id == space.id, _results.id == result_id)
    text: str | None = space.conn.scalar(query)
    return text


def count_results(space: StoredSpace, before: datetime | None = None) -> int:
    return int(space.conn.scalar(select(func.count()).where(*_kept(space, before))) or 0)


def drop_results(space: StoredSpace, before: datetime | None = None) -> int:
    return space.conn.execute(delete(tool_results).where(*_kept(space, before))).rowcount


def _kept(space: StoredSpace, before: datetime | None) -> list[Any]:
    return [_results.space_id == space.id, *([_results.at < before.timestamp()] if before else ())]
