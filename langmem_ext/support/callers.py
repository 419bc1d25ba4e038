"""Finding the run that a node works for, which LangGraph does not publish. Tests pin each part.

A graph that is invoked with a thread id of its own loses its caller's config. Only its metadata
still names the task that called it.
"""

import sys
import threading
from collections.abc import Iterator, Mapping
from traceback import walk_stack
from typing import Any, NamedTuple
from weakref import WeakSet

Config = Mapping[str, Any]
_TASK = "langgraph_checkpoint_ns"
_loops: WeakSet[Any] = WeakSet()
_lock = threading.Lock()


def loop_of(config: Config) -> Any:
    """The private loop of the innermost graph of the node that was given this config, or None."""
    call = config.get("configurable", {}).get("__pregel_call")
    loop = getattr(getattr(call, "keywords", {}).get("schedule_task"), "__self__", None)
    if not hasattr(loop, "checkpoint_id_saved"):
        return None
    with _lock:
        _loops.add(loop)
    return loop


class Caller(NamedTuple):
    config: Config
    loop: Any


def caller_of(config: Config) -> Caller | None:
    """The node in which this config's outermost graph was invoked as a new run."""
    while loop := loop_of(config):
        config = loop.config
    path = (config.get("metadata") or {}).get(_TASK)
    if not path or config.get("configurable", {}).get("checkpoint_ns"):
        return None
    with _lock:
        loops = list(_loops)
    for step in reversed(path.split("|")):
        for loop in loops:
            if task := getattr(loop, "tasks", {}).get(step.rpartition(":")[2]):
                return Caller(task.config, loop)
    for node in configs_under_way():  # Its graph has not come to any of our nodes.
        if node.get("metadata", {}).get(_TASK) == path and (loop := loop_of(node)):
            return Caller(node, loop)
    return None


def configs_under_way() -> Iterator[Config]:
    """The config of each node that a thread of this process is in."""
    for top in sys._current_frames().values():
        for frame, _ in walk_stack(top):
            if frame.f_globals.get("__name__") == "langgraph._internal._runnable":
                config = frame.f_locals.get("config")
                yield from [config] if isinstance(config, Mapping) else []
