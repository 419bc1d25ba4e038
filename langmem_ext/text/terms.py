"""Turning text into search terms. Their hashes are stored, so this is part of the file format."""

import threading
import unicodedata
import zlib
from collections.abc import Iterable

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray

from langmem_ext.text.english.words import IRREGULAR, STEMMER, STOP_WORDS

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_TOKEN = regex.compile(rf"([{_UNSPACED}]+)|{_LETTER}++(?:[-_.@+/]{_LETTER}++)*+", regex.V1)
_JOINERS = regex.compile(r"[-_.@+/]")
_ACCENTS = regex.compile("[\u0300-\u036f]")
_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})
_local = threading.local()


def fold(text: str) -> str:
    """Drop case and accents."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_UNDECOMPOSED)


def terms(text: str) -> list[str]:
    """Stems of words, whole identifiers beside their parts, and pairs in unspaced scripts."""
    found: list[str] = []
    words: list[str] = []
    for match in _TOKEN.finditer(fold(text)):
        if run := match[1]:
            found += [run[i : i + 2] for i in range(len(run) - 1)]
            found += [char for char in run if len(run) == 1 or "\u4e00" <= char <= "\u9fff"]
            continue
        parts = _JOINERS.split(match[0])
        words += [IRREGULAR.get(part, part) for part in parts if part not in STOP_WORDS]
        if len(parts) > 1:
            words.append("".join(parts))
    if not hasattr(_local, "stemmer"):  # Stemmers are not safe to share, and would cache words.
        _local.stemmer = Stemmer.Stemmer(STEMMER, 0)
    return [*_local.stemmer.stemWords(words), *found]


def identifiers(text: str) -> list[str]:
    """The terms that name one thing exactly: TX-9, an email address, user_4417, 88213."""
    found = []
    for match in _TOKEN.finditer(fold(text)):
        token, joined = match[0], _JOINERS.sub("", match[0])
        if joined.isdigit():
            exact = len(joined) > 4
        else:
            coded = any(map(str.isdigit, joined)) and not regex.fullmatch(r"\d+\p{L}{1,2}", joined)
            exact = coded or "@" in token or "_" in token
        if exact:
            found += terms(joined)
    return found


def hashes(found: Iterable[str]) -> NDArray[np.uint32]:
    return np.array([zlib.crc32(term.encode(errors="replace")) for term in found], dtype="<u4")


def has_a_digit(term: str) -> bool:
    return any(map(str.isdigit, term))
