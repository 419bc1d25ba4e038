"""What an operator can see beyond one space's facade."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from langmem_ext.errors import NotFoundError
from langmem_ext.exchange import native
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import CURRENT, KINDS, Item, Record
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, jobs, passages, settings, spaces, threads
from langmem_ext.writing.reconcile import rivals


def space_named(memory: Memory, name: str, shared: bool) -> Space:
    return memory.shared(name) if shared else memory.user(name)


def census(memory: Memory) -> list[dict[str, Any]]:
    """Each space, with how many memories, episodes and records to review it has."""
    core, rows = core_of(memory), []
    with core.db.read() as conn:
        for space in spaces.every(conn):
            counts: Counter[str] = Counter()
            for kind, status, count in entries.census(space, core.clock()):
                counts["episodes" if kind == "episode" else "memories"] += count * (
                    status in CURRENT
                )
                counts["to_review"] += count * (status in ("quarantined", "disputed"))
            totals = {name: counts[name] for name in ("memories", "episodes", "to_review")}
            rows.append({"name": space.name, "shared": space.shared, **totals})
    return rows


def status(memory: Memory) -> dict[str, Any]:
    db = core_of(memory).db
    with db.read() as conn:
        every, queued = {space.id: space for space in spaces.every(conn)}, jobs.queued(conn)
        return {
            "database": db.name,
            "format": int(settings.get(conn, "format") or 0),
            "encoder": settings.get(conn, "encoder"),
            "users": sum(not space.shared for space in every.values()),
            "shared_spaces": sum(space.shared for space in every.values()),
            "checkpointed_threads": threads.count(conn),
            "passages_to_encode": passages.count_pending(conn),
            "jobs_queued": len(queued),
            "jobs_failing": [
                {
                    "space": every[job.space_id].name,
                    "kind": job.kind,
                    "attempts": job.attempts,
                    "error": job.error,
                }
                for job in queued
                if job.error
            ],
        }


def to_review(space: Space) -> list[tuple[Record, list[Record]]]:
    """Each quarantined or disputed record, with those it would replace or is at odds with."""
    found, address = [], address_of(space)
    with address.read() as stored:
        if stored is None:
            return []
        disputed = entries.disputed(stored)
        for entry in entries.listing(
            stored, address.core.clock(), KINDS, ("quarantined", "disputed")
        ):
            others = rivals(entry, disputed)
            if entry.status == "quarantined":
                named = entries.by_ids(stored, [entry.target] if entry.target else [])
                slot = entries.in_slot(stored, entry.slot)
                others = named or [e for e in slot if e.status in CURRENT]
            found.append((entry.public(), [other.public() for other in others]))
    return found


def exists(space: Space) -> bool:
    with address_of(space).read() as stored:
        return stored is not None


def export(space: Space) -> Iterator[dict[str, Any]]:
    return native.write(address_of(space))


def space_holding(memory: Memory, record_id: str) -> Space:
    with core_of(memory).db.read() as conn:
        for space in spaces.every(conn):
            if entries.get(space, record_id):
                return space_named(memory, space.name, space.shared)
    raise NotFoundError(f"There is no record {record_id!r}.")


def spending(items: Iterable[Item], total: int) -> dict[str, int]:
    """The tokens of each section of a prompt. Dates, tags and message frames are "framing"."""
    spent: Counter[str] = Counter()
    for item in items:
        spent[item.section] += item.tokens * (item.outcome != "dropped")
    spent["framing"] = total - spent.total()
    return dict(+spent)
