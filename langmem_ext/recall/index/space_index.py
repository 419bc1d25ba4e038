"""A space's in-process search index. It holds numbers and ids; text stays in the database."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from langmem_ext.reader import links, slots, traits
from langmem_ext.reader.labels import SENTENCE_LABELS, Labels
from langmem_ext.recall.graph import Graph
from langmem_ext.recall.index.call_trail import CallTrail
from langmem_ext.recall.index.columns import Columns, Rows
from langmem_ext.recall.index.link_table import LinkTable
from langmem_ext.recall.index.passage_table import PassageTable
from langmem_ext.recall.index.postings import Postings
from langmem_ext.recall.index.sessions import Sessions
from langmem_ext.records import KINDS, SOURCES, STATUSES
from langmem_ext.storage import entries, passages
from langmem_ext.storage.passages import NUMBER_BITS
from langmem_ext.storage.spaces import StoredSpace

NEVER = np.iinfo(np.int64).max
_TOKEN_CACHE = 4_000
_STORED = {
    **dict.fromkeys(("valid_from", "valid_to", "expires_at"), "i8"),
    **dict.fromkeys(("confidence", "feedback"), "f4"),
    **dict.fromkeys(("author", "thread"), "i4"),
    **dict.fromkeys(("kind", "status", "source"), "i1"),
}


class _Source:
    """Reads what is too large to keep, through the transaction of whoever is using the index."""

    space: StoredSpace | None = None

    def vectors(self, ids: list[int]) -> dict[int, bytes]:
        assert self.space
        return passages.vectors(self.space, ids)

    def tokens(self, ids: list[int]) -> dict[int, bytes | None]:
        assert self.space
        return passages.tokens(self.space, ids)


class SpaceIndex:
    """`records` is indexed by seq. `passages`, `vectors` and `postings` share their rows.

    `statements` are the sentences that tell something, and those that a host added.
    """

    def __init__(self, *, foreign: bool = False) -> None:
        self.version = self.epoch = -1
        self.foreign = foreign
        """Whether the database has changed to another encoder, so that only keywords will do."""
        self._source = _Source()
        self.records = Columns(**_STORED)
        chain = dict.fromkeys(("length", "previous", "next", "session", "turn"), "i4")
        self.passages = PassageTable(self._source.vectors, **chain)
        self.statements = PassageTable(
            self._source.vectors,
            labels=f"{len(SENTENCE_LABELS)}u1",
            terms=f"{links.TERMS}u2",
            telling="f2",
            directing="f2",
            topic="u1",
            kind="u1",
            slot="i1",
        )
        self.links = LinkTable(self.statements)
        self.vectors = self.passages.vectors
        self.sessions = Sessions(self.passages)
        self.calls = CallTrail()
        self.postings = Postings()
        self.graph = Graph()
        self._kinds: set[str] = set()
        self.authors: dict[str | None, int] = {None: 0}
        self.threads: dict[str | None, int] = {None: 0}
        self.sources: dict[int, list[int]] = {}
        self.derived: dict[int, set[int]] = defaultdict(set)
        self.successor: dict[int, int] = {}
        self._tokens: dict[int, bytes | None] = {}
        self._last_seq = 0

    @property
    def nbytes(self) -> int:
        parts = (self.records, self.passages, self.statements, self.sessions, self.postings)
        objects = 150 * len(self.threads) + 500 * len(self.sources) + 1_000 * len(self.graph)
        objects += 1_000 * min(len(self.passages), _TOKEN_CACHE)
        return 12_000 + sum(part.nbytes for part in (*parts, self.links, self.calls)) + objects

    @property
    def among_people(self) -> bool:
        """Whether it has chats between named people, and not only with an agent."""
        return len(self.authors) > 2

    @property
    def wasteful(self) -> bool:
        """Whether so many of its rows were removed that it is better loaded afresh."""
        return self.passages.removed > 1_000 + len(self.passages) // 4

    def may_hold(self, kinds: Collection[str] | None) -> bool:
        """A quick test. With None, of any kind."""
        return self.postings.rows > 0 and (kinds is None or not self._kinds.isdisjoint(kinds))

    @contextmanager
    def reading(self, space: StoredSpace) -> Iterator[None]:
        """Meanwhile, what is too large to keep is read through this space's transaction."""
        self._source.space = space
        try:
            yield
        finally:
            self._source.space = None

    def labels(self, rows: Rows | list[int]) -> Labels:
        """The labels of these `statements`."""
        return Labels.of_bytes(self.statements["labels"][rows])

    def tokens(self, ids: list[int]) -> Mapping[int, bytes | None]:
        """Token vectors are too large to keep them all, so only the lately used ones stay."""
        if len(self._tokens) > _TOKEN_CACHE:
            self._tokens = {}
        if missing := [passage_id for passage_id in ids if not self._tokens.get(passage_id)]:
            self._tokens |= self._source.tokens(missing)
        return self._tokens

    def catch_up(self, space: StoredSpace, removed: Sequence[int] = ()) -> None:
        """`removed` are the records whose passages have been deleted or replaced meanwhile."""
        self.records.grow(space.last_seq + 1)
        known = self._last_seq
        if removed:
            self._replace(space, [seq for seq in removed if seq <= known])
            self._unlink(set(removed) - {e.seq for e in entries.by_seqs(space, removed)})
        changed = bool(removed)
        for rows in passages.changed_records(space, self.version):
            self._note_records(space, rows)
            self._fill(space, [row.seq for row in rows if row.seq <= known])
            changed = True
        for rows in passages.after(space, known) if changed else ():
            self._chain(self._append(rows))
            self._last_seq = rows[-1].id >> NUMBER_BITS
        self.version, self.epoch = space.version, space.epoch

    def _note_records(self, space: StoredSpace, rows: Sequence[Any]) -> None:
        values, linked = [], []
        for row in rows:
            seq, kind, status, source, confidence, feedback, *rest = row
            valid_from, valid_to, expires_at, author, thread, sources, triple, successor = rest
            speaker = author if source == "user" else None
            self._kinds.add(kind)
            values.append(
                (
                    *(seq, valid_from, NEVER if valid_to is None else valid_to),
                    *(expires_at or NEVER, confidence, feedback),
                    self.authors.setdefault(speaker, len(self.authors)),
                    self.threads.setdefault(thread, len(self.threads)),
                    *(KINDS.index(kind), STATUSES.index(status), SOURCES.index(source)),
                )
            )
            if kind not in ("episode", "summary"):
                linked.append((seq, json.loads(sources or "[]"), triple, successor))
        seqs, *columns = map(list, zip(*values, strict=True))
        for name, column in zip(_STORED, columns, strict=True):
            self.records[name][seqs] = column
        named = {i for _, sources, _, successor in linked for i in (*sources, successor) if i}
        seq_of = entries.seqs_by_id(space, named)
        for seq, sources, triple, successor in linked:
            self._drop_links(seq)
            self.sources[seq] = [seq_of[i] for i in sources if i in seq_of]
            for episode in self.sources[seq]:
                self.derived[episode].add(seq)
            if successor in seq_of:
                self.successor[seq] = seq_of[successor]
            if triple:
                self.graph.add(seq, json.loads(triple))

    def _drop_links(self, seq: int) -> None:
        for episode in self.sources.pop(seq, ()):
            self.derived[episode].discard(seq)
        self.successor.pop(seq, None)
        self.graph.remove(seq)

    def _unlink(self, gone: set[int]) -> None:
        for seq in gone:
            self._drop_links(seq)
            for memory in self.derived.pop(seq, ()):
                self.sources[memory] = [other for other in self.sources[memory] if other != seq]
        if not gone.isdisjoint(self.successor.values()):
            self.successor = {old: new for old, new in self.successor.items() if new not in gone}

    def _replace(self, space: StoredSpace, seqs: list[int]) -> None:
        """A record's new passages go at the end of the table, and in its old place in the chain."""
        table = self.passages
        old = table.at(rows := table.remove(seqs))
        self.statements.remove(seqs)
        self.postings.remove(rows, old["length"])
        for passage_id in old["id"].tolist():
            self._tokens.pop(passage_id, None)
        session_of = dict(zip(old["seq"].tolist(), old["session"].tolist(), strict=True))
        new = self._append(passages.of_seqs(space, seqs))
        placed = np.isin(table["seq"][new], old["seq"])
        self._chain(new[~placed])
        table["session"][new[placed]] = [session_of[seq] for seq in table["seq"][new[placed]]]
        self.sessions.rechain(np.unique(old["session"]))

    def _append(self, stored: Sequence[Any]) -> Rows:
        """Returns the new rows of `passages`."""
        self._append_statements(stored)
        if not (whole := [row for row in stored if not row.traits & traits.SENTENCE]):
            return np.zeros(0, np.intp)
        rows = self.passages.append(whole)
        self.passages["length"][rows] = self.postings.extend([row.terms for row in whole])
        self._describe(rows, whole)
        return rows

    def _append_statements(self, stored: Sequence[Any]) -> None:
        if said := [row for row in stored if row.traits & traits.SENTENCE and row.labels]:
            rows, labels = self.statements.append(said), Labels.stored([row.labels for row in said])
            vectors = self.statements.set_vectors(rows, [row.vector for row in said])
            filled = slots.filled(vectors, labels).slots
            self.statements["slot"][rows] = np.where(filled.max(1) > 0.1, filled.argmax(1), -1)
            self.statements["labels"][rows] = np.round(255 * labels.chances)
            self.statements["terms"][rows] = links.short_terms([row.terms for row in said])
            self.statements["telling"][rows] = labels.of("own") * np.maximum(
                labels.telling, labels.of("choice")
            )
            self.statements["directing"][rows] = labels.directing
            self.statements["topic"][rows] = labels.topics.argmax(axis=1)
            self.statements["kind"][rows] = labels.kinds.argmax(axis=1)
            for row, each in zip(rows.tolist(), said, strict=True):
                if each.links:
                    self.links.add(row, each.links)

    def _describe(self, rows: Rows, stored: Sequence[Any]) -> None:
        self.passages.set_vectors(rows, [row.vector for row in stored])
        self.passages["traits"][rows] = [
            row.traits & traits.OF_FORM | traits.UNREAD if row.labels is None else row.traits
            for row in stored
        ]

    def _chain(self, rows: Rows) -> None:
        if len(rows):
            owners = self.records.at(self.passages["seq"][rows])
            threads = np.where(owners["kind"] == KINDS.index("episode"), owners["thread"], 0)
            self.sessions.extend(rows, threads, owners["valid_from"])
            calling = self.passages["traits"][rows] & traits.CALLS > 0
            calling &= owners["source"] == SOURCES.index("agent")
            by_user = (owners["source"] == SOURCES.index("user")) | (threads == 0)
            self.calls.extend(self.passages["seq"][rows], threads, calling, by_user)

    def _fill(self, space: StoredSpace, seqs: list[int]) -> None:
        """Pick up the vectors and the labels that these records have been given since."""
        here = self.passages.at(self.passages.of(seqs))
        unread = here["traits"] & traits.UNREAD > 0
        rows = self.passages.of(waiting := np.unique(here["seq"][unread | ~here["encoded"]]))
        if len(rows):
            stored = {row.id: row for row in passages.of_seqs(space, waiting.tolist())}
            ids, newly = self.passages["id"][rows].tolist(), set(here["seq"][unread].tolist())
            self._describe(rows, [stored[passage_id] for passage_id in ids])
            self._append_statements([r for r in stored.values() if r.id >> NUMBER_BITS in newly])
