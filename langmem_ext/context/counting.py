"""Counting the tokens of a whole request."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langmem_ext.errors import InputError
from langmem_ext.text.tokens import Counter

REPLY_PRIMER = 3
MESSAGE_OVERHEAD = 4
_CALL_OVERHEAD = 8
_TOOLS_OVERHEAD = 16
# Providers price media by pixels, pages or seconds. These are ceilings for ordinary inputs.
IMAGE_TOKENS = 1_600
LOW_DETAIL_IMAGE_TOKENS = 85
_MEDIA_CHARS_PER_TOKEN = 20

_IMAGES = ("image", "image_url", "input_image")
_MEDIA = ("file", "input_file", "document", "audio", "input_audio", "video", "media")


class Meter:
    """Counts for one assembly, so that nothing is counted twice."""

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._seen: dict[str, int] = {"": 0}

    def text(self, text: str) -> int:
        if text not in self._seen:
            count = self._counter(text)
            if not hasattr(count, "__index__") or count < 0:
                raise InputError(f"counter must return a number of tokens, not {count!r:.60}.")
            self._seen[text] = int(count)
        return self._seen[text]

    def messages(self, messages: Iterable[BaseMessage]) -> int:
        return sum(map(self.message, messages))

    def message(self, message: BaseMessage) -> int:
        calls: list[Mapping[str, Any]] = []
        if isinstance(message, AIMessage):
            calls = [*message.tool_calls, *message.invalid_tool_calls]
        call_ids = {call["id"] for call in calls} - {None}
        blocks = [message.content] if isinstance(message.content, str) else message.content
        own = (
            b for b in blocks if isinstance(b, str) or b.get("call_id", b.get("id")) not in call_ids
        )
        tokens = MESSAGE_OVERHEAD + max(len(blocks) - 1, 0) + sum(map(self._block, own))
        for call in calls:
            parts = (call["name"] or "", call["id"] or "", _json(call["args"]))
            tokens += _CALL_OVERHEAD + sum(map(self.text, parts))
        if isinstance(message, ToolMessage):
            tokens += self.text(message.tool_call_id)
        return tokens + (self.text(message.name) + 1 if message.name else 0)

    def tools(self, schemas: Sequence[Mapping[str, Any]]) -> int:
        """As JSON, which is longer than the form providers turn them into."""
        return _TOOLS_OVERHEAD + sum(self.text(_json(s)) + 1 for s in schemas) if schemas else 0

    def _block(self, block: str | Mapping[str, Any]) -> int:
        if isinstance(block, str):
            return self.text(block)
        kind = block.get("type")
        if kind in _IMAGES:
            details = block.get("image_url")
            low = (details if isinstance(details, Mapping) else block).get("detail") == "low"
            return LOW_DETAIL_IMAGE_TOKENS if low else IMAGE_TOKENS
        for field in ("text", "thinking"):
            if isinstance(block.get(field), str):
                return self.text(block[field])
        source = block.get("source")
        if kind in _MEDIA and not (
            isinstance(source, Mapping) and source.get("type") in ("text", "content")
        ):
            return IMAGE_TOKENS + len(_json(block)) // _MEDIA_CHARS_PER_TOKEN
        return self.text(_json(block))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
