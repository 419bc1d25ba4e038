"""An inverted index that grows by merging small sorted segments into larger ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import Floats

_K1, _B = 1.2, 0.6
_ROW_MASK = np.uint64(0xFFFFFFFF)
_SHIFT = np.uint64(32)

Rows = NDArray[np.intp]


class Postings:
    """Each entry is one occurrence: the term's hash in the high half, its row in the low half."""

    def __init__(self) -> None:
        self._segments: list[NDArray[np.uint64]] = []
        self.rows = 0
        self._occurrences = 0

    @property
    def nbytes(self) -> int:
        return 8 * self._occurrences

    @property
    def mean_length(self) -> float:
        return max(self._occurrences / max(self.rows, 1), 1.0)

    def extend(self, term_lists: Sequence[bytes]) -> NDArray[np.intp]:
        """Add one row for each list of stored hashes, and return the rows' lengths."""
        lengths = np.array([len(stored) // 4 for stored in term_lists], dtype=np.intp)
        rows = np.arange(self.rows, self.rows + len(term_lists), dtype=np.uint64).repeat(lengths)
        segment = np.frombuffer(b"".join(term_lists), "<u4").astype(np.uint64) << _SHIFT | rows
        self.rows += len(term_lists)
        self._occurrences += len(segment)
        while self._segments and len(self._segments[-1]) <= 4 * len(segment):
            segment = np.concatenate([self._segments.pop(), segment])
        segment.sort()
        self._segments.append(segment)
        return lengths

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
    scores = np.zeros(postings.rows, dtype=np.float32)
    found = postings.lookup(terms)
    weights = idf(np.array([len(rows) for rows, _ in found], dtype=np.float32), postings.rows)
    for weight, (rows, counts) in zip(weights, found, strict=True):
        relative = (lengths[rows] / postings.mean_length).astype(np.float32)
        scores[rows] += weight * saturate(counts, relative)
    return scores
