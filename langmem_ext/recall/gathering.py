"""The first step of recall: the lines that might bear on a query, from every source."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.reader.labels import KINDS as SENTENCE_KINDS
from langmem_ext.reader.reader import TELLING
from langmem_ext.recall.index.columns import Rows, beyond, highest, occurrence
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.matching import COPIES, Matches
from langmem_ext.recall.query import Scope
from langmem_ext.recall.successors import Successors
from langmem_ext.recall.visibility import AGENT, EPISODE, Mask, tool_traffic
from langmem_ext.storage.columns import micros
from langmem_ext.support.arrays import Floats, dots

PASSAGES, REPLIES, SENTENCES, MEMORIES, RULES = 80, 12, 80, 8, 40
LISTED = 400
"""The sentences that are gathered for a list or an overview."""
_DISCUSSIONS, _DISCUSSION_PASSAGES, _BEST_OF_A_DISCUSSION = 3, 12, 3
_ENDING_MESSAGES = 3
_SEEDS, _LINKED = 20, 50
_WHOLE = 0.75
"""A sentence that is this much of its passage is no line of its own."""
_PLAUSIBLE = 0.1


def _kinds(*names: str) -> Mask:
    return np.isin(SENTENCE_KINDS, names)


_ENTRIES, _RULES = _kinds("log", "todo"), _kinds("rule", "always", "decision")
_LASTING = _kinds("safety", "always", "rule", "taste", "fact", "change")


@dataclass(frozen=True)
class Pool:
    """Candidate lines. A line is a passage, or one sentence of a user's longer passage."""

    index: SpaceIndex
    passages: Rows
    sentences: Rows
    """The line's sentence, or the one in it that is nearest to the query. With none, -1."""
    is_part: Mask
    discussions: Floats
    """For each of the space's sessions, how far its best passages trail the best session's."""
    ending: Rows
    """The passages that closed the user's last conversation."""

    def __len__(self) -> int:
        return len(self.passages)

    @cached_property
    def seqs(self) -> NDArray[np.int32]:
        return np.asarray(self.index.passages["seq"][self.passages])

    def column(self, name: str) -> NDArray[Any]:
        """One that passages and sentences both have, such as "start", for each line."""
        values = self.index.passages[name][self.passages]
        values[self.is_part] = self.index.statements[name][self.sentences[self.is_part]]
        return np.asarray(values)


def gather(
    matches: Matches, successors: Successors, scope: Scope, size: int, also: Collection[int] = ()
) -> Pool:
    """`size` is the least number of passages. The records `also` are always taken."""
    index, table = matches.index, matches.index.passages
    best = _passages(matches, size)
    if scope.for_model and matches.query.chance_of("overview") > 0.8:
        best = best[:0]  # It names nothing, so its likeness to a message means nothing.
    discussions, ending = _discussions(matches, best), _last_ending(matches, scope)
    sources = [
        best,
        _memories(matches),
        _ends_of(matches, discussions) if len(best) else best,
        ending,
        table.overlapping(index.statements, _sentences(matches))[1],
        table.of([*also, *_related(matches, successors, best)]),
    ]
    rows = np.unique(np.concatenate(sources))
    inside = index.statements.overlapping(table, rows)[1]
    links = [*successors.of_pins, *(link for row in inside.tolist() for link in successors.of(row))]
    later = np.array([link.row for link in links], np.intp)
    rows = np.union1d(rows, table.overlapping(index.statements, later)[1])
    # Only a question about an earlier exchange needs the message that a pin was taken from.
    pinned = successors.pinned[: None if matches.query.chance_of("past", "reply") < 0.5 else 0]
    return Pool(index, *_lines(matches, rows[matches.visible[rows]], pinned), discussions, ending)


def _lines(matches: Matches, rows: Rows, pinned: Rows) -> tuple[Rows, Rows, Mask]:
    """A passage that has one of the `pinned` sentences gives way to its other sentences."""
    index, aim = matches.index, matches.query.aim
    places, inside = index.statements.overlapping(index.passages, rows)
    said, around = index.statements.at(inside), index.passages.at(rows[places])
    nearness = np.log(said["telling"].astype(np.float32) + 0.01) / 30
    if aim and len(inside):
        nearness += dots(index.statements.vectors[inside], aim.need)
    nearest, order = np.full(len(rows), -1), np.argsort(nearness, kind="stable")
    nearest[places[order]] = inside[order]
    parts = said["stop"] - said["start"] < _WHOLE * (around["stop"] - around["start"])
    spoken = index.records["kind"][said["seq"]] == EPISODE
    is_pin = spoken & np.isin(said["signature"], index.statements["signature"][pinned])
    whole = ~np.isin(np.arange(len(rows)), places[is_pin])
    parts = (parts | ~whole[places]) & (said["telling"] >= TELLING) & spoken & ~is_pin
    return (
        np.concatenate([rows[whole], rows[places[parts]]]),
        np.concatenate([nearest[whole], inside[parts]]),
        np.arange(whole.sum() + parts.sum()) >= whole.sum(),
    )


def _passages(matches: Matches, size: int) -> Rows:
    """An assistant writes far more than its user, and mostly on topic, so its share is capped."""
    records, seqs = matches.index.records, matches.index.passages["seq"]
    is_reply = ((records["source"] >= AGENT) & (records["kind"] == EPISODE))[seqs]
    replies = REPLIES + round((PASSAGES - REPLIES) * matches.query.chance_of("reply"))
    shares = ((~is_reply, PASSAGES), (is_reply, replies))
    return np.concatenate([matches.shortlist(max(size, most), among) for among, most in shares])


