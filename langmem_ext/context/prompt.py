"""What an assembly takes and gives."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, SystemMessage

from langmem_ext.context.providers.cache_marks import Caching
from langmem_ext.context.sections.packing import Packed
from langmem_ext.context.sections.rendering import Note
from langmem_ext.records import Fate, Item
from langmem_ext.storage.turn_state import Shown, TurnState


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
    thread_id: str | None
    now: datetime
    """In the user's time zone."""
    system: SystemMessage | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    caching: Caching = field(default_factory=Caching)
    merge_roles: bool = False
    where: Mapping[str, Any] | None = None
    recalls: bool = True
    may_keep: Callable[[BaseMessage], bool] = lambda result: False
    """Whether the whole of a tool's result may be kept, for the agent to read what was cut."""
    copied_from: Collection[str] = ()
    """Other threads whose messages this one has."""
    without_pii: Callable[[str], str] = str
    """All that memory adds to the prompt passes through it."""
    last: TurnState | None = None
    """What this graph's last prompt left. Without it, the thread's last trace is asked."""
    explained: tuple[int, int] | None = None
    """The space's id and the seq of a record that is scored, however poorly it matches."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What a prompt leaves behind, if its run may keep anything."""

    thread_id: str | None
    at: datetime
    summary: Mapping[str, Any]
    state: TurnState
    notes: Sequence[Note]
    recalled: Sequence[Shown]
    """The records whose count of recalls goes up: those that were likely to be needed."""
    results: Mapping[str, str]
    """By id, the whole of each tool result that was cut."""
    last_dropped: BaseMessage | None
    """The latest message that was too old for the room."""


@dataclass(kw_only=True)
class Material:
    """Everything from outside the conversation that could go in the prompt."""

    pinned: list[Note] = field(default_factory=list)
    recalled: list[Note] = field(default_factory=list)
    worthwhile: Packed = field(default_factory=Packed)
    """Those of `recalled` that would be shown if there were room for all."""
    missing: int = 0
    """How many likely lines an earlier prompt of this turn had no room for."""
    reminders: list[Note] = field(default_factory=list)
    """What the turn's steps have brought up, oldest first."""
    documents: list[Document] = field(default_factory=list)
    summary: Note | None = None
    shown: Mapping[str, int] = field(default_factory=dict)
    """For a recalled record that is also a message of this conversation, that step's position."""
    incomplete: bool = False
    """Whether the search was late or failed, which the model is told."""
    problems: list[Item] = field(default_factory=list)


def item(section: str, ref: str, outcome: Fate, why: str, tokens: int = 0) -> Item:
    return Item(section=section, ref=ref, outcome=outcome, why=why, tokens=tokens)
