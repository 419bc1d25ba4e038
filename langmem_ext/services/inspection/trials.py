"""Trying a message: what its prompt would hold, and why a given record is or is not in it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import create_model

from langmem_ext.context.explaining import trial
from langmem_ext.errors import BudgetError
from langmem_ext.records import Outcome
from langmem_ext.services.inspection.shapes import Card, card, holding, require
from langmem_ext.services.inspection.wording import plain
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, settings
from langmem_ext.writing.profile import Profile

BUDGET = 4_000
_WEAK = 0.1
"""Below this score a hit is seldom on topic, though a short line may still be sent."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A record that a prompt would hold, or that a search would find. A pin has no score."""

    record: Card
    why: str | None
    score: float | None
    signals: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What a new thread's prompt would hold. A shared space has no prompts, and so no `sent`."""

    sent: list[Candidate] | None
    others: list[Candidate]
    budget: int


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Why a record would, or would not, be sent. In a shared space it can only be "found"."""

    reason: Outcome | Literal["found", "weak", "waiting", "hidden"]
    detail: str


def run(space: Space, message: str, budget: int) -> Trial:
    """Assemble the message's prompt, and search for it. Nothing is stored."""
    space = _with_profile(space)
    address, now = address_of(space), address_of(space).core.clock()
    with address.read_all() as readable:
        require(readable, address)
    hits = {hit.record.id: hit for hit in space.recall(message)}
    with _within(budget):
        items = () if address.shared else trial(address, message, None, now, budget).context.items
    lines = [item for item in items if item.section in ("pinned", "recalled")]
    sent = {item.ref: item.why for item in lines if item.outcome == "kept"}
    why = {item.ref: item.why for item in lines} | sent
    always = {item.ref for item in lines if item.section == "pinned"}
    with address.read_all() as readable:
        found = ((each, entries.by_ids(each, {*hits, *sent})) for each in readable)
        cards = {entry.id: card(each, entry, now) for each, held in found for entry in held}

    def candidate(record_id: str) -> Candidate:
        record, hit = cards[record_id], None if record_id in always else hits.get(record_id)
        return Candidate(
            record=replace(record, text=hit.text) if hit else record,
            why=plain(space, why[record_id]) if record_id in why else None,
            score=hit.score if hit else None,
            signals=hit.why if hit else {},
        )

    return Trial(
        sent=None if address.shared else [candidate(i) for i in sent if i in cards],
        others=[candidate(i) for i in hits if i in cards and i not in sent],
        budget=budget,
    )


def explain(space: Space, message: str, record_id: str, budget: int) -> Finding:
    """Say what would become of one record, which may be of any status."""
    address = address_of(space := _with_profile(space))
    with address.read_all() as readable:
        _, entry = holding(readable, record_id)
    if entry.is_hidden:
        return Finding(reason="hidden", detail="Its user denied it, or asked to have it forgotten.")
    if entry.status == "quarantined":
        return Finding(reason="waiting", detail="No prompt holds it until someone approves it.")
    with _within(budget):
        found = space.explain(message, record_id, budget=budget, min_score=_WEAK * address.shared)
    detail = plain(space, found.detail)
    if found.recalled and address.shared:
        return Finding(reason="found", detail=f"{detail} Its score is {found.score:.2f}.")
    if found.recalled and "(score " in found.detail:  # It was chosen for its own sake.
        if found.score >= _WEAK:
            return Finding(reason="recalled", detail=f"Its score is {found.score:.2f}.")
        weak = f"Its score is only {found.score:.2f}, so other wording may well lose it."
        return Finding(reason="weak", detail=weak)
    return Finding(reason=found.reason, detail=detail)


def _with_profile(space: Space) -> Space:
    """An agent's prompts always hold its profile, so a process that has none uses the noted one."""
    address = address_of(space)
    with address.core.db.read() as conn:
        fields: dict[str, Any] = dict.fromkeys(settings.profile_fields(conn), (Any, None))
    if address.core.writer.profile or not fields:
        return space
    core = copy(address.core)
    core.writer = replace(core.writer, profile=Profile(create_model("Noted", **fields)))
    return Space(replace(address, core=core))


@contextmanager
def _within(budget: int) -> Iterator[None]:
    """The assembler's own message speaks of a system prompt and tools, which a trial lacks."""
    try:
        yield
    except BudgetError as error:
        raise BudgetError(
            f"The message does not fit in {budget:,} tokens. Raise the budget, or shorten it."
        ) from error
