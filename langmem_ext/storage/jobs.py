"""The durable queue of work for a model.

A job names a stretch of a thread and holds no text. Whoever holds its lease may run it, and only
the lease's holder can finish it, so its effects are applied once. Times here are the machine's,
not the `Memory`'s clock.
"""

import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from langmem_ext.storage.schema import jobs, sightings
from langmem_ext.storage.spaces import StoredSpace

JobKind = Literal["extract", "summarize"]
LEASE_SECONDS = 10.0
MAX_ATTEMPTS = 6
NEVER = 1e18
_OPEN_SECONDS = 300.0


@dataclass(frozen=True, kw_only=True)
class Job:
    space_id: int
    id: int
    kind: JobKind
    thread_id: str
    first_seq: int
    last_seq: int
    attempts: int
    run_at: float
    lease: str | None
    leased_until: float
    error: str | None
    writer: int | None
    backlog: bool
    queued_at: float | None

    @property
    def waited(self) -> float:
        return time.time() - self.queued_at if self.queued_at else 0

    @property
    def given_up(self) -> bool:
        """Such a job no longer holds up its user's later ones. `flush` tries it again."""
        return self.run_at >= NEVER


_c = jobs.c
_SELECT = select(*(_c[f.name] for f in fields(Job)))


def add(
    space: StoredSpace,
    kind: JobKind,
    thread_id: str,
    seqs: range,
    *,
    wait: bool,
    writer: int | None = None,
    backlog: bool = False,
) -> None:
    """Queue a job. With `wait` it stays open for a while, for the rest of its turn."""
    mine = _c.space_id == space.id
    space.conn.execute(update(jobs).where(mine, _c.open).values(open=False, run_at=0))
    last = select(func.coalesce(func.max(_c.id), 0)).where(mine)
    number = (space.conn.scalar(last) or 0) + 1
    row = {"space_id": space.id, "id": number, "kind": kind, "attempts": 0}
    row |= {"thread_id": thread_id, "first_seq": seqs[0], "last_seq": seqs[-1], "writer": writer}
    space.conn.execute(
        insert(jobs),
        row | {"leased_until": 0, "backlog": backlog, "queued_at": time.time()} | _timing(wait),
    )


def extend(space: StoredSpace, thread_id: str, last_seq: int, *, wait: bool) -> bool:
    """Add episodes to the thread's open job, if it has one."""
    open_job = update(jobs).where(_c.space_id == space.id, _c.thread_id == thread_id, _c.open)
    return bool(space.conn.execute(open_job.values(last_seq=last_seq, **_timing(wait))).rowcount)


def last_queued(space: StoredSpace, kind: JobKind, thread_id: str) -> int:
    query = select(func.max(_c.last_seq)).where(
        _c.space_id == space.id, _c.kind == kind, _c.thread_id == thread_id
    )
    return int(space.conn.scalar(query) or 0)


def will_extract(space: StoredSpace, seq: int) -> bool:
    covering = (
        _c.space_id == space.id,
        _c.kind == "extract",
        _c.first_seq <= seq,
        _c.last_seq >= seq,
    )
    return space.conn.scalar(select(_c.id).where(*covering).limit(1)) is not None


def queued(conn: Connection, kinds: Collection[JobKind] = ("extract", "summarize")) -> list[Job]:
    return _run(conn, _SELECT.where(_c.kind.in_(kinds)).order_by(_c.space_id, _c.id))


def health(conn: Connection) -> tuple[float, float]:
    """How many jobs there are, and the seconds that the oldest has waited."""
    depth, oldest = conn.execute(select(func.count(), func.min(_c.queued_at))).one()
    return depth, time.time() - oldest if oldest else 0


def of_space(space: StoredSpace) -> list[Job]:
    return _run(space.conn, _SELECT.where(_c.space_id == space.id).order_by(_c.id))


def heads(conn: Connection, kinds: Collection[JobKind]) -> list[Job]:
    """The jobs that may start: the next of each space that has none running, live ones first.

    One that waits for the rest of its turn holds up no other.
    """
    now = time.time()
    busy = select(_c.space_id).where(_c.leased_until > now, _c.kind.in_(kinds))
    place = func.row_number().over(partition_by=_c.space_id, order_by=(_c.open, _c.backlog, _c.id))
    waiting = (
        _SELECT.add_columns(place.label("place"))
        .where(_c.run_at < NEVER, _c.kind.in_(kinds), _c.space_id.not_in(busy))
        .subquery()
    )
    query = select(*(waiting.c[f.name] for f in fields(Job)))
    query = query.where(waiting.c.place == 1, waiting.c.run_at <= now)
    return _run(conn, query.order_by(waiting.c.backlog, waiting.c.run_at).limit(100))


