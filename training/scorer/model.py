"""The scorer in PyTorch, and its fit. `langmem_ext/recall/scoring.py` runs it without."""

import random
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from langmem_ext.recall import scoring
from training.scorer.examples import Example, without_tokens

HIDDEN, EPOCHS, BATCH, RATE, DECAY, DROPOUT = 40, 6, 32, 1e-2, 0.25, 0.08
LINE, REVIEW = 48, 48
TRUSTED = 0.6
"""The share of the second look's correction that is kept. All of it does worse on other data."""
RANKING = 0.5
"""The weight of getting each request's order right, beside that of each line's chance."""
GROUPS = {"lives": 1.6, "scenes": 0.8, "people": 1, "longmemeval": 2.5, "small": 1.2, "work": 2}
_WITHOUT_TOKENS, _IDLE_WEIGHTS = 0.12, {"small": 3, "people": 3}
_SIDES = ("evidence", "circumstances")


class Model(nn.Module):
    def __init__(self, evidence: int, circumstances: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(circumstances, HIDDEN)
        self.weights, self.prior = nn.Linear(HIDDEN, evidence), nn.Linear(HIDDEN, 2)
        self.weights.bias.data.fill_(-2.5)
        self.prior.bias.data[0] = -6
        self.line = nn.Linear(evidence + circumstances, LINE)
        standing = scoring.standing(np.zeros(1, np.float32)).shape[1]
        self.review, self.correction = nn.Linear(2 * LINE + standing, REVIEW), nn.Linear(REVIEW, 2)

    def forward(
        self, evidence: Tensor, circumstances: Tensor, sizes: list[int]
    ) -> tuple[Tensor, Tensor]:
        """At first sight and in the end, each line's logits of being needed and decisive."""
        drop = partial(functional.dropout, p=DROPOUT, training=self.training)
        hidden = self.hidden(drop(circumstances)).tanh()
        weighed = (functional.softplus(self.weights(hidden)) * evidence).sum(1, keepdim=True)
        first = self.prior(hidden) + functional.pad(weighed, (0, 1))

        logits, owner = first[:, 0].detach(), torch.repeat_interleave(torch.tensor(sizes))
        lines = self.line(drop(torch.cat([evidence, circumstances], 1))).relu()
        weighted = functional.pad(lines, (0, 1), value=1) * logits.sigmoid()[:, None]
        sums = torch.zeros(len(sizes), LINE + 1).index_add(0, owner, weighted)
        likely = sums[:, :-1] / (sums[:, -1:] + scoring.FEW_LIKELY)
        standing = np.vstack([scoring.standing(each.numpy()) for each in logits.split(sizes)])
        seen = torch.cat([lines, likely[owner], torch.from_numpy(standing)], 1)
        return first, first + self.correction(self.review(seen).relu())


def fit(examples: Sequence[Example]) -> dict[str, np.ndarray]:
    rng, fitted, inputs = random.Random(0), {}, []
    torch.manual_seed(0)
    examples = [without_tokens(e) if rng.random() < _WITHOUT_TOKENS else e for e in examples]
    for side in _SIDES:
        names = sorted({name for example in examples for name in getattr(example, side)})
        values = [scoring.matrix(getattr(example, side), names) for example in examples]
        every = np.vstack([each[::4] for each in values])
        mean, spread = np.nanmean(every, axis=0), np.nanstd(every, axis=0)
        # A rare label must not be blown up so far that one doubtful sentence decides.
        spread = np.maximum(spread, 0.25 if side == "circumstances" else 0.02)
        fitted |= {side: np.array(names), f"{side}.mean": mean, f"{side}.spread": spread}
        inputs.append([torch.from_numpy(scoring.standard(each, mean, spread)) for each in values])
    model = Model(*(len(fitted[side]) for side in _SIDES))
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == dimensions], "weight_decay": decay}
        for dimensions, decay in ((1, 0), (2, DECAY))
    ]
    optimizer, steps = torch.optim.AdamW(groups), EPOCHS * -(-len(examples) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(examples)).split(BATCH):
            chosen = [examples[n] for n in batch.tolist()]
            sides = (torch.cat([side[n] for n in batch.tolist()]) for side in inputs)
            looks = model(*sides, [len(each.labels) for each in chosen])
            # The first must be right too, since a hit's `why` comes of it.
            sum(_loss(*look.T, chosen) for look in looks).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    for parameter in model.correction.parameters():
        parameter.data *= TRUSTED
    return fitted | {name: value.numpy() for name, value in model.state_dict().items()}


def _weight(example: Example) -> float:
    """Some spaces were built around what is asked of them. Most real requests need nothing."""
    idle = not (example.labels == 1).any() and (example.decisive == 0 or example.group == "small")
    return GROUPS[example.group] * (_IDLE_WEIGHTS.get(example.group, 1) if idle else 1)


def _loss(logits: Tensor, decisive: Tensor, batch: Sequence[Example]) -> Tensor:
    owner = torch.arange(len(batch)).repeat_interleave(torch.tensor([len(e.labels) for e in batch]))
    labels = torch.from_numpy(np.concatenate([e.labels for e in batch]))
    known, labels = labels.isfinite(), labels.nan_to_num()

    def total(values: Tensor) -> Tensor:
        return torch.zeros(len(batch)).index_add(0, owner, values * known)

    needed = (labels == 1).float()
    # A list of thirty entries is not thirty times as much to learn from.
    weights = torch.tensor(list(map(_weight, batch))) / (total(labels) / 3).clamp(min=1).sqrt()
    each = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    rivals = (total(logits.clamp(max=20).exp() * (labels == 0)) + 1e-9).log()
    order = total(functional.softplus(rivals[owner] - logits) * needed) / total(needed).clamp(min=1)
    wanted = torch.tensor([float(e.decisive) for e in batch])[owner]
    stakes = functional.binary_cross_entropy_with_logits(
        decisive, wanted.nan_to_num(), reduction="none"
    )
    # The stakes matter for the lines that are needed, and for those that seem to be.
    counted = (labels + 0.003 + 3 * logits.detach().sigmoid()) * wanted.isfinite()
    stakes = total(stakes * counted) / total(counted).clamp(min=1)
    return (weights * (total(each) + RANKING * order + stakes)).mean()
