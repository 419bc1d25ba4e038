"""The rows of a space's index: its passages, or its users' statements."""

import weakref
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from langmem_ext.recall.index.columns import Columns, Rows
from langmem_ext.recall.index.vectors import Vectors
from langmem_ext.storage.passages import CUE, NUMBER_BITS
from langmem_ext.support.arrays import Floats

VectorsById = Callable[[list[int]], Mapping[int, bytes]]


class PassageTable(Columns):
    """A record's rows are consecutive. Once removed they stay in place, no longer `live`."""

    def __init__(self, read: VectorsById, **more: DTypeLike) -> None:
        super().__init__(
            id="i8",
            traits="i8",
            seq="i4",
            start="i4",
            stop="i4",
            signature="u4",
            encoded="?",
            live="?",
            **more,
        )
        self._read = read
        self._by_seq = Columns(first="i4", count="i4")
        table = weakref.proxy(self)  # With no cycle, it is freed as soon as it is dropped.
        self.vectors = Vectors(lambda rows: table.stored_vectors(rows))
        self.removed = 0

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._by_seq.nbytes + self.vectors.nbytes

    def of(self, seqs: ArrayLike) -> Rows:
        """The rows of these records, in the same order."""
        wanted = np.asarray(seqs, np.intp)
        found = self._by_seq.at(wanted[wanted < len(self._by_seq)])
        ends = found["count"].cumsum(dtype=np.intp)
        shifts = (found["first"] - ends + found["count"]).repeat(found["count"])
        return np.asarray(np.arange(len(shifts)) + shifts)

    def count_of(self, seqs: ArrayLike) -> Rows:
        """How many rows each of these records has."""
        return self._by_seq.at(seqs)["count"].astype(np.intp)

    def overlapping(self, other: "PassageTable", rows: Rows) -> tuple[Rows, Rows]:
        """Each pair of a place among the other table's `rows` and a row here that overlaps it."""
        theirs = other.at(rows)
        self._by_seq.grow(int(theirs["seq"].max(initial=0)) + 1)
        places = np.arange(len(rows)).repeat(self._by_seq["count"][theirs["seq"]])
        own, start = self.of(theirs["seq"]), theirs["start"][places]
        meet = (self["start"][own] < theirs["stop"][places]) & (start < self["stop"][own])
        meet &= (start != CUE) & (self["start"][own] != CUE)
        return places[meet], own[meet]

    def within(self, seq: int, start: int, stop: int) -> int | None:
        """The record's first row that overlaps this part of its text."""
        if seq < len(self._by_seq):
            first = int(self._by_seq["first"][seq])
            for row in range(first, first + int(self._by_seq["count"][seq])):
                if self["start"][row] < stop and start < self["stop"][row]:
                    return row
        return None

    def append(self, stored: Sequence[Any]) -> Rows:
        """Add rows of the database, without their vectors."""
        rows = np.arange(len(self), len(self) + len(stored))
        self.grow(len(self) + len(stored))
        *numbers, terms, _, _, _ = zip(*stored, strict=True)
        for name, values in zip(("id", "start", "stop", "traits"), numbers, strict=True):
            self[name][rows] = values
        self["seq"][rows] = self["id"][rows] >> NUMBER_BITS
        self["signature"][rows] = list(map(zlib.crc32, terms))
        self["live"][rows] = True
        seqs, firsts, counts = np.unique(self["seq"][rows], return_index=True, return_counts=True)
        self._by_seq.grow(int(seqs[-1]) + 1)
        begins = self._by_seq["count"][seqs] == 0  # Or else an earlier batch had its first rows.
        self._by_seq["first"][seqs[begins]] = rows[firsts[begins]]
        self._by_seq["count"][seqs] += counts
        return rows

    def remove(self, seqs: Sequence[int]) -> Rows:
        rows = self.of(seqs)
        self["live"][rows] = False
        self.set_vectors(rows, [None] * len(rows))
        self._by_seq["count"][self["seq"][rows]] = 0
        self.removed += len(rows)
        return rows

    def set_vectors(self, rows: Rows, stored: Sequence[bytes | None]) -> Floats:
        self["encoded"][rows] = [bool(vector) for vector in stored]
        return self.vectors.put(rows, stored)

    def stored_vectors(self, rows: Rows) -> list[bytes | None]:
        ids = self["id"][rows].tolist()
        found = self._read(ids)
        return [found.get(passage_id) for passage_id in ids]
