"""Whose a run is: its user, tenant, scope and mode. A run that resumes another has that one's."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig, ensure_config

from langmem_ext.core import Core
from langmem_ext.errors import AccessError, InputError
from langmem_ext.run import lines, thread_log
from langmem_ext.run.graphs import Graph
from langmem_ext.storage import erasure, origins, spaces, threads
from langmem_ext.support import inputs, run_settings
from langmem_ext.support.callers import configs_under_way
from langmem_ext.support.run_settings import Mode, Named
from langmem_ext.support.threads import has_lost_context

_MESSAGES_CONSULTED = 50


class MissingUserError(InputError):
    """The host's mistake, which no tool should hand to the model as its own."""


@dataclass(frozen=True, kw_only=True)
class Owner:
    core: Core
    """The tenant's view."""
    user_id: str
    thread_id: str | None
    scope: str | None = None
    mode: Mode = "on"
    turn: int = 0
    """Stands for this run in the log of messages. A resume has that of the run it continues."""
    continues: bool = False
    """Whether it is a resume of a turn that is its own."""

    def could_have_named(self, settings: Mapping[str, Any]) -> bool:
        """Whether a checkpoint with this metadata may be from a run of the same owner."""
        earlier = Named.of({"configurable": settings})
        return (
            earlier.user in (None, self.user_id)
            and earlier.tenant in (None, self.core.tenant)
            and (earlier.scope, earlier.mode or "on") == (self.scope, self.mode)
        )


class _Earlier(NamedTuple):
    named: Named
    turn: int | None = None


_earlier_runs: WeakKeyDictionary[Any, dict[object, _Earlier]] = WeakKeyDictionary()


def settle(core: Core, config: RunnableConfig, graph: Graph | None, user_id: str | None) -> Owner:
    """A `user_id` that is given outranks the run's own."""
    named, core, thread_id = Named.of(config), tenant_view(core, config), _thread_id(config)
    user_id = user_id or named.user
    earlier, resumes = _Earlier(Named()), bool(graph and graph.resumes)
    if graph and graph.root.checkpoint and (resumes or user_id is None):
        earlier = _earlier(core, thread_id, graph)
    user_id = user_id or (earlier.named.user if resumes else None) or _sole_user(core, thread_id)
    if user_id is None:
        raise MissingUserError(
            "This run names no user. Pass {'configurable': {'user_id': ...}} as its config, "
            "or give its context a user_id."
        )
    was = earlier.named if earlier.named.user in (None, user_id) else Named()
    scope, mode = named.scope or was.scope, named.mode or was.mode or "on"
    owner = Owner(core=core, user_id=user_id, thread_id=thread_id, scope=scope, mode=mode)
    # A resume that names another user, scope or mode begins a turn of its own.
    same = earlier.named.user is None or was == Named(user_id, core.tenant, scope, mode)
    same &= (was.scope in (None, scope)) and (was.mode in (None, mode))
    turn = (earlier.turn if resumes and same else None) or secrets.randbits(62) + 1
    return replace(owner, turn=turn, continues=resumes and same)


def tenant_view(core: Core, config: RunnableConfig | None = None) -> Core:
    """The memory as the current run's tenant has it. It is never the root by a guess."""
    config = ensure_config(config)
    if core.tenant is not None or run_settings.named_tenant(config) is not None:
        return core.for_run(config)
    if (graph := Graph.running(config)) and graph.resumes and not graph.root.keeps_tenants_apart:
        tenant = _earlier(core, _thread_id(config), graph).named.tenant
        return core if tenant is None else core.of_tenant(tenant)
    if not config["configurable"] and has_lost_context() and _serves_tenants(core):
        raise AccessError(
            "This thread cannot see the run that it works for, so its tenant is unknown. Start it "
            "with LangChain's ContextThreadPoolExecutor or contextvars.copy_context().run, or use "
            "memory.tenant(id)."
        )
    return core


def _serves_tenants(core: Core) -> bool:
    if any(run_settings.named_tenant(config) is not None for config in configs_under_way()):
        return True
    with core.db.read() as conn:
        return erasure.has_tenants(conn)


def _thread_id(config: RunnableConfig) -> str | None:
    thread = config["configurable"].get("thread_id")
    return None if thread is None else inputs.thread_name(thread)


def _sole_user(core: Core, thread_id: str | None) -> str | None:
    if thread_id is None:
        return None
    with core.db.read() as conn:
        thread = threads.find(conn, core.key(thread_id))
        users = threads.users(thread) if thread else []
    return users[0] if len(users) == 1 else None


def _earlier(core: Core, thread_id: str | None, graph: Graph) -> _Earlier:
    found = _earlier_runs.setdefault(graph.root.loop, {})
    if (key := (core.db, core.tenant)) not in found:
        found[key] = _look_up(core, thread_id, graph)
    return found[key]


def _look_up(core: Core, thread_id: str | None, graph: Graph) -> _Earlier:
    """The run that spoke last in the thread: by the log, or else by its checkpoints."""
    root = graph.root
    messages = (root.messages or graph.messages or [])[-_MESSAGES_CONSULTED:]
    recent = lines.read(messages, core.writer.masker)
    any_tenant = core.tenant is None and not root.keeps_tenants_apart
    with core.db.read() as conn:
        known: dict[int, spaces.StoredSpace] = {}
        rows = thread_log.by_id_anywhere(conn, recent, thread_id, known)
        rows = [
            row
            for row in rows
            if (row.turn or not row.author)  # Otherwise no run brought it.
            and (any_tenant or known[row.space_id].key.tenant == core.tenant)
        ]
        ids = [line.message.id for line in recent]
        last = max(rows, key=lambda row: (ids.index(row.message_id), row.seq), default=None)
        ran_in = last and spaces.by_id(conn, last.run_space or last.writer or last.space_id)
    if last and not ran_in:
        raise spaces.erased()
    since = recent[ids.index(last.message_id) + 1 :] if last else recent
    if not last or (root.resumes and any(line.is_human for line in since)):
        began = root.beginning(of_resumed_turn=root.resumes)
        before = [run_settings.field(message, "id") for message in began.messages or ()]
        named = Named.of({"configurable": began.settings})
        if not last or last.message_id in before or (began.messages is None and named.user):
            return _Earlier(named._replace(mode=named.mode or ("on" if named.user else None)))
    assert ran_in
    mode: Any = last.fate if last.fate in origins.PRIVATE else "on"
    return _Earlier(Named(ran_in.name, ran_in.key.tenant, ran_in.key.scope, mode), last.turn)
