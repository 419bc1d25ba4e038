"""Fit the slots, and the judges of links and of retractions: `python -m training.links`.

It first leaves a third of the written lives out, and prints how it does on those.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cache import CachedEncoder
from benchmarks.situations import START
from langmem_ext.reader import links, slots
from langmem_ext.reader.context import Context
from langmem_ext.reader.labels import LINKS
from langmem_ext.reader.reader import Reader
from langmem_ext.reader.small_network import SmallNetwork
from langmem_ext.recall.index import indexing
from langmem_ext.recall.successors import POSSIBLE, SURE
from langmem_ext.support.threads import on_every_core
from langmem_ext.writing import linking
from langmem_ext.writing.linking import Placed
from langmem_ext.writing.writer import draft
from training import histories, retracting, small_network
from training.reader import sources
from training.scenes import Message, Scene, Sentence

SLOT_SETTINGS = {"hidden": 96, "epochs": 25, "decay": 0.2, "dropout": 0.3}
LINK_SETTINGS = {"hidden": 48, "epochs": 12, "decay": 0.15, "dropout": 0.1}
NO_SLOT_WEIGHT, SAMPLED, SMALL_PARTS = 2, 0.3, 4
SCENE_WEIGHT = 0.5
"""Short scenes have more links than lives do."""


class Pairs(NamedTuple):
    features: np.ndarray
    truths: np.ndarray
    """0 for no link, and then each of `LINKS`."""
    weight: float
    total: int
    """How many sentences are replaced or closed, whether or not the pair was compared."""


def pairs(life: Scene, encoder: CachedEncoder, weight: float, *, small: bool = True) -> Pairs:
    told = [m for m in life.messages if m.conversation != life.requests_in]
    messages, contexts = map(list, zip(*_in_context(told), strict=True))
    records = [
        draft(kind="episode", text=m.text, source="user", valid_from=START, recorded_at=START)
        for m in messages
    ]
    positions, placed = linking.placed(records, indexing.prepare(records, encoder, contexts))
    said = {s.name: s for message in messages for s in message.sentences}
    rows, truths = [], []
    for part in _parts(placed, small=small) if positions else ():
        for row, (others, _, features) in enumerate(linking.compared(None, part)):
            new = _labelled(messages, part.places[row])
            for place, values in zip(others, features, strict=True):
                if (truth := _truth(new, _labelled(messages, place), said)) is not None:
                    rows.append(values)
                    truths.append(truth)
    every = (sentence for message in messages for sentence in message.sentences)
    total = sum(len(s.links.get(link, ())) for s in every for link in LINKS[:2])
    return Pairs(np.array(rows), np.array(truths), weight, total)


def _parts(placed: Placed, *, small: bool) -> Iterator[Placed]:
    """All of it and then a few sentences of each topic, since a new user has said little."""
    yield placed
    rng, topics = np.random.default_rng(0), placed.said.labels.topics.argmax(axis=1)
    for topic in [*np.unique(topics)] * SMALL_PARTS * small:
        rows = np.sort(rng.permutation(np.flatnonzero(topics == topic))[: rng.integers(2, 5)])
        yield Placed(placed.said.at(rows), placed.places[rows])


def _in_context(messages: Sequence[Message]) -> Iterator[tuple[Message, Context]]:
    for _, chat in groupby(messages, lambda message: message.conversation):
        context = Context()
        for message in chat:
            if message.role == "U":
                yield message, context
            context = context.after({"U": "user", "A": "agent"}.get(message.role), message.text)


def _labelled(messages: Sequence[Message], place: np.ndarray) -> Sentence:
    """The labelled sentence that has most of the one that the reader found."""
    message, (start, stop) = messages[-1 - place[0]], place[1:3]
    return message.sentences[np.argmax([min(b, stop) - max(a, start) for a, b in message.spans()])]


def _truth(new: Sentence, old: Sentence, said: dict[str, Sentence]) -> int | None:
    """None if it is unknown. To replace a sentence is also to replace what that one did."""
    if histories.origin(new) != histories.origin(old):
        return None if new.topic in (old.topic, None) else 0
    for number, link in enumerate(LINKS, 1):
        if old.name in new.links.get(link, ()):
            return number
    named = (said[name] for link in LINKS for name in new.links.get(link, ()) if name in said)
    if any(_truth(between, old, said) for between in named):
        return 1 if "replaces" in new.links else None
    return None if set(old.links.get("repeats", ())) & set(new.links.get("replaces", ())) else 0


def fit(listed: Sequence[Pairs]) -> SmallNetwork:
    """Most pairs have no link, so a sample of those stands for all."""
    listed = [each for each in listed if len(each.truths)]
    truths = np.concatenate([each.truths for each in listed])
    weights = np.concatenate([np.full(len(each.truths), each.weight) for each in listed])
    kept = (truths > 0) | (np.random.default_rng(0).random(len(truths)) < SAMPLED)
    weights = np.where(truths > 0, weights, weights / SAMPLED).astype(np.float32)
    rows = np.vstack([each.features for each in listed])
    return small_network.fit(rows[kept], truths[kept], weights[kept], **LINK_SETTINGS)


def slot_examples(reader: Reader) -> tuple[np.ndarray, np.ndarray]:
    def example(line: tuple[str, str]) -> tuple[np.ndarray, int]:
        label, text = line
        reading = reader.read(text)
        telling = [int(reading.labels.telling.argmax())]
        features = slots.features(reading.vectors[telling], reading.labels[telling])
        return features[0], sources.SLOT_CLASSES.index(label)

    rows, truths = zip(*on_every_core(example, list(sources.slot_lines())), strict=True)
    return np.array(rows), np.array(truths)


def fit_slots(rows: np.ndarray, truths: np.ndarray) -> SmallNetwork:
    weights = np.where(truths, 1, NO_SLOT_WEIGHT).astype(np.float32)
    return small_network.fit(rows, truths, weights, **SLOT_SETTINGS)


def report(judge: SmallNetwork, listed: Sequence[Pairs]) -> None:
    chances = judge(np.vstack([each.features for each in listed]))
    truths = np.concatenate([each.truths for each in listed])
    ends, total = np.isin(truths, (1, 2)), sum(each.total for each in listed)
    for least in (POSSIBLE, SURE):
        found = (chances.sum(axis=1) >= least) & (chances.argmax(axis=1) < 2)
        right = ends[found].sum()
        print(f"From {least}: {right} right of {found.sum()} found, and of {total} labelled")


def save(name: str, network: SmallNetwork) -> None:
    np.savez_compressed(Path(links.__file__).with_name(name), **network._asdict())


def main() -> None:
    encoder = CachedEncoder()
    save("slots.npz", fit_slots(*slot_examples(encoder.reader)))
    written = [pairs(life, encoder, 1.0) for _, life in histories.written()]
    joined = [pairs(life, encoder, SCENE_WEIGHT) for _, life in histories.joined("endings")]
    left_out = [pairs(life, encoder, 1, small=False) for _, life in list(histories.written())[::3]]
    report(fit([*written[1::3], *written[2::3], *joined]), left_out)
    save("links.npz", fit([*written, *joined]))
    save("retracting.npz", retracting.fit(encoder.reader))


if __name__ == "__main__":
    main()
