"""The second step of recall: one fitted model gives each line its chance of being needed.

It looks twice. First it takes each line alone: a small network reads the circumstances and sets a
weight, never negative, for each piece of evidence. Then it corrects their weighted sum with the
other lines in view, since the best of several poor matches is still poor. `training/scorer` writes
`scorer.npz`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.recall.evidence import Features
from langmem_ext.support.arrays import Floats, dots

_FARTHEST = 6
"""In standard deviations, how far from its mean a feature may count."""
FEW_LIKELY = 0.05
"""Where all chances add up to less than this, no line is typical of the likely ones."""


@dataclass(frozen=True)
class Scores:
    logits: Floats
    decisive: Floats
    """The chance that, if a line is needed at all, there is no answer without it."""
    by_signal: Mapping[str, Floats]
    """What each signal adds at first sight, beyond what it does for an average candidate."""


class Scorer:
    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self._weights = weights
        self._names = {side: weights[side].tolist() for side in ("evidence", "circumstances")}
        signals = [name.partition(".")[0] for name in self._names["evidence"]]
        self._signals = list(dict.fromkeys(signals))
        self._grouping = np.equal.outer(self._signals, signals).astype(np.float32)

    @staticmethod
    @cache
    def shipped() -> "Scorer":
        with files(__package__).joinpath("scorer.npz").open("rb") as file:
            return Scorer(dict(np.load(file)))

    def __call__(self, evidence: Features, circumstances: Features) -> Scores:
        found = self._standard("evidence", evidence)
        given = self._standard("circumstances", circumstances)
        hidden = np.tanh(self._layer("hidden", given))
        parts = np.logaddexp(0, self._layer("weights", hidden)) * found
        prior, decisive = self._layer("prior", hidden).T
        logits = parts.sum(axis=1) + prior
        more, more_decisive = self._second_look(np.hstack([found, given]), logits).T
        by_signal = dict(zip(self._signals, dots(parts, self._grouping).T, strict=True))
        return Scores(logits + more, chance(decisive + more_decisive), by_signal)

    def _second_look(self, features: Floats, logits: Floats) -> Floats:
        lines, chances = self._layer("line", features).clip(0), chance(logits)
        likely = dots(lines.T, chances) / (chances.sum() + FEW_LIKELY)
        seen = np.hstack([lines, np.broadcast_to(likely, lines.shape), standing(logits)])
        return self._layer("correction", self._layer("review", seen).clip(0))

    def _layer(self, name: str, given: Floats) -> Floats:
        weights = self._weights
        return np.asarray(dots(given, weights[f"{name}.weight"]) + weights[f"{name}.bias"])

    def _standard(self, side: str, features: Features) -> Floats:
        mean, spread = (self._weights[f"{side}.{name}"] for name in ("mean", "spread"))
        return standard(matrix(features, self._names[side]), mean, spread)


def standing(logits: Floats) -> Floats:
    """For each line: its own logit, how sure the best line is, and how many lines seem needed."""
    chances, best = chance(logits), logits.max()
    rivals = chances.sum() ** 2 / (np.square(chances).sum() + 1e-6)
    shared = best.clip(-8, 6) / 2, 3 * chances.max() - 1, np.log(chances.sum() + 0.02)
    columns = np.broadcast_arrays((logits.clip(-9, 3) + 5) / 2, *shared, np.log1p(rivals) - 2)
    return np.column_stack(columns).astype(np.float32)


def matrix(features: Features, names: Sequence[str]) -> Floats:
    missing = np.full(len(next(iter(features.values()))), np.nan)
    return np.array([features.get(name, missing) for name in names], np.float32).T


def standard(values: Floats, mean: Floats, spread: Floats) -> Floats:
    return np.asarray(np.nan_to_num((values - mean) / spread).clip(-_FARTHEST, _FARTHEST))


def chance(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-40, 40))))
