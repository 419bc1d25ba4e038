"""Spans and metrics, through OpenTelemetry's API: nothing is sent unless the host sets that up.

Attributes are counts and fixed words. No text, name or error message is ever one.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from langmem_ext.errors import LangmemError

_NAME = "langmem_ext"
_QUEUE = (("queue.depth", "{job}"), ("queue.age", "s"))
_BUCKETS = {
    "s": [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120],
    "{token}": [2**power for power in range(6, 21)],
}
"""The default ones are for milliseconds."""
_queues: WeakKeyDictionary[Any, Callable[[Any], tuple[float, float]]] = WeakKeyDictionary()


@contextmanager
def span(name: str, **attributes: str | int) -> Iterator[Any]:
    """Its duration also goes into the histogram `NAME.duration`."""
    from opentelemetry import trace

    started = time.perf_counter()
    with _tracer().start_as_current_span(
        f"{_NAME}.{name}",
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except Exception as error:
            current.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise
        finally:
            _histogram(f"{name}.duration", "s").record(time.perf_counter() - started, attributes)


def count(name: str, amount: int = 1, **attributes: str) -> None:
    _counter(name).add(amount, attributes)


def measure(name: str, tokens: int) -> None:
    _histogram(name, "{token}").record(tokens)


def watch_queue(owner: Any, read: Callable[[Any], tuple[float, float]]) -> None:
    """While `owner` lives, `read(owner)` gives its queue's depth and its oldest job's age."""
    _queues[owner] = read
    _gauges()


@cache
def _gauges() -> None:
    from opentelemetry.metrics import Observation

    def observe(place: int) -> Iterator[Observation]:
        values = []
        for owner, read in list(_queues.items()):
            with suppress(LangmemError):  # It is closed, or out of reach.
                values.append(read(owner)[place])
        if values:  # Several may be of one database, so they are not added up.
            yield Observation(max(values))

    for place, (name, unit) in enumerate(_QUEUE):
        _meter().create_observable_gauge(f"{_NAME}.{name}", [lambda _, p=place: observe(p)], unit)


@cache
def _tracer() -> Any:
    from opentelemetry import trace

    return trace.get_tracer(_NAME)


@cache
def _meter() -> Any:
    from opentelemetry import metrics

    return metrics.get_meter(_NAME)


@cache
def _histogram(name: str, unit: str) -> Any:
    return _meter().create_histogram(
        f"{_NAME}.{name}", unit, explicit_bucket_boundaries_advisory=_BUCKETS[unit]
    )


@cache
def _counter(name: str) -> Any:
    return _meter().create_counter(f"{_NAME}.{name}")
