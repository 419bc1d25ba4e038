"""Tool calls as short text: for the reader, and for a model that is reminded of one."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from langmem_ext.support import inputs
from langmem_ext.text.sentences import Span

STORED = re.compile(r"^[\w.:/-]+\(\{", re.MULTILINE)
"""How a call begins in the text of a stored message."""
_ARGUMENTS_CHARS, _LEAST_VALUE_CHARS, _RESULT_CHARS = 300, 40, 240
_PATH = re.compile(r"(?:file|notebook|target)?_?(?:path|file|name)(?<!^name)", re.IGNORECASE)
_WRITTEN = re.compile(
    r"(?:old|new)\w+|(?:file_?)?(?:contents?|text)|edits|patch|diff", re.IGNORECASE
)
_RUN = re.compile(r"commands?|cmd|script|sql|url", re.IGNORECASE)
_PATCH = "*** Begin Patch"


def described(name: str, arguments: Mapping[str, Any], result: str | None = None) -> str:
    """A call and its result, on one line and in the form that the reader was trained on."""
    room = max(_ARGUMENTS_CHARS // max(len(arguments), 1), _LEAST_VALUE_CHARS)
    listed = ", ".join(f"{key}={_ends(as_json(value), room)}" for key, value in arguments.items())
    call = f"{name}({_ends(listed, 2 * _ARGUMENTS_CHARS)})"
    if result and (outcome := " ".join(result[: 4 * _RESULT_CHARS].split())[:_RESULT_CHARS]):
        call += f" -> {outcome}"
    return inputs.clean(call)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def stored_in(text: str) -> Iterator[Span]:
    """Where each call is in the text of a stored message."""
    for found in STORED.finditer(text):
        stop = text.find("\n", found.start())
        yield found.start(), len(text) if stop < 0 else stop


def edits_a_file(arguments: Mapping[str, Any]) -> bool:
    """Tools differ in their names, but all take a path and what to write there, or a patch."""
    if any(_PATCH in str(value)[:100] for value in arguments.values()):
        return True
    return any(map(_PATH.fullmatch, arguments)) and any(map(_WRITTEN.fullmatch, arguments))


def looks_at_files(arguments: Mapping[str, Any]) -> bool:
    """Whether it reads, lists or searches files."""
    named = any(map(_PATH.fullmatch, arguments)) or "pattern" in arguments
    return named and not edits_a_file(arguments) and not any(map(_RUN.fullmatch, arguments))


def _ends(text: str, limit: int) -> str:
    """What a long command does is often at its end."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-limit // 2 :]}"
