"""The host's messages as steps that a provider accepts. The originals are never changed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from langmem_ext.context.providers import media
from langmem_ext.context.providers.blocks import is_opaque, without_reasoning
from langmem_ext.support.memo import by_hash
from langmem_ext.text import messages as chat
from langmem_ext.text.forgery import escape_tags
from langmem_ext.text.own_tools import is_held

NO_RESULT = "[This call was interrupted and has no result.]"
_ROLES = {
    **dict.fromkeys(("human", "user", "HumanMessageChunk"), "human"),
    **dict.fromkeys(("system", "developer", "SystemMessageChunk"), "system"),
    **dict.fromkeys(("tool", "ToolMessageChunk"), "tool"),
}


class Step(NamedTuple):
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
        self.system = {
            position: SystemMessage(chat.convert(self._raw[position]).content)
            for position, role in enumerate(self._roles)
            if role == "system"
        }
        self.position, asked = self._find_turn()
        self.current = (
            chat.convert(self._raw[self.position]) if self.position >= 0 else HumanMessage("")
        )
        self.question = self.current if asked is None else chat.convert(self._raw[asked])
        """The user's last message, whatever middleware or the host has added since."""
        self.asked = [_sendable(self.current)] if self.position >= 0 else []
        """The current message as it is sent, unless the agent speaks first."""
        self.turn = list(self.backwards(len(self._raw), self.position + 1))[::-1]
        """The tool calls and results that have followed the current message."""

    def __len__(self) -> int:
        return len(self._raw)

    def reply_at(self, position: int) -> object:
        """The agent's latest message, if that is where it stands."""
        later = (p for p in reversed(range(position, len(self))) if self._roles[p] == "other")
        return self._raw[position] if next(later, None) == position else None

    def backwards(self, before: int, down_to: int = 0) -> Iterator[Step]:
        for position in range(before - 1, max(down_to, 0) - 1, -1):
            if self._roles[position] in ("system", "tool", "injected"):
                continue
            if position not in self._steps:
                self._steps[position] = self._step(position)
            if step := self._steps[position]:
                yield step

    def step_before(self, position: int) -> int | None:
        """That of a system message, if it stands between a user's or a tool's turn and a reply."""
        before = next((role for role in reversed(self._roles[:position]) if role != "system"), None)
        after = next((role for role in self._roles[position:] if role != "system"), "other")
        if before not in ("human", "tool") or after != "other":
            return None
        return next((step.position for step in self.backwards(position)), None)

    @property
    def answering(self) -> str:
        """What the agent said just before the current message."""
        before = chat.read(self._raw[max(self.position - 1, 0) : max(self.position, 0)], cut=True)
        return before[0].text if before and before[0].source == "agent" else ""

    def _find_turn(self) -> tuple[int, int | None]:
        """The positions of the message that began this turn, and of the user's last."""
        began, closed = -1, False
        for position in reversed(range(len(self._raw))):
            if self._roles[position] == "human":
                began = began if closed else position
                if not chat.is_signed(chat.convert(self._raw[position])):
                    return began, position
            elif self._roles[position] == "other" and began >= 0:
                closed |= not getattr(chat.convert(self._raw[position]), "tool_calls", None)
        return began, None

    def _step(self, position: int) -> Step | None:
        message = chat.convert(self._raw[position])
        earlier = position < self.position
        if earlier and not media.has_a_generated_image(message):  # OpenAI wants its reasoning too.
            message = without_reasoning(message)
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
        found = [message]
        for call in dict.fromkeys(calls):
            found.append(
                results.get(call) or ToolMessage(NO_RESULT, tool_call_id=call, status="error")
            )
        return Step(position, list(map(_sendable, self._redact(found) if earlier else found)))


def with_content(message: BaseMessage, content: str | list[Any]) -> BaseMessage:
    return message.model_copy(update={"content": content})


def with_text(message: BaseMessage, text: str, *, keep_media: bool = False) -> BaseMessage:
    """A copy that says `text` instead."""
    if chat.is_a_screenshot(message):
        return message if keep_media else with_content(message, media.BLANK_SCREEN)
    blocks = [] if isinstance(message.content, str) or not keep_media else message.content
    kept: list[Any] = [b for b in blocks if isinstance(b, dict) and "text" not in b]
    # Reasoning comes first, and calls or media after the text.
    place = max((i + 1 for i, block in enumerate(kept) if is_opaque(block)), default=0)
    kept.insert(place, {"type": "text", "text": text})
    return with_content(message, kept if len(kept) > 1 else text)


def with_more(message: BaseMessage, text: str) -> BaseMessage:
    """A copy that ends with `text`."""
    if isinstance(message.content, str):
        return with_content(message, f"{message.content}\n\n{text}".lstrip())
    return with_content(message, [*message.content, {"type": "text", "text": text}])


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


@by_hash
def _is_harmless(text: str) -> bool:
    return escape_tags(text.encode(errors="replace").decode()) == text


def _sendable(message: BaseMessage) -> BaseMessage:
    """Without lone surrogates, which cannot be encoded in a request, or a tool's forged blocks."""
    if isinstance(message.content, str) and _is_harmless(message.content):
        return message
    from_tool = message.type == "tool" and not is_held(message)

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
