"""Threads of our own, so that a slow database or model never uses up the host's."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar

from langmem_ext.support import process

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
ASYNC_THREADS = 32


class _Pool(process.ForkAware):
    def __init__(self, size: int) -> None:
        self._size = size
        self.in_child()
        self.watch_forks()

    def in_child(self) -> None:
        self.executor = ThreadPoolExecutor(self._size, "langmem")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_descended = contextvars.ContextVar("descended", default=False)
_descended.set(True)


def has_lost_context() -> bool:
    """Whether this thread lacks its caller's context variables, as a plain pool's threads do."""
    return not _descended.get() and threading.current_thread() is not threading.main_thread()


def _carried_context() -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(_descended.set, not has_lost_context())
    return context


_waiting, _computing = _Pool(ASYNC_THREADS), _Pool(_cores())


async def off_loop(work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """As `asyncio.to_thread`, but it leaves the loop's default executor alone."""
    call = partial(_carried_context().run, partial(work, *args, **kwargs))
    return await asyncio.get_running_loop().run_in_executor(_waiting.executor, call)


def in_background(work: Callable[[], R]) -> Future[R]:
    """For work that may hang. Its thread is a daemon of its own, so it holds nothing up."""
    outcome: Future[R] = Future()
    caller = threading.get_ident()

    def run() -> None:
        process.working_for.set(caller)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=_carried_context().run, args=(run,), daemon=True).start()
    return outcome


def on_every_core(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """For work that lets go of the interpreter's lock.

    The caller's thread works too, and never waits for a helper that is busy with someone else's.
    """
    results: dict[int, R] = {}
    places = iter(range(len(items)))

    def take() -> None:
        for place in places:  # Each is handed to one thread.
            results[place] = work(items[place])

    helpers = []
    with suppress(RuntimeError):  # The process is ending, and starts no more threads.
        for _ in range(min(len(items), _cores()) - 1):
            helpers.append(_computing.executor.submit(take))
    take()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[place] for place in range(len(items))]
