"""Reading HTML as a stream."""

import re
from collections.abc import Mapping
from typing import Any

from lxml import etree

from langmem_ext.documents.outline import Outline, Sections, raised
from langmem_ext.documents.tables import leading_number, span
from langmem_ext.errors import InputError

_UNSEEN = frozenset({"script", "style", "head", "nav", "template", "noscript"})
_BLOCKS = re.compile(
    "p|div|br|hr|pre|blockquote|section|article|aside|main|header|footer|address|center|form"
    "|fieldset|legend|option|figure|figcaption|details|summary|table|caption|ul|ol|li|dl|dt|dd"
)
_CELLS, _LISTS = ("td", "th"), ("ul", "ol")
_HEADING = re.compile(r"h([1-6])")
_DEEPEST = 2_000


def read(text: str) -> Sections:
    reader: Any = _Page()
    parser: Any = etree.HTMLParser(target=reader, encoding="utf-8")
    parser.feed(b"<html>" + text.encode(errors="replace"))
    return list(parser.close())


class _Page:
    def __init__(self) -> None:
        self._outline = Outline("\n")
        self._spans: list[tuple[int, int]] = []
        """The rows and columns of each open cell."""
        self._lists: list[int | None] = []
        """The next number of each open list, or None if it has bullets."""
        self._depth = self._unseen = self._preformatted = 0
        self._starts_superscript = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._enter(tag, 1)
        # The parser looks through every open element for each end tag that matches none.
        if self._depth > _DEEPEST:
            raise InputError(f"its elements are nested more than {_DEEPEST:,} deep.")
        if self._unseen:
            return
        if _BLOCKS.fullmatch(tag):
            self._outline.end_paragraph()
        if heading := _HEADING.fullmatch(tag):
            self._outline.start_heading(int(heading[1]))
        elif tag == "table":
            self._outline.start_table()
        elif tag in _CELLS:
            self._spans.append((span(attributes.get("rowspan")), span(attributes.get("colspan"))))
            self._outline.start_cell()
        elif tag in _LISTS:
            self._lists.append(leading_number(attributes.get("start"), 1) if tag == "ol" else None)
        elif tag == "li" and self._lists:
            self._start_item(attributes)
        elif tag == "sup":
            self._starts_superscript = True

    def end(self, tag: str) -> None:
        unseen = self._unseen
        self._enter(tag, -1)
        if unseen:
            return
        if _HEADING.fullmatch(tag):
            self._outline.end_heading()
        elif tag == "table":
            self._outline.end_table()
        elif tag in _CELLS:
            self._outline.end_cell(*self._spans.pop())
        elif tag == "tr":
            self._outline.end_row()
        elif tag in _LISTS:
            self._lists.pop()
        elif tag == "li":
            self._outline.end_item()
        elif tag == "sup":
            self._starts_superscript = False
        if _BLOCKS.fullmatch(tag):
            self._outline.end_paragraph()

    def data(self, text: str) -> None:
        if self._unseen:
            return
        if self._starts_superscript:
            text, self._starts_superscript = raised(text), False
        verbatim = bool(self._preformatted)
        self._outline.write(text if verbatim else re.sub(r"\s+", " ", text), verbatim=verbatim)

    def close(self) -> Sections:
        return self._outline.sections()

    def _enter(self, tag: str, step: int) -> None:
        self._depth += step
        self._unseen += step * (tag in _UNSEEN)
        self._preformatted += step * (tag == "pre")

    def _start_item(self, attributes: Mapping[str, str]) -> None:
        marker = "-"
        if (number := self._lists[-1]) is not None:
            number = leading_number(attributes.get("value"), number)
            marker, self._lists[-1] = f"{number}.", number + 1
        self._outline.start_item(len(self._lists) - 1, marker)
