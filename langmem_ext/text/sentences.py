"""Finding a text's sentences, and hiding some of them by fingerprint."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from langmem_ext.records import Source

Span = tuple[int, int]
WITHHELD = "[withheld]"

_BREAK = re.compile(r"(?<=[.!?])\s|(?<=[。！？])|\n")
# A tool's result may be JSON or HTML, in which each string or element stands apart.
_BREAK_IN_DATA = re.compile(rf'{_BREAK.pattern}|\\n|\\?"|[<>]')
_WORD = re.compile(r"\w+")
_SHORTEST = 8
_LONGEST = 4_000
_CLAUSE_REACH = 600
_BORROWED_SHARE = 0.6


def sentences(text: str, breaks: re.Pattern[str] = _BREAK) -> Iterator[Span]:
    """Each sentence or line, without the space around it."""
    start = 0
    for stop, following in [*(m.span() for m in breaks.finditer(text)), (len(text), 0)]:
        piece = text[start:stop]
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield first, first + len(stripped)
        start = following


def unpunctuated(sentence: str) -> str:
    """Without its closing punctuation, in which two copies of it may differ."""
    return sentence.rstrip(" .,;:!。，、；")


def around(quote: str, text: str, breaks: re.Pattern[str] = _BREAK) -> list[str]:
    """The sentences of `text` that the quote is in."""
    if not quote or (start := text.find(quote)) < 0:
        return []
    return [text[a:b] for a, b in sentences(text, breaks) if a < start + len(quote) and start < b]


def sentence_around(text: str, span: Span) -> Span:
    """The whole sentence of what may be only a clause of it."""
    offset = max(span[0] - _CLAUSE_REACH, 0)
    near = ((offset + a, offset + b) for a, b in sentences(text[offset : span[1] + _CLAUSE_REACH]))
    whole = next(((a, b) for a, b in near if a <= span[0] and span[1] <= b), span)
    return whole if whole[1] - whole[0] < _CLAUSE_REACH else span


def replaced(text: str, spans: Iterable[Span], marker: str) -> str:
    """Put `marker` in place of each span. Spans that overlap get one."""
    pieces, done = [], 0
    for start, stop in sorted(spans):
        if start >= done:
            pieces += [text[done:start], marker]
        done = max(done, stop)
    return "".join([*pieces, text[done:]])


def planted(claim: str, quote: str | None, outside: Iterable[str]) -> list[str]:
    """The sentences of `claim`, and those of the `outside` texts that it quotes or rewords."""
    found = [claim[a:b] for a, b in sentences(claim, _BREAK_IN_DATA)]
    claimed = _long_words(claim)
    for text in outside:
        found += around(quote or "", text, _BREAK_IN_DATA)
        for a, b in sentences(text, _BREAK_IN_DATA):
            words = _long_words(text[a:b])
            if len(words & claimed) >= max(2, _BORROWED_SHARE * min(len(words), len(claimed))):
                found.append(text[a:b])
    return found


@dataclass(frozen=True)
class Withheld:
    """Sentences that must stay out of prompts. A fingerprint gives none of their words away."""

    secret: bytes
    fingerprints: Collection[int] = ()

    def fingerprints_of(self, texts: Iterable[str], source: Source) -> set[int]:
        parts = (text[a:b] for text in texts for a, b in sentences(text, _BREAK_IN_DATA))
        return {found for part in parts if (found := self._fingerprint(part, source))}

    def spans(self, text: str, source: Source, within: Span | None = None) -> Sequence[Span]:
        """Where they are in `text`, or in one passage of it, counted from the passage's start."""
        if not self.fingerprints:
            return ()
        start, stop = within or (0, len(text))
        offset = max(start - _LONGEST, 0)
        near = sentences(text[offset : stop + _LONGEST], _BREAK_IN_DATA)
        return [
            (max(a, start) - start, min(b, stop) - start)
            for a, b in ((offset + a, offset + b) for a, b in near)
            if a < stop and start < b and self._fingerprint(text[a:b], source) in self.fingerprints
        ]

    def hide(self, text: str, source: Source) -> str:
        return replaced(text, self.spans(text, source), WITHHELD)

    def _fingerprint(self, sentence: str, source: Source) -> int | None:
        words = " ".join(_WORD.findall(sentence.casefold()))
        if len(words.encode()) < _SHORTEST:
            return None
        # What a tool plants must not be able to hide the same words where a person says them.
        voice = b"person" if source in ("user", "operator") else b"machine"
        hashed = hashlib.blake2b(words.encode(), key=self.secret, person=voice, digest_size=8)
        return int.from_bytes(hashed.digest(), signed=True)


def _long_words(text: str) -> set[str]:
    return {word[:6] for word in _WORD.findall(text.casefold()) if len(word) > 3}
