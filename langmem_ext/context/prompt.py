"""What an assembly takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, SystemMessage

from langmem_ext.context.providers.cache_marks import Caching
from langmem_ext.context.sections.rendering import Note
from langmem_ext.records import Fate, Item


@dataclass(frozen=True, kw_only=True)
class Context:
    """A prompt. `tokens` counts the whole request, tool schemas included."""

    messages: list[BaseMessage]
    tokens: int
    trace_id: str | None
    """None if the trace could not be stored."""
    items: tuple[Item, ...]


@dataclass(frozen=True)
class Request:
    messages: object
    user_id: str
    thread_id: str | None
    now: datetime
    """In the user's time zone."""
    system: SystemMessage | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    caching: Caching = field(default_factory=Caching)
    merge_roles: bool = False
    tenant: str | None = None
    scope: str | None = None
    where: Mapping[str, Any] | None = None
    recalls: bool = True
    traced: bool = True
    """If not, nothing is written."""


@dataclass(kw_only=True)
class Material:
    """Everything from outside the conversation that could go in the prompt."""

    pinned: list[Note] = field(default_factory=list)
    recalled: list[Note] = field(default_factory=list)
    lessons: list[Note] = field(default_factory=list)
    """Those of `recalled` that an error in mid-turn has just brought up."""
    documents: list[Document] = field(default_factory=list)
    summary: Note | None = None
    shown: Mapping[str, int] = field(default_factory=dict)
    """For a recalled record that is also a message of this conversation, that step's position."""
    incomplete: bool = False
    """Whether the search was late or failed, which the model is told."""
    problems: list[Item] = field(default_factory=list)


def item(section: str, ref: str, outcome: Fate, why: str, tokens: int = 0) -> Item:
    return Item(section=section, ref=ref, outcome=outcome, why=why, tokens=tokens)
