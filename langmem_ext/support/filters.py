"""The filter language shared by `recall(where=)` and the store."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from langmem_ext.errors import InputError
from langmem_ext.support import inputs

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", "$in", *_ORDERINGS, "$and")


Where = Mapping[str, Any] | Callable[[Any], Mapping[str, Any] | None] | None
"""A filter, or a function from a run's config to one."""


def checked(where: Where) -> Where:
    if where is not None and not callable(where):
        check(where)
    return where


def for_run(where: Where, config: object, also: object = None) -> Mapping[str, Any] | None:
    """With `also`, a filter that must hold as well."""
    found = where(config) if callable(where) else where
    parts = [part for part in (found, also) if part is not None]
    for part in parts:
        check(part)
    return {"$and": parts} if len(parts) > 1 else next(iter(parts), None)  # type: ignore[return-value]


def check(wanted: object) -> None:
    """Refuse a malformed filter, even when there is nothing to apply it to."""
    if not isinstance(wanted, Mapping):
        raise InputError(f"A filter must be a dict, not {type(wanted).__name__}.")
    inputs.shallow(wanted, "The filter")
    _check_operators(wanted)


def _check_operators(wanted: Mapping[Any, Any]) -> None:
    for key, value in wanted.items():
        if str(key).startswith("$") and key not in _OPERATORS:
            raise InputError(f"Unknown filter operator {key}; use {', '.join(_OPERATORS)}.")
        if key in ("$in", "$and") and not isinstance(value, list | tuple):
            raise InputError(f"{key} takes a list.")
        for part in value if key == "$and" else ():
            check(part)
        if key not in _OPERATORS and isinstance(value, Mapping):
            _check_operators(value)


def fields(wanted: Mapping[str, Any]) -> set[str]:
    """Those that a filter looks at."""
    named = {name for key in wanted for name in (key, str(key).partition(".")[0])}
    return named.union(*map(fields, wanted.get("$and", ()))) - {"$and"}


def matches(value: Any, wanted: Any) -> bool:
    """A dict matches field by field, and a missing field counts as None."""
    if not isinstance(wanted, Mapping):
        return bool(value == (list(wanted) if isinstance(wanted, tuple) else wanted))
    return all(_holds(value, key, operand) for key, operand in wanted.items())


def _holds(value: Any, key: str, operand: Any) -> bool:
    if key in ("$eq", "$ne"):
        return bool(value == operand) == (key == "$eq")
    if key == "$and":
        return all(matches(value, part) for part in operand)
    if key == "$in":
        return value in operand
    if key in _ORDERINGS:
        try:
            return _ORDERINGS[key](value, operand)
        except TypeError:  # LangGraph's stores compare "10" with 9 as numbers.
            with suppress(TypeError, ValueError, OverflowError):
                return _ORDERINGS[key](float(value), float(operand))
            return False
    return isinstance(value, Mapping) and matches(_field(value, key), operand)


def _field(value: Any, key: str) -> Any:
    """As in LangGraph's SQL stores, "a.b" is b within a, unless a field has that very name."""
    for name in [key] if key in value else str(key).split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    return value
