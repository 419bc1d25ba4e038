"""Making steps smaller without breaking them up."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import le

from langchain_core.messages import BaseMessage

from langmem_ext.context.compaction.excerpts import cut
from langmem_ext.context.conversation import Step, with_text
from langmem_ext.context.counting import Meter
from langmem_ext.context.providers import media
from langmem_ext.context.providers.blocks import as_plain_text, with_arguments
from langmem_ext.text.messages import shorten, text_of

_ARGUMENT_CHARS = (1_000, 200, 40)


@dataclass
class Shrinker:
    """Cuts messages, and keeps the whole of each tool result that it cuts."""

    meter: Meter
    may_keep: Callable[[BaseMessage], bool] | None
    """None unless the agent has the tool that reads the rest of a result."""
    originals: dict[str, str] = field(default_factory=dict)
    _stubs: dict[int, int] = field(default_factory=dict)

    def least(self, message: BaseMessage) -> int:
        """The size of a result with nothing left but its marker."""
        whole = self.meter.message(message)  # The meter holds it, so its id stays its own.
        if id(message) not in self._stubs:
            self._stubs[id(message)] = self.meter.message(
                with_text(message, self._bare_marker(message))
            )
        return min(whole, self._stubs[id(message)])

    def call(self, message: BaseMessage, size: int, most: int) -> BaseMessage:
        """One of this turn's. Its opaque blocks stay whole, unless it would pass `most`."""
        opaque = self.meter.opaque(message)
        if not opaque or self.meter.message(message) <= size:
            return self.message(message, size, "")
        brief = self._with_brief_arguments(message, size + opaque)
        return brief if self.meter.message(brief) <= most else self.message(message, size, "")

    def _with_brief_arguments(self, message: BaseMessage, size: int) -> BaseMessage:
        for characters in _ARGUMENT_CHARS:
            if self.meter.message(message) > size:
                message = with_arguments(message, partial(_brief, characters))
        return message

    def message(self, message: BaseMessage, size: int, query: str) -> BaseMessage:
        if self.meter.message(message) > size:
            message = self._with_brief_arguments(as_plain_text(message), size)
        if (whole := self.meter.message(message)) <= size or whole <= self.least(message):
            return message
        marker, text = self._marker(message), text_of(message)
        if self._is_kept(message):
            self.originals[result_id(text)] = text
        # An image is kept whole or not at all.
        keep_media = self.meter.message(with_text(message, marker, keep_media=True)) <= size
        marker = marker if keep_media else self._bare_marker(message)
        room = size - self.meter.message(with_text(message, "", keep_media=keep_media))
        return with_text(message, cut(text, query, room, self.meter, marker), keep_media=keep_media)

    def step(self, step: Step, sizes: Sequence[int], question: str) -> Step:
        """Cut each message to its size. A result is cut for the question and for its own call."""
        if all(map(le, map(self.meter.message, step.messages), sizes)):
            return step
        calls = getattr(step.messages[0], "tool_calls", ())
        asked = {call["id"]: " ".join(map(str, call["args"].values()))[:500] for call in calls}
        return Step(
            step.position,
            [
                self.message(m, size, f"{asked.get(getattr(m, 'tool_call_id', ''), '')} {question}")
                for m, size in zip(step.messages, sizes, strict=True)
            ],
        )

    def _is_kept(self, message: BaseMessage) -> bool:
        return message.type == "tool" and self.may_keep is not None and self.may_keep(message)

    def _bare_marker(self, message: BaseMessage) -> str:
        """That of a message that loses its media too."""
        return f"{media.left_out(message)} {self._marker(message)}".lstrip()

    def _marker(self, message: BaseMessage) -> str:
        if self._is_kept(message):
            return (
                f'[Cut to fit. For the rest: read_tool_result(id="{result_id(text_of(message))}")]'
            )
        return "[Cut to fit.]"


def result_id(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=5).hexdigest()


def share_out(wants: Mapping[str, int], weights: Mapping[str, float], room: int) -> dict[str, int]:
    """Divide room by weight. Whoever wants less than their share leaves the rest to the others."""
    given = {}
    total = sum(weights.values())
    for name in sorted(wants, key=lambda name: wants[name] / weights[name]):
        given[name] = min(wants[name], room, int(room * weights[name] / total + 1e-6))
        room, total = room - given[name], max(total - weights[name], 1e-9)
    return given


def _brief(characters: int, value: object) -> object:
    return value if len(str(value)) <= characters else shorten(str(value), characters)
