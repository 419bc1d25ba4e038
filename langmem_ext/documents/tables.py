"""Tables in text: each value stays in its column, and each part of a table has its header."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from langmem_ext.text.sentences import Span

SEPARATOR = " | "
_TABLE = re.compile(r"(?:^[^\n|]*+\|[^\n]*+(?:\n++|\Z)){3,}+", re.MULTILINE)
_HEADER_CHARS, _REPEATED_CHARS, _WIDEST = 400, 100, 100


def headers(text: str) -> Iterator[tuple[Span, str]]:
    """Where each table's rows are, with its first line."""
    for table in _TABLE.finditer(text):
        header = table[0].partition("\n")[0]
        yield (table.start() + len(header), table.end()), header[:_HEADER_CHARS]


@dataclass
class Grid:
    """A table as it is read. A cell that spans rows is repeated in each."""

    _column: int = 0
    _texts: dict[int, str] = field(default_factory=dict)
    """By column, how its latest cell begins."""
    _rows_left: dict[int, int] = field(default_factory=dict)
    """By column, for how many more rows that cell holds."""

    def start_cell(self) -> str:
        """Return the cells from above that come before it."""
        return self._repeated()

    def above(self) -> str:
        """Return how the cell above the open one begins."""
        return self._texts.get(self._column, "")

    def end_cell(self, text: str, rows: int, columns: int) -> str:
        """Return the separators that follow it."""
        columns, own = min(columns, _WIDEST), " ".join(text.split())[:_REPEATED_CHARS]
        for column in range(self._column, min(self._column + columns, _WIDEST)):
            self._texts[column] = own if column == self._column else ""
            self._rows_left[column] = rows - 1
        self._column += columns
        return SEPARATOR * columns

    def end_row(self) -> str:
        """Return the cells from above that end it."""
        rest, self._column = self._repeated(), 0
        return rest

    def _repeated(self) -> str:
        cells = ""
        while self._rows_left.get(self._column):
            self._rows_left[self._column] -= 1
            cells, self._column = cells + self.above() + SEPARATOR, self._column + 1
        return cells


def span(value: str | None) -> int:
    """Read the attribute that says how many rows or columns a cell covers."""
    return max(leading_number(value, 1), 1)


def leading_number(value: str | None, default: int) -> int:
    """Read the digits that an attribute starts with, as a browser does."""
    digits = re.match(r"\s*([0-9]{1,5})", value or "")
    return int(digits[1]) if digits else default
