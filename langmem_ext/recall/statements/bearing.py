"""Ranking a user's statements by whether they bear on a message."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import Floats, unit
from langmem_ext.recall.index.columns import Rows, highest
from langmem_ext.recall.index.indexing import LEANS
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.query import Query
from langmem_ext.recall.statements import detector
from langmem_ext.recall.statements.detector import CHANGE, CONSTRAINT, NOTHING, PASSING, TASTE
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
_CONSIDERED, _SAMPLE = 2_500, 400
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
    """One space's statements, as of one moment. `allowed` says which records may be shown.

    Of very many, it takes those that are nearest to the query, or with none the latest.
    """

    def __init__(
        self, index: SpaceIndex, allowed: NDArray[np.bool_], now: int, query: Query | None
    ) -> None:
        self._index, table = index, index.statements
        rows = np.flatnonzero(allowed.take(table["seq"]) & table["live"])
        sample = rows[:: len(rows) // _SAMPLE] if len(rows) > _CONSIDERED else None
        if sample is not None:
            self._centre = self._mean(sample, _worth(index, sample, now))
            rows = self._nearest(rows, query)
        rows = rows[np.argsort(table["id"][rows], kind="stable")]
        worth = _worth(index, rows, now)
        rows, self._worth = rows[worth >= _LEAST_WORTH], worth[worth >= _LEAST_WORTH]
        if sample is None:
            self._centre = self._mean(rows, self._worth)
        self._rows, self._vectors = table.at(rows), table.vectors[rows]
        self._kinds = kinds = self._rows["kinds"]
        self._leans = self._rows["traits"] & LEANS > 0
        self._tastes = (_CHOICE_WORTH * self._leans).clip(kinds[:, CONSTRAINT] + kinds[:, TASTE])

    def ranked(self, query: Query) -> list[Bearing]:
        if query.encoded is None or (direction := self._direction(query)) is None:
            return []
        cosines = query.encoder.rescale(dots(self._vectors, query.encoded.vector))
        if not len(rows := np.flatnonzero((cosines >= _LEAST_COSINE) | self._leans)):
            return []
        own = _along(self._vectors[rows], self._centre, direction)
        around, places = np.unique(self._around(rows), return_inverse=True)
        context = _along(self._index.vectors[around], self._centre, direction)[
            places.reshape(3, -1)
        ]
        pull = np.where(self._leans[rows], _LEANING_WEIGHT, _CONTEXT_WEIGHT)
        scores = own + pull * np.maximum(context.max(axis=0) - own, 0)
        scores += (
            _WORTH_WEIGHT * np.log(self._worth[rows])
            + _CONSTRAINT_WEIGHT * self._kinds[rows, CONSTRAINT]
            + _TASTE_WEIGHT * query.asking * self._tastes[rows]
        )
        order = np.argsort(-scores, kind="stable")[: 2 * _MOST]
        best, signatures = rows[order], self._rows["signature"][rows[order]].tolist()
        # A remark may call for anything in a life. A request calls for what is near it.
        least = max(scores[order[0]] - _WINDOW, _LEAST_SCORE - (1 - query.asking))
        # Of the same words said again, the latest stand for all.
        latest = dict(sorted(zip(signatures, best.tolist(), strict=True)))
        kept = (scores[order] >= least) & (best == [latest[each] for each in signatures])
        return self._bearings(best[kept][:_MOST], (scores[order[0]] - scores[order])[kept][:_MOST])

    def varied(self, most: int) -> list[Bearing]:
        """Those that last, each as unlike the ones before it as can be. Of two alike, the later."""
        lasting = self._worth - self._kinds[:, PASSING]
        rows = np.flatnonzero(lasting >= _LASTING)[::-1]
        vectors, covered = self._vectors[rows], np.zeros(len(rows), np.float32)
        chosen = []
        for _ in range(min(most, len(rows))):
            chosen.append(
                best := int(np.argmax(lasting[rows] * (1 - covered) - 2 * (covered >= 1)))
            )
            covered = np.maximum(covered, dots(vectors, vectors[best]).clip(0, 0.99))
            covered[best] = 1
        return self._bearings(rows[chosen])

    def updates(
        self, query: Query, passages: Sequence[tuple[int, Span] | None], leaders: int
    ) -> list[list[Bearing]]:
        """For each (seq, span), what the user said later on its matter.

        For the first `leaders`, less likeness will do.
        """
        found: list[list[Bearing]] = [[] for _ in passages]
        if not self._vectors.size:
            return found
        seqs, vectors = self._vectors_of(passages)
        unchanged = np.where(np.arange(len(seqs)) < leaders, _SAME_MATTER_LOOSELY, _SAME_MATTER)
        changed = self._kinds[:, CHANGE] > 0.4
        similar = query.encoder.rescale(dots(self._vectors, vectors))
        rows, places = np.nonzero(similar >= _SAME_MATTER_CHANGED)
        needed = np.where(changed[rows], _SAME_MATTER_CHANGED, unchanged[places])
        old, new = (self._index.records.at(s) for s in (seqs[places], self._rows["seq"][rows]))
        later = (similar[rows, places] >= needed) & (similar[rows, places] < 0.99)
        later &= (self._rows["seq"][rows] > seqs[places]) & (seqs[places] > 0)
        later &= (new["valid_from"] >= old["valid_from"]) & (new["author"] == old["author"])
        rows, places, needed = rows[later], places[later], needed[later]
        # In a history on one subject, everything is alike.
        apart = np.vecdot(*(unit(v - self._centre) for v in (self._vectors[rows], vectors[places])))
        same = apart >= needed - _CENTRING_LOSS
        for place, update in zip(places[same], self._bearings(rows[same]), strict=True):
            found[place] = [*found[place][-1:], update]
        return found

    def _vectors_of(self, passages: Sequence[tuple[int, Span] | None]) -> tuple[Rows, Floats]:
        """That of the first statement in each, or else of its passage. With neither, seq is 0."""
        seqs = np.zeros(len(passages), np.intp)
        vectors = np.zeros((len(passages), self._vectors.shape[1]), np.float32)
        for table in (self._index.statements, self._index.passages):
            rows = {
                place: row
                for place, passage in enumerate(passages)
                if passage and not seqs[place] and table.vectors.width
                if (row := table.within(passage[0], *passage[1])) is not None
            }
            if rows:
                seqs[list(rows)] = table["seq"][list(rows.values())]
                vectors[list(rows)] = table.vectors[list(rows.values())]
        return seqs, vectors

    def _direction(self, query: Query | None) -> Floats | None:
        """All that one person says is alike in being theirs. What is left is what each is about."""
        asked = query.encoded if query else None
        if not (
            query and asked and asked.legible >= 0.5 and len(asked.vector) == len(self._centre)
        ):
            return None
        direction = unit(asked.vector - self._centre)
        if not self._index.default_encoder:
            return direction
        expected = detector.shipped().expected(asked.vector)
        return unit(direction + _EXPECTED_WEIGHT * query.asking * expected)

    def _nearest(self, rows: Rows, query: Query | None) -> Rows:
        table = self._index.statements
        if (direction := self._direction(query)) is None:
            return rows[-_CONSIDERED:]
        # A choice such as "the second one" is near nothing by itself.
        choices = rows[table["traits"][rows] & LEANS > 0][-_SAMPLE:]
        most = _CONSIDERED if table.vectors.whole else _CONSIDERED // 2
        return np.union1d(rows[highest(table.vectors.cosines(direction)[rows], most)], choices)

    def _mean(self, rows: Rows, worth: NDArray[np.floating]) -> Floats:
        weights = (worth * (worth >= _LEAST_WORTH)).astype(np.float32)
        total = np.einsum("i,ij->j", weights, self._index.statements.vectors[rows])
        if not (self._index.default_encoder and len(total)):
            return np.asarray(total / (weights.sum() + 5))
        typical = _PRIOR_SIZE * detector.shipped().typical
        return np.asarray((total + typical) / (weights.sum() + _PRIOR_SIZE))

    def _around(self, rows: Rows) -> Rows:
        """The rows of each statement's own message, and of the two passages before that."""
        passages = self._index.passages
        own = passages.first_of(self._rows["seq"][rows])
        before = passages["previous"][own]
        return np.stack([own, before, passages["previous"][before]])

    def _bearings(self, rows: Rows, behind: NDArray[np.floating] | None = None) -> list[Bearing]:
        columns = [self._rows[name][rows] for name in ("seq", "start", "stop")]
        columns += [np.zeros(len(rows)) if behind is None else behind, self._tastes[rows] > 0.5]
        return [
            Bearing(seq, (start, stop), gap, is_taste)
            for seq, start, stop, gap, is_taste in zip(*(c.tolist() for c in columns), strict=True)
        ]


def _worth(index: SpaceIndex, rows: Rows, now: int) -> NDArray[np.floating]:
    """The chance that each says something, and still does."""
    said = index.statements.at(rows)
    age = np.abs(now - index.records["valid_from"][said["seq"]]) / DAY
    lapsed = said["kinds"][:, PASSING] * (1 - np.exp(-age / _PASSING_DAYS))
    chosen = np.where(said["traits"] & LEANS, _CHOICE_WORTH, 0)
    return np.asarray(chosen.clip(1 - said["kinds"][:, NOTHING] - lapsed))


def _along(vectors: Floats, centre: Floats, direction: Floats) -> Floats:
    """The cosine of each vector, less the centre, with the direction."""
    squares = np.vecdot(vectors, vectors) - 2 * dots(vectors, centre) + centre @ centre
    return np.asarray(
        (dots(vectors, direction) - centre @ direction) / np.sqrt(squares.clip(1e-12))
    )
