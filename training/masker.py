"""Fit the masker's judge to `training/secrets/`: `python -m training.masker`.

Parts of the data are also left out in turn, and the errors on those choose the threshold.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from benchmarks.secrets import expand
from langmem_ext.text.secrets import candidates, judge, labelled

FOLDS, PENALTY = 3, 1.5
MOST_DAMAGE = 0.022
"""Of these harmless texts, which were written to mislead. It was chosen on the tuning sets."""
TARGET = Path(judge.__file__).with_name("judge.npz")


class Example(NamedTuple):
    text: str
    question: str
    secrets: list[tuple[int, int]]


def examples() -> Iterator[Example]:
    paths = sorted(Path(__file__).with_name("secrets").glob("*.txt"))
    lines = (line for path in paths for line in path.read_text(encoding="utf-8").splitlines())
    for seed, line in enumerate(filter(str.strip, lines)):
        question, _, marked = expand(line.replace("\\n", "\n"), seed).rpartition(" ⇒ ")
        text, secrets = "", []
        for number, part in enumerate(re.split("[⟦⟧]", marked)):
            secrets += [(len(text), len(text) + len(part))] * (number % 2)
            text += part
        yield Example(text, labelled.if_about_one(question), secrets)


def overlap(one: tuple[int, int], other: tuple[int, int]) -> float:
    shared = min(one[1], other[1]) - max(one[0], other[0])
    return max(shared, 0) / (max(one[1], other[1]) - min(one[0], other[0]))


def fit(rows: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = rows @ weights
        value = (np.logaddexp(0, scores) - labels * scores).sum() + PENALTY * weights @ weights / 2
        return value, rows.T @ (special.expit(scores) - labels) + PENALTY * weights

    start = np.zeros(rows.shape[1])
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 150}).x


def main() -> None:
    listed, features, labels, owners = list(examples()), [], [], []
    for number, (text, question, secrets) in enumerate(listed):
        by_rule = judge.proposed(text, question)
        for span in sorted({*by_rule, *candidates.find(text, question)}):
            best = max((overlap(span, secret) for secret in secrets), default=0)
            if not 0 < best < 0.6:  # Part of a secret is neither one nor harmless.
                features.append(candidates.features(text, span, question, by_rule))
                labels.append(best > 0)
                owners.append(number)
    starts = np.cumsum([0, *map(len, features)])
    shape = (len(features), candidates.BUCKETS)
    rows = sparse.csr_array((np.ones(starts[-1]), np.concatenate(features), starts), shape)
    is_secret, owner = np.array(labels), np.array(owners)

    scores, fold = np.zeros(len(owner)), owner // 100 % FOLDS
    for left_out in range(FOLDS):
        others = fold != left_out
        scores[~others] = rows[~others] @ fit(rows[others], is_secret[others])
    harmless = np.array([not example.secrets for example in listed])
    highest = np.full(len(listed), -np.inf)
    counted = is_secret | harmless[owner]
    np.maximum.at(highest, owner[counted], scores[counted])
    threshold = np.quantile(np.maximum(highest[harmless], -99), 1 - MOST_DAMAGE)
    found = (highest > threshold) | [bool(judge.sure(example.text)) for example in listed]
    print(
        f"Left out: {1 - found[~harmless].mean():.3f} missed, {found[harmless].mean():.3f} damaged"
    )

    weights = fit(rows, is_secret)
    weights[candidates.bucket("bias")] -= threshold
    np.savez_compressed(TARGET, weights=weights.astype(np.float16))


if __name__ == "__main__":
    main()
