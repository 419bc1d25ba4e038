"""A conversation's messages, each with what is known of where it came from."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import tee
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from langmem_ext.records import Source
from langmem_ext.storage.origins import Fate, Origin
from langmem_ext.text import messages as chat
from langmem_ext.text.messages import Said
from langmem_ext.text.secrets.masker import Masker


class Prompts(NamedTuple):
    """What a run's prompts have held so far."""

    held_private: bool = False
    record_ids: tuple[str, ...] = ()


@dataclass(eq=False)
class Line:
    raw: Any
    said: Said | None
    """None if it has nothing that memory keeps."""
    answering: str | None
    """What the agent had just said, if this is the user's. None if that is unknown."""
    masker: Masker
    origins: list[Origin] = field(default_factory=list)
    own: bool = False
    """Whether this run may store it."""
    taken_over: bool = False
    """Whether it is the run's own only because an earlier run of the same origin left it."""
    surely_new: bool = False
    """If not, a host that keeps no ids may have sent it before."""
    by_agent: bool = False
    """It has the user's role, but an agent, a middleware or the host wrote it."""
    stray: Fate | None = None
    """How to log it, if it was in the thread and no run is known to have brought it."""
    prompt: Prompts | None = None
    """The prompts that this run had made when the message came, if any."""

    @cached_property
    def message(self) -> BaseMessage:
        return chat.convert(self.raw)

    @property
    def source(self) -> Source | None:
        return self.said.source if self.said else chat.source_of(self.message)

    @property
    def is_human(self) -> bool:
        return self.source == "user"

    @property
    def is_users(self) -> bool:
        return self.is_human and not self.by_agent

    @property
    def text(self) -> str:
        return self.said.text if self.said else chat.text_of(self.message)

    def digests(self, secret: bytes) -> Iterator[int]:
        """Each that it may have been logged under, the likeliest first."""
        if self.said:
            self._forms, forms = tee(self._forms)
            yield from (chat.digest(secret, self.said.source, form) for form in forms)

    @cached_property
    def _forms(self) -> Iterator[str]:
        return self.masker.stored_forms(self.text, self.answering)


def read(
    messages: Sequence[Any], masker: Masker, before: Sequence[Any] = (), *, cut: bool = True
) -> list[Line]:
    """`before` are the messages that come just before these."""
    every = [*before, *messages]
    return of(every, chat.read_each(every, cut=cut), masker)[len(before) :]


def of(messages: Sequence[Any], said: Sequence[Said | None], masker: Masker) -> list[Line]:
    found, asked = [], None
    for raw, each in zip(messages, said, strict=True):
        answering = asked if each and each.source == "user" else ""
        found.append(Line(raw, each, answering, masker, by_agent=bool(each and each.by_agent)))
        if each:
            asked = each.text if each.source == "agent" else ""
    return found


def keys(messages: Sequence[Any]) -> list[Hashable]:
    """What tells each message from the others in one conversation, whether or not it has an id."""
    found: list[Hashable] = []
    seen: Counter[Hashable] = Counter()
    for message in map(chat.convert, messages):
        if message.id:
            found.append(message.id)
        else:
            seen[words := (message.type, hash(str(message.content)))] += 1
            found.append((words, seen[words]))
    return found
