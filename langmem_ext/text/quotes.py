"""Finding a quote in the text that it claims to come from."""

import re
from os.path import commonprefix

_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\]\(https?://[^)\s]{{0,500}}\)|(?P<word>[{_UNSPACED}]|[^\W_{_UNSPACED}]+)")
_ELISION = re.compile(r"\.\.\.|…")
_LONGEST_ELISION = 200
"""In words."""


def locate(quote: str, text: str) -> str | None:
    """The quote as `text` has it, matched on words alone.

    Models change case, spacing and punctuation, drop Markdown, and leave out a middle.
    """
    parts = [found for part in _ELISION.split(quote) if (found := _words(part))]
    if not parts:
        return None
    if quote in text:
        return quote
    words = _words(text)
    joined, first, last, done = _joined(words), None, 0, 0
    for part in parts:
        if (done := joined.find(_joined(part), done)) < 0:
            return None
        place = joined.count(" ", 0, done)
        if first is not None and place - last > _LONGEST_ELISION:
            return None
        first, last = place if first is None else first, place + len(part) - 1
        done += len(_joined(part)) - 1
    start, stop = words[first or 0].start(), words[last].end()
    # The "£" of a price and the "++" of C++ belong to the quote.
    before, after = (
        parts[0][0].string[: parts[0][0].start()],
        parts[-1][-1].string[parts[-1][-1].end() :],
    )
    start -= len(commonprefix([before[::-1], text[:start][::-1]]).rstrip())
    stop += len(commonprefix([after, text[stop:]]).rstrip(". "))
    return text[start:stop]


def overlap(quote: str, other: str) -> bool:
    """Whether one of two quotes from a message holds the other."""
    return quote in other or other in quote


def _words(text: str) -> list[re.Match[str]]:
    return [match for match in _WORD.finditer(text) if match["word"]]


def _joined(words: list[re.Match[str]]) -> str:
    return f" {' '.join(word[0].casefold() for word in words)} "
