"""What a prompt's assembly leaves for the turn's next model call, its tools and its feedback."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ValidationError

_SECTIONS = ("pinned", "recalled", "summary")


class Ended(NamedTuple):
    """A part of a record that a later sentence replaces or closes."""

    start: int
    stop: int
    link: str
    at: int
    """When the later one was said, in microseconds."""


class Shown(NamedTuple):
    """A passage of a record that was in the prompt, and how it was marked."""

    space_id: int
    record_id: str
    start: int
    stop: int
    by_month: bool = False
    borrowed: bool = False
    ended: tuple[Ended, ...] = ()
    step: int | None = None
    """The position of the step that brought it up, if the user's message did not."""
    held: bool = False
    """Whether it held one of that step's calls."""


class Allotment(BaseModel, frozen=True):
    """How the prompt's room was divided. Later calls in the turn repeat this where it fits."""

    room: dict[str, int]
    history_start: int
    turn_start: int
    result_sizes: dict[str, int]


class TurnState(BaseModel, frozen=True):
    """Stored in each trace. A field whose meaning changes needs a new `version`."""

    version: Literal[1] = 1
    request: int
    """The digest of the user's message."""
    position: int
    layout: Allotment
    pinned: list[Shown]
    recalled: list[Shown]
    summary: list[Shown]
    untrusted: bool
    """Whether the prompt held text from a tool or a document."""
    incomplete: bool = False
    missing: int = 0
    """How many likely lines the prompt said it had no room for."""
    counted: int = 0
    """The prompt's tokens, before any correction."""
    messages: int = 0
    """How many the host had, and so where the reply will stand."""
    bare_before: int
    """The steps before this position were sent without their thinking."""
    length: int
    fingerprint: str
    """Of the prompt's `length` messages, to tell whether the next one starts with the same."""

    @property
    def shown(self) -> list[Shown]:
        return [each for name in _SECTIONS for each in getattr(self, name)]

    @property
    def record_ids(self) -> list[str]:
        return [each.record_id for each in self.shown]

    def renumbered(self, spaces: Mapping[int, int]) -> Self:
        """The same state, for a database in which its spaces have other numbers."""
        sections = {
            name: [each._replace(space_id=spaces[each.space_id]) for each in getattr(self, name)]
            for name in _SECTIONS
        }
        return self.model_copy(update=sections)

    @classmethod
    def of(cls, stored: object) -> "TurnState | None":
        """None if it is damaged or of another version. Callers then assume the worst."""
        try:
            return cls.model_validate(stored)
        except ValidationError:
            return None
