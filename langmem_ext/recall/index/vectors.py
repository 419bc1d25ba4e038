"""Vectors to search, held whole while they are few, and as one bit for each dimension after."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from langmem_ext.encoders.encoder import to_matrix
from langmem_ext.recall.index.columns import Rows, highest, with_room
from langmem_ext.support.arrays import Floats, dots, unit

WHOLE_BYTES = 64_000_000
"""The most that whole vectors may take: about 42,000 of the default encoder's."""
_KEPT_BYTES = 4_000_000
_BLOCK = 32_768
_PRIOR_SIZE = 20

Reader = Callable[[Rows], Sequence[bytes | None]]


class Vectors:
    """Rows of unit length, or of zeros where there is no vector yet.

    Once they are no longer `whole`, `cosines` are estimates, and picking rows calls `read`.
    """

    def __init__(self, read: Reader = lambda rows: [None] * len(rows)) -> None:
        self._read = read
        self._count = self.width = 0
        self._matrix: Floats = np.zeros((0, 0), np.float32)
        self._signs: _Signs | None = None
        self._kept: dict[int, bytes | None] = {}

    @property
    def whole(self) -> bool:
        return self._signs is None

    @property
    def nbytes(self) -> int:
        return self._signs.nbytes + _KEPT_BYTES if self._signs else self._matrix.nbytes

    def __getitem__(self, rows: ArrayLike) -> Floats:
        picked = np.asarray(rows, np.intp)
        if self.whole:
            return self._matrix[picked]
        if len(self._kept) * self.width > _KEPT_BYTES:
            self._kept = {}
        listed = picked.ravel().tolist()
        if missing := sorted(set(listed).difference(self._kept)):
            self._kept.update(zip(missing, self._read(np.array(missing)), strict=True))
        matrix = self._decoded([self._kept[row] for row in listed])
        return matrix.reshape(*picked.shape, self.width)

    def put(self, rows: Rows, stored: Sequence[bytes | None]) -> Floats:
        """Set these rows, which may be new ones, and return them."""
        self._count = max(self._count, int(rows.max(initial=-1)) + 1)
        if not self.width:
            self.width = len(next(filter(None, stored), b""))
            self._matrix = np.zeros((0, self.width), np.float32)
        matrix = self._decoded(stored)
        if self.whole and 4 * self.width * self._count > WHOLE_BYTES:
            known = self._matrix[: self._count]
            self._signs = _Signs(known, matrix)
            self._signs.put(np.arange(len(known)), known)
            self._matrix = self._matrix[:0].copy()
        if self._signs:
            self._signs.put(rows, matrix)
            for row in self._kept.keys() & rows.tolist():
                del self._kept[row]
        else:
            self._matrix = with_room(self._matrix, self._count)
            self._matrix[rows] = matrix
        return matrix

    def cosines(self, vector: Floats) -> Floats:
        """With every row."""
        if self._signs:
            return self._signs.cosines(vector, self._count)
        return dots(self._matrix[: self._count], vector)

    def nearest(self, vector: Floats, rows: Rows, most: int) -> tuple[Rows, Floats]:
        """Places among `rows`, with their exact cosines: all, or the `most` that seem nearest."""
        if len(rows) <= most:
            return np.arange(len(rows)), dots(self[rows], vector)
        cosines = self.cosines(vector)[rows]
        if self.whole:
            return np.arange(len(rows)), cosines
        places = np.sort(highest(cosines, most))
        return places, dots(self[rows[places]], vector)

    def _decoded(self, stored: Sequence[bytes | None]) -> Floats:
        if not stored or not self.width:
            return np.zeros((len(stored), self.width), np.float32)
        absent = bytes(self.width)
        return to_matrix([vector or absent for vector in stored], self.width)


class _Signs:
    """On which side of the mean each vector is, in each dimension."""

    def __init__(self, *samples: Floats) -> None:
        present = sum(np.count_nonzero(sample.any(axis=1)) for sample in samples)
        total = np.sum([sample.sum(axis=0) for sample in samples], axis=0)
        self._centre: Floats = (total / (present + _PRIOR_SIZE)).astype(np.float32)
        self._words = [np.zeros(0, np.uint64) for _ in range(-(-len(total) // 64))]

    @property
    def nbytes(self) -> int:
        return sum(word.nbytes for word in self._words)

    def put(self, rows: Rows, matrix: Floats) -> None:
        self._grow(int(rows.max(initial=-1)) + 1)
        for word, bits in zip(self._words, _packed(matrix > self._centre).T, strict=True):
            word[rows] = bits

    def cosines(self, vector: Floats, count: int) -> Floats:
        """Only the half of the dimensions in which the vector is strongest are compared."""
        self._grow(count)
        offset = vector - self._centre
        strong = np.abs(offset) >= np.median(np.abs(offset))
        signs, masks = _packed(np.stack([offset > 0, strong]))
        differing = np.zeros(count, np.uint16)
        bits = np.empty(_BLOCK, np.uint64)
        for start in range(0, count, _BLOCK):  # A block stays in the processor's cache.
            total = differing[start : start + _BLOCK]
            block = bits[: len(total)]
            for word, sign, mask in zip(self._words, signs, masks, strict=True):
                np.bitwise_xor(word[start : start + len(total)], sign, out=block)
                total += np.bitwise_count(np.bitwise_and(block, mask, out=block))
        # A sign keeps sqrt(2 / pi) of a normal value, and the query's own signs keep `kept` of it.
        compared = int(strong.sum())
        kept = np.sqrt(2 / np.pi) * np.abs(unit(offset))[strong].sum() * np.sqrt(len(offset))
        lengths = np.linalg.norm(offset) * np.sqrt(max(1 - float(self._centre @ self._centre), 0))
        step = np.float32(lengths / max(kept, 1e-6))
        return np.asarray(
            differing * (-2 * step) + np.float32(vector @ self._centre + compared * step)
        )

    def _grow(self, count: int) -> None:
        self._words = [with_room(word, count) for word in self._words]


def _packed(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    packed = np.packbits(bits, axis=1)
    return np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view(np.uint64)
