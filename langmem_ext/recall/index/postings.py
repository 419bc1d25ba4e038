"""An inverted index that grows by merging small sorted segments into larger ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import Floats
from langmem_ext.recall.index.columns import Rows

_K1, _B = 1.2, 0.6
_ROW_MASK = np.uint64(0xFFFFFFFF)
_SHIFT = np.uint64(32)
_LARGEST_MERGED = 2_000_000
"""A merge needs as much memory again, so segments stop growing here."""


class Postings:
    """Each entry is one occurrence: the term's hash in the high half, its row in the low half."""

    def __init__(self) -> None:
        self._segments: list[NDArray[np.uint64]] = []
        self._removed: Rows = np.zeros(0, np.intp)
        self._added = self._occurrences = 0

    @property
    def rows(self) -> int:
        return self._added - len(self._removed)

    @property
    def nbytes(self) -> int:
        return sum(segment.nbytes for segment in self._segments)

    @property
    def mean_length(self) -> float:
        return max(self._occurrences / max(self.rows, 1), 1.0)

    def extend(self, term_lists: Sequence[bytes]) -> NDArray[np.intp]:
        """Add one row for each list of stored hashes, and return the rows' lengths."""
        lengths = np.array([len(stored) // 4 for stored in term_lists], dtype=np.intp)
        rows = np.arange(len(term_lists), dtype=np.uint64).repeat(lengths) + np.uint64(self._added)
        segment = np.frombuffer(b"".join(term_lists), "<u4").astype(np.uint64) << _SHIFT | rows
        self._added += len(term_lists)
        self._occurrences += len(segment)
        kept = list(self._segments)  # Nothing is changed in place, so a shallow copy stays whole.
        while kept and len(kept[-1]) <= min(4 * len(segment), _LARGEST_MERGED):
            segment = np.concatenate([kept.pop(), segment])
        segment.sort()
        self._segments = [*kept, segment]
        return lengths

    def remove(self, rows: Rows, lengths: NDArray[np.integer]) -> None:
        """Their numbers are not used again."""
        self._removed = np.union1d(self._removed, rows)
        self._occurrences -= int(lengths.sum())

    def has(self, terms: NDArray[np.uint32]) -> NDArray[np.bool_]:
        """Which terms any row has, or had before it was removed."""
        low, found = terms.astype(np.uint64) << _SHIFT, np.zeros(len(terms), bool)
        for segment in filter(len, self._segments):
            found |= segment.take(segment.searchsorted(low), mode="clip") >> _SHIFT == terms
        return found

    def lookup(self, terms: NDArray[np.uint32]) -> list[tuple[Rows, Floats]]:
        """For each term, the rows that have it and how often."""
        low = terms.astype(np.uint64) << _SHIFT
        bounds = [
            (segment, segment.searchsorted(low), segment.searchsorted(low | _ROW_MASK))
            for segment in self._segments
        ]
        found = []
        for i in range(len(terms)):
            parts = [segment[starts[i] : stops[i]] for segment, starts, stops in bounds]
            rows = (np.concatenate([low[:0], *parts]) & _ROW_MASK).astype(np.intp)
            if len(self._removed):
                rows = rows[
                    self._removed.take(self._removed.searchsorted(rows), mode="clip") != rows
                ]
            edge = np.ones(len(rows) + 1, dtype=bool)
            edge[1:-1] = rows[1:] != rows[:-1]
            edges = edge.nonzero()[0]
            found.append((rows[edges[:-1]], (edges[1:] - edges[:-1]).astype(np.float32)))
        return found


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
