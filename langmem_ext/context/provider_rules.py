"""What providers ask of a finished prompt: few cache marks, and no thinking on a changed front."""

import hashlib
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from langmem_ext.context.conversation import with_content, without_thinking
from langmem_ext.context.layout import Draft
from langmem_ext.context.prompt import Request
from langmem_ext.storage.turn_state import TurnState

MAX_BREAKPOINTS = 4


def apply(
    draft: Draft, before: TurnState | None, request: Request, secret: bytes
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """The messages to send, and what the turn's next call needs to do the same."""

    def fingerprint(messages: Sequence[BaseMessage]) -> str:
        content = repr([message.content for message in map(without_thinking, messages)])
        return hashlib.blake2b(
            content.encode(errors="replace"), key=secret, digest_size=8
        ).hexdigest()

    turn = [message for step in draft.turn for message in step.messages]
    plain = [*draft.front, *draft.middle, *turn]
    bare_before = before.bare_before if before else 0
    if before and fingerprint(plain[: before.length]) != before.fingerprint:
        bare_before = draft.turn[-1].position + 1
    turn = [
        without_thinking(message) if step.position < bare_before else message
        for step in draft.turn
        for message in step.messages
    ]
    front = list(draft.front)
    if request.mark_cache and front:
        front[-1] = with_breakpoint(front[-1])
    messages = limit_breakpoints(
        [*front, *draft.middle, *turn], MAX_BREAKPOINTS - request.host_breakpoints
    )
    sent = {"length": len(plain), "fingerprint": fingerprint(plain)}
    return messages, {"bare_before": bare_before, **sent}


def with_breakpoint(message: BaseMessage) -> BaseMessage:
    blocks: list[Any] = [message.content] if isinstance(message.content, str) else message.content
    if not blocks or not blocks[-1]:
        return message
    last = {"type": "text", "text": blocks[-1]} if isinstance(blocks[-1], str) else blocks[-1]
    return with_content(message, [*blocks[:-1], {"cache_control": {"type": "ephemeral"}, **last}])


def limit_breakpoints(messages: Sequence[BaseMessage], allowed: int) -> list[BaseMessage]:
    """Keep the system prompt's cache breakpoints and the latest of the others."""
    limited = list(messages)
    order = sorted(range(len(limited)), key=lambda i: (limited[i].type != "system", -i))
    for i in (i for i in order if not isinstance(limited[i].content, str)):
        blocks: list[Any] = []
        for block in limited[i].content:
            if isinstance(block, dict) and "cache_control" in block:
                allowed -= 1
                if allowed < 0:
                    block = {key: value for key, value in block.items() if key != "cache_control"}
            blocks.append(block)
        if blocks != limited[i].content:
            limited[i] = with_content(limited[i], blocks)
    return limited
