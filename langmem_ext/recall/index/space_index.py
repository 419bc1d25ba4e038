"""A space's in-process search index. It holds numbers and ids; text stays in the database."""

import json
import zlib
from bisect import bisect_left
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import Floats, LocalEncoder
from langmem_ext.recall.graph import Graph
from langmem_ext.recall.index.indexing import GUESS_SHIFT, STATEMENT
from langmem_ext.recall.index.postings import Postings
from langmem_ext.recall.index.statement_index import StatementIndex, with_room, with_vectors
from langmem_ext.recall.statements import detector
from langmem_ext.records import KINDS, SOURCES, STATUSES
from langmem_ext.storage import passages, settings, spaces
from langmem_ext.storage.passages import NUMBER_BITS
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import process

NEVER = np.iinfo(np.int64).max
DAY = 86_400_000_000
CACHE_BYTES = 512_000_000
_TOKEN_CACHE = 4_000
_SESSION_GAP = DAY // 4

_RECORD = np.dtype(
    [
        *[(name, "i8") for name in ("valid_from", "valid_to", "expires_at")],
        *[(name, "f4") for name in ("confidence", "feedback")],
        *[(name, "i4") for name in ("author", "thread")],
        *[(name, "i1") for name in ("kind", "status", "source")],
    ],
    align=True,
)
_PASSAGE = np.dtype(
    [
        *[(name, "i8") for name in ("id", "traits")],
        ("signature", "u4"),
        *[(name, "i4") for name in ("seq", "start", "stop", "length")],
        *[(name, "i4") for name in ("previous", "next", "session", "turn")],
        *[(name, "?") for name in ("encoded", "asks_back")],
    ],
    align=True,
)


