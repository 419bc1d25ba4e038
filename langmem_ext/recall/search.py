"""A search from end to end: filter, shortlist, rank, arrange and fetch."""

import math
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.reader import traits
from langmem_ext.recall import screening
from langmem_ext.recall.index.cache import IndexCache
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.query import Query, Scope
from langmem_ext.recall.rank import fusion, ranker, relations
from langmem_ext.recall.rank.fusion import RERANKED, Reranker
from langmem_ext.recall.rank.relations import Candidate, Candidates
from langmem_ext.recall.rank.signals import Pool, Signals, speakers_named
from langmem_ext.records import KINDS, SOURCES, STATUSES, Entry, Hit
from langmem_ext.storage import entries, passages, withheld
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import filters, telemetry
from langmem_ext.support.arrays import Floats
from langmem_ext.text.english.names import without_names
from langmem_ext.text.sentences import WITHHELD, Span, replaced
from langmem_ext.text.terms import terms

_POOL = 50
FEW_SHARED = 6
"""Of more shared spaces than this, only the most promising are searched."""
_FEWEST_SHARED, _NEARLY_AS_PROMISING = 3, 0.15
_EXACT_BONUS = 4.0
_EPISODE = KINDS.index("episode")
_ACTIVE, _SUPERSEDED, _DISPUTED, _QUARANTINED, _EXPIRED = range(len(STATUSES))


@dataclass(frozen=True, kw_only=True)
class Found:
    """A hit, with the references that a trace keeps."""

    space_id: int
    entry: Entry
    span: tuple[int, int]
    score: float
    why: dict[str, float]
    merged: Sequence[int] = ()
    traits: int = 0
    """Those of the passage."""
    hidden: Sequence[Span] = ()
    """The parts of the passage that are withheld."""

    @property
    def text(self) -> str:
        return replaced(self.entry.text[slice(*self.span)], self.hidden, WITHHELD)

    def hit(self) -> Hit:
        record, topic = self.entry.public(), traits.topic(self.traits)
        return Hit(record=record, text=self.text, score=self.score, why=self.why, topic=topic)


