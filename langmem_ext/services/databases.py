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


def open_memory(url: str, *, create: bool, **options: Any) -> Memory:
    """Listing, correcting and erasing work without the application's own encoder."""
    with closing(_open(url, create=create)) as db, db.read() as conn:
        stored = settings.get(conn, "encoder") or LocalEncoder.name
    if options["embeddings"] is None and not options.get("reindex") and stored != LocalEncoder.name:
        options["embeddings"] = AbsentEncoder(stored)
    return Memory(url, **options)


def copy(source: str, target: str, advance: Callable[[int], object]) -> dict[str, int]:
    with closing(_open(source, create=False)) as old, closing(Database(target)) as new:
        return transfer.copy(old, new, advance)


def catch_up(memory: Memory, progress: Callable[[int, int], object]) -> int:
    """Finish any reindexing, and encode all that waits. Return how many passages did."""
    core = core_of(memory)
    while reindexing.step(core.db):
        pass
    total = core.worker.encode(None, progress)
    for source in (backlog.of_chunks, backlog.of_items):
        backlog.encode_all(core.db, core.encoder, source)
    return total


def _open(url: str, *, create: bool) -> Database:
    """A mistyped path should not quietly become a new, empty database."""
    if not create and not engines.is_postgres(url) and not engines.sqlite_path(url).exists():
        raise StorageError(f"There is no database at {url}. Name one with --db.")
    return Database(url)