class SpaceIndex:
    """`records` is indexed by seq. `passages` and `vectors` share rows, in order of writing."""

    def __init__(self, *, default_encoder: bool = False) -> None:
        self.version = self.epoch = -1
        self.default_encoder = default_encoder
        self.statements = StatementIndex()
        self._last_id = 0
        self.foreign = False
        """Whether the database has changed to another encoder, so that only keywords will do."""
        self.records: NDArray[Any] = np.zeros(0, _RECORD)
        self._passages: NDArray[Any] = np.zeros(0, _PASSAGE)
        self._vectors: Floats = np.zeros((0, 0), np.float32)
        self.postings = Postings()
        self.graph = Graph()
        self.sessions = 0
        self.authors: dict[str | None, int] = {None: 0}
        self.threads: dict[str | None, int] = {None: 0}
        self.seq_of: dict[str, int] = {}
        self.sources: dict[int, list[int]] = {}
        self.derived: dict[int, set[int]] = defaultdict(set)
        self.successor: dict[int, int] = {}
        self._tokens: dict[int, bytes | None] = {}
        self._thread_ends: dict[int, tuple[int, int, int, int]] = {}

    @property
    def passages(self) -> NDArray[Any]:
        return self._passages[: self.postings.rows]

    @property
    def vectors(self) -> Floats:
        return self._vectors[: self.postings.rows]

    @property
    def nbytes(self) -> int:
        arrays = (
            self.records.nbytes
            + self._passages.nbytes
            + self._vectors.nbytes
            + self.statements.nbytes
        )
        objects = 130 * len(self.seq_of) + 300 * len(self.threads) + 500 * len(self.sources)
        objects += 1_000 * min(self.postings.rows, _TOKEN_CACHE)
        return 4_000 + arrays + self.postings.nbytes + objects + 1_000 * len(self.graph)

    def rows_of(self, seqs: Sequence[int]) -> NDArray[np.intp]:
        return np.isin(self.passages["seq"], seqs).nonzero()[0]

    def vector_of(self, seq: int, span: tuple[int, int]) -> Floats | None:
        """That of the first statement in the span, or else of the passage that holds it."""
        for rows, vectors in (
            (self.statements.rows, self.statements.vectors),
            (self.passages, self.vectors),
        ):
            first, last = (bisect_left(rows["seq"], each) for each in (seq, seq + 1))
            for row in range(first, last if vectors.shape[1] else 0):
                if rows["start"][row] < span[1] and span[0] < rows["stop"][row]:
                    return np.asarray(vectors[row])
        return None

    def informs(self) -> NDArray[np.bool_]:
        """By seq, which messages have a statement that is more likely something than nothing."""
        found, said = np.zeros(len(self.records), bool), self.statements
        found[said.rows["seq"][said.kinds[:, detector.NOTHING] < 0.5]] = True
        return found

    def tokens(self, space: StoredSpace, ids: list[int]) -> Mapping[int, bytes | None]:
        """Token vectors are too large to keep them all, so only the lately used ones stay."""
        if len(self._tokens) > _TOKEN_CACHE:
            self._tokens = {}
        if missing := [passage_id for passage_id in ids if not self._tokens.get(passage_id)]:
            self._tokens |= passages.tokens(space, missing)
        return self._tokens

    def catch_up(self, space: StoredSpace) -> None:
        self.records = with_room(self.records, space.last_seq + 1)
        changed = passages.changed_records(space, self.version)
        if changed:
            last = self._last_id
            self._note_records(changed)
            self._fill_vectors(
                space, [row.seq for row in changed if row.seq <= last >> NUMBER_BITS]
            )
            needed = self.postings.rows + (
                passages.count_after(space, last) if len(changed) > 99 else 0
            )
            for rows in passages.after(space, last):
                if whole := [row for row in rows if not row.traits & STATEMENT]:
                    self._append(whole, needed)
                if said := [row for row in rows if row.traits & STATEMENT]:
                    self.statements.append(said, default_encoder=self.default_encoder)
                self._last_id = rows[-1].id
        self.version, self.epoch = space.version, space.epoch

    def _note_records(self, rows: Sequence[Any]) -> None:
        seqs, values, linked = [], [], []
        for row in rows:
            seq, record_id, kind, status, source, confidence, feedback, *rest = row
            valid_from, valid_to, expires_at, author, thread, sources, triple, successor = rest
            self.seq_of[record_id] = seq
            seqs.append(seq)
            speaker = author if source == "user" else None
            values.append(
                (
                    *(valid_from, NEVER if valid_to is None else valid_to, expires_at or NEVER),
                    *(confidence, feedback),
                    self.authors.setdefault(speaker, len(self.authors)),
                    self.threads.setdefault(thread, len(self.threads)),
                    *(KINDS.index(kind), STATUSES.index(status), SOURCES.index(source)),
                )
            )
            if kind not in ("episode", "summary"):
                linked.append((seq, sources, triple, successor))
        self.records[seqs] = np.array(values, _RECORD)
        for seq, sources, triple, successor in linked:
            ids = json.loads(sources or "[]")
            self.sources[seq] = [self.seq_of[i] for i in ids if i in self.seq_of]
            for episode in self.sources[seq]:
                self.derived[episode].add(seq)
            self.successor.pop(seq, None)
            if successor in self.seq_of:
                self.successor[seq] = self.seq_of[successor]
            if triple:
                self.graph.add(seq, json.loads(triple))

    def _fill_vectors(self, space: StoredSpace, seqs: list[int]) -> None:
        if seqs:
            rows = self.rows_of(seqs)
            rows = rows[~self.passages["encoded"][rows]]
            ids = self.passages["id"][rows].tolist()
            found = passages.vectors(space, ids)
            self._set_vectors(rows, [found.get(passage_id) for passage_id in ids])
            said = np.flatnonzero(np.isin(self.statements.rows["seq"], seqs))
            found = passages.vectors(space, ids := self.statements.rows["id"][said].tolist())
            vectors = [found.get(passage_id) for passage_id in ids]
            self.statements.set_vectors(said, vectors, default_encoder=self.default_encoder)

    def _append(self, rows: Sequence[Any], needed: int) -> None:
        first, count = self.postings.rows, len(rows)
        self._passages = with_room(self._passages, max(first + count, needed))
        new = self._passages[first : first + count]
        new["id"], new["start"], new["stop"], new["traits"], terms, vectors = zip(
            *rows, strict=True
        )
        new["seq"] = new["id"] >> NUMBER_BITS
        new["signature"] = list(map(zlib.crc32, terms))
        new["length"] = self.postings.extend(terms)
        self._set_vectors(np.arange(first, first + count), vectors)
        self._link(first)

    def _set_vectors(self, rows: NDArray[np.intp], vectors: Sequence[bytes | None]) -> None:
        self._vectors = with_vectors(self._vectors, len(self._passages), rows, vectors)
        self._passages["encoded"][rows] = [bool(vector) for vector in vectors]
        guesses = self._passages["traits"][rows] >> GUESS_SHIFT
        readable = self._vectors[rows] if self.default_encoder else None
        purposes = detector.shipped().purposes.chances(guesses, readable)
        self._passages["asks_back"][rows] = (guesses > 0) & (purposes[:, detector.RECALLS] > 0.5)

    def _link(self, first: int) -> None:
        """Chain each thread's passages, starting a new session after a long pause.

        A passage with nothing before or after it points at itself.
        """
        new = self.passages[first:]
        owners = self.records[new["seq"]]
        threads = np.where(owners["kind"] == KINDS.index("episode"), owners["thread"], 0).tolist()
        links = []
        for row, (thread, at) in enumerate(
            zip(threads, owners["valid_from"].tolist(), strict=True), first
        ):
            previous, then, session, turn = self._thread_ends.get(thread, (row, NEVER, 0, 0))
            if not thread or abs(at - then) > _SESSION_GAP:
                previous, session, turn = row, self.sessions, 0
                self.sessions += 1
            links.append((previous, session, turn))
            self._thread_ends[thread] = (row, at, session, turn + 1)
        new["previous"], new["session"], new["turn"] = zip(*links, strict=True)
        new["next"] = rows = np.arange(first, first + len(new))
        follows = new["previous"] != rows
        self._passages["next"][new["previous"][follows]] = rows[follows]


