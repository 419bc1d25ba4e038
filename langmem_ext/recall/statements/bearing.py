"""Ranking a user's statements by whether they bear on a message."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import Floats, unit
from langmem_ext.recall.index.indexing import LEANS
from langmem_ext.recall.index.space_index import DAY, SpaceIndex
from langmem_ext.recall.query import Query
from langmem_ext.recall.statements import detector
from langmem_ext.recall.statements.detector import CHANGE, CONSTRAINT, NOTHING, PASSING, TASTE
from langmem_ext.storage.passages import NUMBER_BITS
from langmem_ext.support.arrays import dots
from langmem_ext.text.sentences import Span

_PRIOR_SIZE = 200
"""A user's own mean vector takes over from the typical one as they pass this many statements."""
_WORTH_WEIGHT, _CONSTRAINT_WEIGHT = 0.12, 0.08
_TASTE_WEIGHT, _EXPECTED_WEIGHT = 0.08, 0.7
_CONTEXT_WEIGHT, _LEANING_WEIGHT = 0.15, 0.75
_LEAST_WORTH, _LEAST_COSINE = 0.1, 0.05
_CHOICE_WORTH = 0.6
_WINDOW, _LEAST_SCORE = 0.5, 0.1
_PASSING_DAYS = 10
_LASTING = 0.3
_MOST = 90
_CENTRING_LOSS = 0.08
_SAME_MATTER, _SAME_MATTER_LOOSELY, _SAME_MATTER_CHANGED = 0.85, 0.7, 0.4


@dataclass(frozen=True)
class Bearing:
    seq: int
    span: Span
    behind: float
    """How far it trails the best statement, on the scale of a cosine."""
    is_taste: bool
    """Whether it says how the user wants things, be it a liking or a rule."""


