"""Which slot a sentence fills: one of the things of which a person has one at a time.

"Got the keys today" shares no word with an old address, but both fill `home`.
`training/README.md` defines the slots, and `training/links.py` writes `slots.npz`.
"""

from typing import NamedTuple

import numpy as np

from langmem_ext.reader.labels import Labels
from langmem_ext.reader.small_network import SmallNetwork
from langmem_ext.support.arrays import Floats

SLOTS = (
    *("home", "household", "partner", "pet", "childcare", "rent"),
    *("job", "manager", "hours", "workplace", "income", "study"),
    *("medicine", "diet", "drink", "smoking", "exercise", "size", "doctor"),
    *("vehicle", "commute", "phone", "computer", "contact", "bank", "provider", "shop"),
    *("club", "waking", "budget", "watching", "name"),
    *("deadline", "database", "language", "hosting", "tool"),
)


class Filled(NamedTuple):
    """With a row for each of some sentences."""

    slots: Floats
    """The chance of each slot. What is left over is the chance of none."""
    news: Floats
    """The chance that it tells of a change."""


def features(vectors: Floats, labels: Labels) -> Floats:
    """A vector's parts are scaled to about the size of a chance."""
    return np.hstack([8 * vectors, labels.chances])


def filled(vectors: Floats, labels: Labels) -> Filled:
    """The network's classes are each slot as it stands, and then each as news."""
    chances = SmallNetwork.shipped("slots.npz")(features(vectors, labels))
    standing, news = np.hsplit(chances, 2)
    return Filled(standing + news, news.sum(axis=1))
