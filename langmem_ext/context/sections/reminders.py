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
        self.kept: list[Note] = []
        self.items: list[Item] = []
        self.tokens = 0
        self._blocks: dict[int, str] = {}
        by_step: dict[int, list[Note]] = defaultdict(list)
        answered = [step.position for step in steps if len(step.messages) > 1]
        for note in reversed(notes):
            step = next((at for at in answered if at >= (note.step or 0)), None)
            tokens = 0
            if step is not None and not (note.held and step == note.step):  # Or its result has it.
                block = request.without_pii(
                    rendering.reminders([note, *by_step[step]], request.now)
                )
                tokens = meter.text(f"\n\n{block}") - meter.text(self._blocks.get(step, ""))
                if self.tokens + tokens <= room:
                    self._blocks[step] = block
                    by_step[step].append(note)
            fits = step is not None and self.tokens + tokens <= room
            why = f"{'held a call in' if note.held else 'for'} message {(note.step or 0) + 1}"
            why = f"{why} ({note.why})" if fits else f"no room ({why})"
            fate = item("recalled", note.entry.id, "kept" if fits else "dropped", why, tokens)
            self.items.insert(0, fate)
            if fits:
                self.kept.insert(0, note)
                self.tokens += tokens

    def added_to(self, steps: Sequence[Step]) -> list[Step]:
        return [
            Step(position, [*messages[:-1], with_more(messages[-1], self._blocks[position])])
            if position in self._blocks
            else Step(position, messages)
            for position, messages in steps
        ]
