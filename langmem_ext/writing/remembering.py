"""Storing one memory that a caller has written out."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from langmem_ext.records import MEMORY_KINDS, Entry, Source
from langmem_ext.support import inputs
from langmem_ext.writing import linking
from langmem_ext.writing.writer import Target, Writer, draft


def memory(
    text: object,
    writer: Writer,
    *,
    source: Source,
    now: datetime | None = None,
    kind: object = "fact",
    key: object = None,
    at: object = None,
    pinned: object = False,
    cues: object = (),
    triple: object = None,
    ttl: object = None,
    metadata: object = None,
    **fields: Any,
) -> Entry:
    """Check a caller's arguments and make a draft of them, with any secret masked."""
    masker, now = writer.masker, now or writer.clock()
    return draft(
        kind=inputs.choice(kind, "kind", MEMORY_KINDS),
        text=masker.text(inputs.text(text, "text", inputs.MAX_MEMORY_CHARS)),
        source=source,
        key=None if key is None else inputs.name(key, "key"),
        pinned=bool(pinned),
        cues=tuple(map(masker.text, inputs.cues(cues))),
        triple=masker.triple(inputs.triple(triple)),
        valid_from=inputs.optional_time(at, "at") or now,
        recorded_at=now,
        expires_at=None if ttl is None else now + inputs.duration(ttl, "ttl"),
        metadata=masker.value(inputs.json_object({} if metadata is None else metadata, "metadata")),
        **fields,
    )


def store(writer: Writer, target: Target, new: Entry, outside: Iterable[str] = ()) -> Entry:
    prepared = linking.prepare(writer, target.space_id, new)
    with writer.change(target, new.source) as change:
        return change.learn(new, prepared, outside)
