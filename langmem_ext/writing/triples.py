"""Carrying a record's triple through an edit of its text."""

from difflib import SequenceMatcher

import regex

from langmem_ext.records import Triple

_WORD = regex.compile(r"\w+(?:['\u2019.-]\w+)*|\p{So}")
_END_OF_CLAUSE = regex.compile(r"\p{Terminal_Punctuation}")
_MOST_WORDS = 300  # Comparing two texts is quadratic.


def reworded(triple: Triple | None, old: str, new: str) -> Triple | None:
    """Let each part follow its words into the new text.

    The triple is dropped if a part's words are gone, or if any other word of its clause has
    changed: "no longer" and "used to" leave every part in place, and make the triple false.
    """
    if triple is None:
        return None
    subject, relation, obj = (_follow(part, old, new) for part in triple)
    if not (subject and relation and obj):
        return None
    followed = (subject, relation, obj)
    return followed if _around(triple, old) == _around(followed, new) else None


def _around(triple: Triple, text: str) -> list[str]:
    """The text's other words, up to the end of the clause that has the triple's last part."""
    found = list(_WORD.finditer(text))
    words, own = [match[0].casefold() for match in found], set[int]()
    for wanted in (_WORD.findall(part.casefold()) for part in triple):
        if (start := _position(wanted, words)) is not None:
            own.update(range(start, start + len(wanted)))
    end = _END_OF_CLAUSE.search(text, found[max(own)].end()) if own else None
    stop = end.start() if end else len(text)
    return [word for n, word in enumerate(words) if n not in own and found[n].start() < stop]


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
