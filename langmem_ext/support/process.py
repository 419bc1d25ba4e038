"""Surviving a fork, and the end of the process.

Native code does not expect either. A SQLite connection that crosses a fork loses writes, and a
daemon thread that returns from ONNX Runtime while the interpreter shuts down aborts the process.
So such work runs inside `busy`, and a fork or an exit waits until none is under way.
"""

import atexit
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet

from langmem_ext.errors import LangmemError

WAIT_SECONDS = 15.0


class ExitingError(LangmemError):
    """A background thread asked for more work while the process was ending."""


class ForkAware:
    """Once it has called `watch_forks`, an object is told of each one."""

    def watch_forks(self) -> None:
        with _watching:
            _watchers.add(self)

    def before_fork(self) -> None:
        """Let go of whatever a child must not inherit. It is opened again on its next use."""

    def in_child(self) -> None:
        """Forget the parent's threads, and anything that they held."""


class Lock(ForkAware):
    """A lock that a child finds free, whichever of its parent's threads held it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.watch_forks()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exc_info: object) -> None:
        if self._lock.locked():
            self._lock.release()

    def in_child(self) -> None:
        self._lock = threading.Lock()


class _Gate:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.inside: Counter[int] = Counter()
        """How deep each thread is in `busy`."""
        self.forking: set[int] = set()
        self.exiting = False

    def wait_for_others(self) -> None:
        me = threading.get_ident()
        self.changed.wait_for(lambda: self.inside.keys() <= {me}, WAIT_SECONDS)


_gate = _Gate()
_watchers: WeakSet[ForkAware] = WeakSet()
_watching = threading.RLock()
working_for: ContextVar[int | None] = ContextVar("working_for", default=None)
"""The thread that waits for this one. If that is busy, stopping this one would stop the fork."""


@contextmanager
def busy() -> Iterator[None]:
    """Hold off a fork or an exit until the block ends. Blocks may nest."""
    gate, me = _gate, threading.get_ident()
    with gate.changed:
        if me not in gate.inside:
            gate.changed.wait_for(
                lambda: not gate.forking or me in gate.forking or working_for.get() in gate.inside
            )
            if gate.exiting and threading.current_thread().daemon:
                raise ExitingError("The process is ending.")
        gate.inside[me] += 1
    try:
        yield
    finally:
        with gate.changed:
            gate.inside[me] -= 1
            if not gate.inside[me]:
                del gate.inside[me]
                gate.changed.notify_all()


def _before_fork() -> None:
    with _gate.changed:
        _gate.forking.add(threading.get_ident())
        _gate.wait_for_others()
    _watching.acquire()
    for watcher in list(_watchers):
        watcher.before_fork()


def _in_parent() -> None:
    _watching.release()
    with _gate.changed:
        _gate.forking.discard(threading.get_ident())
        _gate.changed.notify_all()


def _in_child() -> None:
    global _gate, _watching
    _gate, _watching = _Gate(), threading.RLock()
    for watcher in list(_watchers):
        watcher.in_child()


def _at_exit() -> None:
    with _gate.changed:
        _gate.exiting = True
        _gate.wait_for_others()


# Handlers run last first, so each `Memory` has given its jobs their time before this one.
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
