"""Counting the tokens of a text: with tiktoken, or failing that with an estimate."""

import logging
import threading
from collections.abc import Callable
from functools import cache, partial

from langmem_ext.support import memo, process
from langmem_ext.text.estimate import Pieces, estimate

logger = logging.getLogger("langmem_ext")

Counter = Callable[[str], int]
_WAIT_SECONDS = 10.0
# tiktoken is quadratic in the length of an unbroken run, and raises on a long enough one.
_CHUNK = 4_000


def default_counter(pieces: Callable[[], Pieces | None] = lambda: None) -> Counter:
    """`pieces` gives the reader's vocabulary, which only the estimate needs."""
    with _loading:
        exact = _vocabulary().counter
    return exact or partial(estimate, pieces=pieces())


class _Vocabulary:
    """Loads on a thread of its own, because tiktoken downloads with no timeout."""

    def __init__(self) -> None:
        self.counter: Counter | None = None
        self._problem = f"no answer in {_WAIT_SECONDS:.0f} s"
        loader = threading.Thread(target=self._load, name="langmem-tiktoken", daemon=True)
        loader.start()
        loader.join(_WAIT_SECONDS)
        if self.counter is None:
            logger.warning(
                "tiktoken's vocabulary is unavailable (%s), so token counts are a generous "
                "estimate. Set TIKTOKEN_CACHE_DIR, or pass Budget(counter=...).",
                self._problem,
            )

    def _load(self) -> None:
        try:
            import tiktoken

            encoding = tiktoken.get_encoding("o200k_base")
        except Exception as error:
            self._problem = type(error).__name__
            return

        def count(text: str) -> int:
            starts = range(0, len(text), _CHUNK)
            pieces = (encoding.encode(text[s : s + _CHUNK], disallowed_special=()) for s in starts)
            # Where the text is cut, the whole might have taken a token or two more.
            return sum(map(len, pieces)) + 2 * max(len(starts) - 1, 0)

        self.counter = memo.by_hash(count, 50_000)


_vocabulary = cache(_Vocabulary)
_loading = process.Lock()
