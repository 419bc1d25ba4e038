"""Trying again until a deadline."""

from collections.abc import Callable
from typing import TypeVar

from tenacity import Retrying, retry_if_exception, retry_if_result, stop_after_delay, wait_fixed

T = TypeVar("T")


def until_true(check: Callable[[], bool], seconds: float, pause: float) -> bool:
    retrying = Retrying(
        stop=stop_after_delay(seconds),
        wait=wait_fixed(pause),
        retry=retry_if_result(lambda passed: not passed),
        retry_error_callback=lambda _: False,
    )
    return retrying(check)


def despite(
    passing: Callable[[BaseException], bool], work: Callable[[], T], seconds: float, pause: float
) -> T:
    """Any other error, or the last one, is raised."""
    stop, wait = stop_after_delay(seconds), wait_fixed(pause)
    return Retrying(stop=stop, wait=wait, retry=retry_if_exception(passing), reraise=True)(work)
