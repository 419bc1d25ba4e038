"""Storing a conversation's new messages as episodes, with the jobs that will learn from them."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from langmem_ext.reader.context import EARLIER_MESSAGES, Context
from langmem_ext.recall.index import indexing
from langmem_ext.records import Entry
from langmem_ext.storage import entries, jobs, origins, spaces, traces
from langmem_ext.storage.columns import micros
from langmem_ext.storage.origins import Origin
from langmem_ext.storage.sightings import Sighting
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text.messages import Said
from langmem_ext.writing import hiding, linking, pins, reconcile, retractions
from langmem_ext.writing.observe import branches, lessons
from langmem_ext.writing.observe.alignment import Incoming, align
from langmem_ext.writing.observe.identity import Identities
from langmem_ext.writing.writer import Change, Writer, draft

_EDITED = "its message was edited"
_LIVE, _LIVE_TURNS = timedelta(hours=1), 3
"""Older or longer conversations than this are a backlog, and wait for live ones."""


class Heard(NamedTuple):
    """A message of the conversation that is being stored. It may be stored already."""

    said: Said
    answering: str | None
    """What the agent had just said, if this is the user's. None if that is unknown."""
    borrowed: tuple[int, ...] = ()
    of_the_turn: bool = False
    """Whether the run that stores it is the one that brought it."""
    prompt_is_known: bool = False
    """Whether `said.shown` has all the records that its prompt held."""

    def digest(self, identities: Identities) -> int:
        return identities.stored(self.said.source, self.said.text, self.answering or "")


@dataclass(frozen=True, kw_only=True)
class Occasion:
    """What is known of messages beyond what they say themselves."""

    at: datetime | None = None
    zone: tzinfo | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    checkpoint: str | None = None
    turn: int | None = None
    """That of the run which brought them, if one did."""
    run_space: int | None = None
    reply_follows: bool = False
    """If so, extraction waits for the turn to end."""
    imported: bool = False
    """If so, a new id is a new message whatever it says, and it is encoded and read later."""


@dataclass(frozen=True)
class _New:
    position: int
    digest: int
    replaces: Sighting | None
    episode: Entry
    linked: linking.Linked
    pins: list[pins.Pin]


@dataclass(frozen=True, kw_only=True)
class Batch:
    """New messages, masked and encoded, so that storing them takes a short transaction."""

    thread_id: str
    heard: Sequence[Heard]
    new: Sequence[_New]
    taught: Sequence[lessons.Trial]
    occasion: Occasion


def incoming(message: Said, digest: int, occasion: Occasion) -> Incoming:
    given = message.at or occasion.at
    at = micros(given) if given else None
    return Incoming(message.id, digest, at, by_user=message.source == "user")


def find_new(
    identities: Identities,
    stored: Sequence[Sighting],
    heard: Sequence[Heard],
    occasion: Occasion,
    now: datetime,
) -> dict[int, Sighting | None]:
    """By position, the messages that are not among `stored`, each with the one that it replaces."""
    known, sent = {seen.digest for seen in stored}, []
    for each in heard:
        said = each.said
        possible = identities.possible(said.source, said.text, each.answering) if known else ()
        # One that was never stored needs no true digest yet, and masking is slow.
        digest = next((digest for digest in possible if digest in known), None)
        sent.append(
            incoming(said, digest or identities.of_masked(said.source, said.text), occasion)
        )
    return align(stored, sent, now, by_id=occasion.imported)


def prepare(
    writer: Writer,
    space: StoredSpace,
    thread_id: str,
    before: Callable[[], Context],
    heard: Sequence[Heard],
    fresh: Mapping[int, Sighting | None],
    occasion: Occasion,
) -> Batch | None:
    """Do the slow work for the messages at the positions in `fresh`, outside any transaction.

    `before` gives the context of the first that was `heard`.
    """
    if not fresh:
        return None
    now, mask = writer.clock(), writer.masker.text
    identities = Identities(space.secret, writer.masker)
    details = writer.masker.value(dict(occasion.metadata))
    episodes, digests = [], []
    for said, answering, *_ in (heard[position] for position in fresh):
        text = mask(said.text, answering=answering or "")
        digests.append(identities.of_masked(said.source, text))
        text = text if said.remainder is None else mask(said.remainder)
        episodes.append(_episode(said, text, thread_id, occasion, now, details))
    pinning = "extract" not in writer.job_kinds  # Otherwise the job does it, after the model.
    if occasion.imported and writer.keep_transcript and not space.shared:
        prepared = list(map(indexing.passages_of, episodes))
    else:
        opens = 0 in fresh and heard[0].said.source == "user"
        contexts = _contexts(before() if opens else Context(), heard, fresh)
        prepared = indexing.prepare(
            episodes, writer.encoder, contexts, encode=writer.keep_transcript
        )
    linked = linking.link(writer, space.id, episodes, prepared, space.version)
    new = [
        _New(
            n,
            digest,
            fresh[n],
            episode,
            found,
            pins.notice(writer, episode, found.passages) if pinning else [],
        )
        for n, digest, episode, found in zip(fresh, digests, episodes, linked, strict=True)
    ]
    storable = [h.said._replace(text=h.said.remainder or h.said.text) for h in heard]
    taught = list(
        lessons.of_turns(
            writer, storable, min(fresh), episodes[-1], lambda n: heard[n].digest(identities)
        )
    )
    unfinished = heard[new[-1].position].said.calls_tools or episodes[-1].source == "tool"
    occasion = replace(occasion, reply_follows=occasion.reply_follows or unfinished)
    return Batch(thread_id=thread_id, heard=heard, new=new, taught=taught, occasion=occasion)


