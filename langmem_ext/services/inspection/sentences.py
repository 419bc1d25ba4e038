"""What the reader made of each sentence of a record: its labels, and its links to others."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from langmem_ext.reader.labels import LINKS, TOPICS
from langmem_ext.recall.index import amended, indexing, link_table
from langmem_ext.recall.index.link_table import Place
from langmem_ext.recall.successors import POSSIBLE
from langmem_ext.records import CURRENT, KINDS, Entry
from langmem_ext.services.inspection.shapes import holding, matcher
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, passages, surveys, withheld
from langmem_ext.storage.passages import Passage
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text.sentences import Span, sentences
from langmem_ext.writing.amending import NO_LINK, is_read

_MOST_SENTENCES, _MOST_FOUND = 200, 10


@dataclass(frozen=True, kw_only=True)
class Label:
    """The likeliest value of one label. It is `amended` if an operator has set it."""

    aspect: str
    value: str
    chance: float
    amended: bool


@dataclass(frozen=True, kw_only=True)
class Said:
    """One sentence of another record. It `is_later` if it was said after the one in view."""

    id: str
    text: str
    at: datetime
    is_later: bool


@dataclass(frozen=True, kw_only=True)
class Link:
    """The later of two sentences replaces, closes or repeats the earlier, or does "none"."""

    kind: str
    chance: float
    amended: bool
    other: Said


@dataclass(frozen=True, kw_only=True)
class Sentence:
    """A sentence has no labels if it tells nothing, or has not been read yet."""

    text: str
    labels: list[Label]
    links: list[Link]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A record's first sentences, and the values that an operator may give a label or a link."""

    sentences: list[Sentence]
    unread: bool
    choices: dict[str, list[str]]


def of_record(space: Space, record_id: str) -> Reading:
    address = address_of(space)
    with address.read_reachable() as readable:
        holder, entry = holding(readable, record_id)
        return Reading(
            sentences=of_records(holder, [entry])[entry.id],
            unread=indexing.is_unread(passages.of_records(holder, [entry.seq])[entry.seq]),
            choices={name: list(values) for name, values in amended.CHOICES.items()}
            | {"link": [*LINKS, NO_LINK]},
        )


def of_records(holder: StoredSpace, records: Sequence[Entry]) -> dict[str, list[Sentence]]:
    """By id, the sentences of each of a space's records. Those that are never read have none."""
    read = [record for record in records if is_read(record)]
    guessed = _guessed_links(holder, {record.seq for record in read}) if read else {}
    seqs = {place[0] for links in guessed.values() for place in links}
    ids = {each.other for record in read for each in record.amendments if each.other}
    others = {e.seq: e for e in (*entries.by_seqs(holder, seqs), *entries.by_ids(holder, ids))}
    stored = passages.of_records(holder, {*others, *(record.seq for record in read)})
    found: dict[str, list[Sentence]] = {record.id: [] for record in records}
    for record in read:
        for span, passage in _divided(record, stored[record.seq]):
            guesses = guessed.get((record.seq, *span), {})
            sentence = Sentence(
                text=record.text[slice(*span)],
                labels=list(_labels(record, passage)) if passage else [],
                links=list(_links(record, span, guesses, others, stored)),
            )
            found[record.id].append(sentence)
    return found


def likeliest_topic(holder: StoredSpace, record: Entry) -> str | None:
    """What a record is mostly about, even if the reader doubts that it tells anything."""
    said = indexing.sentences_in(passages.of_records(holder, [record.seq])[record.seq])
    return TOPICS[indexing.labels_of(said).topics.sum(axis=0).argmax()] if said else None


def withheld_in(holder: StoredSpace, record: Entry) -> list[str]:
    """The sentences of a record that are kept out of every prompt."""
    spans = withheld.in_passage(holder, record, (0, len(record.text)))
    return [record.text[start:stop] for start, stop in spans]


