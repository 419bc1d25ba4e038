"""Recall for a tool call: the corrections, rules and decisions that bear on it.

The steps are those of any search. This file gathers the sentences that tell an agent how to act,
and `call_judge` scores them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from langmem_ext.reader import traits
from langmem_ext.recall import call_judge, visibility
from langmem_ext.recall.call_judge import Action, Directives
from langmem_ext.recall.gathering import Pool
from langmem_ext.recall.index.columns import Rows, highest
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.lines import Found, Lines
from langmem_ext.recall.matching import Matches
from langmem_ext.recall.query import Scope
from langmem_ext.recall.successors import SURE, Successors
from langmem_ext.recall.visibility import AGENT, EPISODE, Mask
from langmem_ext.records import KINDS
from langmem_ext.storage import entries
from langmem_ext.storage.passages import CUE
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support.arrays import Floats
from langmem_ext.text import calls
from langmem_ext.text.terms import terms

_JUDGED, _CUES, _RETURNED, _LEAST_CHANCE = 48, 3, 8, 0.003
_DIRECTS, _TELLS, _LEANS, _RULES = 0.08, 0.3, 0.3, 0.8
_SURE_RULE, _LIKE_CALL, _ROUTINE = 0.95, 0.7, 3
_ADVICE = [KINDS.index(kind) for kind in ("preference", "lesson", "procedure")]
_SAME_ERROR, _FEWEST_TERMS = 0.85, 3
_SHORT_MESSAGE, _SHOWN_OF_A_CALL = 160, 160


@dataclass(frozen=True)
class Guidance:
    found: Found
    """Its score is the chance that it is about this work."""
    applies: float
    """The chance that this very call is one that it forbids, or sets a condition for."""
    sentence: str
    """The part of the line that says so."""


def search(
    space: StoredSpace, index: SpaceIndex, action: Action, scope: Scope
) -> Iterator[Guidance]:
    if not index.may_hold(scope.kinds):
        return
    allowed = visibility.allowed_records(space, index, scope)
    if (given := gather(index, allowed, action)) is None:
        return
    related, applies = call_judge.chances(given, action)
    related, applies = np.maximum(related, _explains(given, action)), applies * _lasts(given)
    successors, table = Successors(index, allowed), index.statements
    shown = {row for at in action.shown.get(space.id, ()) for row in _sentences_in(index, *at)}
    chosen = [
        place
        for place in np.argsort(-(related if action.ran else applies)).tolist()
        if related[place] >= _LEAST_CHANCE
        and given.rows.item(place) not in shown
        and _holds(successors, given.rows.item(place))
    ][:_RETURNED]
    if not chosen:
        return
    lines = Lines(space, _as_pool(given), np.array(chosen), successors, allowed)
    for place in chosen:
        if found := lines.for_model(place):
            row = given.rows[place]
            # A call is seldom held, and then the model has to judge whether the words apply.
            in_full = not action.ran or index.labels([row]).of("leaning")[0] >= _LEANS
            cue = list(_corrected_call(space, given, place, found)) if in_full else []
            yield Guidance(
                replace(found, score=related.item(place), companions=[*found.companions, *cue]),
                applies.item(place),
                found.entry.text[table["start"][row] : table["stop"][row]],
            )


def gather(index: SpaceIndex, allowed: Mask, action: Action) -> Directives | None:
    """Sentences that direct, saved advice, and whatever a user told straight after a call."""
    table, query = index.statements, action.query
    owners = index.records.at(table["seq"])
    saved = np.isin(owners["kind"], _ADVICE)
    answers_a_call = (index.calls.before(table["seq"], 1)[:, 0] > 0) & (table["telling"] >= _TELLS)
    eligible = table["live"] & allowed[table["seq"]] & (owners["source"] <= AGENT)
    rows = np.flatnonzero(eligible & ((table["directing"] >= _DIRECTS) | saved | answers_a_call))
    if not (len(rows) and query.aim):
        return None
    visible = allowed.take(index.passages["seq"]) & index.passages["live"]
    matches = Matches(index, replace(query, encoded=None) if index.foreign else query, visible)
    cues = _cues(index, table["seq"][rows], visible)
    directing = np.maximum(table["directing"][rows], saved[rows])
    cued = (matches.coverage[cues] * (cues >= 0)).max(axis=1)
    promise = (
        table.vectors.cosines(query.aim.need + action.lately)[rows] + 0.2 * directing + 0.5 * cued
    )
    best = highest(promise, _JUDGED)
    places, inside = index.passages.overlapping(table, rows[best])
    places, first = np.unique(places, return_index=True)
    best = best[places]
    if not len(best):
        return None
    return Directives(matches, rows[best], inside[first], cues[best], directing[best])


def _lasts(given: Directives) -> Floats:
    """How surely each sentence is meant for later tasks too, unlike "book the morning flight".

    Only a sure rule counts if it answers the agent's own question, or if calls like this one have
    been routine since it was said.
    """
    index, seqs = given.matches.index, given.matches.index.statements["seq"][given.rows]
    saved = np.isin(index.records["kind"][seqs], _ADVICE)
    ruling = index.labels(given.rows).of("rule", "always", "safety")
    doubted = _answers_a_question(given) | (_like_calls_since(given.matches, seqs) >= _ROUTINE)
    lasting = np.where(doubted, (ruling - _RULES) / (_SURE_RULE - _RULES), ruling / _RULES)
    return np.asarray(np.maximum(saved, lasting.clip(0, 1)), np.float32)


def _answers_a_question(given: Directives) -> Mask:
    index = given.matches.index
    before = index.passages["seq"][index.passages["previous"][given.passages]]
    theirs = index.passages.at(index.passages.of(np.unique(before)))
    asked = np.isin(before, theirs["seq"][theirs["traits"] & traits.ASKS > 0])
    return np.asarray(asked & (index.records["source"][before] == AGENT))


def _like_calls_since(matches: Matches, seqs: Rows) -> Rows:
    """For each record, how many calls like the one in question were made after it."""
    passages = matches.index.passages
    alike = (passages["traits"] & traits.CALLS > 0) & (matches.dense >= _LIKE_CALL)
    made = np.unique(passages["seq"][alike])
    return np.asarray(len(made) - made.searchsorted(seqs, "right"))


def _cues(index: SpaceIndex, seqs: Rows, visible: Mask) -> Rows:
    """For each record, the passages of its own cues or of the calls before it, padded with -1."""
    passages, messages = index.passages, np.array(seqs, np.intp)
    memories = np.flatnonzero(index.records["kind"][seqs] != EPISODE).tolist()
    for place in memories:
        messages[place] = next(iter(index.sources.get(seqs.item(place), ())), 0)
    trail = index.calls.before(messages, _CUES)
    rows = passages.of(np.unique(trail))
    rows = rows[visible[rows] & (passages["traits"][rows] & traits.CALLS > 0)]
    last_call = np.full(len(index.records), -1, np.intp)
    last_call[passages["seq"][rows]] = rows
    found = last_call[trail]
    rows = passages.of(np.unique(seqs[memories]))
    for row in rows[passages["start"][rows] == CUE].tolist():
        own = seqs == passages["seq"][row]
        found[own] = np.column_stack([np.full(own.sum(), row), found[own, :-1]])
    return np.asarray(found)


def _explains(given: Directives, action: Action) -> Floats:
    """For each sentence, the chance that it is what the user told when this error last came up."""
    index, wanted = given.matches.index, set(terms(action.error or ""))
    if len(wanted) < _FEWEST_TERMS:
        return np.zeros(len(given.rows), np.float32)
    query = replace(action.query, terms=list(wanted), encoded=None)
    seqs = index.passages["seq"][
        Matches(index, query, given.matches.visible).coverage > _SAME_ERROR
    ]
    failed = index.calls.before(seqs[index.records["source"][seqs] > AGENT], 1)
    answered = index.calls.before(index.statements["seq"][given.rows], 1)[:, 0]
    telling = index.statements["telling"][given.rows]
    return np.asarray(np.isin(answered, failed[failed > 0]) * telling, np.float32)


def _sentences_in(index: SpaceIndex, seq: int, start: int, stop: int) -> list[int]:
    here = index.statements.at(rows := index.statements.of([seq]))
    return list(rows[(here["start"] < stop) & (start < here["stop"])].tolist())


def _holds(successors: Successors, row: int) -> bool:
    return not any(link.kind != "repeats" and link.chance >= SURE for link in successors.of(row))


def _as_pool(given: Directives) -> Pool:
    """A short message is shown whole, since a correction's reason is often a sentence apart."""
    index = given.matches.index
    around = index.passages.at(given.passages)
    is_long = around["stop"] - around["start"] > _SHORT_MESSAGE
    is_part = is_long | (traits.private(around["traits"]) > index.labels(given.rows).private + 0.1)
    return Pool(index, given.passages, given.rows, is_part, np.zeros(0, np.float32), given.rows[:0])


def _corrected_call(
    space: StoredSpace, given: Directives, place: int, correction: Found
) -> Iterator[Found]:
    """Words such as "not without asking me" make no sense without the call that they answer."""
    index, cue = given.matches.index, given.cues.item(place, 0)
    if cue < 0:
        return
    for entry in entries.by_seqs(space, [index.passages["seq"].item(cue)]):
        for start, stop in list(calls.stored_in(entry.text))[-1:]:
            span, role = (start, min(stop, start + _SHOWN_OF_A_CALL)), correction.entry.id
            yield Found(space_id=space.id, entry=entry, span=span, role=f"corrected by {role}")
