"""Counting the tokens of a text: with tiktoken, or failing that with an upper bound."""

import logging
import re
import threading
from collections.abc import Callable
from functools import cache

logger = logging.getLogger("langmem_ext")

Counter = Callable[[str], int]
_WAIT_SECONDS = 10.0
# tiktoken is quadratic in the length of an unbroken run, and raises on a long enough one.
_CHUNK = 4_000

# Each is one token after a space, in OpenAI's vocabularies.
_COMMON_WORDS = """a about after again all also always am an and any are as at back be because been
before being best between both but by call can change come could data day days did do does done down
each even every feel file find first for from get give go going good got great had has have he help
her here him his home how i if in information into is it its just keep know last let life like look
love made make many may me might more most much must my name need never new next no not now number
of off on once one only or order other our out over people please really right said same say see she
should since so some something still such sure take tell than thanks that the their them then there
these they thing things think this those through time to today too two under up us use used user
very want was way we week well were what when where which while who why will with work would year
you your"""
_COMMON = frozenset(f" {word}" for word in _COMMON_WORDS.split())
_PIECES = re.compile(r"( ?[a-z]+)(?=[ .,;:!?\n\"]|$)|(?<!\w)([0-9]+)(?!\w)|\w+|.", re.DOTALL)


def estimate(text: str) -> int:
    """A count that is never below tiktoken's: a token per byte, less savings that are certain."""
    total = 0
    for match in _PIECES.finditer(text):
        word, digits = match.groups()
        if word:
            total += 1 if word in _COMMON else (3 * len(word) + 3) // 4
        elif digits:
            total += (len(digits) + 2) // 3
        else:
            total += len(match[0].encode(errors="surrogatepass"))
    return total


class _Vocabulary:
    """Loads on a thread of its own, because tiktoken downloads with no timeout."""

    def __init__(self) -> None:
        self.counter: Counter = estimate
        self._problem = f"no answer in {_WAIT_SECONDS:.0f} s"
        loader = threading.Thread(target=self._load, name="langmem-tiktoken", daemon=True)
        loader.start()
        loader.join(_WAIT_SECONDS)
        if self.counter is estimate:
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

        self.counter = count


_vocabulary = cache(_Vocabulary)
_loading = threading.Lock()


def default_counter() -> Counter:
    with _loading:
        return _vocabulary().counter
