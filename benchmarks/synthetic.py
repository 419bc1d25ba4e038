"""Very large spaces and stores, made without running the encoder over them.

Each text is the first part of one real passage and the last part of another, and its vector is the
same blend of theirs. They are written straight to storage.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice

import numpy as np

from benchmarks import speed
from benchmarks.cache import CachedEncoder
from langmem_ext import Memory
from langmem_ext.encoders.encoder import quantize, to_matrix
from langmem_ext.reader import traits
from langmem_ext.reader.labels import SENTENCE_LABELS
from langmem_ext.recall.index import indexing
from langmem_ext.storage import items
from langmem_ext.storage.passages import Passage
from langmem_ext.writing.writer import draft

_REAL, _PAGE, _THREAD = 50_000, 5_000, 20
_A_FACT = bytes(255 * (label in ("fact", "own", "misc")) for label in SENTENCE_LABELS)
_START = datetime(2020, 1, 1, tzinfo=UTC)


@cache
def _real() -> tuple[list[str], list[Passage], np.ndarray]:
    texts = speed.passages(_REAL)
    found = [
        replace(indexing.passages_of(_episode(1, text))[0], tokens=each.tokens, vector=each.vector)
        for text, each in zip(texts, CachedEncoder().passages(texts), strict=True)
    ]
    return texts, found, to_matrix([passage.vector for passage in found])


def blends() -> Iterator[tuple[str, Passage]]:
    """The real ones come first. Later rounds keep their order, so threads still hang together."""
    texts, found, vectors = _real()
    yield from zip(texts, found, strict=True)
    rng = np.random.default_rng(0)
    while True:
        others, shares = (
            rng.integers(len(texts), size=len(texts)),
            rng.uniform(0.4, 0.7, len(texts)),
        )
        for a, (b, share) in enumerate(zip(others.tolist(), shares.tolist(), strict=True)):
            text = _spliced(texts[a], texts[b], share, 1)
            yield (
                text,
                replace(
                    found[a],
                    stop=len(text),
                    terms=_spliced(found[a].terms, found[b].terms, share, 4),
                    tokens=_spliced(found[a].tokens, found[b].tokens, share, 16),
                    vector=quantize(share * vectors[a] + (1 - share) * vectors[b]),
                ),
            )


def fill(memory: Memory, user_id: str, size: int) -> None:
    """With `size` messages. Each of the user's has a statement as well as its passage."""
    target, made = memory.user(user_id)._address.target(), enumerate(islice(blends(), size))
    while page := list(islice(made, _PAGE)):
        with memory._core.writer.change(target, "operator") as change:
            episodes = change.admit([_episode(number, text) for number, (text, _) in page])
            change.save(episodes)
            change.index(episodes, [_with_statement(number, p) for number, (_, p) in page])


def fill_store(memory: Memory, namespace: tuple[str, ...], size: int) -> None:
    made = enumerate(islice(blends(), size))
    while page := list(islice(made, _PAGE)):
        changes = [
            (namespace, str(n), {"value": {"text": text}, "ttl": None, "vectors": passage.vector})
            for n, (text, passage) in page
        ]
        with memory._core.db.write() as conn:
            items.write(conn, None, changes, _START)


def _with_statement(number: int, passage: Passage) -> list[Passage]:
    statement = replace(passage, traits=traits.SENTENCE, tokens=b"", labels=_A_FACT)
    return [passage] if number % 2 else [passage, statement]


def _episode(number: int, text: str):
    at = _START + timedelta(minutes=2 * number)
    return draft(
        source=("user", "agent")[number % 2],
        kind="episode",
        text=text,
        thread_id=str(number // _THREAD),
        valid_from=at,
        recorded_at=at,
    )


def _spliced(first: Sequence, second: Sequence, share: float, unit: int):
    head, tail = (int(len(part) // unit * share) * unit for part in (first, second))
    return first[:head] + second[tail:]
