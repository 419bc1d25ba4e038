"""The reader in PyTorch. `langmem_ext/reader/` runs the same layers without it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from math import log

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from langmem_ext.reader import network
from langmem_ext.reader.context import PLACES
from langmem_ext.reader.heads import TOKEN_BITS
from langmem_ext.reader.labels import (
    FLAGS,
    LANGUAGES,
    LINKS,
    REQUEST_LABELS,
    SENTENCE_LABELS,
    TOPICS,
)
from langmem_ext.reader.network import HEADS, LAYERS, MIDDLE_LAYER, WIDTH
from langmem_ext.reader.relating import ALIKE
from langmem_ext.reader.slots import SLOTS

RANK, HIDDEN, RELATION_RANK = 32, 256, 32
DROPOUT = 0.1


class Adapted(nn.Module):
    """A published matrix, which stays as it is, plus a low-rank change."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs), requires_grad=False)
        self.bias = nn.Parameter(torch.empty(outputs))
        self.down = nn.Parameter(torch.randn(RANK, inputs) * (3 * inputs) ** -0.5)
        self.up = nn.Parameter(torch.zeros(outputs, RANK))

    def forward(self, given: Tensor) -> Tensor:
        published = functional.linear(given, self.weight, self.bias)
        return published.addmm_(functional.linear(given, self.down), self.up.T)


def packing(lengths: Sequence[int]) -> dict[str, Tensor]:
    """Texts lie end to end. Only attention needs them padded, in groups of similar length."""
    starts, rows, masks = [0, *accumulate(lengths)], [], []
    by_length = sorted(range(len(lengths)), key=lengths.__getitem__)
    for _, group in groupby(by_length, lambda n: int(log(max(lengths[n], 12), 2.4))):
        first, sizes = torch.tensor([(starts[n], lengths[n]) for n in group]).T
        steps = torch.arange(int(sizes.max()))
        masks.append(steps < sizes[:, None])
        rows.append(((first[:, None] + steps) * masks[-1]).ravel())
    padded, real = torch.cat(rows), torch.cat([mask.ravel() for mask in masks]).nonzero()[:, 0]
    return {f"mask {number}": mask for number, mask in enumerate(masks)} | {
        "padded": padded,
        "unpadded": real[padded[real].argsort()],
        "positions": torch.from_numpy(np.concatenate([np.arange(n) for n in lengths])),
    }


def _attend(stacked: Tensor, packed: Mapping[str, Tensor]) -> Tensor:
    masks = [mask for name, mask in packed.items() if name.startswith("mask ")]
    groups = stacked.index_select(0, packed["padded"]).split([mask.numel() for mask in masks])
    attended = [
        functional.scaled_dot_product_attention(
            *group.view(*mask.shape, 3, HEADS, -1).permute(2, 0, 3, 1, 4), mask[:, None, None]
        )
        .transpose(1, 2)
        .reshape(-1, WIDTH)
        for group, mask in zip(groups, masks, strict=True)
    ]
    return torch.cat(attended).index_select(0, packed["unpadded"])


class Embeddings(nn.Module):
    def __init__(self, published: network.Published) -> None:
        super().__init__()
        given = network.Embeddings(published)
        self.register_buffer("words", torch.tensor(given.words).view(torch.bfloat16))
        self.register_buffer("positions", torch.from_numpy(given.positions))

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        return self.words[batch["ids"]] + self.positions[batch["positions"]]

    def wordings(self, batch: Mapping[str, Tensor]) -> Tensor:
        """For each passage, what `network.Embeddings.wording` gives."""
        opens = batch["positions"] == 0
        words = unit(self.words[batch["ids"]].float()) * ~(opens | opens.roll(-1))[:, None]
        sums = words.new_zeros(len(batch["firsts"]), WIDTH)
        return unit(sums.index_add(0, batch["passage of token"], words)) * network.WORDING_SCALE


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend, self.mix = Adapted(WIDTH, 3 * WIDTH), Adapted(WIDTH, WIDTH)
        self.expand, self.reduce = Adapted(WIDTH, 4 * WIDTH), Adapted(4 * WIDTH, WIDTH)
        self.mix_norm, self.reduce_norm = nn.LayerNorm(WIDTH, 1e-12), nn.LayerNorm(WIDTH, 1e-12)

    def forward(self, states: Tensor, packed: Mapping[str, Tensor]) -> Tensor:
        mixed = self.mix(_attend(self.attend(states), packed))
        states = self.mix_norm(states + mixed)
        reduced = self.reduce(functional.gelu(self.expand(states)))
        return self.reduce_norm(states + reduced)


