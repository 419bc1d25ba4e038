"""Matrix products that stay on the calling thread.

OpenBLAS shares a large product among threads, which then spin while they wait for the next. At our
sizes that doubles the processor time and saves none. Its thread count belongs to the host, so each
product is cut into pieces that are too small to share.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
_UNSHARED = 262_144
"""The most multiplications for which OpenBLAS uses one thread."""
_WIDEST = 24


def dots(rows: Floats, others: Floats) -> Floats:
    """`rows @ others.T`. `others` may be one vector."""
    if others.ndim == 1:
        return np.asarray(np.vecdot(rows, others))
    if len(others) > _WIDEST:  # Pieces that are nearer to square take half the time.
        return np.hstack(
            [dots(rows, others[n : n + _WIDEST]) for n in range(0, len(others), _WIDEST)]
        )
    columns = np.ascontiguousarray(others.T)
    height = max(_UNSHARED // max(columns.size, 1), 1)
    whole = len(rows) - len(rows) % height
    found = np.empty((len(rows), len(others)), np.float32)
    np.matmul(
        rows[:whole].reshape(whole // height, height, len(columns)),
        columns,
        out=found[:whole].reshape(whole // height, height, len(others)),
    )
    np.matmul(rows[whole:], columns, out=found[whole:])
    return found


def unit(vectors: ArrayLike) -> Floats:
    array = np.asarray(vectors, dtype=np.float32)
    lengths = np.sqrt(np.einsum("...i,...i->...", array, array))[..., None]
    return np.asarray(array / np.maximum(lengths, np.float32(1e-12)))
