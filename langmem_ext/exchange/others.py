"""Memories from other products: Mem0's `get_all`, and LangMem's items in a store."""

import json
from collections.abc import Mapping
from typing import Any

from langmem_ext.exchange.jsonfiles import Located, at
from langmem_ext.exchange.parcels import Memo, Owner, Parcels
from langmem_ext.records import Source
from langmem_ext.support import inputs
from langmem_ext.writing import remembering
from langmem_ext.writing.writer import Writer


def mem0(located: Located, writer: Writer) -> Parcels:
    parcels: Parcels = []
    for place, item in located:
        with at(place):
            user = item.get("user_id")
            source: Source = "agent" if item.get("role") == "assistant" else "user"
            key = item.get("id") and f"mem0:{item['id']}"
            details = {"metadata": item.get("metadata"), "cues": item.get("categories") or ()}
            memo = _memo(item["memory"], item, writer, key, source, **details)
            parcels.append((Owner(inputs.name(str(user), "user_id")) if user else None, memo))
    return parcels


def langmem(located: Located, writer: Writer) -> Parcels:
    """Takes what `Item.dict()` gives. A value is `content`, alone or with a schema's `kind`."""
    parcels: Parcels = []
    for place, item in located:
        with at(place):
            content = item["value"]
            while (
                isinstance(content, Mapping)
                and "content" in content
                and content.keys() <= {"content", "kind"}
            ):
                content = content["content"]
            triple = None
            if isinstance(content, Mapping):
                parts = [content.get(name) for name in ("subject", "predicate", "object")]
                triple = parts if all(isinstance(part, str) and part for part in parts) else None
                content = "; ".join(
                    f"{k}: {_plain(v)}" for k, v in content.items() if v not in (None, "", [])
                )
            namespace = "/".join(item["namespace"])
            key = f"langmem:{namespace}/{item['key']}"
            memo = _memo(content, item, writer, key, "user", triple=triple)
            parcels.append((Owner(namespace, path=tuple(item["namespace"])), memo))
    return parcels


def _memo(
    text: object,
    item: Mapping[str, Any],
    writer: Writer,
    key: str | None,
    source: Source,
    **fields: Any,
) -> Memo:
    """The other product's id is the key, so a later dump's new text replaces the old."""
    created, updated = (
        item.get(name) and inputs.timestamp(item[name], name)
        for name in ("created_at", "updated_at")
    )
    fields |= {"now": updated or created or None, "at": created or None}
    entry = remembering.memory(text, writer, key=key, source=source, **fields)
    return Memo(origin=f"{key}\0{entry.text}", entry=entry)


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
