"""What a passage is read with: the rest of its message, and the messages before that."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")
EARLIER_MESSAGES = 4
PLACES = OWN, FIRST, PREVIOUS, LAST, ANSWERED, LATEST, EARLIER = range(7)


class Context(NamedTuple):
    """What came before a user's message in its conversation."""

    answering: str = ""
    """What the agent had just said."""
    earlier: Sequence[str] = ()
    """What users had said, latest first."""

    @classmethod
    def of(cls, messages: Iterable[tuple[str, str]]) -> "Context":
        """What follows these messages, each given as its source and its text."""
        context = cls()
        for source, text in messages:
            context = context.after(source, text)
        return context

    def after(self, source: str, text: str) -> "Context":
        """The context of the message that follows this one."""
        if source == "user":
            return Context("", (text, *self.earlier)[:EARLIER_MESSAGES])
        return Context(text, self.earlier) if source == "agent" and text else self


def surroundings(
    passages: Sequence[T], number: int, answered: T | None, earlier: Sequence[T]
) -> list[tuple[int, T]]:
    """What one of a message's passages is read with, and the place of each."""
    around = [(OWN, passages[number])]
    if number:
        around += [(FIRST, passages[0]), (PREVIOUS, passages[number - 1])]
    if number + 1 < len(passages):
        around.append((LAST, passages[-1]))
    if answered is not None:
        around.append((ANSWERED, answered))
    return around + [
        (EARLIER if age else LATEST, each) for age, each in enumerate(earlier[:EARLIER_MESSAGES])
    ]
