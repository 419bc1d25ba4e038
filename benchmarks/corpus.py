"""The benchmark conversations, loaded through `observe` into a database that is kept."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from benchmarks.cache import WORK, CachedEncoder
from benchmarks.datasets import History
from langmem_ext import Memory, Space
from langmem_ext.reader import links
from langmem_ext.reader.reader import REVISION


def open_memory(name: str = "corpus", **options: object) -> Memory:
    options.setdefault("embeddings", CachedEncoder())
    judge = zlib.crc32(Path(links.__file__).with_name("links.npz").read_bytes())
    return Memory(Path(WORK) / f"{name}-{REVISION}-{judge:08x}.db", **options)


def load(memory: Memory, histories: Iterable[History]) -> list[tuple[History, Space]]:
    """Observing is idempotent, so a second run only checks that everything is there."""
    loaded = []
    for history in histories:
        space = memory.user(history.id)
        for chat in history.chats:
            space.observe(chat.messages, thread_id=chat.id, at=chat.at)
        loaded.append((history, space))
    memory.flush()
    return loaded
