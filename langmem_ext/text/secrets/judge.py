"""Deciding which values are secrets. Rules propose some, and a small learned model has the say."""

from collections.abc import Collection
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from langmem_ext.text.secrets import candidates, cards, formats, labelled
from langmem_ext.text.sentences import Span

_MOST_JUDGED = 3_000
"""In one text. Past that the rules decide alone, so that no text takes long."""
_PRESUMPTION = 5.0
"""For a value that is called a password. One that is a plain word looks harmless to the model."""


class Model(NamedTuple):
    """One hidden layer over hashed features."""

    inner: NDArray[np.int8]
    outer: NDArray[np.float64]
    threshold: float

    def score(self, features: list[int]) -> float:
        return float(np.maximum(self.inner[features].sum(axis=0, dtype=np.int64), 0) @ self.outer)


def find(text: str, question: str = "") -> list[Span]:
    """`question` is the message that the text replies to, if that speaks of a secret."""
    by_rule, model = proposed(text, question), _shipped()
    spans = [*sorted(by_rule), *islice(candidates.find(text, question, by_rule), _MOST_JUDGED)]

    def is_secret(span: Span) -> bool:
        score = model.score(candidates.features(text, span, question, by_rule))
        return score + presumption(text, span, question, by_rule) > model.threshold

    judged, rest = spans[:_MOST_JUDGED], spans[_MOST_JUDGED:]
    return [*sure(text), *filter(is_secret, judged), *by_rule.intersection(rest)]


def sure(text: str) -> list[Span]:
    """Those whose own form leaves no doubt."""
    return [*formats.keys(text), *cards.find(text)]


def proposed(text: str, question: str) -> set[Span]:
    answers = labelled.in_answer(text) if labelled.asks_for_one(question) else ()
    return {*formats.placed(text), *labelled.find(text), *answers}


def presumption(text: str, span: Span, question: str, by_rule: Collection[Span]) -> float:
    called = span in by_rule and labelled.is_called_a_password(
        text[max(span[0] - 40, 0) : span[0]] or question
    )
    return _PRESUMPTION * called


@cache
def _shipped() -> Model:
    with (files(__package__) / "judge.npz").open("rb") as file, np.load(file) as stored:
        return Model(stored["inner"], stored["outer"], float(stored["threshold"]))
