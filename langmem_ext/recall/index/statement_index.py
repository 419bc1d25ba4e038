"""The part of a space's index that holds its users' statements."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.encoders.encoder import Floats, to_matrix
from langmem_ext.recall.index.indexing import GUESS_SHIFT
from langmem_ext.recall.statements import detector
from langmem_ext.storage.passages import NUMBER_BITS

_ROW = np.dtype(
    [
        *[(name, "i8") for name in ("id", "traits")],
        *[(name, "i4") for name in ("seq", "start", "stop")],
        ("signature", "u4"),
        ("kinds", "f4", len(detector.KINDS)),
    ]
)


class StatementIndex:
    def __init__(self) -> None:
        self._rows: NDArray[Any] = np.zeros(0, _ROW)
        self._vectors: Floats = np.zeros((0, 0), np.float32)
        self._count = 0

    @property
    def rows(self) -> NDArray[Any]:
        return self._rows[: self._count]

    @property
    def vectors(self) -> Floats:
        return self._vectors[: self._count]

    @property
    def kinds(self) -> Floats:
        return np.asarray(self.rows["kinds"])

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + self._vectors.nbytes

    def append(self, stored: Sequence[Any], *, default_encoder: bool) -> None:
        first, self._count = self._count, self._count + len(stored)
        self._rows = with_room(self._rows, self._count)
        new = self.rows[first:]
        new["id"], new["start"], new["stop"], new["traits"], terms, vectors = zip(
            *stored, strict=True
        )
        new["seq"], new["signature"] = new["id"] >> NUMBER_BITS, list(map(zlib.crc32, terms))
        self.set_vectors(np.arange(first, self._count), vectors, default_encoder=default_encoder)

    def set_vectors(
        self, rows: NDArray[np.intp], vectors: Sequence[bytes | None], *, default_encoder: bool
    ) -> None:
        self._vectors = with_vectors(self._vectors, len(self._rows), rows, vectors)
        readable = self._vectors[rows] if default_encoder else None
        guesses = self._rows["traits"][rows] >> GUESS_SHIFT
        self._rows["kinds"][rows] = detector.shipped().kinds.chances(guesses, readable)


def with_vectors(
    matrix: Floats, size: int, rows: NDArray[np.intp], vectors: Sequence[bytes | None]
) -> Floats:
    """The matrix, grown to `size`, with those of the stored vectors that are there."""
    present = [vector for vector in vectors if vector]
    if present and not matrix.shape[1]:
        matrix = np.zeros((0, len(present[0])), np.float32)
    matrix = with_room(matrix, size, spare=0)
    if present:
        matrix[rows[[bool(vector) for vector in vectors]]] = to_matrix(present)
    return matrix


def with_room(array: NDArray[Any], rows: int, spare: float = 0.125) -> NDArray[Any]:
    if len(array) >= rows:
        return array
    larger = np.zeros((rows + int(rows * spare), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
