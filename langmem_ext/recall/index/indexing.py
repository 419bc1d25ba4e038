"""What is indexed of a record, of a document's chunk and of a store item."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langmem_ext.encoders.encoder import Encoder, quantize, report
from langmem_ext.errors import EncoderError
from langmem_ext.reader import reader, traits
from langmem_ext.reader.context import Context
from langmem_ext.reader.labels import Labels
from langmem_ext.reader.loading import NoReaderError
from langmem_ext.reader.reader import Reader
from langmem_ext.recall.index import amended
from langmem_ext.records import Entry, Record
from langmem_ext.storage.passages import CUE, Passage
from langmem_ext.support.inputs import clean
from langmem_ext.text import prose
from langmem_ext.text.sentences import Span
from langmem_ext.text.terms import hashes, terms

ANALYZER = f"5:{reader.REVISION}"
"""Raise this when passages, terms, traits or links change. Databases then derive them again."""
INLINE_PASSAGES = 16
"""The writer's caller waits for this many passages of a record; the worker encodes the rest."""
_PASSAGES_PER_ITEM = 64


def texts_of(record: Record) -> dict[Span, str]:
    """The text of each of a record's passages and cues, by its start and stop."""
    return prose.passages(record.text) | {(CUE, n): cue for n, cue in enumerate(record.cues)}


def passages_of(record: Record) -> list[Passage]:
    """A record's passages and cues, not yet encoded or read."""
    return _passages(record, texts_of(record))


def prepare(
    records: Sequence[Entry],
    encoder: Encoder,
    contexts: Sequence[Context] = (),
    *,
    encode: bool = True,
) -> list[list[Passage]]:
    """Each record's passages and sentences. What cannot be encoded or read now is done later."""
    prepared = encoded(records, encoder) if encode else list(map(passages_of, records))
    with suppress(NoReaderError):
        for n, record in enumerate(records):
            context = contexts[n] if contexts else None
            prepared[n] = read(record, prepared[n], encoder.reader, context)
    return prepared


def encoded(records: Sequence[Record], encoder: Encoder) -> list[list[Passage]]:
    """Each record's passages, with vectors for the first ones unless the encoder fails."""
    texts = list(map(texts_of, records))
    prepared = list(map(_passages, records, texts))
    inline = {
        (r, n): text
        for r, found in enumerate(texts)
        for n, text in enumerate(list(found.values())[:INLINE_PASSAGES])
    }
    unique = list(dict.fromkeys(inline.values()))
    try:
        by_text = dict(zip(unique, encoder.passages(unique) if unique else [], strict=True))
    except EncoderError as error:
        report("Storing text for keyword search, to be encoded later.", error)
        return prepared
    for (r, n), text in inline.items():
        item = by_text[text]
        prepared[r][n] = replace(prepared[r][n], vector=item.vector, tokens=item.tokens)
    return prepared


def is_unread(passages: Sequence[Passage]) -> bool:
    return bool(passages) and passages[0].labels is None


def read(
    record: Entry, passages: list[Passage], by: Reader, context: Context | None
) -> list[Passage]:
    """The passages with what the reader finds in them, unless they have that already."""
    if not is_unread(passages):
        return passages
    reading, text = by.read(record.text, context), prose.readable(record.text)
    found = [
        Passage(a, b, traits.SENTENCE, _terms(text[a:b]), quantize(vector), b"", labels)
        for (a, b), vector, labels in zip(
            reading.spans, reading.vectors, reading.labels.to_bytes(), strict=True
        )
    ]
    # Whatever a saved memory says, someone thought it worth keeping.
    every = record.kind != "episode" or bool(record.amendments)
    return with_sentences(passages, amended.labels(record, found), reading.language, every=every)


def with_sentences(
    passages: Sequence[Passage], found: Sequence[Passage], language: str, *, every: bool
) -> list[Passage]:
    """Passages with the traits of their sentences, and then `every` sentence or some.

    Those are the ones that tell something, make a choice or were added by a host.
    """
    labels, labelled = labels_of(found), []
    for number, passage in enumerate(passages):
        inside = [n for n, each in enumerate(found) if passage.start <= each.start < passage.stop]
        bits = passage.traits & traits.OF_FORM | (0 if number else traits.of_record(labels))
        if inside and passage.start != CUE:
            bits |= traits.of_sentences(labels[inside], language)
        labelled.append(replace(passage, traits=bits, labels=b""))
    worth = (
        (labels.telling > reader.TELLING) | (labels.of("choice") > 0.5) | (labels.of("host") > 0.5)
    )
    return [*labelled, *(each for each, kept in zip(found, worth, strict=True) if kept or every)]


def as_quoted(
    passages: Sequence[Passage], source: Sequence[Passage], span: Span, record: Entry | None = None
) -> list[Passage]:
    """The passages of words that are taken from a message, with the labels they have there."""
    start, stop = span
    inside = [
        replace(
            each, start=max(each.start - start, 0), stop=min(each.stop, stop) - start, links=None
        )
        for each in sentences_in(source)
        if each.start < stop and start < each.stop
    ]
    inside = amended.labels(record, inside) if record else inside
    return with_sentences(passages, inside, traits.language(source[0].traits), every=True)


def sentences_in(passages: Sequence[Passage]) -> list[Passage]:
    return [each for each in passages if each.traits & traits.SENTENCE and each.labels]


def labels_of(sentences: Sequence[Passage]) -> Labels:
    return Labels.stored([each.labels or b"" for each in sentences])


def derived_again(record: Record, stored: Sequence[Passage]) -> list[Passage]:
    """With new terms and traits. Vectors stay, and so do labels that are still the reader's."""
    old = {(each.start, each.stop): each for each in stored if not each.traits & traits.SENTENCE}
    text, derived = prose.readable(record.text), []
    for new in passages_of(record):
        kept = old.get((new.start, new.stop), new)
        if not is_unread(stored) and kept is not new:
            new = replace(new, traits=new.traits | kept.traits & ~traits.OF_FORM, labels=b"")
        derived.append(replace(new, vector=kept.vector, tokens=kept.tokens))
    said = [] if is_unread(derived) else sentences_in(stored)
    return derived + [replace(each, terms=_terms(text[each.start : each.stop])) for each in said]


def _passages(record: Record, texts: Mapping[Span, str]) -> list[Passage]:
    """The first one's lack of labels is what puts a record in the reader's queue."""
    is_read = record.source == "user" if record.kind == "episode" else record.kind != "summary"
    return [
        Passage(
            *span, traits.of_form(text), _terms(text), labels=None if is_read and not n else b""
        )
        for n, (span, text) in enumerate(texts.items())
    ]


def _terms(text: str) -> bytes:
    return hashes(terms(text)).tobytes()


def chunk_text(text: str, metadata: Mapping[str, Any]) -> str:
    return clean(f"{metadata.get('heading', '')}\n{text}").lstrip()


def chunk_terms(text: str, metadata: Mapping[str, Any]) -> bytes:
    return _terms(chunk_text(text, metadata))


def item_texts(value: dict[str, Any], fields: Sequence[str]) -> list[str]:
    from langgraph.store.base import get_text_at_path

    found = (
        ["\n".join(_strings(value))] if f == "$" else get_text_at_path(value, f) for f in fields
    )
    texts = (clean(text[:100_000]) for listed in found for text in listed)
    return [part for text in texts for part in prose.passages(text).values()][:_PASSAGES_PER_ITEM]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
