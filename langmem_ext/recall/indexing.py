"""Preparing a record's passages for the index."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from langmem_ext.errors import EncoderError
from langmem_ext.recall.encoder import Encoder
from langmem_ext.recall.passages import split
from langmem_ext.recall.terms import hashes, terms
from langmem_ext.records import Record
from langmem_ext.storage.passages import CUE, Passage

logger = logging.getLogger("langmem_ext")

INLINE_PASSAGES = 16
"""The writer's caller waits for this many passages of a record; the worker encodes the rest."""

# A passage's traits, in the order of their bits in storage.
TRAITS = {
    name: re.compile(pattern, re.IGNORECASE)
    for name, pattern in {
        "first_person": r"\b(?:i|my|we|our|me)\b",
        "second_person": r"\b(?:you|your)\b",
        "ends_asking": r"\?\s*$",
        "asks": r"\?",
        "time_word": (
            r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|lately|since|just|last|next"
            r"|(?:week|month|year|weekend|day)s?|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
            r"|january|february|march|april|june|july|august|september|october|november|december"
            r"|(?:19|20)\d\d)\b"
        ),
        "number": r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice|once)\b",
        "name": r"(?-i:[a-z,] \"?[A-Z][a-z]+ )",
        "past_event": (
            r"\b(?:i|we)(?:'ve| have)?(?: \w+)? (?:\w+ed|went|got|had|took|made|bought)\b"
        ),
        "changes": (
            r"\b(?:now|anymore|no longer|instead|moved|switched|changed|replaced|upgraded|stopped"
            r"|quit|cancell?ed|removed|updated?|correction|these days)\b"
        ),
    }.items()
}


def passages_of(record: Record) -> list[Passage]:
    """A record's passages and cues, not yet encoded."""
    spans = split(record.text) + [(CUE, position) for position in range(len(record.cues))]
    found = []
    for start, stop in spans:
        text = passage_text(record, start, stop)
        traits = sum(1 << bit for bit, rule in enumerate(TRAITS.values()) if rule.search(text))
        found.append(Passage(start, stop, traits, hashes(terms(text)).tobytes()))
    return found


def passage_text(record: Record, start: int, stop: int) -> str:
    return record.cues[stop] if start == CUE else record.text[start:stop]


def prepare(records: Sequence[Record], encoder: Encoder) -> list[list[Passage]]:
    """Each record's passages. If the encoder fails they have no vectors, and are encoded later."""
    prepared = [passages_of(record) for record in records]
    places = [
        (r, n) for r, found in enumerate(prepared) for n in range(len(found[:INLINE_PASSAGES]))
    ]
    texts = [passage_text(records[r], prepared[r][n].start, prepared[r][n].stop) for r, n in places]
    try:
        encoded = encoder.passages(texts) if texts else []
    except EncoderError as error:
        logger.warning("Storing text for keyword search, to be encoded later. %s", error)
        return prepared
    for (r, n), item in zip(places, encoded, strict=True):
        prepared[r][n] = replace(prepared[r][n], vector=item.vector, tokens=item.tokens)
    return prepared
