"""A search from end to end: gather, score, follow links, and read the best lines."""

import math
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.reader import traits
from langmem_ext.recall import circumstances, evidence, guidance, reranking, screening, visibility
from langmem_ext.recall.call_judge import Action
from langmem_ext.recall.evidence import Features
from langmem_ext.recall.following import Followed
from langmem_ext.recall.gathering import Pool, gather
from langmem_ext.recall.guidance import Guidance
from langmem_ext.recall.index.cache import IndexCache
from langmem_ext.recall.index.columns import Rows, beyond
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.lines import Found, Lines
from langmem_ext.recall.matching import Matches, speakers_named
from langmem_ext.recall.query import Query, Scope
from langmem_ext.recall.reranking import RERANKED, Reranker
from langmem_ext.recall.scoring import Scorer, chance
from langmem_ext.recall.successors import Successors
from langmem_ext.recall.visibility import Mask
from langmem_ext.recall.worth import ADVICE, LEAST, worth
from langmem_ext.records import KINDS, SOURCES
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import telemetry
from langmem_ext.support.arrays import Floats
from langmem_ext.text.english.names import without_names

FEW_SHARED = 6
"""Of more shared spaces than this, only the most promising are searched."""
_FEWEST_SHARED, _NEARLY_AS_PROMISING = 3, 0.15


@dataclass(frozen=True)
class Candidates:
    """All that the scorer is given. It is fitted on just this."""

    pool: Pool
    evidence: Features
    circumstances: Features
    exact: Floats
    """The share of the query's identifiers that each line has."""
    allowed: Mask
    successors: Successors


class Searcher:
    def __init__(self, encoder: Encoder, scorer: Scorer, reranker: Reranker | None) -> None:
        self.scorer = scorer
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
        most = max(k, RERANKED if self.reranker else 0)
        found: list[Found] = []
        with telemetry.span("recall") as span:
            if spaces:
                self.indexes.drop_erased(spaces[0].conn)
            worthwhile = self._worth_searching(spaces, query, scope, k, found)
            for space in spaces if explained else worthwhile:
                also = [explained[1]] if explained and explained[0] == space.id else []
                with self.indexes.use(space) as index:
                    size = 0 if scope.for_model else k + k // 4
                    if given := candidates(space, index, query, scope, size, also):
                        cut = None if explained and not scope.for_model else most
                        found += self._best_of(space, given, query, scope, cut, also)
            span.set_attributes({"spaces": len(spaces), "hits": len(found)})
        return sorted(found, key=lambda hit: -hit.score)

    def guiding(
        self, spaces: Sequence[StoredSpace], action: Action, scope: Scope
    ) -> list[Guidance]:
        """What any of the spaces says about a tool call."""
        found: list[Guidance] = []
        for space in self._worth_searching(spaces, action.query, scope, FEW_SHARED, found):
            with self.indexes.use(space) as index:
                found += guidance.search(space, index, action, scope)
        return found

    def best(self, found: list[Found], query: Query, k: int | None) -> list[Found]:
        """A reranker may be slow, so no connection should be held meanwhile."""
        if self.reranker and len(found) > 1:
            found = _reranked(self.reranker, query.text, found[:RERANKED]) + found[RERANKED:]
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
        ranked = screening.by_promise(self.indexes, shared, query, scope)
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

    def _best_of(
        self,
        space: StoredSpace,
        given: Candidates,
        query: Query,
        scope: Scope,
        most: int | None,
        also: Sequence[int],
    ) -> Iterator[Found]:
        pool, scores = given.pool, self.scorer(given.evidence, given.circumstances)
        priors = _priors(given, query)
        chances = chance(scores.logits + sum(priors.values()))
        followed = Followed(
            pool, chances, given.exact, query, given.successors, for_model=scope.for_model
        )
        least = np.maximum(scope.stakes, ADVICE * _is_advice(pool))
        decisive = np.maximum(scores.decisive * ~_tells_nothing(given), least)
        order = np.lexsort((-pool.seqs, -followed.scores))
        if scope.for_model:
            wanted = worth(followed.scores[order], decisive[order]) >= LEAST
            chosen = order[(wanted & (wanted.cumsum() <= most)) | np.isin(pool.seqs[order], also)]
        else:
            chosen = _one_for_each_record(pool, order, followed)[:most]
        lines = Lines(space, pool, chosen, given.successors, given.allowed)
        signals = {
            name: column[chosen].tolist() for name, column in {**scores.by_signal, **priors}.items()
        }
        for place, line in enumerate(chosen.tolist()):
            if found := lines.for_model(line) if scope.for_model else lines.passage(line):
                score, parts = followed.scores.item(line), {s: c[place] for s, c in signals.items()}
                if line in followed.lifts:
                    parts[followed.lifts[line]] = math.log(score / chances[line])
                yield replace(
                    found,
                    score=score,
                    decisive=decisive.item(line),
                    why=_shares(parts),
                    merged=followed.merged.get(line, ()),
                )


