"""The parts of a reply that only its provider can read: reasoning, and its own tools' traffic."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langmem_ext.context.providers import media
from langmem_ext.text.messages import text_of

_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_HOSTS_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call", "invalid_tool_call")
_SERVED = ("server_tool_use", "mcp_tool_use", "server_tool_result", "executable_code")
THOUGHTS = ("reasoning", "reasoning_content")
"""Where some providers keep reasoning, in `additional_kwargs`."""
_TIED_IDS = ("msg_", "fc_", "ctc_", "tsc_", "tso_", "apc_", "cu_")
_TIED_ITEMS = ("ws_", "fs_", "ci_", "ig_", "mcp_")
_TIED_EXTRAS = (*THOUGHTS, "tool_outputs", "__openai_function_call_ids__")
_SEALED = ("encrypted_content", "encrypted_index", "signature", "data")
_READABLE = ("query", "title", "url", "code", "stdout", "output")
_CHARS_PER_SEALED_TOKEN = 4
"""Base64 of encrypted English has about five, so this errs on the high side."""


def is_reasoning(block: object) -> bool:
    return _kind(block) in _REASONING


def is_served(block: object) -> bool:
    """Whether it is the call or the result of a tool that the provider ran itself."""
    kind = _kind(block)
    return kind in _SERVED or (kind.endswith(("_call", "_result")) and kind not in _HOSTS_CALLS)


def is_opaque(block: object) -> bool:
    return is_reasoning(block) or is_served(block)


def unsealed(value: Any) -> tuple[Any, int]:
    """The value without what is encrypted in it, and about how many tokens that stands for."""
    sizes: list[int] = []

    def opened(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(opened, item))
        if not isinstance(item, Mapping):
            return item
        sizes.extend(len(str(item[key])) for key in _SEALED if key in item)
        return {key: opened(inner) for key, inner in item.items() if key not in _SEALED}

    return opened(value), sum(sizes) // _CHARS_PER_SEALED_TOKEN


def has_reasoning(message: BaseMessage) -> bool:
    blocks = () if isinstance(message.content, str) else message.content
    return any(map(message.additional_kwargs.get, THOUGHTS)) or any(map(is_reasoning, blocks))


def is_bound_to_its_prompt(message: BaseMessage) -> bool:
    """Anthropic may reject thinking once the messages before it have changed. Others want it."""
    provider = str(message.response_metadata.get("model_provider"))
    blocks = () if isinstance(message.content, str) else filter(is_reasoning, message.content)
    openais = any(str(block.get("id")).startswith("rs_") for block in blocks)  # type: ignore[union-attr]
    beside_its_text = "reasoning_content" in message.additional_kwargs
    return not (openais or beside_its_text or provider.startswith(("openai", "google")))


def without_reasoning(message: BaseMessage) -> BaseMessage:
    """OpenAI refuses an item whose id ties it to a reasoning item that is missing."""
    if not has_reasoning(message):
        return message
    content = message.content
    if not isinstance(content, str):
        loose = (block for block in content if not is_reasoning(block))
        content = [_untied(block) for block in loose if not _is_tied_item(block)] or ""
    extras = {k: v for k, v in message.additional_kwargs.items() if k not in _TIED_EXTRAS}
    own_id = None if (message.id or "").startswith(_TIED_IDS) else message.id
    return message.model_copy(
        update={"content": content, "additional_kwargs": extras, "id": own_id}
    )


def as_plain_text(message: BaseMessage) -> BaseMessage:
    """Without reasoning, and with its provider's tools' traffic as text that can be cut."""
    blocks = () if isinstance(message.content, str) else message.content
    lines = [line for block in blocks if is_served(block) for line in _lines(block)]
    lines += filter(None, [media.left_out(message)])
    bare = without_reasoning(message)
    if not any(map(is_served, blocks)):
        return bare
    return bare.model_copy(update={"content": "\n".join([text_of(bare), *lines]).strip()})


def with_arguments(
    message: BaseMessage, change: Callable[[Any], Any], only: Collection[str] | None = None
) -> BaseMessage:
    """A copy whose tool calls have each argument passed through `change`. `only` are ids."""
    if not isinstance(message, AIMessage) or not message.tool_calls:
        return message
    calls = [
        {**call, "args": {name: change(value) for name, value in call["args"].items()}}
        if only is None or call["id"] in only
        else call
        for call in message.tool_calls
    ]
    if calls == message.tool_calls:
        return message
    # Providers keep a second copy of the calls in the content or the extras.
    arguments, content = {call["id"]: call["args"] for call in calls}, message.content
    if not isinstance(content, str):
        content = [_with_copy(block, arguments) for block in content]
    extras = {
        k: v
        for k, v in message.additional_kwargs.items()
        if k not in ("tool_calls", "function_call")
    }
    update = {"tool_calls": calls, "content": content, "additional_kwargs": extras}
    return message.model_copy(update=update)


def _with_copy(block: Any, arguments: Mapping[Any, Any]) -> Any:
    if _kind(block) not in _HOSTS_CALLS:
        return block
    if (args := arguments.get(block.get("call_id", block.get("id")))) is None:
        return block
    free_form = block["type"] == "custom_tool_call"
    copies = {"args": args, "arguments": json.dumps(args, ensure_ascii=False, default=str)}
    copies["input"] = next(iter(args.values()), "") if free_form else args
    return {k: copies.get(k, v) for k, v in block.items() if k != "partial_json"}


def _kind(block: object) -> str:
    if not isinstance(block, Mapping):
        return ""
    return (
        _kind(block.get("value")) if block.get("type") == "non_standard" else str(block.get("type"))
    )


def _is_tied_item(block: Any) -> bool:
    """In LangChain's standard form, a served call is matched to its result by its id."""
    tied = (*_TIED_ITEMS, *_TIED_IDS) if _kind(block).startswith("server_") else _TIED_ITEMS
    return is_served(block) and str(block.get("id", block.get("tool_call_id"))).startswith(tied)


def _untied(block: Any) -> Any:
    if not isinstance(block, Mapping):
        return block
    return {
        key: _untied(value) if key == "extras" else value
        for key, value in block.items()
        if not (key in ("id", "item_id") and str(value).startswith(_TIED_IDS))
    }


def _lines(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        if said := [f"{key}: {value[key]}" for key in _READABLE if isinstance(value.get(key), str)]:
            yield "; ".join(said)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _lines(item)
