"""What one step of training asks of the reader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from langmem_ext.reader.labels import AIMS, KINDS, LANGUAGES, SENTENCE_CHOICES
from langmem_ext.reader.network import WIDTH
from training.reader.model import Reader, unit
from training.reader.targets import Batch

WEIGHTS = {
    "rare kind": 0.1,
    "kind": 1,
    "voice": 0.8,
    "topic": 0.5,
    "purpose": 0.15,
    "slot": 0.3,
    "flags": 0.6,
    "binding": 3,
    "boundary": 8,
    "aim": 0.4,
    "language": 0.1,
    "topics": 0.12,
    "leaning": 0.3,
    "need": 0.8,
    "linked": 0.35,
    "relation": 0.15,
    "vector": 5,
    "meaning": 1.5,
    "tokens": 2,
}
_SHARPNESS, _WORTH_SHOWING = 16, 0.25
"""Cosines times the first are logits. A needed sentence must pass the second, and no other may."""
_SAME_MATTER, _NEVER = 0.4, -1e4
_RARE = [KINDS.index(kind) for kind in ("safety", "always", "change", "deny", "forget")]
Losses = Iterator[tuple[str, Tensor]]


@dataclass
class Step:
    """The reader's outputs for a batch."""

    batch: Batch
    states: Tensor
    vectors: Tensor
    aims: Sequence[Tensor]
    needs: Tensor
    meanings: Tensor
    labels: Sequence[Tensor]

    @classmethod
    def of(cls, model: Reader, batch: Batch) -> "Step":
        states, (sentences, tokens) = model.centred(batch), batch["tokens of sentences"]
        means = _pooled(states, batch["passage of token"], len(batch["firsts"]))
        spans = _pooled(states[tokens], sentences, len(batch["around"]))
        vectors, gists, aims, needs = model.heads.passages(means, states[batch["firsts"], WIDTH:])
        places, around = batch["around"].unbind(2)
        meanings, labels = model.heads.sentences(spans, around, places.relu(), gists, vectors)
        aims, labels = _parts(aims, [AIMS]), _parts(labels, SENTENCE_CHOICES)
        return cls(batch, states, vectors, aims, needs, meanings, labels)

    @property
    def binding(self) -> Tensor:
        kinds, voices, _, _, flags = self.labels
        return kinds.softmax(1)[:, :2].sum(1) * voices.softmax(1)[:, 0] * (-flags[:, 0]).sigmoid()

    @property
    def topics(self) -> Tensor:
        """For each sentence, a row that marks the topic that the reader gives it."""
        return (self.labels[2] == self.labels[2].amax(1, keepdim=True)).float()


