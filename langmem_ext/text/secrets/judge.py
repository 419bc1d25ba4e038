"""Deciding which values are secrets. Rules propose some, and a small learned model has the say."""

from functools import cache
from importlib.resources import files
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from langmem_ext.text.secrets import candidates, cards, formats, labelled
from langmem_ext.text.sentences import Span

_MOST_JUDGED = 3_000
"""In one text. Past that the rules decide alone, so that no text takes long."""


def find(text: str, question: str = "", weights: NDArray[np.float32] | None = None) -> list[Span]:
    """`question` is the message that the text replies to, if that speaks of a secret."""
    weights = _shipped() if weights is None else weights
    by_rule = proposed(text, question)
    judged = dict.fromkeys(
        [*sorted(by_rule), *islice(candidates.find(text, question), _MOST_JUDGED)]
    )
    return sure(text) + [
        span
        for number, span in enumerate(judged)
        if (
            weights[candidates.features(text, span, question, by_rule)].sum() > 0
            if number < _MOST_JUDGED
            else span in by_rule
        )
    ]


def sure(text: str) -> list[Span]:
    """Those whose own form leaves no doubt."""
    return [*formats.keys(text), *cards.find(text)]


def proposed(text: str, question: str) -> set[Span]:
    answers = labelled.in_answer(text) if labelled.asks_for_one(question) else ()
    return {*formats.placed(text), *labelled.find(text), *answers}


@cache
def _shipped() -> NDArray[np.float32]:
    with (files(__package__) / "judge.npz").open("rb") as file:
        return np.asarray(np.load(file)["weights"], np.float32)
