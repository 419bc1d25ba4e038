"""What speaks for each candidate line. At first sight, more of any of these is never worse.

Each is named "signal.detail", and a hit's `why` adds them up by signal.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import EncodedQuery
from langmem_ext.reader import links, traits
from langmem_ext.reader.labels import Aim
from langmem_ext.recall import interaction
from langmem_ext.recall.gathering import Pool
from langmem_ext.recall.index.columns import Rows, highest, occurrence
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.recall.matching import Matches
from langmem_ext.support.arrays import Floats, dots, unit
from langmem_ext.text.terms import has_a_digit, hashes

Features = dict[str, NDArray[Any]]
"""A column for each feature, with a row for each line. One that is missing counts as average."""
_LEADERS = 3
_ENOUGH, _SAMPLED = 8, 200
"""From so many of a user's sentences on, what all of them share is left out of a comparison."""


def of(pool: Pool, matches: Matches, now: int) -> Features:
    rows, lines = np.unique(pool.passages, return_inverse=True)
    query = matches.query
    matches.make_exact(matches.around(matches.around(rows)))
    found = _of_passages(matches, rows) | _of_threads(matches, rows, pool)
    found |= _of_speaker_and_time(matches, rows, now)
    if query.encoded and query.encoded.words:
        found |= _of_tokens(matches, rows, query.encoded)
    found = {name: column[lines] for name, column in found.items()}
    if query.aim and (pool.sentences >= 0).any():
        found |= _of_sentences(pool, matches, query.aim)
    return found


def _of_passages(matches: Matches, rows: Rows) -> Features:
    dense, vectors = matches.dense[rows], matches.index.vectors[rows]
    leaders = highest(matches.own(rows), _LEADERS)
    alike = dots(vectors, vectors[leaders])
    alike[leaders, np.arange(len(leaders))] = 0
    rescale = matches.query.encoder.rescale
    return {
        "meaning.dense": dense,
        "meaning.gap": dense - dense.max(),
        "meaning.rank": -_log_rank(dense),
        "meaning.like_leaders": rescale(alike.max(axis=1)),
        "meaning.unusual": -rescale(dots(vectors, vectors.mean(axis=0))),
        "keywords.bm25": matches.bm25[rows],
        "keywords.relative": matches.bm25[rows] / max(matches.top_bm25, 1e-6),
        "keywords.coverage": matches.coverage[rows],
        "keywords.number": _same_number(matches, rows),
    }


def _same_number(matches: Matches, rows: Rows) -> Floats:
    """1 if it has a number that the query has, and -1 if only others: it is of another ticket."""
    numbers = np.array(list(map(has_a_digit, matches.terms)), bool)
    has_any = matches.index.passages["traits"][rows] & traits.HAS_NUMBER > 0
    same = matches.terms_in(rows)[numbers].any(axis=0)
    return np.asarray(np.where(same, 1, -1 * has_any) * numbers.any(), np.float32)


def _of_threads(matches: Matches, rows: Rows, pool: Pool) -> Features:
    """What is said around a passage. Where nothing is, the passage stands in for it."""
    table, dense, bm25 = matches.index.passages, matches.dense, matches.bm25
    before, after, session = (table[name][rows] for name in ("previous", "next", "session"))
    two_before, two_after = table["previous"][before], table["next"][after]
    around = {"before": before, "after": after, "two_before": two_before, "two_after": two_after}
    nearby = matches.terms_in(
        np.stack([rows, after, two_after, before, two_before, table["previous"][two_before]])
    )
    stretch = matches.shares @ nearby.any(axis=1)
    is_new = nearby[:, 0] & ~(nearby[:, 3:].any(axis=1) & (before != rows))
    top_dense, top_bm25 = dense[rows].max(), max(matches.top_bm25, 1e-6)
    session_dense = np.zeros(len(matches.index.sessions), np.float32)
    np.maximum.at(session_dense, session, dense[rows])
    from_end = matches.index.sessions["rows"][session] - 1 - table["turn"][rows]
    lead = np.exp(12 * pool.discussions[session]) * (before != after)
    asked = (table["traits"][before] & traits.ASKS > 0) & (before != rows)
    return {
        **{f"thread.dense_{side}": dense[at] - top_dense for side, at in around.items()},
        **{f"thread.bm25_{side}": bm25[at] / top_bm25 for side, at in around.items()},
        "keywords.first_mention": matches.shares @ is_new,
        "thread.stretch": stretch - stretch.max(),
        "thread.answers": asked * dense[before],
        "thread.session_bm25": matches.session_bm25[session],
        "thread.session_dense": session_dense[session] - top_dense,
        "discussion.gap": pool.discussions[session],
        "discussion.lead": lead,
        "discussion.ending": lead / (1 + from_end / 2),
        "discussion.last": np.isin(rows, pool.ending),
    }


