"""Judging whether a sentence bears on a tool call. `training/calls.py` writes `calls.npz`."""

from dataclasses import dataclass

import numpy as np

from langmem_ext.reader import links
from langmem_ext.reader.small_network import SmallNetwork
from langmem_ext.recall import interaction
from langmem_ext.recall.index.columns import Rows
from langmem_ext.recall.matching import Matches
from langmem_ext.support.arrays import Floats, dots
from langmem_ext.text.terms import hashes, terms

_BEST_TOKENS = 3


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


def chances(given: Directives, tool: str, *, ran: bool) -> tuple[Floats, Floats]:
    """For each sentence: that it is about this work, and that it applies to this very call."""
    merely_related, applies = SmallNetwork.shipped("calls.npz")(features(given, tool, ran=ran)).T
    return merely_related + applies, applies


def features(given: Directives, tool: str, *, ran: bool) -> Floats:
    matches, index, aim = given.matches, given.matches.index, given.matches.query.aim
    assert aim
    vectors, labels = index.statements.vectors[given.rows], index.labels(given.rows)
    need, topic = dots(vectors, aim.need), dots(labels.topics, aim.topics)
    asked = links.short_terms([hashes([term]).tobytes() for term in matches.terms])[:, 0]
    own_terms = index.statements["terms"][given.rows]
    shared = (own_terms[:, :, None] == asked).any(axis=1)
    of_the_tool = np.isin(matches.terms, terms(tool))
    rarity = matches.idf / np.log(index.postings.rows + 20)
    columns = [
        *(need, need - need.max(), dots(vectors, aim.vector), 2 * need - dots(vectors, aim.vector)),
        *(topic, np.log(topic + 0.01), given.directing),
        *(labels.of(name) for name in ("rule", "decision", "leaning")),
        *(shared @ matches.shares, np.log1p(shared @ rarity), shared @ (rarity * of_the_tool)),
        shared @ rarity / np.sqrt(1 + (own_terms > 0).sum(axis=1)),
        *_by_tokens(matches, given.passages),
        *_by_cues(given, vectors, of_the_tool),
    ]
    of_the_call = [ran, bool(matches.query.encoded), aim.topics.max(), np.log1p(len(need))]
    rows = np.column_stack([*columns, np.tile(of_the_call, (len(need), 1))])
    return rows.astype(np.float32)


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


def _by_cues(given: Directives, vectors: Floats, of_the_tool: np.ndarray) -> list[Floats]:
    """How like this call the last cue is, and the most like of them.

    A sentence after a call need not be about it, so its own likeness to the cue counts too.
    """
    matches, cues, has = given.matches, given.cues.clip(0), given.cues >= 0
    matches.make_exact(cues.ravel())
    same_tool = matches.terms_in(cues)[of_the_tool].all(axis=0) & of_the_tool.any()
    about = np.zeros(cues.shape, np.float32)
    if matches.query.encoded:
        cued = matches.index.vectors[cues.ravel()].reshape(*cues.shape, -1)
        about = np.einsum("icd,id->ic", cued, vectors)
    coverage, dense = matches.coverage[cues], matches.dense[cues]
    each = (coverage, dense, same_tool, about, coverage * about, dense * about, dense**3)
    return [
        has[:, 0].astype(np.float32),
        *(f(has * column) for column in each for f in (_last, _best)),
    ]


def _last(columns: Floats) -> Floats:
    return columns[:, 0]


def _best(columns: Floats) -> Floats:
    return np.asarray(columns.max(axis=1))
