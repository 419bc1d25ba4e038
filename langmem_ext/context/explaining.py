"""Why a record is, or is not, in the prompt that a message would get."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from langmem_ext.context.assembler import Assembled, Assembler
from langmem_ext.context.budget import Budget
from langmem_ext.context.prompt import Request
from langmem_ext.context.sections.rules import Rules
from langmem_ext.core import Address
from langmem_ext.records import Explanation, Kind, Outcome


def trial(
    address: Address,
    text: str,
    kinds: Sequence[Kind] | None,
    now: datetime,
    budget: int,
    explained: tuple[int, int] | None = None,
) -> Assembled:
    """A new thread's prompt for this message. No trace is left."""
    core = address.core
    assembler = Assembler(
        core=core,
        budget=Budget(budget, deadline=None),
        rules=Rules((), core.encoder),
        retriever=None,
        kinds=kinds,
    )
    request = Request([("user", text)], None, now, explained=explained)
    return assembler.assemble(address, address.target().space_id, request)


def in_prompt(
    tried: Assembled, ranked: Explanation, stand_in: str | None, budget: int
) -> Explanation:
    """Say what became of the record, and give the score that decided.

    `ranked` is its place in the search, where the record `stand_in` may have spoken for it.
    """
    record_id, items = ranked.record.id, tried.context.items
    scored = next((note for note in tried.material.recalled if note.entry.id == record_id), None)
    ranked = replace(ranked, score=scored.score, why=scored.signals) if scored else ranked
    own = [item for item in items if item.ref == record_id]

    def because(reason: Outcome, detail: str) -> Explanation:
        return replace(ranked, reason=reason, detail=detail)

    if kept := next((item for item in own if item.outcome == "kept"), None):
        return because("recalled", f"It is in the prompt ({kept.why}).")
    if any((item.ref, item.outcome) == (stand_in, "kept") for item in items):
        return because("recalled", f"Record {stand_in} stands for it in the prompt.")
    if any(item.why.startswith("no room") for item in own):
        return because("no_room", f"Better lines left it no room in {budget:,} tokens.")
    if scored:
        private = any(item.why.startswith("private") for item in own)
        bar = "a private matter" if private else "the tokens that it would take"
        return because("below_threshold", f"Its score, {scored.score:.3f}, is too low for {bar}.")
    if ranked.rank is None:
        return ranked
    return because(
        "filtered",
        "Prompts leave out old questions, replies that only repeated memory, what a host added "
        "and what is pinned already.",
    )
