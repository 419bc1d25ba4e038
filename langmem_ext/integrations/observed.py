"""Sparing a run the reading of a long thread's old messages, which this process has observed."""

from collections.abc import Hashable, Sequence
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage

from langmem_ext.storage.database import Database
from langmem_ext.text import messages as chat

_THREADS = 10_000
_seen: WeakKeyDictionary[Database, dict[int, tuple[int, int]]] = WeakKeyDictionary()
"""By the hash of a place, how many messages were last observed there, and their hash."""


class Observed:
    """One conversation, about to be observed in `place`. Nothing is kept of it but hashes."""

    def __init__(self, db: Database, place: Hashable, messages: Sequence[BaseMessage]) -> None:
        self._seen = _seen.setdefault(db, {})
        self._key, self._messages = hash(place), messages
        self._hashes = tuple(map(_hash, messages)) if all(m.id for m in messages) else ()

    def start(self) -> int:
        """Where the last turn but one began, if nothing up to the last turn has changed."""
        count, digest = self._seen.get(self._key, (0, 0))
        if not self._hashes or hash(self._hashes[:count]) != digest:
            return 0
        turns = (n for n in reversed(range(count)) if chat.is_users(self._messages[n]))
        next(turns, None)
        return next(turns, 0)

    def done(self) -> None:
        if len(self._seen) >= _THREADS:
            self._seen.clear()
        self._seen[self._key] = (len(self._hashes), hash(self._hashes))


def _hash(message: BaseMessage) -> int:
    calls = vars(message).get("tool_calls")
    return hash((message.id, message.type, str(message.content), repr(calls) if calls else None))
