"""Which of a space's records and passages a search may return."""

import zlib

import numpy as np
from numpy.typing import NDArray

from langmem_ext.reader import traits
from langmem_ext.recall.index.columns import Rows
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.query import Query, Scope
from langmem_ext.records import KINDS, SOURCES, STATUSES
from langmem_ext.storage import entries
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import filters
from langmem_ext.text.terms import has_a_digit, hashes, terms

Mask = NDArray[np.bool_]
EPISODE, USER, AGENT = KINDS.index("episode"), SOURCES.index("user"), SOURCES.index("agent")
_ACTIVE, _SUPERSEDED, _DISPUTED, _QUARANTINED, _EXPIRED = range(len(STATUSES))
_ASKED_AGAIN, _COMPARED = 0.9, 200
_QUESTION_TERMS, _STOCK_REPLY_TERMS = 16, 15


def allowed_records(space: StoredSpace, index: SpaceIndex, scope: Scope) -> Mask:
    """By seq, the records that pass the scope's filters, even if the caller has them already."""
    records = index.records
    status = records["status"]
    if scope.as_of is None:
        allowed = (status == _ACTIVE) | (status == _DISPUTED)
        allowed &= records["expires_at"] > micros(scope.now)
        allowed &= (records["valid_to"] > micros(scope.now)) | (records["kind"] == EPISODE)
    else:
        moment = micros(scope.as_of)
        # An episode's `valid_to` marks what it says as outdated; it was still said.
        said = (records["kind"] == EPISODE) & (status == _ACTIVE)
        allowed = (status != _QUARANTINED) & (records["valid_from"] <= moment)
        allowed &= (said | (records["valid_to"] > moment)) & (records["expires_at"] > moment)
    if scope.kinds is not None:
        allowed &= np.array([kind in scope.kinds for kind in KINDS])[records["kind"]]
    if scope.where:
        matching = np.full(len(allowed), filters.matches({}, scope.where))
        for seq, metadata in entries.metadata(space):
            matching[seq] = filters.matches(metadata, scope.where)
        allowed &= matching
    return np.asarray(allowed)


def visible(
    space: StoredSpace, index: SpaceIndex, scope: Scope, allowed: Mask | None = None
) -> Mask:
    """The passages of the `allowed_records` that the caller does not have yet."""
    wanted = allowed_records(space, index, scope) if allowed is None else allowed.copy()
    wanted[list(scope.without.get(space.id, ()))] = False
    return np.asarray(wanted.take(index.passages["seq"]) & index.passages["live"])


def tool_traffic(index: SpaceIndex) -> Mask:
    """The passages of the agent's calls, and of their results."""
    records, seqs = index.records, index.passages["seq"]
    found = records["source"] > AGENT
    found[seqs[index.passages["traits"] & traits.CALLS > 0]] = True
    return np.asarray((found & (records["kind"] == EPISODE) & (records["source"] >= AGENT))[seqs])


def secondhand(index: SpaceIndex, query: Query) -> Rows:
    """The passages of earlier questions about memory or like this one, and of their answers.

    They are more like a question than its evidence is, and an answer may since have gone stale.
    """
    passages, records, asked = index.passages, index.records, terms(query.text)
    asks = (records["kind"] == EPISODE) & (records["source"] == USER)
    if index.among_people:  # There, an answer is news.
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
    again |= _for_another_number(index, query, rows)
    quizzed = here["traits"] & traits.ASKS_BACK > 0
    replies = passages.at(here["next"])
    echoes = quizzed | (again & (replies["length"] <= _STOCK_REPLY_TERMS))
    echoes &= records["source"][replies["seq"]] == AGENT
    return np.concatenate([rows[quizzed | again], here["next"][echoes]])


def _for_another_number(index: SpaceIndex, query: Query, rows: Rows) -> Mask:
    """Which of these requests are to this one as "fix ticket 398" is to "fix ticket 412"."""
    is_number = np.array(list(map(has_a_digit, query.terms)), bool)
    if not is_number.any():
        return np.zeros(len(rows), bool)
    has = np.array(
        [np.isin(rows, found) for found, _ in index.postings.lookup(hashes(query.terms))]
    )
    alike = 2 * has[~is_number].sum(axis=0) >= max((~is_number).sum(), 1)
    numbered = index.passages["traits"][rows] & traits.HAS_NUMBER > 0
    return np.asarray(alike & numbered & ~has[is_number].any(axis=0))
