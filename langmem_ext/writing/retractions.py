"""What a user's sentence does to their earlier ones: a change unpins, and a denial hides."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from langmem_ext.encoders.encoder import to_matrix
from langmem_ext.reader import retracting
from langmem_ext.reader.model import Model
from langmem_ext.reader.retracting import Pair, Statement
from langmem_ext.reader.traits import VITAL_TOPICS
from langmem_ext.recall.index import indexing, link_table
from langmem_ext.records import Entry
from langmem_ext.storage import entries, passages, tombstones
from langmem_ext.storage.passages import Passage
from langmem_ext.writing import hiding
from langmem_ext.writing.pins import SURE
from langmem_ext.writing.writer import Change

_MEANT = 0.45
"""The least chance that a sentence denies something, or asks for it to be forgotten."""
_LINKED, _LINKED_IF_SECRET, _MARGIN = 0.6, 0.3, 0.1
_POSSIBLE = 0.3
_MOST_JUDGED, _MOST_HIDDEN = 12, 8


class _Case(NamedTuple):
    """A new sentence, and a record's sentence that it may end."""

    new: Passage
    record: Entry
    old: Passage
    pair: Pair


def hide_denied(
    change: Change, message: Entry, prepared: Sequence[Passage], seqs: Collection[int]
) -> None:
    """Hide what the message denies or asks to have forgotten, among pins and these records."""
    if not (denials := _denials(prepared)) or not tombstones.first_denial(change.space, message.id):
        return
    known = [*entries.pinned(change.space, change.now), *entries.by_seqs(change.space, set(seqs))]
    ended = _ended(change, message, denials, known, with_previous=True)
    for denial, record, said, _ in list(ended)[:_MOST_HIDDEN]:
        is_request = bool(indexing.labels_of([denial]).of("forget")[0] > 0.5)
        request = message.text[denial.start : denial.stop] if is_request else ""
        hiding.hide(change, change.get(record.id), (said.start, said.stop), message, request)


def lift_pins(change: Change, message: Entry, prepared: Sequence[Passage]) -> None:
    """Unpin the automatic pins that the message says no longer hold."""
    said = indexing.sentences_in(prepared)
    labels = indexing.labels_of(said)
    pinnable = labels.of(*VITAL_TOPICS, "replies") * labels.telling
    chances = labels.of("own") * np.maximum(labels.of("change", "deny", "safety"), pinnable)
    # What a denial names is hidden, and is seldom a pin.
    news = [
        each
        for each, chance, denies in zip(said, chances, labels.retracting >= _MEANT, strict=True)
        if (chance > _POSSIBLE or _replaces(each)) and not denies
    ]
    if not news:
        return
    pins = [pin for pin in entries.pinned(change.space, change.now) if pin.auto_pinned]
    named = {case.record.id for case in _ended(change, message, news, pins)}
    ended = [pin for pin in pins if pin.id in named]
    # The message is noted, in case its branch of the thread is left.
    unpinned = [
        replace(pin, pinned=False, auto_pinned=False, target=pin.target or message.id)
        for pin in ended
    ]
    change.update(unpinned, "unpinned: the user has said that it changed", ended)


def _replaces(sentence: Passage) -> bool:
    found = link_table.from_bytes(sentence.links)
    return any(link.kind == "replaces" and link.chance > _POSSIBLE for link in found)


def _denials(prepared: Sequence[Passage]) -> list[Passage]:
    said = indexing.sentences_in(prepared)
    chances = indexing.labels_of(said).retracting
    return [each for each, chance in zip(said, chances, strict=True) if chance >= _MEANT]


def _ended(
    change: Change,
    message: Entry,
    news: Sequence[Passage],
    known: Sequence[Entry],
    *,
    with_previous: bool = False,
) -> Iterator[_Case]:
    """The cases in which the new sentence does end the old one."""
    for rivals in _cases(change, message, news, known, with_previous):
        model = change.writer.encoder.reader.load()
        chances = retracting.chances(model, [case.pair for case in rivals])
        for case, chance in zip(rivals, chances.tolist(), strict=True):
            # A sentence ends several things only if each is about as likely as the next.
            if chance >= chances.max() - _MARGIN and _is_sure(model, case.pair, chance):
                sources = case.record.derived_from
                confirmed = entries.seqs_by_id(change.space, sources).values()
                if message.id not in sources and max(confirmed, default=0) < message.seq:
                    yield case


def _cases(
    change: Change,
    message: Entry,
    news: Sequence[Passage],
    known: Sequence[Entry],
    with_previous: bool,
) -> Iterator[list[_Case]]:
    """For each new sentence, the likeliest of those that its speaker said earlier."""
    if not (known or with_previous):
        return
    answering, previous = _before(change, message)
    records = {
        record.seq: record
        for record in (*known, *previous * with_previous)
        if record.is_current(change.now)
        and record.valid_from <= message.valid_from
        and (record.kind != "episode" or record.seq < message.seq)
        and (record.author or message.author, record.writer) == (message.author, message.writer)
        and change.permits(record, None)
    }
    last = {entry.id for entry in previous}
    earlier = [
        (record, each, bool(last & {record.id, *record.derived_from}))
        for seq, found in passages.of_records(change.space, records).items()
        for record in [records[seq]]
        for each in indexing.sentences_in(found)
    ]
    for new in news[:_MOST_JUDGED]:
        later = _statement(message, new)
        cases = [
            _Case(new, record, old, Pair(later, _statement(record, old), answering, just_said))
            for record, old, just_said in earlier
        ]
        by_pair = {case.pair: case for case in cases if _may_end(case.pair)}
        if by_pair:
            yield [by_pair[pair] for pair in retracting.likeliest(by_pair)]


def _may_end(pair: Pair) -> bool:
    """However alike the words, news of someone else never ends the user's own constraint."""
    of_another = pair.later.labels.of("other")[0] > 0.5 and _binds(pair.earlier)
    return not of_another and pair.earlier.labels.retracting[0] < _MEANT


def _is_sure(model: Model, pair: Pair, chance: float) -> bool:
    """To drop an allergy by mistake is the worst that can happen, and to keep a secret the next."""
    old = pair.earlier.labels
    if _binds(pair.earlier) and old.of("safety")[0] > old.of("always")[0]:
        adds = _binds(pair.later) or retracting.names_another(model, pair)
        return chance >= _LINKED and not adds
    return chance >= (_LINKED_IF_SECRET if pair.later.labels.of("forget")[0] > 0.5 else _LINKED)


def _binds(statement: Statement) -> bool:
    return bool(statement.labels.binding[0] >= max(SURE, statement.labels.retracting[0]))


def _before(change: Change, message: Entry) -> tuple[str, list[Entry]]:
    """What the agent had just said, and the user's previous message if only that lies between."""
    answering = ""
    for _ in range(2):
        if not (found := entries.episodes_beside(change.space, [message.seq], after=False)):
            break
        if (message := found[message.seq]).source == "user":
            return answering, [message]
        answering = answering or message.text * (message.source == "agent")
    return answering, []


def _statement(record: Entry, sentence: Passage) -> Statement:
    text = record.text[sentence.start : sentence.stop]
    return Statement(text, to_matrix([sentence.vector or b""])[0], indexing.labels_of([sentence]))
