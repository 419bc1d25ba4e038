"""HTML and DOCX as Markdown. Both are read as a stream, in time and memory linear in their size."""

import io
import re
import zipfile
from collections.abc import Mapping
from typing import Any

from lxml import etree

from langmem_ext.documents.tables import Grid
from langmem_ext.errors import InputError
from langmem_ext.support import inputs

_UNSEEN = frozenset({"script", "style", "head", "nav", "template", "noscript"})
_BLOCKS = frozenset(re.findall(r"\w+", "p div li tr br pre blockquote section article table dt dd"))
_CELLS = ("td", "th")
_HEADING = re.compile(r"h([1-6])")
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_SPANS = frozenset(map(str, range(1, 64)))
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_DEEPEST, _CELL_PIECES = 2_000, 200
# Word's own files unpack to some twenty times their size.
_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 10_000_000
_READ_SIZE = 1 << 16


def from_html(text: str) -> str:
    reader: Any = _Html()
    parser: Any = etree.HTMLParser(target=reader, encoding="utf-8")
    parser.feed(b"<html>" + text.encode(errors="replace"))
    return "\n".join(line for line in parser.close().split("\n") if line.strip())


def from_docx(data: bytes) -> str:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limit = min(max(_MOST_EXPANSION * len(data), _ALWAYS_ALLOWED), inputs.MAX_DOCUMENT_BYTES)
        parts = archive.namelist()
        body = min(
            (name for name in parts if re.fullmatch(r"word/document\d*\.xml", name)), default=""
        )
        if not body:
            raise InputError("it has no word/document.xml.")
        styles = _Styles()
        if "word/styles.xml" in parts:
            _read(archive, "word/styles.xml", styles, limit)
        text = str(_read(archive, body, _Docx(styles.levels), limit))
        for kind in ("footnotes", "endnotes"):
            if (name := f"word/{kind}.xml") in parts:
                notes = _read(archive, name, _Docx({}), limit)
                text += f"\n\n# {kind.title()}\n\n{notes}" if notes.strip() else ""
        return text


def _read(archive: zipfile.ZipFile, name: str, reader: Any, limit: int) -> Any:
    if (size := archive.getinfo(name).file_size) > limit:
        raise InputError(f"it unpacks to {size:,} bytes; the limit for its size is {limit:,}.")
    parser: Any = etree.XMLParser(target=reader, resolve_entities=False, no_network=True)
    with archive.open(name) as part:
        while block := part.read(_READ_SIZE):
            parser.feed(block)
    return parser.close()


class _Html:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._grids = [Grid()]
        self._cells: list[int] = []
        """Where in the pieces each open cell began."""
        self._depth = self._unseen = self._preformatted = self._in_heading = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._enter(tag, 1)
        # The parser looks through every open element for each end tag that matches none.
        if self._depth > _DEEPEST:
            raise InputError(f"its elements are nested more than {_DEEPEST:,} deep.")
        if not self._unseen and (heading := _HEADING.fullmatch(tag)):
            self._pieces.append(f"\n{'#' * int(heading[1])} ")
        elif tag == "table":
            self._grids.append(Grid())
        elif tag in _CELLS and not self._unseen:
            self._pieces.append(self._grids[-1].start_cell(attributes))
            self._cells.append(len(self._pieces))

    def end(self, tag: str) -> None:
        self._enter(tag, -1)
        if _HEADING.fullmatch(tag):
            self._pieces.append("\n")
        elif tag in _CELLS and not self._unseen:
            start = self._cells.pop()
            text = "".join(
                piece[:_CELL_PIECES] for piece in self._pieces[start : start + _CELL_PIECES]
            )
            self._pieces.append(self._grids[-1].end_cell(text))
        elif tag == "tr" and not self._unseen:
            self._pieces.append(f"{self._grids[-1].end_row()}\n")
        elif tag in _BLOCKS and not self._unseen:
            self._pieces.append(" " if self._in_heading or self._cells else "\n")
        if tag == "table":
            self._grids.pop()

    def data(self, text: str) -> None:
        if not self._unseen:
            self._pieces.append(text if self._preformatted else re.sub(r"\s+", " ", text))

    def close(self) -> str:
        return "".join(self._pieces)

    def _enter(self, tag: str, step: int) -> None:
        self._depth += step
        self._unseen += step * (tag in _UNSEEN)
        self._preformatted += step * (tag == "pre")
        self._in_heading += step * bool(_HEADING.fullmatch(tag))


class _Styles:
    """Finds the ids of the heading styles, which differ with Word's language."""

    def __init__(self) -> None:
        self.levels: dict[str, int] = {}
        self._style = ""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == f"{_WORD}style":
            self._style = attributes.get(f"{_WORD}styleId", "")
        elif tag == f"{_WORD}name":
            name = attributes.get(f"{_WORD}val", "")
            if level := re.fullmatch(r"[Hh]eading ([1-6])", name):
                self.levels[self._style] = int(level[1])

    def close(self) -> None:
        pass


class _Docx:
    """A paragraph becomes a paragraph, and a table's row a line."""

    def __init__(self, levels: Mapping[str, int]) -> None:
        self._levels = levels
        self._out = io.StringIO()
        self._open = dict.fromkeys(("t", "r", "tr", "tc", _FALLBACK), 0)
        self._columns = 1
        """How many the open cell spans."""
        self._pending = ""
        """A break that is written only if more text follows."""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        name = tag.removeprefix(_WORD)
        if name in self._open:
            self._open[name] += 1
        elif name == "pStyle" and not self._open["tc"]:
            if level := self._levels.get(attributes.get(f"{_WORD}val", "")):
                self._pending = f"\n\n{'#' * level} "
        elif name == "gridSpan" and (span := attributes.get(f"{_WORD}val", "")) in _SPANS:
            self._columns = int(span)
        elif name in _WORD_MARKS and self._open["r"]:
            self._write(_WORD_MARKS[name])

    def end(self, tag: str) -> None:
        name = tag.removeprefix(_WORD)
        if name in self._open:
            self._open[name] -= 1
        if name == "tc":
            self._pending = ""
            self._write(" | " * self._columns)
            self._columns = 1
        elif name in ("p", "tr"):
            self._pending = " " if self._open["tc"] else "\n\n"

    def data(self, text: str) -> None:
        if self._open["t"]:
            self._write(text)

    def close(self) -> str:
        return self._out.getvalue().replace(" | \n", "\n").removesuffix(" | ")

    def _write(self, text: str) -> None:
        if not self._open[_FALLBACK]:  # A text box is stored twice, for older readers.
            self._out.write(self._pending + text)
            self._pending = ""
