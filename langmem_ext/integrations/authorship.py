"""Which of a run's human messages the user wrote. Agents and middleware write some too."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Command

from langmem_ext.errors import InputError
from langmem_ext.integrations.pregel import Graphs
from langmem_ext.text import messages as chat

_DEPTH = 4


def marked(messages: Sequence[Any], graphs: Graphs) -> list[Any]:
    """A copy in which each human message that is not the user's says so."""
    if graphs.root is None:
        return list(messages)
    own = [chat.convert(message) for message in messages]
    if graphs.is_nested:
        outer = [chat.convert(message) for message in chat.as_list(graphs.messages or [])]
        others = set(_written_in_run(outer, graphs))
        said = [str(m.text) for i, m in enumerate(outer) if chat.is_users(m) and i not in others]
        said += _given(graphs.input)
        written = [i for i, m in enumerate(own) if m.type == "human" and not _among(m, said)]
    else:
        written = list(_written_in_run(own, graphs))
    for position in written:
        details = {chat.WRITTEN_BY: "agent", **own[position].additional_kwargs}
        own[position] = own[position].model_copy(update={"additional_kwargs": details})
    return own


def _written_in_run(messages: Sequence[BaseMessage], graphs: Graphs) -> Iterator[int]:
    """Of the outermost graph's messages: those after its input, and those named for a node."""
    given = list(_given(graphs.input))
    humans = [i for i, message in enumerate(messages) if message.type == "human"]
    last_given = next((i for i in reversed(humans) if messages[i].text in given), len(messages))
    if not isinstance(graphs.input, Mapping) or "messages" not in graphs.input:
        last_given = len(messages)  # A node makes the user's message of some other input.
    resumed = isinstance(graphs.input, Command)
    for i in humans:
        mid_turn = resumed and i > 0 and messages[i - 1].type == "tool"
        suspect = i > last_given or mid_turn or graphs.has_node(messages[i].name)
        if suspect and not _among(messages[i], given):
            yield i


def _among(message: BaseMessage, said: Sequence[str]) -> bool:
    text = message.text.strip()
    return any(text in each for each in reversed(said))


def _given(value: Any, depth: int = _DEPTH) -> Iterator[str]:
    """The text in a run's input, other than that of messages from anyone but the user."""
    if isinstance(value, Command):
        value = [value.resume, value.update]
    if isinstance(value, str):
        yield value
    elif _is_message(value):
        with suppress(InputError):
            if chat.is_users(message := chat.convert(value)):
                yield message.text
    elif depth:
        fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        for item in value if isinstance(value, list | tuple) else fields.values():
            yield from _given(item, depth - 1)


def _is_message(value: object) -> bool:
    if isinstance(value, Mapping):
        return "content" in value and ("role" in value or "type" in value)
    pair = isinstance(value, tuple | list) and len(value) == 2
    return isinstance(value, BaseMessage) or (pair and value[0] in chat.ROLES)  # type: ignore[index]
