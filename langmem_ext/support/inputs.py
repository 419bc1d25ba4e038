"""Limits, and the checks that callers' arguments pass before anything is stored.

Texts and names are not left to pydantic, which refuses a lone surrogate.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from datetime import time as clock_time
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, TypeAdapter, ValidationError

from langmem_ext.errors import InputError
from langmem_ext.records import Triple

MAX_MESSAGE_CHARS = 1_000_000
MAX_MEMORY_CHARS = 100_000
MAX_QUERY_CHARS = 100_000
MAX_NAME_BYTES = 1_000
MAX_LABEL_BYTES = 200
MAX_METADATA_BYTES = 64_000
MAX_ITEM_BYTES = 10_000_000
MAX_IMPORT_BYTES = 1_000_000_000
MAX_DOCUMENT_BYTES = 100_000_000
MAX_CUES = 20
MAX_DEPTH = 100

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
Choice = TypeVar("Choice", bound=str)
T = TypeVar("T")
_SPAN: TypeAdapter[timedelta | float] = TypeAdapter(
    Annotated[timedelta, Field(gt=timedelta(0), lt=timedelta(seconds=3e10))]
    | Annotated[float, Field(ge=1e-6, lt=3e10)]
)


def clean(text: str) -> str:
    """Replace NUL and lone surrogates, which databases and providers refuse, with U+FFFD."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def text(value: object, what: str, limit: int, *, blank: bool = False) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {type(value).__name__}.")
    if len(value) > limit:
        raise InputError(f"{what} has {len(value):,} characters; the limit is {limit:,}.")
    if not blank and not value.strip():
        raise InputError(f"{what} is empty.")
    return clean(value).strip()


def name(value: object, what: str) -> str:
    """An identifier is kept exactly as given: cleaning could make two of them one."""
    if not isinstance(value, str) or not value:
        raise InputError(f"{what} must be a non-empty string, not {value!r:.60}.")
    if len(value) < MAX_NAME_BYTES // 7:
        return value
    if len(value.encode(errors="backslashreplace")) + 6 * value.count("\0") > MAX_NAME_BYTES:
        raise InputError(f"{what} is longer than the limit of {MAX_NAME_BYTES:,} bytes.")
    return value


def label(value: object, what: str) -> str:
    """A tenant's id or a scope, which is stored as part of other names."""
    if len((given := name(value, what)).encode(errors="surrogatepass")) > MAX_LABEL_BYTES:
        raise InputError(f"{what} is longer than the limit of {MAX_LABEL_BYTES} bytes.")
    return given


def thread_name(value: object) -> str:
    """LangGraph also lets a thread id be a number or a UUID."""
    return name(value if value is None else str(value), "thread_id")


def time(value: object, what: str, zone: tzinfo = UTC) -> datetime:
    """In UTC. A time with no zone of its own is taken to be in `zone`."""
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip())
        if isinstance(value, datetime):
            return (value if value.tzinfo else value.replace(tzinfo=zone)).astimezone(UTC)
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=zone).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"{what} must be a datetime or an ISO 8601 string such as '2026-03-14T09:30', "
        f"not {value!r:.60}."
    )


def optional_time(value: object, what: str, zone: tzinfo = UTC) -> datetime | None:
    return None if value is None else time(value, what, zone)


def deadline(value: object, what: str, zone: tzinfo) -> datetime | None:
    """A date counts to its end."""
    if type(value) is date or (isinstance(value, str) and len(value.strip()) == len("2026-01-31")):
        value = f"{str(value).strip()}T23:59:59"
    return optional_time(value, what, zone)