def store(change: Change, batch: Batch) -> tuple[list[Entry], dict[int, Origin]]:
    """Return the new episodes and, by position, their rows in the log."""
    space, writer, occasion = change.space, change.writer, batch.occasion
    new = _with_prompts(change, batch)
    episodes = change.admit([item.episode for item in new])
    for position, item in enumerate(new):
        if item.replaces and not change.review:
            with change.speaking_for(item.episode):
                episodes[position] = _supersede(change, item.replaces, episodes[position])
    rows = {
        item.position: Origin(
            space_id=space.id,
            thread_id=batch.thread_id,
            seq=episode.seq,
            message_id=episode.message_id,
            digest=item.digest,
            at=micros(episode.valid_from),
            writer=episode.writer,
            checkpoint=occasion.checkpoint,
            author=episode.source,
            turn=occasion.turn if batch.heard[item.position].of_the_turn else None,
            run_space=occasion.run_space,
            borrowed=batch.heard[item.position].borrowed,
        )
        for item, episode in zip(new, episodes, strict=True)
    }
    origins.add(space.conn, list(rows.values()))
    to_keep = episodes if writer.keep_transcript else []
    if "extract" in writer.job_kinds:
        queued = _queue(change, batch.thread_id, episodes, occasion)
        to_keep = to_keep or queued
    change.add(to_keep)
    seqs = [episode.seq for episode in episodes]
    linked = [item.linked.numbered(seqs) for item in new]
    if writer.keep_transcript:
        change.index(episodes, [each.passages for each in linked])
    for item, episode, found in zip(new, episodes, linked, strict=True):
        if not change.review:
            retractions.hide_denied(change, episode, found.passages, found.near)
            retractions.lift_pins(change, episode, found.passages)
        pins.apply(change, item.pins)
    hiding.follow(change, episodes)
    for trial in batch.taught:
        lessons.keep(change, trial)
    return episodes, rows


def context_after(writer: Writer, space: StoredSpace, stored: Sequence[Sighting]) -> Context:
    """That of a thread's next message, for a host that sends only what is new."""
    if not (seqs := [seen.seq for seen in stored[-2 * EARLIER_MESSAGES :]]):
        return Context()
    with writer.db.read() as conn:
        last = sorted(entries.by_seqs(spaces.on(conn, space), seqs), key=lambda e: e.seq)
    return Context.of((entry.source, entry.text) for entry in last)


def _contexts(context: Context, heard: Sequence[Heard], fresh: Collection[int]) -> list[Context]:
    found = []
    for said, *_ in heard:
        found.append(context)
        context = context.after("agent" if said.by_agent else said.source, said.text)
    return [found[position] for position in fresh]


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


def _with_prompts(change: Change, batch: Batch) -> list[_New]:
    """Note on each reply what its prompt held. Traces age out, and forgetting needs to know."""
    own, heard = change.member or change.space, batch.heard
    replies = {
        item.position
        for item in batch.new
        if item.episode.source == "agent" and not heard[item.position].prompt_is_known
    }
    states = traces.recent_states(own, batch.thread_id, 2 * len(replies) + 2) if replies else []
    identities = Identities(own.secret, change.writer.masker)
    humans = [n for n, each in enumerate(heard) if each.said.source == "user"]

    def noted(item: _New) -> _New:
        requests = set()
        for position in reversed(humans[: bisect_left(humans, item.position)]):
            requests.add(heard[position].digest(identities))
            if not heard[position].said.by_agent:
                break
        asked = [state for state in states if state.request in (requests or {states[0].request})]
        shown = [*item.episode.shown, *(i for state in asked for i in state.record_ids)]
        return replace(item, episode=replace(item.episode, shown=tuple(dict.fromkeys(shown))))

    return [noted(item) if states and item.position in replies else item for item in batch.new]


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
    backlog = occasion.imported or (not occasion.turn and (old or len(turns) > _LIVE_TURNS))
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
