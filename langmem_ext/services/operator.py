"""What an operator can see beyond one space's facade."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from langmem_ext.errors import NotFoundError
from langmem_ext.exchange import native
from langmem_ext.memory import Memory, Tenant, core_of
from langmem_ext.records import CURRENT, KINDS, Item, Record, Source
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, jobs, passages, settings, spaces, surveys, threads
from langmem_ext.storage.tenant_copy import staging
from langmem_ext.writing.reconcile import rivals


def space_named(memory: Memory, name: str, shared: bool) -> Space:
    return memory.shared(name) if shared else memory.user(name)


def as_its_user(space: Space) -> Space:
    """The same space, in which a correction has the user's trust and not the operator's."""
    return Space(replace(address_of(space), by_its_user=True))


def confined(space: Space) -> Space:
    """The same space, through which only its own scope's records can be changed."""
    return Space(replace(address_of(space), confined=True))


def speaker_of(space: Space) -> Source:
    return address_of(space).corrector


def view_of(space: Space) -> tuple[Memory, str | None]:
    """The tenant's view that a space is in, and its scope."""
    return Tenant(address_of(space).core), address_of(space).scope


def tenant_of(memory: Memory) -> str | None:
    return core_of(memory).tenant


def status(memory: Memory) -> dict[str, Any]:
    """Of the whole database, or of one tenant."""
    db, own = core_of(memory).db, core_of(memory).tenant
    tenants = [own] if own else [None, *memory.tenants()]
    with db.read() as conn:
        every = {space.id: space for tenant in tenants for space in spaces.every(conn, tenant)}
        queued = [job for job in jobs.queued(conn) if job.space_id in every]
        return {
            "database": db.name,
            "format": int(settings.get(conn, "format") or 0),
            "encoder": settings.get(conn, "encoder"),
            "users": sum(not s.shared and s.key.scope is None for s in every.values()),
            "shared_spaces": sum(space.shared for space in every.values()),
            "checkpointed_threads": sum(len(threads.of_tenant(conn, tenant)) for tenant in tenants),
            "unfinished_copies": [t for t in staging.unfinished(conn) if own in (None, t)],
            "passages_to_encode": passages.count_pending(conn),
            "jobs_queued": len(queued),
            "oldest_job_seconds": round(max((job.waited for job in queued), default=0)),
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
    """Each quarantined or disputed record, with what it replaces, disputes or was hidden by."""
    found, address = [], address_of(space)
    with address.read_own() as own:
        for stored in own:
            disputed = entries.disputed(stored)
            waiting = ("quarantined", "disputed")
            for entry in entries.listing(stored, address.core.clock(), KINDS, waiting):  # type: ignore[arg-type]
                others = rivals(entry, disputed)
                if entry.status == "quarantined":
                    about = entry.superseded_by if entry.is_hidden else entry.target
                    named = entries.by_ids(stored, [about] if about else [])
                    slot = entries.in_slot(stored, entry.slot)
                    others = named or [e for e in slot if e.status in CURRENT]
                found.append((entry.public(), [other.public() for other in others]))
    return found


def exists(space: Space) -> bool:
    with address_of(space).read_own() as own:
        return bool(own)


def export(space: Space) -> Iterator[dict[str, Any]]:
    return native.write(address_of(space))


def space_holding(memory: Memory, record_id: str) -> Space:
    with core_of(memory).db.read() as conn:
        tenant = tenant_of(memory)
        for space in spaces.by_ids(conn, surveys.holders(conn, tenant, record_id)).values():
            if space.key.tenant == tenant:
                return space_named(memory, space.name, space.shared)
    raise NotFoundError(f"There is no record {record_id!r}.")


def spending(items: Iterable[Item], total: int) -> dict[str, int]:
    """The tokens of each section of a prompt. Dates, tags and message frames are "framing"."""
    spent: Counter[str] = Counter()
    for item in items:
        spent[item.section] += item.tokens * (item.outcome != "dropped")
    spent["framing"] = total - spent.total()
    return dict(+spent)
