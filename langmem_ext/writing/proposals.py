"""Checking an extractor's proposals against what was really said."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from langmem_ext import inputs
from langmem_ext.errors import InputError
from langmem_ext.recall.terms import terms
from langmem_ext.records import MEMORY_KINDS, TRUST, VERDICTS, Entry, Proposal, Source
from langmem_ext.writing.masking import MASK, holds_secret
from langmem_ext.writing.writer import draft

logger = logging.getLogger("langmem_ext")

_CONFIDENCE = 0.8
_MAX_PER_TURN = 50


def locate(quote: str, text: str) -> str | None:
    """The quote as `text` has it. Models change case, spacing, quote marks and the full stop."""
    words = quote.strip().strip("\"'“”").rstrip(".").split()
    if not any(char.isalnum() for word in words for char in word):
        return None
    if quote in text:
        return quote
    pattern = re.sub("['\u2019]", "['\u2019]", r"\s+".join(map(re.escape, words)))
    match = re.search(pattern, text, re.IGNORECASE)
    return match[0] if match else None


def borrows(text: str, trusted: str, untrusted: Iterable[str]) -> bool:
    """Whether `text` leans on words that only untrusted text has, whatever it claims to quote."""
    own, vouched = set(terms(text)), set(terms(trusted))
    borrowed = (own - vouched - {"user"}) & {term for other in untrusted for term in terms(other)}
    return len(borrowed) > max(len(own & vouched) / 2, 1 if own & vouched else 0)


def to_draft(proposal: Proposal, episode: Entry, source: Source, now: datetime) -> Entry:
    return draft(
        kind=inputs.choice(proposal.kind, "kind", MEMORY_KINDS),
        text=inputs.text(proposal.text, "text", inputs.MAX_MEMORY_CHARS),
        source=source,
        author=episode.author,
        key=inputs.name(proposal.key, "key") if proposal.key else None,
        quote=proposal.quote,
        quotes=(proposal.quote,),
        cues=inputs.cues(proposal.cues),
        triple=inputs.triple(proposal.triple),
        pinned=bool(proposal.pinned),
        auto_pinned=bool(proposal.pinned),
        confidence=_CONFIDENCE,
        verdict=inputs.choice(proposal.verdict, "verdict", VERDICTS),
        target=proposal.target,
        valid_from=inputs.optional_time(proposal.at, "at") or episode.valid_from,
        recorded_at=now,
        derived_from=(episode.id,),
        thread_id=episode.thread_id,
        message_id=episode.message_id,
        metadata={k: v for k, v in episode.metadata.items() if k not in ("tool", "failed")},
    )


def vet(
    proposals: Sequence[Proposal], turn: Sequence[Entry], known: Sequence[Entry], now: datetime
) -> list[Entry]:
    """Turn proposals into drafts. Those that fail a check are dropped and logged, without text."""
    drafts = []
    for number, proposal in enumerate(proposals, 1):
        try:
            if number > _MAX_PER_TURN:
                raise InputError(f"a turn may have {_MAX_PER_TURN}.")
            drafts.append(_vet(proposal, turn, known, now))
        except InputError as error:
            logger.warning("Dropped proposal %d for episode %s: %s", number, turn[0].id, error)
    return drafts


def _vet(proposal: Proposal, turn: Sequence[Entry], known: Sequence[Entry], now: datetime) -> Entry:
    claimed = inputs.text(proposal.quote, "its quote", inputs.MAX_MEMORY_CHARS)
    for episode in sorted(turn, key=lambda episode: -episode.trust):
        if quote := locate(claimed, episode.text):
            break
    else:
        raise InputError("its quote is not in the turn.")
    entry = to_draft(replace(proposal, quote=quote), episode, episode.source, now)
    if any(map(holds_secret, (entry.text, *entry.cues, *(entry.triple or ())))) or (
        MASK in quote and re.search("pass|key|card|pin|token|secret", entry.text, re.IGNORECASE)
    ):
        raise InputError("it is about a secret.")

    by_user = " ".join(e.text for e in turn if e.source == "user")
    if borrows(entry.text, by_user, (e.text for e in turn if e.source == "tool")):
        entry = replace(entry, source="tool", trust=TRUST["tool"])
    if episode.source == "agent" and entry.verdict == "new":
        said = set(terms(entry.text)) - {"user"}
        if any(said <= set(terms(record.text)) for record in known):
            raise InputError("the agent only repeated a memory.")

    target = next((record for record in known if record.id == entry.target), None)
    if target is None and entry.verdict == "ends" and not entry.key:
        raise InputError("it ends a record that is not among the known ones.")
    if entry.verdict == "new" or (target is None and entry.verdict != "ends"):
        return replace(entry, verdict="new", target=None)
    # "On 3 May", said later that day, must not fall before a value from the morning of 3 May.
    if target and entry.valid_from.date() == episode.valid_from.date():
        entry = replace(
            entry, valid_from=max(entry.valid_from, min(target.valid_from, episode.valid_from))
        )
    return entry
