"""A query, read once into everything that ranking asks about it."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from typing import Any

from langmem_ext.encoders.encoder import EncodedQuery, Encoder
from langmem_ext.errors import EncoderError
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.recall.statements import detector
from langmem_ext.recall.statements.detector import NOTHING
from langmem_ext.records import Kind
from langmem_ext.storage.columns import micros
from langmem_ext.text.english import dates
from langmem_ext.text.english.wording import INTENTS
from langmem_ext.text.terms import identifiers, terms

logger = logging.getLogger("langmem_ext")

_CHARS = 1_000


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Which records a search may return."""

    now: datetime
    as_of: datetime | None = None
    kinds: Collection[Kind] | None = None
    where: Mapping[str, Any] | None = None
    without: Mapping[int, Collection[int]] = field(default_factory=dict)
    """For a space's id, the seqs of records that the caller already has."""
    firsthand: bool = False
    """Leave out earlier questions about memory, and the replies that only repeated it."""
    hurried: bool = False
    """Search only the few most promising shared spaces, even if that gives fewer hits."""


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
    purposes: list[float]
    """The chance of each of the detector's purposes."""
    asking: float
    """From 0 to 1, how surely it asks for something, and does not only tell."""
    shortened: dict[str, "Query | None"] = field(default_factory=dict)
    """Parts of it that a search has asked for. They are None until `parse_shortened` is called."""

    def parse_shortened(self, now: datetime) -> bool:
        """Return whether there were any, so that the search should be made again."""
        waiting = [text for text, parsed in self.shortened.items() if parsed is None]
        self.shortened.update({text: parse(text, now, self.encoder) for text in waiting})
        return bool(waiting)


def parse(text: str, now: datetime, encoder: Encoder, *, encode: bool = True) -> Query:
    if len(text) > _CHARS:  # What is asked about a long paste comes before it or after it.
        text = f"{text[: _CHARS // 2]} {text[-_CHARS // 2 :]}"
    try:
        encoded = encoder.query(text) if encode else None
    except EncoderError as error:
        logger.warning("Searching by keyword alone. %s", error)
        encoded = None
    vector = encoded.vector if encoded and encoder.is_default else None
    tells_nothing = float(detector.shipped().kinds.of(text, vector)[NOTHING])
    midnight = time(tzinfo=now.tzinfo or UTC)
    days = dates.ranges(text, now.date())
    bounds = ([micros(datetime.combine(day, midnight)) for day in pair] for pair in days)
    return Query(
        text=text,
        terms=list(dict.fromkeys(terms(text))),
        identifiers=frozenset(identifiers(text)),
        intents=frozenset(name for name, rule in INTENTS.items() if rule.search(text)),
        periods=[(first, last + DAY) for first, last in bounds],
        encoded=encoded,
        encoder=encoder,
        purposes=detector.shipped().purposes.of(text, vector).tolist(),
        asking=1.0 if "?" in text else min(1.0, 2 * tells_nothing),
    )
