"""A batch as tensors: its tokens, and all that the reader should say of them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from langmem_ext.reader.labels import AIMS, KINDS, LANGUAGES, LINKS, PURPOSES, TOPICS, VOICES
from training.reader.batches import Passage, Said
from training.reader.model import packing
from training.reader.sources import SLOT_CLASSES, UNLABELLED
from training.scenes import Sentence

Batch = dict[str, Tensor]
"""A choice has a column for each label that would be right. NaN and -1 teach nothing."""
_SILENT = ("ask", "none", "call", "none ask", UNLABELLED)


def of(passages: Sequence[Passage]) -> Batch:
    said = [each for passage in passages for each in passage.said]
    lengths = [len(passage.tokens.ids) for passage in passages]
    firsts = [0, *accumulate(lengths)]
    around = [torch.tensor(passages[each.passage].around) for each in said]
    pooled = [(n, firsts[each.passage] + at) for n, each in enumerate(said) for at in each.tokens]
    arrays = {
        "ids": [token for passage in passages for token in passage.tokens.ids],
        "firsts": firsts[:-1],
        "passage of token": np.repeat(np.arange(len(passages)), lengths),
        "passage of sentence": [each.passage for each in said],
        "tokens of sentences": np.transpose(pooled),
        "around": pad_sequence(around, batch_first=True, padding_value=-1),
        **_boundaries(passages, firsts),
        **_of_passages(passages),
        **_of_sentences(passages, said),
        **_of_pairs(passages, said),
    }
    tensors = {name: torch.as_tensor(np.asarray(values)) for name, values in arrays.items()}
    return packing(lengths) | {
        name: values.float() if values.is_floating_point() else values
        for name, values in tensors.items()
    }


def _boundaries(passages: Sequence[Passage], firsts: Sequence[int]) -> dict:
    starts = np.full(firsts[-1], np.nan)
    for passage, first in zip(passages, firsts, strict=False):
        if passage.said and passage.scene.complete:
            opening = {each.tokens[0] for each in passage.said}.union(passage.after_stops)
            worded = passage.tokens.worded[1:]
            starts[[first + at for at in worded]] = [at in opening for at in worded]
    return {"boundary": starts}


def _of_passages(passages: Sequence[Passage]) -> dict:
    said = [[each.sentence for each in passage.said] for passage in passages]
    needed, leaning = np.full((len(said), len(TOPICS)), np.nan), np.full(len(said), np.nan)
    for number, (passage, own) in enumerate(zip(passages, said, strict=True)):
        if passage.scene.complete and any(s.kind in ("ask", "call") for s in own):
            wanted = {topic for s in own for topic in s.needed_topics}
            needed[number] = [topic in wanted for topic in TOPICS]
        if passage.scene.marks_leaning and own:
            leaning[number] = any(s.leaning for s in own)
    return {
        "aim": _choice(AIMS, map(_purposes, said)),
        "language": _choice(LANGUAGES, (p.scene.languages[0] for p in passages)),
        "languages": _choice(LANGUAGES, map(_languages, passages)),
        "topics": needed,
        "leaning": leaning,
    }


def _languages(passage: Passage) -> str:
    """A tool call is not in its user's language."""
    is_call = any(each.sentence.kind == "call" for each in passage.said)
    return "" if is_call else " ".join(passage.scene.languages)


def _purposes(said: Sequence[Sentence]) -> str | None:
    if not said or any("ask" in s.kind.split()[1:] or s.kind == UNLABELLED for s in said):
        return None
    asked = [s.purpose or "task" for s in said if s.kind in ("ask", "call") and s.voice == "own"]
    return " ".join(asked) or "tells"


