"""Where a prompt's system messages go: all at the top, or in place for a model that takes that."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, SystemMessage

from langmem_ext.context.conversation import Conversation, Step, with_content
from langmem_ext.context.prompt import Request
from langmem_ext.text.messages import text_of


class SystemMessages:
    def __init__(self, request: Request, conversation: Conversation) -> None:
        self._given = [*filter(None, [request.system])]
        in_place = request.caching.takes_later_system_messages
        self._messages = [
            (conversation.step_before(position) if in_place else None, message)
            for position, message in conversation.system.items()
        ]
        """Each after the position of the step that it may follow."""
        top = [message for step, message in self._messages if step is None]
        later = [message for step, message in self._messages if step is not None]
        self.at_most = [*_merged([*self._given, *top]), *later]
        """They are always present, and take no more room than these."""

    def among(self, steps: Sequence[Step], rules: str) -> tuple[list[BaseMessage], list[Step]]:
        """The prompt's top, and the steps with their own. A dropped step's moves to the top."""
        kept = {step.position for step in steps}
        top = [message for step, message in self._messages if step not in kept]
        placed = [
            Step(position, [*messages, *(m for step, m in self._messages if step == position)])
            for position, messages in steps
        ]
        return _merged([*self._given, *top, SystemMessage(rules)]), placed


def _merged(system: Sequence[BaseMessage]) -> list[BaseMessage]:
    """One system message at most, as Anthropic requires."""
    present = [message for message in system if message.content]
    if len(present) < 2:
        return present
    if all(isinstance(message.content, str) for message in present):
        return [with_content(present[0], "\n\n".join(map(text_of, present)))]
    blocks = [
        [{"type": "text", "text": m.content}] if isinstance(m.content, str) else m.content
        for m in present
    ]
    return [with_content(present[0], [block for listed in blocks for block in listed])]
