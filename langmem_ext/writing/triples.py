"""Carrying a record's triple through an edit of its text."""

import re
from difflib import SequenceMatcher

from langmem_ext.records import Triple

_WORD = re.compile(r"\w+(?:['\u2019.-]\w+)*")
_MOST_WORDS = 300  # Comparing two texts is quadratic.


def reworded(triple: Triple | None, old: str, new: str) -> Triple | None:
    """Each part follows its words in the text. If they were dropped, so is the triple."""
    if triple is None:
        return None
    subject, relation, obj = (_follow(part, old, new) for part in triple)
    return (subject, relation, obj) if subject and relation and obj else None


def _follow(part: str, old: str, new: str) -> str | None:
    found = list(_WORD.finditer(new))
    wanted, before, after = (_WORD.findall(text.casefold()) for text in (part, old, new))
    start = _position(wanted, before)
    if start is None or _position(wanted, after) is not None or part.casefold() == "user":
        return part
    if max(len(before), len(after)) > _MOST_WORDS or len(found) != len(after):
        return None
    stop, places = start + len(wanted), list[int]()
    for tag, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if a >= stop or b <= start:
            continue
        if tag == "equal":
            places += range(c + max(start - a, 0), d - max(b - stop, 0))
        elif start <= a and b <= stop and d - c <= b - a + 2:
            places += range(c, d)
        else:
            return None
    return new[found[places[0]].start() : found[places[-1]].end()] if places else None


def _position(wanted: list[str], words: list[str]) -> int | None:
    starts = (i for i, word in enumerate(words) if wanted[:1] == [word])
    return next((i for i in starts if words[i : i + len(wanted)] == wanted), None)
