"""The part of a text that is worth reading and indexing: not its encoded data, nor its markup."""

import re

from langmem_ext.text.sentences import Span
from langmem_ext.text.splitting import split

_CODED = r"[A-Za-z0-9+/=_-]"
_BLOB = re.compile(
    rf"(?<!{_CODED})(?:{_CODED}{{200,}}+|(?:{_CODED}{{60,}}+\r?\n){{3,}}+{_CODED}*+)"
)
_TAG = re.compile(r"</?[a-z][a-z0-9]*+(?:\s[^<>]{0,2000}+)?/?>")
_UNSEEN = re.compile(r"<(script|style|svg)\b(?:[^<]++|<(?!/?\1\b))*+</\1>")
_FEWEST_CLOSED = 6
"""A few tags may be what a message is about, or say who is speaking."""
_FEWEST_SYMBOLS = 12


def readable(text: str) -> str:
    """The text with spaces in place of the rest, so that every offset stays as it is."""
    text = _BLOB.sub(lambda m: _blank(m) if len(set(m[0])) >= _FEWEST_SYMBOLS else m[0], text)
    if text.count("</") >= _FEWEST_CLOSED:
        text = _TAG.sub(_blank, _UNSEEN.sub(_blank, text))
    return text


def passages(text: str) -> dict[Span, str]:
    """The readable text of each passage, by where it is."""
    kept = readable(text)
    return {(start, stop): kept[start:stop] for start, stop in split(kept)}


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])
