"""What prompts leave behind: their traces, and the tool results they had to cut."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, or_, select, update

from langmem_ext.storage.columns import Name
from langmem_ext.storage.schema import tool_results, traces
from langmem_ext.storage.spaces import Tx
from langmem_ext.storage.statements import Row, upsert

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


def add(tx: Tx, thread_id: str | None, at: datetime, data: Mapping[str, Any]) -> int:
    number: int = (tx.conn.scalar(_LAST_NUMBER, {"space": tx.id}) or 0) + 1
    row = {"space_id": tx.id, "number": number, "thread_id": thread_id, "at": at, "data": data}
    tx.conn.execute(insert(traces), row)
    tx.conn.execute(_TRIM, {"space": tx.id, "number": number - TRACES_KEPT})
    return number


def get(tx: Tx, number: int) -> Row | None:
    return tx.conn.execute(_NEWEST.where(_c.number == number), {"space": tx.id}).first()


def last_of_thread(tx: Tx, thread_id: str | None) -> Row | None:
    return tx.conn.execute(_LAST_OF_THREAD, {"space": tx.id, "thread": thread_id}).first()


def recent_plans(tx: Tx, thread_id: str, limit: int) -> list[Mapping[str, Any]]:
    """Of the thread's latest prompts, and of those for which no thread was named."""
    near = _NEWEST.where(or_(_c.thread_id == thread_id, _c.thread_id.is_(None))).limit(limit)
    return [row.data["plan"] for row in tx.conn.execute(near, {"space": tx.id})]


def recent(tx: Tx, limit: int) -> Sequence[Row]:
    return tx.conn.execute(_NEWEST.limit(limit), {"space": tx.id}).all()


def rate(tx: Tx, number: int, helpful: bool) -> None:
    rated = update(traces).where(_c.space_id == tx.id, _c.number == number)
    tx.conn.execute(rated.values(helpful=helpful))


def keep_results(tx: Tx, results: Mapping[str, str]) -> None:
    if not results:
        return
    rows = [{"space_id": tx.id, "id": i, "at": time.time(), "text": t} for i, t in results.items()]
    upsert(tx.conn, tool_results, rows)
    newest = select(_results.id).where(_results.space_id == tx.id).order_by(_results.at.desc())
    older = _results.id.not_in(newest.limit(max(TOOL_RESULTS_KEPT, len(rows))))
    tx.conn.execute(delete(tool_results).where(_results.space_id == tx.id, older))


def result(tx: Tx, result_id: str) -> str | None:
    query = select(_results.text).where(_results.space_id == tx.id, _results.id == result_id)
    text: str | None = tx.conn.scalar(query)
    return text


def count_results(tx: Tx) -> int:
    return int(tx.conn.scalar(select(func.count()).where(_results.space_id == tx.id)) or 0)


def drop_results(tx: Tx) -> None:
    tx.conn.execute(delete(tool_results).where(_results.space_id == tx.id))
