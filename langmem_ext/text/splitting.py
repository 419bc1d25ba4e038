"""Cutting a long text into the passages that are indexed and quoted."""

import re

PASSAGE_CHARS = 600
DEFINITION = re.compile(
    r"^(?= {0,4}(?:(?:export|pub|async|public|private|static) )*(?:def|class|function|func|fn"
    r"|impl) )",
    re.MULTILINE,
)
"""Matches before each function or class in source code."""
_BOUNDARIES = [
    re.compile(pattern)
    for pattern in (r"\n\s*\n", r"\n", r"[.!?]\s+|[。！？]", r"[;,:]\s+|[，、]", r"\s+")
]


def split(text: str, size: int = PASSAGE_CHARS) -> list[tuple[int, int]]:
    """Return (start, end) spans of at most `size` characters that cover all the visible text."""
    spans = []
    start = 0
    while start < len(text):
        end = len(text) if len(text) - start <= size else _break(text, start, size)
        piece = text[start:end]
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            spans.append((first, first + len(stripped)))
        start = end
    return spans


def _break(text: str, start: int, size: int) -> int:
    """Find the strongest boundary that leaves neither this passage nor the last one a stub."""
    earliest = start + size // 3
    latest = min(start + size, len(text) - size // 6)
    for boundary in _BOUNDARIES:
        if ends := [match.end() for match in boundary.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
