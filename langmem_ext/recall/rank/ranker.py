"""The fitted model: which candidate is best, and whether even the best one is on topic.

`benchmarks/fit.py` writes `weights.json`.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from langmem_ext.recall.rank.signals import Pool
from langmem_ext.support.arrays import Floats

TEMPERATURE = 3.0
"""A score halves for about every two logits that a candidate trails the best one by."""
_LEADERS = 10


class LinearModel:
    """A linear model over standardized features, with a correction for chats between people."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self.names: list[str] = weights["names"]
        self._w = {k: np.array(v, np.float32) for k, v in weights.items() if k != "names"}
        self._groups = np.array([name.partition(".")[0] for name in self.names])

    def parts(self, pool: Pool) -> Floats:
        """What each feature adds to each candidate's logit. An average candidate gets nothing."""
        w = self._w
        columns = np.array([pool.features[name] for name in self.names], np.float32).T
        standard = np.clip((columns - w["mean"]) / w["spread"], -6, 6)
        return np.asarray(standard * (w["common"] + pool.among_people[:, None] * w["people"]))

    def by_signal(self, parts: Floats) -> dict[str, Floats]:
        return {
            g: parts[:, self._groups == g].sum(axis=1) for g in dict.fromkeys(self._groups.tolist())
        }

    def on_topic(self, pool: Pool, logits: Floats) -> float:
        """How likely it is that the space has anything to say to the query."""
        odds = np.append(topic_features(pool, logits), 1) @ self._w["topic"]
        return max(float(1 / (1 + np.exp(-np.clip(odds, -30, 30)))), 0.9 * float(pool.exact.max()))


def unrelatedness(pool: Pool) -> Floats:
    """Logits off for having nothing to do with the query.

    The fit learns what separates near misses from hits. In a small space the runners-up are not
    near at all, and should not score as if they were.
    """
    features = pool.features
    related = np.maximum(features["meaning.dense"], features["thread.answers"])
    needed = 0.2 + 0.12 * features["speaker.agent"]  # "Understood." is a little like everything.
    return np.asarray(40 * np.maximum(needed - related - 0.3 * features["keywords.coverage"], 0))


def topic_features(pool: Pool, logits: Floats) -> Floats:
    best = np.argsort(-logits)[:_LEADERS]
    names = ("meaning.dense", "keywords.coverage", "tokens.late")
    peaks = [pool.features[name][best].max() for name in names if name in pool.features]
    # Chance matches get better as a space grows; past the sizes fitted on, assume that levels off.
    size = np.log(min(pool.searched, 2_000) + 5)
    # They also matter less for a personal question, which only memory could answer.
    return np.array([*peaks, pool.personal * size, size], np.float32)


class Ranker:
    """One model for an encoder that has token vectors, and one for an encoder without."""

    def __init__(self, fitted: Mapping[str, Any]) -> None:
        self._models = {name: LinearModel(weights) for name, weights in fitted.items()}

    @staticmethod
    @cache
    def shipped() -> "Ranker":
        return Ranker(json.loads(files(__package__).joinpath("weights.json").read_bytes()))

    def model_for(self, pool: Pool) -> LinearModel:
        return self._models["tokens" if "tokens.late" in pool.features else "vectors"]