def _of_sentences(passages: Sequence[Passage], said: Sequence[Said]) -> dict:
    both = [(each.sentence, passages[each.passage].scene) for each in said]
    flags = np.array([(s.about_other, s.private, s.leaning, s.choice) for s, _ in both], float)
    known = np.repeat([(scene.complete, scene.marks_leaning) for _, scene in both], 2, axis=1)
    voices = (s.voice * (scene.complete or s.kind not in _SILENT) for s, scene in both)
    return {
        "kind": _choice(KINDS, (s.kind for s, _ in both)),
        "voice": _choice(VOICES, voices),
        "topic": _choice(TOPICS, (s.topic for s, _ in both)),
        "purpose": _choice(PURPOSES, (s.purpose for s, _ in both)),
        "slot": [SLOT_CLASSES.index(s.slot) if s.slot else -1 for s, _ in both],
        "flags": np.where(known, flags, np.nan),
        "binding": [
            float(s.is_binding) if scene.complete or "safety" not in s.kind else np.nan
            for s, scene in both
        ],
        "tells": [s.kind not in _SILENT for s, _ in both],
        "alone": [
            len(passages[each.passage].said) == 1
            and not (s.leaning or s.kind in ("deny", "forget"))
            for each, (s, _) in zip(said, both, strict=True)
        ],
    }


def _of_pairs(passages: Sequence[Passage], said: Sequence[Said]) -> dict:
    """Within each scene, what each request needs, and what each sentence is linked to."""
    needs = np.full((len(passages), len(said)), -1, np.int8)
    links = np.full((len(said), len(said)), -1, np.int8)
    scenes = [id(passage.scene) for passage in passages]
    asks, named, related = np.zeros(len(passages), bool), {}, {}
    for column, each in enumerate(said):
        sentence, scene = each.sentence, scenes[each.passage]
        earlier = [c for c in named.get(scene, ()) if said[c].message < each.message]
        kin = _kin(sentence, LINKS, related.setdefault(scene, {}))
        if sentence.kind not in _SILENT and passages[each.passage].scene.complete:
            links[column, earlier] = [_link(sentence, said[c].sentence.name, kin) for c in earlier]
        if sentence.name and sentence.kind not in _SILENT:
            named.setdefault(scene, []).append(column)
            for name in (sentence.name, *kin):
                related[scene].setdefault(name, set()).update(kin, [sentence.name])
    for number, passage in enumerate(passages):
        asked, scene = [each.sentence for each in passage.said], scenes[number]
        wanted = {name for each in asked for name in each.links.get("needs", ())}
        idle = any(each.purpose == "general" or each.kind == "call" for each in asked)
        if not (wanted or idle) or any(each.leaning for each in asked):
            continue
        fair = set().union(*(_kin(each, ("needs", "allows"), related[scene]) for each in asked))
        asks[number] = True
        for column in named.get(scene, ()):
            told = said[column].sentence
            missed = said[column].message < passage.said[0].message and told.kind != "always"
            if told.name in wanted or (missed and told.name not in fair):
                needs[number, column] = told.name in wanted
    return {"needs": needs, "links": links, "asks": asks, "scene": scenes}


def _kin(sentence: Sentence, links: Iterable[str], related: dict[str, set[str]]) -> set[str]:
    """The names that it refers to, with those of their earlier and later versions."""
    named = {name for link in links for name in sentence.links.get(link, ())}
    return named.union(*(related.get(name, ()) for name in named))


def _link(sentence: Sentence, name: str, kin: set[str]) -> int:
    """0 for none, and then each of `LINKS`."""
    found = (n for n, link in enumerate(LINKS, 1) if name in sentence.links.get(link, ()))
    return next(found, -1 if name in kin else 0)


def _choice(names: Sequence[str], truths: Iterable[str | None]) -> np.ndarray:
    """Each truth lists the names that would be right."""
    listed = [(truth or "").split() for truth in truths]
    right, columns = np.zeros((len(listed), len(names)), bool), {n: c for c, n in enumerate(names)}
    for row, own in enumerate(listed):
        right[row, [columns[name] for name in own if name in columns]] = True
    return right
