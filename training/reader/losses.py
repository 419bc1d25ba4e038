"""What one step of training asks of the reader."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from langmem_ext.reader.labels import (
    AIMS,
    KINDS,
    LANGUAGES,
    LINKS,
    PURPOSES,
    SENTENCE_CHOICES,
    TOPICS,
    VOICES,
)
from langmem_ext.reader.network import WIDTH
from training.reader.batches import Passage, Said
from training.reader.model import Reader
from training.reader.sources import UNLABELLED
from training.scenes import Sentence

WEIGHTS = {
    "rare kind": 0.2,
    "kind": 1,
    "voice": 0.8,
    "topic": 0.5,
    "purpose": 0.15,
    "flags": 0.6,
    "binding": 3,
    "boundary": 8,
    "aim": 0.4,
    "language": 0.1,
    "topics": 0.12,
    "leaning": 0.3,
    "need": 0.8,
    "linked": 0.35,
    "vector": 5,
    "meaning": 1.5,
}
_SHARPNESS, _WORTH_SHOWING, _REMEMBERED = 16, 0.25, 400
"""Cosines times the first are logits. A needed sentence must pass the second, and no other may."""
_SAME_MATTER = 0.4
_RARE = ("safety", "always", "change", "deny", "forget")
_SILENT = ("ask", "none", "call", "none ask", UNLABELLED)
Losses = Iterator[tuple[str, Tensor]]


@dataclass
class Step:
    """The reader's outputs for a batch."""

    batch: Sequence[Passage]
    said: Sequence[Said]
    boundaries: Sequence[Tensor]
    vectors: Tensor
    aims: Sequence[Tensor]
    needs: Tensor
    meanings: Tensor
    labels: Sequence[Tensor]

    @classmethod
    def of(cls, model: Reader, batch: Sequence[Passage]) -> "Step":
        lengths = [len(passage.tokens.ids) for passage in batch]
        states, firsts = model.centred([p.tokens.ids for p in batch]), [0, *accumulate(lengths)]
        said = [each for passage in batch for each in passage.said]
        pooling = torch.zeros(len(batch) + len(said), len(states))
        for row, length in enumerate(lengths):
            pooling[row, firsts[row] : firsts[row + 1]] = 1 / length
        for row, each in enumerate(said, len(batch)):
            pooling[row, [firsts[each.passage] + n for n in each.tokens]] = 1 / len(each.tokens)
        means, spans = (pooling @ states).split([len(batch), len(said)])
        vectors, gists, aims, needs = model.heads.passages(means, states[firsts[:-1], WIDTH:])
        context = [torch.tensor(batch[each.passage].around) for each in said]
        places, around = pad_sequence(context, batch_first=True, padding_value=-1).unbind(2)
        meanings, labels = model.heads.sentences(spans, around, places.relu(), gists, vectors)
        boundaries = model.heads.boundary(states).split(lengths)
        aims, labels = _parts(aims, [AIMS]), _parts(labels, SENTENCE_CHOICES)
        return cls(batch, said, boundaries, vectors, aims, needs, meanings, labels)

    def scene_of(self, said: Said) -> object:
        return self.batch[said.passage].scene


