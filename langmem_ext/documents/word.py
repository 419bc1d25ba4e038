"""Reading DOCX as a stream."""

import io
import re
import zipfile
from collections.abc import Mapping
from typing import Any

from lxml import etree

from langmem_ext.documents.outline import Outline, Sections, raised
from langmem_ext.documents.tables import span
from langmem_ext.documents.word_styles import Look, Numbering, Styles
from langmem_ext.errors import InputError
from langmem_ext.support import inputs

_NAMESPACES = (
    "{http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "{http://purl.oclc.org/ooxml/wordprocessingml/main",  # Word calls this "Strict Open XML".
    "{http://schemas.openxmlformats.org/markup-compatibility/2006",
)
_UNSEEN = re.compile(r"Fallback|del|moveFrom|\w+PrChange")
"""A text box's copy for older readers, and what tracked changes have replaced."""
_MARKS = {"tab": "\t", "noBreakHyphen": "-"}
_NOTES = ("footnote", "endnote")
# Word's own files unpack to some twenty times their size.
_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 10_000_000
_READ_SIZE = 1 << 16


def read(data: bytes) -> Sections:
    """A note is put where the text refers to it, so that one passage has both."""
    limit = min(max(_MOST_EXPANSION * len(data), _ALWAYS_ALLOWED), inputs.MAX_DOCUMENT_BYTES)
    styles, numbering, notes = Styles(), Numbering(), _Notes()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.namelist()
        main = min((n for n in parts if re.fullmatch(r"word/document\d*\.xml", n)), default="")
        if not main:
            raise InputError("it has no word/document.xml.")
        others = {"styles": styles, "numbering": numbering, "footnotes": notes, "endnotes": notes}
        for name, reader in others.items():
            if (part := f"word/{name}.xml") in parts:
                _parse(archive, part, reader, limit)
        _parse(archive, main, body := _Body(styles.looks, numbering, notes.texts), limit)
    left = [((f"{kind.title()}s",), text) for (kind, _), text in notes.texts.items()]
    return body.outline.sections() + left


def _parse(archive: zipfile.ZipFile, name: str, reader: object, limit: int) -> None:
    if (size := archive.getinfo(name).file_size) > limit:
        raise InputError(f"it unpacks to {size:,} bytes; the limit for its size is {limit:,}.")
    target: Any = _Visible(reader)
    parser: Any = etree.XMLParser(target=target, resolve_entities=False, no_network=True)
    with archive.open(name) as part:
        while block := part.read(_READ_SIZE):
            parser.feed(block)
    parser.close()


class _Visible:
    """Tells a reader of the elements and the text that Word shows, by their plain names."""

    def __init__(self, reader: Any) -> None:
        self._reader, self._wants_text = reader, isinstance(reader, _Body | _Notes)
        self._unseen, self._in_text = 0, False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        name = _plain(tag)
        self._in_text = name == "t"
        if self._unseen or _UNSEEN.fullmatch(name):
            self._unseen += 1
        elif name:
            self._reader.start(name, {_plain(key): value for key, value in attributes.items()})

    def end(self, tag: str) -> None:
        self._in_text = False
        if self._unseen:
            self._unseen -= 1
        elif self._wants_text:
            self._reader.end(_plain(tag))

    def data(self, text: str) -> None:
        if self._in_text and self._wants_text and not self._unseen:
            self._reader.text(text.replace("\xa0", " "))

    def close(self) -> None:
        pass


def _plain(name: str) -> str:
    namespace, _, local = name.partition("}")
    return local if namespace in _NAMESPACES else ""


class _Notes:
    """Reads each footnote and endnote as one line."""

    def __init__(self) -> None:
        self.texts: dict[tuple[str, str], str] = {}
        self._id, self._pieces = "", list[str]()

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        if name in _NOTES:
            self._id, self._pieces = attributes.get("id", ""), []
        elif name in ("p", "br", "cr", *_MARKS):
            self.text(_MARKS.get(name, " "))

    def end(self, name: str) -> None:
        if name in _NOTES:
            self.texts[name, self._id] = " ".join("".join(self._pieces).split())

    def text(self, text: str) -> None:
        self._pieces.append(text)


class _Body:
    """A paragraph becomes a paragraph, and a table's row a line."""

    def __init__(
        self, looks: Mapping[str, Look], numbering: Numbering, notes: dict[tuple[str, str], str]
    ) -> None:
        self.outline = Outline("\n\n")
        self._looks, self._numbering, self._notes = looks, numbering, notes
        self._look: Look | None = None
        """The open paragraph's, until its first run."""
        self._columns: list[int] = []
        """How many each open cell spans."""
        self._in_run = self._starts_superscript = False

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        value = attributes.get("val", "")
        match name:
            case "p":
                self._end_paragraph()  # A text box is inside another paragraph.
                self._look, self._in_run = Look(), False
            case "pStyle":
                self._look = self._looks.get(value, Look())
            case "numId" | "ilvl" if self._look:
                self._look = self._look.with_property(name, value)
            case "r":
                self._start_run()
            case "vertAlign" if self._in_run:
                self._starts_superscript = value == "superscript"
            case "br" | "cr":
                self.outline.end_line()
            case "tab" | "noBreakHyphen" if self._in_run:
                self.outline.write(_MARKS[name])
            case "footnoteReference" | "endnoteReference":
                key = name.removesuffix("Reference"), attributes.get("id", "")
                if note := self._notes.pop(key, ""):
                    self.outline.write(f" [{note}]")
            case _:
                self._start_in_table(name, value)

    def end(self, name: str) -> None:
        match name:
            case "r":
                self._in_run = self._starts_superscript = False
            case "p":
                self._end_paragraph()
            case "tc":
                self.outline.end_cell(1, self._columns.pop())
            case "tr":
                self.outline.end_row()
            case "tbl":
                self.outline.end_table()

    def text(self, text: str) -> None:
        self.outline.write(raised(text) if self._starts_superscript else text, verbatim=True)
        self._starts_superscript = False

    def _start_run(self) -> None:
        look, self._look, self._in_run = self._look, None, True
        if look and look.heading and not self._columns:
            self.outline.start_heading(look.heading)
        if look and (label := self._numbering.next_label(look)) is not None:
            self.outline.start_item(look.depth, label)

    def _end_paragraph(self) -> None:
        self.outline.end_heading()
        self.outline.end_item()
        self.outline.end_paragraph()

    def _start_in_table(self, name: str, value: str) -> None:
        match name:
            case "tbl":
                self.outline.start_table()
            case "gridBefore" if value != "0":
                self.outline.start_cell()
                self.outline.end_cell(1, span(value))
            case "tc":
                self._columns.append(1)
                self.outline.start_cell()
            case "gridSpan" if self._columns:
                self._columns[-1] = span(value)
            case "vMerge" if value != "restart":
                self.outline.repeat_cell_above()
