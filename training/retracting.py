"""Fitting the judge of what a sentence ends, on scenes that the reader has not seen."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from langmem_ext.reader import retracting
from langmem_ext.reader.context import Context
from langmem_ext.reader.model import Model
from langmem_ext.reader.reader import Reader
from langmem_ext.reader.retracting import Pair, Statement
from langmem_ext.reader.small_network import SmallNetwork
from langmem_ext.text.terms import terms
from training import histories, small_network
from training.reader import contrasts, sources
from training.scenes import Scene, Sentence

_STRANGERS, _FOLLOWS, _NEVER_SAID = 16, 0.7, 0.12
"""How many rivals other scenes add, how often one was just said, and the right one never was."""
SETTINGS = {"hidden": 16, "epochs": 40, "decay": 0.3, "dropout": 0.05}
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


def examples(reader: Reader) -> Iterator[tuple[np.ndarray, bool]]:
    """Those in which a sentence retracts something, or the earlier one would have been pinned."""
    model, rng = reader.load(patience=600), random.Random(0)
    scenes = [*sources.labelled("endings"), *(life for _, life in histories.written())]
    scenes += contrasts.made(scenes, rng)
    groups, said_in = [], defaultdict(list)
    for scene in scenes:
        for _, listed in groupby(pairs(scene, reader), lambda each: id(each[0])):
            later, earlier, own = zip(*listed, strict=True)
            retracts, named = (
                later[0].kind in ("deny", "forget"),
                later[0].links.get("replaces", ()),
            )
            ends = {
                pair: old.name in named
                for old, pair in zip(earlier, own, strict=True)
                if retracts or old.is_binding
            }
            said_in[scene.languages[0], retracts] += [pair.earlier for pair in ends]
            if ends:
                groups.append((ends, (scene.languages[0], retracts)))
    for ends, key in groups:
        first, count = next(iter(ends)), rng.randint(0, _STRANGERS if key[1] else 2)
        # These scenes often open a conversation, where real messages mostly follow another.
        follows = not any(pair.just_said for pair in ends) and rng.random() < _FOLLOWS
        others = (
            replace(first, earlier=other, just_said=follows and not place)
            for place, other in enumerate(rng.choices(said_in[key], k=count))
            if all(_differs(model, pair, other) for pair in ends if ends[pair])
        )
        unsaid = rng.random() < _NEVER_SAID
        own = [pair for pair in ends if not (unsaid and ends[pair] and not pair.just_said)]
        if rivals := retracting.likeliest([*own, *others]):
            truths = (ends.get(pair, False) for pair in rivals)
            yield from zip(retracting.features(model, rivals), truths, strict=True)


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
