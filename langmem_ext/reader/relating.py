"""The reader's first guess at how two sentences are linked, from their stored vectors alone.

It is surer than it should be, so `links` and `retracting` weigh it with other evidence.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from langmem_ext.reader.labels import LINKS
from langmem_ext.support.arrays import Floats, dots

ALIKE = 10
"""The weight of the two vectors' cosine."""


def logits(later: Floats, earlier: Floats) -> Floats:
    """For each pair of rows, the logit of each of `LINKS` against there being none."""
    new, old = _projected("later", later), _projected("earlier", earlier)
    cosines = (later * earlier).sum(axis=1, keepdims=True)
    return np.asarray((new * old).sum(axis=2) + ALIKE * (cosines - 1))


def _projected(side: str, vectors: Floats) -> Floats:
    weight, bias = _layer(side)
    return np.asarray(dots(vectors, weight) + bias).reshape(-1, len(LINKS), len(bias) // len(LINKS))


@cache
def _layer(side: str) -> tuple[Floats, Floats]:
    """These are read without the rest, so that they need no download."""
    with files(__package__).joinpath("weights.npz").open("rb") as file:
        shipped = np.load(file)
        weight, bias = (shipped[f"heads.{side}.{part}"] for part in ("weight", "bias"))
    return weight.astype(np.float32), bias.astype(np.float32)
