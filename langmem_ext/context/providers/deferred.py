"""Tools with `defer_loading`, of which a model is shown no schema until it has searched for it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langmem_ext.context.conversation import Conversation

_LOADED = re.compile(r"'tool_name': '([^']+)'")
"""In Anthropic's `tool_reference`. OpenAI's result holds the schema, and is counted as it is."""


def in_effect(
    tools: Sequence[Mapping[str, Any]], conversation: Conversation
) -> Sequence[Mapping[str, Any]]:
    """The schemas that take room in the prompt, with only a name for each that is deferred."""
    if not any(tool.get("defer_loading") for tool in tools):
        return tools
    contents = (
        m.content for step in conversation.backwards(len(conversation)) for m in step.messages
    )
    loaded = {name for c in contents if not isinstance(c, str) for name in _LOADED.findall(str(c))}
    names = (tool.get("function", tool).get("name") for tool in tools)
    return [
        {"name": name} if tool.get("defer_loading") and name not in loaded else tool
        for name, tool in zip(names, tools, strict=True)
    ]
