"""The text that HTML and DOCX are read into: sections under headings, with lists and tables.

We read both ourselves, because markitdown, markdownify and html2text shift the cells beside a
merged one, and mammoth holds a whole document as a tree, in some sixty times the size of its XML.
"""

from langmem_ext.documents.tables import SEPARATOR, Grid

Sections = list[tuple[tuple[str, ...], str]]
"""Each section's headings, from the outermost, and its text."""
_CELL_PIECES, _DEEPEST_INDENT = 200, 8


def raised(text: str) -> str:
    """Mark a number in superscript, so that 20 with the footnote 1 does not read as 201."""
    return f"^{text}" if text.lstrip("-\u2212")[:1].isdigit() else text


class Outline:
    """A reader tells it a document's parts in order. Time and memory are linear in their size."""

    def __init__(self, paragraph_gap: str) -> None:
        self._paragraph_gap = paragraph_gap
        self._sections: Sections = []
        self._headings: dict[int, str] = {}
        self._level = 0
        """The level of the heading that is being read, if one is."""
        self._pieces: list[str] = []
        self._gap = self._marker = ""
        """These are written only if more text follows."""
        self._at_start = True
        self._grids = [Grid()]
        self._cells: list[int] = []
        """Where in the pieces each open cell began."""

    def write(self, text: str, *, verbatim: bool = False) -> None:
        """Add text. Unless it is verbatim, a space that starts a line or a cell is dropped."""
        if not verbatim and (self._at_start or self._gap):
            text = text.lstrip()
        if text:
            self._pieces.append(self._gap + self._marker + text)
            self._gap, self._marker, self._at_start = "", "", False

    def end_line(self) -> None:
        self._break("\n")

    def end_paragraph(self) -> None:
        self._break(self._paragraph_gap)

    def start_item(self, depth: int, marker: str) -> None:
        indent = "" if self._cells or self._level else "  " * min(depth, _DEEPEST_INDENT)
        self._marker = f"{indent}{marker} " if marker else indent

    def end_item(self) -> None:
        self._marker = ""

    def start_heading(self, level: int) -> None:
        self.end_heading()
        self._end_section()
        self._level, self._marker = level, ""

    def end_heading(self) -> None:
        if self._level and (title := " ".join(self._taken().split())):
            above = {level: name for level, name in self._headings.items() if level < self._level}
            self._headings = above | {self._level: title}
        self._level = 0

    def start_table(self) -> None:
        self._grids.append(Grid())

    def end_table(self) -> None:
        self._grids.pop()

    def start_cell(self) -> None:
        self._pieces.append(self._gap + self._grids[-1].start_cell())
        self._gap, self._at_start = "", True
        self._cells.append(len(self._pieces))

    def repeat_cell_above(self) -> None:
        self.write(self._grids[-1].above())

    def end_cell(self, rows: int, columns: int) -> None:
        start = self._cells.pop()
        text = "".join(p[:_CELL_PIECES] for p in self._pieces[start : start + _CELL_PIECES])
        self._pieces.append(self._grids[-1].end_cell(text, rows, columns))
        self._gap, self._at_start = "", True

    def end_row(self) -> None:
        if rest := self._grids[-1].end_row():
            self._pieces.append(self._gap + rest)
        if self._pieces:
            self._pieces[-1] = self._pieces[-1].removesuffix(SEPARATOR)
        self._gap = self._paragraph_gap

    def sections(self) -> Sections:
        self.end_heading()
        self._end_section()
        return self._sections

    def _break(self, gap: str) -> None:
        if not self._at_start:
            self._gap = max(self._gap, " " if self._cells else gap, key=len)

    def _end_section(self) -> None:
        if (text := self._taken()).strip():
            self._sections.append((tuple(self._headings.values()), text.strip("\n").rstrip()))

    def _taken(self) -> str:
        text, self._pieces = "".join(self._pieces), []
        self._gap, self._at_start = "", True
        return text