def _of_speaker_and_time(matches: Matches, rows: Rows, now: int) -> Features:
    records, table = matches.index.records, matches.index.passages
    authors, times = (records[name][table["seq"][rows]] for name in ("author", "valid_from"))
    is_named = np.isin(authors, matches.named)
    follows_named = np.isin(records["author"][table["seq"][table["previous"][rows]]], matches.named)
    dated = bool(matches.query.periods)
    return {
        "speaker.named": is_named * 1.0 - (~is_named & (authors > 0) & bool(matches.named)),
        "speaker.answers_named": follows_named & ~is_named,
        "time.near": matches.nearness(times) - 0.5 * dated,
        "time.inside": matches.in_period(times) - 0.5 * dated,
        "time.just_after": matches.in_period(times, days_after=1) - 0.5 * dated,
        "recency.recent": 1 / (1 + np.abs(now - times) / (14 * DAY)),
    }


def _of_tokens(matches: Matches, rows: Rows, encoded: EncodedQuery) -> Features:
    table, tokens = matches.index.passages, encoded.tokens
    wanted, places = np.unique(matches.around(rows), return_inverse=True)
    ids = table["id"][wanted].tolist()
    stored = matches.index.tokens(ids)
    present = np.array([bool(stored.get(i)) for i in ids]) & matches.visible[wanted]
    found = np.repeat(0.2 + 0.9 * matches.dense[wanted, None], len(tokens), axis=1)
    if present.any():
        blobs = [stored[i] or b"" for i, there in zip(ids, present, strict=True) if there]
        found[present] = interaction.best_matches(tokens, blobs)
    rarity = dict(zip(matches.terms, matches.idf.tolist(), strict=True))
    weights = interaction.token_weights(encoded, rarity)
    own, before, after = found[places.reshape(3, -1)]
    late = dots(own, weights)
    window = dots(np.maximum(own, np.maximum(before, after)), weights)
    _, sessions = np.unique(table["session"][rows], return_inverse=True)
    in_session = np.zeros((sessions.max() + 1, len(tokens)), np.float32)
    np.maximum.at(in_session, sessions, own)
    session = dots(in_session, weights)[sessions]
    return {
        "tokens.late": late,
        "tokens.gap": late - late.max(),
        "tokens.rank": -_log_rank(late),
        "tokens.strong": dots(np.maximum(own - 0.5, 0), weights),
        # A token that only a few candidates match says more about them than one that all do.
        "tokens.rare": dots(np.maximum(own - own.mean(axis=0), 0) ** 2, weights),
        "tokens.weakest": -((1 - own) * weights / weights.max()).max(axis=1),
        "thread.late_session": session - session.max(),
        "thread.late_window": window - window.max(),
        "thread.late_with_before": dots(np.maximum(own, before), weights) - late.max(),
        "thread.late_before": dots(before, weights) - late.max(),
        "thread.late_after": dots(after, weights) - late.max(),
    }


def _of_sentences(pool: Pool, matches: Matches, aim: Aim) -> Features:
    """A line that has no sentence gets NaN, which counts as average too."""
    table, has = pool.index.statements, pool.sentences >= 0
    rows, lines = np.unique(pool.sentences[has], return_inverse=True)
    vectors, labels = table.vectors[rows], pool.index.labels(rows)
    specific = _specific(pool, vectors)
    need, named = dots(specific, aim.need), dots(specific, aim.vector)
    standing = need + np.log(table["telling"][rows].astype(np.float32) + 0.01) / 30
    leaders = highest(standing, 2 * _LEADERS)
    alike = dots(specific, specific[leaders])
    alike[leaders, np.arange(len(leaders))] = 0
    needed = dots(labels.topics, aim.topics)
    asked = links.short_terms([hashes([term]).tobytes() for term in matches.terms])[:, 0]
    has_term = (table["terms"][rows, :, None] == asked).any(axis=1)
    by_age = np.argsort(-table["id"][rows])
    later_on_topic = np.empty(len(rows))
    later_on_topic[by_age] = occurrence(table["topic"][rows][by_age])
    found = {
        "need.cosine": dots(vectors, aim.need),
        "need.specific": need,
        "need.gap": need - standing.max(),
        "need.rank": -_log_rank(standing),
        "need.named": named,
        "need.like_a_leader": alike.max(axis=1),
        "need.like_leaders": alike.mean(axis=1),
        "topic.needed": needed,
        "topic.log_needed": np.log(needed + 0.002),
        "topic.relative": needed / (aim.topics.max() + 1e-3),
        "topic.of_leaders": dots(labels.topics, labels.topics[leaders].mean(axis=0)),
        "topic.latest": -np.log1p(later_on_topic),
        "keywords.sentence": has_term @ matches.shares,
    }
    columns = np.full((len(found), len(pool)), np.nan, np.float32)
    columns[:, has] = np.array(list(found.values()))[:, lines]
    return dict(zip(found, columns, strict=True))


def _specific(pool: Pool, vectors: Floats) -> Floats:
    table = pool.index.statements
    latest = np.flatnonzero(table["live"][-_SAMPLED:]) + max(len(table) - _SAMPLED, 0)
    if len(latest) < _ENOUGH:
        return vectors
    usual = unit(table.vectors[latest].mean(axis=0))
    return unit(vectors - np.outer(dots(vectors, usual), usual))


def _log_rank(values: Floats) -> Floats:
    return np.asarray(np.log1p(len(values) - np.sort(values).searchsorted(values, "right")))
