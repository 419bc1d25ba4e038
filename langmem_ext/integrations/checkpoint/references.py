"""How checkpoint values are stored: each message once, and a list of them as one digest.

A value becomes a reference: the value itself if it is small, else the digest of a blob, the
digest of a chain's last link, or a dict of references. Digests are keyed by the thread's secret,
so nothing is shared between threads. A user's long text is a blob of its own, whose digest follows
that of the value around it: a run's input and the message made of it then share the text.
All of this is part of the file format.
"""

import hashlib
import marshal
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from langmem_ext.errors import InputError, StorageError, hosts_code
from langmem_ext.storage import checkpoints
from langmem_ext.storage.checkpoints import Link
from langmem_ext.storage.threads import StoredThread
from langmem_ext.support.memo import Recent

Ref = list[Any]
INLINE, BLOB, CHAIN, DICT = range(4)
_INLINE_BYTES = 64
_DIGEST_BYTES = 12
_LONG_TEXT, _MOST_TEXTS = 200, 8
_MOST_THREADS = 500
_CACHE_BYTES = 64_000_000
_ENTRY_BYTES = 400
_set = object.__setattr__

# Rows are too small to compress well by themselves, so zlib starts out knowing these.
_PRESET = b"".join(
    ormsgpack.packb(word)
    for word in """usage_metadata input_tokens output_tokens total_tokens token_usage model_name
    finish_reason model_provider tool_call_id artifact status success langmem_trace_id
    langchain_core.messages.tool ToolMessage langchain_core.messages.human HumanMessage human
    langchain_core.messages.ai AIMessage ai content additional_kwargs response_metadata type name id
    tool_calls invalid_tool_calls model_validate_json ~__pregel_pull __pregel_tasks user_id source
    input loop step parents v ts channel_versions versions_seen updated_channels __input__ __start__
    branch:to:tools branch:to:model branch:to:agent messages msgpack null""".split()  # noqa: SIM905
)


def compress(value: object) -> bytes:
    packer = zlib.compressobj(wbits=-15, zdict=_PRESET)
    return packer.compress(ormsgpack.packb(value)) + packer.flush()


def expand(data: bytes) -> Any:
    return ormsgpack.unpackb(zlib.decompressobj(wbits=-15, zdict=_PRESET).decompress(data))


class Known:
    """What is known to be stored for one thread, so that a turn handles only what is new.

    Messages are mutable, so one is recognised by a snapshot of its fields, not by its identity.
    `marshal` makes snapshots many times faster than a serializer, and refuses unusual types,
    except that it takes any array for bytes. So only snapshots of plain data are kept.
    """

    def __init__(self) -> None:
        self.digests: dict[bytes, bytes] = {}
        self.snapshots: dict[bytes, tuple[type[BaseMessage], bytes, frozenset[str]]] = {}
        self.blobs: set[bytes] = set()
        self.links: dict[bytes, Link] = {}
        self.link_digests: dict[Link, bytes] = {}
        self.longest: tuple[list[bytes | None], bytes] = ([], b"")
        """The snapshots and head of the latest long list, which is the conversation."""
        self.users: set[str | None] = set()
        self.deleted_at: str | None = None
        """The tombstone of an earlier thread of this name, "" for none, once it is looked up."""
        self.nbytes = 0

    def add_links(self, links: dict[bytes, Link]) -> None:
        self.link_digests.update({link: digest for digest, link in links.items()})
        self.links.update(links)
        self.nbytes += _ENTRY_BYTES * len(links)


