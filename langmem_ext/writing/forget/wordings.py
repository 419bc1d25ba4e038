"""Telling whether a text repeats a record that is being forgotten, or only resembles it."""

import re
from collections.abc import Callable, Iterable, Sequence

from langmem_ext.records import Entry
from langmem_ext.text.english.words import IRREGULAR
from langmem_ext.text.sentences import sentences
from langmem_ext.text.splitting import split
from langmem_ext.text.terms import fold, terms

_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w-]+|(?<!\w)[^\W\d]*+\d\w*")
_NAME_WEIGHT = 12
_MOST, _HALF = 0.7, 0.5
_TELLING_LETTERS = 5
_PARTS = 50
_FORMS = [(word, term) for word in IRREGULAR for term in terms(word)]


class Wordings:
    """The ways in which a record was put. Names, numbers and long words count for most."""

    def __init__(self, texts: Iterable[str | None]) -> None:
        unique = [text for text in dict.fromkeys(texts) if text]
        parts = (set(terms(part)) - {"user"} for text in unique for part in _parts(text))
        self._parts = [part for part in parts if part]
        self._terms: set[str] = set().union(*self._parts)
        self._names = {t for text in unique for t in terms(" ".join(_NAME.findall(text)))}
        # A stem may end unlike its word, and an irregular form may not even start like it.
        forms = [*((t, t) for t in self._terms), *((w, t) for w, t in _FORMS if t in self._terms)]
        self._starts = [(word[: max(len(word) - 1, 2)], term) for word, term in forms]
        self._totals = [self._weight(part) for part in self._parts]

    def may_be_in(self, text: str) -> bool:
        return bool(self._possible(text))

    def shared_with(self, text: str) -> bool:
        return not self._terms.isdisjoint(terms(text))

    def resemble(self, entry: Entry) -> bool:
        text = "\n".join([entry.text, *entry.quotes, *entry.cues])
        return self._share(self._possible(text)) >= _HALF and self._share(set(terms(text))) >= _HALF

    def echo_test(
        self, question: str, beside: Sequence[str], direct: bool
    ) -> Callable[[str], bool]:
        """A test for the sentences of one reply.

        `beside` is what else its prompt held, which may account for the same words. A `direct`
        reply answers the very message that they came from.
        """
        asked = set(terms(question)) & self._terms
        others = [set(terms(text)) for text in beside]
        only_here = self._terms.difference(*others)

        def repeats(sentence: str) -> bool:
            said = set(terms(sentence))
            if not (shared := said & self._terms):
                return False
            if telling := shared & only_here:
                if telling & self._names or self._share(shared | asked) >= _HALF:
                    return True
                if direct and max(map(len, telling)) >= _TELLING_LETTERS:
                    return True
            closer = any(shared <= other and len(said & other) > len(shared) for other in others)
            return self._share(shared) >= _MOST and not closer

        return repeats

    def _possible(self, text: str) -> set[str]:
        """The terms that it may have. This is quick, and spares most texts the slow tests."""
        if len(self._terms) > 4 * _PARTS:
            return self._terms
        folded = fold(text)
        for joiner in "-_.@+/":
            folded = folded.replace(joiner, "")
        return {term for start, term in self._starts if start in folded}

    def _share(self, said: set[str]) -> float:
        if not said:
            return 0.0
        shares = (
            self._weight(part & said) / total
            for part, total in zip(self._parts, self._totals, strict=True)
        )
        return max(shares, default=0.0)

    def _weight(self, found: Iterable[str]) -> int:
        return sum(_NAME_WEIGHT if term in self._names else len(term) for term in found)


def _parts(text: str) -> list[str]:
    """Sentences; or of a long text, so few larger parts that a test stays quick."""
    spans = list(sentences(text))
    return [
        text[a:b]
        for a, b in (spans if len(spans) <= _PARTS else split(text, len(text) // _PARTS + 60))
    ]
