"""Putting an operator's word on a record's sentences in place of the reader's guess."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from langmem_ext.reader.labels import KINDS, SENTENCE_LABELS, TOPICS, VOICES
from langmem_ext.records import Amendment, Entry
from langmem_ext.storage.passages import Passage
from langmem_ext.text.sentences import Span

FLAG_VALUES = ("yes", "no")
CHOICES = {
    "kind": KINDS,
    "topic": TOPICS,
    "voice": VOICES,
    "other": FLAG_VALUES,
    "private": FLAG_VALUES,
}
"""The labels that an operator may set, each with the values that it can have."""


def labels(record: Entry, sentences: Sequence[Passage]) -> list[Passage]:
    """The sentences, with certainty in each label that an operator has set."""
    amended = []
    for sentence in sentences:
        chances = bytearray(sentence.labels or b"")
        for each in on_sentence(record, (sentence.start, sentence.stop)):
            if (choices := CHOICES.get(each.aspect)) == FLAG_VALUES:
                chances[SENTENCE_LABELS.index(each.aspect)] = 255 * (each.value == "yes")
            elif choices and each.value in choices:
                for name in choices:
                    chances[SENTENCE_LABELS.index(name)] = 255 * (name == each.value)
        amended.append(replace(sentence, labels=bytes(chances)))
    return amended


def on_sentence(record: Entry, span: Span) -> list[Amendment]:
    """The amendments that overlap a sentence, since a new reader may divide the text otherwise."""
    return [
        each
        for each in record.amendments
        if any(start < span[1] and span[0] < stop for start, stop in places(record, each))
    ]


def places(record: Entry, amendment: Amendment) -> Iterator[Span]:
    """Each place in the record's text that has the amendment's sentence."""
    start = record.text.find(amendment.sentence)
    while start >= 0:
        yield start, (stop := start + len(amendment.sentence))
        start = record.text.find(amendment.sentence, stop)


def other_end(amendment: Amendment, other: Entry) -> Span | None:
    """The sentence of `other` that a link's amendment is about, while it is still there."""
    halves = (each for each in other.amendments if each.pair == amendment.pair)
    return next((span for half in halves for span in places(other, half)), None)
