"""Noticing that a run goes on from an earlier checkpoint, before anything is read or stored."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langmem_ext.errors import AccessError
from langmem_ext.run.graphs import Graph
from langmem_ext.run.owner import Owner
from langmem_ext.run.thread_log import ThreadLog
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.support.run_settings import field
from langmem_ext.text import messages as chat
from langmem_ext.writing.observe import branches
from langmem_ext.writing.writer import Target


def follow(
    owner: Owner, log: ThreadLog, root: Graph, messages: Sequence[Any], snapshot: Snapshot
) -> bool:
    """Bring each space that has any of the thread to the run's branch. Return whether it forked."""
    stored = [row for row in log.rows if row.fate is None]
    if not (owner.thread_id and root.checkpoint and stored):
        return False
    current = root.messages or messages
    newest = max(stored, key=lambda row: (row.checkpoint or "", row.seq))
    ids = (field(message, "id") for message in reversed(current))
    if newest.message_id and newest.message_id in ids and not newest.abandoned:
        return False
    snapshot.release()
    if (start := root.forked_at()) is None:
        return False
    said, user = chat.read(current, cut=True), log.place.user
    for space in (log.spaces[space_id] for space_id in sorted({row.space_id for row in stored})):
        member = user.id if user and space.shared else None
        target = Target(space_id=space.id, shared=space.shared, member=member)
        with suppress(AccessError):  # What a former member wrote is no longer theirs to withdraw.
            branches.follow(owner.core.writer, target, log.thread_id, said, start, root.checkpoint)
    return True
