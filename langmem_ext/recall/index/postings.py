"""An inverted index that grows by merging small sorted segments into larger ones."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from langmem_ext.recall.index.columns import Rows
from langmem_ext.support.arrays import Floats

_K1, _B = 1.2, 0.6
_SEGMENT_ROWS = 65_536
"""Segments stop growing here, so that a row's number within one takes two bytes."""


class _Segment(NamedTuple):
    """Of some consecutive rows. `rows[starts[n] : starts[n + 1]]` are where `terms[n]` occurs."""

    first: int
    terms: NDArray[np.uint32]
    starts: NDArray[np.uint32]
    rows: NDArray[np.unsignedinteger]

    @classmethod
    def of(cls, first: int, terms: NDArray[np.uint32], rows: Rows) -> "_Segment":
        """From each occurrence's term and row."""
        keys = terms.astype(np.uint64) << np.uint64(32) | (rows - first).astype(np.uint64)
        keys.sort()
        terms, within = (keys >> np.uint64(32)).astype(np.uint32), keys.astype(np.uint32)
        starts = _edges(terms).astype(np.uint32)
        return cls(
            first, terms[starts[:-1]], starts, within.astype(np.min_scalar_type(within.max()))
        )

    def occurrences(self) -> tuple[NDArray[np.uint32], Rows]:
        return self.terms.repeat(np.diff(self.starts)), self.rows.astype(np.intp) + self.first

    def places(self, terms: NDArray[np.uint32]) -> tuple[Rows, NDArray[np.bool_]]:
        """Where each of these terms would be, and whether it is there."""
        places = self.terms.searchsorted(terms)
        return places, self.terms.take(places, mode="clip") == terms


class Postings:
    """Nothing is changed in place, so a shallow copy stays as it was."""

    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        self._removed: Rows = np.zeros(0, np.intp)
        self._added = self._occurrences = 0

    @property
    def rows(self) -> int:
        return self._added - len(self._removed)

    @property
    def nbytes(self) -> int:
        return sum(8 * len(segment.terms) + segment.rows.nbytes for segment in self._segments)

    @property
    def mean_length(self) -> float:
        return max(self._occurrences / max(self.rows, 1), 1.0)

    def extend(self, term_lists: Sequence[bytes]) -> NDArray[np.intp]:
        """Add one row for each list of stored hashes, and return the rows' lengths."""
        lengths = np.array([len(stored) // 4 for stored in term_lists], dtype=np.intp)
        first, self._added = self._added, self._added + len(term_lists)
        rows = np.arange(first, self._added).repeat(lengths)
        parts = [(np.frombuffer(b"".join(term_lists), "<u4"), rows)]
        kept, size = list(self._segments), len(rows)
        self._occurrences += size
        if size:
            while (
                kept
                and len(kept[-1].rows) <= 4 * size
                and self._added - kept[-1].first <= _SEGMENT_ROWS
            ):
                first, size = kept[-1].first, size + len(kept[-1].rows)
                parts.append(kept.pop().occurrences())
            self._segments = [
                *kept,
                _Segment.of(first, *map(np.concatenate, zip(*parts, strict=True))),
            ]
        return lengths

    def remove(self, rows: Rows, lengths: NDArray[np.integer]) -> None:
        """Their numbers are not used again."""
        self._removed = np.union1d(self._removed, rows)
        self._occurrences -= int(lengths.sum())

    def has(self, terms: NDArray[np.uint32]) -> NDArray[np.bool_]:
        """Which terms any row has, or had before it was removed."""
        found = [segment.places(terms)[1] for segment in self._segments]
        return reduce(np.logical_or, found) if found else np.zeros(len(terms), bool)

    def lookup(self, terms: NDArray[np.uint32]) -> list[tuple[Rows, Floats]]:
        """For each term, the rows that have it and how often."""
        parts: list[list[Rows]] = [[self._removed[:0]] for _ in terms]
        for segment in self._segments:
            places, present = segment.places(terms)
            for term in present.nonzero()[0].tolist():
                start, stop = segment.starts[places[term] :][:2].tolist()
                parts[term].append(segment.rows[start:stop].astype(np.intp) + segment.first)
        found = []
        for rows in map(np.concatenate, parts):
            if len(self._removed):
                removed = self._removed.take(self._removed.searchsorted(rows), mode="clip") == rows
                rows = rows[~removed]
            edges = _edges(rows)
            found.append((rows[edges[:-1]], (edges[1:] - edges[:-1]).astype(np.float32)))
        return found


def _edges(ordered: NDArray[np.integer]) -> Rows:
    """Where each run of equal values starts, and then where the last one ends."""
    edge = np.ones(len(ordered) + 1, dtype=bool)
    edge[1:-1] = ordered[1:] != ordered[:-1]
    return edge.nonzero()[0]


def idf(having: Floats, total: int) -> Floats:
    """Smoothed as if there were a few more rows, so that a small space behaves like a large one."""
    return np.log1p((total + 20 - having) / (having + 0.5)).astype(np.float32)


def saturate(counts: Floats, relative_lengths: Floats) -> Floats:
    """BM25's weight for a term's count: 1 for one occurrence in a row of average length."""
    return np.asarray(counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative_lengths)))


def bm25(postings: Postings, lengths: NDArray[np.intp], terms: NDArray[np.uint32]) -> Floats:
    """Plain BM25 for every row."""
    scores = np.zeros(len(lengths), dtype=np.float32)
    found = postings.lookup(terms)
    weights = idf(np.array([len(rows) for rows, _ in found], dtype=np.float32), postings.rows)
    for weight, (rows, counts) in zip(weights, found, strict=True):
        relative = (lengths[rows] / postings.mean_length).astype(np.float32)
        scores[rows] += weight * saturate(counts, relative)
    return scores
