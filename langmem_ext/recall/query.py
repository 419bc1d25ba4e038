"""A query, read once into everything that ranking asks about it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from typing import Any

from langmem_ext.encoders.encoder import EncodedQuery, Encoder, report
from langmem_ext.errors import EncoderError
from langmem_ext.reader.labels import TOPICS, Aim
from langmem_ext.reader.reader import as_query
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.records import Kind
from langmem_ext.storage.columns import micros
from langmem_ext.text import dates
from langmem_ext.text.terms import identifiers, terms


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Which records a search may return."""

    now: datetime
    as_of: datetime | None = None
    kinds: Collection[Kind] | None = None
    where: Mapping[str, Any] | None = None
    without: Mapping[int, Collection[int]] = field(default_factory=dict)
    """For a space's id, the seqs of records that the caller already has."""
    pins: Mapping[int, Collection[int]] = field(default_factory=dict)
    """Likewise, those that are in every prompt.

    Whatever seems to have replaced one is wanted, and the sentence that it was made of is not.
    """
    thread_id: str | None = None
    """The thread in which it is asked."""
    for_model: bool = False
    """Whether the result is lines that a model will read, and not one hit for each record.

    They come with their companions. Earlier questions about memory, the replies that only
    repeated it, and lines that are worth next to nothing are left out.
    """
    stakes: float = 0
    """The least chance that there is no answer without the lines that are needed."""
    hurried: bool = False
    """Search only the few most promising shared spaces, even if that gives fewer hits."""


@dataclass(frozen=True, kw_only=True)
class Query:
    text: str
    terms: list[str]
    identifiers: frozenset[str]
    periods: list[tuple[int, int]]
    encoded: EncodedQuery | None
    """None when the encoder is unavailable."""
    encoder: Encoder
    aim: Aim | None
    """None when the reader is."""
    shortened: dict[str, "Query | None"] = field(default_factory=dict)
    """Parts of it that a search has asked for. They are None until `parse_shortened` is called."""

    def chance_of(self, *purposes: str) -> float:
        return self.aim.of(*purposes) if self.aim else 0.0

    def needs(self, topic: str | None) -> float:
        """The chance that memories of this topic could change the answer."""
        return float(self.aim.topics[TOPICS.index(topic)]) if self.aim and topic else 0.0

    def parse_shortened(self, now: datetime) -> bool:
        """Return whether there were any, so that the search should be made again."""
        waiting = [text for text, parsed in self.shortened.items() if parsed is None]
        self.shortened.update({text: parse(text, now, self.encoder) for text in waiting})
        return bool(waiting)


def parse(text: str, now: datetime, encoder: Encoder, *, encode: bool = True) -> Query:
    text = as_query(text)
    try:
        encoded = encoder.query(text) if encode else None
    except EncoderError as error:
        report("Searching by keyword alone.", error)
        encoded = None
    aim = encoder.reader.aim(text) if encode else None
    midnight = time(tzinfo=now.tzinfo or UTC)
    days = dates.ranges(text, now.date(), aim.language if aim and aim.of("tells") < 0.5 else "en")
    bounds = ([micros(datetime.combine(day, midnight)) for day in pair] for pair in days)
    return Query(
        text=text,
        terms=list(dict.fromkeys(terms(text))),
        identifiers=frozenset(identifiers(text)),
        periods=[(first, last + DAY) for first, last in bounds],
        encoded=encoded,
        encoder=encoder,
        aim=aim,
    )
