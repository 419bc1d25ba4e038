"""Sparing a run the reading of a long thread's old messages, which this process has seen stored."""

from collections.abc import Hashable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage

from langmem_ext.storage.database import Database
from langmem_ext.support.memo import Recent
from langmem_ext.text import messages as chat

_THREADS = 10_000
_known: WeakKeyDictionary[Database, Recent[int, tuple[int, int, int]]] = WeakKeyDictionary()


class Prefix:
    """The start of a conversation that is stored whole in one place. Only hashes of it are kept."""

    def __init__(self, db: Database, place: Hashable, messages: Sequence[Any]) -> None:
        self._known, self._key = _known.setdefault(db, Recent(_THREADS)), hash(place)
        converted = list(map(chat.convert, messages))
        self._hashes = tuple(map(_hash, converted)) if all(m.id for m in converted) else ()
        length, digest, last_seq = self._known.get(self._key) or (0, 0, 0)
        unchanged = length and hash(self._hashes[:length]) == digest
        self.length, self.last_seq = (length, last_seq) if unchanged else (0, 0)
        """How many messages need no look, and the seq that the later ones' rows come after."""

    def extend(self, length: int, last_seq: int) -> None:
        if self._hashes:
            self._known.put(self._key, (length, hash(self._hashes[:length]), last_seq))


def _hash(message: BaseMessage) -> int:
    calls = vars(message).get("tool_calls")
    return hash((message.id, message.type, str(message.content), repr(calls) if calls else None))
