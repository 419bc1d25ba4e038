"""A query, read once into everything that ranking asks about it."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from typing import Any

from langmem_ext.errors import EncoderError
from langmem_ext.recall import dates
from langmem_ext.recall.encoder import EncodedQuery, Encoder
from langmem_ext.recall.index import DAY
from langmem_ext.recall.terms import identifiers, terms
from langmem_ext.records import Kind
from langmem_ext.storage.columns import micros

logger = logging.getLogger("langmem_ext")

_CHARS = 1_000
_INTENTS = {
    name: re.compile(pattern, re.IGNORECASE)
    for name, pattern in {
        "about_self": r"\b(?:i|my|me|mine)\b",
        "personal": (
            r"\b(?:my|mine|our|i've|i'm)\b|(?<!how )\b(?:do|am) i\b"
            r"|\b(?:did|have|was) (?:i|we)\b|\bi \w+ed\b"
        ),
        "about_reply": (
            r"\byou(?:'ve| had| have)? (?:\w+ed|said|told|gave|wrote|made)\b|\bdid you\b"
            r"|\b(?:our|previous|last|earlier) (?:chat|conversation)\b|\bwe (?:talked|discussed)\b"
        ),
        "asks_when": (
            r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|date|day|time)\b|\bago\b"
        ),
        "asks_amount": r"\bhow (?:many|much|often|old)\b|\btotal\b",
        "asks_name": r"\b(?:who|where|which|name[sd]?)\b",
    }.items()
}


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Which records a search may return."""

    now: datetime
    as_of: datetime | None = None
    kinds: Collection[Kind] | None = None
    where: Mapping[str, Any] | None = None
    without: Mapping[int, Collection[int]] = field(default_factory=dict)
    """For a space's id, the seqs of records that the caller already has."""


@dataclass(frozen=True, kw_only=True)
class Query:
    text: str
    terms: list[str]
    identifiers: frozenset[str]
    intents: frozenset[str]
    periods: list[tuple[int, int]]
    encoded: EncodedQuery | None
    """None when the encoder is unavailable."""
    encoder: Encoder


def parse(text: str, now: datetime, encoder: Encoder) -> Query:
    if len(text) > _CHARS:  # What is asked about a long paste comes before it or after it.
        text = f"{text[: _CHARS // 2]} {text[-_CHARS // 2 :]}"
    try:
        encoded = encoder.query(text)
    except EncoderError as error:
        logger.warning("Searching by keyword alone. %s", error)
        encoded = None
    midnight = time(tzinfo=now.tzinfo or UTC)
    return Query(
        text=text,
        terms=list(dict.fromkeys(terms(text))),
        identifiers=frozenset(identifiers(text)),
        intents=frozenset(name for name, rule in _INTENTS.items() if rule.search(text)),
        periods=[
            (
                micros(datetime.combine(first, midnight)),
                micros(datetime.combine(last, midnight)) + DAY,
            )
            for first, last in dates.ranges(text, now.date())
        ],
        encoded=encoded,
        encoder=encoder,
    )
