"""Train the reader and rewrite its shipped files. A run that is stopped goes on where it was."""

import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.cache import WORK
from langmem_ext.reader import files
from langmem_ext.reader.vocabulary import Vocabulary
from training.reader import graph, sources, targets
from training.reader.batches import batches
from training.reader.losses import WEIGHTS, Step, Teacher, losses
from training.reader.model import Reader
from training.reader.targets import Batch

EPOCHS, RATE, DECAY = 6, 1e-3, 0.05
WARM_UP, COOL_DOWN = 0.03, 0.6
"""The shares of the run over which the rate rises, and falls to 0."""
DEVICE = "cuda" if torch.cuda.device_count() else "cpu"
_VECTOR_HEADS, _LAST_HEADS = (
    ("vector", "need", "meaning"),
    ("labels", "request", "borrow", "language", "later", "earlier", "slots"),
)
TARGET = Path(files.__file__).parent


def optimizer_for(model: Reader) -> torch.optim.Optimizer:
    groups = defaultdict(list)
    for name, value in model.tuned().items():
        head = name.split(".")[1]
        gentle = head in _VECTOR_HEADS or (name.startswith("layers") and value.ndim == 1)
        kept = gentle or value.ndim == 1
        groups[0.3 if gentle else 4 if head in _LAST_HEADS else 1, 0 if kept else DECAY] += [value]
    listed = [{"params": v, "share": share, "weight_decay": d} for (share, d), v in groups.items()]
    return torch.optim.AdamW(listed, betas=(0.9, 0.98), fused=True)


def steps_of(epoch: int, vocabulary: Vocabulary) -> Iterator[tuple[float, Batch]]:
    """Each batch, after the share of the run that is done with it."""
    rng = random.Random(epoch)
    listed = list(batches(sources.for_epoch(rng), vocabulary, rng))
    for number, batch in enumerate(listed, 1):
        yield (epoch + number / len(listed)) / EPOCHS, targets.of(batch)


def train(
    model: Reader,
    teacher: Teacher,
    optimizer: torch.optim.Optimizer,
    steps: Iterable[tuple[float, Batch]],
) -> None:
    history, began = defaultdict(list), time.monotonic()
    tuned = [value for group in optimizer.param_groups for value in group["params"]]
    for done, given in steps:
        for group in optimizer.param_groups:
            group["lr"] = RATE * group["share"] * min(done / WARM_UP, 1, (1 - done) / COOL_DOWN)
        batch = {name: values.to(DEVICE) for name, values in given.items()}
        found = losses(model, Step.of(model, batch), teacher(batch))
        sum(WEIGHTS[name] * loss for name, loss in found.items()).backward()
        for name, loss in found.items():
            history[name].append(loss.detach())
        torch.nn.utils.clip_grad_norm_(tuned, 4.0)
        optimizer.step()
        optimizer.zero_grad()
    means = " ".join(f"{name} {torch.stack(seen).mean():.3f}" for name, seen in history.items())
    print(f"{done:.2f} ({time.monotonic() - began:.0f} s): {means}", flush=True)


def export(model: Reader) -> None:
    weights = {name: value.numpy().astype("f2") for name, value in model.cpu().exported().items()}
    np.savez_compressed(TARGET / "weights.npz", **weights)
    (TARGET / "graph.onnx").write_bytes(graph.build())


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("high")
    published = files.tensors(files.locate(files.WEIGHTS, None))
    vocabulary = Vocabulary(files.locate(files.VOCABULARY, None))
    model, teacher = Reader(published).to(DEVICE), Teacher(Reader(published)).to(DEVICE)
    optimizer, first, checkpoint = optimizer_for(model), 0, WORK / "reader.pt"
    if checkpoint.exists():
        first, weights, moments = torch.load(checkpoint, DEVICE)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    for epoch in range(first, EPOCHS):
        train(model, teacher, optimizer, steps_of(epoch, vocabulary))
        torch.save((epoch + 1, model.state_dict(), optimizer.state_dict()), checkpoint)
    export(model)
    checkpoint.unlink()


if __name__ == "__main__":
    main()