class Searcher:
    def __init__(self, encoder: Encoder, fitted: ranker.Ranker, reranker: Reranker | None) -> None:
        self.ranker = fitted
        self.indexes = IndexCache(encoder.name)
        self.reranker = reranker

    def search(
        self,
        spaces: Sequence[StoredSpace],
        query: Query,
        scope: Scope,
        k: int,
        explained: tuple[int, int] | None = None,
    ) -> list[Found]:
        """The hits in any of the spaces, from which `best` takes `k`.

        A (space id, seq) to be `explained` is always scored, and the whole ranking is returned.
        """
        most = None if explained else max(k, RERANKED if self.reranker else 0)
        found: list[Found] = []
        with telemetry.span("recall") as span:
            if spaces:
                self.indexes.drop_erased(spaces[0].conn)
            for space in (
                spaces if explained else self._worth_searching(spaces, query, scope, k, found)
            ):
                also = [explained[1]] if explained and explained[0] == space.id else []
                found += self._search(space, query, scope, max(_POOL, k + k // 4), most, also)
            span.set_attributes({"spaces": len(spaces), "hits": len(found)})
        return sorted(found, key=lambda hit: -hit.score)

    def best(self, found: list[Found], query: Query, k: int | None) -> list[Found]:
        """A reranker may be slow, so no connection should be held meanwhile."""
        if self.reranker and len(found) > 1:
            found = rerank(self.reranker, query.text, found[:RERANKED]) + found[RERANKED:]
        return found[:k]

    def _worth_searching(
        self, spaces: Sequence[StoredSpace], query: Query, scope: Scope, k: int, found: Sized
    ) -> Iterator[StoredSpace]:
        """`found` are the hits so far, and it grows as each space is searched."""
        if len(shared := [space for space in spaces if space.shared]) <= FEW_SHARED:
            yield from spaces
            return
        yield from (space for space in spaces if not space.shared)
        bar = -math.inf
        ranked = screening.by_promise(self.indexes, shared, query, scope, visible)
        for place, (space, promise) in enumerate(ranked):
            bar = max(bar, promise - _NEARLY_AS_PROMISING)
            close = place < k and promise >= bar
            if scope.hurried:
                wanted = place < _FEWEST_SHARED or (close and place < FEW_SHARED)
            else:
                wanted = place < FEW_SHARED or close or len(found) < k
            if not wanted:
                return
            yield space

    def _search(
        self,
        space: StoredSpace,
        query: Query,
        scope: Scope,
        size: int,
        most: int | None,
        also: Sequence[int],
    ) -> list[Found]:
        with self.indexes.use(space) as index:
            if not index.may_hold(scope.kinds):
                return []
            allowed = visible(space, index, scope)
            if scope.firsthand:
                allowed[relations.secondhand(index, query)] = False
            if not allowed.any():
                return []
            if (matched := as_matched(index, query)) is None:
                return []
            signals = Signals(index, matched, allowed)
            if len(index.graph):
                also = [*also, *sorted(set(index.graph.named_in(query.text)))[-relations.LINKED :]]
            rows = signals.shortlist(size)
            if index.sources:
                also = [*also, *relations.linked(index, index.passages["seq"][rows].tolist())]
            if not len((pool := signals.pool(rows, also)).rows):
                return []
            model = self.ranker.model_for(pool)
            parts, logits, candidates = _rank(index, pool, model, scope)
            best = relations.arrange(
                index,
                candidates,
                query.encoder.rescale,
                now=None if scope.as_of else micros(scope.now),
            )[:most]
            shown = index.passages.at([c.row for c in best])
            bits = shown["traits"].tolist()
            alone = shown["previous"] == shown["next"]
            spans = list(zip(shown["start"].tolist(), shown["stop"].tolist(), strict=True))
            on_topic = model.on_topic(pool, logits)
            if rest := _beyond_names(query, signals.shared_with(pool.rows)):
                pool_of_rest = Signals(index, rest, allowed).pool(pool.rows)
                ranked = model.parts(pool_of_rest).sum(axis=1)
                on_topic = min(on_topic, model.on_topic(pool_of_rest, ranked))
        places = [c.place for c in best]
        by_signal = model.by_signal(parts[places]) | {"exact": _EXACT_BONUS * pool.exact[places]}
        # A passage with no neighbours stands in for them, so that evidence is its own.
        by_signal["meaning"] += by_signal["thread"] * alone
        by_signal["thread"] *= ~alone
        columns = {signal: part.tolist() for signal, part in by_signal.items()}
        stored = {entry.seq: entry for entry in entries.by_seqs(space, [c.seq for c in best])}
        found = [
            Found(
                space_id=space.id,
                entry=stored[c.seq],
                span=span if span[0] != passages.CUE else (0, len(stored[c.seq].text)),
                score=on_topic * math.exp((c.logit - best[0].logit) / ranker.TEMPERATURE),
                why=_shares({signal: column[i] for signal, column in columns.items()} | c.lifts),
                merged=c.merged,
                traits=bits[i],
            )
            for i, (c, span) in enumerate(zip(best, spans, strict=True))
            if c.seq in stored  # Another thread may have taken the index past this snapshot.
        ]
        return [
            replace(hit, hidden=hidden)
            if (hidden := withheld.in_passage(space, hit.entry, hit.span))
            else hit
            for hit in found
        ]


def visible(space: StoredSpace, index: SpaceIndex, scope: Scope) -> NDArray[np.bool_]:
    """Which passages the scope allows."""
    return np.asarray(
        allowed_records(space, index, scope).take(index.passages["seq"]) & index.passages["live"]
    )


def allowed_records(space: StoredSpace, index: SpaceIndex, scope: Scope) -> NDArray[np.bool_]:
    records = index.records
    status = records["status"]
    if scope.as_of is None:
        allowed = (status == _ACTIVE) | (status == _DISPUTED)
        allowed &= records["expires_at"] > micros(scope.now)
        allowed &= (records["valid_to"] > micros(scope.now)) | (records["kind"] == _EPISODE)
    else:
        moment = micros(scope.as_of)
        # An episode's `valid_to` marks what it says as outdated; it was still said.
        said = (records["kind"] == _EPISODE) & (status == _ACTIVE)
        allowed = (status != _QUARANTINED) & (records["valid_from"] <= moment)
        allowed &= (said | (records["valid_to"] > moment)) & (records["expires_at"] > moment)
    if scope.kinds is not None:
        allowed &= np.array([kind in scope.kinds for kind in KINDS])[records["kind"]]
    if scope.where:
        matching = np.full(len(allowed), filters.matches({}, scope.where))
        for seq, metadata in entries.metadata(space):
            matching[seq] = filters.matches(metadata, scope.where)
        allowed &= matching
    allowed[list(scope.without.get(space.id, ()))] = False
    return np.asarray(allowed)


def as_matched(index: SpaceIndex, query: Query) -> Query | None:
    """The query with the vectors to search this index by. None until `parse_shortened` has run.

    A speaker's name says whose words to search. In a vector, it would match every greeting.
    """
    if index.foreign or not query.encoded:
        return replace(query, encoded=None)
    if (rest := without_names(query.text, speakers_named(index, query)[1])) == query.text:
        return query
    parsed = query.shortened.setdefault(rest, None)  # Encoding would hold up the transaction.
    return parsed and replace(query, encoded=parsed.encoded)


def _beyond_names(query: Query, shared: set[str]) -> Query | None:
    """The rest of a question that shares only names with the space. A name is not a topic."""
    if not query.encoded or not shared or query.personal > 0.5:
        return None
    rest = without_names(query.text, shared)
    if not (left := set(terms(rest))) or left & shared:
        return None
    parsed = query.shortened.setdefault(rest, None)
    return parsed if parsed and parsed.encoded else None


def _rank(
    index: SpaceIndex, pool: Pool, model: ranker.LinearModel, scope: Scope
) -> tuple[Floats, Floats, Candidates]:
    parts = model.parts(pool)
    seqs = index.passages["seq"][pool.rows]
    owners = index.records.at(seqs)
    age = np.abs(micros(scope.as_of or scope.now) - owners["valid_from"]) / DAY
    # These settle near ties. A good match leads a poor one by five logits or more.
    priors = {
        "recency": 0.2 / (1 + age / 30),
        "confidence": 0.5 * (owners["confidence"] - 1)
        - 0.5 * (owners["source"] == SOURCES.index("tool")),
        "feedback": 1.5 * np.tanh(owners["feedback"] / 3),
    }
    logits = parts.sum(axis=1) + _EXACT_BONUS * pool.exact + sum(priors.values())
    logits -= ranker.unrelatedness(pool)
    columns = [
        column.tolist()
        for column in (seqs, pool.rows, logits, priors["recency"], priors["feedback"])
    ]
    candidates: Candidates = {}
    for place, (seq, row, logit, recency, feedback) in enumerate(zip(*columns, strict=True)):
        if seq not in candidates or logit > candidates[seq].logit:
            lifts = {"recency": recency, "feedback": feedback}
            candidates[seq] = Candidate(seq, row, place, logit, lifts)
    return parts, logits, candidates


def _shares(parts: dict[str, float]) -> dict[str, float]:
    helped = sorted(((part, signal) for signal, part in parts.items() if part > 0), reverse=True)
    total = sum(part for part, _ in helped)
    return {signal: part / total for part, signal in helped}


def rerank(reranker: Reranker, query: str, found: Sequence[Found]) -> list[Found]:
    """Reorder by both opinions. The scores stay as a set, so that they keep their meaning."""
    texts = [f"{hit.entry.author}: {hit.text}" if hit.entry.author else hit.text for hit in found]
    votes = fusion.votes(reranker, query, texts).tolist()
    combined = ranker.TEMPERATURE * np.log([hit.score + 1e-30 for hit in found]) + votes
    return [
        replace(found[i], score=slot.score, why=_shares(found[i].why | {"reranker": votes[i] / 4}))
        for slot, i in zip(found, np.argsort(-combined, kind="stable"), strict=True)
    ]