def _memories(matches: Matches) -> Rows:
    """Saved and extracted ones, which any number of messages must not crowd out."""
    index = matches.index
    if not index.sources:
        return np.zeros(0, np.intp)
    return matches.shortlist(MEMORIES, (index.records["kind"] != EPISODE)[index.passages["seq"]])


def _sentences(matches: Matches) -> Rows:
    """What the user has told that lies where the query's needs do, and the rules on its topics."""
    index, query, table = matches.index, matches.query, matches.index.statements
    shown = np.zeros(len(index.records), bool)
    shown[index.passages["seq"][matches.visible]] = True
    rows = np.flatnonzero(shown[table["seq"]] & table["live"] & (table["telling"] >= TELLING))
    if not (query.aim and len(rows) and (query.encoded or query.chance_of("overview") > 0.5)):
        return rows[:0]
    said, listing, overview = table.at(rows), query.chance_of("list"), query.chance_of("overview")
    needed = query.aim.topics[said["topic"]]
    promise = table.vectors.cosines(query.aim.need)[rows] + 0.1 * needed
    promise += 0.3 * matches.in_period(index.records["valid_from"][said["seq"]])
    promise += 0.3 * listing * _ENTRIES[said["kind"]]
    if overview > _PLAUSIBLE:
        lasting = np.flatnonzero(_LASTING[said["kind"]] & (said["telling"] > 0.5))[::-1]
        promise[lasting] += overview * (0.5 + 1 / (1 + occurrence(said["topic"][lasting])))
    most = LISTED if listing + overview > _PLAUSIBLE else SENTENCES
    order = highest(promise, 4 * most)
    order = order[np.lexsort((-said["id"][order], -promise[order]))]
    copies = beyond(said["signature"][order], COPIES) & ~_ENTRIES[said["kind"][order]]
    rules = np.flatnonzero(_RULES[said["kind"]] & (needed > _PLAUSIBLE))
    return np.asarray(
        rows[np.union1d(order[~copies][:most], rules[highest(promise[rules], RULES)])]
    )


def _discussions(matches: Matches, best: Rows) -> Floats:
    """A session is as good as the mean of its best few passages."""
    scores = np.zeros(len(matches.index.sessions), np.float32)
    own = matches.own(best)
    order = np.argsort(-own, kind="stable")
    sessions = matches.index.passages["session"][best[order]]
    counted = ~beyond(sessions, _BEST_OF_A_DISCUSSION)
    np.add.at(scores, sessions[counted], (own[order] - own.min(initial=1))[counted])
    return np.asarray((scores - scores.max(initial=0)) / _BEST_OF_A_DISCUSSION)


def _ends_of(matches: Matches, discussions: Floats) -> Rows:
    """The last passages of the best discussions, which seldom name their subject any more."""
    index, leading = matches.index, highest(discussions, _DISCUSSIONS)
    leading = leading[(discussions[leading] > discussions.min(initial=0)) | (len(discussions) < 2)]
    rows = [index.sessions["last"][leading[index.sessions["rows"][leading] > 1]].astype(np.intp)]
    while len(rows) < _DISCUSSION_PASSAGES:
        rows.append(index.passages["previous"][rows[-1]].astype(np.intp))
    return np.concatenate(rows) if matches.query.encoded else rows[0][:0]


def _last_ending(matches: Matches, scope: Scope) -> Rows:
    """How the user's last other conversation began and ended, less its calls and their results."""
    index, query = matches.index, matches.query
    if query.terms and query.chance_of("resume", "leaning") < _PLAUSIBLE:
        return np.zeros(0, np.intp)
    last = index.sessions["last"][index.sessions["rows"] > 0]
    owners = index.records.at(index.passages["seq"][last])
    spoken, heard = matches.visible & ~tool_traffic(index), np.zeros(len(index.sessions), bool)
    heard[index.passages["session"][spoken]] = True
    earlier = (owners["kind"] == EPISODE) & (owners["valid_from"] <= micros(scope.now))
    earlier &= heard[index.passages["session"][last]] & (
        owners["thread"] != index.threads.get(scope.thread_id, -1)
    )
    if not earlier.any():
        return np.zeros(0, np.intp)
    latest = last[earlier][np.lexsort((last[earlier], owners["valid_from"][earlier]))[-1]]
    rows = np.flatnonzero(index.passages["session"] == index.passages["session"][latest])
    seqs = np.unique(index.passages["seq"][rows[spoken[rows]]])
    # A report opens with the outcome, and closes with what is left to do.
    ends = [index.passages.of([seq])[[0, -1]] for seq in (*seqs[:1], *seqs[-_ENDING_MESSAGES:])]
    return np.unique(np.array(ends, np.intp))


def _related(matches: Matches, successors: Successors, best: Rows) -> set[int]:
    """The memories that come of the best records, replace them, or are near them in the graph."""
    index, graph = matches.index, matches.index.graph
    if not index.sources:
        return set()
    seqs = index.passages["seq"][best].tolist()
    found = {*seqs[:_SEEDS], *(seq for each in seqs for seq in index.derived.get(each, ()))}
    found.update(sorted(set(graph.named_in(matches.query.text)))[-_LINKED:] if len(graph) else ())
    frontier = found
    for _ in range(2):
        frontier = set(
            sorted({other for seq in frontier for other in graph.beside(seq)})[-_LINKED:]
        )
        found = found | frontier
    return found.union(*map(successors.of_message, seqs))