class Objective:
    """It remembers the latest steps' sentences, as more that a request should not need."""

    def __init__(self, model: Reader, teacher: Mapping[str, Tensor]) -> None:
        self._model, self._teacher = model, teacher
        self._older, self._older_topics = torch.zeros(0, WIDTH), torch.zeros(0, dtype=torch.long)

    def __call__(self, batch: Sequence[Passage]) -> dict[str, Tensor]:
        step = Step.of(self._model, batch)
        parts = (_sentences, _requests, _boundaries, _linked, self._needs)
        parts += (self._languages, self._distilled)
        return {name: loss for part in parts for name, loss in part(step) if loss.isfinite()}

    def _needs(self, step: Step) -> Losses:
        telling = [n for n, each in enumerate(step.said) if each.sentence.kind not in _SILENT]
        offered = torch.cat([step.meanings[telling], self._older])
        topics = torch.cat([step.labels[2][telling].argmax(1), self._older_topics])
        logits, losses = _SHARPNESS * (step.needs @ offered.T - _WORTH_SHOWING), []
        for number, passage in enumerate(step.batch):
            asked = [each.sentence for each in passage.said]
            wanted = {name for each in asked for name in each.links.get("needs", ())}
            if any(each.leaning for each in asked):
                continue
            own = {
                column: step.said[n]
                for column, n in enumerate(telling)
                if step.scene_of(step.said[n]) is passage.scene
            }
            right = [column for column, each in own.items() if each.sentence.name in wanted]
            if not right and not any(s.purpose == "general" or s.kind == "call" for s in asked):
                continue
            # Another scene's sentence on the very topic might well bear on this request too.
            wrong = ~torch.isin(topics, topics[right])
            for column, each in own.items():
                near_miss = each.sentence.name and each.message < passage.said[0].message
                wrong[column] = bool(near_miss) and each.sentence.kind != "always"
            wrong[right] = False
            rivals = functional.pad(logits[number][wrong], (0, 1)).logsumexp(0)
            losses.append(
                functional.softplus(rivals - logits[number][right]).mean() if right else rivals / 3
            )
        self._older, self._older_topics = offered[:_REMEMBERED].detach(), topics[:_REMEMBERED]
        self._model.typical = self._model.typical.lerp(self._older.mean(0), 0.1)
        if losses:
            yield "need", torch.stack(losses).mean()

    def _languages(self, step: Step) -> Losses:
        wordings = np.stack([self._model.embed.wording(p.tokens.ids) for p in step.batch])
        spoken = [" ".join(passage.scene.languages) for passage in step.batch]
        logits = self._model.heads.language(torch.from_numpy(wordings))
        yield "language", _one_of(logits, LANGUAGES, spoken)

    def _distilled(self, step: Step) -> Losses:
        taught = [n for n, passage in enumerate(step.batch) if passage.original in self._teacher]
        alone = [
            n
            for n, each in enumerate(step.said)
            if each.passage in taught
            and len(step.batch[each.passage].said) == 1
            and not (each.sentence.leaning or each.sentence.kind in ("deny", "forget"))
        ]
        for name, vectors, numbers in (
            ("vector", step.vectors[taught], taught),
            ("meaning", step.meanings[alone], [step.said[n].passage for n in alone]),
        ):
            if numbers:
                wanted = torch.stack([self._teacher[step.batch[n].original] for n in numbers])
                yield name, 1 - (vectors * wanted).sum(1).mean()


def _sentences(step: Step) -> Losses:
    kinds, voices, topics, purposes, flags = step.labels
    said = [each.sentence for each in step.said]
    scenes = [step.scene_of(each) for each in step.said]
    whole = [scene.complete for scene in scenes]
    yield "kind", _one_of(kinds, KINDS, [s.kind for s in said])
    yield "rare kind", _one_of(kinds, KINDS, [s.kind * (s.kind in _RARE) for s in said])
    own = [w or s.kind not in _SILENT for s, w in zip(said, whole, strict=True)]
    yield "voice", _one_of(voices, VOICES, [s.voice * w for s, w in zip(said, own, strict=True)])
    yield "topic", _one_of(topics, TOPICS, [s.topic for s in said])
    yield "purpose", _one_of(purposes, PURPOSES, [s.purpose for s in said])
    truths = [(s.about_other, s.private, s.leaning, s.choice) for s in said]
    known = torch.tensor(
        [(s.complete, s.complete, s.marks_leaning, s.marks_leaning) for s in scenes]
    )
    yield "flags", ((_yes_or_no(flags, truths) * known).sum(0) / known.sum(0).clamp(min=8)).sum()

    own_word = voices.softmax(1)[:, 0] * (-flags[:, 0]).sigmoid()
    chances = (kinds.softmax(1)[:, :2].sum(1) * own_word).clamp(1e-6, 1 - 1e-6)
    settled = torch.tensor([w or "safety" not in s.kind for s, w in zip(said, whole, strict=True)])
    truth = torch.tensor([s.is_binding for s in said]).float()
    yield "binding", functional.binary_cross_entropy(chances[settled], truth[settled])