class Teacher(nn.Module):
    """The published model, which the reader is kept close to so that search stays general."""

    def __init__(self, published: Reader) -> None:
        super().__init__()
        self.model = published.requires_grad_(False).eval()
        self.register_buffer("sums", torch.zeros(len(LANGUAGES), WIDTH))
        self.register_buffer("counts", torch.zeros(len(LANGUAGES), 1))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Its tokens' vectors, and its passages'.

        A passage's is less the mean of its language, or all Spanish would be alike.
        """
        states = self.model(batch)
        openings, spoken = states[batch["firsts"], WIDTH:], batch["language"].float()
        self.sums += spoken.T @ openings
        self.counts += spoken.sum(0)[:, None]
        overall = self.sums.sum(0) / self.counts.sum()
        means = (self.sums + 20 * overall) / (self.counts + 20)
        tokens = states[:, :WIDTH] - states[:, :WIDTH].mean(0)
        return unit(tokens), unit(openings - overall - spoken @ (means - overall))


def losses(model: Reader, step: Step, taught: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
    """`taught` is what the `Teacher` gives for the batch."""
    batch, (tokens, vectors) = step.batch, taught
    meanings = (step.meanings * vectors[batch["passage of sentence"]]).sum(1)
    own, before = model.heads.boundary(step.states).T
    wordings = model.embed.wordings(batch)
    return {
        **dict(_sentences(step)),
        **dict(_requests(step)),
        **dict(_links(model, step)),
        "need": _needs(step),
        "boundary": _yes_or_no(own + before.roll(1), batch["boundary"]),
        "language": _one_of(model.heads.language(wordings), batch["languages"]),
        "vector": 1 - (step.vectors * vectors).sum(1).mean(),
        "meaning": _mean(1 - meanings, batch["alone"]),
        "tokens": 1 - (unit(step.states[:, :WIDTH]) * tokens).sum(1).mean(),
    }


def _sentences(step: Step) -> Losses:
    batch, (*choices, flags) = step.batch, step.labels
    for name, logits in zip(("kind", "voice", "topic", "purpose"), choices, strict=True):
        yield name, _one_of(logits, batch[name])
    rare = batch["kind"][:, _RARE].any(1) & (batch["kind"].sum(1) == 1)
    yield "rare kind", _one_of(choices[0], batch["kind"] & rare[:, None])
    yield "flags", _yes_or_no(flags, batch["flags"])
    yield "binding", _yes_or_no(step.binding.logit(1e-6), batch["binding"])


def _requests(step: Step) -> Losses:
    purposes, rest = step.aims
    yield "aim", _one_of(purposes, step.batch["aim"])
    yield "topics", _yes_or_no(rest[:, :-1], step.batch["topics"])
    yield "leaning", _yes_or_no(rest[:, -1], step.batch["leaning"])


def _needs(step: Step) -> Tensor:
    batch = step.batch
    logits, right = _SHARPNESS * (step.needs @ step.meanings.T - _WORTH_SHOWING), batch["needs"] > 0
    # Another scene's sentence on the very topic might well bear on this request too.
    on_topic = right.float() @ step.topics @ step.topics.T > 0
    foreign = batch["scene"][:, None] != batch["scene"][batch["passage of sentence"]]
    wrong = (batch["needs"] == 0) | (foreign & ~on_topic & batch["tells"])
    rivals = functional.pad(logits.masked_fill(~wrong, _NEVER), (0, 1)).logsumexp(1)
    missed = _mean(functional.softplus(rivals[:, None] - logits), right, 1)
    return _mean(torch.where(right.any(1), missed, rivals / 3), batch["asks"])


def _links(model: Reader, step: Step) -> Losses:
    """A sentence should lie near the one that it replaces, closes or repeats, and tell which."""
    batch, links = step.batch, step.batch["links"]
    scenes = batch["scene"][batch["passage of sentence"]]
    foreign = (scenes[:, None] != scenes) & (step.topics @ step.topics.T == 0)
    wrong = (links == 0) | (foreign & batch["tells"] & batch["tells"][:, None])
    logits = _SHARPNESS * step.meanings @ step.meanings.T
    rivals = functional.pad(
        logits.masked_fill(~wrong, _NEVER), (0, 1), value=_SHARPNESS * _SAME_MATTER
    ).logsumexp(1)
    yield "linked", _mean(functional.softplus(rivals[:, None] - logits), links > 0)

    stored = model.stored(step.meanings, batch["tells"])
    chances = functional.pad(model.heads.relations(stored), (1, 0)).log_softmax(2)
    surprise = -chances.gather(2, links.long().relu()[..., None])[..., 0]
    yield "relation", (surprise * (wrong | (links > 0))).sum() / ((links > 0).sum() + 10)
    slots = functional.cross_entropy(
        model.heads.slots(8 * stored), batch["slot"].relu(), reduction="none"
    )
    yield "slot", _mean(slots, batch["slot"] >= 0)


def _pooled(states: Tensor, owners: Tensor, count: int) -> Tensor:
    sums = states.new_zeros(count, states.shape[1]).index_add(0, owners, states)
    return sums / states.new_zeros(count, 1).index_add(0, owners, torch.ones_like(states[:, :1]))


def _parts(logits: Tensor, choices: Sequence[Sequence[str]]) -> Sequence[Tensor]:
    sizes = [len(choice) for choice in choices]
    return logits.split([*sizes, logits.shape[1] - sum(sizes)], 1)


def _mean(values: Tensor, counted: Tensor, dimension: int | None = None) -> Tensor:
    return (values * counted).sum(dimension) / counted.sum(dimension).clamp(min=1)


def _one_of(logits: Tensor, right: Tensor) -> Tensor:
    return _mean(-logits.log_softmax(1).masked_fill(~right, _NEVER).logsumexp(1), right.any(1))


def _yes_or_no(logits: Tensor, truths: Tensor) -> Tensor:
    """The sum, over any columns, of each one's mean."""
    each = functional.binary_cross_entropy_with_logits(
        logits, truths.nan_to_num(), reduction="none"
    )
    return _mean(each, truths.isfinite(), 0).sum()
