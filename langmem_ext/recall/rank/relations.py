"""What happens to a ranking because of how its records relate to each other."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.reader import traits
from langmem_ext.reader.labels import TOPICS
from langmem_ext.recall.index.columns import Picked, Rows
from langmem_ext.recall.index.space_index import NEVER, SpaceIndex
from langmem_ext.recall.query import Query
from langmem_ext.records import KINDS, SOURCES
from langmem_ext.support.arrays import Floats, dots
from langmem_ext.text.terms import hashes, terms

LINKED = 50
"""Each hop in the graph adds at most this many candidates, the newest."""
_SEEDS = 5
_HOP_COST = 0.4
_HOP_WIDTH = 3
_COMPARED = 200
_UPDATED = 3
_SAME_MATTER = 0.7
_SAME_MATTER_CHANGED, _ONE_STATEMENT_TERMS = 0.55, 10
"""A change, or a second brief statement of an address, need be less alike, and goes first."""
_ONE_AT_A_TIME = [1 + TOPICS.index(topic) for topic in ("home", "contact")]
_UPDATE_COST = 1.0
_CHANGE_LEAD = 0.1
_DUPLICATE = 0.94
_DUPLICATE_COST = 12.0
_OUTDATED_COST, _ASIDE_COST = 1.0, 2.0
_STAND_IN_MARGIN = 2.5
_ASKED_AGAIN = 0.9
_QUESTION_TERMS = 16
_STOCK_REPLY_TERMS = 15
_EPISODE, _USER, _AGENT = KINDS.index("episode"), SOURCES.index("user"), SOURCES.index("agent")


@dataclass
class Candidate:
    """A record, by its best passage."""

    seq: int
    row: int
    place: int
    """Its row in the pool."""
    logit: float
    lifts: dict[str, float] = field(default_factory=dict)
    merged: list[int] = field(default_factory=list)
    """The seqs of the records that this one stands for."""

    def lift(self, logit: float, reason: str) -> None:
        if logit > self.logit:
            self.lifts[reason] = self.lifts.get(reason, 0) + logit - self.logit
            self.logit = logit


Candidates = dict[int, Candidate]
Rescale = Callable[[Floats], Floats]


def best_first(candidates: Candidates) -> list[Candidate]:
    return sorted(candidates.values(), key=lambda c: (-c.logit, -c.seq))


def linked(index: SpaceIndex, candidates: list[int]) -> set[int]:
    """Records that belong in the ranking because of those in it, however little they match."""
    leaders = candidates[: 4 * _SEEDS]
    leaders += [seq for episode in leaders for seq in index.derived.get(episode, ())]
    near = set(sorted({other for seq in leaders for other in index.graph.beside(seq)})[-LINKED:])
    far = set(sorted({other for seq in near for other in index.graph.beside(seq)})[-LINKED:])
    updates = {seq for episode in candidates for seq in _replacements(index, episode)}
    return {*leaders, *near, *far, *updates}


def secondhand(index: SpaceIndex, query: Query) -> Rows:
    """The passages of earlier questions about memory or like this one, and of their answers.

    They are more like a question than its evidence is, and an answer may since have gone stale.
    """
    passages, records, asked = index.passages, index.records, terms(query.text)
    asks = (records["kind"] == _EPISODE) & (records["source"] == _USER)
    if len(index.authors) > 2:  # Between people, an answer is news.
        asks &= records["author"] == 0
    # A long message tells something, even if it ends in the same question.
    short = passages["length"] <= max(_QUESTION_TERMS, 1.5 * len(asked))
    idle = passages["traits"] & traits.TELLS == 0
    rows = np.flatnonzero(asks.take(passages["seq"]) & short & idle & passages["live"])
    here = passages.at(rows)
    again = here["signature"] == zlib.crc32(hashes(asked).tobytes())
    if query.encoded and index.vectors.width == len(query.encoded.vector):
        near, cosines = index.vectors.nearest(query.encoded.vector, rows, _COMPARED)
        again[near] |= query.encoder.rescale(cosines) > _ASKED_AGAIN
    quizzed = here["traits"] & traits.ASKS_BACK > 0
    replies = passages.at(here["next"])
    echoes = quizzed | (again & (replies["length"] <= _STOCK_REPLY_TERMS))
    echoes &= records["source"][replies["seq"]] == _AGENT
    return np.concatenate([rows[quizzed | again], here["next"][echoes]])


def arrange(
    index: SpaceIndex, candidates: Candidates, rescale: Rescale, *, now: int | None
) -> list[Candidate]:
    """Order the candidates. `now` is None for a search as of an earlier time."""
    if now is not None:
        _put_current_first(index, candidates, now)
    _merge_with_sources(index, candidates)
    _follow_graph(index, candidates)
    if index.vectors.width:
        _weigh_similar(index, best_first(candidates)[:_COMPARED], rescale)
    return best_first(candidates)


def _replacements(index: SpaceIndex, episode: int) -> set[int]:
    """The records that now stand in place of what an episode said, and their episodes."""
    found = set()
    if index.records["valid_to"][episode] != NEVER:
        for seq in index.derived.get(episode, ()):
            passed = set()
            while seq in index.successor and seq not in passed:
                passed.add(seq)
                seq = index.successor[seq]
            if passed:
                found |= {seq, *index.sources.get(seq, ())}
    return found - {episode}


def _put_current_first(index: SpaceIndex, candidates: Candidates, now: int) -> None:
    own = {seq: candidate.logit for seq, candidate in candidates.items()}
    for old in candidates.values():
        if index.records["valid_to"][old.seq] <= now:
            # The query may be about something else that the message said, which still holds.
            holding = (
                s for s in index.derived.get(old.seq, ()) if index.records["valid_to"][s] > now
            )
            rival = max((own[seq] for seq in holding if seq in own), default=-np.inf)
            for seq in _replacements(index, old.seq) & candidates.keys():
                aside = rival > own[seq] + _STAND_IN_MARGIN
                candidates[seq].lift(
                    min(old.logit, rival) - _ASIDE_COST if aside else old.logit, "update"
                )
            old.logit -= _OUTDATED_COST


def _merge_with_sources(index: SpaceIndex, candidates: Candidates) -> None:
    """A record stands for its episode, unless the match is in a part that it left out."""
    for episode in [c for c in candidates.values() if c.seq in index.derived]:
        derived = [candidates[seq] for seq in index.derived[episode.seq] if seq in candidates]
        if not derived:
            continue
        best = max(derived, key=lambda c: c.logit)
        lengths = index.passages["length"]
        covers = lengths[best.row] >= 0.8 * lengths[episode.row]
        if covers or best.logit >= episode.logit - _STAND_IN_MARGIN:
            best.lift(episode.logit, "source")
            best.merged.append(candidates.pop(episode.seq).seq)
        else:
            episode.merged += [candidates.pop(c.seq).seq for c in derived]


def _follow_graph(index: SpaceIndex, candidates: Candidates) -> None:
    frontier = best_first(candidates)[:_SEEDS] if len(index.graph) else []
    for _ in range(2):
        reached = []
        for start in frontier:
            ends = {end for seq in (start.seq, *start.merged) for end in index.graph.beside(seq)}
            beside = {seq: candidates[seq] for seq in ends & candidates.keys()}
            for place, other in enumerate(best_first(beside)[:_HOP_WIDTH], 1):
                other.lift(start.logit - _HOP_COST * place, "graph")
                reached.append(other)
        frontier = reached


def _weigh_similar(index: SpaceIndex, ranked: list[Candidate], rescale: Rescale) -> None:
    passages = index.passages.at([c.row for c in ranked])
    owners = index.records.at(passages["seq"])
    vectors = index.vectors[[c.row for c in ranked]]
    similar = rescale(dots(vectors, vectors))
    signatures = passages["signature"]
    _push_back_repeats(ranked, similar, signatures, owners)

    # What a speaker later said on the same matter comes with the best hits.
    kinds, authors, times = owners["kind"], owners["author"], owners["valid_from"]
    statement = (owners["source"] <= _USER) & (kinds != KINDS.index("summary"))
    changes = passages["traits"] & traits.CHANGES > 0
    topics = traits.topic_number(passages["traits"]) * (passages["length"] <= _ONE_STATEMENT_TERMS)
    for place in np.flatnonzero(statement[:_UPDATED]):
        replaces = changes | (topics == topics[place]) & np.isin(topics, _ONE_AT_A_TIME)
        later = statement & (authors == authors[place]) & (times > times[place])
        later &= similar[place] > np.where(replaces, _SAME_MATTER_CHANGED, _SAME_MATTER)
        later &= signatures != signatures[place]
        for other in np.flatnonzero(later)[np.argsort(-similar[place][later])][:2]:
            as_trusted = owners["source"][other] <= owners["source"][place]
            lead = _CHANGE_LEAD if replaces[other] and as_trusted else -_UPDATE_COST
            ranked[other].lift(ranked[place].logit + lead, "update")


def _push_back_repeats(
    ranked: list[Candidate], similar: Floats, signatures: NDArray[Any], owners: Picked
) -> None:
    alike = (similar > _DUPLICATE) | (signatures[:, None] == signatures)
    is_episode = owners["kind"] == _EPISODE
    for place in np.flatnonzero(alike.argmax(axis=1) < np.arange(len(ranked))):
        copies = alike[place] & (owners["author"] == owners["author"][place])
        copies &= is_episode == is_episode[place]
        better = np.flatnonzero(copies[:place])
        # A near-copy may differ in just the number that changed, so the newest keeps its place.
        newest = place == np.flatnonzero(copies)[owners["valid_from"][copies].argmax()]
        if signatures[place] in signatures[better] or (len(better) > 1 and not newest):
            ranked[place].logit -= _DUPLICATE_COST
