"""Why a record is, or is not, in the prompt that a message would get."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from langmem_ext.context.assembler import Assembler
from langmem_ext.context.budget import Budget
from langmem_ext.context.prompt import Request
from langmem_ext.context.sections.rules import Rules
from langmem_ext.core import Address
from langmem_ext.records import Explanation, Item, Kind, Outcome


def trial(
    address: Address, text: str, kinds: Sequence[Kind] | None, now: datetime, budget: int
) -> Sequence[Item]:
    """What becomes of each candidate for a new thread's prompt. No trace is left."""
    core = address.core
    assembler = Assembler(
        core=core,
        budget=Budget(budget, deadline=None),
        rules=Rules((), core.encoder),
        retriever=None,
        kinds=kinds,
    )
    request = Request([("user", text)], None, now)
    return assembler.assemble(address, address.target().space_id, request).context.items


def in_prompt(
    address: Address,
    text: str,
    ranked: Explanation,
    *,
    stand_in: str | None,
    kinds: Sequence[Kind] | None,
    now: datetime,
    budget: int,
) -> Explanation:
    """Say what becomes of the record in a new thread's prompt.

    `ranked` is its place in the search, where the record `stand_in` may have spoken for it.
    """
    items = trial(address, text, kinds, now, budget)
    own = [item for item in items if item.ref == ranked.record.id]

    def because(reason: Outcome, detail: str) -> Explanation:
        return replace(ranked, reason=reason, detail=detail)

    if kept := next((item for item in own if item.outcome == "kept"), None):
        return because("recalled", f"It is in the prompt ({kept.why}).")
    if any((item.ref, item.outcome) == (stand_in, "kept") for item in items):
        return because("recalled", f"Record {stand_in} stands for it in the prompt.")
    if own:
        return because("no_room", f"Better lines left it no room in {budget:,} tokens.")
    if ranked.rank is None:
        return ranked
    if ranked.score >= 0.5:
        return because(
            "filtered",
            "It resembles the message, but prompts leave out old questions, replies that only "
            "repeated memory, and all but the closest matches for a question of general knowledge.",
        )
    return because("below_threshold", f"Its score, {ranked.score:.2f}, is too low for the prompt.")
