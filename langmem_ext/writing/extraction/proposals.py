"""Checking an extractor's proposals against what was really said."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from langmem_ext.errors import InputError
from langmem_ext.records import MEMORY_KINDS, TRUST, VERDICTS, Entry, Proposal, Source
from langmem_ext.support import inputs
from langmem_ext.text.english.dates import ending
from langmem_ext.text.english.failures import failure
from langmem_ext.text.quotes import locate
from langmem_ext.text.secrets.masker import MASK, Masker
from langmem_ext.text.terms import terms
from langmem_ext.writing.profile import Profile
from langmem_ext.writing.trust import borrows, is_own_work, may_replace
from langmem_ext.writing.writer import Writer, draft

logger = logging.getLogger("langmem_ext")

_CONFIDENCE = 0.8
_MAX_PER_TURN = 50
_REPLACES = ("changes", "ends")
_SECRET = re.compile("pass|key|card|pin|token|secret", re.IGNORECASE)
_CALL = re.compile(r"^[\w.-]+\(\{.*", re.MULTILINE)
"""A call, as its episode has it."""


def to_draft(proposal: Proposal, episode: Entry, source: Source, now: datetime) -> Entry:
    zone, said_at = episode.zone or UTC, episode.valid_from
    kind = inputs.choice(proposal.kind, "kind", MEMORY_KINDS)
    start = inputs.optional_time(proposal.at, "at", zone) or said_at
    until = inputs.deadline(proposal.until, "until", zone)
    if until is None and proposal.pinned:  # In every prompt, it must not outstay its own words.
        until = inputs.deadline(
            ending(proposal.quote, said_at.astimezone(zone).date()), "until", zone
        )
    if kind == "task" and start > said_at:  # It is open from now, and that is its day.
        start, until = said_at, until or inputs.deadline(proposal.at, "at", zone)
    inherited = {k: v for k, v in episode.metadata.items() if k not in ("tool", "failed")}
    return draft(
        kind=kind,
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
        valid_from=min(start, until or start),
        said_at=said_at,
        utc_offset=episode.utc_offset,
        due_at=until if kind == "task" else None,
        expires_at=None if kind == "task" else until,
        recorded_at=now,
        derived_from=(episode.id,),
        thread_id=episode.thread_id,
        message_id=episode.message_id,
        metadata=inputs.json_object(proposal.metadata or {}, "metadata") | inherited,
    )


def vet(
    proposals: Sequence[Proposal], turn: Sequence[Entry], known: Sequence[Entry], writer: Writer
) -> list[Entry]:
    """Turn proposals into drafts. Those that fail a check are dropped and logged, without text."""
    drafts, now = [], writer.clock()
    for number, proposal in enumerate(proposals, 1):
        try:
            if number > _MAX_PER_TURN:
                raise InputError(f"a turn may have {_MAX_PER_TURN}.")
            entry = _without_secrets(_quoted(proposal, turn, now), writer.masker)
            entry = _aimed(_trusted(entry, turn, known), known)
            drafts.append(_profiled(entry, known, writer.profile) if writer.profile else entry)
        except InputError as error:
            logger.warning("Dropped proposal %d for episode %s: %s", number, turn[0].id, error)
    return drafts


def _quoted(proposal: Proposal, turn: Sequence[Entry], now: datetime) -> Entry:
    claimed = inputs.text(proposal.quote, "its quote", inputs.MAX_MEMORY_CHARS)
    for episode in sorted(turn, key=lambda episode: -episode.trust):
        if quote := locate(claimed, episode.text):
            return to_draft(replace(proposal, quote=quote), episode, episode.source, now)
    raise InputError("its quote is not in the turn.")


def _without_secrets(entry: Entry, masker: Masker) -> Entry:
    said = (entry.text, *entry.cues, *(entry.triple or ()))
    describes_one = MASK in (entry.quote or "") and _SECRET.search(entry.text)
    held = any(map(masker.holds_secret, said)) or masker.triple(entry.triple) != entry.triple
    if held or describes_one:
        raise InputError("it is about a secret.")
    return replace(entry, metadata=masker.value(entry.metadata))


def _trusted(entry: Entry, turn: Sequence[Entry], known: Sequence[Entry]) -> Entry:
    """With the trust of whoever its words really come from."""
    by_user = " ".join(e.text for e in turn if e.source == "user")
    results, spoke = [e.text for e in turn if e.source == "tool"], entry.source
    recipe = entry.kind == "procedure" and spoke != "user"
    if recipe and is_own_work(entry.text, by_user, "\n".join(_calls_that_worked(turn)), results):
        return replace(entry, source="agent", trust=TRUST["agent"], pinned=False, auto_pinned=False)
    if borrows(entry.text, by_user, results):
        entry = replace(entry, source="tool", trust=TRUST["tool"])
    if spoke != "agent":
        return entry
    if entry.kind == "preference" and entry.source == "agent":
        raise InputError("the agent's word does not set a preference.")
    words = set(terms(entry.text)) - {"user"}
    if entry.verdict == "new" and any(words <= set(terms(record.text)) for record in known):
        raise InputError("the agent only repeated a memory.")
    return replace(entry, pinned=False, auto_pinned=False)


def _calls_that_worked(turn: Sequence[Entry]) -> Iterator[str]:
    for asked, result in pairwise(turn):
        flagged = bool(result.metadata.get("failed"))
        failed = result.source == "tool" and failure(result.text, flagged=flagged)
        if asked.source == "agent" and result.source != "user" and not failed:
            yield from _CALL.findall(asked.text)


def _aimed(entry: Entry, known: Sequence[Entry]) -> Entry:
    """With a target that exists, or as new."""
    target = next((record for record in known if record.id == entry.target), None)
    if target is None and entry.verdict == "ends" and not entry.key:
        raise InputError("it ends a record that is not among the known ones.")
    adds = target and entry.verdict == "refines" and not may_replace(entry, target)
    if target and adds and (entry.source != "tool" or target.kind == "task"):
        # More detail from a less trusted source stands beside the record, at its own trust.
        # A tool's may do that only for a task: for anything else, it awaits approval.
        return replace(entry, verdict="new", target=None, key=None, slot=entry.id)
    if entry.verdict == "new" or (
        target is None and not (entry.key and entry.verdict in _REPLACES)
    ):
        return replace(entry, verdict="new", target=None)
    return entry if target else replace(entry, target=None)  # It is about whatever holds its key.


def _profiled(entry: Entry, known: Sequence[Entry], profile: Profile) -> Entry:
    held = next((record.key for record in known if record.id == entry.target), None)
    key = held if held in profile.fields else profile.key(entry.key)
    if key not in profile.fields or entry.verdict == "repeats":
        return entry
    entry = replace(
        entry, key=key, slot=f"key:{key}", cues=(key.replace("_", " "), *entry.cues[:5])
    )
    profile.check(entry)
    return entry
