"""Storing one memory that a caller has written out."""

from datetime import datetime
from typing import Any

from langmem_ext import inputs
from langmem_ext.recall import indexing
from langmem_ext.records import MEMORY_KINDS, Entry, Source
from langmem_ext.writing.masking import mask
from langmem_ext.writing.writer import Target, Writer, draft


def memory(
    text: object,
    *,
    now: datetime,
    source: Source,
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
    parts = inputs.triple(triple)
    return draft(
        kind=inputs.choice(kind, "kind", MEMORY_KINDS),
        text=mask(inputs.text(text, "text", inputs.MAX_MEMORY_CHARS)),
        source=source,
        key=None if key is None else inputs.name(key, "key"),
        pinned=bool(pinned),
        cues=tuple(map(mask, inputs.cues(cues))),
        triple=parts and tuple(map(mask, parts)),
        valid_from=inputs.optional_time(at, "at") or now,
        recorded_at=now,
        expires_at=None if ttl is None else now + inputs.duration(ttl, "ttl"),
        metadata=inputs.json_object({} if metadata is None else metadata, "metadata"),
        **fields,
    )


def store(writer: Writer, target: Target, new: Entry) -> Entry:
    (prepared,) = indexing.prepare([new], writer.encoder)
    with writer.change(target, new.source) as change:
        return change.learn(new, prepared)
