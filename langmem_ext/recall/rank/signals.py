"""The evidence for each candidate passage: cheap signals for all, costly ones for the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import EncodedQuery
from langmem_ext.reader import traits
from langmem_ext.reader.labels import TOPICS
from langmem_ext.recall.index.columns import Rows, highest
from langmem_ext.recall.index.postings import idf, saturate
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.query import Query
from langmem_ext.recall.rank import interaction
from langmem_ext.records import KINDS, SOURCES
from langmem_ext.support.arrays import Floats, dots
from langmem_ext.text.terms import hashes, terms

Features = dict[str, NDArray[Any]]
"""A column for each feature, named "signal.detail", and a row for each candidate."""

_USER, _AGENT = SOURCES.index("user"), SOURCES.index("agent")
_TRAITS = {
    "asks": traits.ASKS,
    "ends_asking": traits.ENDS_ASKING,
    "number": traits.HAS_NUMBER,
    "name": traits.HAS_NAME,
    "tells": traits.TELLS,
    "changes": traits.CHANGES,
}
_COPIES = 2
_PASSAGES_PER_RECORD = 3
_CHECKED, _CHECKED_WITH_NEIGHBOURS = 1_200, 200
"""Where similarities are estimates, so many of the best are worked out exactly."""


@dataclass(frozen=True)
class Pool:
    rows: Rows
    features: Features
    exact: Floats
    """The share of the query's identifiers that each candidate has."""
    among_people: NDArray[np.bool_]
    """Whether each is from a chat between named people, rather than one with an agent."""
    searched: int
    personal: float = 0
    """The chance that the query asks about the user's own life, or an earlier conversation."""