class Heads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.boundary = nn.Linear(2 * WIDTH, 2)
        self.gist = nn.Linear(2 * WIDTH, HIDDEN)
        self.request = nn.Linear(HIDDEN, len(REQUEST_LABELS))
        self.sentence = nn.Linear(2 * WIDTH + HIDDEN, HIDDEN)
        self.seek, self.offer = nn.Linear(HIDDEN, HIDDEN), nn.Linear(HIDDEN, HIDDEN)
        self.places = nn.Parameter(0.3 * torch.randn(len(PLACES), HIDDEN))
        self.merge = nn.Linear(2 * HIDDEN, HIDDEN)
        self.labels = nn.Linear(HIDDEN, len(SENTENCE_LABELS))
        self.borrow = nn.Linear(HIDDEN, len(PLACES))
        self.vector = _passing_on(WIDTH, 0)
        self.need = _passing_on(WIDTH + HIDDEN, 0)
        self.meaning = _passing_on(2 * WIDTH + HIDDEN, WIDTH)
        self.language = nn.Linear(WIDTH, len(LANGUAGES))
        self.later, self.earlier = (nn.Linear(WIDTH, len(LINKS) * RELATION_RANK) for _ in range(2))
        self.slots = nn.Linear(WIDTH, 1 + 2 * len(SLOTS))
        rare = (self.request.bias[-len(TOPICS) - 1 :], self.labels.bias[-len(FLAGS) :])
        for bias in (*rare, self.borrow.bias, self.boundary.bias[:1]):
            nn.init.constant_(bias, -3)

    def passages(self, means: Tensor, openings: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each one's vector, its gist, its logits as a request, and what it needs."""
        gists = gelu(self.gist(self._dropped(means)))
        needs = unit(self.need(torch.cat([openings, gists], 1)))
        return unit(self.vector(openings)), gists, self.request(self._dropped(gists)), needs

    def sentences(
        self, states: Tensor, around: Tensor, places: Tensor, gists: Tensor, vectors: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Vectors and logits. `around` are rows of `gists`, its own first and -1 for padding."""
        given = torch.cat([states, gists[around[:, 0]]], 1)
        alone = gelu(self.sentence(self._dropped(given)))
        met = gelu(self.seek(alone)[:, None] + self.offer(gists)[around] + self.places[places])
        met = met.masked_fill(around[..., None] < 0, -9).amax(1)
        read = alone + gelu(self.merge(self._dropped(torch.cat([alone, met], 1))))
        shares = self.borrow(read).sigmoid().gather(1, places) * (around >= 0)
        borrowed = (shares[..., None] * vectors[around]).sum(1)
        meanings = unit(unit(self.meaning(torch.cat([states, read], 1))) + borrowed)
        return meanings, self.labels(self._dropped(read))

    def relations(self, stored: Tensor) -> Tensor:
        """For each sentence and each earlier one, the logit of each of `LINKS`."""
        later, earlier = (
            side(self._dropped(stored)).view(len(stored), len(LINKS), -1)
            for side in (self.later, self.earlier)
        )
        alike = ALIKE * (stored @ stored.T - 1)
        return torch.einsum("ilr,jlr->ijl", later, earlier) + alike[..., None]

    def _dropped(self, values: Tensor) -> Tensor:
        return functional.dropout(values, DROPOUT, self.training)


class Reader(nn.Module):
    def __init__(self, published: network.Published) -> None:
        super().__init__()
        self.embed = Embeddings(published)
        self.input_norm = nn.LayerNorm(WIDTH, 1e-12)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.heads = Heads()
        self.register_buffer("mean", torch.zeros(2 * WIDTH))
        self.register_buffer("typical", torch.zeros(WIDTH))
        given = {name: torch.from_numpy(value) for name, value in network.parameters(published)}
        self.load_state_dict(given, strict=False)
        self.input_norm.requires_grad_(False)

    def forward(self, packed: Mapping[str, Tensor]) -> Tensor:
        """The states of all the texts' tokens, end to end, as `Network.run` gives them."""
        states, kept = self.input_norm(self.embed(packed)), []
        for number, layer in enumerate(self.layers):
            states = layer(states, packed)
            if number in (MIDDLE_LAYER, LAYERS - 1):
                kept.append(functional.layer_norm(states, (WIDTH,)))
        return torch.cat(kept, 1)

    def centred(self, packed: Mapping[str, Tensor]) -> Tensor:
        """Less their running mean, which is so large that it would stall the heads."""
        states = self(packed)
        if self.training:
            share = torch.where(self.mean.any(), 0.03, 1.0)
            self.mean = self.mean.lerp(states.detach().mean(0), share)
        return states - self.mean

    def stored(self, meanings: Tensor, tells: Tensor) -> Tensor:
        """Sentences' vectors, less the running mean of those that tell something."""
        if self.training:
            self.typical = self.typical.lerp(tells.float() @ meanings.detach() / tells.sum(), 0.03)
        return unit(meanings - self.typical)

    def exported(self) -> dict[str, Tensor]:
        """With the mean folded into the biases. Tokens' vectors are states turned at random."""
        weights = {name: value.detach() for name, value in self.tuned().items()}
        del weights["heads.slots.weight"], weights["heads.slots.bias"]  # They only shape vectors.
        random = torch.randn(WIDTH, TOKEN_BITS, generator=torch.Generator().manual_seed(0))
        weights["heads.tokens.weight"] = torch.linalg.qr(random).Q.T
        weights["heads.typical"] = self.typical
        weights["heads.tokens.bias"] = torch.zeros(TOKEN_BITS)
        means = dict.fromkeys(("boundary", "gist", "sentence", "meaning"), self.mean)
        means |= {"tokens": self.mean[:WIDTH]} | dict.fromkeys(
            ("vector", "need"), self.mean[WIDTH:]
        )
        for head, mean in means.items():
            shift = weights[f"heads.{head}.weight"][:, : len(mean)] @ mean
            weights[f"heads.{head}.bias"] = weights[f"heads.{head}.bias"] - shift
        return weights

    def tuned(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.named_parameters() if value.requires_grad}


def _passing_on(inputs: int, first: int) -> nn.Linear:
    """A layer that starts by handing on the last layer's states, which are at `first`."""
    layer = nn.Linear(inputs, WIDTH)
    layer.weight.data = torch.eye(inputs)[first : first + WIDTH].clone()
    return layer


def gelu(values: Tensor) -> Tensor:
    return values * (1.702 * values).sigmoid()


def unit(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors, dim=-1)
