"""The marks by which one text shows that it repeats another."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from langmem_ext.support.memo import by_hash
from langmem_ext.text.english.words import EVERYDAY
from langmem_ext.text.sentences import sentences
from langmem_ext.text.terms import hashes, terms

Words = NDArray[np.uint32]
_EVERYDAY = frozenset(terms(EVERYDAY))
_THOUSANDS = re.compile(r"(?<=\d)[,.' \u00a0\u202f](?=\d{3}\b)")
_TELLING_LETTERS = 5


@by_hash
def words(text: str) -> Words:
    """One for each term. An everyday word counts only together with its neighbour."""
    return hashes(_marks(text))


@by_hash
def telling_words(text: str) -> Words:
    """Less the short and the everyday ones, which all of an agent's replies share."""
    return hashes(
        mark
        for mark in _marks(text)
        if " " not in mark
        and (len(mark) >= _TELLING_LETTERS or not (mark.isascii() and mark.isalpha()))
    )


def _marks(text: str) -> Iterator[str]:
    for start, end in sentences(text):
        found = terms(_THOUSANDS.sub("", text[start:end]))
        for position, term in enumerate(found):
            pair = max(position - 1, 0)
            yield " ".join(found[pair : pair + 2]) if term in _EVERYDAY else term