def _linked(step: Step) -> Losses:
    """A sentence should lie near the one that it replaces, closes or repeats."""
    telling = [n for n, each in enumerate(step.said) if each.sentence.kind not in _SILENT]
    logits, losses = _SHARPNESS * step.meanings @ step.meanings.T, []
    for new in telling:
        later, rivals, right = step.said[new], [], []
        named = {name for link in LINKS for name in later.sentence.links.get(link, ())}
        for old in telling if named else ():
            earlier = step.said[old]
            if step.scene_of(earlier) is not step.scene_of(later):
                rivals += [old] * (earlier.sentence.topic != later.sentence.topic)
            elif earlier.sentence.name and earlier.message < later.message:
                (right if earlier.sentence.name in named else rivals).append(old)
        if right:
            others = functional.pad(logits[new, rivals], (0, 1), value=_SHARPNESS * _SAME_MATTER)
            losses.append(functional.softplus(others.logsumexp(0) - logits[new, right]).mean())
    if losses:
        yield "linked", torch.stack(losses).mean()


def _requests(step: Step) -> Losses:
    purposes, rest = step.aims
    said = [[each.sentence for each in passage.said] for passage in step.batch]
    yield "aim", _one_of(purposes, AIMS, list(map(_purposes, said)))
    asking = [
        n
        for n, passage in enumerate(step.batch)
        if passage.scene.complete and any(s.kind in ("ask", "call") for s in said[n])
    ]
    needed = [[any(t in s.needed_topics for s in said[n]) for t in TOPICS] for n in asking]
    if asking:
        yield "topics", _yes_or_no(rest[asking, :-1], needed).sum(1).mean()
    marked = [n for n, passage in enumerate(step.batch) if passage.scene.marks_leaning and said[n]]
    leaning = [any(s.leaning for s in said[n]) for n in marked]
    yield "leaning", _yes_or_no(rest[marked, -1], leaning).mean()


def _purposes(said: Sequence[Sentence]) -> str | None:
    if not said or any("ask" in s.kind.split()[1:] or s.kind == UNLABELLED for s in said):
        return None
    asked = [s.purpose or "task" for s in said if s.kind in ("ask", "call") and s.voice == "own"]
    return " ".join(asked) or "tells"


def _boundaries(step: Step) -> Losses:
    logits, truths = [], []
    for passage, scores in zip(step.batch, step.boundaries, strict=True):
        if passage.said and passage.scene.complete:
            worded, firsts = passage.tokens.worded[1:], {each.tokens[0] for each in passage.said}
            logits.append(scores[worded, 0] + scores[[at - 1 for at in worded], 1])
            truths += [at in firsts for at in worded]
    if logits:
        yield "boundary", _yes_or_no(torch.cat(logits), truths).mean()


def _parts(logits: Tensor, choices: Sequence[Sequence[str]]) -> Sequence[Tensor]:
    sizes = [len(choice) for choice in choices]
    return logits.split([*sizes, logits.shape[1] - sum(sizes)], 1)


def _one_of(logits: Tensor, names: Sequence[str], truths: Sequence[str | None]) -> Tensor:
    """Each truth lists the names that would be right. One that lists none teaches nothing."""
    right = torch.tensor([[name in (truth or "").split() for name in names] for truth in truths])
    rows = right.any(1)
    return -logits[rows].log_softmax(1).masked_fill(~right[rows], -1e4).logsumexp(1).mean()


def _yes_or_no(logits: Tensor, truths: object) -> Tensor:
    wanted = torch.tensor(truths, dtype=torch.float32)
    return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
