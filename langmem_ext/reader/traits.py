"""What is known of a passage, as the bits of one stored number. They are part of the format."""

import re
from typing import Any

import numpy as np

from langmem_ext.reader.labels import LANGUAGES, TOPICS, Labels
from langmem_ext.text import calls

ASKS, ENDS_ASKING, HAS_NUMBER, HAS_NAME = 1, 2, 4, 8
TELLS, ASKS_BACK, CALLS, LEANS, PICKS = 16, 32, 64, 128, 256
VITAL, MAY_BIND = 512, 1_024
"""A record's first passage says whether any of it is about health, and might deserve a pin."""
UNREAD = 2_048
"""It stands in for all the traits of a record that still waits for the reader."""
SENTENCE = 4_096
"""The row is no passage, but one sentence that tells something."""
OF_FORM = ASKS | ENDS_ASKING | HAS_NUMBER | HAS_NAME | CALLS
VITAL_TOPICS = ("diet", "health", "medicine", "access")

_LANGUAGE_SHIFT, _PRIVATE_SHIFT, _TOPIC_SHIFT = 16, 20, 24
_CONCEIVABLE = 0.15
_FORMS = {
    ASKS: re.compile("[?？؟]"),
    ENDS_ASKING: re.compile(r"[?？؟]\Z"),
    HAS_NUMBER: re.compile(r"\d"),
    HAS_NAME: re.compile(r'[a-z,] "?[A-Z][a-z]+ '),
    CALLS: calls.STORED,
}


def of_form(text: str) -> int:
    return sum(bit for bit, form in _FORMS.items() if form.search(text))


def of_sentences(labels: Labels, language: str) -> int:
    """The traits of the passage that has these sentences."""
    if not len(telling := labels.telling):
        return 0
    chances = {
        TELLS: telling,
        ASKS_BACK: labels.asking_back,
        LEANS: labels.of("leaning")[:1],
        PICKS: labels.of("choice"),
    }
    main_topic = topic_of(labels)
    return (
        sum(bit for bit, chance in chances.items() if chance.max() > 0.5)
        | LANGUAGES.index(language) << _LANGUAGE_SHIFT
        | round(15 * float(labels.private.max())) << _PRIVATE_SHIFT
        | (1 + TOPICS.index(main_topic) if main_topic else 0) << _TOPIC_SHIFT
    )


def topic_of(labels: Labels) -> str | None:
    """What these sentences are mostly about, if they tell anything."""
    weights = np.einsum("i,ij->j", labels.telling, labels.topics)
    return TOPICS[weights.argmax()] if labels.telling.max() > 0.5 else None


def of_record(labels: Labels) -> int:
    """What the first passage says of all the record's sentences."""
    vital = np.maximum(labels.of("safety"), labels.of(*VITAL_TOPICS) * labels.telling)
    return VITAL * bool((vital > 0.5).any()) | MAY_BIND * bool(
        (labels.binding > _CONCEIVABLE).any()
    )


def is_vital(traits: int) -> bool:
    """Whether no prompt should be without it. What has not been read yet might be."""
    return bool(traits & (VITAL | UNREAD))


def language(traits: int) -> str:
    return LANGUAGES[traits >> _LANGUAGE_SHIFT & 15]


def private(traits: Any) -> Any:
    """The chance that any of it should not come up unasked. It takes an array too."""
    return (traits >> _PRIVATE_SHIFT & 15) / 15


def topic(traits: int) -> str | None:
    return TOPICS[number - 1] if (number := (traits >> _TOPIC_SHIFT) % (len(TOPICS) + 1)) else None
