"""Making roles alternate, as the chat templates of Gemma and Mistral demand."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langmem_ext.text.messages import INJECTED

END_OF_TURN = AIMessage("[End of turn.]", response_metadata={INJECTED: True})
"""Stands between a tool's result and the user. The turn may have ended there, or been cut short."""


def unclosed_turns(messages: Sequence[BaseMessage]) -> int:
    return sum((one.type, other.type) == ("tool", "human") for one, other in pairwise(messages))


def alternating(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Neighbours of one role become one message. It starts as the first did, so caches hold."""
    merged: list[BaseMessage] = []
    for role, group in groupby(messages, lambda message: message.type):
        if role == "human" and merged and merged[-1].type == "tool":
            merged.append(END_OF_TURN)
        run = list(group)
        merged += [_joined(run)] if role in ("human", "ai") and len(run) > 1 else run
    return merged


def _joined(run: Sequence[BaseMessage]) -> BaseMessage:
    # Two people's words under one name would be taken for one person's.
    names = {message.name for message in run if INJECTED not in message.response_metadata}
    several = len(names) > 1 and run[0].type == "human"
    contents = [_signed(message) if several else message.content for message in run]
    content: str | list[Any]
    if all(isinstance(each, str) for each in contents):
        content = "\n\n".join(filter(None, map(str, contents)))
    else:
        content = [block for each in contents for block in _blocks(each)]
    return run[-1].model_copy(
        update={"content": content, "name": None if several else run[-1].name}
    )


def _signed(message: BaseMessage) -> str | list[Any]:
    if not message.name:
        return message.content
    if isinstance(message.content, str):
        return f"{message.name}: {message.content}"
    return [*_blocks(f"{message.name}:"), *message.content]


def _blocks(content: str | list[Any]) -> list[Any]:
    parts = [content] if isinstance(content, str) else content
    return [
        {"type": "text", "text": part} if isinstance(part, str) else part for part in parts if part
    ]
