"""Threads, read as conversations: each message with its prompt and what was learned from it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from langmem_ext.core import Core
from langmem_ext.errors import NotFoundError
from langmem_ext.records import Entry
from langmem_ext.services.inspection import prompts, sentences
from langmem_ext.services.inspection.shapes import Card, Paging, card, matcher, paged, require
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, sightings, surveys, traces
from langmem_ext.storage.spaces import StoredSpace

_MESSAGES, _WHOLE = 60, 20_000


@dataclass(frozen=True, kw_only=True)
class Thread:
    """A thread, with the message that `matches` the query or else its first."""

    id: str
    messages: int
    last_at: datetime
    message: Card
    matches: bool


@dataclass(frozen=True, kw_only=True)
class Threads:
    """A page of threads."""

    paging: Paging
    items: list[Thread]


@dataclass(frozen=True, kw_only=True)
class PromptUsed:
    """A prompt behind a message. `held` says whether a call of its turn had been held by then."""

    id: str
    helpful: bool | None
    held: bool


@dataclass(frozen=True, kw_only=True)
class Message(Card):
    """A message, with all that memory made of it."""

    prompts: list[PromptUsed]
    learned: list[Card]
    hid: list[Card]
    withheld: list[str]
    sentences: list[sentences.Sentence]
    follows_gap: bool


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """A page of one thread's messages."""

    paging: Paging
    items: list[Message]


def listing(space: Space, query: str, page: int) -> Threads:
    """List threads, the latest first. The query is matched with their ids and their messages."""
    address, matches = address_of(space), matcher(query)
    now, found = address.core.clock(), []
    with address.read_own() as own:
        for each in require(own, address):
            said = surveys.wordings(each, now, ["episode"], None, with_text=True) if query else ()
            hits = {row.thread_id: row.seq for row in reversed(said) if matches(row.text)}
            found += [
                (each, row, hits.get(row.thread_id))
                for row in surveys.threads(each)
                if row.thread_id in hits or matches(row.thread_id)
            ]
        found.sort(key=lambda thread: (thread[1].last_at, thread[1].first), reverse=True)
        shown, paging = paged(found, page)
        items = [
            Thread(
                id=row.thread_id,
                messages=row.messages,
                last_at=row.last_at,
                message=card(each, message, now),
                matches=hit is not None,
            )
            for each, row, hit in shown
            for message in entries.by_seqs(each, [hit or row.first])
        ]
    return Threads(paging=paging, items=items)


def thread(space: Space, thread_id: str, page: int | None, around: str | None) -> Conversation:
    """Read a page of a thread. With no number, it is the one with the message `around`."""
    address = address_of(space)
    with address.read_own() as own:
        by_scope = [_messages(address.core, each, thread_id) for each in require(own, address)]
        messages = [message for found in by_scope for message in found]
        if len(own) > 1:
            messages.sort(key=lambda message: message.entry.valid_from)
        if not messages:
            raise NotFoundError(f"No message of the thread {thread_id!r} is kept.")
        place = next((n for n, message in enumerate(messages) if message.entry.id == around), 0)
        shown, paging = paged(messages, page or place // _MESSAGES + 1, _MESSAGES)
        return Conversation(paging=paging, items=list(_described(address.core, own, shown)))


class _Message(NamedTuple):
    space: StoredSpace
    entry: Entry
    prompts: list[PromptUsed]
    follows_gap: bool
    """Whether messages before it have been forgotten, or were not kept."""


def _messages(core: Core, own: StoredSpace, thread_id: str) -> list[_Message]:
    said = [e for e in entries.of_thread(own, thread_id) if e.kind == "episode"]
    said = [entry for entry in said if entry.verdict != "version"]
    answering: dict[int | None, list[PromptUsed]] = defaultdict(list)
    for row in reversed(traces.recent(own, traces.TRACES_KEPT) if said else ()):
        if row.thread_id == thread_id:
            trace_id, held = core.trace_id(own.id, row.number), prompts.follows_a_hold(row)
            prompt = PromptUsed(id=trace_id, helpful=row.helpful, held=held)
            answering[prompts.asked_seq(own, row)].append(prompt)
    linked = dict(_pairs(said, answering))
    log, kept = [seen.seq for seen in sightings.of_thread(own, thread_id)], {e.seq for e in said}
    after_gaps = {seq for before, seq in pairwise(log) if before not in kept}
    return [_Message(own, e, linked.get(e.seq, []), e.seq in after_gaps) for e in said]


def _pairs(
    said: Sequence[Entry], answering: Mapping[int | None, list[PromptUsed]]
) -> Iterator[tuple[int, list[PromptUsed]]]:
    """A turn's prompts go to its replies, from the last. Any left over go to the user's message."""
    asked = sorted({*filter(None, answering), *(e.seq for e in said if e.source == "user")})
    left = {seq: list(answering.get(seq, ())) for seq in asked}
    for reply in (entry for entry in reversed(said) if entry.source == "agent"):
        if (turn := bisect_left(asked, reply.seq)) and left[asked[turn - 1]]:
            yield reply.seq, [left[asked[turn - 1]].pop()]
    yield from left.items()


def _described(
    core: Core, own: Sequence[StoredSpace], shown: Sequence[_Message]
) -> Iterator[Message]:
    now, learned, hid = core.clock(), defaultdict(list), defaultdict(list)
    read: dict[str, list[sentences.Sentence]] = {}
    for each in own:
        said = [message.entry for message in shown if message.space is each]
        read |= sentences.of_records(each, said)
        ids = {entry.id for entry in said}
        for entry in entries.hidden(each) if ids else ():
            hid[entry.superseded_by].append(card(each, entry, now))
        for entry in entries.derived_from(each, ids) if ids else ():
            if entry.kind != "summary" and entry.verdict != "version":
                for source in ids.intersection(entry.derived_from):
                    learned[source].append(card(each, entry, now))
    for each, entry, used, follows_gap in shown:
        yield Message(
            **vars(card(each, entry, now, whole=len(entry.text) <= _WHOLE)),
            prompts=used,
            learned=learned[entry.id],
            hid=hid[entry.id],
            withheld=sentences.withheld_in(each, entry),
            sentences=read[entry.id],
            follows_gap=follows_gap,
        )
