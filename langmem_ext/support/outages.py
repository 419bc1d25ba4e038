"""Reading a provider's error, whichever client raised it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

_LONGEST_WAIT = 3_600.0
_PASSING = ("timeout", "connect", "ratelimit", "throttl", "unavailable", "overloaded", "exhausted")


def status_of(error: BaseException) -> int | None:
    """Its HTTP status."""
    for each in _causes(error):
        if (status := _of_aws(each).get("HTTPStatusCode", 0)) >= 400:
            return int(status)
        for holder in (each, getattr(each, "response", None)):
            for name in ("status_code", "code", "status"):
                if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                    return status
    return None


def is_outage(error: BaseException) -> bool:
    """Whether the service is at fault, so that the same request may work later."""
    if any(getattr(each, "is_retryable", False) for each in _causes(error)):
        return True
    if status := status_of(error):
        return status in (401, 403, 408, 424, 429) or status >= 500
    names = (cls.__name__.lower() for each in _causes(error) for cls in type(each).__mro__)
    return any(word in name for name in names for word in _PASSING)


def retry_after(error: BaseException) -> float:
    """The seconds that the service asks to be left alone for, or 0."""
    for each in _causes(error):
        headers = getattr(getattr(each, "response", None), "headers", None)
        headers = headers or _of_aws(each).get("HTTPHeaders")
        if value := headers and headers.get("retry-after"):
            with suppress(ValueError):
                return min(max(0.0, float(value)), _LONGEST_WAIT)
            with suppress(ValueError):
                until = parsedate_to_datetime(value).timestamp()
                return min(max(0.0, until - time.time()), _LONGEST_WAIT)
    return 0.0


def _of_aws(error: BaseException) -> Mapping[str, Any]:
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}


def _causes(error: BaseException | None, depth: int = 5) -> Iterator[BaseException]:
    if error is not None and depth:
        yield error
        yield from _causes(error.__cause__, depth - 1)
