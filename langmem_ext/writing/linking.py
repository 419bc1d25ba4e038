"""Linking new sentences to the ones that they replace, close or repeat.

A link is a guess. It marks a line and brings its successor along, and never removes anything.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import to_matrix
from langmem_ext.reader import links
from langmem_ext.reader.labels import LINKS, Labels
from langmem_ext.reader.links import COMPARED, Sentences
from langmem_ext.recall.index import amended, indexing, link_table
from langmem_ext.recall.index.columns import highest
from langmem_ext.recall.index.link_table import StoredLink
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.records import Entry
from langmem_ext.storage import entries, passages, spaces
from langmem_ext.storage.columns import micros
from langmem_ext.storage.passages import Passage
from langmem_ext.support.arrays import Floats
from langmem_ext.text.sentences import Span
from langmem_ext.writing.writer import Writer

_TELLING, _LEAST_CHANCE = 0.15, 0.05
_ESTIMATED = 200


@dataclass(frozen=True)
class Linked:
    """A record's passages, with its sentences' links.

    Until they are `numbered`, the first of the records that were linked together has the seq -1,
    the next -2, and so on, unless it is stored already.
    """

    passages: list[Passage]
    near: list[int]
    """The records that have the sentences nearest to its own."""

    def numbered(self, seqs: Sequence[int]) -> "Linked":
        def real(seq: int) -> int:
            return seqs[-1 - seq] if seq < 0 else seq

        def renumbered(each: Passage) -> Passage:
            found = link_table.from_bytes(each.links)
            moved = (link._replace(other=(real(link.other[0]), *link.other[1:])) for link in found)
            return replace(each, links=link_table.to_bytes(moved)) if each.links else each

        return Linked(list(map(renumbered, self.passages)), list(map(real, self.near)))


@dataclass(frozen=True)
class Placed:
    """Sentences, each with a row of its seq, start, stop and time."""

    said: Sentences
    places: NDArray[np.int64]


def link(
    writer: Writer,
    space_id: int,
    records: Sequence[Entry],
    prepared: Sequence[list[Passage]],
    version: int | None = None,
) -> list[Linked]:
    """Done before the write begins. With the space's `version`, it may need no transaction."""
    linked = _guessed(writer, space_id, records, prepared, version)
    for record, each in zip(records, linked, strict=True):
        if any(amendment.other for amendment in record.amendments):
            each.passages[:] = _amended(writer, space_id, record, each.passages)
    return linked


def _guessed(
    writer: Writer,
    space_id: int,
    records: Sequence[Entry],
    prepared: Sequence[list[Passage]],
    version: int | None,
) -> list[Linked]:
    linked = [Linked(list(found), []) for found in prepared]
    positions, new = placed(records, prepared)
    if new is None:
        return linked
    known = _known(writer, space_id, version, new.said)
    for (record, number), (others, is_later, rows) in zip(
        positions, compared(known, new), strict=True
    ):
        linked[record].near.extend(others[:, 0].tolist())
        judged = zip(others.tolist(), is_later.tolist(), links.chances(rows), strict=True)
        likely = (
            StoredLink((seq, start, stop), LINKS[chances.argmax()], float(chances.sum()), later)
            for (seq, start, stop, _), later, chances in judged
            if chances.sum() >= _LEAST_CHANCE
        )
        own = linked[record].passages
        own[number] = replace(own[number], links=link_table.to_bytes(likely))
    return linked


def _amended(writer: Writer, space_id: int, record: Entry, own: list[Passage]) -> list[Passage]:
    """The passages, with an operator's word in place of the guess at each link that it is about."""
    with writer.db.read() as conn:
        if (space := spaces.by_id(conn, space_id)) is None:
            return own
        others = entries.by_ids(space, {each.other for each in record.amendments if each.other})
        stored = passages.of_records(space, [other.seq for other in others])

    def links_of(sentence: Passage) -> Iterable[StoredLink]:
        found = list(link_table.from_bytes(sentence.links))
        for each, other in product(amended.on_sentence(record, _span(sentence)), others):
            if each.other == other.id and (span := amended.other_end(each, other)):
                # If the other is still unread, it will store the link when its turn comes.
                said = [_span(s) for s in indexing.sentences_in(stored[other.seq])] or [span]
                ends = [(other.seq, a, b) for a, b in said if a < span[1] and span[0] < b]
                found = [link for link in found if not _touches(link, other.seq, span)]
                later = (other.valid_from, other.seq) > (record.valid_from, record.seq)
                found += [
                    StoredLink(end, each.value, 1, later) for end in ends if each.value in LINKS
                ]
        return found

    return [
        replace(each, links=link_table.to_bytes(links_of(each))) if each.labels else each
        for each in own
    ]