class _Holder:
    def __init__(self) -> None:
        self.lock = process.Lock()
        self.index = SpaceIndex()
        self.nbytes = 0


class IndexCache:
    """The indexes of the spaces used most recently, within a bound on their total size."""

    def __init__(self, encoder_name: str, limit: int = CACHE_BYTES) -> None:
        self._encoder_name = encoder_name
        self._limit = limit
        self._lock = process.Lock()
        self._holders: OrderedDict[int, _Holder] = OrderedDict()
        self._erasures = ""
        self.nbytes = 0

    @contextmanager
    def use(self, space: StoredSpace) -> Iterator[SpaceIndex]:
        """Lend the space's index, with every commit that `space` can see."""
        erasures = spaces.erasures(space.conn)
        if erasures != self._erasures:
            with self._lock:
                cached = list(self._holders)
            self.drop(*set(cached) - spaces.existing(space.conn, cached))
            self._erasures = erasures
        with self._lock:
            if space.id not in self._holders:
                self._holders[space.id] = _Holder()
            holder = self._holders[space.id]
            self._holders.move_to_end(space.id)
        with holder.lock:
            if space.version > holder.index.version:
                self._refresh(holder, space)
            yield holder.index

    def drop(self, *space_ids: int) -> None:
        with self._lock:
            for space_id in space_ids:
                if holder := self._holders.pop(space_id, None):
                    self.nbytes -= holder.nbytes

    def clear(self) -> None:
        with self._lock:
            self._holders.clear()
            self.nbytes = 0

    def _refresh(self, holder: _Holder, space: StoredSpace) -> None:
        # Taken out first, so that a failure halfway leaves nothing half updated behind.
        index, holder.index = holder.index, SpaceIndex()
        if index.epoch != space.epoch:
            stored = settings.get(space.conn, "encoder") or self._encoder_name
            index = SpaceIndex(default_encoder=stored == LocalEncoder.name)
            index.foreign = stored != self._encoder_name
        index.catch_up(space)
        holder.index = index
        with self._lock:
            if self._holders.get(space.id) is holder:
                self.nbytes += index.nbytes - holder.nbytes
                holder.nbytes = index.nbytes
            while self.nbytes > self._limit and len(self._holders) > 1:
                self.nbytes -= self._holders.popitem(last=False)[1].nbytes
