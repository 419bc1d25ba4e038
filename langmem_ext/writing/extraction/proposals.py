"""Checking an extractor's proposals against what was really said."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from langmem_ext.errors import InputError
from langmem_ext.records import MEMORY_KINDS, TRUST, VERDICTS, Entry, Proposal, Source
from langmem_ext.support import inputs
from langmem_ext.text.secrets.masker import MASK, Masker
from langmem_ext.text.terms import terms
from langmem_ext.writing.trust import borrows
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
    found = list(re.finditer(r"\S+", text))
    spaced, wanted = (_evened(" ".join(each)) for each in ([m[0] for m in found], words))
    if (start := spaced.find(wanted)) < 0:
        return None

    def place(offset: int) -> int:
        """In `text`, of a character of `spaced`."""
        return (
            found[spaced.count(" ", 0, offset)].start() + offset - spaced.rfind(" ", 0, offset) - 1
        )

    return text[place(start) : place(start + len(wanted) - 1) + 1]


def _evened(text: str) -> str:
    """In lower case, with plain apostrophes, and just as long."""
    return text.replace("\u0130", "i").lower().replace("\u2019", "'")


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
    proposals: Sequence[Proposal],
    turn: Sequence[Entry],
    known: Sequence[Entry],
    now: datetime,
    masker: Masker,
) -> list[Entry]:
    """Turn proposals into drafts. Those that fail a check are dropped and logged, without text."""
    drafts = []
    for number, proposal in enumerate(proposals, 1):
        try:
            if number > _MAX_PER_TURN:
                raise InputError(f"a turn may have {_MAX_PER_TURN}.")
            drafts.append(_vet(proposal, turn, known, now, masker))
        except InputError as error:
            logger.warning("Dropped proposal %d for episode %s: %s", number, turn[0].id, error)
    return drafts


def _vet(
    proposal: Proposal, turn: Sequence[Entry], known: Sequence[Entry], now: datetime, masker: Masker
) -> Entry:
    claimed = inputs.text(proposal.quote, "its quote", inputs.MAX_MEMORY_CHARS)
    for episode in sorted(turn, key=lambda episode: -episode.trust):
        if quote := locate(claimed, episode.text):
            break
    else:
        raise InputError("its quote is not in the turn.")
    entry = to_draft(replace(proposal, quote=quote), episode, episode.source, now)
    said = (entry.text, *entry.cues, *(entry.triple or ()))
    if (
        any(map(masker.holds_secret, said))
        or masker.triple(entry.triple) != entry.triple
        or (
            MASK in quote and re.search("pass|key|card|pin|token|secret", entry.text, re.IGNORECASE)
        )
    ):
        raise InputError("it is about a secret.")

    by_user = " ".join(e.text for e in turn if e.source == "user")
    if borrows(entry.text, by_user, (e.text for e in turn if e.source == "tool")):
        entry = replace(entry, source="tool", trust=TRUST["tool"])
    if episode.source == "agent" and entry.verdict == "new":
        words = set(terms(entry.text)) - {"user"}
        if any(words <= set(terms(record.text)) for record in known):
            raise InputError("the agent only repeated a memory.")

    target = next((record for record in known if record.id == entry.target), None)
    if target is None and entry.verdict == "ends" and not entry.key:
        raise InputError("it ends a record that is not among the known ones.")
    if entry.verdict == "new" or (target is None and entry.verdict != "ends"):
        return replace(entry, verdict="new", target=None)
    if target is None:  # It ends whatever holds its key.
        return replace(entry, target=None)
    # "On 3 May", said later that day, must not fall before a value from the morning of 3 May.
    if target and entry.valid_from.date() == episode.valid_from.date():
        entry = replace(
            entry, valid_from=max(entry.valid_from, min(target.valid_from, episode.valid_from))
        )
    return entry