def any_waiting(conn: Connection, kinds: Collection[JobKind]) -> bool:
    return (
        conn.scalar(select(_c.id).where(_c.run_at < NEVER, _c.kind.in_(kinds)).limit(1)) is not None
    )


def hurry(conn: Connection, kinds: Collection[JobKind]) -> None:
    """Make every job due now, which gives those that were given up one more try."""
    conn.execute(update(jobs).where(_c.kind.in_(kinds)).values(run_at=0, open=False))


def resume(conn: Connection, kinds: Collection[JobKind]) -> None:
    """Make the jobs that are resting after a failure due now."""
    resting = (_c.kind.in_(kinds), _c.error.is_not(None), _c.run_at < NEVER)
    conn.execute(update(jobs).where(*resting).values(run_at=0))


def absorb(conn: Connection, job: Job, most: int) -> Job:
    """Take over the thread's next jobs that are due, while it spans at most so many messages."""
    if (
        job.attempts
        or not conn.execute(update(jobs).where(*_held(job)).values(open=False)).rowcount
    ):
        return job
    same = (_c.space_id == job.space_id, _c.thread_id == job.thread_id, _c.kind == job.kind)
    query = _SELECT.where(*same, _c.first_seq > job.last_seq).order_by(_c.first_seq).limit(most)
    alone = select(func.count()).where(
        sightings.c.space_id == job.space_id, sightings.c.thread_id == job.thread_id
    )
    for later in _run(conn, query):
        size = conn.scalar(alone.where(sightings.c.seq.between(job.first_seq, later.last_seq))) or 0
        due = later.run_at <= time.time() and not (later.lease or later.attempts)
        if size > most or not due or (later.writer, later.backlog) != (job.writer, job.backlog):
            break
        if not conn.execute(delete(jobs).where(*_this(later), _c.lease.is_(None))).rowcount:
            break
        job = replace(job, last_seq=later.last_seq)
    conn.execute(update(jobs).where(*_held(job)).values(last_seq=job.last_seq))
    return job


def claim(conn: Connection, job: Job) -> Job | None:
    """Take the lease, unless the job is held, or has been tried or finished since it was read."""
    now, lease = time.time(), secrets.token_hex(8)
    free = update(jobs).where(
        *_this(job), _c.first_seq == job.first_seq, _c.attempts == job.attempts
    )
    last_seq = conn.scalar(
        free.where(_c.leased_until < now)
        .values(lease=lease, leased_until=now + LEASE_SECONDS, open=False)
        .returning(_c.last_seq)
    )
    return None if last_seq is None else replace(job, lease=lease, last_seq=last_seq)


def renew(conn: Connection, job: Job) -> None:
    conn.execute(update(jobs).where(*_held(job)).values(leased_until=time.time() + LEASE_SECONDS))


def release(conn: Connection, job: Job) -> None:
    conn.execute(update(jobs).where(*_held(job)).values(lease=None, leased_until=0))


def fail(conn: Connection, job: Job, error: str, delay: float | None) -> None:
    """With no delay, it is given up."""
    run_at = NEVER if delay is None else time.time() + delay
    retry = {"attempts": job.attempts + 1, "run_at": run_at, "error": error}
    conn.execute(update(jobs).where(*_held(job)).values(lease=None, leased_until=0, **retry))


def finish(conn: Connection, job: Job) -> bool:
    """Remove the job. False means that the lease was lost, and its results must be dropped."""
    return bool(conn.execute(delete(jobs).where(*_held(job))).rowcount)


def _timing(wait: bool) -> dict[str, Any]:
    return {"open": wait, "run_at": time.time() + (_OPEN_SECONDS if wait else 0)}


def _this(job: Job) -> list[ColumnElement[bool]]:
    return [_c.space_id == job.space_id, _c.id == job.id]


def _held(job: Job) -> list[ColumnElement[bool]]:
    return [*_this(job), _c.lease == job.lease]


def _run(conn: Connection, query: Any) -> list[Job]:
    return [Job(**row) for row in conn.execute(query).mappings()]
