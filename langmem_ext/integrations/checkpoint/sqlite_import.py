"""Copying threads from the file of LangGraph's own `SqliteSaver`."""

import json
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig

from langmem_ext.core import Core
from langmem_ext.errors import InputError
from langmem_ext.integrations.checkpoint.saver import MemoryCheckpointer
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import Receipt
from langmem_ext.storage import threads, transfer


def import_threads(
    memory: Memory, path: Path, user_id: str | None, advance: Callable[[int], object]
) -> Receipt:
    """A thread's owner is the user in its checkpoints' metadata, or else `user_id`.

    Its tenant is the one in that metadata, or else `memory`'s.
    """
    db, saver = core_of(memory).db, MemoryCheckpointer(memory, group_threads=True)
    cores = _tenants(core_of(memory), path)
    source = transfer.stock_checkpoints(path)
    counts = {"threads": 0, "checkpoints": 0, "already_known": 0}
    for name, rows in groupby(source, lambda pair: str(pair[0]["thread_id"])):
        core = cores[name]
        with db.write() as conn:
            threads.drop_tombstones(conn, db.identity, [core.key(name)])
            existed = threads.find(conn, core.key(name)) is not None
        before = counts["checkpoints"]
        for position, (row, writes) in enumerate(rows):
            here = {"thread_id": name, "tenant_id": core.tenant} | {
                key: row[key] for key in ("checkpoint_ns", "checkpoint_id")
            }
            known = existed and saver.get_tuple({"configurable": here}) is not None
            if existed and not known and not position:
                raise InputError(
                    f"The thread {name!r} exists here with another history. Delete it first."
                )
            _copy(saver, row, writes, here, user_id, known=known)
            counts["already_known" if known else "checkpoints"] += 1
            advance(1)
        counts["threads"] += counts["checkpoints"] > before
    return Receipt(counts=counts)


def _tenants(core: Core, path: Path) -> dict[str, Core]:
    """By thread. Nothing is imported if one of them cannot go where it belongs."""
    named: dict[str, set[Any]] = defaultdict(set)
    for row, _ in transfer.stock_checkpoints(path):
        tenant = json.loads(row["metadata"] or "{}").get("tenant_id")
        named[str(row["thread_id"])] |= set() if tenant is None else {str(tenant)}
    for name, tenants in named.items():
        if len(tenants | {core.tenant} - {None}) > 1:
            raise InputError(
                f"The thread {name!r} has the runs of another tenant, or of several. Nothing was "
                "imported."
            )
    return {name: core.of_tenant(*ids) if ids else core for name, ids in named.items()}


def _copy(
    saver: MemoryCheckpointer,
    row: dict[str, Any],
    writes: list[dict[str, Any]],
    here: dict[str, Any],
    user_id: str | None,
    *,
    known: bool,
) -> None:
    def load(kind: str, data: bytes) -> Any:
        try:
            return saver.serde.loads_typed((kind, data))
        except Exception as error:
            raise InputError(
                f"Thread {here['thread_id']!r} has a {kind!r} value that cannot be read. Is it "
                "encrypted?"
            ) from error

    if not known:
        checkpoint, metadata = (
            load(row["type"], row["checkpoint"]),
            json.loads(row["metadata"] or "{}"),
        )
        owner = metadata.get("user_id") or user_id
        parent: RunnableConfig = {
            "configurable": here | {"checkpoint_id": row["parent_checkpoint_id"], "user_id": owner}
        }
        saver.put(parent, checkpoint, metadata, checkpoint["channel_versions"])
    # Repeated for a known checkpoint, in case an earlier import stopped between the two.
    for task_id, group in groupby(writes, lambda write: write["task_id"]):
        listed = sorted(group, key=lambda write: (write["idx"] < 0, write["idx"]))
        values = [(write["channel"], load(write["type"], write["value"])) for write in listed]
        saver.put_writes({"configurable": here}, values, task_id, listed[0].get("task_path") or "")
