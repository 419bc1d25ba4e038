"""Leaving out the turns of a user who has been erased.

A run that was under way, another checkpointer or a host with its own history still holds them.
"""

from collections.abc import Collection, Sequence
from typing import Any

from langmem_ext.core import Core
from langmem_ext.storage import spaces
from langmem_ext.storage.keys import Key
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.text import messages as chat


class Erasures:
    """Tells from a reply's trace id whether its user is gone. It asks once about each user."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._gone: dict[str, bool] = {}

    def include(self, snapshot: Snapshot, trace_id: object) -> bool:
        if (parsed := self._core.parse_trace_id(trace_id)) is None:
            return False
        with snapshot.read() as conn:
            return not spaces.existing(conn, [parsed[0]])

    def since_last(
        self, snapshot: Snapshot, messages: Sequence[Any], alive: Collection[int], user: Key
    ) -> list[Any]:
        """The turns after the last reply that was given to someone who is gone."""
        stamps = (getattr(m, "response_metadata", {}).get(chat.TRACE_KEY) for m in messages)
        owners = [str(stamp).rpartition("-")[0] if stamp else "" for stamp in stamps]
        parsed = {p: self._core.parse_trace_id(f"{p}-0") for p in set(owners) - self._gone.keys()}
        ids = {prefix: found[0] for prefix, found in parsed.items() if found}
        if doubtful := set(ids.values()).difference(alive):
            with snapshot.read() as conn:
                doubtful -= {space.id for space in snapshot.readable_by(conn, user)}
                doubtful -= spaces.existing(conn, doubtful)
        self._gone |= {prefix: ids.get(prefix) in doubtful for prefix in parsed}
        if not any(self._gone.values()):
            return list(messages)
        last = max((i for i, prefix in enumerate(owners) if self._gone[prefix]), default=None)
        if last is None:
            return list(messages)
        asked = (i for i in range(last, len(messages)) if chat.convert(messages[i]).type == "human")
        return list(messages[next(asked, len(messages)) :])
