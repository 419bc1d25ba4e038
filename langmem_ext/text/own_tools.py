"""Telling our tools' traffic from that of a host's tools which have the same names."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage

HELD = "langmem_held"
"""The key in a result's `response_metadata` that names the records which held its call."""
NOT_RUN = "This call was not run: it was held once, for something that the user has said."

_ARGUMENTS = {
    "search_memory": {"query"},
    "save_memory": {"text", "kind", "quote", "pinned", "cues"},
    "update_memory": {"id", "text", "pinned", "quote"},
    "forget_memory": {"id", "quote"},
    "read_tool_result": {"id", "query", "offset"},
}
_SAVED = r"Saved as \S+\.|Requested\. It awaits"
_RESULTS = {
    "search_memory": re.compile(
        r"\ANothing found\.\Z|\A\S+ \d{4}-\d\d-\d\d, [^:\n]*: |\A\[Left out"
    ),
    "save_memory": re.compile(rf"\A(?:{_SAVED})"),
    "update_memory": re.compile(rf"\A(?:{_SAVED}|(?:Pinned|Unpinned)\.\Z)"),
    "forget_memory": re.compile(rf"\A(?:{_SAVED}|Forgotten\.\Z)"),
    "read_tool_result": re.compile(
        r"\[(?:Characters \d+ to \d+ of \d+|These are the best matches)\.\]"
    ),
}
_RECORD_ID = re.compile(r"[0-9a-f]{16}")


def is_own_call(call: Mapping[str, Any]) -> bool:
    name, arguments = call["name"], call["args"]
    if name not in _ARGUMENTS or not arguments.keys() <= _ARGUMENTS[name]:
        return False
    names_a_record = name in ("update_memory", "forget_memory")
    return not names_a_record or bool(_RECORD_ID.fullmatch(str(arguments.get("id"))))


def is_own_result(result: BaseMessage, name: str | None = None) -> bool:
    """`name` is its call's, for a result that has none. An error may be anyone's, and counts."""
    if result.type != "tool" or (form := _RESULTS.get(name or result.name or "")) is None:
        return False
    artifact = getattr(result, "artifact", None)
    listed = isinstance(artifact, dict) and "sources" in artifact
    return listed or getattr(result, "status", "") == "error" or bool(form.search(result.text))


def is_own(call: Mapping[str, Any], result: BaseMessage) -> bool:
    return is_own_call(call) and is_own_result(result, call["name"])


def is_held(message: BaseMessage) -> bool:
    return message.type == "tool" and HELD in message.response_metadata


def is_a_forgetting(message: BaseMessage) -> bool:
    return (message.type, message.name, message.content) == ("tool", "forget_memory", "Forgotten.")
