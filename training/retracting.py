"""Fitting the judge of what a sentence ends, on scenes that the reader has not seen."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from langmem_ext.reader import retracting
from langmem_ext.reader.context import Context
from langmem_ext.reader.model import Model
from langmem_ext.reader.reader import Reader
from langmem_ext.reader.retracting import Pair, Statement
from langmem_ext.reader.small_network import SmallNetwork
from langmem_ext.support.threads import on_every_core
from langmem_ext.text.terms import terms
from training import histories, small_network
from training.reader import contrasts, sources
from training.scenes import Scene, Sentence

_STRANGERS, _SAMPLED = 2, 150
"""For each link, the nearest of a sample from other scenes are added as sentences that stay."""
SETTINGS = {"hidden": 16, "epochs": 40, "decay": 0.3, "dropout": 0.05}
_RETRACTING = ("deny", "forget", "change")
_SOURCES = {"U": "user", "A": "agent", "T": "tool"}


def pairs(scene: Scene, reader: Reader) -> Iterator[tuple[Sentence, Sentence, Pair]]:
    """Each sentence that tells something, with each earlier one that has a name."""
    earlier: list[tuple[Sentence, Statement, int]] = []
    conversation, context, previous = None, Context(), None
    for position, message in enumerate(scene.messages):
        if message.conversation != conversation:
            conversation, context, previous = message.conversation, Context(), None
        if message.role == "U" and any(s.kind not in ("ask", "none") for s in message.sentences):
            reading, found = reader.read(message.text, context), []
            for said, (start, stop) in zip(message.sentences, message.spans(), strict=True):
                if said.kind not in ("ask", "none"):
                    row = int(np.argmax([min(b, stop) - max(a, start) for a, b in reading.spans]))
                    text = message.text[slice(*reading.spans[row])]
                    found.append(
                        (said, Statement(text, reading.vectors[row], reading.labels[[row]]))
                    )
            for said, new in found:
                for named, old, at in earlier:
                    yield said, named, Pair(new, old, context.answering, at == previous)
            earlier += [(said, new, position) for said, new in found if said.name]
        previous = position if message.role == "U" else previous
        context = context.after(_SOURCES[message.role], message.text)


def examples(reader: Reader) -> Iterator[tuple[list[float], bool]]:
    """Those in which a sentence retracts something, or the earlier one would have been pinned."""
    model, rng = reader.load(patience=600), random.Random(0)

    def of(scene: Scene) -> list[tuple]:
        return [
            (pair, named.name in said.links.get("replaces", ()), retracting.features(model, pair))
            for said, named, pair in pairs(scene, reader)
            if said.kind in _RETRACTING or named.is_binding
        ]

    scenes = [*sources.labelled("endings"), *(life for _, life in histories.written())]
    scenes += contrasts.made(scenes, rng)
    by_language = defaultdict(list)
    for scene, rows in zip(scenes, on_every_core(of, scenes), strict=True):
        by_language[scene.languages[0]] += rows
    for rows in by_language.values():
        yield from ((features, ends) for _, ends, features in rows)
        others = list({pair.earlier.text: pair.earlier for pair, _, _ in rows}.values())
        for pair in (pair for pair, ends, _ in rows if ends):
            near = rng.sample(others, min(len(others), _SAMPLED))
            near.sort(key=lambda other: -other.vector @ pair.later.vector)
            for other in (other for other in near[:_STRANGERS] if _differs(model, pair, other)):
                yield (
                    retracting.features(model, replace(pair, earlier=other, just_said=False)),
                    False,
                )


def _differs(model: Model, pair: Pair, other: Statement) -> bool:
    """Whether a sentence of another scene surely says something else than the one that is ended."""
    if model.analyse(other.text).vector @ model.analyse(pair.earlier.text).vector < 0.6:
        return True
    named = set(terms(pair.later.text)) & set(terms(pair.earlier.text))
    return bool(named - set(terms(other.text)))


def fit(reader: Reader) -> SmallNetwork:
    rows, truths = zip(*examples(reader), strict=True)
    weights = np.ones(len(rows), np.float32)
    return small_network.fit(np.array(rows, np.float32), np.array(truths, int), weights, **SETTINGS)
