"""Storing a conversation's new messages as episodes, with the jobs that will learn from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from langmem_ext.messages import Said, digest
from langmem_ext.recall import indexing
from langmem_ext.records import Entry
from langmem_ext.storage import entries, jobs, sightings, spaces
from langmem_ext.storage.columns import micros
from langmem_ext.storage.passages import Passage
from langmem_ext.storage.sightings import Sighting
from langmem_ext.writing import reconcile
from langmem_ext.writing.alignment import Incoming, align
from langmem_ext.writing.masking import holds_secret, mask
from langmem_ext.writing.proposals import to_draft
from langmem_ext.writing.standing import standing_statements
from langmem_ext.writing.writer import Change, Target, Writer, draft

Prepared = tuple[Entry, list[Passage]]


@dataclass(frozen=True)
class _New:
    said: Said
    digest: int
    replaces: Sighting | None
    episode: Entry
    passages: list[Passage]
    pins: list[Prepared]


def observe(
    writer: Writer,
    target: Target,
    thread_id: str,
    said: Sequence[Said],
    *,
    at: datetime | None = None,
    metadata: Mapping[str, Any] | None = None,
    reply_follows: bool = False,
    by_id: bool = False,
) -> list[Entry]:
    """Return the new episodes.

    With `reply_follows`, extraction waits for the turn to end. With `by_id`, a new id is a new
    message whatever it says.
    """
    while True:
        # Encoding is slow, so it happens between transactions.
        with writer.db.read() as conn:
            if (tx := spaces.by_id(conn, target.space_id)) is None:
                raise spaces.erased()
            stored = sightings.of_thread(tx, thread_id)
        new = _prepare(writer, tx.secret, stored, said, thread_id, at, metadata or {}, by_id)
        if not new:
            return []
        with writer.change(target, "conversation") as change:
            if sightings.last(change.tx, thread_id) == (stored[-1].seq if stored else 0):
                return _store(change, thread_id, new, reply_follows)


def _prepare(
    writer: Writer,
    secret: bytes,
    stored: Sequence[Sighting],
    said: Sequence[Said],
    thread_id: str,
    at: datetime | None,
    metadata: Mapping[str, Any],
    by_id: bool,
) -> list[_New]:
    known = {seen.digest for seen in stored}
    texts, incoming = [], []
    for message in said:
        text = message.text
        if (hashed := digest(secret, message.source, text)) not in known:
            text = mask(text)
            hashed = digest(secret, message.source, text)
        given = message.at or at
        texts.append(text)
        incoming.append(Incoming(message.id, hashed, micros(given) if given else None))

    now = writer.clock()
    fresh = align(stored, incoming, by_id=by_id)
    episodes = []
    for message, text in ((said[i], texts[i]) for i in fresh):
        from_tool = message.source == "tool"
        details = {"tool": message.name, "failed": message.failed} if from_tool else {}
        episodes.append(
            draft(
                kind="episode",
                text=text,
                source=message.source,
                author=None if from_tool else message.name,
                valid_from=message.at or at or now,
                recorded_at=now,
                thread_id=thread_id,
                message_id=message.id,
                metadata={**metadata, **{key: value for key, value in details.items() if value}},
            )
        )
    kept = writer.keep_transcript
    prepared = indexing.prepare(episodes, writer.encoder) if kept else [[] for _ in episodes]
    return [
        _New(said[i], incoming[i].digest, fresh[i], episode, found, _pins(writer, episode))
        for i, episode, found in zip(fresh, episodes, prepared, strict=True)
    ]


def _pins(writer: Writer, episode: Entry) -> list[Prepared]:
    if episode.source != "user" or not writer.auto_pin or "extract" in writer.job_kinds:
        return []
    drafts = [
        to_draft(proposal, episode, "user", episode.recorded_at)
        for proposal in standing_statements(episode.text)
        if not holds_secret(proposal.text)
    ]
    return list(zip(drafts, indexing.prepare(drafts, writer.encoder), strict=True))


def _store(change: Change, thread_id: str, new: Sequence[_New], reply_follows: bool) -> list[Entry]:
    tx, writer = change.tx, change.writer
    episodes = change.admit([item.episode for item in new])
    for position, item in enumerate(new):
        if item.replaces:
            episodes[position] = _supersede(change, item.replaces, episodes[position])
    seen = [
        Sighting(episode.seq, episode.message_id, item.digest, micros(episode.valid_from))
        for item, episode in zip(new, episodes, strict=True)
    ]
    sightings.add(tx, thread_id, seen, change.member.id if change.member else None)
    to_keep = episodes if writer.keep_transcript else []
    if "extract" in writer.job_kinds:
        unfinished = reply_follows or new[-1].said.calls_tools or new[-1].said.source == "tool"
        queued = _queue(change, thread_id, episodes, unfinished)
        to_keep = to_keep or queued
    entries.save(tx, to_keep)
    change.index(episodes, [item.passages for item in new])
    for item in new:
        for pin, prepared in item.pins:
            change.learn(pin, prepared)
    return episodes


def _supersede(change: Change, replaced: Sighting, episode: Entry) -> Entry:
    """A message that was edited takes with it whatever was learned from it alone."""
    for old in entries.by_seqs(change.tx, [replaced.seq]):
        derived = [
            entry
            for entry in entries.derived_from(change.tx, [old.id])
            if entry.status != "superseded"
            and (len(entry.derived_from) == 1 or entry.kind == "summary")
        ]
        retired = [replace(e, status="superseded", valid_to=e.valid_from) for e in derived]
        change.update(
            [reconcile.retire(old, episode), *retired], "its message was edited", [old, *derived]
        )
        change.calm()
        episode = replace(episode, slot=old.slot)
    return episode


def _queue(
    change: Change, thread_id: str, episodes: Sequence[Entry], unfinished: bool
) -> list[Entry]:
    """Queue one job for each turn, and return the episodes that the jobs cover."""
    turns: list[list[Entry]] = [[]]
    for episode in episodes:
        turn = turns[-1]
        answered = turn and (turn[-1].source, turn[-1].author) != ("user", episode.author)
        if episode.source == "user" and answered:
            turns.append([])
        turns[-1].append(episode)

    covered = []
    for turn in turns:
        wait = unfinished and turn is turns[-1]
        continues = turn[0].source != "user" and jobs.extend(
            change.tx, thread_id, turn[-1].seq, wait=wait
        )
        if not continues:
            if all(episode.source == "agent" for episode in turn):
                continue
            seqs = range(turn[0].seq, turn[-1].seq + 1)
            jobs.add(change.tx, "extract", thread_id, seqs, wait=wait, writer=turn[0].writer)
        covered += turn
    change.left_work = True
    return covered
