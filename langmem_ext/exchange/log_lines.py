"""Reading a log that has one JSON event on each line."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from langmem_ext.exchange.parcels import Reading

Event = Mapping[str, Any]


def events(text: str, reading: Reading) -> Iterator[tuple[str, Event]]:
    """Yield each event with its place. A log that is still being written has a line cut short."""
    for number, line in enumerate(text.split("\n"), 1):
        if (event := parsed(line)) is not None:
            yield f"line {number}", event
        elif line.strip():
            reading.skip("lines that are cut short")


def parsed(text: str) -> Event | None:
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := json.loads(text), dict) else None
    return None


def texts(content: Any) -> list[str]:
    """A message's content is one text, or a list of blocks of which some are text."""
    if isinstance(content, list):
        return [block["text"] for block in content if "text" in block]
    return [content] if isinstance(content, str) else []
