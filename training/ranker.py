"""Fit the ranker: `python -m training.ranker` rewrites langmem_ext/recall/rank/weights.json.

It also fits once for each of five folds, leaving that fold out, for `benchmarks.recall`.
"""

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
from benchmarks.datasets import FOLDS
from benchmarks.everyday import OFF_TOPIC, PAIRS
from langmem_ext import Memory, Space
from langmem_ext.recall import query, search
from langmem_ext.recall.rank import ranker
from langmem_ext.recall.rank.signals import Pool, Signals
from langmem_ext.storage import entries

POOL = 100
DECAY = 3e-3
FORGIVENESS = 0.15
"""At 0 the loss is the usual logarithm. More makes it care less for evidence nothing could find."""
OFF_TOPIC_SILENCED = 0.95
"""The share of off-topic questions that the fitted gate puts below a score of 0.5."""
SET_WEIGHTS = {"people": 0.7, "longmemeval": 1.0, "small": 0.15, "everyday": 0.3}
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
        search.as_matched(index, parsed)
        parsed.parse_shortened(question.now)
        matched = search.as_matched(index, parsed)
        signals = Signals(index, matched, search.visible(tx, index, query.Scope(now=question.now)))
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


def people() -> Iterator[datasets.History]:
    """The chats in `people/`, each with the questions about it."""
    for path in sorted(Path(__file__).with_name("people").glob("*.txt")):
        chats, questions = [], []
        for line in filter(str.strip, path.read_text(encoding="utf-8").splitlines()):
            mark, _, rest = line.partition(" ")
            if mark == "@":
                at = datetime.fromisoformat(rest.strip()).replace(hour=12, tzinfo=UTC)
                chats.append(datasets.Chat(rest, at, []))
            elif mark == "?":
                text, _, turns = rest.rpartition(" | ")
                evidence = frozenset(turn.strip() for turn in turns.split(","))
                questions.append(datasets.Question(text, chats[-1].at, evidence=evidence))
            else:
                name, _, text = rest.partition(": ")
                chats[-1].messages.append(
                    {"role": "user", "name": name, "id": mark, "content": text}
                )
        yield datasets.History(path.stem, chats, questions)


def gather() -> Iterator[Example]:
    rng = random.Random(0)
    with (
        corpus.open_memory() as memory,
        Memory(":memory:", embeddings=corpus.CachedEncoder(), auto_pin=0) as scratch,
    ):
        for fold, (history, space) in enumerate(corpus.load(memory, people())):
            yield from (example("people", fold, space, question) for question in history.questions)
            yield from off_topic("people", fold, space, len(OFF_TOPIC[fold::FOLDS]), rng)

        for fold, (history, space) in enumerate(corpus.load(memory, datasets.longmemeval_pooled())):
            yield from off_topic("longmemeval", fold, space, len(OFF_TOPIC[fold::FOLDS]), rng)
            said = [m for chat in history.chats for m in chat.messages if m["content"].strip()]
            others = [m for m in said if m["role"] == "user" and len(m["content"]) < 600]
            for number, question in enumerate(history.questions):
                yield example("longmemeval", fold, space, question)
                chosen = [m for m in said if m["id"] in question.evidence]
                chosen += rng.sample(others, rng.choice([2, 5, 12, 30]))
                texts = {message["id"]: message["content"] for message in chosen}
                small = small_space(scratch, f"{history.id}-{number}", texts, rng)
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
    sizes = {"small": 0, "everyday": 0, "people": 1, "longmemeval": 2}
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
    examples = list(gather())
    write(Path(ranker.__file__).with_name("weights.json"), examples)
    for fold in range(FOLDS):
        write(WORK / f"fold-{fold}.json", [e for e in examples if e.fold != fold])


if __name__ == "__main__":
    main()
