"""Memories from other products: Mem0, LangMem's items in a store, and the MCP memory server."""

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC
from typing import Any

from langmem_ext.exchange.parcels import Memo, Owner, Parcels, Reading, SkippedError
from langmem_ext.records import Source
from langmem_ext.support import inputs
from langmem_ext.writing import pins, remembering

_MEM0_MAPPED = {"id", "memory", "user_id", "metadata", "created_at", "updated_at"}


def mem0(item: Mapping[str, Any], reading: Reading) -> Parcels:
    """A field that has no place of its own here, such as `agent_id`, joins the metadata."""
    if not item.get("memory") and {"source", "relationship"} <= item.keys():
        parts = [item["source"], item["relationship"], item.get("target") or item["destination"]]
        item = {"memory": " ".join(parts).replace("_", " "), "user_id": item.get("user_id")}
        return mem0(item, reading)
    user, speaker = item.get("user_id"), item.get("attributed_to") or item.get("role")
    source: Source = "agent" if speaker in ("assistant", "agent") else "user"
    key = item.get("id") and f"mem0:{item['id']}"
    rest = {k: v for k, v in item.items() if k not in _MEM0_MAPPED and v not in (None, [], {})}
    own = item.get("metadata") or {}
    metadata = {**own, **{f"mem0_{k}" if own.get(k, v) != v else k: v for k, v in rest.items()}}
    cues = (item.get("categories") or [])[: inputs.MAX_CUES]
    memo = _memo(item["memory"], item, reading, key, source, metadata=metadata, cues=cues)
    until = inputs.deadline(item.get("expiration_date") or None, "expiration_date", UTC)
    memo = replace(memo, entry=replace(memo.entry, expires_at=until))
    return [(Owner(inputs.name(str(user), "user_id")) if user else None, memo)]


def with_owned_relations(page: Mapping[str, Any]) -> Mapping[str, Any]:
    """Mem0's relations name no user. They are those of the one whose memories they come with."""
    users = [item.get("user_id") for item in page["results"] if isinstance(item, dict)]
    if not users or any(user != users[0] for user in users):
        return page
    owned = ({"user_id": users[0], **r} if isinstance(r, dict) else r for r in page["relations"])
    return {**page, "relations": list(owned)}


def langmem(item: Mapping[str, Any], reading: Reading) -> Parcels:
    """Takes what `Item.dict()` gives. A value is `content`, alone or with a schema's `kind`."""
    content, kinds = item["value"], []
    while isinstance(content, Mapping) and content.keys() - {"kind"} == {"content"}:
        kinds += [content["kind"]] if content.get("kind") else []
        content = content["content"]
    triple = None
    if isinstance(content, Mapping):
        parts = [content.get(name) for name in ("subject", "predicate", "object")]
        triple = parts if all(isinstance(part, str) and part for part in parts) else None
        content = "; ".join(
            f"{k}: {_plain(v)}" for k, v in content.items() if v not in (None, "", [])
        )
    namespace, metadata = "/".join(item["namespace"]), {"kind": kinds[0]} if kinds else {}
    key, text = f"langmem:{namespace}/{item['key']}", None if content is None else _plain(content)
    memo = _memo(text, item, reading, key, "user", triple=triple, metadata=metadata)
    return [(Owner(namespace, path=tuple(item["namespace"])), memo)]


def mcp(item: Mapping[str, Any], reading: Reading) -> Parcels:
    """An entity's type and each of its observations is a memory, and so is a relation.

    An agent wrote them, so they have its trust.
    """
    triple: list[str] | None
    if "relationType" in item:
        triple = [item["from"], item["relationType"].replace("_", " "), item["to"]]
        return [(None, _memo(" ".join(triple), item, reading, None, "agent", triple=triple))]
    name, details = item["name"], {"entity": item["name"], "entityType": item.get("entityType")}
    texts = [f"{name}: {said}" for said in item.get("observations") or () if said]
    texts = texts or [f"{name}: {item.get('entityType') or 'known by name'}"]
    return [(None, _memo(text, item, reading, None, "agent", metadata=details)) for text in texts]


def _memo(
    text: object,
    item: Mapping[str, Any],
    reading: Reading,
    key: str | None,
    source: Source,
    **fields: Any,
) -> Memo:
    """The other product's id is the key, so a later dump's new text replaces the old."""
    if text is None or text == "":
        raise SkippedError("items with no text")
    created, updated = (
        item.get(name) and inputs.timestamp(item[name], name)
        for name in ("created_at", "updated_at")
    )
    fields |= {"now": updated or created or None, "at": created or None}
    entry = remembering.memory(text, reading.writer, key=key, source=source, **fields)
    return Memo(origin=f"{key}\0{entry.text}", entry=pins.imported(entry, reading.writer))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
