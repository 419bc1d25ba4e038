"""Fit the detector and measure it: `python -m benchmarks.detector [--fit] [--show]`.

`--fit` rewrites langmem_ext/recall/statements/detector.npz from `benchmarks/data`. Every sentence
there is model-written and model-labelled. The held-out ones were written separately.
"""

import argparse
import tempfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from benchmarks import datasets, report
from benchmarks.cache import CachedEncoder
from benchmarks.everyday import OFF_TOPIC
from langmem_ext import Memory
from langmem_ext.encoders.encoder import to_matrix
from langmem_ext.recall.statements import detector
from langmem_ext.writing.pins import must_hold

DATA = Path(__file__).parent / "data"
KINDS = dict(
    zip("CTLXPN", ("constraint", "taste", "fact", "change", "passing", "nothing"), strict=True)
)
FOLDS = 4
DECAY = 0.03
RIDGE, RANK = 10, 48


def labelled(paths: Iterable[Path]) -> list[list[str]]:
    """Lines of a label, a sentence, and perhaps a later message that the sentence bears on."""
    rows = (line.split("|") for path in sorted(paths) for line in lines(path))
    return [[part.strip() for part in [*row, ""][:3]] for row in rows]


def lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def encode(texts: Sequence[str]) -> np.ndarray:
    return to_matrix([each.vector for each in CachedEncoder().passages(texts)])


def logistic(x, labels: np.ndarray, decay: float) -> np.ndarray:
    wanted = np.eye(labels.max() + 1)[labels]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, wanted.shape[1])
        logs = log_softmax(x @ weights, axis=1)
        slope = x.T @ (np.exp(logs) - wanted) + 2 * decay * weights
        return -(logs * wanted).sum() + decay * flat @ flat, slope.ravel()

    start = np.zeros(x.shape[1] * wanted.shape[1])
    return minimize(loss, start, jac=True, method="L-BFGS-B").x.reshape(-1, wanted.shape[1])


def fit_head(name: str, texts: Sequence[str], labels: np.ndarray) -> dict[str, np.ndarray]:
    """The correction is fitted on guesses for sentences that the words' fit had not seen."""
    found = [detector.features(text) for text in texts]
    values = np.concatenate([np.full(len(each), len(each) ** -0.5) for each in found])
    starts = np.cumsum([0, *map(len, found)])
    words = sparse.csr_matrix(
        (values, np.concatenate(found), starts), (len(texts), detector.BUCKETS)
    )
    guesses = np.zeros((len(texts), labels.max() + 1))
    for fold in range(FOLDS):
        held = np.arange(len(texts)) % FOLDS == fold
        guesses[held] = words[held] @ logistic(words[~held], labels[~held], DECAY)
    given = np.hstack([encode(texts), guesses - guesses[:, -1:], np.ones((len(texts), 1))])
    return {
        name: logistic(words, labels, DECAY),
        f"{name}_correction": logistic(given, labels, 0.1),
    }


def fit_expansion(pairs: Sequence[tuple[str, str]]) -> dict[str, np.ndarray]:
    """A ridge regression of low rank, from a request to a statement that bears on it."""
    asked, said = (encode(texts) for texts in zip(*pairs, strict=True))
    x, y = asked - asked.mean(axis=0), said - said.mean(axis=0)
    full = np.linalg.solve(x.T @ x + RIDGE * np.eye(x.shape[1]), x.T @ y)
    basis = np.linalg.svd(x @ full, full_matrices=False)[2][:RANK]
    return {"request": asked.mean(axis=0), "down": full @ basis.T, "up": basis}


def fit() -> None:
    rows = labelled(DATA.glob("statements/*.txt"))
    said = [text for _, text, _ in rows]
    fitted = fit_head("kinds", said, np.array([list(KINDS).index(label) for label, *_ in rows]))
    messages = [
        lines(DATA / "messages" / "recalls.txt"),
        [later for *_, later in rows if later][::2]
        + lines(DATA / "messages" / "advice.txt")
        + [text for label, text, _ in rows if label != "N"][::8],
        lines(DATA / "messages" / "impersonal.txt") + list(OFF_TOPIC),
    ]
    purposes = np.repeat(range(len(messages)), [len(group) for group in messages])
    fitted |= fit_head("purposes", [text for group in messages for text in group], purposes)
    fitted["typical"] = encode([text for label, text, _ in rows if label in "CTLX"]).mean(axis=0)
    fitted |= fit_expansion([(later, text) for _, text, later in rows if later])
    path = Path(detector.__file__).with_name("detector.npz")
    np.savez_compressed(path, **{name: each.astype(np.float16) for name, each in fitted.items()})


def measure_sentences() -> None:
    rows = labelled([DATA / "statements-held-out.txt"])
    texts, truth = [text for _, text, _ in rows], np.array([list(KINDS).index(r[0]) for r in rows])
    head, table = detector.shipped().kinds, {}
    guesses = np.array([head.guess(text) for text in texts])
    for column, vectors in (("", encode(texts)), (", words alone", None)):
        chances = head.chances(guesses, vectors)
        called = {
            name: (chances.argmax(axis=1) == k, truth == k) for k, name in enumerate(KINDS.values())
        }
        pinned = np.array(list(map(must_hold, texts, chances)))
        called["pinned"] = (pinned, truth == detector.CONSTRAINT)
        for name, (said, true) in called.items():
            table.setdefault(name, {})[f"precision{column}"] = float(true[said].mean())
            table[name][f"recall{column}"] = float(said[true].mean())
    report.table(table)


def measure_chats(show: bool) -> None:
    def said(histories) -> list[dict]:
        return [message for h in histories for chat in h.chats for message in chat.messages]

    sets = {
        "LoCoMo": said(islice(datasets.locomo(), 2)),
        "LongMemEval": said(islice(datasets.longmemeval(), 4)),
        "tau-bench": [message for run in datasets.tau_bench()[0] for message in run],
    }
    table = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(f"{folder}/pins.db", embeddings=CachedEncoder()) as memory,
    ):
        for name, messages in sets.items():
            turns, space = (
                sorted({m["content"] for m in messages if m["role"] == "user"}),
                memory.user(name),
            )
            space.observe([("user", text) for text in turns], thread_id="all")
            pins = space.records()
            pinning = {source for pin in pins for source in pin.derived_from}
            table[name] = {"user turns": len(turns), "share that pin": len(pinning) / len(turns)}
            for pin in pins if show else ():
                print(f"{name}: {pin.text}")
    report.table(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--show", action="store_true", help="print what real chats pin")
    options = parser.parse_args()
    if options.fit:
        fit()
    else:
        measure_sentences()
        measure_chats(options.show)


if __name__ == "__main__":
    main()