def linkable(space: Space, record_id: str, query: str) -> list[Said]:
    """Find, newest first, sentences with the query's words that this record could be linked to."""
    address, matches = address_of(space), matcher(query)
    with address.read_reachable() as readable:
        holder, entry = holding(readable, record_id)
        rows = surveys.wordings(holder, address.core.clock(), KINDS, CURRENT, with_text=True)
        seqs = sorted((r.seq for r in rows if r.seq != entry.seq and matches(r.text)), reverse=True)
        records = (e for seq in seqs for e in entries.by_seqs(holder, [seq]) if is_read(e))
        found = (
            _said(record, span, entry)
            for record in records
            for span, _ in _divided(record, passages.of_records(holder, [record.seq])[record.seq])
            if matches(record.text[slice(*span)])
        )
        return list(islice(found, _MOST_FOUND))


def _divided(record: Entry, stored: Sequence[Passage]) -> list[tuple[Span, Passage | None]]:
    """The sentences that the reader kept, and between them those that it did not."""
    kept: dict[Span, Passage | None] = {(s.start, s.stop): s for s in indexing.sentences_in(stored)}
    start, between = 0, list[Span]()
    for a, b in [*sorted(kept), (len(record.text), 0)]:
        between += [(start + c, start + d) for c, d in sentences(record.text[start:a])]
        start = b
    return [(span, kept.get(span)) for span in sorted([*kept, *between])[:_MOST_SENTENCES]]


def _labels(record: Entry, sentence: Passage) -> Iterator[Label]:
    labels = indexing.labels_of([sentence])
    by_hand = {each.aspect for each in amended.on_sentence(record, (sentence.start, sentence.stop))}
    for aspect, values in amended.CHOICES.items():
        if values == amended.FLAG_VALUES:
            chances = [yes := float(labels.of(aspect)[0]), 1 - yes]
        else:
            chances = [float(labels.of(value)[0]) for value in values]
        chance, value = max(zip(chances, values, strict=True))
        yield Label(aspect=aspect, value=value, chance=chance, amended=aspect in by_hand)


_Guesses = dict[Place, tuple[str, float]]
"""The kind and the chance of a sentence's links, by the sentence at their other end."""


def _guessed_links(holder: StoredSpace, seqs: Collection[int]) -> dict[Place, _Guesses]:
    """A link is stored at only one of its ends, so all of the space's are looked through."""
    found: dict[Place, _Guesses] = defaultdict(dict)
    for own, stored in surveys.links(holder):
        for other, kind, chance, _ in link_table.from_bytes(stored):
            if chance >= POSSIBLE and own[0] in seqs:
                found[own][other] = (kind, chance)
            if chance >= POSSIBLE and other[0] in seqs:
                found[other][own] = (kind, chance)
    return found


def _links(
    record: Entry,
    span: Span,
    guesses: _Guesses,
    others: Mapping[int, Entry],
    stored: Mapping[int, Sequence[Passage]],
) -> Iterator[Link]:
    """The operator's links come first, and then the reader's whose other end is still there."""
    settled = []
    for each in amended.on_sentence(record, span):
        for other in (other for other in others.values() if other.id == each.other):
            if end := amended.other_end(each, other):
                settled.append((other.seq, *end))
                said = _said(other, end, record)
                yield Link(kind=each.value, chance=1, amended=True, other=said)
    for (seq, start, stop), (kind, chance) in guesses.items():
        present = ((s.start, s.stop) for s in indexing.sentences_in(stored.get(seq, ())))
        overruled = any(seq == other and a < stop and start < b for other, a, b in settled)
        if (start, stop) in present and not overruled and not _are_one(record, others[seq]):
            said = _said(others[seq], (start, stop), record)
            yield Link(kind=kind, chance=chance, amended=False, other=said)


def _are_one(record: Entry, other: Entry) -> bool:
    """Whether one was learned from the other, in which case a link between them tells nothing."""
    return record.id in other.derived_from or other.id in record.derived_from


def _said(other: Entry, span: Span, in_view: Entry) -> Said:
    later = (other.valid_from, other.seq) > (in_view.valid_from, in_view.seq)
    return Said(id=other.id, text=other.text[slice(*span)], at=other.valid_from, is_later=later)
