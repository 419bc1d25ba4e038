"""Which of a run's human messages the user wrote. Agents, middleware and hosts write some too."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage

from langmem_ext.errors import InputError
from langmem_ext.run.graphs import Graph
from langmem_ext.run.lines import Line
from langmem_ext.text import messages as chat

_DEPTH = 4


def paired(
    given: Sequence[BaseMessage], arrived: Sequence[Line], *, from_start: bool
) -> dict[Line, BaseMessage]:
    """The human message of the input that each line was made of.

    They are known by id, or else by their words. What is left of the input was rewritten, as by
    `PIIMiddleware`, and is known by its order. `from_start` says that the input's lines come first.
    """
    left = [line for line in arrived if line.is_human]
    waiting = [message for message in given if message.type == "human"]
    if not from_start:
        left, waiting = left[::-1], waiting[::-1]
    found: dict[Line, BaseMessage] = {}
    for key in (lambda m: m.id or id(m), lambda m: str(m.content), chat.is_users):
        free: dict[object, list[Line]] = {}
        for line in (line for line in reversed(left) if line not in found):
            free.setdefault(key(line.message), []).append(line)
        unmatched = []
        for message in waiting:
            if lines := free.get(key(message)):
                found[lines.pop()] = message
            else:
                unmatched.append(message)
        waiting = unmatched
    return found


def by_agent(
    message: BaseMessage, *, graph: Graph, spoken: Sequence[str], follows_a_tool: bool = False
) -> bool:
    """Of a human message that was not in the outermost graph's input.

    `spoken` is what the user has said in this run, which a node may have made a message of.
    """
    if chat.WRITTEN_BY in message.additional_kwargs:
        return not chat.is_users(message)
    if any(message.text.strip() in each for each in spoken):
        return False
    if graph.caller or graph.given or graph.has_node(message.name):
        return True
    return graph.resumes and follows_a_tool


def other_input(graph: Graph) -> list[str]:
    """The text that the host gave the outermost graph, besides its list of messages."""
    given = graph.root.input
    if isinstance(given, Mapping):
        return list(_texts({key: value for key, value in given.items() if key != "messages"}))
    if graph.root.given:
        return []
    return list(_texts([given.resume, given.update] if hasattr(given, "resume") else given))


def has_prose(value: object) -> bool:
    return any(" " in text.strip() for text in _texts(value))


def signed(message: BaseMessage) -> BaseMessage:
    """A copy that says that the user did not write it."""
    if not chat.is_users(message):
        return message
    details = {**message.additional_kwargs, chat.WRITTEN_BY: "agent"}
    return message.model_copy(update={"additional_kwargs": details})


def _texts(value: Any, depth: int = _DEPTH) -> Iterator[str]:
    """Of messages, only the user's."""
    if isinstance(value, str):
        yield value
    elif _is_message(value):
        with suppress(InputError):
            if chat.is_users(message := chat.convert(value)):
                yield message.text
    elif depth:
        fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        for item in value if isinstance(value, list | tuple) else fields.values():
            yield from _texts(item, depth - 1)


def _is_message(value: object) -> bool:
    if isinstance(value, Mapping):
        return "content" in value and ("role" in value or "type" in value)
    pair = isinstance(value, tuple | list) and len(value) == 2
    return isinstance(value, BaseMessage) or (pair and value[0] in chat.ROLES)  # type: ignore[index]
