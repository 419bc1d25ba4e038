"""Work that a turn can go on without."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import wait
from typing import Generic, TypeVar

from langmem_ext.context.prompt import item
from langmem_ext.records import Item
from langmem_ext.support.threads import in_background

logger = logging.getLogger("langmem_ext")

T = TypeVar("T")


class Errand(Generic[T]):
    """Starts at once."""

    def __init__(self, section: str, work: Callable[[], list[T]], seconds: float | None) -> None:
        self._section, self._seconds, self._started = section, seconds, time.monotonic()
        self._outcome = in_background(work)

    def result(self, problems: list[Item]) -> list[T]:
        """What it found. A failure or a delay goes in the log and in `problems` instead."""
        left = self._seconds and max(self._started + self._seconds - time.monotonic(), 0)
        why, error = f"missed the deadline of {self._seconds} s", None
        if wait([self._outcome], left).done:
            if (error := self._outcome.exception()) is None:
                return self._outcome.result()
            why = f"failed: {type(error).__name__}"
        warning = "The turn goes on without its %s section, which %s"
        logger.warning(warning, self._section, why, exc_info=error)
        problems.append(item(self._section, "search", "dropped", why))
        return []
