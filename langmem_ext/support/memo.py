"""Remembering what a function gave for a text, because each turn repeats most of the last one."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

R = TypeVar("R")


def by_hash(work: Callable[[str], R], size: int = 20_000) -> Callable[[str], R]:
    """Only the text's hash is kept, so an erasure need not clear it. `work` must give no text."""
    known: dict[int, R] = {}

    @wraps(work)
    def remembering(text: str) -> R:
        try:
            return known[key := hash(text)]
        except KeyError:
            if len(known) >= size:
                known.clear()
        known[key] = result = work(text)
        return result

    return remembering
