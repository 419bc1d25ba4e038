"""Storing a conversation's new messages as episodes, with the jobs that will learn from them."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import Any

from langmem_ext.recall.index import indexing
from langmem_ext.records import Entry
from langmem_ext.storage import entries, jobs, sightings, spaces, traces
from langmem_ext.storage.columns import micros
from langmem_ext.storage.passages import Passage
from langmem_ext.storage.sightings import Sighting
from langmem_ext.text.messages import Said
from langmem_ext.text.secrets.labelled import asks_for_one
from langmem_ext.writing import pins, reconcile
from langmem_ext.writing.observe import branches, lessons, privacy
from langmem_ext.writing.observe.alignment import Incoming, align
from langmem_ext.writing.observe.identity import Identities
from langmem_ext.writing.writer import Change, Target, Writer, draft

_EDITED = "its message was edited"
_LIVE, _LIVE_TURNS = timedelta(hours=1), 3
"""Older or longer conversations than this are a backlog, and wait for live ones."""


@dataclass(frozen=True)
class _New:
    position: int
    """Among the messages that the host sent."""
    digest: int
    replaces: Sighting | None
    episode: Entry
    passages: list[Passage]
    noticed: list[pins.Noticed]


@dataclass(frozen=True, kw_only=True)
class Occasion:
    """What is known of messages beyond what they say themselves."""

    at: datetime | None = None
    zone: tzinfo | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    checkpoint: str | None = None
    in_run: bool = False
    reply_follows: bool = False
    """If so, extraction waits for the turn to end."""
    resumes: bool = False
    """If so, the first message has been observed, and is there to introduce the others."""
    imported: bool = False
    """If so, a new id is a new message whatever it says, and most encoding is left for later."""


def observe(
    writer: Writer, target: Target, thread_id: str, said: Sequence[Said], occasion: Occasion
) -> list[Entry]:
    """Return the new episodes."""
    if occasion.in_run:
        writer = replace(writer, encoder=writer.encoder.impatient())
    known = said[0] if occasion.resumes and said else None
    ids = [message.id for message in said if message.id] if known else []
    masked = cache(writer.masker.text)
    while True:
        # Encoding is slow, so it happens between transactions.
        with writer.db.read() as conn:
            if (space := spaces.by_id(conn, target.space_id)) is None:
                raise spaces.erased()
            stored = sightings.of_thread(space, thread_id, ids)
            said = privacy.storable(
                space, target.member, writer.masker, thread_id, said, in_run=occasion.in_run
            )
            questions = _questions(said, entries.by_seqs(space, [seen.seq for seen in stored[-1:]]))
        identities = Identities(space.secret, writer.masker)
        incoming = _incoming(identities, masked, stored, said, questions, occasion.at)
        fresh = align(stored, incoming, by_id=occasion.imported)
        if not (fresh := {i: old for i, old in fresh.items() if said[i] is not known}):
            return []
        now, details = writer.clock(), writer.masker.value(dict(occasion.metadata))
        texts = (masked(said[i].text, answering=questions[i] or "") for i in fresh)
        episodes = [
            _episode(said[i], text, thread_id, occasion, now, details)
            for i, text in zip(fresh, texts, strict=True)
        ]
        pinning = "extract" not in writer.job_kinds  # Otherwise the job does it, after the model.
        urgent = pins.may_matter if occasion.imported else lambda _: True
        needed = writer.keep_transcript or pinning
        prepared = (
            indexing.prepare(episodes, writer.encoder, urgent) if needed else [[] for _ in episodes]
        )
        new = [
            _New(
                i,
                incoming[i].digest,
                fresh[i],
                episode,
                found,
                pins.notice(writer, episode, found) if pinning else [],
            )
            for i, episode, found in zip(fresh, episodes, prepared, strict=True)
        ]
        taught = [
            (
                lessons.drafted(lesson, episodes[-1], writer.masker),
                [incoming[p].digest for p in lesson.positions],
            )
            for lesson in lessons.of_turns(said, min(fresh))
        ]
        indexed = indexing.prepare([lesson for lesson, _ in taught], writer.encoder)
        with writer.change(target, "conversation") as change:
            if sightings.last(change.space, thread_id) == (stored[-1].seq if stored else 0):
                unfinished = said[new[-1].position].calls_tools or episodes[-1].source == "tool"
                new = _with_prompts(change, thread_id, said, questions, new)
                occasion = replace(occasion, reply_follows=occasion.reply_follows or unfinished)
                kept = _store(change, thread_id, new, occasion)
                for (lesson, digests), found in zip(taught, indexed, strict=True):
                    lessons.keep(change, lesson, digests, found)
                return kept


def _questions(said: Sequence[Said], last: Sequence[Entry]) -> list[str | None]:
    """What the agent had just said to each of the user's messages; None if that is unknown."""
    opening = last[0].text if last and last[0].source == "agent" else ""
    before = [opening if asks_for_one(opening) else None]
    before += [message.text if message.source == "agent" else "" for message in said]
    return [text if m.source == "user" else "" for m, text in zip(said, before, strict=False)]


