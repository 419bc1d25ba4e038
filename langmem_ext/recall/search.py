"""A search from end to end: filter, shortlist, rank, arrange and fetch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from langmem_ext import filters
from langmem_ext.errors import hosts_code
from langmem_ext.recall import arranging, ranker
from langmem_ext.recall.arranging import Candidate, Candidates
from langmem_ext.recall.encoder import Encoder, Floats
from langmem_ext.recall.index import DAY, IndexCache, SpaceIndex
from langmem_ext.recall.query import Query, Scope
from langmem_ext.recall.signals import Pool, Signals
from langmem_ext.records import KINDS, SOURCES, STATUSES, Entry, Hit
from langmem_ext.sentences import WITHHELD, Span, replaced
from langmem_ext.storage import entries, passages, withheld
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import Tx

_POOL = 50
_RERANKED = 30
_RERANKER_WEIGHT = 1.0
_EXACT_BONUS = 4.0
_ACTIVE, _SUPERSEDED, _DISPUTED, _QUARANTINED, _EXPIRED = range(len(STATUSES))


class Reranker(Protocol):
    """LangChain's `BaseCrossEncoder`."""

    def score(self, text_pairs: list[tuple[str, str]]) -> Sequence[float]: ...


@dataclass(frozen=True, kw_only=True)
class Found:
    """A hit, with the references that a trace keeps."""

    space_id: int
    entry: Entry
    span: tuple[int, int]
    score: float
    why: dict[str, float]
    merged: Sequence[int] = ()
    hidden: Sequence[Span] = ()
    """The parts of the passage that are withheld."""

    @property
    def text(self) -> str:
        return replaced(self.entry.text[slice(*self.span)], self.hidden, WITHHELD)

    def hit(self) -> Hit:
        return Hit(record=self.entry.public(), text=self.text, score=self.score, why=self.why)


class Searcher:
    def __init__(self, encoder: Encoder, reranker: Reranker | None = None) -> None:
        self.indexes = IndexCache(encoder.name)
        self._reranker = reranker

    def search(
        self,
        spaces: Sequence[Tx],
        query: Query,
        scope: Scope,
        k: int,
        explained: tuple[Tx, Entry] | None = None,
    ) -> list[Found]:
        """The best `k` hits in any of the spaces.

        A record to be `explained` is always scored, and then the whole ranking is returned.
        """
        most = None if explained else max(k, _RERANKED if self._reranker else 0)
        found = []
        for tx in spaces:
            also = [explained[1].seq] if explained and explained[0] is tx else []
            found += self._search(tx, query, scope, max(_POOL, k + k // 4), most, also)
        found.sort(key=lambda hit: -hit.score)
        if self._reranker and len(found) > 1:
            found[:_RERANKED] = rerank(self._reranker, query.text, found[:_RERANKED])
        return found if explained else found[:k]

    def _search(
        self, tx: Tx, query: Query, scope: Scope, size: int, most: int | None, also: Sequence[int]
    ) -> list[Found]:
        with self.indexes.use(tx) as index:
            if not len(index.passages):
                return []
            if not (allowed := visible(tx, index, scope)).any():
                return []
            signals = Signals(index, query, allowed)
            read_tokens = partial(index.tokens, tx)
            if len(index.graph):
                also = [*also, *sorted(set(index.graph.named_in(query.text)))[-arranging.LINKED :]]
            pool = signals.pool(size, also, read_tokens)
            if not len(pool.rows):
                return []
            model = ranker.load(tokens="tokens.late" in pool.features)
            parts, logits, candidates = _rank(index, pool, model, scope)
            if index.sources and (
                missing := arranging.linked(index, candidates) - candidates.keys()
            ):
                wider = signals.pool(size, [*also, *missing], read_tokens)
                pool, (parts, logits, candidates) = wider, _rank(index, wider, model, scope)
            best = arranging.arrange(
                index, candidates, query.encoder.rescale, present=scope.as_of is None
            )[:most]
            shown = index.passages[[c.row for c in best]]
            alone = shown["previous"] == shown["next"]
            spans = list(zip(shown["start"].tolist(), shown["stop"].tolist(), strict=True))
        on_topic = model.on_topic(pool, logits)
        places = [c.place for c in best]
        by_signal = model.by_signal(parts[places]) | {"exact": _EXACT_BONUS * pool.exact[places]}
        # A passage with no neighbours stands in for them, so that evidence is its own.
        by_signal["meaning"] += by_signal["thread"] * alone
        by_signal["thread"] *= ~alone
        columns = {signal: part.tolist() for signal, part in by_signal.items()}
        stored = {entry.seq: entry for entry in entries.by_seqs(tx, [c.seq for c in best])}
        found = [
            Found(
                space_id=tx.id,
                entry=stored[c.seq],
                span=span if span[0] != passages.CUE else (0, len(stored[c.seq].text)),
                score=on_topic * math.exp((c.logit - best[0].logit) / ranker.TEMPERATURE),
                why=_shares({signal: column[i] for signal, column in columns.items()} | c.lifts),
                merged=c.merged,
            )
            for i, (c, span) in enumerate(zip(best, spans, strict=True))
            if c.seq in stored  # Another thread may have taken the index past this snapshot.
        ]
        return [
            replace(hit, hidden=hidden)
            if (hidden := withheld.in_passage(tx, hit.entry, hit.span))
            else hit
            for hit in found
        ]


def visible(tx: Tx, index: SpaceIndex, scope: Scope) -> NDArray[np.bool_]:
    """Which passages the scope allows."""
    records = index.records
    status = records["status"]
    if scope.as_of is None:
        allowed = (status == _ACTIVE) | (status == _DISPUTED)
        allowed &= records["expires_at"] > micros(scope.now)
    else:
        moment = micros(scope.as_of)
        # An episode's `valid_to` marks what it says as outdated; it was still said.
        said = (records["kind"] == KINDS.index("episode")) & (status == _ACTIVE)
        allowed = (status != _QUARANTINED) & (records["valid_from"] <= moment)
        allowed &= (said | (records["valid_to"] > moment)) & (records["expires_at"] > moment)
    if scope.kinds is not None:
        allowed &= np.array([kind in scope.kinds for kind in KINDS])[records["kind"]]
    if scope.where:
        matching = np.full(len(allowed), filters.matches({}, scope.where))
        for seq, metadata in entries.metadata(tx):
            matching[seq] = filters.matches(metadata, scope.where)
        allowed &= matching
    allowed[list(scope.without.get(tx.id, ()))] = False
    return np.asarray(allowed[index.passages["seq"]])


def _rank(
    index: SpaceIndex, pool: Pool, model: ranker.Ranker, scope: Scope
) -> tuple[Floats, Floats, Candidates]:
    parts = model.parts(pool)
    seqs = index.passages["seq"][pool.rows]
    owners = index.records[seqs]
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
    with hosts_code():
        pairs = [(query, _with_speaker(hit)) for hit in found]
        opinions = np.array(list(reranker.score(pairs)), float)
    votes = _RERANKER_WEIGHT * (opinions - opinions.mean()) / (opinions.std() + 1e-9)
    combined = ranker.TEMPERATURE * np.log([hit.score + 1e-30 for hit in found]) + votes
    return [
        replace(found[i], score=slot.score, why=_shares(found[i].why | {"reranker": votes[i] / 4}))
        for slot, i in zip(found, np.argsort(-combined, kind="stable"), strict=True)
    ]


def _with_speaker(hit: Found) -> str:
    return f"{hit.entry.author}: {hit.text}" if hit.entry.author else hit.text
