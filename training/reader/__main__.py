"""Train the reader and rewrite its shipped files. A run that is stopped goes on where it was."""

import argparse
import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.cache import WORK
from langmem_ext.reader import files
from langmem_ext.reader.vocabulary import Vocabulary
from training.reader import graph, retracting, sources, teacher
from training.reader.batches import Passage, batches
from training.reader.losses import WEIGHTS, Objective
from training.reader.model import Reader

EPOCHS, RATE, WARM_UP, COOL_DOWN = 6, 1e-3, 0.06, 3
"""The rate rises over the first `WARM_UP` epochs, and falls to 0 over the last `COOL_DOWN`."""
_VECTOR_HEADS, _LAST_HEADS = (
    ("vector", "need", "meaning"),
    ("labels", "request", "borrow", "language"),
)
TARGET = Path(files.__file__).parent


def optimizer_for(model: Reader) -> torch.optim.Optimizer:
    groups = defaultdict(list)
    for name, value in model.tuned().items():
        head = name.split(".")[1]
        gentle = head in _VECTOR_HEADS or (name.startswith("layers") and value.ndim == 1)
        groups[0.3 if gentle else 4 if head in _LAST_HEADS else 1].append(value)
    listed = [{"params": values, "share": share} for share, values in groups.items()]
    return torch.optim.AdamW(listed, betas=(0.9, 0.98), weight_decay=0.01, fused=True)


def rate_at(epoch: int, done: float) -> float:
    return RATE * min((epoch + done) / WARM_UP, 1, (EPOCHS - epoch - done) / COOL_DOWN)


def train_epoch(
    objective: Objective,
    optimizer: torch.optim.Optimizer,
    steps: Sequence[Sequence[Passage]],
    rate: Callable[[float], float],
) -> None:
    history, began = defaultdict(list), time.monotonic()
    tuned = [value for group in optimizer.param_groups for value in group["params"]]
    for number, batch in enumerate(steps, 1):
        done = number / len(steps)
        for group in optimizer.param_groups:
            group["lr"] = group["share"] * rate(done)
        losses = objective(batch)
        sum(WEIGHTS[name] * loss for name, loss in losses.items()).backward()
        torch.nn.utils.clip_grad_norm_(tuned, 2.0)
        optimizer.step()
        optimizer.zero_grad()
        for name, loss in losses.items():
            history[name].append(loss.item())
        if number % 50 == 0:
            means = " ".join(f"{name} {np.mean(seen[-50:]):.3f}" for name, seen in history.items())
            print(f"{done:.2f} ({time.monotonic() - began:.0f} s): {means}", flush=True)


def export(model: Reader, more: Mapping[str, torch.Tensor]) -> None:
    weights = {n: value.numpy().astype("f2") for n, value in (model.exported() | more).items()}
    np.savez_compressed(TARGET / "weights.npz", **weights)
    (TARGET / "graph.onnx").write_bytes(graph.build())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--until", type=int, default=EPOCHS, help="stop after this epoch")
    until = parser.parse_args().until
    WORK.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    published = files.tensors(files.locate(files.WEIGHTS, None))
    vocabulary = Vocabulary(files.locate(files.VOCABULARY, None))
    model, first, checkpoint = Reader(published), 0, WORK / "reader.pt"
    optimizer = optimizer_for(model)
    if checkpoint.exists():
        first, weights, model.mean, model.typical, moments = torch.load(checkpoint)
        model.load_state_dict(weights, strict=False)
        optimizer.load_state_dict(moments)
    for epoch in range(first, until):
        scenes = sources.for_epoch(rng := random.Random(epoch))
        targets = teacher.targets(scenes, published, vocabulary, WORK / "teacher.pickle")
        steps = list(batches(scenes, vocabulary, rng))
        train_epoch(Objective(model, targets), optimizer, steps, partial(rate_at, epoch))
        torch.save(
            (epoch + 1, model.tuned(), model.mean, model.typical, optimizer.state_dict()),
            checkpoint,
        )
        export(model, {})
    if until == EPOCHS:
        export(model, retracting.fit())
        checkpoint.rename(checkpoint.with_suffix(".finished"))


if __name__ == "__main__":
    main()
