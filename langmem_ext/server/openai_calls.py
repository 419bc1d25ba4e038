"""Giving tool calls back as the caller sent them, with fields that LangChain has no place for."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_openai_messages

from langmem_ext.text.messages import FREE_FORM


def as_sent(prompt: Sequence[BaseMessage], given: Sequence[Mapping[str, Any]]) -> list[Any]:
    """Gemini needs a call's `thought_signature`, and OpenAI the form of a custom one."""
    messages = list(convert_to_openai_messages(prompt))
    sent = reversed([call for message in given for call in message.get("tool_calls") or ()])
    # Some providers use one id again and again. A prompt keeps the latest calls, in order.
    for message in reversed(messages):
        for place in reversed(range(len(calls := message.get("tool_calls", [])))):
            same = (call for call in sent if call.get("id") == calls[place]["id"])
            calls[place] = _merged(next(same, {}), calls[place])
    return messages


def _merged(original: Mapping[str, Any], kept: dict[str, Any]) -> dict[str, Any]:
    """Its arguments are the prompt's, in which they may have been cut or redacted."""
    if original.get("type") == "custom":
        text = json.loads(kept["function"]["arguments"])[FREE_FORM]
        return {**original, "custom": {**original["custom"], "input": text}}
    if "function" not in original:
        return kept
    return {**original, **kept, "function": {**original["function"], **kept["function"]}}
