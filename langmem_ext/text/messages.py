"""Reading chat messages, in any form that LangChain accepts, as plain text."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from langmem_ext.errors import InputError
from langmem_ext.records import Source
from langmem_ext.support import inputs
from langmem_ext.text.calls import as_json
from langmem_ext.text.english.failures import failure
from langmem_ext.text.own_tools import HELD, NOT_RUN, is_held, is_own_call, is_own_result

INJECTED = "langmem_ext"
"""The key in `response_metadata` that marks a message this package added to a prompt."""
TRACE_KEY = "langmem_trace_id"
"""Where a reply's `response_metadata` names the trace of the prompt behind it."""
WRITTEN_BY = "lc_source"
"""The key in `additional_kwargs` by which LangChain's middleware signs a human message."""
STORED_AS = "langmem_stored_as"
"""Where the `response_metadata` of a result that a reviewer wrote has the part to be stored."""
FREE_FORM = "__arg1"
"""LangChain's name for the one argument of a call to a custom tool."""
_ECHO = "Returning structured response: "
"""How `ToolStrategy` begins a result that only repeats its call."""
REASON_FOLLOWS = " with reason: "
"""In the result of a call that was rejected in `HumanInTheLoopMiddleware`."""

_SOURCES: Mapping[str, Source] = {
    **dict.fromkeys(("human", "user", "HumanMessageChunk"), "user"),
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "agent"),
    **dict.fromkeys(("tool", "function", "ToolMessageChunk"), "tool"),
}
ROLES = (*_SOURCES, "system", "developer")
_PLAIN_KEYS = frozenset({"role", "content", "id", "name", "created_at"})
_TEXT_TYPES = ("text", "input_text", "output_text")
_PLAIN_ROLES = ("user", "assistant")


class Call(NamedTuple):
    id: str | None
    name: str
    text: str
    values: str
    """Its arguments, without their names."""
    arguments: Mapping[str, Any]


class Said(NamedTuple):
    """A message that memory may keep."""

    source: Source
    text: str
    id: str | None = None
    name: str | None = None
    at: datetime | None = None
    calls_tools: bool = False
    failed: bool = False
    shown: tuple[str, ...] = ()
    """The records that `search_memory` had listed in this turn."""
    zone: tzinfo | None = None
    by_agent: bool = False
    """It has the user's role, but an agent or a middleware wrote it."""
    calls: tuple[Call, ...] = ()
    answers: str | None = None
    """The id of the call that it is the result of."""
    ran: bool = True
    """Of a result, False if its call was held, or a reviewer answered it."""
    remainder: str | None = None
    """What is stored of its text, if not all of it may be."""


def read(messages: object, *, cut: bool = False) -> list[Said]:
    """Leave out system prompts, empty messages and whatever came out of memory.

    A message over the limit is refused, or with `cut` loses its middle.
    """
    return list(filter(None, read_each(as_list(messages), cut=cut)))


def read_each(messages: Sequence[Any], *, cut: bool) -> list[Said | None]:
    """As `read`, with None for each message that is left out."""
    found, listed = list[Said | None](), tuple[str, ...]()
    for number, message in enumerate(messages, 1):
        try:
            said = _read_one(message)
            if said and len(said.text) > inputs.MAX_MESSAGE_CHARS:
                if not cut:
                    inputs.text(said.text, "Its text", inputs.MAX_MESSAGE_CHARS)
                said = said._replace(text=shorten(said.text, inputs.MAX_MESSAGE_CHARS))
        except InputError as error:
            raise InputError(f"Message {number}: {error}") from error
        if said:
            listed = () if said.source == "user" else listed + said.shown
        if said and listed and said.source == "agent":
            said = said._replace(shown=listed)
        found.append(said if said and said.text else None)
    return found


def as_list(messages: object) -> list[Any]:
    if hasattr(messages, "to_messages"):
        return list(messages.to_messages())
    if hasattr(messages, "add_messages"):  # A `BaseChatMessageHistory`.
        return list(messages.messages)  # type: ignore[attr-defined]
    if isinstance(messages, str | Mapping | BaseMessage):
        return [messages]
    if not isinstance(messages, Iterable):
        raise InputError(f"messages must be a list of messages, not {type(messages).__name__}.")
    return list(messages)


def convert(message: object) -> BaseMessage:
    if BaseMessage in type(message).__mro__:  # pydantic's `isinstance` is several times slower.
        return cast(BaseMessage, message)
    try:
        return convert_to_messages([_mended(message)])[0]
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
        reason = str(error).splitlines()[0][:200]
        raise InputError(
            f"Expected a chat message with a role and text content ({reason})."
        ) from error


def _mended(message: Any) -> Any:
    """Forms that providers and other products accept, and LangChain does not."""
    if type(message) is not dict:
        return message
    if isinstance(content := message.get("content"), dict):
        message = message | {"content": [content]}
    if calls := message.get("tool_calls"):
        message = {"content": ""} | message | {"tool_calls": list(map(_mended_call, calls))}
    return message


def _mended_call(call: Mapping[str, Any]) -> Mapping[str, Any]:
    if custom := call.get("custom"):
        return {"id": call["id"], "name": custom["name"], "args": {FREE_FORM: custom["input"]}}
    if "function" in call and not call["function"].get("arguments"):
        return {**call, "function": {**call["function"], "arguments": "{}"}}
    return call


