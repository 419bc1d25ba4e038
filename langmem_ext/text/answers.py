"""Which part of the agent's message a short answer refers to."""

import re

from langmem_ext.text.english.words import ORDINALS
from langmem_ext.text.sentences import Span, sentences

_LONGEST = 400
_PLACE = re.compile(rf"(?<![\w.,])([1-9])(?![\w%]|[.,]\d)|\b({'|'.join(ORDINALS)}|last)\b", re.I)
_LIST_ITEM = re.compile(r"^ {0,3}(?:\d[.)]|[-*•]) +(\S.*)", re.MULTILINE)


def chosen_item(answer: str, offer: str) -> Span | None:
    """The item of a list that an answer picks by its place."""
    items = [item.span(1) for item in _LIST_ITEM.finditer(offer)]
    if not (items and (pick := _PLACE.search(answer))):
        return None
    word = (pick[2] or "").lower()
    place = len(items) if word == "last" else int(pick[1] or ORDINALS.index(word) + 1)
    if place > len(items):
        return None
    start, stop = items[place - 1]
    return start, min(stop, start + _LONGEST)


def last_question(message: str) -> Span | None:
    asked = [(a, b) for a, b in sentences(message) if message[b - 1] in "?？؟"]
    return asked[-1] if asked and asked[-1][1] - asked[-1][0] <= _LONGEST else None


def antecedent(answer: str, question: str, *, picks: bool) -> Span | None:
    """The item that it `picks`, or else what was asked, or else all of a short message."""
    short = len(question) <= _LONGEST and not _LIST_ITEM.search(question)
    return (
        (picks and chosen_item(answer, question))
        or last_question(question)
        or ((0, len(question)) if short else None)
    )
