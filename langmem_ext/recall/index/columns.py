"""A growing table of NumPy columns. Each is contiguous, so a pass over one reads no other."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Rows = NDArray[np.intp]
_SPARE = 0.125


class Columns:
    def __init__(self, **types: DTypeLike) -> None:
        self._room = {name: np.zeros(0, dtype) for name, dtype in types.items()}
        self._used = self._room
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._used[name]

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._room.values())

    def at(self, rows: ArrayLike) -> "Picked":
        return Picked(self, np.asarray(rows, np.intp))

    def grow(self, count: int) -> None:
        """To at least `count` rows. New ones hold zeros."""
        if count > self._count:
            self._room = {name: with_room(column, count) for name, column in self._room.items()}
            self._used = {name: column[:count] for name, column in self._room.items()}
            self._count = count


class Picked(dict[str, NDArray[Any]]):
    """Some rows of a table. A column is copied out when it is first asked for."""

    def __init__(self, table: Columns, rows: Rows) -> None:
        self._table, self._rows = table, rows

    def __missing__(self, name: str) -> NDArray[Any]:
        self[name] = self._table[name][self._rows]
        return self[name]


def with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    if len(array) >= rows:
        return array
    larger = np.zeros((rows + int(rows * _SPARE), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def highest(scores: NDArray[Any], most: int) -> Rows:
    """The places of the highest scores, in no order."""
    if len(scores) <= most:
        return np.arange(len(scores))
    if len(scores) > 50 * most:  # A sample gives a bar that spares sorting nearly all of them.
        sample = scores[::16]
        passed = np.flatnonzero(scores >= np.partition(sample, -(most // 8 + 8))[-(most // 8 + 8)])
        if len(passed) >= most:
            return passed[np.argpartition(-scores[passed], most - 1)[:most]]
    return np.argpartition(-scores, most - 1)[:most]


def beyond(values: NDArray[Any], allowed: int) -> NDArray[np.bool_]:
    """Which values have already occurred `allowed` times."""
    return np.asarray(occurrence(values) >= allowed)


def occurrence(values: NDArray[Any]) -> Rows:
    """For each value, how often it has occurred before."""
    order = np.argsort(values, kind="stable")
    before = np.empty(len(values), np.intp)
    before[order] = np.arange(len(values)) - values[order].searchsorted(values[order])
    return before
