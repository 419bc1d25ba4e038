"""Turning text into search terms. Their hashes are stored, so this is part of the file format."""

import threading
import unicodedata
import zlib
from collections.abc import Iterable

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray

_STOP_TEXT = """a about after again all also am an and any are as at be because been before being
both but by can could d did do does doing for from had has have having he her here hers herself him
himself his how i if in into is it its itself just ll m me more most my myself no nor not of on or
other our ours re s she should so some such t than that the their theirs them then there these they
this those to too ve very was we were what when where which while who whom whose why will with would
you your yours"""
STOP_WORDS = frozenset(_STOP_TEXT.split())

# A question says "did you buy" where its answer says "I bought", and a stemmer cannot tell.
_IRREGULAR_TEXT = """
go went gone, buy bought, make made, take took taken, get got gotten, see saw seen, give gave
given, meet met, run ran, write wrote written, find found, lose lost, begin began begun, bring
brought, teach taught, think thought, tell told, say said, feel felt, eat ate eaten, sell sold,
pay paid, send sent, spend spent, build built, choose chose chosen, drive drove driven, fly flew
flown, grow grew grown, draw drew drawn, break broke broken, come came, become became, hear heard,
keep kept, know knew known, speak spoke spoken, wear wore worn, sing sang sung, swim swam, ride
rode, hold held, catch caught, sleep slept, steal stole stolen, throw threw thrown, child
children, woman women, man men, photo pic pics picture pictures, favorite favourite fave fav,
mother mom mum, father dad
"""
_IRREGULAR = {
    form: base for base, *forms in map(str.split, _IRREGULAR_TEXT.split(",")) for form in forms
}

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
        words += [_IRREGULAR.get(part, part) for part in parts if part not in STOP_WORDS]
        if len(parts) > 1:
            words.append("".join(parts))
    if not hasattr(_local, "stemmer"):  # Stemmers are not safe to share, and would cache words.
        _local.stemmer = Stemmer.Stemmer("english", 0)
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
