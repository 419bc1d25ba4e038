"""Fit the masker's judge to `training/secrets/`: `python -m training.masker`.

Parts of the data are also left out in turn, and the errors on those choose the threshold.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from benchmarks.secrets import expand
from langmem_ext.text.secrets import candidates, judge, labelled

FOLDS, HIDDEN, EPOCHS, BATCH, RATE, DROPOUT = 3, 32, 14, 256, 0.05, 0.7
MOST_DAMAGE = 0.025
"""Of these harmless texts, many of which were written to mislead. Chosen on the tuning sets."""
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


def fit(rows: sparse.csr_array, labels: np.ndarray) -> judge.Model:
    """By Adagrad, with features dropped at random. The inner weights are then rounded to bytes."""
    rng = np.random.default_rng(0)
    inner, outer = rng.normal(0, 0.01, (rows.shape[1], HIDDEN)), rng.normal(0, 0.3, HIDDEN)
    inner_squares, outer_squares = np.full((rows.shape[1], 1), 0.01), np.full(HIDDEN, 0.1)
    for _ in range(EPOCHS):
        for chosen in np.array_split(rng.permutation(len(labels)), len(labels) // BATCH):
            batch = rows[chosen]
            used, columns = np.unique(batch.indices, return_inverse=True)
            kept = (rng.random(len(columns)) > DROPOUT) / (1 - DROPOUT)
            batch = sparse.csr_array((kept, columns, batch.indptr), (len(chosen), len(used)))
            hidden = np.maximum(batch @ inner[used], 0)
            errors = special.expit(hidden @ outer) - labels[chosen]
            inner_step = batch.T @ (errors[:, None] * outer * (hidden > 0))
            inner_squares[used] += (inner_step**2).mean(axis=1, keepdims=True)
            inner[used] -= RATE * inner_step / np.sqrt(inner_squares[used])
            outer_squares += (outer_step := hidden.T @ errors) ** 2
            outer -= RATE * outer_step / np.sqrt(outer_squares)
    unit = np.abs(inner).max() / 127
    return judge.Model(np.round(inner / unit).astype(np.int8), outer * unit, 0.0)


def main() -> None:
    listed, features, facts = list(examples()), [], []
    for number, (text, question, secrets) in enumerate(listed):
        by_rule = judge.proposed(text, question)
        for span in sorted({*by_rule, *candidates.find(text, question, by_rule)}):
            best = max((overlap(span, secret) for secret in secrets), default=0)
            if not 0 < best < 0.6:  # Part of a secret is neither one nor harmless.
                features.append(candidates.features(text, span, question, by_rule))
                facts.append((best > 0, number, judge.presumption(text, span, question, by_rule)))
    starts = np.cumsum([0, *map(len, features)])
    shape = (len(features), candidates.BUCKETS)
    rows = sparse.csr_array((np.ones(starts[-1]), np.concatenate(features), starts), shape)
    is_secret, owner, scores = map(np.array, zip(*facts, strict=True))

    fold = owner // 100 % FOLDS
    for left_out in range(FOLDS):
        model = fit(rows[fold != left_out], is_secret[fold != left_out])
        for row in np.flatnonzero(fold == left_out):
            scores[row] += model.score(features[row])
    harmless = np.array([not example.secrets for example in listed])
    highest, counted = np.full(len(listed), -99.0), is_secret | harmless[owner]
    np.maximum.at(highest, owner[counted], scores[counted])
    threshold = np.quantile(highest[harmless], 1 - MOST_DAMAGE)
    found = (highest > threshold) | [bool(judge.sure(example.text)) for example in listed]
    missed, damaged = 1 - found[~harmless].mean(), found[harmless].mean()
    print(f"Left out, at {threshold:.1f}: {missed:.3f} of secrets missed, {damaged:.3f} damaged")

    np.savez_compressed(TARGET, **fit(rows, is_secret)._replace(threshold=threshold)._asdict())


if __name__ == "__main__":
    main()
