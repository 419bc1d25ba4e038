"""Counting the tokens of a whole request."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langmem_ext.context.providers import media
from langmem_ext.context.providers.blocks import (
    THOUGHTS,
    has_reasoning,
    is_opaque,
    is_reasoning,
    is_served,
    unsealed,
)
from langmem_ext.errors import InputError
from langmem_ext.text.messages import is_a_screenshot, text_of
from langmem_ext.text.tokens import Counter

REPLY_PRIMER = 3
MESSAGE_OVERHEAD = 4
_CALL_OVERHEAD = 8
_TOOLS_OVERHEAD = 16


class Meter:
    """Counts for one assembly, so that nothing is counted twice."""

    def __init__(self, counter: Counter) -> None:
        self.counter = counter
        self._seen: dict[str, int] = {"": 0}
        self._sizes: dict[int, tuple[int, BaseMessage]] = {}

    def text(self, text: str) -> int:
        if text not in self._seen:
            count = self.counter(text)
            if not hasattr(count, "__index__") or count < 0:
                raise InputError(f"counter must return a number of tokens, not {count!r:.60}.")
            self._seen[text] = int(count)
        return self._seen[text]

    def messages(self, messages: Iterable[BaseMessage]) -> int:
        return sum(map(self.message, messages))

    def message(self, message: BaseMessage) -> int:
        if id(message) not in self._sizes:  # It is held, so that its id stays its own.
            self._sizes[id(message)] = (self._message(message), message)
        return self._sizes[id(message)][0]

    def _message(self, message: BaseMessage) -> int:
        calls: list[Mapping[str, Any]] = []
        if isinstance(message, AIMessage):
            calls = [*message.tool_calls, *message.invalid_tool_calls]
        call_ids = {call["id"] for call in calls} - {None}
        blocks: list[Any] = (
            [message.content] if isinstance(message.content, str) else message.content
        )
        if is_a_screenshot(message):
            blocks = [] if message.content == media.BLANK_SCREEN else [{"type": "image"}]
        own = (
            b
            for b in blocks
            if isinstance(b, str) or not (is_opaque(b) or b.get("call_id", b.get("id")) in call_ids)
        )
        tokens = MESSAGE_OVERHEAD + max(len(blocks) - 1, 0) + sum(map(self._block, own))
        tokens += self.opaque(message)
        for call in calls:
            parts = (call["name"] or "", call["id"] or "", _json(call["args"]))
            tokens += _CALL_OVERHEAD + sum(map(self.text, parts))
        if isinstance(message, ToolMessage):
            tokens += self.text(message.tool_call_id)
        return tokens + (self.text(message.name) + 1 if message.name else 0)

    def opaque(self, message: BaseMessage) -> int:
        """Reasoning costs what the provider billed for it, however long its encrypted form is."""
        if isinstance(message.content, str) and not message.additional_kwargs:
            return 0
        blocks = () if isinstance(message.content, str) else message.content
        tokens = sum(media.tokens(b) or self._sealed(b) for b in blocks if is_served(b))
        if not has_reasoning(message):
            return tokens
        usage = getattr(message, "usage_metadata", None) or {}
        billed = (usage.get("output_token_details") or {}).get("reasoning")
        if not billed and usage.get("output_tokens"):
            calls = [call["args"] for call in getattr(message, "tool_calls", ())]
            billed = max(usage["output_tokens"] - self.text(text_of(message) + _json(calls)), 1)
        thoughts = [
            *filter(is_reasoning, blocks),
            *(message.additional_kwargs.get(key, "") for key in THOUGHTS),
        ]
        return tokens + (billed or self._sealed(thoughts))

    def _sealed(self, value: object) -> int:
        readable, hidden = unsealed(value)
        return self.text(_json(readable)) + hidden

    def tools(self, schemas: Sequence[Mapping[str, Any]]) -> int:
        """As JSON, which is longer than the form providers turn them into."""
        return _TOOLS_OVERHEAD + sum(self.text(_json(s)) + 1 for s in schemas) if schemas else 0

    def _block(self, block: str | Mapping[str, Any]) -> int:
        if isinstance(block, str):
            return self.text(block)
        if (tokens := media.tokens(block)) is not None:
            return tokens
        return self.text(block["text"] if isinstance(block.get("text"), str) else _json(block))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
