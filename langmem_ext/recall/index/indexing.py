"""What is indexed of a record, of a document's chunk and of a store item."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from langmem_ext.encoders.encoder import Encoded, Encoder
from langmem_ext.errors import EncoderError
from langmem_ext.recall.statements import detector
from langmem_ext.records import Record
from langmem_ext.storage.passages import CUE, Passage
from langmem_ext.support.inputs import clean
from langmem_ext.text.english import own_words
from langmem_ext.text.english.wording import TRAITS
from langmem_ext.text.splitting import split
from langmem_ext.text.terms import hashes, terms

logger = logging.getLogger("langmem_ext")

ANALYZER = "3"
"""Raise this when passages, terms or traits change. Each database then derives them again."""
STATEMENT, LEANS, GUESS_SHIFT = 1 << 12, 1 << 13, 16
"""Beside a passage's traits: whether it is a statement or a choice, and the detector's guess."""
_STATEMENTS_PER_MESSAGE = 12
_SURELY_NOTHING = 0.97
_PASSAGES_PER_ITEM = 64
INLINE_PASSAGES = 16
"""The writer's caller waits for this many passages of a record; the worker encodes the rest."""


def passages_of(record: Record) -> list[Passage]:
    """A record's passages, cues and statements, not yet encoded."""
    spans = split(record.text) + [(CUE, position) for position in range(len(record.cues))]
    found, by_user = [], (record.kind, record.source) == ("episode", "user")
    for start, stop in spans:
        text = passage_text(record, start, stop)
        traits = sum(1 << bit for bit, rule in enumerate(TRAITS.values()) if rule.search(text))
        traits |= detector.shipped().purposes.guess(text) << GUESS_SHIFT if by_user else 0
        found.append(Passage(start, stop, traits, hashes(terms(text)).tobytes()))
    return [*found, *islice(_statements(record.text) if by_user else (), _STATEMENTS_PER_MESSAGE)]


def _statements(message: str) -> Iterator[Passage]:
    head, leans = detector.shipped().kinds, LEANS * own_words.picks(message)
    for start, stop in own_words.statements(message):
        text = message[start:stop]
        guess = head.guess(text)
        if leans or head.given(guess, None)[detector.NOTHING] < _SURELY_NOTHING:
            traits = STATEMENT | leans | guess << GUESS_SHIFT
            yield Passage(start, stop, traits, hashes(terms(text)).tobytes())


def all_statements(
    message: Record,
    prepared: Sequence[Passage],
    encoder: Encoder,
    wanted: Callable[[Passage], bool],
) -> list[Passage]:
    """Those that `prepare` gave it, and the `wanted` ones that were past its limits, encoded."""
    early = [passage for passage in prepared[:INLINE_PASSAGES] if passage.traits & STATEMENT]
    if len(early) < _STATEMENTS_PER_MESSAGE and len(prepared) <= INLINE_PASSAGES:
        return early
    by_user = (message.kind, message.source) == ("episode", "user")
    late = list(filter(wanted, islice(_statements(message.text), len(early), None))) * by_user
    with suppress(EncoderError):  # Their words alone then decide.
        texts = [message.text[passage.start : passage.stop] for passage in late]
        encoded = encode(texts, [passage.traits for passage in late], encoder)
        late = [replace(p, vector=each.vector) for p, each in zip(late, encoded, strict=True)]
    return early + late


def passage_text(record: Record, start: int, stop: int) -> str:
    return record.cues[stop] if start == CUE else record.text[start:stop]


def prepare(
    records: Sequence[Record], encoder: Encoder, now: Callable[[Passage], bool] = lambda _: True
) -> list[list[Passage]]:
    """Each record's passages, with vectors for those that are wanted `now`.

    The rest are encoded later, as all are if the encoder fails.
    """
    prepared = [passages_of(record) for record in records]
    inline = {
        (r, n): passage_text(records[r], passage.start, passage.stop)
        for r, found in enumerate(prepared)
        for n, passage in enumerate(found[:INLINE_PASSAGES])
    }
    wanted = {text for (r, n), text in inline.items() if now(prepared[r][n])}
    places = [place for place, text in inline.items() if text in wanted]
    texts = [inline[place] for place in places]
    try:
        encoded = encode(texts, [prepared[r][n].traits for r, n in places], encoder)
    except EncoderError as error:
        logger.warning("Storing text for keyword search, to be encoded later. %s", error)
        return prepared
    for (r, n), item in zip(places, encoded, strict=True):
        prepared[r][n] = replace(prepared[r][n], vector=item.vector, tokens=item.tokens)
    return prepared


def encode(texts: Sequence[str], traits: Sequence[int], encoder: Encoder) -> list[Encoded]:
    """Passages as they are stored: a statement needs no token vectors."""
    unique = list(dict.fromkeys(texts))  # A message of one sentence is its own statement.
    by_text = dict(zip(unique, encoder.passages(unique) if unique else [], strict=True))
    return [
        Encoded(by_text[text].vector) if bits & STATEMENT else by_text[text]
        for text, bits in zip(texts, traits, strict=True)
    ]


def chunk_text(text: str, metadata: Mapping[str, Any]) -> str:
    return clean(f"{metadata.get('heading', '')}\n{text}").lstrip()


def chunk_terms(text: str, metadata: Mapping[str, Any]) -> bytes:
    return hashes(terms(chunk_text(text, metadata))).tobytes()


def item_texts(value: dict[str, Any], fields: Sequence[str]) -> list[str]:
    from langgraph.store.base import get_text_at_path

    found = (
        ["\n".join(_strings(value))] if f == "$" else get_text_at_path(value, f) for f in fields
    )
    texts = (clean(text[:100_000]) for listed in found for text in listed)
    return [text[a:b] for text in texts for a, b in split(text)][:_PASSAGES_PER_ITEM]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
