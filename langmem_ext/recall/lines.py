"""Scored lines with their text, their marks, and what they need in order to make sense."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from langmem_ext.reader import traits
from langmem_ext.recall import circumstances
from langmem_ext.recall.gathering import Pool
from langmem_ext.recall.index.columns import Rows
from langmem_ext.recall.successors import SURE, Successors
from langmem_ext.recall.visibility import EPISODE, Mask
from langmem_ext.records import Entry, Hit
from langmem_ext.storage import entries, passages, withheld
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.turn_state import Ended
from langmem_ext.text import answers
from langmem_ext.text.sentences import WITHHELD, Span, replaced, sentence_around, sentences

_SHORT_ANSWER, _WHOLE_MEMORY, _LONGEST_FRAME = 320, 2_500, 200
_NEARBY = 200
_DEEPEST = 2
"""A successor's own successors come along, and no more."""


@dataclass(frozen=True, kw_only=True)
class Found:
    """A part of a record that a search has found."""

    space_id: int
    entry: Entry
    span: Span
    hidden: Sequence[Span] = ()
    """The parts of it that are withheld."""
    score: float = 0
    decisive: float = 0
    """The chance that, if it is needed at all, there is no answer without it."""
    why: Mapping[str, float] = field(default_factory=dict)
    merged: Sequence[int] = ()
    """The seqs of the records that it stands for."""
    topic: str | None = None
    belongs_in_a_list: bool = False
    """Whether it has a to-do, or an entry of a series."""
    private: float = 0
    borrowed: bool = False
    """Whether it has words that its speaker quoted or played, or that a host added."""
    ended: Sequence[Ended] = ()
    companions: Sequence["Found"] = ()
    role: str = ""
    """For a companion, what it is to the line that it comes with."""

    @property
    def text(self) -> str:
        return replaced(self.entry.text[slice(*self.span)], self.hidden, WITHHELD)

    def hit(self) -> Hit:
        record = self.entry.public()
        return Hit(record=record, text=self.text, score=self.score, why=self.why, topic=self.topic)