def text_of(message: BaseMessage) -> str:
    """The text blocks of a message. Images, files and thinking are not text."""
    if isinstance(message.content, str):
        return "" if is_a_screenshot(message) else message.content
    blocks = ({"type": "text", "text": b} if isinstance(b, str) else b for b in message.content)
    return "\n".join(str(b.get("text", "")) for b in blocks if b.get("type") in _TEXT_TYPES)


def is_a_screenshot(message: BaseMessage) -> bool:
    """Whether it is a result of OpenAI's computer use, with an image's URL in place of text."""
    kind = message.additional_kwargs.get("type")
    return kind == "computer_call_output" and isinstance(message.content, str)


def source_of(message: BaseMessage) -> Source | None:
    """None for a system prompt."""
    return _SOURCES.get(getattr(message, "role", "") if message.type == "chat" else message.type)


def is_users(message: BaseMessage) -> bool:
    return message.type == "human" and not is_signed(message)


def is_signed(message: BaseMessage) -> bool:
    """Whether it says that someone other than the user wrote it."""
    return bool(message.additional_kwargs.get(WRITTEN_BY, "user") != "user")


def call_of(call: Mapping[str, Any]) -> Call:
    text = f"{call['name']}({as_json(call['args'])})"
    values = " ".join(map(str, call["args"].values()))
    return Call(call["id"], call["name"], inputs.clean(text), values, call["args"])


def successful_calls(said: Sequence[Said]) -> str:
    """The text of the agent's calls, less those that failed."""
    failed = {m.answers for m in said if m.answers and failure(m.text, flagged=m.failed)}
    return "\n".join(call.text for m in said for call in m.calls if call.id not in failed)


def is_untrusted(message: BaseMessage) -> bool:
    """Whether a message brings in text from outside, which could carry a planted instruction."""
    if message.type != "tool":  # A brief or a summary may repeat what a tool said.
        return message.type == "human" and not is_users(message)
    if is_held(message):
        return False
    if message.name == "search_memory":
        return "tool" in _found(message, unknown={"": "tool"}).values()
    return message.name == "read_tool_result" or not is_own_result(message)


def shorten(text: str, limit: int) -> str:
    """Keep the start and the end."""
    marker = "\n[…]\n"
    half = (limit - len(marker)) // 2
    return text if len(text) <= limit else text[:half].rstrip() + marker + text[-half:].lstrip()


def digest(secret: bytes, source: Source, text: str) -> int:
    """Identifies a message's role and text within one space, without giving either away."""
    hashed = hashlib.blake2b(f"{source}:{text}".encode(), key=secret, digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def _found(result: BaseMessage, unknown: Mapping[str, Source]) -> Mapping[str, Source]:
    """The source of each record in a result of `search_memory`."""
    artifact = getattr(result, "artifact", None)
    return artifact.get("sources", unknown) if isinstance(artifact, dict) else unknown


def _read_one(raw: Any) -> Said | None:
    # A host may resend a thousand of these on every turn, and converting them costs too much.
    if (
        type(raw) is dict
        and raw.get("role") in _PLAIN_ROLES
        and type(raw.get("content")) is str
        and raw.keys() <= _PLAIN_KEYS
    ):
        return _said(
            _SOURCES[raw["role"]], raw["content"], *map(raw.get, ("id", "name", "created_at"))
        )
    message = convert(raw)
    source = source_of(message)
    if source is None or INJECTED in message.response_metadata:
        return None
    if isinstance(message, ToolMessage) and is_held(message):
        shown = tuple(ref[1] for ref in message.response_metadata[HELD])
        said = _said(source, NOT_RUN, message.id, message.name, None)
        return said._replace(failed=True, ran=False, answers=message.tool_call_id, shown=shown)
    if source == "tool" and is_own_result(message):
        return Said(source, "", shown=tuple(_found(message, {})))
    at = message.additional_kwargs.get("created_at") or (message.model_extra or {}).get(
        "created_at"
    )
    text = text_of(message)
    if source == "tool" and text.startswith(_ECHO):
        return None
    if source == "agent" and isinstance(message, AIMessage) and message.tool_calls:
        calls = tuple(call_of(call) for call in message.tool_calls if not is_own_call(call))
        text = "\n".join([text, *(call.text for call in calls)])
        said = _said(source, text, message.id, message.name, at)
        return said._replace(calls_tools=True, calls=calls)
    said = _said(source, text, message.id, message.name, at)
    if source == "tool" and isinstance(message, ToolMessage):
        rest = message.response_metadata.get(STORED_AS)
        ran = rest is None and WRITTEN_BY not in message.additional_kwargs
        failed = message.status == "error"
        return said._replace(failed=failed, answers=message.tool_call_id, ran=ran, remainder=rest)
    return (
        said._replace(by_agent=True) if message.type == "human" and not is_users(message) else said
    )


def _said(source: Source, text: str, message_id: object, name: object, at: object) -> Said:
    return Said(
        source,
        inputs.clean(text).strip(),
        None if message_id in (None, "") else inputs.name(str(message_id), "Its id"),
        inputs.name(name, "Its name") if name else None,
        None if at in (None, "") else inputs.timestamp(at, "created_at"),
        zone=inputs.zone(None, at) if at else None,
    )
