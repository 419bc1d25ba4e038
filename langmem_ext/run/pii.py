"""Passing remembered text through the host's `PIIMiddleware`, which never sees our prompts."""

from collections.abc import Callable
from functools import cache
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langmem_ext.run.graphs import Graph
from langmem_ext.text.sentences import WITHHELD


def filter_of(graph: Graph | None) -> Callable[[str], str]:
    """A line that a rule would block is withheld, since the user cannot rephrase a memory."""
    rules = [each for each in graph.middleware if _is_for_pii(each)] if graph else []
    if not rules:
        return str
    from langchain.agents.middleware import PIIDetectionError

    @cache
    def filtered(text: str) -> str:
        try:
            return _through(rules, text)
        except PIIDetectionError:
            return "\n".join(map(filtered, text.split("\n"))) if "\n" in text else WITHHELD

    return filtered


def _is_for_pii(middleware: object) -> bool:
    return any(cls.__name__ == "PIIMiddleware" for cls in type(middleware).__mro__)


def _through(rules: list[Any], text: str) -> str:
    """It may have come from a user or from a tool, so a rule for either applies."""
    for rule in rules if text else ():
        as_result = [AIMessage(""), ToolMessage(text, tool_call_id="")]
        messages = [HumanMessage(text)] if rule.apply_to_input else as_result
        text = (
            (rule.before_model({"messages": messages}, None) or {})
            .get("messages", messages)[-1]
            .text
        )
    return text