def zone(name: object, moment: object = None) -> tzinfo | None:
    """The zone that is named, or else that of `moment`. UTC says nothing of where a user is."""
    if name is None:
        with suppress(ValueError):
            given = datetime.fromisoformat(moment.strip()) if isinstance(moment, str) else moment
            return given.tzinfo if isinstance(given, datetime) and given.utcoffset() else None
        return None
    try:
        return name if isinstance(name, tzinfo) else ZoneInfo(str(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"timezone must be a name such as 'Europe/Oslo', not {name!r:.60}."
        ) from None


def timestamp(value: object, what: str) -> datetime:
    """A time as exports write it. 01/02/2024 could be either of two days, and is refused."""
    if isinstance(value, str):
        value = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", value.strip())
        if spelled := re.fullmatch(r"(\d\d?) ([A-Za-z]{3})[a-z]* (\d{4})(.*)", value):
            day, month, year, rest = spelled.groups()
            number = MONTHS.index(month.lower()) + 1 if month.lower() in MONTHS else 0
            value = f"{year}-{number:02}-{day:0>2}{rest}"
    if isinstance(value, str) and re.fullmatch(r"\d{9,13}(\.\d+)?", value):
        value = float(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e14:
        return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
    return time(value, what)


def duration(value: object, what: str) -> timedelta:
    span = _checked(_SPAN, value, what, "a positive timedelta or seconds")
    return span if isinstance(span, timedelta) else timedelta(seconds=span)


def count(value: object, what: str, least: int = 0) -> int:
    return _checked(_whole_number(least), value, what, f"a whole number, {least} or more")


def choice(value: object, what: str, allowed: Sequence[Choice]) -> Choice:
    one_of: TypeAdapter[Choice] = _one_of(tuple(allowed))
    return _checked(one_of, value, what, f"one of {', '.join(allowed)}")


def choices(values: object, what: str, allowed: Sequence[Choice]) -> tuple[Choice, ...]:
    return tuple(choice(value, what, allowed) for value in _several(values))


def keywords(given: Mapping[str, object], known: Sequence[str]) -> None:
    if unknown := sorted(given.keys() - set(known)):
        raise InputError(f"There is no option {unknown[0]}=. These are: {', '.join(known)}.")


def cues(values: object) -> tuple[str, ...]:
    checked = tuple(text(value, "A cue", 500) for value in _several(values))
    if len(checked) > MAX_CUES:
        raise InputError(f"A record takes at most {MAX_CUES} cues, not {len(checked)}.")
    return checked


def triple(value: object) -> Triple | None:
    if value is None:
        return None
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise InputError(f"triple must be (subject, relation, object), not {value!r:.60}.")
    subject, relation, obj = (text(part, "A part of the triple", 500) for part in value)
    return subject, relation, obj


def json_object(
    value: object, what: str, limit: int = MAX_METADATA_BYTES, *, depth: int | None = MAX_DEPTH
) -> dict[str, Any]:
    """Return `value` as it will read back from storage."""
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a dict, not {type(value).__name__}.")
    try:
        encoded = json.dumps(dict(value), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} must be JSON-serializable: {error}.") from error
    if len(encoded) > limit:
        raise InputError(f"{what} takes {len(encoded):,} bytes as JSON; the limit is {limit:,}.")
    if depth is not None:
        shallow(value, what, depth)
    return dict(json.loads(encoded))


def jsonable(value: Any, what: str) -> Any:
    """With dates, UUIDs, enums and data classes as LangGraph's own databases store them."""

    def plain(item: Any) -> Any:
        if isinstance(item, Enum):
            return item.value
        if isinstance(item, date | clock_time):
            return item.isoformat()
        if isinstance(item, UUID | PurePath):
            return str(item)
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        raise TypeError(f"it holds a {type(item).__name__}")

    try:
        return json.loads(json.dumps(value, default=plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} must be JSON-serializable: {error}.") from error


def shallow(value: object, what: str, depth: int = MAX_DEPTH) -> None:
    """Refuse data that is nested too deeply for code that walks it by recursion."""
    level: list[Any] = [value]
    for _ in range(depth):
        inner = (v.values() if isinstance(v, Mapping) else v for v in level)
        level = [v for items in inner for v in items if isinstance(v, Mapping | list | tuple)]
        if not level:
            return
    raise InputError(f"{what} is nested more than {depth} deep.")


def _checked(kind: TypeAdapter[T], value: object, what: str, wanted: str) -> T:
    try:
        return kind.validate_python(value, strict=True)
    except ValidationError:
        raise InputError(f"{what} must be {wanted}, not {value!r:.60}.") from None


@cache
def _whole_number(least: int) -> TypeAdapter[int]:
    return TypeAdapter(Annotated[int, Field(ge=least, lt=2**62)])


@cache
def _one_of(allowed: tuple[str, ...]) -> TypeAdapter[Any]:
    kind: Any = Literal[allowed]
    return TypeAdapter(kind)


def _several(values: object) -> Iterable[object]:
    return values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
