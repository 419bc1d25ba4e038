"""Tables in text: each value stays in its column, and each part of a table has its header."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from langmem_ext.text.sentences import Span

_TABLE = re.compile(r"(?:^[^\n|]*+\|[^\n]*+(?:\n++|\Z)){3,}+", re.MULTILINE)
_HEADER_CHARS, _REPEATED_CHARS, _WIDEST = 400, 100, 100


def headers(text: str) -> Iterator[tuple[Span, str]]:
    """Where each table's rows are, with its first line."""
    for table in _TABLE.finditer(text):
        header = table[0].partition("\n")[0]
        yield (table.start() + len(header), table.end()), header[:_HEADER_CHARS]


@dataclass
class Grid:
    """An HTML table as it is read. A cell that spans rows is repeated in each."""

    _column: int = 0
    _spans: tuple[int, int] = (1, 1)
    _from_above: dict[int, tuple[int, str]] = field(default_factory=dict)
    """By column, for how many more rows a cell holds, and its text."""

    def start_cell(self, attributes: Mapping[str, str]) -> str:
        """Return the cells from above that come before it."""
        self._spans = (
            _span(attributes.get("rowspan")),
            min(_span(attributes.get("colspan")), _WIDEST),
        )
        return self._repeated()

    def end_cell(self, text: str) -> str:
        """Return the separators that follow it."""
        rows, columns = self._spans
        for column in range(self._column, min(self._column + columns, _WIDEST) if rows > 1 else 0):
            own = " ".join(text.split())[:_REPEATED_CHARS] if column == self._column else ""
            self._from_above[column] = rows - 1, own
        self._column += columns
        return " | " * columns

    def end_row(self) -> str:
        """Return the cells from above that end it."""
        rest, self._column = self._repeated(), 0
        return rest

    def _repeated(self) -> str:
        cells = ""
        while above := self._from_above.pop(self._column, None):
            rows, text = above
            if rows > 1:
                self._from_above[self._column] = rows - 1, text
            cells, self._column = f"{cells}{text} | ", self._column + 1
        return cells


def _span(value: str | None) -> int:
    digits = re.match(r"\s*([0-9]{1,5})", value or "")
    return max(int(digits[1]), 1) if digits else 1
