"""Column types that store the same bytes, and sort the same way, on SQLite and PostgreSQL."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, Dialect, Integer, Text, TypeDecorator

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_AWKWARD = re.compile("[\x00\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")

# SQLite numbers rows by itself only in a column declared INTEGER, which is 64 bits there.
Number = BigInteger().with_variant(Integer, "sqlite")


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _TICK


def escape(name: str) -> str:
    return _AWKWARD.sub(lambda match: f"\uffff{ord(match[0]):04x}", name)


def unescape(stored: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), stored)


class Name(TypeDecorator[str]):
    """Any Python string, exactly, in byte order. NUL and lone surrogates are escaped."""

    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> Any:
        return Text(collation="C" if dialect.name == "postgresql" else None)

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else escape(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return unescape(value) if value and "\uffff" in value else value


class Moment(TypeDecorator[datetime]):
    """Microseconds since 1970, UTC."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else micros(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _TICK


class Json(TypeDecorator[Any]):
    """A JSON object as text; an empty one is NULL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return json.dumps(value, separators=(",", ":")) if value else None

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return {**json.loads(value)} if value else {}


class Strings(Json):
    """A tuple of strings, stored as a JSON array."""

    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[str, ...]:
        return tuple(map(str, json.loads(value))) if value else ()


class Numbers(Json):
    """A tuple of whole numbers, stored as a JSON array."""

    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[int, ...]:
        return tuple(map(int, json.loads(value))) if value else ()
