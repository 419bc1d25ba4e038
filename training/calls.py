"""Fit the judge of what bears on a tool call, on workplaces that the reader has not seen."""

import random
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import corpus, workplaces
from benchmarks.cache import CachedEncoder
from benchmarks.workplaces import Step, Workplace
from langmem_ext import Memory, Space
from langmem_ext.reader import small_network as shipped
from langmem_ext.recall import call_judge, guidance, visibility
from langmem_ext.recall.query import Scope
from langmem_ext.space import address_of
from langmem_ext.storage import entries
from langmem_ext.text import calls
from training import small_network

SETTINGS = {"hidden": 24, "epochs": 4, "decay": 0.1, "dropout": 0.05}
UNRELATED, RELATED, APPLIES = range(3)
_FIRST_CALL = 0.25
"""How often a call is judged as if it had none before it."""
_AHEAD = 5
_SAVED, _FOREIGN, _FEW = 0.15, 0.12, 0.3
"""The shares of calls that meet the rules as saved memories, with `embeddings=`, and only a few."""
Examples = tuple[np.ndarray, np.ndarray]


def places() -> list[Workplace]:
    folders = Path(__file__).with_name("workplaces"), workplaces.FOLDER / "tuning"
    return [place for folder in folders for place in workplaces.read(folder, crowded=False)]


def examples_of(place: Workplace) -> Examples:
    rng, found = random.Random(0), []
    with Memory(":memory:", embeddings=CachedEncoder(), auto_pin=0) as memory:
        ((_, said),) = corpus.load(memory, [place.history])
        saved = memory.user("saved")
        for rule in place.rules:
            saved.remember(rule, kind=rng.choice(["lesson", "preference"]))
        for task in place.tasks:
            for number, step in enumerate(task.steps):
                # Once a step has run, whatever a later one will need is worth showing.
                coming = step.allows.union(*(later.needs for later in task.steps[number:][:_AHEAD]))
                for asked, ran in ((step, False), (replace(step, allows=coming), True)):
                    for space in [said, *[saved] * (rng.random() < _SAVED)]:
                        found += _judged(space, asked, task.steps[:number], ran, rng)
        for step in place.mistakes:
            found += _judged(said, _varied(step, rng), [], False, rng)
            found += _judged(saved, step, [], False, rng)
    rows, truths = zip(*found, strict=True)
    return np.vstack(rows), np.concatenate(truths)


def _varied(step: Step, rng: random.Random) -> Step:
    """The same mistake is made again on another file, order or person."""

    def other(word: re.Match[str]) -> str:
        return word[0] if rng.random() < 0.7 else word[0][::-1]

    values = {k: re.sub(r"\w+", other, v) for k, v in step.arguments.items() if isinstance(v, str)}
    return replace(step, arguments=step.arguments | values)


def _judged(
    space: Space, step: Step, earlier: list[Step], ran: bool, rng: random.Random
) -> Iterator[Examples]:
    address = address_of(space)
    text = calls.described(step.tool, step.arguments, step.result if ran else None)
    before = [calls.described(each.tool, each.arguments, each.result) for each in earlier]
    before = before if rng.random() > _FIRST_CALL else []
    action = call_judge.Action.of(address.core.encoder, step.tool, text, before, ran=ran)
    if rng.random() < _FOREIGN:
        action = replace(action, query=replace(action.query, encoded=None))
    with address.read() as stored, address.core.searcher.indexes.use(stored) as index:
        every = visibility.allowed_records(stored, index, Scope(now=address.core.clock()))
        choices, table = [every], index.statements
        if rng.random() < _FEW:
            choices.append(few := every.copy())
            share = rng.choice([0.04, 0.1, 0.3])
            few[[seq for seq in np.unique(table["seq"]) if rng.random() > share]] = False
        for given in filter(None, (guidance.gather(index, each, action) for each in choices)):
            texts = {
                e.seq: e.text for e in entries.by_seqs(stored, table["seq"][given.rows].tolist())
            }
            here = table.at(given.rows)
            spans = zip(here["seq"], here["start"], here["stop"], strict=True)
            truths = [_truth(texts[seq], start, stop, step) for seq, start, stop in spans]
            yield call_judge.features(given, action), np.array(truths)


def _truth(message: str, start: int, stop: int, step: Step) -> int:
    for truth, labelled in ((APPLIES, step.needs), (RELATED, step.allows)):
        for text in labelled:
            if 0 <= (at := message.find(text)) < stop and start < at + len(text):
                return truth
    return UNRELATED


def fit(examples: list[Examples]) -> shipped.SmallNetwork:
    rows, truths = map(np.concatenate, zip(*examples, strict=True))
    return small_network.fit(rows, truths, np.ones(len(rows), np.float32), **SETTINGS)


def main() -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        judge = fit(list(pool.map(examples_of, places())))
    np.savez_compressed(Path(shipped.__file__).with_name("calls.npz"), **judge._asdict())


if __name__ == "__main__":
    main()
