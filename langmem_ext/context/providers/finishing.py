"""The last pass over a prompt, once it is laid out."""

import hashlib
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from langmem_ext.context.layout import Draft
from langmem_ext.context.prompt import Request
from langmem_ext.context.providers import cache_marks, roles
from langmem_ext.context.providers.blocks import is_bound_to_its_prompt, without_reasoning
from langmem_ext.storage.turn_state import TurnState


def finish(
    draft: Draft, before: TurnState | None, request: Request, secret: bytes
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """The messages to send, and what the turn's next call needs to do the same."""

    def fingerprint(messages: Sequence[BaseMessage]) -> str:
        content = repr([message.content for message in map(without_reasoning, messages)])
        return hashlib.blake2b(
            content.encode(errors="replace"), key=secret, digest_size=8
        ).hexdigest()

    turn = [message for step in draft.turn for message in step.messages]
    plain = [*draft.front, *draft.middle, *turn]
    bare_before = before.bare_before if before else 0
    if before and fingerprint(plain[: before.length]) != before.fingerprint:
        bare_before = draft.turn[-1].position + 1
    turn = [
        without_reasoning(message)
        if step.position < bare_before and is_bound_to_its_prompt(message)
        else message
        for step in draft.turn
        for message in step.messages
    ]
    messages = list(map(_unchained, [*draft.front, *draft.middle, *turn]))
    messages = cache_marks.marked(messages, len(draft.front), request.caching)
    sent = {"bare_before": bare_before, "length": len(plain), "fingerprint": fingerprint(plain)}
    return roles.alternating(messages) if request.merge_roles else messages, sent


def _unchained(message: BaseMessage) -> BaseMessage:
    """Given a response's id, `use_previous_response_id` would send nothing that precedes it."""
    details = message.response_metadata
    if not str(details.get("id")).startswith("resp_"):
        return message
    rest = {key: value for key, value in details.items() if key != "id"}
    return message.model_copy(update={"response_metadata": rest})