class Signals:
    """One query against one space. Passages that are not `visible` lend nothing to the others."""

    def __init__(self, index: SpaceIndex, query: Query, visible: NDArray[np.bool_]) -> None:
        self._index, self._query, self._visible = index, query, visible
        self._passages = index.passages
        self._named, names = speakers_named(index, query)
        self._terms = [term for term in query.terms if term not in names] or query.terms
        self._match_keywords()
        self._match_meaning()
        if query.encoded is None:
            self._visible = visible & (self._coverage > 0)

    def pool(self, rows: Rows, also: Sequence[int] = ()) -> Pool:
        """The features of these passages, and of those of the records `also`."""
        if also:
            extra = self._passages.of(also)
            rows = np.concatenate([rows, np.setdiff1d(extra[self._visible[extra]], rows)])
        if not len(rows):
            return Pool(rows, {}, self._exact[rows], self._visible[rows], 0)
        self._make_exact(self._around(self._around(rows)))
        features = self._cheap_features(rows)
        if self._query.encoded is not None and self._query.encoded.words:
            features |= self._token_features(rows, self._query.encoded)
        authors = self._index.records["author"][self._passages["seq"][rows]]
        return Pool(
            rows,
            features,
            self._exact[rows],
            among_people=(authors > 0) & (len(self._index.authors) > 2),
            searched=int(np.count_nonzero(self._visible)),
            personal=self._query.asks_back,
        )

    def shared_with(self, rows: Rows) -> set[str]:
        """The query's terms that any of these passages has."""
        found = zip(self._terms, self._terms_in(rows), strict=True)
        return {term for term, having in found if having.any()}

    def _match_keywords(self) -> None:
        index, count = self._index, len(self._passages)
        self._found = index.postings.lookup(hashes(self._terms))
        self._idf = idf(
            np.array([len(rows) for rows, _ in self._found], np.float32), index.postings.rows
        )
        self._shares = self._idf / max(float(self._idf.sum()), 1e-6)
        self._bm25, self._coverage, self._exact = np.zeros((3, count), np.float32)
        self._session_bm25 = np.zeros(len(index.sessions), np.float32)
        lengths, sessions = self._passages["length"], self._passages["session"]
        sizes, in_use = index.sessions["length"], int(np.count_nonzero(index.sessions["rows"]))
        mean_size = max(float(sizes.sum()) / max(in_use, 1), 1.0)
        for term, share, (rows, counts) in zip(self._terms, self._shares, self._found, strict=True):
            rows, counts = rows[self._visible[rows]], counts[self._visible[rows]]
            if not len(rows):
                continue
            self._bm25[rows] += share * saturate(counts, lengths[rows] / index.postings.mean_length)
            self._coverage[rows] += share
            if term in self._query.identifiers:
                self._exact[rows] += 1 / len(self._query.identifiers)
            in_session = np.bincount(sessions[rows], counts).astype(np.float32)
            having = np.flatnonzero(in_session)
            rarity = idf(np.array([len(having)], np.float32), in_use)
            saturated = saturate(in_session[having], sizes[having] / mean_size)
            self._session_bm25[having] += rarity * saturated
        self._session_bm25 /= max(float(self._session_bm25.max()), 1e-6)
        self._top_bm25 = float(self._bm25.max())

    def _match_meaning(self) -> None:
        encoded, vectors = self._query.encoded, self._index.vectors
        self._asked = encoded if encoded and vectors.width == len(encoded.vector) else None
        cosines = vectors.cosines(self._asked.vector) if self._asked else None
        self._dense = self._similarity(slice(None), cosines)

    def _similarity(self, rows: Rows | slice, cosines: Floats | None) -> Floats:
        """Where there is no vector to trust, shared keywords stand in for it."""
        encoded = self._passages["encoded"][rows]
        if cosines is None or self._asked is None:
            return np.asarray(0.7 * np.sqrt(self._coverage[rows]) * self._visible[rows])
        dense = self._query.encoder.rescale(cosines)
        if not encoded.all():
            dense = np.where(encoded, dense, 0.7 * np.sqrt(self._coverage[rows]))
        return np.asarray(dense * self._visible[rows])

    def _make_exact(self, rows: Rows) -> None:
        if self._asked and not self._index.vectors.whole:
            cosines = dots(self._index.vectors[rows], self._asked.vector)
            self._dense[rows] = self._similarity(rows, cosines)

    def _around(self, rows: Rows) -> Rows:
        return np.concatenate(
            [rows, self._passages["previous"][rows], self._passages["next"][rows]]
        )

    def shortlist(self, size: int) -> Rows:
        """The best passages by the cheap signals, best first."""
        passages, every = self._passages, self._visible
        score = self._scores(slice(None))
        if self._asked and not self._index.vectors.whole:
            self._make_exact(rows := highest(score, _CHECKED + 4 * size))
            rows = rows[highest(self._scores(rows), _CHECKED_WITH_NEIGHBOURS + size)]
            self._make_exact(self._around(rows))
            score.fill(-np.inf)
            score[rows] = self._scores(rows)
            every = score > -np.inf
        wide = 4 * size
        while True:
            rows = highest(score, wide)
            rows = rows[every[rows]]
            rows = rows[np.lexsort((-passages["id"][rows], -score[rows]))]
            # Neither copies of one text nor one long message may fill the list.
            spare = _beyond(passages["signature"][rows], _COPIES)
            spare |= _beyond(passages["seq"][rows], _PASSAGES_PER_RECORD)
            if len(rows) < wide or np.count_nonzero(~spare) >= size:
                return rows[np.argsort(spare, kind="stable")][:size]
            wide *= 8

    def _scores(self, rows: Rows | slice) -> Floats:
        passages, records = self._passages, self._index.records
        own = self._bm25 * np.float32(0.45 / max(self._top_bm25, 0.2))
        own += self._dense
        score = own[rows] + self._exact[rows]
        score += 0.4 * own.take(passages["previous"][rows])
        score += 0.2 * own.take(passages["next"][rows])
        score += (0.3 * self._session_bm25).take(passages["session"][rows])
        seqs = passages["seq"][rows]
        if self._named:
            score += np.float32(0.35) * np.isin(records["author"].take(seqs), self._named)
        if self._query.about_reply < 0.5:
            score += np.float32(0.3) * (records["source"].take(seqs) <= _USER)
        if self._query.periods:
            score += 0.5 * self._nearness(records["valid_from"].take(seqs))
        return np.where(self._visible[rows], score, np.float32(-np.inf))

    def _nearness(self, times: NDArray[np.int64]) -> Floats:
        """1 inside a period the query names. Events are told afterwards more than beforehand."""
        nearness = np.zeros(len(times), np.float32)
        for first, last in self._query.periods:
            days = np.maximum(np.maximum(3 * (first - times), times - last), 0) / DAY
            nearness = np.maximum(nearness, 1 / (1 + np.square(days / 6, dtype=np.float32)))
        return nearness

    def _terms_in(self, rows: Rows) -> NDArray[np.bool_]:
        """For each of the query's terms, which of `rows` have it."""
        has = np.zeros((len(self._found), *rows.shape), bool)
        for term, (having, _) in enumerate(self._found):
            if len(having):
                has[term] = having[np.minimum(having.searchsorted(rows), len(having) - 1)] == rows
        return has & self._visible[rows]

    def _cheap_features(self, rows: Rows) -> Features:
        index, query = self._index, self._query
        here = self._passages.at(rows)
        owners = index.records.at(here["seq"])
        before, after = here["previous"], here["next"]
        dense, bm25 = self._dense, self._bm25
        top_dense, top_bm25 = dense[rows].max(), max(self._top_bm25, 1e-6)
        has = {name: here["traits"] & bit > 0 for name, bit in _TRAITS.items()}
        asked_before = self._passages["traits"][before] & traits.ASKS > 0
        session_dense = np.zeros(len(index.sessions), np.float32)
        np.maximum.at(session_dense, here["session"], dense[rows])
        is_named = np.isin(owners["author"], self._named)
        by_agent = owners["source"] >= _AGENT
        nearness = self._nearness(owners["valid_from"])
        vectors = index.vectors[rows]
        leaders = vectors[:3] @ vectors.T
        np.fill_diagonal(leaders, 0)
        two_before, two_after = self._passages["previous"][before], self._passages["next"][after]
        three_before = self._passages["previous"][two_before]
        nearby = self._terms_in(
            np.stack([rows, before, after, two_after, two_before, three_before])
        )
        fresh = self._shares @ (
            nearby[:, 0] & ~(nearby[:, [1, 4, 5]].any(axis=1) & (before != rows))
        )
        needed = np.append(0, query.aim.topics if query.aim else np.zeros(len(TOPICS)))
        stretch = self._shares @ nearby.any(axis=1)
        return {
            "meaning.dense": dense[rows],
            "meaning.gap": dense[rows] - top_dense,
            "meaning.like_leaders": self._query.encoder.rescale(leaders.max(axis=0)),
            "keywords.bm25": bm25[rows],
            "keywords.relative": bm25[rows] / top_bm25,
            "keywords.coverage": self._coverage[rows],
            "thread.dense_before": dense[before] - top_dense,
            "thread.dense_after": dense[after] - top_dense,
            "thread.bm25_before": bm25[before] / top_bm25,
            "thread.bm25_after": bm25[after] / top_bm25,
            "thread.bm25_two_before": bm25[two_before] / top_bm25,
            "thread.dense_two_before": dense[two_before] - top_dense,
            "thread.dense_two_after": dense[two_after] - top_dense,
            "thread.like_before": self._query.encoder.rescale(
                np.einsum("ij,ij->i", vectors, index.vectors[before])
            )
            * (before != rows),
            "meaning.typical": self._query.encoder.rescale(vectors @ vectors.mean(axis=0)),
            "speaker.answers_named": np.isin(
                index.records["author"][self._passages["seq"][before]], self._named
            )
            & ~is_named,
            "thread.stretch": stretch - stretch.max(),
            "keywords.first_mention": fresh,
            "thread.answers": (asked_before & (before != rows)) * dense[before],
            "thread.session_bm25": self._session_bm25[here["session"]],
            "thread.session_dense": session_dense[here["session"]] - top_dense,
            "speaker.named": is_named,
            "speaker.other": ~is_named & (owners["author"] > 0) & bool(self._named),
            "speaker.agent": by_agent,
            "speaker.agent_asked": by_agent * query.about_reply,
            "speaker.user_asked": ~by_agent * (query.asks_back - query.about_reply),
            "time.near": nearness,
            "time.far": (1 - nearness) * bool(self._query.periods),
            "meaning.topic": needed[traits.topic_number(here["traits"])],
            **{f"form.{name}": column for name, column in has.items()},
            "form.length": np.log1p(here["length"]),
            "form.continues": here["start"] > 0,
            "form.turn": np.log1p(np.minimum(here["turn"], 30)),
            "form.opens": here["turn"] == 0,
            "form.memory": owners["kind"] != KINDS.index("episode"),
        }

    def _token_features(self, rows: Rows, encoded: EncodedQuery) -> Features:
        tokens = encoded.tokens
        around = np.stack([rows, self._passages["previous"][rows], self._passages["next"][rows]])
        wanted, places = np.unique(around, return_inverse=True)
        ids = self._passages["id"][wanted].tolist()
        stored = self._index.tokens(ids)
        present = np.array([bool(stored.get(i)) for i in ids]) & self._visible[wanted]
        matches = np.repeat(0.2 + 0.9 * self._dense[wanted, None], len(tokens), axis=1)
        if present.any():
            blobs = [stored[i] or b"" for i, there in zip(ids, present, strict=True) if there]
            matches[present] = interaction.best_matches(tokens, blobs)
        weights = interaction.token_weights(
            encoded, dict(zip(self._terms, self._idf.tolist(), strict=True))
        )
        own, before, after = matches[places.reshape(3, -1)]
        late = own @ weights
        window = np.maximum(own, np.maximum(before, after)) @ weights
        # A token that only a few candidates match says more about them than one that all do.
        rare = np.maximum(own - own.mean(axis=0), 0) ** 2 @ weights
        _, sessions = np.unique(self._passages["session"][rows], return_inverse=True)
        in_session = np.zeros((sessions.max() + 1, len(tokens)), np.float32)
        np.maximum.at(in_session, sessions, own)
        session = (in_session @ weights)[sessions]
        return {
            "tokens.rank": np.log1p((late[:, None] < late).sum(axis=1)),
            "thread.late_session": session - session.max(),
            "tokens.late": late,
            "tokens.gap": late - late.max(),
            "tokens.strong": np.maximum(own - 0.5, 0) @ weights,
            "tokens.rare": rare,
            "tokens.plain": own.mean(axis=1) - own.mean(axis=1).max(),
            "thread.late_window": window - window.max(),
            "thread.late_with_before": np.maximum(own, before) @ weights - late.max(),
            "thread.late_before": before @ weights - late.max(),
            "thread.late_after": after @ weights - late.max(),
        }


def speakers_named(index: SpaceIndex, query: Query) -> tuple[list[int], set[str]]:
    """The speakers that a query names, and the terms of their names."""
    asked, named, names = set(query.terms), [], set()
    for author, number in index.authors.items():
        if author and (parts := terms(author)) and parts[0] in asked:
            named.append(number)
            names.update(parts)
    return named, names


def _beyond(values: NDArray[Any], allowed: int) -> NDArray[np.bool_]:
    """Which values have already occurred `allowed` times."""
    order = np.argsort(values, kind="stable")
    beyond = np.zeros(len(values), bool)
    beyond[order[allowed:]] = values[order[allowed:]] == values[order[:-allowed]]
    return beyond
