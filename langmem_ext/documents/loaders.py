"""Reading each file format into sections that have a heading, a page or a row."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path
from statistics import median_low
from typing import Any

from langmem_ext.errors import InputError
from langmem_ext.text import textfiles
from langmem_ext.text.splitting import DEFINITION

_CODE = ".py .js .jsx .ts .tsx .go .rs .java .kt .c .h .cpp .cs .rb .php .swift .sh .sql"
_PLAIN = ".txt .text .rst .log .json .yaml .yml .toml .xml"
# These are repeated in every chunk under them.
_HEADING_CHARS, _COLUMN_CHARS = 200, 100


@dataclass(frozen=True)
class Section:
    text: str
    metadata: dict[str, Any] = field(default_factory=dict)
    may_have_tables: bool = False


def load(path: Path, data: bytes) -> list[Section]:
    """Raises `InputError`, naming the file. An unknown extension is read as text."""
    try:
        sections = [
            s for s in LOADERS.get(path.suffix.lower(), _plain)(path, data) if s.text.strip()
        ]
    except Exception as error:  # Each parser has errors of its own for a damaged file.
        if isinstance(error, InputError) and str(path) in str(error):
            raise
        raise InputError(f"{path} is not a readable {path.suffix} file: {error}") from error
    if not sections and path.suffix.lower() == ".pdf":
        raise InputError(f"{path} has no text. If it is a scan, run OCR on it first.")
    return sections


def _plain(path: Path, data: bytes) -> Iterator[Section]:
    yield Section(textfiles.decode(data, str(path)))


def _under_headings(sections: Iterable[tuple[tuple[str, ...], str]]) -> Iterator[Section]:
    for headings, body in sections:
        place = {"heading": " > ".join(h[:_HEADING_CHARS] for h in headings)} if headings else {}
        yield Section(body, place, may_have_tables=True)


def _markdown(path: Path, data: bytes) -> Iterator[Section]:
    sections = textfiles.markdown_sections(textfiles.decode(data, str(path)))
    return _under_headings((headings, body) for headings, _, body in sections)


def _code(path: Path, data: bytes) -> Iterator[Section]:
    decorators = ""
    for block in DEFINITION.split(textfiles.decode(data, str(path))):
        name = re.search(
            r"\b(?:def|class|function|func|fn|impl) (?:\(.*?\) )?(\w+)",
            block[:_HEADING_CHARS].split("\n")[0],
        )
        lines = block.rstrip().split("\n")
        keep = len(lines)
        while keep and lines[keep - 1].lstrip().startswith("@"):  # These belong to what follows.
            keep -= 1
        yield Section(decorators + "\n".join(lines[:keep]), {"heading": name[1]} if name else {})
        decorators = "".join(f"{line}\n" for line in lines[keep:])
    yield Section(decorators)


def _html(path: Path, data: bytes) -> Iterator[Section]:
    from langmem_ext.documents import webpages

    page = textfiles.decode(data, str(path), declares_charset=b"charset" in data[:4096].lower())
    return _under_headings(webpages.read(page))


def _docx(path: Path, data: bytes) -> Iterator[Section]:
    from langmem_ext.documents import word

    return _under_headings(word.read(data))


def _pdf(path: Path, data: bytes) -> Iterator[Section]:
    with warnings.catch_warnings():  # On import it announces that it is being sunset.
        warnings.simplefilter("ignore")
        from langchain_community.document_loaders.parsers import PyPDFParser
    from langchain_core.documents.base import Blob

    for number, page in enumerate(
        PyPDFParser().lazy_parse(Blob.from_data(data, path=str(path))), 1
    ):
        yield Section(page.page_content, {"page": number})


def _csv(path: Path, data: bytes) -> Iterator[Section]:
    """Each row is a section, with its values labelled. Rows above the header are kept as text."""
    text = textfiles.unfenced(textfiles.decode(data, str(path)))
    declared = re.match(r"sep=(.)\n", text, re.IGNORECASE)
    text = text[declared.end() :] if declared else text

    def rows(delimiter: str, sample: str) -> list[list[str]]:
        reader = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
        return [cells for row in reader if any(cells := [cell.strip() for cell in row])]

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in rows(delimiter, text[:50_000]) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    table = rows(declared[1] if declared else max(",;\t|", key=regularity), text)
    top = _header_of(table[:20])
    yield Section("\n".join(" ".join(filter(None, row)) for row in table[:top]))
    for number, row in enumerate((row for row in table[top + 1 :] if row != table[top]), 1):
        names = chain(table[top], repeat(""))
        cells = ((name[:_COLUMN_CHARS], cell) for name, cell in zip(names, row, strict=False))
        lines = (f"{name}: {cell}" if name else cell for name, cell in cells if cell)
        yield Section("\n".join(lines), {"row": number})
    if len(table) == top + 1:
        yield Section(", ".join(table[top]))


def _header_of(rows: list[list[str]]) -> int:
    """The first row that is about as full as any of the usual width. A title above it is not."""
    usual = median_low([len(row) for row in rows if len(row) > 1] or [1])
    fullest = max((sum(map(bool, row)) for row in rows if len(row) <= usual), default=0)
    # pandas leaves the name of its index empty.
    named = (sum(map(bool, row)) + (not row[0] and all(row[1:])) for row in rows)
    return next((place for place, count in enumerate(named) if count >= 0.75 * fullest), 0)


LOADERS: dict[str, Callable[[Path, bytes], Iterator[Section]]] = {
    **dict.fromkeys(_PLAIN.split(), _plain),
    **dict.fromkeys(_CODE.split(), _code),
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".html", ".htm"), _html),
    **dict.fromkeys((".csv", ".tsv"), _csv),
    ".docx": _docx,
    ".pdf": _pdf,
}
