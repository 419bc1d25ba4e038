"""Fit the ranker: `python -m benchmarks.fit` rewrites langmem_ext/recall/rank/weights.json.

It also fits once for each of five folds, leaving that fold out. `benchmarks.recall` ranks every
question with the weights that never saw it.
"""

import argparse
import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from benchmarks import corpus, datasets
from benchmarks.cache import WORK
from benchmarks.everyday import OFF_TOPIC, PAIRS
from langmem_ext import Memory, Space
from langmem_ext.recall import query, search
from langmem_ext.recall.rank import ranker
from langmem_ext.recall.rank.signals import Pool, Signals
from langmem_ext.storage import entries

FOLDS = 5
POOL = 100
DECAY = 3e-3
FORGIVENESS = 0.15
"""At 0 the loss is the usual logarithm. More makes it care less for evidence nothing could find."""
OFF_TOPIC_SILENCED = 0.95
"""The share of off-topic questions that the fitted gate puts below a score of 0.5."""
SET_WEIGHTS = {"locomo": 1.0, "longmemeval": 0.7, "facts": 0.15, "small": 0.15, "everyday": 0.3}
NOW = datetime(2024, 6, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Example:
    group: str
    fold: int
    pool: Pool
    labels: np.ndarray | None
    """For each candidate, which piece of evidence it is, from 1, or 0. None when off topic."""


def example(group: str, fold: int, space: Space, question: datasets.Question) -> Example:
    core = space._core
    parsed = query.parse(question.text, question.now, core.encoder)
    with space._address.read() as tx, core.searcher.indexes.use(tx) as index:
        signals = Signals(index, parsed, search.visible(tx, index, query.Scope(now=question.now)))
        pool = signals.pool(signals.shortlist(POOL))
        seqs = index.passages["seq"][pool.rows].tolist()
        turns = {e.seq: e.message_id or e.metadata["turn"] for e in entries.by_seqs(tx, seqs)}
    numbers = {turn: number for number, turn in enumerate(sorted(question.evidence), 1)}
    labels = np.array([numbers.get(turns[seq], 0) for seq in seqs]) if numbers else None
    return Example(group, fold, pool, labels)


def small_space(memory: Memory, name: str, texts: dict[str, str], rng: random.Random) -> Space:
    """New users have few records: saved ones, or messages in a chat or two."""
    space = memory.user(name)
    style = rng.choice(["saved", "threads", "one thread"])
    for turn, text in rng.sample(sorted(texts.items()), len(texts)):
        at = NOW - timedelta(days=3 if style == "one thread" else rng.randint(1, 200))
        if style == "saved":
            space.remember(text, at=at, metadata={"turn": turn})
        else:
            message = {"role": "user", "content": text, "id": turn}
            space.observe([message], thread_id=turn if style == "threads" else "chat", at=at)
    return space


def off_topic(group: str, fold: int, space: Space, count: int, rng: random.Random) -> list[Example]:
    asked = rng.sample(OFF_TOPIC[fold::FOLDS], count)
    return [example(group, fold, space, datasets.Question(text, NOW)) for text in asked]


def gather() -> Iterator[Example]:
    rng = random.Random(0)
    with (
        corpus.open_memory() as memory,
        Memory(":memory:", embeddings=corpus.CachedEncoder(), auto_pin=0) as scratch,
    ):
        for fold, (history, space) in enumerate(corpus.load(memory, datasets.locomo())):
            facts = scratch.user(history.id)
            for text, at, turn in history.facts:
                facts.remember(text, at=at, metadata={"turn": turn})
            for question in history.questions:
                yield example("locomo", fold, space, question)
                yield example("facts", fold, facts, question)
            for other in range(FOLDS):
                yield from off_topic("locomo", other, space, len(OFF_TOPIC[other::FOLDS]), rng)
            yield from off_topic("facts", fold, facts, 15, rng)

        for number, (history, space) in enumerate(corpus.load(memory, datasets.longmemeval())):
            (question,), fold = history.questions, number % FOLDS
            yield example("longmemeval", fold, space, question)
            yield from off_topic("longmemeval", fold, space, 3, rng)
            said = [m for chat in history.chats for m in chat.messages if m["content"].strip()]
            others = [m for m in said if m["role"] == "user" and len(m["content"]) < 600]
            chosen = [m for m in said if m["id"] in question.evidence]
            chosen += rng.sample(others, rng.choice([2, 5, 12, 30]))
            small = small_space(scratch, history.id, {m["id"]: m["content"] for m in chosen}, rng)
            yield example("small", fold, small, question)

        for number in range(4 * len(PAIRS)):
            wanted, fold = number % len(PAIRS), number % FOLDS
            chosen = {wanted, *rng.sample(range(len(PAIRS)), rng.choice([0, 1, 3, 8, 25]))}
            texts = {str(i): PAIRS[i][0] for i in chosen}
            space = small_space(scratch, f"everyday-{number}", texts, rng)
            question = datasets.Question(PAIRS[wanted][1], NOW, evidence=frozenset({str(wanted)}))
            yield example("everyday", fold, space, question)
            yield from off_topic("everyday", fold, space, 2, rng)


def fit_ranking(examples: Sequence[Example], names: list[str]) -> dict:
    """Minimise the softmax loss of each piece of evidence against the candidates that are none."""
    examples = [
        e for e in examples if e.labels is not None and e.labels.any() and not e.labels.all()
    ]
    raw = np.concatenate(
        [np.array([e.pool.features[n] for n in names], np.float32).T for e in examples]
    )
    mean, spread = raw.mean(axis=0), raw.std(axis=0) + 1e-3
    x = np.clip((raw - mean) / spread, -6, 6)
    x = np.hstack([x, x * np.concatenate([e.pool.among_people for e in examples])[:, None]])
    asked = np.repeat(np.arange(len(examples)), [len(e.labels) for e in examples])
    labels = np.concatenate([e.labels for e in examples])
    wrong = labels == 0
    keys, piece = np.unique(asked[~wrong] * 100 + labels[~wrong], return_inverse=True)
    piece_asked = keys // 100
    weight = np.array([SET_WEIGHTS[e.group] for e in examples])[piece_asked]
    weight = weight / np.bincount(piece_asked)[piece_asked]
    weight /= weight.sum()

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(np.clip(x @ w.astype(np.float32), -40, 40).astype(float))
        right = np.bincount(piece, odds[~wrong])
        total = right + np.bincount(asked[wrong], odds[wrong], len(examples))[piece_asked]
        pull = weight * (right / total) ** FORGIVENESS
        slope = np.empty(len(x), np.float32)
        slope[~wrong] = odds[~wrong] * (pull * (1 / total - 1 / right))[piece]
        slope[wrong] = (
            odds[wrong] * np.bincount(piece_asked, pull / total, len(examples))[asked[wrong]]
        )
        return (1 - pull.sum()) / FORGIVENESS + DECAY * w @ w, slope @ x + 2 * DECAY * w

    common, people = np.split(
        minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x, 2
    )
    return {"mean": mean, "spread": spread, "common": common, "people": people}


def fit_topic(examples: Sequence[Example], model: ranker.LinearModel) -> np.ndarray:
    """A logistic fit in which each size of space, and both answers, count equally."""
    x = np.array(
        [[*ranker.topic_features(e.pool, model.parts(e.pool).sum(axis=1)), 1] for e in examples]
    )
    on = np.array([e.labels is not None for e in examples])
    sizes = {"small": 0, "everyday": 0, "facts": 1, "locomo": 1, "longmemeval": 2}
    cell = 2 * np.array([sizes[e.group] for e in examples]) + on
    weight = 1 / np.bincount(cell)[cell] / len(set(cell))
    sign = np.where(on, 1, -1)

    def loss(w: np.ndarray) -> float:
        return weight @ np.logaddexp(0, -sign * (x @ w)) + 1e-4 * w[:-1] @ w[:-1]

    bounds = [(0, None)] * (x.shape[1] - 2) + [(None, 0), (None, None)]
    w = minimize(loss, np.zeros(x.shape[1]), bounds=bounds).x
    w[-1] -= np.quantile(x[~on] @ w, OFF_TOPIC_SILENCED)
    return w


def fit(examples: Sequence[Example], *, tokens: bool) -> dict:
    if not tokens:
        examples = [_without_tokens(e) for e in examples]
    names = list(examples[0].pool.features)
    weights = fit_ranking(examples, names)
    weights["topic"] = fit_topic(examples, ranker.LinearModel({"names": names, **weights}))
    return {"names": names} | {k: np.round(v.astype(float), 4).tolist() for k, v in weights.items()}


def _without_tokens(e: Example) -> Example:
    kept = {
        n: c for n, c in e.pool.features.items() if not n.startswith("tokens.") and "late" not in n
    }
    return replace(e, pool=replace(e.pool, features=kept))


def write(path: Path, examples: Sequence[Example]) -> None:
    fitted = {"tokens": fit(examples, tokens=True), "vectors": fit(examples, tokens=False)}
    path.write_text(json.dumps(fitted, separators=(",", ":")) + "\n", encoding="utf-8")
    print(f"wrote {path.name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-locomo", action="store_true", help="leave weights.json as it is")
    without = parser.parse_args().without_locomo
    examples = [e for e in gather() if not (without and e.group in ("locomo", "facts"))]
    if not without:
        write(Path(ranker.__file__).with_name("weights.json"), examples)
    for fold in range(FOLDS):
        write(WORK / f"fold-{fold}.json", [e for e in examples if e.fold != fold])


if __name__ == "__main__":
    main()
