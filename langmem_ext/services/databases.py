"""What an operator can do to a whole database: open it, copy it and bring its index up to date."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from langmem_ext.encoders.encoder import AbsentEncoder, LocalEncoder
from langmem_ext.errors import StorageError
from langmem_ext.jobs import backlog, reindexing
from langmem_ext.memory import Memory, core_of
from langmem_ext.storage import engines, settings, transfer
from langmem_ext.storage.database import Database
from langmem_ext.storage.tenant_copy import copying
from langmem_ext.support import inputs

_SOURCE_FIRST = "Give the source first, and then the target."


def open_memory(url: str, *, create: bool, **options: Any) -> Memory:
    """Listing, correcting and erasing work without the application's own encoder."""
    if not create:
        _require(url, "Name one with --db.")
    with closing(Database(url)) as db, db.read() as conn:
        stored = settings.get(conn, "encoder") or LocalEncoder.name
    if options["embeddings"] is None and not options.get("reindex") and stored != LocalEncoder.name:
        options["embeddings"] = AbsentEncoder(stored)
    return Memory(url, **options)


def copy(source: str, target: str, advance: Callable[[int], object]) -> dict[str, int]:
    _require(source, _SOURCE_FIRST)
    with closing(Database(source)) as old, closing(Database(target)) as new:
        return transfer.copy(old, new, advance)


def copy_tenant(
    source: str, target: str, tenant: str, advance: Callable[[int], object]
) -> dict[str, int]:
    """The source is only read, and the target is not created for a tenant that is unknown."""
    tenant = inputs.label(tenant, "The tenant's id")
    _require(source, _SOURCE_FIRST)
    with closing(Database(source, upgrade=False)) as old:
        copying.require_tenant(old, tenant)
        with closing(Database(target)) as new:
            return copying.copy(old, new, tenant, advance)


def catch_up(memory: Memory, progress: Callable[[int, int], object]) -> int:
    """Finish any reindexing, and encode all that waits. Return how many passages did."""
    core = core_of(memory)
    while reindexing.step(core.db):
        pass
    total = core.worker.encode(None, progress)
    for source in (backlog.of_chunks, backlog.of_items):
        backlog.encode_all(core.db, core.encoder, source)
    return total


def _require(url: str, advice: str) -> None:
    """A mistyped path should not quietly become a new, empty database."""
    if not engines.is_postgres(url) and not engines.sqlite_path(url).exists():
        raise StorageError(f"There is no database at {url}. {advice}")
