"""Judging whether a sentence bears on a tool call. `training/calls.py` writes `calls.npz`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.reader import links, traits
from langmem_ext.reader.network import WIDTH
from langmem_ext.reader.reader import as_query
from langmem_ext.reader.small_network import SmallNetwork
from langmem_ext.recall import interaction
from langmem_ext.recall.index.columns import Rows
from langmem_ext.recall.index.link_table import Place
from langmem_ext.recall.matching import Matches
from langmem_ext.recall.query import Query
from langmem_ext.support.arrays import Floats, dots
from langmem_ext.text.terms import hashes, terms

LATE_STEPS, _BEST_TOKENS, _USUAL_CALLS = 3, 3, 200
_SCALE = 3
"""Cosines vary so little that a fit would not scale them up as it does other features."""


@dataclass(frozen=True)
class Action:
    """A tool call that is about to run, or that just has."""

    query: Query
    tool: str
    ran: bool
    lately: Floats
    """What the steps before it need, on average. With none, zeros."""
    error: str | None = None
    shown: Mapping[int, Collection[Place]] = field(default_factory=dict)
    """By a space's id, what the prompt has already."""

    @classmethod
    def of(
        cls, encoder: Encoder, tool: str, text: str, before: Sequence[str], *, ran: bool
    ) -> "Action | None":
        """None while there is no reader. A host's embedding service is not asked at every step."""
        if (aim := encoder.reader.aim(text := as_query(text))) is None:
            return None
        query = Query(
            text=text,
            terms=list(dict.fromkeys(terms(text))),
            identifiers=frozenset(),
            periods=[],
            encoded=encoder.query(text) if encoder.is_default else None,
            encoder=encoder,
            aim=aim,
        )
        needs = [each.need for each in map(encoder.reader.aim, before[-LATE_STEPS:]) if each]
        return cls(query, tool, ran, np.mean(needs or [0 * aim.need], axis=0))


@dataclass(frozen=True)
class Directives:
    """Sentences that may tell an agent how to act, gathered for one call."""

    matches: Matches
    rows: Rows
    passages: Rows
    """The one that each is in."""
    cues: Rows
    """For each, the passages of the calls before it or of its record's cues, padded with -1."""
    directing: Floats


def chances(given: Directives, action: Action) -> tuple[Floats, Floats]:
    """For each sentence: that it is about this work, and that it applies to this very call."""
    merely_related, applies = SmallNetwork.shipped("calls.npz")(features(given, action)).T
    return merely_related + applies, applies


def features(given: Directives, action: Action) -> Floats:
    matches, index, aim = given.matches, given.matches.index, given.matches.query.aim
    assert aim
    vectors, labels = index.statements.vectors[given.rows], index.labels(given.rows)
    need, topic = dots(vectors, aim.need), dots(labels.topics, aim.topics)
    # Some sentences are near any call of this user's, and so tell little about this one.
    lately, usual = dots(vectors, action.lately), _usual_call(matches)
    typical = dots(vectors, vectors.sum(axis=0) / (len(vectors) + 4))
    both = need + (lately if action.lately.any() else need) - dots(vectors, usual)
    asked = links.short_terms([hashes([term]).tobytes() for term in matches.terms])[:, 0]
    own_terms = index.statements["terms"][given.rows]
    shared = (own_terms[:, :, None] == asked).any(axis=1)
    of_the_tool = np.isin(matches.terms, terms(action.tool))
    rarity = matches.idf / np.log(index.postings.rows + 20)
    columns = [
        *(_SCALE * each for each in (need, dots(vectors, aim.vector), lately, typical)),
        *(
            _SCALE * each
            for each in (dots(vectors, usual), both, both - both.sum() / (len(both) + 4))
        ),
        *(topic, np.log(topic + 0.01), given.directing),
        *(labels.of(name) for name in ("rule", "decision", "leaning")),
        *(shared @ matches.shares, np.log1p(shared @ rarity), shared @ (rarity * of_the_tool)),
        shared @ rarity / np.sqrt(1 + (own_terms > 0).sum(axis=1)),
        *_by_tokens(matches, given.passages),
        *_by_cues(given, vectors, of_the_tool, usual),
    ]
    known = (matches.query.encoded, usual.any(), action.lately.any())
    of_the_call = [*map(bool, known), aim.topics.max(), np.log1p(len(need)), action.ran]
    rows = np.column_stack([*columns, np.tile(of_the_call, (len(need), 1))])
    return rows.astype(np.float32)


def _usual_call(matches: Matches) -> Floats:
    """The mean vector of the space's latest calls, or zeros."""
    passages = matches.index.passages
    rows = np.flatnonzero((passages["traits"] & traits.CALLS > 0) & matches.visible)[-_USUAL_CALLS:]
    if not (matches.query.encoded and len(rows)):
        return np.zeros(WIDTH, np.float32)
    return np.asarray(matches.index.vectors[rows].sum(axis=0) / (len(rows) + 10))


def _by_tokens(matches: Matches, rows: Rows) -> Floats:
    """How well each passage matches the call's tokens: all of them, and the best few."""
    found, encoded = np.zeros((2, len(rows)), np.float32), matches.query.encoded
    if not (encoded and encoded.words):
        return found
    ids = matches.index.passages["id"][rows].tolist()
    stored = matches.index.tokens(ids)
    if present := [place for place, each in enumerate(ids) if stored.get(each)]:
        best = interaction.best_matches(encoded.tokens, [stored[ids[n]] or b"" for n in present])
        rarity = dict(zip(matches.terms, matches.idf.tolist(), strict=True))
        weights = interaction.token_weights(encoded, rarity)
        leading = np.sort(best * (weights > weights.mean()), axis=1)[:, -_BEST_TOKENS:]
        found[:, present] = dots(best, weights), leading.mean(axis=1)
    return found


def _by_cues(
    given: Directives, vectors: Floats, of_the_tool: np.ndarray, usual: Floats
) -> list[Floats]:
    """How like this call the last cue is, and the most like of them.

    A sentence after a call need not be about it, so its own likeness to the cue counts too.
    """
    matches, cues, has = given.matches, given.cues.clip(0), given.cues >= 0
    same_tool = matches.terms_in(cues)[of_the_tool].all(axis=0) & of_the_tool.any()
    about, dense = np.zeros((2, *cues.shape), np.float32)
    if encoded := matches.query.encoded:
        cued = matches.index.vectors[cues.ravel()].reshape(*cues.shape, -1)
        about = np.einsum("icd,id->ic", cued, vectors)
        dense = np.einsum("icd,d->ic", cued - usual, encoded.vector - usual)
    each = (matches.coverage[cues], dense, same_tool, about, 4 * dense * about)
    return [
        has[:, 0].astype(np.float32),
        *(f(has * column) for column in each for f in (_last, _best)),
    ]


def _last(columns: Floats) -> Floats:
    return columns[:, 0]


def _best(columns: Floats) -> Floats:
    return np.asarray(columns.max(axis=1))