def _span(sentence: Passage) -> Span:
    return sentence.start, sentence.stop


def _touches(link: StoredLink, seq: int, span: Span) -> bool:
    other, start, stop = link.other
    return other == seq and start < span[1] and span[0] < stop


def prepare(writer: Writer, space_id: int, record: Entry) -> list[Passage]:
    """One record's passages, encoded, read and linked."""
    return link(writer, space_id, [record], indexing.prepare([record], writer.encoder))[0].passages


def placed(
    records: Sequence[Entry], prepared: Sequence[Sequence[Passage]]
) -> tuple[list[tuple[int, int]], Placed | None]:
    """The sentences that can have links, and which passage of which record each is."""
    found = [
        (
            (n, number),
            each,
            (record.seq or -1 - n, each.start, each.stop, micros(record.valid_from)),
        )
        for n, (record, own) in enumerate(zip(records, prepared, strict=True))
        for number, each in enumerate(own)
        if indexing.sentences_in([each]) and _may_link(indexing.labels_of([each]))[0]
    ]
    if not found:
        return [], None
    positions, own, places = map(list, zip(*found, strict=True))
    vectors = to_matrix([each.vector for each in own])
    said = Sentences.of(vectors, indexing.labels_of(own), links.short_terms([s.terms for s in own]))
    return positions, Placed(said, np.array(places, np.int64))


def compared(
    known: Placed | None, new: Placed
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.bool_], Floats]]:
    """For each new sentence: the places of its nearest, which are later, and their features."""
    said = known.said.then(new.said) if known else new.said
    places = np.vstack([known.places, new.places]) if known else new.places
    for row in range(len(places) - len(new.places), len(places)):
        seq, _, _, at = places[row]
        rows = np.flatnonzero(places[:row, 0] != seq)
        rows = rows[highest(said.likeness(row)[rows], COMPARED)]
        others = places[rows]
        is_later = (others[:, 3] > at) | ((others[:, 3] == at) & (others[:, 0] > seq) & (seq > 0))
        yield others, is_later, links.features(said.at([row]), said.at(rows), is_later)


def _may_link(labels: Labels) -> NDArray[np.bool_]:
    return np.asarray(labels.telling * labels.of("own") >= _TELLING)


def _known(writer: Writer, space_id: int, version: int | None, new: Sentences) -> Placed | None:
    look = partial(_nearest, new)
    with writer.indexes.if_current(space_id, version) as index:
        if index:
            return look(index)
    with writer.db.read() as conn:
        if (space := spaces.by_id(conn, space_id)) is None:
            return None
        with writer.indexes.use(space) as index:
            return look(index)


def _nearest(new: Sentences, index: SpaceIndex) -> Placed | None:
    table = index.statements
    if not len(live := np.flatnonzero(table["live"] & (table["telling"] >= _TELLING))):
        return None

    found = []
    for vector, slot in zip(new.vectors, new.slots.argmax(axis=1), strict=True):
        near, cosines = table.vectors.nearest(vector, live, _ESTIMATED)
        found += [near[highest(cosines, 2 * COMPARED)]]
        found += [np.flatnonzero(table["slot"][live] == slot)[-COMPARED:]]
    rows = live[np.unique(np.concatenate(found))]
    here = table.at(rows)
    times = index.records["valid_from"][here["seq"]]
    places = np.column_stack([here["seq"], here["start"], here["stop"], times])
    return Placed(Sentences.of(table.vectors[rows], index.labels(rows), here["terms"]), places)
