"""Letta's agent files, `.af`, of both versions: the blocks of memory, and the conversations."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from langmem_ext.exchange import markdown
from langmem_ext.exchange.chat_apps import spoken_texts
from langmem_ext.exchange.chats import thread
from langmem_ext.exchange.log_lines import parsed
from langmem_ext.exchange.parcels import Parcels, Reading
from langmem_ext.support import inputs
from langmem_ext.text import messages as chat


def read(file: Mapping[str, Any], reading: Reading) -> Parcels:
    parcels: Parcels = []
    for block in file.get("blocks") or file.get("core_memory") or ():
        if "persona" in block["label"]:
            reading.skip("personas, which belong in a system prompt")
        else:
            parcels += markdown.read(block["value"] or "", reading.writer, source="agent")
    for agent in file.get("agents") or [file]:
        # A file numbers its messages from 0, so their ids mean nothing in the next export.
        messages = agent.get("messages") or ()
        said = chat.read([each for m in messages for each in _spoken(m, reading)], cut=True)
        reading.skip("hidden, system, tool or thinking messages", max(len(messages) - len(said), 0))
        name = inputs.thread_name(f"letta-{agent.get('name') or 'agent'}")
        parcels += [(None, thread(name, said, {}))] if said else []
    return parcels


def _spoken(message: Mapping[str, Any], reading: Reading) -> Iterator[dict[str, Any]]:
    """An agent that speaks through `send_message` has only its thoughts in its text."""
    role, content = message["role"], message.get("content") or ""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    texts = spoken_texts(blocks, reading)
    if calls := [call["function"] for call in message.get("tool_calls") or ()]:
        # The model wrote these arguments, and may have got them wrong.
        sent = (parsed(c["arguments"]) or {} for c in calls if c["name"] == "send_message")
        texts = [arguments["message"] for arguments in sent if "message" in arguments]
    for text in texts if role in ("user", "assistant") else ():
        words = _unpacked(text) if role == "user" else text
        yield {"role": role, "content": words, "created_at": message.get("created_at")}


def _unpacked(text: str) -> str:
    """Letta wraps a user's words in JSON, and sends its own events in that role too."""
    with suppress(ValueError, RecursionError):
        if isinstance(packed := json.loads(text), dict) and {"type", "time"} <= packed.keys():
            return str(packed["message"]) if packed["type"] == "user_message" else ""
    return text
