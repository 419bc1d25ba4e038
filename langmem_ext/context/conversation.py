"""The host's messages as steps that a provider accepts. The originals are never changed."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from langmem_ext.text import messages as chat
from langmem_ext.text.english.failures import failure
from langmem_ext.text.forgery import escape_tags

NO_RESULT = "[This call was interrupted and has no result.]"
_ERRORS = 4
_THINKING = ("thinking", "redacted_thinking", "reasoning")
_ROLES = {
    **dict.fromkeys(("human", "user", "HumanMessageChunk"), "human"),
    **dict.fromkeys(("system", "developer", "SystemMessageChunk"), "system"),
    **dict.fromkeys(("tool", "ToolMessageChunk"), "tool"),
}


@dataclass(frozen=True)
class Step:
    """One message, with its results if it calls tools. A step is kept or dropped whole."""

    position: int
    messages: Sequence[BaseMessage]


class Conversation:
    """Converts messages only as they are asked for, so a long thread costs little more."""

    def __init__(
        self, messages: object, redact: Callable[[Sequence[BaseMessage]], Sequence[BaseMessage]]
    ) -> None:
        self._raw = chat.as_list(messages)
        self._roles = [_role(message) for message in self._raw]
        self._redact = redact
        self._steps: dict[int, Step | None] = {}
        self.system = [
            SystemMessage(chat.convert(message).content)
            for message, role in zip(self._raw, self._roles, strict=True)
            if role == "system"
        ]
        asked = (p for p in reversed(range(len(self._raw))) if self._roles[p] == "human")
        self.position = next(asked, -1)
        self.current = (
            chat.convert(self._raw[self.position]) if self.position >= 0 else HumanMessage("")
        )
        self.asked = [_sendable(self.current)] if self.position >= 0 else []
        """The current message as it is sent, unless the agent speaks first."""
        self.turn = list(self.backwards(len(self._raw), self.position + 1))[::-1]
        """The tool calls and results that have followed the current message."""

    def backwards(self, before: int, down_to: int = 0) -> Iterator[Step]:
        for position in range(before - 1, max(down_to, 0) - 1, -1):
            if position not in self._steps:
                self._steps[position] = self._step(position)
            if step := self._steps[position]:
                yield step

    @property
    def answering(self) -> str:
        """What the agent said just before the current message."""
        before = chat.read(self._raw[max(self.position - 1, 0) : max(self.position, 0)], cut=True)
        return before[0].text if before and before[0].source == "agent" else ""

    @property
    def errors(self) -> list[str]:
        """What went wrong in the turn's latest step."""
        results = self.turn[-1].messages[1:] if self.turn else ()
        found = (
            failure(chat.text_of(result), flagged=getattr(result, "status", "") == "error")
            for result in results[:_ERRORS]
        )
        return list(dict.fromkeys(filter(None, found)))

    def _step(self, position: int) -> Step | None:
        if self._roles[position] in ("system", "tool", "injected"):
            return None
        message = chat.convert(self._raw[position])
        earlier = position < self.position
        if earlier:
            message = without_thinking(message)
        calls = []
        if isinstance(message, AIMessage):
            calls = [
                call["id"] or "" for call in (*message.tool_calls, *message.invalid_tool_calls)
            ]
        if not calls and not (
            message.content.strip() if isinstance(message.content, str) else message.content
        ):
            return None
        results: dict[str, BaseMessage] = {}
        for later in range(position + 1, len(self._raw) if calls else 0):
            if self._roles[later] == "other":
                break
            if self._roles[later] == "tool":
                result = chat.convert(self._raw[later])
                results.setdefault(getattr(result, "tool_call_id", ""), result)
        answers = (
            results.get(call) or ToolMessage(NO_RESULT, tool_call_id=call, status="error")
            for call in dict.fromkeys(calls)
        )
        found = [message, *answers]
        return Step(position, [_sendable(m) for m in (self._redact(found) if earlier else found)])


def with_content(message: BaseMessage, content: str | list[Any]) -> BaseMessage:
    return message.model_copy(update={"content": content})


def with_text(message: BaseMessage, text: str, *, keep_media: bool = False) -> BaseMessage:
    """A copy that says `text` instead."""
    blocks = [] if isinstance(message.content, str) or not keep_media else message.content
    media = [block for block in blocks if isinstance(block, dict) and "text" not in block]
    return with_content(message, [{"type": "text", "text": text}, *media] if media else text)


def with_arguments(
    message: BaseMessage, change: Callable[[Any], Any], only: Collection[str] | None = None
) -> BaseMessage:
    """A copy whose tool calls have each argument passed through `change`."""
    if not isinstance(message, AIMessage) or not message.tool_calls:
        return message
    calls = [
        {**call, "args": {name: change(value) for name, value in call["args"].items()}}
        if only is None or call["name"] in only
        else call
        for call in message.tool_calls
    ]
    if calls == message.tool_calls:
        return message
    # Providers keep a second copy of the calls in the content or the extras.
    update = {"tool_calls": calls, "content": chat.text_of(message), "additional_kwargs": {}}
    return message.model_copy(update=update)


def without_thinking(message: BaseMessage) -> BaseMessage:
    """Anthropic may reject a thinking block once the messages before it have changed."""
    if isinstance(message.content, str):
        return message
    kept = [b for b in message.content if isinstance(b, str) or b.get("type") not in _THINKING]
    if len(kept) == len(message.content):
        return message
    # OpenAI refuses an item whose id ties it to a reasoning item that is missing.
    untied = [
        {k: v for k, v in b.items() if not (k == "id" and str(v).startswith(("msg_", "fc_")))}
        if isinstance(b, dict)
        else b
        for b in kept
    ]
    return with_content(message, untied or "")


def injected(text: str) -> HumanMessage:
    return HumanMessage(text, response_metadata={chat.INJECTED: True})


def _role(message: Any) -> str:
    if type(message) is dict:
        kind = str(message.get("role") or message.get("type"))
    else:
        message = message if hasattr(message, "response_metadata") else chat.convert(message)
        if chat.INJECTED in message.response_metadata:
            return "injected"
        kind = message.role if message.type == "chat" else message.type
    return _ROLES.get(kind, "other")


def _sendable(message: BaseMessage) -> BaseMessage:
    """Without lone surrogates, which cannot be encoded in a request, or a tool's forged blocks."""
    from_tool = message.type == "tool"

    def safe(block: Any) -> Any:
        if isinstance(block, str):
            text = block if block.isascii() else block.encode(errors="replace").decode()
            return escape_tags(text) if from_tool else text
        if from_tool and isinstance(block.get("text"), str):
            return {**block, "text": safe(block["text"])}
        return block

    content = message.content
    sendable = safe(content) if isinstance(content, str) else list(map(safe, content))
    return message if sendable == content else with_content(message, sendable)
