"""Reading JSON and JSON Lines, keeping track of where each item stands."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langmem_ext.errors import InputError

Located = list[tuple[str, Any]]
_SPACE = re.compile(r"\s*")


def items(text: str) -> Located:
    """The file's top-level values, or the members of its one array, each with its place."""
    found: Located = []
    decoder, line, position = json.JSONDecoder(), 1, 0
    while (start := _skip(text, position)) < len(text):
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # An unclosed line of JSON Lines is only noticed on the next.
            by_lines = found or text[start:].partition("\n")[2].startswith("{")
            raise InputError(
                f"line {line if by_lines else error.lineno}: not valid JSON ({error.msg})."
            ) from None
        except (RecursionError, ValueError):
            raise InputError(
                f"line {line}: the JSON is nested too deeply or has too long a number."
            ) from None
        found.append((f"line {line}", value))
        line += text.count("\n", start, position)
    if len(found) == 1 and isinstance(found[0][1], list):
        return [(f"item {number}", value) for number, value in enumerate(found[0][1], 1)]
    return found


@contextmanager
def at(place: str) -> Iterator[None]:
    """Report whatever goes wrong with an item as that item's fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {str(error).removeprefix('Message 1: ')}") from error
    except KeyError as error:
        raise InputError(f"{place}: the field {error} is missing.") from error
    except (TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(f"{place}: a field has the wrong form ({error}).") from error


def _skip(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
