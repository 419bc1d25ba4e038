"""Two small learned classifiers: what kind of thing a sentence says, and what a message is for.

Each first guesses from words alone, and then corrects that with the default encoder's vector if
there is one. The guess is what is stored, so it needs no encoder.
`benchmarks/detector.py` fits them.
"""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import Floats, unit

KINDS = CONSTRAINT, TASTE, FACT, CHANGE, PASSING, NOTHING = range(6)
"""Of sentence. A taste and a fact last, and a change says that such a thing no longer holds."""
RECALLS, PERSONAL, IMPERSONAL = range(3)
"""A message asks what was said, would be answered better for knowing the user, or neither."""

BUCKETS = 8_192
_WORD = re.compile(r"[^\W\d]+(?:'[a-z]+)?|\d+|[?!:]")
_STEPS = 8
"""A guess is a byte for each class but the last, in eighths of a logit."""


def features(text: str) -> list[int]:
    """Hashes of the words and of pairs of them."""
    found = _WORD.findall(text[:1_000].lower().replace("\u2019", "'"))
    words = ["^", *("0" if word.isdigit() else word for word in found), "$"]
    grams = [*words, *map(" ".join, zip(words, words[1:], strict=False))]  # noqa: RUF007
    return sorted({zlib.crc32(gram.encode()) % BUCKETS for gram in grams})


@dataclass(frozen=True)
class Head:
    words: Floats
    correction: Floats
    """Has a row for each of the vector's dimensions and of the guess's logits, then a bias."""

    def guess(self, text: str) -> int:
        found = features(text)
        logits = self.words[found].sum(axis=0) / np.sqrt(len(found))
        steps = np.clip(np.round((logits[:-1] - logits[-1]) * _STEPS), -127, 127)
        return int.from_bytes(steps.astype("i1").tobytes(), "little")

    def chances(self, guesses: NDArray[np.int64], vectors: Floats | None) -> Floats:
        """A row of probabilities for each guess. A vector of zeros is one that is not there."""
        classes = self.words.shape[1]
        logits = np.zeros((len(guesses), classes), np.float32)
        logits[:, :-1] = guesses.astype("<u8").view("i1").reshape(-1, 8)[:, : classes - 1] / _STEPS
        if vectors is not None and vectors.shape[1]:
            given = np.hstack([vectors, logits, np.ones((len(logits), 1), np.float32)])
            logits = np.where(vectors.any(axis=1, keepdims=True), given @ self.correction, logits)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True), np.float32)

    def of(self, text: str, vector: Floats | None) -> Floats:
        return self.given(self.guess(text), vector)

    def given(self, guess: int, vector: Floats | None) -> Floats:
        guesses = np.array([guess])
        return np.asarray(self.chances(guesses, None if vector is None else vector[None])[0])


@dataclass(frozen=True)
class Detector:
    kinds: Head
    purposes: Head
    typical: Floats
    """The mean vector of a lasting statement."""
    request: Floats
    down: Floats
    up: Floats

    def expected(self, asked: Floats) -> Floats:
        """The direction of what would bear on a request: a diet, say, for a restaurant."""
        return unit((asked - self.request) @ self.down @ self.up)

    @classmethod
    def of(cls, fitted: Mapping[str, Floats]) -> "Detector":
        arrays = {name: fitted[name].astype(np.float32) for name in fitted}
        heads = (Head(arrays[name], arrays[f"{name}_correction"]) for name in ("kinds", "purposes"))
        return cls(
            next(heads), next(heads), *map(arrays.__getitem__, ("typical", "request", "down", "up"))
        )


@cache
def shipped() -> Detector:
    with files(__package__).joinpath("detector.npz").open("rb") as file:
        return Detector.of(np.load(file))
