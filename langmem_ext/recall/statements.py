"""Ranking what a user has said, sentence by sentence, by whether it bears on a message."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langmem_ext.recall.index.columns import Rows, highest
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.query import Query
from langmem_ext.records import KINDS
from langmem_ext.support.arrays import Floats, dots, unit
from langmem_ext.text.sentences import Span

_WORTH_WEIGHT, _TOPIC_WEIGHT, _WISH_WEIGHT = 0.015, 0.04, 0.02
_LEAST_WORTH, _CHOICE_WORTH = 0.04, 0.8
_WINDOW, _LEAST_SCORE, _LEAST_OF_MANY, _ENOUGH = 0.31, 0.2, 0.02, 8
_PASSING_DAYS = 10
_LASTING = 0.3
_MOST, _CONSIDERED = 90, 2_500
_PRIOR_SIZE = 2
"""A user's own mean vector is trusted as they pass this many statements."""
_SAME_MATTER, _SAME_MATTER_LOOSELY, _SAME_MATTER_CHANGED = 0.8, 0.55, 0.4


@dataclass(frozen=True)
class Bearing:
    seq: int
    span: Span
    behind: float
    """How far it trails the best statement, on the scale of a cosine."""
    is_taste: bool
    """Whether it says how the user wants things, be it a liking or a rule."""


class Statements:
    """The statements in one space's messages, as of one moment. `allowed` says which may be shown.

    Of very many, it takes those that are nearest to what the query needs, or with none the latest.
    """

    def __init__(
        self, index: SpaceIndex, allowed: NDArray[np.bool_], now: int, query: Query | None
    ) -> None:
        self._index, table = index, index.statements
        messages = allowed & (index.records["kind"] == KINDS.index("episode"))
        rows = np.flatnonzero(messages.take(table["seq"]) & table["live"])
        if len(rows) > _CONSIDERED and query and query.aim:
            most = _CONSIDERED if table.vectors.whole else _CONSIDERED // 2
            rows = rows[highest(table.vectors.cosines(query.aim.need)[rows], most)]
        rows = rows[np.argsort(table["id"][rows], kind="stable")][-_CONSIDERED:]
        worth = _worth(index, rows, now)
        rows, self._worth = rows[worth >= _LEAST_WORTH], worth[worth >= _LEAST_WORTH]
        self._rows, self._vectors = table.at(rows), table.vectors[rows]
        self._wishes = np.maximum(self._rows["wish"], self._rows["choice"]).astype(np.float32)

    def ranked(self, query: Query) -> list[Bearing]:
        if query.aim is None or not self._vectors.size:
            return []
        vectors, floor = self._vectors, _LEAST_SCORE
        if len(vectors) >= _ENOUGH:  # What all of one person's statements share says nothing.
            usual = unit(vectors.mean(axis=0))
            vectors, floor = unit(vectors - np.outer(dots(vectors, usual), usual)), _LEAST_OF_MANY
        scores = (
            dots(vectors, query.aim.need)
            + _TOPIC_WEIGHT * query.aim.topics[self._rows["topic"]]
            + _WORTH_WEIGHT * np.log(self._worth)
            + _WISH_WEIGHT * query.asking * self._wishes
        )
        order = np.argsort(-scores, kind="stable")[: 2 * _MOST]
        signatures = self._rows["signature"][order].tolist()
        # A remark may call for anything in a life. A request calls for what is near it.
        least = max(scores[order[0]] - _WINDOW, floor - (1 - query.asking))
        # Of the same words said again, the latest stand for all.
        latest = dict(sorted(zip(signatures, order.tolist(), strict=True)))
        kept = order[(scores[order] >= least) & (order == [latest[s] for s in signatures])][:_MOST]
        return self._bearings(kept, scores[order[0]] - scores[kept])

    def varied(self, most: int) -> list[Bearing]:
        """Those that last, each as unlike the ones before it as can be. Of two alike, the later."""
        lasting = self._worth - self._rows["passing"]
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
        self, passages: Sequence[tuple[int, Span] | None], leaders: int
    ) -> list[list[Bearing]]:
        """For each (seq, span), what the user said later on its matter.

        For the first `leaders`, less likeness will do on the same topic.
        """
        found: list[list[Bearing]] = [[] for _ in passages]
        if not self._vectors.size:
            return found
        seqs, topics, vectors = self._vectors_of(passages)
        # All that one person says is alike in being theirs. What is left is what each is about.
        centre = self._vectors.sum(axis=0) / (len(self._vectors) + _PRIOR_SIZE)
        similar = dots(unit(self._vectors - centre), unit(vectors - centre))
        rows, places = np.nonzero(similar >= _SAME_MATTER_CHANGED)
        on_topic = (self._rows["topic"][rows] == topics[places]) & (places < leaders)
        unchanged = np.where(on_topic, _SAME_MATTER_LOOSELY, _SAME_MATTER)
        needed = np.where(self._rows["change"][rows] > 0.4, _SAME_MATTER_CHANGED, unchanged)
        old, new = (self._index.records.at(s) for s in (seqs[places], self._rows["seq"][rows]))
        same = (similar[rows, places] >= needed) & (similar[rows, places] < 0.99)
        same &= (self._rows["seq"][rows] > seqs[places]) & (seqs[places] > 0)
        same &= (new["valid_from"] >= old["valid_from"]) & (new["author"] == old["author"])
        for place, update in zip(places[same], self._bearings(rows[same]), strict=True):
            found[place] = [*found[place][-1:], update]
        return found

    def _vectors_of(self, passages: Sequence[tuple[int, Span] | None]) -> tuple[Rows, Rows, Floats]:
        """The seq, topic and vector of the first statement in each. With none, the seq is 0."""
        table, (seqs, topics) = self._index.statements, np.zeros((2, len(passages)), np.intp)
        vectors = np.zeros((len(passages), self._vectors.shape[1]), np.float32)
        rows = {
            place: row
            for place, passage in enumerate(passages)
            if passage and (row := table.within(passage[0], *passage[1])) is not None
        }
        if rows:
            seqs[list(rows)] = table["seq"][list(rows.values())]
            topics[list(rows)] = table["topic"][list(rows.values())]
            vectors[list(rows)] = table.vectors[list(rows.values())]
        return seqs, topics, vectors

    def _bearings(self, rows: Rows, behind: NDArray[np.floating] | None = None) -> list[Bearing]:
        columns = [self._rows[name][rows] for name in ("seq", "start", "stop")]
        columns += [np.zeros(len(rows)) if behind is None else behind, self._wishes[rows] > 0.5]
        return [
            Bearing(seq, (start, stop), gap, is_taste)
            for seq, start, stop, gap, is_taste in zip(*(c.tolist() for c in columns), strict=True)
        ]


def _worth(index: SpaceIndex, rows: Rows, now: int) -> NDArray[np.floating]:
    """The chance that each is the user's own word, tells something, and still does."""
    said = index.statements.at(rows)
    age = np.abs(now - index.records["valid_from"][said["seq"]]) / DAY
    lapsed = said["passing"] * (1 - np.exp(-age / _PASSING_DAYS))
    return np.asarray(np.maximum(said["telling"] - lapsed, _CHOICE_WORTH * said["choice"]))
