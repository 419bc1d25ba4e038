"""What LangGraph knows of a run and does not publish: its input, its start and its parents.

All of it comes from the run's private loop. Where that cannot be reached, nothing is known, and
callers go on as for a plain list of messages. Tests pin each part.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig

_EDITS = ("update", "fork")


class Graphs:
    """The graph that is running a node, and those that it was called from."""

    def __init__(self, config: RunnableConfig) -> None:
        self._loops = list(_loops(config))
        self.root = self._loops[-1] if self._loops else None

    @property
    def is_nested(self) -> bool:
        return len(self._loops) > 1

    @property
    def input(self) -> Any:
        """What the host passed to the outermost graph."""
        return getattr(self.root, "input", None)

    @property
    def messages(self) -> Any:
        """Those in the outermost graph's state, or None if it has no such key."""
        channel = getattr(self.root, "channels", {}).get("messages")
        return channel.get() if channel is not None and channel.is_available() else None

    @property
    def checkpoint(self) -> str | None:
        """The id of the outermost graph's current checkpoint. Later ones sort after it."""
        return str(self.root.checkpoint["id"]) if self.root and self.root.checkpointer else None

    def has_node(self, name: str | None) -> bool:
        return any(name in loop.nodes for loop in self._loops)

    def forked_at(self) -> str | None:
        """The checkpoint from which this run goes on, if that may not be the thread's latest."""
        root = self.root
        if root is None or not root.checkpointer or not self.checkpoint:
            return None
        start, settings = root.checkpoint_id_saved, root.config["configurable"]
        # `update_state` makes a checkpoint of its own, and the branch begins at the one before.
        with suppress(NotImplementedError):  # A saver may be async only.
            while saved := root.checkpointer.get_tuple(
                {"configurable": {**settings, "checkpoint_ns": "", "checkpoint_id": start}}
            ):
                if saved.metadata.get("source") not in _EDITS or not saved.parent_config:
                    break
                start = saved.parent_config["configurable"]["checkpoint_id"]
        chosen = settings.get("checkpoint_id") or start != root.checkpoint_id_saved
        return str(start) if chosen else None


def _loops(config: Mapping[str, Any]) -> Iterator[Any]:
    while call := config.get("configurable", {}).get("__pregel_call"):
        loop = getattr(getattr(call, "keywords", {}).get("schedule_task"), "__self__", None)
        if not hasattr(loop, "checkpoint_id_saved"):
            return
        yield loop
        config = loop.config  # type: ignore[union-attr]
