"""Placing what a step brought up: at the end of its last result, where it stays for the turn.

A message of its own would end the model's reasoning with some providers, and be refused by others.
"""

from collections import defaultdict
from collections.abc import Sequence

from langmem_ext.context.conversation import Step, with_more
from langmem_ext.context.counting import Meter
from langmem_ext.context.prompt import Request, item
from langmem_ext.context.sections import rendering
from langmem_ext.context.sections.rendering import Note
from langmem_ext.records import Item

_FRAME = 10
"""About the tokens of a block's tags."""


class Reminders:
    """The latest that fit in `room`. Those of dropped steps go with the first step that is kept."""

    def __init__(
        self,
        notes: Sequence[Note],
        steps: Sequence[Step],
        room: int,
        request: Request,
        meter: Meter,
    ) -> None:
        answered = [step.position for step in steps if len(step.messages) > 1]
        placed = [
            (note, next((at for at in answered if at >= (note.step or 0)), None)) for note in notes
        ]
        by_step: dict[int, list[Note]] = defaultdict(list)
        self.kept: list[Note] = []
        self.items: list[Item] = []
        room -= meter.text(rendering.reminders(notes[:1], request.now, first=True))
        for note, step in reversed(placed):
            in_its_result = note.held and step == note.step
            tokens = 0 if in_its_result else meter.text(rendering.line(note, request.now)) + 1
            frame = _FRAME * (not in_its_result and step not in by_step)
            why = f"{'held a call in' if note.held else 'for'} message {(note.step or 0) + 1}"
            if step is None or (tokens and tokens + frame > room):
                self.items.insert(0, item("recalled", note.entry.id, "dropped", f"no room ({why})"))
                continue
            room -= tokens + frame
            self.kept.insert(0, note)
            self.items.insert(0, item("recalled", note.entry.id, "kept", why, tokens))
            if not in_its_result:
                by_step[step].insert(0, note)
        self._blocks = {
            step: request.without_pii(
                rendering.reminders(own, request.now, first=step == min(by_step))
            )
            for step, own in by_step.items()
        }
        self.tokens = sum(meter.text(block) + 1 for block in self._blocks.values())

    def added_to(self, steps: Sequence[Step]) -> list[Step]:
        return [
            Step(position, [*messages[:-1], with_more(messages[-1], self._blocks[position])])
            if position in self._blocks
            else Step(position, messages)
            for position, messages in steps
        ]
