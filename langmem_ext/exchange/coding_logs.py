"""Recognising the logs of Claude Code and Codex."""

import re
from collections.abc import Callable
from itertools import islice

from langmem_ext.exchange import claude_code, codex, log_lines
from langmem_ext.exchange.parcels import Parcels, Reading

_LINE, _FIRST_LINES = re.compile(r"[^\n]+"), 50


def reader_of(text: str) -> Callable[[str, Reading], Parcels] | None:
    """Return the function that reads this log, or None if it is no such log."""
    for line in islice(_LINE.finditer(text), _FIRST_LINES):
        event = log_lines.parsed(line[0]) or {}
        if claude_code.wrote(event):
            return claude_code.read
        if codex.wrote(event):
            return codex.read
    return None