def _incoming(
    identities: Identities,
    masked: Callable[..., str],
    stored: Sequence[Sighting],
    said: Sequence[Said],
    questions: Sequence[str | None],
    at: datetime | None,
) -> list[Incoming]:
    known, incoming = {seen.digest for seen in stored}, []
    for message, question in zip(said, questions, strict=True):
        possible = identities.possible(message.source, message.text, question) if known else ()
        digest = next((each for each in possible if each in known), None)
        if digest is None:
            digest = identities.of_masked(
                message.source, masked(message.text, answering=question or "")
            )
        given = message.at or at
        incoming.append(Incoming(message.id, digest, micros(given) if given else None))
    return incoming


def _episode(
    message: Said,
    text: str,
    thread_id: str,
    occasion: Occasion,
    now: datetime,
    metadata: Mapping[str, Any],
) -> Entry:
    from_tool = message.source == "tool"
    details = {"tool": message.name, "failed": message.failed} if from_tool else {}
    at, zone = message.at or occasion.at or now, occasion.zone or message.zone
    offset = at.astimezone(zone).utcoffset() if zone else None
    return draft(
        kind="episode",
        text=text,
        source="agent" if message.by_agent else message.source,
        author=None if from_tool else message.name,
        valid_from=at,
        utc_offset=None if offset is None else int(offset.total_seconds()),
        recorded_at=now,
        thread_id=thread_id,
        message_id=message.id,
        metadata={**metadata, **{key: value for key, value in details.items() if value}},
        shown=message.shown,
    )


def _with_prompts(
    change: Change,
    thread_id: str,
    said: Sequence[Said],
    questions: Sequence[str | None],
    new: Sequence[_New],
) -> list[_New]:
    """Note on each reply what its prompt held. Traces age out, and forgetting needs to know."""
    own = change.member or change.space
    replies = sum(item.episode.source == "agent" for item in new)
    states = traces.recent_states(own, thread_id, 2 * replies + 2) if replies else []
    users = [i for i, message in enumerate(said) if message.source == "user"]

    def noted(item: _New) -> _New:
        request = states[0].request
        if earlier := bisect_left(users, item.position):
            asked, identities = users[earlier - 1], Identities(own.secret, change.writer.masker)
            request = identities.stored("user", said[asked].text, questions[asked] or "")
        held = (i for state in states if state.request == request for i in state.record_ids)
        shown = tuple(dict.fromkeys([*item.episode.shown, *held]))
        return replace(item, episode=replace(item.episode, shown=shown))

    return [noted(item) if states and item.episode.source == "agent" else item for item in new]


def _store(change: Change, thread_id: str, new: Sequence[_New], occasion: Occasion) -> list[Entry]:
    space, writer = change.space, change.writer
    episodes = change.admit([item.episode for item in new])
    for position, item in enumerate(new):
        if item.replaces and not change.review:
            with change.speaking_for(item.episode):
                episodes[position] = _supersede(change, item.replaces, episodes[position])
    seen = [
        Sighting(episode.seq, episode.message_id, item.digest, micros(episode.valid_from))
        for item, episode in zip(new, episodes, strict=True)
    ]
    sightings.add(
        space, thread_id, seen, change.member.id if change.member else None, occasion.checkpoint
    )
    to_keep = episodes if writer.keep_transcript else []
    if "extract" in writer.job_kinds:
        queued = _queue(change, thread_id, episodes, occasion)
        to_keep = to_keep or queued
    change.save(to_keep)
    if writer.keep_transcript:
        change.index(episodes, [item.passages for item in new])
    for item in new:
        pins.apply(change, item.noticed)
    return episodes


def _supersede(change: Change, replaced: Sighting, episode: Entry) -> Entry:
    """A message that was edited takes with it whatever was learned from it alone."""
    for old in entries.by_seqs(change.space, [replaced.seq]):
        if not change.permits(old, None) or old.writer != episode.writer:
            continue
        derived = [
            entry
            for entry in entries.derived_from(change.space, [old.id])
            if len(entry.derived_from) == 1 or entry.kind == "summary"
        ]
        branches.withdraw(change, [e for e in derived if e.verdict != "version"], _EDITED)
        old = change.get(old.id)
        change.update([reconcile.retire(old, episode)], _EDITED, [old])
        episode = replace(episode, slot=old.slot)
    return episode


def _queue(
    change: Change, thread_id: str, episodes: Sequence[Entry], occasion: Occasion
) -> list[Entry]:
    """Queue one job for each turn, and return the episodes that the jobs cover."""
    turns: list[list[Entry]] = [[]]
    for episode in episodes:
        turn = turns[-1]
        answered = turn and (turn[-1].source, turn[-1].author) != ("user", episode.author)
        if episode.source == "user" and answered:
            turns.append([])
        turns[-1].append(episode)

    covered, old = [], change.now - episodes[-1].valid_from > _LIVE
    backlog = occasion.imported or (not occasion.in_run and (old or len(turns) > _LIVE_TURNS))
    for turn in turns:
        wait = occasion.reply_follows and turn is turns[-1]
        continues = turn[0].source != "user" and jobs.extend(
            change.space, thread_id, turn[-1].seq, wait=wait
        )
        if not continues:
            if all(episode.source == "agent" for episode in turn):
                continue
            seqs = range(turn[0].seq, turn[-1].seq + 1)
            jobs.add(
                change.space,
                "extract",
                thread_id,
                seqs,
                wait=wait,
                writer=turn[0].writer,
                backlog=backlog,
            )
        covered += turn
    change.left_work = True
    return covered
