"""Turning what a host gives a node, a middleware or a tool into what a `Run` takes."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableConfig

from langmem_ext.errors import InputError
from langmem_ext.memory import Memory, core_of
from langmem_ext.run.run import Run
from langmem_ext.run.state import Destination
from langmem_ext.services.agent import Agent
from langmem_ext.space import Space, address_of
from langmem_ext.support import inputs
from langmem_ext.support.run_settings import field
from langmem_ext.text import messages as chat


def destination(space: Space | str | None, scope: object) -> Destination:
    scope = None if scope is None else inputs.label(scope, "scope")
    if isinstance(space, Space):
        return Destination(address_of(space), scope)
    return Destination(None if space is None else inputs.name(space, "space"), scope)


def messages_of(state: object) -> list[Any]:
    messages = state if isinstance(state, list) else field(state, "messages")
    if messages is None:
        raise InputError("The graph's state needs a `messages` key, as MessagesState has.")
    return chat.as_list(messages)


def agent_for(
    memory: Memory, space: Space | str | None, scope: str | None
) -> Callable[[RunnableConfig, object], Agent]:
    """A function from a tool's config and runtime to the agent that is calling it."""
    core, fixed = core_of(memory), address_of(space) if isinstance(space, Space) else None
    if fixed and fixed.core.tenant:
        core = core.of_tenant(fixed.core.tenant)
    where = destination(space, (fixed and fixed.scope) or scope)
    user_id = None if fixed is None else fixed.as_user if fixed.shared else fixed.name

    def agent(config: RunnableConfig, runtime: object) -> Agent:
        run, state = Run.of(core, config, where, user_id=user_id), field(runtime, "state")
        messages, screen = run.witnessed(field(state, "messages") or ())
        stamp = next((m.response_metadata for m in reversed(messages) if m.type == "ai"), {})
        traced = [field(state, "trace_id")] if field(state, "prompt") else []
        return Agent(
            own=run.own,
            target=run.target,
            thread_id=run.owner.thread_id,
            now=run.now,
            messages=messages,
            may_read=run.owner.mode != "off",
            may_write=run.owner.mode == "on",
            trace_ids=[stamp[chat.TRACE_KEY]] if chat.TRACE_KEY in stamp else traced,
            screen=screen,
            without_pii=run.without_pii,
        )

    return agent
