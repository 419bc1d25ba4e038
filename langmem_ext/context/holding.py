"""Holding a tool call once, because the model made it without seeing what its user had said."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from langmem_ext.context.conversation import Conversation
from langmem_ext.context.deadline import Errand
from langmem_ext.context.prompt import Request
from langmem_ext.context.sections import memories, reminding, rendering
from langmem_ext.core import Address
from langmem_ext.recall.query import Scope
from langmem_ext.storage import traces
from langmem_ext.support import telemetry
from langmem_ext.text import messages as chat
from langmem_ext.text.own_tools import HELD, is_held, is_own_call

Call = Mapping[str, Any]


def check(
    address: Address, call: Call, request: Request, scope: Scope, deadline: float | None
) -> ToolMessage | None:
    """The result that the model gets in place of the call's own, or None if the call may run.

    A check that fails or is late lets it run.
    """
    messages = chat.as_list(request.messages)
    turn = _last_turn(messages)
    if is_own_call(call) or _is_settled(call, turn):
        return None
    earlier = Conversation(turn, list).turn[:-1]
    found = Errand(
        "check", partial(reminding.before_call, address, call, earlier, scope), deadline
    ).result([])
    if found and found[0].applies >= reminding.APPLIES:
        seen = _seen(address, request, messages, turn)
        found = [each for each in found if not each.is_in(seen)]
    if not found or found[0].applies < reminding.APPLIES:
        return None
    if not (notes := reminding.chosen([each.note for each in found], scope)):
        return None
    telemetry.count("calls.held")
    return ToolMessage(
        request.without_pii(rendering.held(notes, request.now)),
        tool_call_id=call["id"],
        name=call["name"],
        status="error",
        response_metadata={HELD: [[*note.key, *note.span] for note in notes]},
    )


def _last_turn(messages: Sequence[Any]) -> list[BaseMessage]:
    """What has followed the user's last message."""
    turn = []
    for message in map(chat.convert, reversed(messages)):
        if chat.is_users(message):
            break
        turn.append(message)
    return turn[::-1]


def _is_settled(call: Call, turn: Sequence[BaseMessage]) -> bool:
    """Whether it was held before in this turn, or a reviewer has put it in the model's place."""
    made: dict[str, Call] = {}
    for message in turn:
        made |= {each["id"]: each for each in getattr(message, "tool_calls", ())}
        if is_held(message) and _same(call, made.get(getattr(message, "tool_call_id", ""))):
            return True
    return not _same(call, made.get(call["id"], call))


def _same(call: Call, other: Call | None) -> bool:
    return other is not None and (call["name"], call["args"]) == (other["name"], other["args"])


def _seen(
    address: Address, request: Request, messages: Sequence[Any], turn: Sequence[BaseMessage]
) -> list[str]:
    """The memories and the people's messages that were in the prompt behind the call."""
    with address.read_all() as readable:
        state = request.last or traces.state(traces.last_of_thread(readable[0], request.thread_id))
        shown = [*state.pinned, *state.recalled] if state else []
        notes = memories.by_reference(readable, shown, request.now)
    # The call's own message has come since.
    kept = messages[state.layout.history_start - state.messages - 1 :] if state else messages
    spoken = (m for m in map(chat.convert, kept) if m.type == "human")
    told = (m for m in turn if is_held(m) or m.name == "search_memory")
    return [*(note.text for note in notes), *map(chat.text_of, (*spoken, *told))]
