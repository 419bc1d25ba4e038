"""Judging how a sentence relates to an earlier one: it replaces it, closes it or repeats it.

`training/links.py` writes `links.npz`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from langmem_ext.reader import relating, slots
from langmem_ext.reader.labels import FLAGS, Labels
from langmem_ext.reader.small_network import SmallNetwork
from langmem_ext.support.arrays import Floats, dots, unit

TERMS = 24
"""So many of a sentence's terms are compared."""
COMPARED = 20
"""A sentence is judged against this many others, the nearest."""
Terms = NDArray[np.uint16]


class Sentences(NamedTuple):
    """What is known of some sentences, with a row for each."""

    vectors: Floats
    chances: Floats
    """Those of its labels."""
    terms: Terms
    slots: Floats
    news: Floats

    @classmethod
    def of(cls, vectors: Floats, labels: Labels, terms: Terms) -> "Sentences":
        return cls(vectors, labels.chances, terms, *slots.filled(vectors, labels))

    @property
    def labels(self) -> Labels:
        return Labels(self.chances)

    def at(self, rows: ArrayLike) -> "Sentences":
        return Sentences._make(column[np.asarray(rows, np.intp)] for column in self)

    def then(self, more: "Sentences") -> "Sentences":
        columns: Iterable[tuple[Any, Any]] = zip(self, more, strict=True)
        return Sentences._make(np.concatenate(pair) for pair in columns)

    def likeness(self, row: int) -> Floats:
        """How worthwhile it is to judge this sentence against each of those before it."""
        topics = np.sqrt(self.labels.topics[: row + 1])
        parts = zip((self.vectors, topics, self.slots), (1, 0.4, 1.5), strict=True)
        return np.asarray(sum(weight * dots(each[:row], each[row]) for each, weight in parts))


def short_terms(stored: Sequence[bytes]) -> Terms:
    """From each sentence's stored hashes, half of each of the first ones, padded with zeros."""
    padded = b"".join(hashes[: 4 * TERMS].ljust(4 * TERMS, b"\0") for hashes in stored)
    return np.frombuffer(padded, "<u2")[::2].reshape(-1, TERMS)


def features(new: Sentences, others: Sentences, is_later: NDArray[np.bool_]) -> Floats:
    """For one sentence and each of its nearest, of which `is_later` says which came after it."""
    both, places = new.then(others), np.arange(1, len(is_later) + 1)
    later, earlier = both.at(places * is_later), both.at(places * ~is_later)
    cosines = dots(others.vectors, new.vectors[0])
    same = (later.terms[:, :, None] == earlier.terms[:, None]) & (later.terms > 0)[..., None]
    recurs = (others.terms[:, :, None] == new.terms[0]).any(axis=1) & (new.terms[0] > 0)
    rarely_shared = (recurs / np.maximum(recurs.sum(axis=0), 1)).sum(axis=1)
    topics = np.sqrt(later.labels.topics * earlier.labels.topics)
    kinds = later.labels.kinds, earlier.labels.kinds
    centre = others.vectors.sum(axis=0) / (len(cosines) + 4)
    apart = dots(unit(others.vectors - centre), unit(new.vectors[0] - centre))
    in_slot = later.slots * earlier.slots
    same_slot = in_slot.sum(axis=1)
    guesses = relating.logits(later.vectors, earlier.vectors) / 4
    columns = [
        *(*guesses.T, *(guesses - guesses.max(axis=0, initial=-9)).T, guesses.max(axis=1)),
        np.full(len(cosines), np.log1p(len(cosines))),
        *(apart, apart - apart.max(initial=-1), later.news, earlier.news),
        *(same_slot, np.log(same_slot + 1e-3), same_slot - same_slot.max(initial=0)),
        *(same_slot * later.news, later.slots.sum(axis=1), earlier.slots.sum(axis=1)),
        *(
            cosines,
            cosines - cosines.max(initial=-1),
            np.log1p((cosines[:, None] < cosines).sum(axis=1)),
        ),
        same.any(axis=2).sum(axis=1) / np.maximum((later.terms > 0).sum(axis=1), 1),
        same.any(axis=1).sum(axis=1) / np.maximum((earlier.terms > 0).sum(axis=1), 1),
        *(
            np.log1p(rarely_shared),
            np.log1p(rarely_shared) - np.log1p(rarely_shared.max(initial=0)),
        ),
        *(topics.sum(axis=1), np.sqrt(kinds[0] * kinds[1]).sum(axis=1)),
        np.abs(later.labels.of("other") - earlier.labels.of("other")),
        *(each.labels.of(flag) for each in (later, earlier) for flag in (*FLAGS, "own")),
    ]
    return np.column_stack([*columns, *kinds, topics, np.sqrt(in_slot)]).astype(np.float32)


def chances(rows: Floats) -> Floats:
    """For each row of `features`, the chance of each of `LINKS`."""
    return SmallNetwork.shipped("links.npz")(rows)
