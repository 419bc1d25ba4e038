"""The reasons that a person gives to `HumanInTheLoopMiddleware`, as messages of the user's.

That middleware puts a reason in a tool's result, where any tool could have written the same. So
they are taken from what the host resumed the run with.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from langmem_ext.run.graphs import Graph
from langmem_ext.text import messages as chat

_DECISIONS = ("reject", "edit", "respond")
_ANSWERED = "The user answered in the tool's place."


class Reviews:
    """Those of one run."""

    def __init__(self) -> None:
        self._results: dict[str, str | None] = {}
        """For each reason, the id of the result that it follows."""

    def among(self, messages: Sequence[Any], graph: Graph) -> Sequence[Any]:
        """The conversation with each reason after the result of the call that it is about."""
        if not (reasons := list(_reasons(getattr(graph.root.input, "resume", None)))):
            return messages
        converted = list(map(chat.convert, messages))
        for reason in reasons:
            if reason not in self._results and (result := _result_for(reason, converted)):
                self._results[reason] = result.id
        listed: list[Any] = []
        for raw, message in zip(messages, converted, strict=True):
            own = [reason for reason, after in self._results.items() if after == message.id]
            listed += _apart(message, "\n".join(own)) if own and message.id else [raw]
        return listed


def _reasons(value: object) -> Iterator[str]:
    """Decisions come in a list, or by the id of each one's interrupt."""
    if isinstance(value, Mapping) and value.get("type") in _DECISIONS:
        reason = value.get("message") or value.get("reason")
        yield from [reason] if isinstance(reason, str) and reason.strip() else []
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _reasons(item)


def _result_for(reason: str, messages: Sequence[BaseMessage]) -> BaseMessage | None:
    """The one that repeats it or, as after an edit, the latest. None until the step has ended."""
    turn = list(takewhile(lambda message: not chat.is_users(message), reversed(messages)))
    if not turn or getattr(turn[0], "tool_calls", None):
        return None
    results = [message for message in turn if message.type == "tool"]
    return next(iter([m for m in results if chat.text_of(m).endswith(reason)] or results), None)


def _apart(result: BaseMessage, reason: str) -> list[BaseMessage]:
    """The result, of which the reason will not be stored, and the reason."""
    if (text := chat.text_of(result)).endswith(reason):
        rest = text.removesuffix(reason).removesuffix(chat.REASON_FOLLOWS) or _ANSWERED
        details = {**result.response_metadata, chat.STORED_AS: rest}
        result = result.model_copy(update={"response_metadata": details})
    signed = {chat.WRITTEN_BY: "user"}
    return [result, HumanMessage(reason, id=f"reason-{result.id}", additional_kwargs=signed)]
