"""Work that a turn can go on without."""

import contextvars
import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from langmem_ext.context.prompt import item
from langmem_ext.records import Item

logger = logging.getLogger("langmem_ext")

T = TypeVar("T")


class Errand(Generic[T]):
    """Starts at once on a daemon thread, so that one that hangs holds nothing up."""

    def __init__(self, section: str, work: Callable[[], list[T]], seconds: float | None) -> None:
        self._section, self._seconds, self._started = section, seconds, time.monotonic()
        self._outcome: list[T] | Exception | None = None
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=(self._run, work), daemon=True)
        self._thread.start()

    def result(self, problems: list[Item]) -> list[T]:
        """What it found. A failure or a delay goes in the log and in `problems` instead."""
        left = self._seconds and max(self._started + self._seconds - time.monotonic(), 0)
        self._thread.join(left)
        outcome = self._outcome
        if isinstance(outcome, list):
            return outcome
        late = f"missed the deadline of {self._seconds} s"
        why = f"failed: {type(outcome).__name__}" if outcome else late
        warning = "The turn goes on without its %s section, which %s"
        logger.warning(warning, self._section, why, exc_info=outcome)
        problems.append(item(self._section, "search", "dropped", why))
        return []

    def _run(self, work: Callable[[], list[T]]) -> None:
        try:
            self._outcome = work()
        except Exception as error:
            self._outcome = error
