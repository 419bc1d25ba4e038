"""Fit the scorer, and rewrite langmem_ext/recall/scorer.npz."""

from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from langmem_ext.recall import scoring
from training.scorer.examples import Example, examples_of, jobs
from training.scorer.model import fit

TARGET = Path(scoring.__file__).with_name("scorer.npz")


def examples() -> list[Example]:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return [each for found in pool.map(examples_of, count(), jobs()) for each in found]


if __name__ == "__main__":
    np.savez_compressed(TARGET, **fit(examples()))
