"""What LangGraph knows of a run and does not publish: its input, start, end and parents.

All of it comes from the run's private loop. Where that cannot be reached there is no `Graph`, and
callers go on as for a plain list of messages. Tests pin each part.
"""

from asyncio import InvalidStateError
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from langmem_ext.errors import InputError
from langmem_ext.support.callers import caller_of, loop_of
from langmem_ext.support.run_settings import context_may_confine, field
from langmem_ext.support.threads import off_loop
from langmem_ext.text import messages as chat

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

_EDITS = ("update", "fork")
_REWRITING_HOOKS = (".before_model", ".after_model", ".after_agent")
_RUNS_CONSULTED = 20
_ASYNC_ONLY = (NotImplementedError, InvalidStateError)
"""What a saver raises that cannot be called from blocking code."""


class Beginning(NamedTuple):
    """The thread as a turn found it."""

    settings: Mapping[str, Any]
    """The checkpoint's metadata, which has the plain values of its run's `configurable`."""
    messages: list[Any] | None
    """None if the checkpointer cannot tell."""


@dataclass(frozen=True)
class Graph:
    """A graph that is running. Holding one keeps its whole state alive."""

    loop: Any
    parent: "Graph | None"

    @classmethod
    def running(cls, config: Mapping[str, Any]) -> "Graph | None":
        """The innermost graph of the node that was given this config."""
        loop = loop_of(config)
        return cls(loop, cls.running(loop.config)) if loop else None

    @property
    def caller(self) -> "Graph | None":
        """The graph whose node invoked this one, as a subgraph or with a thread of its own."""
        if self.parent or not (caller := caller_of(self.loop.config)):
            return self.parent
        return Graph(caller.loop, Graph.running(caller.loop.config))

    @property
    def root(self) -> "Graph":
        return self.parent.root if self.parent else self

    @property
    def input(self) -> Any:
        return self.loop.input

    @property
    def resumes(self) -> bool:
        """Whether the host asked for the thread to go on from a checkpoint, with no new input."""
        given = self.root.input
        return self.root.checkpoint is not None and (given is None or hasattr(given, "resume"))

    @property
    def given(self) -> "list[BaseMessage]":
        """The messages in its input."""
        found = self.input if isinstance(self.input, list) else field(self.input, "messages")
        found = getattr(found, "value", found)  # An `Overwrite`.
        with suppress(InputError):
            return [m for m in map(chat.convert, chat.as_list(found or [])) if m.type != "remove"]
        return []

    @property
    def messages(self) -> list[Any] | None:
        """Those in its state, or None if it has no such key."""
        channel = self.loop.channels.get("messages")
        return chat.as_list(channel.get()) if channel and channel.is_available() else None

    @property
    def other_state(self) -> list[Any]:
        """The values of its state's other keys."""
        return [
            channel.get()
            for name, channel in self.loop.channels.items()
            if name != "messages" and not name.startswith("__") and channel.is_available()
        ]

    @property
    def records_its_settings(self) -> bool:
        """Whether its checkpoints say whose each run was. Only our checkpointer sees a context."""
        return self.root.keeps_tenants_apart or not context_may_confine(self.root.loop.config)

    @property
    def checkpoint(self) -> str | None:
        """The id of its current checkpoint. Later ones sort after it."""
        return str(self.loop.checkpoint["id"]) if self.loop.checkpointer else None

    @property
    def keeps_tenants_apart(self) -> bool:
        """Whether its checkpointer is ours, in which each tenant has thread ids of its own."""
        return bool(getattr(self.loop.checkpointer, "keeps_tenants_apart", False))

    @property
    def has_rewriting_hooks(self) -> bool:
        """Whether any middleware may change a message after it has entered the state."""
        return any(name.endswith(_REWRITING_HOOKS) for name in self.loop.nodes)

    @property
    def middleware(self) -> list[Any]:
        """Those of a `create_agent` graph that have a hook before the model."""
        hooks = (node for name, node in self.loop.nodes.items() if name.endswith(".before_model"))
        return [getattr(getattr(node.bound, "func", None), "__self__", None) for node in hooks]

    @property
    def is_calling_tools(self) -> bool:
        return {task.name for task in self.loop.tasks.values()} == {"tools"}

    def has_node(self, name: str | None) -> bool:
        return name in self.loop.nodes or bool(self.parent and self.parent.has_node(name))

    def at_exit(self, callback: Callable[[BaseException | None], None]) -> None:
        """Call it when the graph has ended, with the error or the interrupt that ended it."""
        stack = self.loop.stack
        if isinstance(stack, AsyncExitStack):
            stack.push_async_exit(lambda _, error, __: off_loop(callback, error))
        else:
            stack.push(lambda _, error, __: callback(error))

    def forked_at(self) -> str | None:
        """The checkpoint from which this run goes on, if that may not be the thread's latest."""
        start = self.loop.checkpoint_id_saved
        # `update_state` makes a checkpoint of its own, and the branch begins at the one before.
        with suppress(*_ASYNC_ONLY):
            for saved in self._ancestors():
                start = saved.config["configurable"]["checkpoint_id"]
                if saved.metadata.get("source") not in _EDITS:
                    break
        named = self.loop.config["configurable"].get("checkpoint_id")
        return str(start) if named or start != self.loop.checkpoint_id_saved else None

    def beginning(self, *, of_resumed_turn: bool) -> Beginning:
        """Where this run began, or where the turn that it resumes did.

        A turn also begins with an `update_state` that names another scope or mode.
        """
        path: list[Beginning] = []
        try:
            for stored in self._ancestors():
                # A `DeltaChannel` has a version, and no list of its own in most checkpoints.
                written = "messages" in stored.checkpoint["channel_versions"]
                messages = stored.checkpoint["channel_values"].get("messages")
                known = messages if isinstance(messages, list) else None if written else []
                path.append(Beginning(stored.metadata, known))
                if not of_resumed_turn or stored.metadata.get("source") == "input":
                    break
        except _ASYNC_ONLY:
            return Beginning({}, None)
        if not path or not of_resumed_turn:
            return path[0] if path else Beginning({}, [])
        for step, before in pairwise(path):
            changed = _confinement(step) not in ((None, None), _confinement(path[-1]))
            if changed and step.settings.get("source") == "update":
                return Beginning(step.settings, before.messages)
        is_whole = path[-1].settings.get("source") == "input"
        return path[-1] if is_whole else path[-1]._replace(messages=None)

    def earlier_settings(self) -> list[Mapping[str, Any]]:
        """As `Beginning.settings`, of the thread's latest runs."""
        with suppress(*_ASYNC_ONLY):
            latest = self.loop.checkpointer.list(
                self._config(None), filter={"source": "input"}, limit=_RUNS_CONSULTED
            )
            found = [saved.metadata for saved in latest]
            # With `durability="exit"` a run has only its last checkpoint.
            return [*found, self.beginning(of_resumed_turn=False).settings]
        return []

    def _ancestors(self) -> Iterator[Any]:
        wanted = self.loop.checkpoint_id_saved
        while wanted and (saved := self.loop.checkpointer.get_tuple(self._config(wanted))):
            yield saved
            wanted = saved.parent_config and saved.parent_config["configurable"]["checkpoint_id"]

    def _config(self, checkpoint_id: str | None) -> dict[str, Any]:
        namespace = self.loop.checkpoint_config["configurable"].get("checkpoint_ns", "")
        place = {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": {**self.loop.config["configurable"], **place}}


def _confinement(step: Beginning) -> tuple[object, object]:
    return step.settings.get("memory_scope"), step.settings.get("memory_mode")
