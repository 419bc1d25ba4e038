"""The small layers that turn the transformer's states into vectors and labels.

`training/reader/model.py` has the same layers in PyTorch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from langmem_ext.reader.labels import AIMS, LANGUAGES, SENTENCE_CHOICES, Aim, Labels
from langmem_ext.reader.network import WIDTH
from langmem_ext.reader.vocabulary import Tokens
from langmem_ext.support.arrays import Floats, dots, unit
from langmem_ext.text.sentences import Span

TOKEN_BITS = 128


@dataclass(frozen=True)
class Analysis:
    """All that one pass over a passage gives, before any context. It holds none of the text."""

    vector: Floats
    gist: Floats
    opening: Floats
    """The state of the first token, which the published model sums a text up in."""
    tokens: Floats
    starts: Sequence[int]
    """Where in the text each of `tokens` begins."""
    language: str
    sentences: Sequence[Span]
    sentence_states: Floats

    @property
    def nbytes(self) -> int:
        return 6_000 + self.tokens.nbytes + self.sentence_states.nbytes


class Heads:
    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._weights = {
            name.removeprefix("heads."): value
            for name, value in weights.items()
            if name.startswith("heads.")
        }

    def analyse(self, text: str, tokens: Tokens, states: Floats, wording: Floats) -> Analysis:
        worded = tokens.worded or [0]
        own, before = self._layer("boundary", states).T
        starts = [tokens.starts[at] for at in worded]
        cuts = [0, *(n for n, at in enumerate(worded) if n and own[at] + before[at - 1] > 0)]
        # A space may be a token of its own, and both it and its word may seem to start a sentence.
        cuts = [0, *(n for last, n in pairwise(cuts) if text[starts[last] : starts[n]].strip())]
        edges = [*(starts[cut] for cut in cuts), len(text)]
        inner = states[worded]
        sizes = np.diff([*cuts, len(worded)]).astype(np.float32)
        opening = states[:1, WIDTH:].copy()
        return Analysis(
            vector=unit(self._layer("vector", opening))[0],
            gist=_gelu(self._layer("gist", states.mean(axis=0, keepdims=True))),
            opening=opening,
            tokens=self._layer("tokens", inner[:, :WIDTH]),
            starts=starts,
            language=LANGUAGES[self._layer("language", wording[None]).argmax()],
            sentences=[
                (start, start + len(text[start:stop].rstrip())) for start, stop in pairwise(edges)
            ],
            sentence_states=np.asarray(np.add.reduceat(inner, cuts) / sizes[:, None], np.float32),
        )

    def aim(self, request: Analysis) -> Aim:
        chances = _chances(self._layer("request", request.gist), [AIMS])
        need = unit(self._layer("need", request.opening, request.gist))
        # The trained direction knows what a request calls for, and its own vector what it names.
        return Aim(chances[0], (need[0] + request.vector) / 2, request.vector, request.language)

    def sentences(self, around: Sequence[tuple[int, Analysis]]) -> tuple[Floats, Labels]:
        """The vectors and labels of the sentences of the first passage, read with the others."""
        places, (own, *_) = [place for place, _ in around], [each for _, each in around]
        states = own.sentence_states
        alone = _gelu(self._layer("sentence", states, own.gist.repeat(len(states), axis=0)))
        offered = self._layer("offer", np.vstack([each.gist for _, each in around]))
        met = _gelu(self._layer("seek", alone)[:, None] + offered + self._weights["places"][places])
        read = alone + _gelu(self._layer("merge", alone, met.max(axis=1)))
        # "That's wrong" is about whatever it answers, so it takes on that vector.
        shares = _sigmoid(self._layer("borrow", read))[:, places]
        borrowed = np.einsum("ij,jk->ik", shares, [each.vector for _, each in around])
        vectors = unit(unit(self._layer("meaning", states, read)) + borrowed)
        # All statements are alike in being statements. What is left is what each is about.
        vectors = unit(vectors - self._weights["typical"])
        return vectors, Labels(_chances(self._layer("labels", read), SENTENCE_CHOICES))

    def _layer(self, name: str, *parts: Floats) -> Floats:
        weight, given = self._weights[f"{name}.weight"], np.hstack(parts)
        product = dots(weight, given[0])[None] if len(given) == 1 else dots(weight, given).T
        return np.asarray(product + self._weights[f"{name}.bias"])


def _gelu(values: Floats) -> Floats:
    return np.asarray(values * _sigmoid(1.702 * values))


def _sigmoid(values: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(values / 2))


def _chances(logits: Floats, choices: Sequence[Sequence[str]]) -> Floats:
    """The first columns are choices of one among several. The rest are each a yes or a no."""
    chances, start = _sigmoid(logits), 0
    for choice in choices:
        part = logits[:, start : start + len(choice)]
        odds = np.exp(part - part.max(axis=1, keepdims=True))
        chances[:, start : start + len(choice)] = odds / odds.sum(axis=1, keepdims=True)
        start += len(choice)
    return chances
