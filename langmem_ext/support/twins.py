"""Async twins of blocking methods, so that each is written once."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from langmem_ext.support.threads import off_loop

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")


def in_thread(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    """Make a coroutine method that runs `method`, or its override, off the event loop."""

    @wraps(method)
    async def twin(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        bound: Callable[P, R] = getattr(self, method.__name__)
        return await off_loop(bound, *args, **kwargs)

    twin.__name__ = f"a{method.__name__}"
    return twin


def overriding(method: Callable[..., Any]) -> Any:
    """`in_thread` for a twin that a base class declares, and so has the type of."""
    return in_thread(method)