class Lines:
    """Some of a pool's lines. All the records that they may need are read in one query."""

    def __init__(
        self, space: StoredSpace, pool: Pool, chosen: Rows, successors: Successors, allowed: Mask
    ) -> None:
        self._space, self._pool, self._index = space, pool, pool.index
        self._successors, self._allowed = successors, allowed
        self._private = circumstances.private(pool)
        self._askers = circumstances.askers(pool.index, pool.passages)
        self._spans = np.column_stack([pool.column("start"), pool.column("stop")])
        seqs = {*pool.seqs[chosen].tolist()}
        seqs |= {
            other for seq in seqs for after in (False, True) for other in self._beside(seq, after)
        }
        seqs |= {memory for seq in seqs for memory in successors.of_message(seq)}
        told = self._index.statements
        rows = told.of([*seqs, *self._index.passages["seq"][self._askers[chosen]]]).tolist()
        for _ in range(_DEEPEST):
            rows = [link.row for row in rows for link in successors.of(row)]
            seqs.update(told["seq"][rows].tolist())
        self._records = {entry.seq: entry for entry in entries.by_seqs(space, seqs)}

    def passage(self, line: int) -> Found | None:
        """The whole passage that a line is in. None if it has gone since the index was read."""
        here = self._index.passages.at([self._pool.passages[line]])
        if (entry := self._records.get(here["seq"].item())) is None:
            return None
        span = here["start"].item(), here["stop"].item()
        found = self._found(entry, (0, len(entry.text)) if span[0] == passages.CUE else span)
        return replace(found, topic=traits.topic(here["traits"].item()))

    def for_model(self, line: int) -> Found | None:
        """None also if nothing is left of it."""
        if (found := self.passage(line)) is None:
            return None
        entry, span, is_part = found.entry, found.span, bool(self._pool.is_part[line])
        bits = self._index.passages["traits"].item(self._pool.passages[line])
        if entry.kind != "episode":
            span = (0, len(entry.text)) if len(entry.text) <= _WHOLE_MEMORY else span
        elif is_part and not self._leans(entry):
            span = self._sentence(entry, (self._spans.item(line, 0), self._spans.item(line, 1)))
        else:
            span = self._without_host(entry, span)
        if span[0] >= span[1] or (found := self._told(entry, span, _DEEPEST)).text == WITHHELD:
            return None
        return replace(
            found,
            topic=found.topic or traits.topic(bits),
            private=max(found.private, self._private.item(line)),
            companions=[*found.companions, *self._context(found, line)],
        )

    def _found(self, entry: Entry, span: Span, role: str = "") -> Found:
        hidden = withheld.in_passage(self._space, entry, span)
        return Found(space_id=self._space.id, entry=entry, span=span, hidden=hidden, role=role)

    def _told(self, entry: Entry, span: Span, depth: int, role: str = "") -> Found:
        """With what the reader found in its sentences, and what has come after them."""
        found, table = self._found(entry, span, role), self._index.statements
        if not len(rows := self._within(entry, span)):
            return found
        labels, later, ended = self._index.labels(rows), [], []
        for row in rows.tolist() if depth else ():
            for mark, successor in self._after(row, entry, depth):
                later.append(successor)
                start, stop = max(table["start"].item(row), span[0]), table["stop"].item(row)
                at = micros(successor.entry.valid_from)
                ended += [Ended(start, min(stop, span[1]), mark, at)] if mark else []
        voiced = (labels.of("own") < 0.5) & (labels.telling + labels.of("host") > 0.3)
        return replace(
            found,
            topic=traits.topic_of(labels),
            belongs_in_a_list=bool(labels.of("log", "todo").max() > 0.3),
            private=float(labels.private.max()),
            borrowed=entry.kind == "episode" and bool(voiced.any()),
            ended=ended,
            companions=later,
        )

    def _after(self, row: int, entry: Entry, depth: int) -> Iterator[tuple[str, Found]]:
        """A sentence's successors, each with the link's kind if that is sure.

        Of the unsure ones, only a line's own likeliest comes along.
        """
        table = self._index.statements
        links = [link for link in self._successors.of(row) if link.kind != "repeats"]
        for place, link in enumerate(links):
            wanted = link.chance >= SURE or (depth == _DEEPEST and not place)
            if wanted and (new := self._records.get(table["seq"].item(link.row))):
                span = self._sentence(
                    new, (table["start"].item(link.row), table["stop"].item(link.row))
                )
                successor = self._told(new, span, depth - 1, f"said after {entry.id}")
                if successor.text != WITHHELD:
                    yield link.kind if link.chance >= SURE else "", successor

    def _context(self, found: Found, line: int) -> Iterator[Found]:
        entry, index = found.entry, self._index
        for seq in self._successors.of_message(entry.seq) & self._records.keys():
            memory = self._records[seq]
            yield self._told(memory, (0, len(memory.text)), 0, f"said after {entry.id}")
        if entry.kind != "episode":
            return
        before, after = (
            next(filter(None, map(self._records.get, self._beside(entry.seq, side))), None)
            for side in (False, True)
        )
        if entry.source == "agent":
            # A reply repeats what it was told, which may have changed since.
            for row in index.statements.overlapping(index.passages, self._askers[[line]])[1]:
                yield from (new for mark, new in self._after(row, entry, _DEEPEST) if mark)
            if after and after.source == "user" and after.traits & traits.PICKS:
                span = (0, min(len(after.text), _SHORT_ANSWER))
                yield self._told(after, span, 1, f"answers {entry.id}")
        elif before and before.source == "agent" and self._leans(entry):
            picks = bool(entry.traits & traits.PICKS)
            if asked := answers.antecedent(entry.text, before.text, picks=picks):
                yield self._found(before, asked, f"answered by {entry.id}")
        if found.borrowed and found.span[0] > (
            start := self._without_host(entry, (0, found.span[0]))[0]
        ):
            _, stop = next(sentences(entry.text[start : start + _LONGEST_FRAME]), (0, 0))
            if stop and start + stop <= found.span[0]:
                yield self._found(entry, (start, start + stop), f"introduces {entry.id}")

    def _beside(self, seq: int, after: bool) -> list[int]:
        """The message before or after this one in its thread, if the later is a short answer."""
        records, table = self._index.records, self._index.passages
        step = 1 if after else -1
        near = np.arange(seq + step, min(max(seq + step * _NEARBY, 0), len(records)), step)
        same = (records["thread"][near] == records["thread"][seq]) & self._allowed[near]
        other: list[int] = near[same & (records["kind"][near] == EPISODE)][:1].tolist()
        rows = table.of(other if after else [seq])[:1]
        return other if (table["traits"][rows] & (traits.LEANS | traits.PICKS)).any() else []

    def _leans(self, entry: Entry) -> bool:
        short = entry.source == "user" and len(entry.text) <= _SHORT_ANSWER
        return short and bool(entry.traits & (traits.LEANS | traits.PICKS))

    def _within(self, entry: Entry, span: Span) -> Rows:
        table = self._index.statements
        rows = table.of([entry.seq])
        return np.asarray(rows[(table["start"][rows] < span[1]) & (span[0] < table["stop"][rows])])

    def _sentence(self, entry: Entry, clause: Span) -> Span:
        """A clause is shown in its sentence, unless the rest is private or a host's."""
        whole = self._without_host(entry, sentence_around(entry.text, clause))
        own, around = (self._index.labels(self._within(entry, s)).private for s in (clause, whole))
        hides = traits.private(entry.traits) if len(around) == len(own) else around.max(initial=0)
        return whole if whole[0] < whole[1] and hides < own.max(initial=0) + 0.3 else clause

    def _without_host(self, entry: Entry, span: Span) -> Span:
        """Less what a gateway or an editor has put before and after the user's words."""
        (start, stop), table, rows = span, self._index.statements, self._within(entry, span)
        added = table.at(rows[self._index.labels(rows).of("host") > 0.5])
        wrappers = list(zip(added["start"].tolist(), added["stop"].tolist(), strict=True))
        for first, last in wrappers:
            start = last if not entry.text[start:first].strip() else start
        for first, last in reversed(wrappers):
            stop = first if not entry.text[last:stop].strip() else stop
        kept = entry.text[start:stop]
        return stop - len(kept.lstrip()), start + len(kept.rstrip())