class KnownThreads:
    def __init__(self) -> None:
        self._threads = Recent[tuple[bytes, int, int], Known](
            _CACHE_BYTES, lambda known: max(known.nbytes, _CACHE_BYTES // _MOST_THREADS)
        )
        self._erasures = ""

    def get(self, thread: StoredThread) -> Known:
        self._threads.measure_again(key := (thread.secret, thread.id, thread.epoch))
        return self._threads.get_or_make(key, Known)

    def notice(self, erasures: str) -> None:
        if erasures != self._erasures:
            self._erasures = erasures
            self.clear()

    def clear(self) -> None:
        self._threads.clear()


class Packer:
    """Turns values into references, inside one write transaction."""

    def __init__(self, thread: StoredThread, serde: SerializerProtocol, known: Known) -> None:
        self._thread, self._serde, self._known = thread, serde, known
        self._blobs: dict[bytes, bytes] = {}
        self._links: dict[bytes, Link] = {}
        self._digests: dict[bytes, bytes] = {}
        self._longest = known.longest

    def pack(self, value: Any) -> Ref:
        if type(value).__name__ == "_TranscriptWrite":
            raise InputError(
                "MemoryCheckpointer does not support TranscriptChannel. Use add_messages."
            )
        if _is_message_list(value):
            return [CHAIN, self._chain(value)]
        if isinstance(value, BaseMessage):
            return [BLOB, self._message(value, _snapshots([value])[0])]
        if type(value) is dict and "messages" in value and all(type(key) is str for key in value):
            return [DICT, {key: self.pack(item) for key, item in value.items()}]
        kind, data = self._dump(value)
        if len(data) <= _INLINE_BYTES:
            return [INLINE, kind, data]
        return [BLOB, self._in_parts(value) or self._blob(value, (kind, data))]

    def store(self) -> None:
        checkpoints.put_content(self._thread, self._blobs, self._links)

    def committed(self) -> None:
        known = self._known
        known.longest = self._longest
        known.blobs.update(self._blobs)
        known.digests.update(self._digests)
        known.add_links(self._links)
        known.nbytes += sum(map(len, self._digests)) + _ENTRY_BYTES * len(self._blobs)

    def _chain(self, messages: Sequence[BaseMessage]) -> bytes:
        snapshots = _snapshots(messages)
        before, head = self._known.longest
        if snapshots[: len(before)] != before:  # Usually a list is the last one and a little more.
            before, head = [], b""
        exact = True
        for position in range(len(before), len(messages)):
            link = (head, self._message(messages[position], snapshots[position]))
            if (head := self._known.link_digests.get(link, b"")) == b"":
                head = self._hash(b"link", *link)
                self._links[head] = link
            exact &= (
                snapshot := snapshots[position]
            ) in self._known.digests or snapshot in self._digests
        if 2 * len(snapshots) > len(self._longest[0]) and exact:
            self._longest = (snapshots, head)
        return head

    def _message(self, message: BaseMessage, snapshot: bytes | None) -> bytes:
        if snapshot and (digest := self._known.digests.get(snapshot)):
            return digest
        digest = self._in_parts(message) or self._blob(message, self._dump(message))
        if snapshot and _is_plain(message):
            self._digests[snapshot] = digest
        return digest

    def _in_parts(self, value: object) -> bytes | None:
        """The digests of a value with "" for each long text, and of those texts."""
        texts: list[str] = []

        def take(text: str) -> str:
            if 0 < len(text) < _LONG_TEXT:
                return text
            texts.append(text)
            return ""

        rest = _with_texts(value, take)
        if isinstance(value, str) or not any(texts) or len(texts) > _MOST_TEXTS:
            return None
        return b"".join(self._blob(part, self._dump(part)) for part in (rest, *texts))

    def _blob(self, value: object, typed: tuple[str, bytes]) -> bytes:
        # Equal values encrypt to different bytes.
        encrypts = isinstance(self._serde, EncryptedSerializer)
        kind, plain = self._serde.serde.dumps_typed(value) if encrypts else typed  # type: ignore[attr-defined]
        digest = self._hash(typed[0].encode(), kind.encode(), plain)
        if digest not in self._known.blobs:
            self._blobs[digest] = compress(typed)
        return digest

    def _dump(self, value: object) -> tuple[str, bytes]:
        with hosts_code():
            kind, data = self._serde.dumps_typed(value)
        # LangGraph's serializer names the module of a set's type, unless it encrypts.
        if (b"builtins" in data or "+" in kind) and _has_a_set_of_tuples(value):
            raise InputError(
                "The state holds a set of tuples, which LangGraph's serializer would bring back as "
                "lists. Use a list of tuples, or a set of strings."
            )
        return kind, data

    def _hash(self, *parts: bytes) -> bytes:
        return hashlib.blake2b(
            b"\0".join(parts), key=self._thread.secret, digest_size=_DIGEST_BYTES
        ).digest()


class Unpacker:
    """Turns references back into values. Each call gives objects of its own."""

    def __init__(self, thread: StoredThread, serde: SerializerProtocol, known: Known) -> None:
        self._thread, self._serde, self._known = thread, serde, known

    def unpack(self, ref: Ref) -> Any:
        if ref[0] == INLINE:
            return self._serde.loads_typed((ref[1], ref[2]))
        if ref[0] == DICT:
            return {key: self.unpack(item) for key, item in ref[1].items()}
        if ref[0] == BLOB:
            return self._values([ref[1]])[0]
        return self._values(self._chain(ref[1]))

    def _chain(self, head: bytes) -> list[bytes]:
        links, digests = self._known.links, []
        while head:
            if head not in links:
                self._known.add_links(checkpoints.get_chain(self._thread, head))
                self._require(head in links)
            head, digest = links[head]
            digests.append(digest)
        return digests[::-1]

    def _values(self, digests: Sequence[bytes]) -> list[Any]:
        snapshots = self._known.snapshots
        wanted = {part for digest in digests if digest not in snapshots for part in _parts(digest)}
        stored = checkpoints.get_blobs(self._thread, wanted)
        return [
            _revive(*snapshots[d]) if d in snapshots else self._load(d, stored) for d in digests
        ]

    def _load(self, digest: bytes, stored: Mapping[bytes, bytes]) -> Any:
        parts, known = _parts(digest), self._known
        self._require(all(part in stored for part in parts))
        value, *texts = (self._serde.loads_typed(tuple(expand(stored[part]))) for part in parts)
        if texts:
            value = _with_texts(value, lambda text: text or texts.pop(0))
        known.blobs.update(parts)
        if (
            isinstance(value, BaseMessage)
            and (snapshot := _snapshots([value])[0])
            and _is_plain(value)
        ):
            known.snapshots[digest] = (type(value), snapshot, frozenset(value.model_fields_set))
            known.digests[snapshot] = digest
            known.nbytes += 2 * len(snapshot) + _ENTRY_BYTES
        return value

    def _require(self, present: bool) -> None:
        if not present:
            raise StorageError(
                f"Part of the thread {self._thread.name!r} is missing. Restore a backup."
            )


def reachable(refs: Iterable[Ref], links: dict[bytes, Link]) -> set[bytes]:
    """The digests of every blob and link that these references need."""
    live: set[bytes] = set()
    for kind, digest, *_ in _flattened(refs):
        while kind == CHAIN and digest and digest not in live:
            live.update((digest, *_parts(links[digest][1])))
            digest = links[digest][0]
        if kind == BLOB:
            live.update(_parts(digest))
    return live


def _has_a_set_of_tuples(value: object) -> bool:
    if isinstance(value, set | frozenset):
        return any(type(item) is tuple for item in value)
    if isinstance(value, dict):
        return any(map(_has_a_set_of_tuples, value.values()))
    return isinstance(value, list | tuple) and any(map(_has_a_set_of_tuples, value))


def _parts(digest: bytes) -> list[bytes]:
    return [digest[at : at + _DIGEST_BYTES] for at in range(0, len(digest), _DIGEST_BYTES)]


def _with_texts(value: Any, change: Callable[[str], str], depth: int = 2) -> Any:
    """A copy with each text passed through `change`, for any form that a user's messages take."""
    if type(value) is str:
        return change(value)
    if type(value) in (list, tuple) and depth and len(value) <= _MOST_TEXTS:
        return type(value)(_with_texts(item, change, depth - 1) for item in value)
    if type(value) is dict and type(value.get("content")) is str:
        return {**value, "content": change(value["content"])}
    if type(value) is HumanMessage and type(value.content) is str:
        return value.model_copy(update={"content": change(value.content)})
    return value


def _flattened(refs: Iterable[Ref]) -> Iterator[Ref]:
    for ref in refs:
        yield from _flattened(ref[1].values()) if ref[0] == DICT else [ref]


def _is_message_list(value: object) -> bool:
    kinds = set(map(type, value)) if type(value) is list else set()
    return bool(kinds) and all(issubclass(kind, BaseMessage) for kind in kinds)


def _snapshots(messages: Sequence[BaseMessage]) -> list[bytes | None]:
    """None for a message of a host's own class, or one that holds a value of an unusual type."""
    if all(cls.__module__.startswith("langchain_core.") for cls in set(map(type, messages))):
        # Version 2 writes equal values as equal bytes, and `type` tells the classes apart.
        with suppress(ValueError):
            return [marshal.dumps((m.__dict__, m.__pydantic_extra__), 2) for m in messages]
    return [_snapshots([message])[0] for message in messages] if len(messages) > 1 else [None]


def _is_plain(message: BaseMessage) -> bool:
    waiting: list[Any] = [message.__dict__, message.__pydantic_extra__]
    while waiting:
        value = waiting.pop()
        if type(value) is dict:
            waiting += [*value, *value.values()]
        elif type(value) in (list, tuple):
            waiting += value
        elif type(value) not in (str, int, float, bool, type(None)):
            return False
    return True


def _revive(cls: type[BaseMessage], snapshot: bytes, fields_set: frozenset[str]) -> BaseMessage:
    fields, extra = marshal.loads(snapshot)
    message = cls.__new__(cls)
    # What pydantic's `__setstate__` does, at half the cost.
    _set(message, "__dict__", fields)
    _set(message, "__pydantic_extra__", extra)
    _set(message, "__pydantic_fields_set__", set(fields_set))
    _set(message, "__pydantic_private__", None)
    return message
