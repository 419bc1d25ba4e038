"""The values in a tool's result or a message that a later call may need: ids, dates and codes."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langmem_ext.context.counting import Meter
from langmem_ext.support.memo import by_hash
from langmem_ext.text.english.words import NOT_LABELS

_PHONE = (
    r"(?<![\w:.-])(?:\+\d{1,3}[ .-]?(?:\(\d{1,4}\) ?)?|\(\d{2,5}\) ?"
    r"|(?=0\d{1,4} |\d{3}[ .]\d{3}[ .]))\d{1,10}(?:[ .-]\d{2,8}){0,4}(?<=[\d .)-]{8})(?![\w:-])"
)
_IDENTIFIER = re.compile(
    rf"[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+|{_PHONE}"
    r"|(?<![\w-])(?:(?=[\w-]{0,60}\d)\w[\w-]{3,60}|[A-Z]{6,8})(?![\w-])"
)
_TIME = re.compile(r"\d\d:\d\d|\d{4}-\d\d-\d\dT")
VALUE_CHARS = 60
_VALUES_PER_TEXT = 400


@dataclass(frozen=True)
class Value:
    field: str
    text: str
    rank: float
    """The lowest are kept."""


def values(text: str) -> list[Value]:
    """The values in a tool's result or a message, each with its field or the words before it."""
    try:
        data = json.loads(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        data = None
    leaves = _leaves(data, "") if isinstance(data, dict | list) else _in_prose(text)
    found: dict[str, Value] = {}
    seen_in_field: Counter[str] = Counter()
    for field, value in leaves:
        if value not in found:
            # The twentieth row of a table is less likely to be needed than the first.
            found[value] = Value(field, value, _tier(value) + 0.06 * seen_in_field[field])
            seen_in_field[field] += 1
        if len(found) == _VALUES_PER_TEXT:
            break
    return list(found.values())


def listing(found: Iterable[Value]) -> str:
    by_field = defaultdict(list)
    for value in found:
        by_field[value.field].append(value.text)
    return "; ".join(f"{f}={', '.join(v)}" if f else ", ".join(v) for f, v in by_field.items())


def best(found: Sequence[Value], room: int, meter: Meter) -> str:
    """As many of the best values as fit."""
    kept, fields = [], set()
    for value in sorted(found, key=lambda value: value.rank):
        cost = meter.text(f", {value.text}") + meter.text(value.field) * (value.field not in fields)
        if cost <= room:
            room -= cost
            kept.append(value)
            fields.add(value.field)
        elif room < 3:
            break
    return listing(kept)


def parameters(tools: Sequence[Mapping[str, Any]]) -> frozenset[str]:
    """The names of the arguments that these tools take, at any depth."""
    found, waiting = set[str](), list[object](tools)
    while waiting:
        if isinstance(schema := waiting.pop(), Mapping):
            found.update(named if isinstance(named := schema.get("properties"), Mapping) else ())
            waiting += schema.values()
        elif isinstance(schema, list):
            waiting += schema
    return frozenset(found)


def _tier(value: str) -> float:
    if _TIME.match(value):
        return 4
    if re.fullmatch(r"-?[\d.]{1,4}|True|False", value):
        return 3 if len(value) < 4 else 1.5
    if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        return 0.6
    if _IDENTIFIER.fullmatch(value):
        return 1.5 if value.isdigit() or "@" in value else 0
    return 2 if " " in value else 1


def _leaves(data: Any, field: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict) and depth < 20:
        for key, item in data.items():
            yield from _leaves(item, str(key)[:VALUE_CHARS], depth + 1)
            if _IDENTIFIER.fullmatch(key) and isinstance(item, dict | list):
                yield field, key
    elif isinstance(data, list) and depth < 20:
        for item in data:
            yield from _leaves(item, field, depth + 1)
    elif isinstance(data, str) and len(data) > VALUE_CHARS:
        yield from ((field, value) for _, value in _in_prose(data))
    elif isinstance(data, str | int | float) and str(data).strip():
        yield field, " ".join(str(data).split())


def _in_prose(text: str) -> Iterator[tuple[str, str]]:
    for start, stop in _identifiers(text):
        before = re.findall(r"[^\W\d_]{2,}", text[max(start - 30, 0) : start].split("\n")[-1])
        label = [word for word in before if word.lower() not in NOT_LABELS]
        yield " ".join(label[-2:]).lower(), text[start:stop]


@partial(by_hash, size=2_000)
def _identifiers(text: str) -> tuple[tuple[int, int], ...]:
    found = _IDENTIFIER.finditer(text[:50_000])
    return tuple(
        m.span() for m in found if not re.fullmatch(r"\d+(?:st|nd|rd|th|am|pm|-\D+)", m[0])
    )
