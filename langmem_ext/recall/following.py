"""Passing chances along links: to what replaced a line, was made of it, or ended its discussion."""

from collections import defaultdict

import numpy as np

from langmem_ext.reader.labels import ASKING_BACK
from langmem_ext.recall.gathering import Pool
from langmem_ext.recall.index.columns import highest
from langmem_ext.recall.query import Query
from langmem_ext.recall.successors import SURE, Successors, is_entry
from langmem_ext.recall.visibility import EPISODE
from langmem_ext.support.arrays import Floats

_HOP, _SEEDS, _HOP_WIDTH = 0.6, 5, 3
"""The share of a memory's chance that reaches its best few neighbours in the graph."""
_STANDS_IN = 0.25
"""A memory that has this share of its message's chance says what the query wants of it."""
_SAID_ALREADY, _THE_REST, _COPY, _KEPT_FOR_THE_PAST = 0.02, 0.3, 1e-4, 0.7
_UNSURE, _ENDING, _DISCUSSION_TURNS = 0.8, 0.5, 4
_KEPT_IF_REPEATED = 0.5
"""Nothing marks a repeated line, so a wrong link must not make it vanish."""


class Followed:
    """The pool's lines with their final `scores`.

    `lifts` names the link that raised a line, and `merged` the records that a line stands for.
    """

    def __init__(
        self,
        pool: Pool,
        chances: Floats,
        exact: Floats,
        query: Query,
        successors: Successors,
        *,
        for_model: bool,
    ) -> None:
        """`exact` is the share of the query's identifiers that each line has."""
        self._pool, self._index, self._successors = pool, pool.index, successors
        self.scores = chances.astype(float)
        self.lifts: dict[int, str] = {}
        self.merged: dict[int, list[int]] = defaultdict(list)
        self._of_record: dict[int, list[int]] = defaultdict(list)
        for line in np.argsort(-chances, kind="stable").tolist():
            self._of_record[pool.seqs.item(line)].append(line)
        # Whoever reads hits one by one may be looking for the old words themselves.
        looks_back = max(query.chance_of("past", "reply"), 0 if for_model else 0.5)
        self._past = _KEPT_FOR_THE_PAST * looks_back
        if self._index.sources:
            self._to_replacing_memories()
            self._to_memories()
            self._through_graph()
        self._to_ending(1 - query.chance_of(*ASKING_BACK))
        self._to_successors(exact)
        self._from_copies(listing=query.chance_of("list") > 0.5)

    def _lift(self, line: int, score: float, reason: str) -> None:
        if score > self.scores[line]:
            self.scores[line], self.lifts[line] = score, reason

    def _best(self, seq: int) -> int:
        return self._of_record[seq][0]

    def _to_successors(self, exact: Floats) -> None:
        """Whatever wants an old fact wants the new one, and only the past still wants the old."""
        pool, own = self._pool, self.scores.copy()
        line_of = {row: line for line, row in enumerate(pool.sentences.tolist()) if row >= 0}
        passed = [(line_of[e.row], e.chance) for e in self._successors.of_pins if e.row in line_of]
        for line, row in enumerate(pool.sentences.tolist()):
            for link in self._successors.of(row) if row >= 0 else ():
                if link.row in line_of and exact[line_of[link.row]] < exact[line]:
                    continue  # The query names this very ticket or order, and not the later one.
                sure = link.chance >= SURE
                share = (1 if sure and link.kind != "repeats" else link.chance * _UNSURE) * (
                    self._past if link.kind == "closes" else 1
                )
                passed += [(line_of[link.row], share * own[line])] if link.row in line_of else []
                kept = 1 - (1 - self._past) * link.chance ** (1 if sure else 2)
                kept = max(kept, _KEPT_IF_REPEATED) if link.kind == "repeats" else kept
                self.scores[line] = min(self.scores[line], own[line] * kept)
        for line, score in passed:
            self._lift(line, score, "update")

    def _to_ending(self, share: float) -> None:
        """If the best line is a question, a complaint or a reply, how that ended matters too."""
        pool, table, best = self._pool, self._index.passages, int(self.scores.argmax())
        session, row = table["session"][pool.passages[best]], pool.sentences.item(best)
        if self._index.among_people or self._index.sessions["rows"][session] < _DISCUSSION_TURNS:
            return
        if row >= 0:
            share *= float(self._index.labels([row]).of("state", "ask", "none", "decision")[0])
        rows = [self._index.sessions["last"][session]]
        while len(rows) < _DISCUSSION_TURNS:
            rows.append(table["previous"][rows[-1]])
        closing = np.flatnonzero(np.isin(pool.passages, rows) & ~pool.is_part)
        # Thanks and goodbyes come last of all, but they say the least.
        for line in closing[highest(table["length"][pool.passages[closing]], 2)].tolist():
            self._lift(line, _ENDING * share * self.scores[best], "discussion")

    def _to_replacing_memories(self) -> None:
        for seq in list(self._of_record):
            if replacing := self._successors.of_message(seq) & self._of_record.keys():
                # The query may be about something else that the message said, which still holds.
                holding = self._index.derived[seq] & self._of_record.keys()
                rival = max((self.scores[self._best(other)] for other in holding), default=0)
                score = self.scores[self._best(seq)]
                for line in map(self._best, replacing):
                    aside = self.scores[line] < _STANDS_IN * rival
                    self._lift(line, score * (_SAID_ALREADY if aside else 1), "update")
                self.scores[self._of_record[seq]] *= _KEPT_FOR_THE_PAST

    def _to_memories(self) -> None:
        """A memory stands for its message, unless the match is in a part that it left out."""
        lengths = self._index.passages["length"][self._pool.passages]
        for seq, lines in self._of_record.items():
            derived = self._index.derived.get(seq, set()) & self._of_record.keys()
            if not derived:
                continue
            best, score = max(map(self._best, derived), key=self.scores.item), self.scores[lines[0]]
            says_all = lengths[best] >= 0.8 * lengths[lines[0]]
            if says_all or self.scores[best] >= _STANDS_IN * score:
                self._lift(best, score, "source")
                self.merged[best].append(seq)
                self.scores[lines] *= _COPY if says_all else _THE_REST
            else:
                self.merged[lines[0]] += derived

    def _through_graph(self) -> None:
        graph, seqs = self._index.graph, self._pool.seqs
        frontier = np.argsort(-self.scores)[:_SEEDS].tolist() if len(graph) else []
        for _ in range(2):
            reached = []
            for start in frontier:
                beside = graph.beside(seqs.item(start)) & self._of_record.keys()
                lower = (n for n in map(self._best, beside) if self.scores[n] < self.scores[start])
                lines = sorted(lower, key=lambda line: -self.scores[line])
                for place, line in enumerate(lines[:_HOP_WIDTH], 1):
                    self._lift(line, self.scores[start] * _HOP**place, "graph")
                    reached.append(line)
            frontier = reached

    def _from_copies(self, *, listing: bool) -> None:
        """Of the same words said again, the latest stand for all. In a series, each counts."""
        pool, groups = self._pool, defaultdict(list)
        owners = self._index.records.at(pool.seqs)
        columns = (pool.column("signature"), owners["author"], owners["kind"] == EPISODE)
        keys = list(zip(*(column.tolist() for column in columns), strict=True))
        for line in np.lexsort((-pool.seqs, -owners["valid_from"])).tolist():
            groups[keys[line]].append(line)
        for latest, *earlier in groups.values() if not listing else ():
            for line in earlier:
                other = pool.seqs[line] != pool.seqs[latest]
                if (
                    other
                    and self._same(line, latest)
                    and not is_entry(self._index, pool.sentences.item(line))
                ):
                    self._lift(latest, self.scores[line], "repeated")
                    self.scores[line] *= _COPY

    def _same(self, line: int, other: int) -> bool:
        pool, both = self._pool, [line, other]
        if pool.is_part[both].any():
            one, two = self._index.statements.vectors[pool.sentences[both]]
        else:
            one, two = self._index.vectors[pool.passages[both]]
        return bool(np.allclose(one, two, atol=0.01))
