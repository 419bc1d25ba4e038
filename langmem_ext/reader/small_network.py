"""A classifier of one hidden layer, over what is stored of sentences."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from langmem_ext.support.arrays import Floats, dots


class SmallNetwork(NamedTuple):
    inner: Floats
    inner_bias: Floats
    outer: Floats
    outer_bias: Floats

    @staticmethod
    @cache
    def shipped(name: str) -> "SmallNetwork":
        with files(__package__).joinpath(name).open("rb") as file:
            return SmallNetwork(**np.load(file))

    def __call__(self, rows: Floats) -> Floats:
        """The chance of each class. What they leave of 1 is the chance of none."""
        hidden = np.maximum(dots(rows, self.inner) + self.inner_bias, 0)
        odds = np.exp(np.minimum(dots(hidden, self.outer) + self.outer_bias, 30))
        return np.asarray(odds / (1 + odds.sum(axis=1, keepdims=True)))
