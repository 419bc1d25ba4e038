"""Leaving out the turns of a user who has been erased.

A run that was under way, another checkpointer or a host with its own history still holds them.
"""

from collections.abc import Collection, Sequence
from typing import Any

from langmem_ext.core import Core
from langmem_ext.storage.keys import Key
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.text import messages as chat


class Erasures:
    """Tells from a reply's trace id whether its user is gone. It asks once about each user."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._gone = {"": False}
        """By the id of a user's first trace. A message that has no trace is nobody's."""

    def include(self, snapshot: Snapshot, trace_id: object) -> bool:
        if not trace_id:
            return False
        with snapshot.read() as conn:
            return bool(self._core.erased_among(conn, [str(trace_id)]))

    def since_last(
        self, snapshot: Snapshot, messages: Sequence[Any], alive: Collection[int], user: Key
    ) -> list[Any]:
        """The turns after the last reply that was given to someone who is gone."""
        stamps = (getattr(m, "response_metadata", {}).get(chat.TRACE_KEY) for m in messages)
        owners = [f"{str(stamp).rpartition('-')[0]}-0" if stamp else "" for stamp in stamps]
        self._gone = {self._core.trace_id(space_id, 0): False for space_id in alive} | self._gone
        if doubtful := set(owners) - self._gone.keys():
            with snapshot.read() as conn:
                readable = snapshot.readable_by(conn, user)
                known = {self._core.trace_id(space.id, 0) for space in readable}
                erased = self._core.erased_among(conn, doubtful - known)
            self._gone |= {owner: owner in erased for owner in doubtful}
        if not any(self._gone.values()):
            return list(messages)
        last = max((i for i, owner in enumerate(owners) if self._gone[owner]), default=None)
        if last is None:
            return list(messages)
        asked = (i for i in range(last, len(messages)) if chat.convert(messages[i]).type == "human")
        return list(messages[next(asked, len(messages)) :])
