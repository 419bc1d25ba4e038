"""What stands in for a model when there is none. Everything it says is labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

LABEL = "[recording, not a model]"
HELD = "This call was not run"
Step = str | tuple[str, dict[str, Any]]
"""A reply, or a tool's name and arguments."""


@dataclass(frozen=True)
class IfShown:
    """One of two steps, by whether the prompt has some words, as if a model heeded them."""

    words: str
    then: Step
    otherwise: Step


class Recording(BaseChatModel):
    """For a message that has one of the script's phrases, plays that phrase's steps in turn."""

    script: dict[str, list[Step | IfShown]]

    @property
    def _llm_type(self) -> str:
        return "recording"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> "Recording":
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        asked = max(i for i, message in enumerate(messages) if message.type == "human")
        said = messages[asked].text.rpartition(">\n\n")[2]  # What follows the memories.
        steps = next((s for phrase, s in self.script.items() if phrase in said), [])
        # Early steps may have left the prompt, so each call's id says which step it was.
        results = (m for m in messages[asked:] if isinstance(m, ToolMessage))
        answered = (m.tool_call_id for m in results if not m.text.startswith(HELD))
        played = max((int(call_id.partition("-")[0]) for call_id in answered), default=0)
        step = steps[played] if played < len(steps) else "Nothing is recorded for this message."
        if isinstance(step, IfShown):
            step = step.then if any(step.words in m.text for m in messages) else step.otherwise
        if isinstance(step, str):
            reply = AIMessage(f"{LABEL} {step}")
        else:
            call = {"name": step[0], "args": step[1], "id": f"{played + 1}-{uuid4().hex[:6]}"}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])
