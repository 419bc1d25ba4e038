"""How well every passage of a space matches a query, by the signals that are cheap."""

import numpy as np
from numpy.typing import NDArray

from langmem_ext.recall.index.columns import Rows, beyond, highest
from langmem_ext.recall.index.postings import idf, saturate
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.query import Query
from langmem_ext.recall.visibility import USER, Mask
from langmem_ext.support.arrays import Floats, dots
from langmem_ext.text.terms import hashes, terms

COPIES = 2
_PASSAGES_PER_RECORD = 3
_CHECKED, _CHECKED_WITH_NEIGHBOURS = 1_200, 200
"""Where similarities are estimates, so many of the best are worked out exactly."""


class Matches:
    """One query against one space. Passages that are not `visible` lend nothing to the others.

    `dense`, `bm25`, `coverage` and `exact` have a value for each passage.
    """

    def __init__(self, index: SpaceIndex, query: Query, visible: Mask) -> None:
        self.index, self.query, self.visible = index, query, visible
        self._passages = index.passages
        self.named, names = speakers_named(index, query)
        self.terms = [term for term in query.terms if term not in names] or query.terms
        self._match_keywords()
        self._match_meaning()

    def own(self, rows: Rows | slice) -> Floats:
        """By meaning and by keyword together, with no regard to what is around them."""
        return np.asarray(
            self.dense[rows] + self.bm25[rows] * np.float32(0.45 / max(self.top_bm25, 0.2))
        )

    def _match_keywords(self) -> None:
        index, count = self.index, len(self._passages)
        self._found = index.postings.lookup(hashes(self.terms))
        self.idf = idf(
            np.array([len(rows) for rows, _ in self._found], np.float32), index.postings.rows
        )
        self.shares = self.idf / max(float(self.idf.sum()), 1e-6)
        self.bm25, self.coverage, self.exact = np.zeros((3, count), np.float32)
        self.session_bm25 = np.zeros(len(index.sessions), np.float32)
        lengths, sessions = self._passages["length"], self._passages["session"]
        sizes, in_use = index.sessions["length"], int(np.count_nonzero(index.sessions["rows"]))
        mean_size = max(float(sizes.sum()) / max(in_use, 1), 1.0)
        for term, share, (rows, counts) in zip(self.terms, self.shares, self._found, strict=True):
            rows, counts = rows[self.visible[rows]], counts[self.visible[rows]]
            if not len(rows):
                continue
            self.bm25[rows] += share * saturate(counts, lengths[rows] / index.postings.mean_length)
            self.coverage[rows] += share
            if term in self.query.identifiers:
                self.exact[rows] += 1 / len(self.query.identifiers)
            in_session = np.bincount(sessions[rows], counts).astype(np.float32)
            having = np.flatnonzero(in_session)
            rarity = idf(np.array([len(having)], np.float32), in_use)
            saturated = saturate(in_session[having], sizes[having] / mean_size)
            self.session_bm25[having] += rarity * saturated
        self.session_bm25 /= max(float(self.session_bm25.max()), 1e-6)
        self.top_bm25 = float(self.bm25.max())

    def _match_meaning(self) -> None:
        encoded, vectors = self.query.encoded, self.index.vectors
        self._asked = encoded if encoded and vectors.width == len(encoded.vector) else None
        cosines = vectors.cosines(self._asked.vector) if self._asked else None
        self.dense = self._similarity(slice(None), cosines)

    def _similarity(self, rows: Rows | slice, cosines: Floats | None) -> Floats:
        """Where there is no vector to trust, shared keywords stand in for it."""
        encoded = self._passages["encoded"][rows]
        if cosines is None or self._asked is None:
            return np.asarray(0.7 * np.sqrt(self.coverage[rows]) * self.visible[rows])
        dense = self.query.encoder.rescale(cosines)
        if not encoded.all():
            dense = np.where(encoded, dense, 0.7 * np.sqrt(self.coverage[rows]))
        return np.asarray(dense * self.visible[rows])

    def make_exact(self, rows: Rows) -> None:
        if self._asked and not self.index.vectors.whole:
            cosines = dots(self.index.vectors[rows], self._asked.vector)
            self.dense[rows] = self._similarity(rows, cosines)

    def around(self, rows: Rows) -> Rows:
        return np.concatenate(
            [rows, self._passages["previous"][rows], self._passages["next"][rows]]
        )

    def shortlist(self, size: int, among: Mask | None = None) -> Rows:
        """The best passages, best first. With no vector to go by, each must share a keyword."""
        passages, every = self._passages, self.visible if among is None else self.visible & among
        if self.query.encoded is None:
            every = every & (self.coverage > 0)
        score = np.where(every, self._scores(slice(None)), np.float32(-np.inf))
        if self._asked and not self.index.vectors.whole:
            rows = highest(score, _CHECKED + 4 * size)
            self.make_exact(rows := rows[every[rows]])
            rows = rows[highest(self._scores(rows), _CHECKED_WITH_NEIGHBOURS + size)]
            self.make_exact(self.around(rows))
            score.fill(-np.inf)
            score[rows] = self._scores(rows)
            every = score > -np.inf
        wide = 4 * size
        while True:
            rows = highest(score, wide)
            rows = rows[every[rows]]
            rows = rows[np.lexsort((-passages["id"][rows], -score[rows]))]
            # Neither copies of one text nor one long message may fill the list.
            spare = beyond(passages["signature"][rows], COPIES)
            spare |= beyond(passages["seq"][rows], _PASSAGES_PER_RECORD)
            if len(rows) < wide or np.count_nonzero(~spare) >= size:
                return rows[np.argsort(spare, kind="stable")][:size]
            wide *= 8

    def _scores(self, rows: Rows | slice) -> Floats:
        passages, records = self._passages, self.index.records
        own = self.own(slice(None))
        score = own[rows] + self.exact[rows]
        score += 0.4 * own.take(passages["previous"][rows])
        score += 0.2 * own.take(passages["next"][rows])
        score += (0.3 * self.session_bm25).take(passages["session"][rows])
        seqs = passages["seq"][rows]
        if self.named:
            score += np.float32(0.35) * np.isin(records["author"].take(seqs), self.named)
        if self.query.chance_of("reply") < 0.5:
            score += np.float32(0.3) * (records["source"].take(seqs) <= USER)
        if self.query.periods:
            score += 0.5 * self.nearness(records["valid_from"].take(seqs))
        return np.where(self.visible[rows], score, np.float32(-np.inf))

    def nearness(self, times: NDArray[np.int64]) -> Floats:
        """1 inside a period the query names. Events are told afterwards more than beforehand."""
        nearness = np.zeros(len(times), np.float32)
        for first, last in self.query.periods:
            days = np.maximum(np.maximum(3 * (first - times), times - last), 0) / DAY
            nearness = np.maximum(nearness, 1 / (1 + np.square(days / 6, dtype=np.float32)))
        return nearness

    def in_period(self, times: NDArray[np.int64], days_after: int = 0) -> Mask:
        inside = np.zeros(len(times), bool)
        for first, last in self.query.periods:
            inside |= (first <= times) & (times < last + days_after * DAY)
        return inside

    def terms_in(self, rows: Rows) -> NDArray[np.bool_]:
        """For each of the query's terms, which of `rows` have it."""
        has = np.zeros((len(self._found), *rows.shape), bool)
        for term, (having, _) in enumerate(self._found):
            if len(having):
                has[term] = having[np.minimum(having.searchsorted(rows), len(having) - 1)] == rows
        return has & self.visible[rows]


def speakers_named(index: SpaceIndex, query: Query) -> tuple[list[int], set[str]]:
    """The speakers that a query names, and the terms of their names."""
    asked, named, names = set(query.terms), [], set()
    for author, number in index.authors.items():
        if author and (parts := terms(author)) and parts[0] in asked:
            named.append(number)
            names.update(parts)
    return named, names