def candidates(
    space: StoredSpace,
    index: SpaceIndex,
    query: Query,
    scope: Scope,
    size: int = 0,
    also: Sequence[int] = (),
) -> Candidates | None:
    """None if there are none, or if a part of the query must first be encoded."""
    if not index.may_hold(scope.kinds):
        return None
    allowed = visibility.allowed_records(space, index, scope)
    visible = visibility.visible(space, index, scope, allowed)
    if scope.for_model:
        visible[visibility.secondhand(index, query)] = False
        if query.chance_of("resume") > 0.5:  # It wants the task and its outcome.
            visible &= ~visibility.tool_traffic(index)
    if not visible.any() or (matched := _as_matched(index, query)) is None:
        return None
    matches = Matches(index, matched, visible)
    successors = Successors(index, allowed, scope.pins.get(space.id, ()))
    if not len(pool := gather(matches, successors, scope, size, also)):
        return None
    now = micros(scope.as_of or scope.now)
    found = evidence.of(pool, matches, now)
    setting = circumstances.of(pool, matches, found, now)
    return Candidates(pool, found, setting, matches.exact[pool.passages], allowed, successors)


def _as_matched(index: SpaceIndex, query: Query) -> Query | None:
    """The query with the vectors to search this index by. None until `parse_shortened` has run.

    A speaker's name says whose words to search. In a vector, it would match every greeting.
    """
    if index.foreign or not query.encoded:
        return replace(query, encoded=None)
    if (rest := without_names(query.text, speakers_named(index, query)[1])) == query.text:
        return query
    parsed = query.shortened.setdefault(rest, None)  # Encoding would hold up the transaction.
    return parsed and replace(query, encoded=parsed.encoded)


def _priors(given: Candidates, query: Query) -> dict[str, Floats]:
    """Logits for what the scorer's examples cannot teach it."""
    owners = given.pool.index.records.at(given.pool.seqs)
    from_tool = owners["source"] == SOURCES.index("tool")
    here = given.pool.index.passages.at(given.pool.passages)
    bits, is_reply = here["traits"], given.circumstances["line.reply"] & ~from_tool
    looks_back = query.chance_of("past", "reply", "resume")
    return {
        "question": -2.0 * (bits & (traits.ASKS_BACK | traits.TELLS) == traits.ASKS_BACK),
        "acknowledgement": -3 * (1 - looks_back) * (is_reply & (here["length"] <= 1)),
        "exact": 5 * given.exact,
        "feedback": 1.5 * np.tanh(owners["feedback"] / 3),
        "confidence": (owners["confidence"] - 1 - from_tool) / 2,
    }


def _tells_nothing(given: Candidates) -> Mask:
    """A user's mere request or pleasantry, on which no answer depends."""
    sorts = ("line.has_sentence", "line.reply", "line.memory", "line.among_people", "line.cue")
    return np.asarray(~np.any([given.circumstances[name] for name in sorts], axis=0))


def _is_advice(pool: Pool) -> Mask:
    owners = pool.index.records.at(pool.seqs)
    kinds = np.isin(owners["kind"], [KINDS.index("lesson"), KINDS.index("procedure")])
    return np.asarray(kinds & (owners["source"] != SOURCES.index("tool")))


def _one_for_each_record(pool: Pool, order: Rows, followed: Followed) -> Rows:
    best = order[~beyond(pool.seqs[order], 1)]
    spoken_for = [seq for seqs in followed.merged.values() for seq in seqs]
    stands = ~np.isin(pool.seqs[best], spoken_for) | np.isin(best, list(followed.merged))
    return np.asarray(best[stands])


def _shares(parts: Mapping[str, float]) -> dict[str, float]:
    helped = sorted(((part, signal) for signal, part in parts.items() if part > 0), reverse=True)
    total = sum(part for part, _ in helped)
    return {signal: part / total for part, signal in helped}


def _reranked(reranker: Reranker, query: str, found: Sequence[Found]) -> list[Found]:
    """Reorder by both opinions. The scores stay as a set, so that they keep their meaning."""
    texts = [f"{hit.entry.author}: {hit.text}" if hit.entry.author else hit.text for hit in found]
    votes = reranking.votes(reranker, query, texts).tolist()
    combined = np.log([hit.score + 1e-30 for hit in found]) + votes
    return [
        replace(found[i], score=slot.score, why=_shares({**found[i].why, "reranker": votes[i] / 4}))
        for slot, i in zip(found, np.argsort(-combined, kind="stable"), strict=True)
    ]
