"""Fitting a `SmallNetwork`."""

import numpy as np
import torch
from torch import nn

from langmem_ext.reader.small_network import SmallNetwork

BATCH, RATE = 256, 5e-3


def fit(
    rows: np.ndarray,
    truths: np.ndarray,
    weights: np.ndarray,
    *,
    hidden: int,
    epochs: int,
    decay: float,
    dropout: float,
) -> SmallNetwork:
    """A truth is 0 for none of the classes, which are counted from 1."""
    torch.manual_seed(0)
    rows, truths, weights = (torch.from_numpy(each) for each in (rows, truths, weights))
    mean, spread = rows.mean(0), rows.std(0).clamp(min=0.12)
    inner, outer = nn.Linear(rows.shape[1], hidden), nn.Linear(hidden, int(truths.max()))
    model = nn.Sequential(nn.Dropout(dropout / 2), inner, nn.ReLU(), nn.Dropout(dropout), outer)
    nn.init.constant_(outer.bias, -4)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=decay)
    steps = epochs * -(-len(rows) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(rows)).split(BATCH):
            logits = nn.functional.pad(model((rows[batch] - mean) / spread), (1, 0))
            losses = nn.functional.cross_entropy(logits, truths[batch], reduction="none")
            (losses * weights[batch]).mean().backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    scaled = inner.weight / spread
    fitted = scaled, inner.bias - scaled @ mean, outer.weight, outer.bias
    return SmallNetwork(*(value.detach().numpy() for value in fitted))