class Statements:
    """One space's statements, as of one moment. `allowed` says which records may be shown."""

    def __init__(self, index: SpaceIndex, allowed: NDArray[np.bool_], now: int) -> None:
        self._index, self._rows, self._vectors = (
            index,
            index.statements.rows,
            index.statements.vectors,
        )
        self._owners = index.records[self._rows["seq"]]
        self._kinds = kinds = index.statements.kinds
        age = np.abs(now - self._owners["valid_from"]) / DAY
        lapsed = kinds[:, PASSING] * (1 - np.exp(-age / _PASSING_DAYS))
        chosen = np.where(self._rows["traits"] & LEANS, _CHOICE_WORTH, 0)
        self._worth = chosen.clip(1 - kinds[:, NOTHING] - lapsed)
        self._tastes = chosen.clip(kinds[:, CONSTRAINT] + kinds[:, TASTE])
        self._usable = allowed[self._rows["seq"]] & (self._worth >= _LEAST_WORTH)

    def ranked(self, query: Query) -> list[Bearing]:
        if query.encoded is None or self._vectors.shape[1] != len(query.encoded.vector):
            return []
        asked = query.encoded.vector
        usable = self._usable & (query.encoder.rescale(dots(self._vectors, asked)) >= _LEAST_COSINE)
        rows = np.flatnonzero(usable | (self._usable & (self._rows["traits"] & LEANS > 0)))
        if not len(rows) or query.encoded.legible < 0.5:
            return []
        # All that one person says is alike in being theirs. What is left is what each is about.
        centre = self._centre
        direction = unit(asked - centre)
        if self._index.default_encoder:
            expected = detector.shipped().expected(asked)
            direction = unit(direction + _EXPECTED_WEIGHT * query.asking * expected)
        own = dots(unit(self._vectors[rows] - centre), direction)
        around = self._around(rows)
        context = dots(unit(self._index.vectors[around] - centre), direction).max(axis=0)
        pull = np.where(self._rows["traits"][rows] & LEANS, _LEANING_WEIGHT, _CONTEXT_WEIGHT)
        scores = own + pull * np.maximum(context - own, 0)
        scores += (
            _WORTH_WEIGHT * np.log(self._worth[rows])
            + _CONSTRAINT_WEIGHT * self._kinds[rows, CONSTRAINT]
            + _TASTE_WEIGHT * query.asking * self._tastes[rows]
        )
        order = np.argsort(-scores, kind="stable")[: 2 * _MOST]
        # A remark may call for anything in a life. A request calls for what is near it.
        least = max(scores[order[0]] - _WINDOW, _LEAST_SCORE - (1 - query.asking))
        # Of the same words said again, the latest stand for all.
        latest = {int(self._rows["signature"][row]): row for row in np.sort(rows[order])}
        return [
            self._bearing(rows[i], float(scores[order[0]] - scores[i]))
            for i in order
            if scores[i] >= least and latest[int(self._rows["signature"][rows[i]])] == rows[i]
        ][:_MOST]

    def varied(self, most: int) -> list[Bearing]:
        """Those that last, each as unlike the ones before it as can be. Of two alike, the later."""
        lasting = self._worth - self._kinds[:, PASSING]
        rows = np.flatnonzero(self._usable & (lasting >= _LASTING))[::-1]
        vectors, covered = self._vectors[rows], np.zeros(len(rows), np.float32)
        chosen = []
        for _ in range(min(most, len(rows))):
            best = int(np.argmax(lasting[rows] * (1 - covered) - 2 * (covered >= 1)))
            chosen.append(self._bearing(rows[best], 0))
            covered = np.maximum(covered, (vectors @ vectors[best]).clip(0, 0.99))
            covered[best] = 1
        return chosen

    def updates(
        self, query: Query, passages: Sequence[tuple[int, Span] | None], leaders: int
    ) -> list[list[Bearing]]:
        """For each (seq, span), what the user said later on its matter.

        For the first `leaders`, less likeness will do.
        """
        vectors = {
            place: (passage[0], vector)
            for place, passage in enumerate(passages)
            if passage and (vector := self._index.vector_of(*passage)) is not None
            if len(vector) == self._vectors.shape[1]
        }
        found: list[list[Bearing]] = [[] for _ in passages]
        if vectors and len(self._rows):
            cosines = dots(self._vectors, np.array([vector for _, vector in vectors.values()]))
            changed = self._kinds[:, CHANGE] > 0.4
            bars = [
                np.where(changed, _SAME_MATTER_CHANGED, unchanged)
                for unchanged in (_SAME_MATTER, _SAME_MATTER_LOOSELY)
            ]
            for similar, (place, (seq, vector)) in zip(
                query.encoder.rescale(cosines.T), vectors.items(), strict=True
            ):
                found[place] = self._later(seq, vector, similar, bars[place < leaders])
        return found

    def _later(
        self, seq: int, vector: Floats, similar: Floats, needed: NDArray[np.float64]
    ) -> list[Bearing]:
        rows, said = np.flatnonzero(similar >= needed), self._index.records[seq]
        rows = rows[(self._rows["seq"][rows] > seq) & (similar[rows] < 0.99) & self._usable[rows]]
        if not len(rows):
            return []
        # In a history on one subject, everything is alike.
        apart = unit(self._vectors[rows] - self._centre) @ unit(vector - self._centre)
        rows = rows[apart >= needed[rows] - _CENTRING_LOSS]
        owners = self._owners[rows]
        later = (owners["valid_from"] >= said["valid_from"]) & (owners["author"] == said["author"])
        return [self._bearing(row, 0) for row in rows[later][-2:]]

    @cached_property
    def _centre(self) -> Floats:
        weights = (self._worth * self._usable).astype(np.float32)
        total = np.einsum("i,ij->j", weights, self._vectors)
        if not self._index.default_encoder:
            return np.asarray(total / (weights.sum() + 5))
        typical = _PRIOR_SIZE * detector.shipped().typical
        return np.asarray((total + typical) / (weights.sum() + _PRIOR_SIZE))

    def _around(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """The rows of each statement's own message, and of the two passages before that."""
        passages = self._index.passages
        own = passages["id"].searchsorted(self._rows["id"][rows] >> NUMBER_BITS << NUMBER_BITS)
        before = passages["previous"][own]
        return np.stack([own, before, passages["previous"][before]])

    def _bearing(self, row: int | np.intp, behind: float) -> Bearing:
        found = self._rows[row]
        span = (int(found["start"]), int(found["stop"]))
        return Bearing(int(found["seq"]), span, behind, bool(self._tastes[row] > 0.5))
