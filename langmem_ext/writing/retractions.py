"""What a user's sentence does to their earlier ones: a change unpins, and a denial hides."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from langmem_ext.encoders.encoder import to_matrix
from langmem_ext.reader import links
from langmem_ext.reader.links import Pair, Statement
from langmem_ext.reader.model import Model
from langmem_ext.reader.traits import VITAL_TOPICS
from langmem_ext.recall.index import indexing
from langmem_ext.recall.index.columns import highest
from langmem_ext.records import Entry
from langmem_ext.storage import entries, passages, spaces, tombstones
from langmem_ext.storage.passages import Passage
from langmem_ext.support.arrays import Floats
from langmem_ext.writing import hiding
from langmem_ext.writing.pins import SURE
from langmem_ext.writing.writer import Change, Writer

_MEANT = 0.45
"""The least chance that a sentence denies something, or asks for it to be forgotten."""
_LINKED, _LINKED_IF_SECRET, _MARGIN = 0.5, 0.25, 0.1
_POSSIBLE = 0.3
_NEAREST, _COMPARED, _MOST_JUDGED, _MOST_HIDDEN = 20, 200, 12, 8


def shortlist(writer: Writer, space_id: int, prepared: Sequence[Passage]) -> list[int]:
    """The records that a message's denials may name. It is made before the write begins."""
    if not (denials := _denials(prepared)):
        return []
    found: list[int] = []
    with writer.db.read() as conn:
        if (space := spaces.by_id(conn, space_id)) is None:
            return []
        with writer.indexes.use(space) as index:
            table = index.statements
            live = np.flatnonzero(table["live"])
            for vector in _vectors(denials) if len(live) else ():
                places, cosines = table.vectors.nearest(vector, live, _COMPARED)
                found += table["seq"][live[places[highest(cosines, _NEAREST)]]].tolist()
    return found


def hide_denied(
    change: Change, message: Entry, prepared: Sequence[Passage], seqs: Collection[int]
) -> None:
    """Hide what the message denies or asks to have forgotten, among pins and these records."""
    if not (denials := _denials(prepared)) or not tombstones.first_denial(change.space, message.id):
        return
    known = [*entries.pinned(change.space, change.now), *entries.by_seqs(change.space, set(seqs))]
    for denial, record, said in list(_ended(change, message, denials, known, with_previous=True))[
        :_MOST_HIDDEN
    ]:
        is_request = bool(indexing.labels_of([denial]).of("forget")[0] > 0.5)
        request = message.text[denial.start : denial.stop] if is_request else ""
        hiding.hide(change, change.get(record.id), (said.start, said.stop), message, request)


def lift_pins(change: Change, message: Entry, prepared: Sequence[Passage]) -> None:
    """Unpin the automatic pins that the message says no longer hold."""
    said = indexing.sentences_in(prepared)
    labels = indexing.labels_of(said)
    pinnable = labels.of(*VITAL_TOPICS, "replies") * labels.telling
    chances = labels.of("own") * np.maximum(labels.of("change", "deny", "safety"), pinnable)
    if not (news := [each for each, c in zip(said, chances, strict=True) if c > _POSSIBLE]):
        return
    pins = [pin for pin in entries.pinned(change.space, change.now) if pin.auto_pinned]
    named = {record.id for _, record, _ in _ended(change, message, news, pins)}
    ended = [pin for pin in pins if pin.id in named]
    # The message is noted, in case its branch of the thread is left.
    unpinned = [
        replace(pin, pinned=False, auto_pinned=False, target=pin.target or message.id)
        for pin in ended
    ]
    change.update(unpinned, "unpinned: the user has said that it changed", ended)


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
) -> Iterator[tuple[Passage, Entry, Passage]]:
    """Each (new sentence, record, its sentence that the new one ends), the surest first."""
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
        (records[seq], each)
        for seq, found in passages.of_records(change.space, records).items()
        for each in indexing.sentences_in(found)
    ]
    judged = []
    for new in news[:_MOST_JUDGED]:
        later = _statement(message, new)
        pairs = [
            (
                new,
                r,
                old,
                Pair(later, _statement(r, old), answering, bool(last & {r.id, *r.derived_from})),
            )
            for r, old in earlier
        ]
        pairs.sort(key=lambda each: (each[3].just_said, each[3].earlier.vector @ later.vector))
        judged += [each for each in pairs if _may_end(each[3])][-_MOST_JUDGED:]
    if not judged:
        return
    model = change.writer.encoder.reader.load()
    chances = links.chances(model, [pair for *_, pair in judged])
    for place in np.argsort(-chances):
        new, record, old, pair = judged[place]
        # A sentence ends several things only if each is about as likely as the next.
        rival = max(c for c, (other, *_) in zip(chances, judged, strict=True) if other is new)
        if chances[place] >= rival - _MARGIN and _is_sure(model, pair, chances[place]):
            confirmed = entries.seqs_by_id(change.space, record.derived_from).values()
            if message.id not in record.derived_from and max(confirmed, default=0) < message.seq:
                yield new, record, old


def _may_end(pair: Pair) -> bool:
    """However alike the words, news of someone else never ends the user's own constraint."""
    of_another = pair.later.labels.of("other")[0] > 0.5 and _binds(pair.earlier)
    return not of_another and pair.earlier.labels.retracting[0] < _MEANT


def _is_sure(model: Model, pair: Pair, chance: float) -> bool:
    """To drop an allergy by mistake is the worst that can happen, and to keep a secret the next."""
    old = pair.earlier.labels
    if _binds(pair.earlier) and old.of("safety")[0] > old.of("always")[0]:
        adds = _binds(pair.later) or links.names_another(model, pair)
        return chance >= _LINKED and not adds
    return chance >= (_LINKED_IF_SECRET if pair.later.labels.of("forget")[0] > 0.5 else _LINKED)


def _binds(statement: Statement) -> bool:
    return bool(statement.labels.binding[0] >= SURE)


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
    return Statement(text, _vectors([sentence])[0], indexing.labels_of([sentence]))


def _vectors(sentences: Sequence[Passage]) -> Floats:
    return to_matrix([each.vector or b"" for each in sentences])
