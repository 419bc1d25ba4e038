"""The two nodes: one assembles the prompt, the other stores the conversation."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NotRequired
from uuid import uuid4

from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import AnyMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.runnables import (
    Runnable,
    RunnableConfig,
    RunnableLambda,
    RunnableWithFallbacks,
    ensure_config,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import call_func_with_variable_args
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import MessagesState

from langmem_ext.context.assembler import Assembled, Assembler
from langmem_ext.context.budget import Budget
from langmem_ext.context.prompt import Context, Request
from langmem_ext.context.providers import cache_marks
from langmem_ext.context.providers.cache_marks import Caching
from langmem_ext.context.sections.rules import Rules
from langmem_ext.core import Address
from langmem_ext.errors import InputError
from langmem_ext.integrations.adapting import destination, messages_of
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import KINDS, Kind, Time, to_json
from langmem_ext.run.owner import Owner
from langmem_ext.run.run import Run
from langmem_ext.run.state import Destination
from langmem_ext.space import Space
from langmem_ext.support import filters, inputs
from langmem_ext.support.filters import Where
from langmem_ext.support.run_settings import field
from langmem_ext.support.threads import off_loop
from langmem_ext.support.twins import in_thread
from langmem_ext.text.messages import TRACE_KEY, as_list

if TYPE_CHECKING:
    from langchain_core.documents import Document
    from langchain_core.language_models import LanguageModelLike
    from langgraph.prebuilt.tool_node import ToolCallRequest

    from langmem_ext.documents.collection import Documents

System = str | SystemMessage
Paths = Sequence[str | os.PathLike[str]]
EVENT = "langmem_ext.context"


class MemoryState(MessagesState):
    """A state with the keys that `ContextNode` writes when it is a node of its own."""

    prompt: NotRequired[list[AnyMessage]]
    trace_id: NotRequired[str | None]


class ContextNode:
    """Assembles each prompt from rules, memory, documents and history, inside a hard budget.

    Prefer `with_model`. As a node itself, it writes `state["prompt"]` for the host's model node.
    It also serves as a `pre_model_hook`. `system` may be a function of the state, and of `config`.
    With `merge_roles`, roles alternate in `prompt` and in `assemble`'s result, as they always do in
    what this node sends to a model itself.
    """

    def __init__(
        self,
        memory: Memory,
        *,
        budget: int | Budget,
        system: System | Callable[..., System] = "",
        rules: Paths = (),
        tools: Sequence[Any] = (),
        docs: "Documents | Runnable[str, list[Document]] | None" = None,
        kinds: Sequence[Kind] | None = None,
        merge_roles: bool = False,
        scope: str | None = None,
        where: Where = None,
    ) -> None:
        self._destination, self._where = destination(None, scope), filters.checked(where)
        self._core = core_of(memory)
        self._merge_roles = merge_roles
        self._system = system
        self._tools = list(tools)
        self._schemas = schemas(self._tools)
        self._assembler = Assembler(
            core=self._core,
            budget=budget if isinstance(budget, Budget) else Budget(budget),
            rules=Rules(rules, self._core.encoder),
            retriever=None if docs is None else _searcher_of(docs),
            kinds=None if kinds is None else inputs.choices(kinds, "kind", KINDS),
        )

    def assemble(
        self,
        messages: Iterable[Any],
        *,
        user_id: str,
        thread_id: str | None = None,
        now: Time | None = None,
        timezone: str | None = None,
    ) -> Context:
        """The prompt for a conversation. It stores a trace, and none of the messages."""
        user = inputs.name(user_id, "user_id")
        thread = None if thread_id is None else inputs.thread_name(thread_id)
        scope, listed = self._destination.scope, as_list(messages)
        owner = Owner(core=self._core, user_id=user, thread_id=thread, scope=scope)
        run = Run.alone(owner, now, timezone)
        config: RunnableConfig = {"configurable": {"user_id": user, "thread_id": thread}}
        config["configurable"] |= {"tenant_id": self._core.tenant, "memory_scope": scope}
        system = self._system_for({"messages": listed}, config)
        request = Request(listed, thread, run.now, system, self._schemas)
        where = filters.for_run(self._where, config)
        request = replace(request, where=where, merge_roles=self._merge_roles)
        return run.prompt_without_a_turn(self._assembler, request).context

    aassemble = in_thread(assemble)

    def __call__(self, state: Any, config: RunnableConfig) -> dict[str, Any]:
        key, system = _prompt_key(config), self._system_for(state, config)
        merge = self._merge_roles or key != "prompt"
        context = self._for_run(
            Run.of(self._core, config, self._destination),
            messages_of(state),
            config,
            system,
            self._schemas,
            Caching.of(None, self._schemas, {}),
            merge_roles=merge,
        ).context
        return {key: _unstreamed(context.messages, config), "trace_id": context.trace_id}

    def with_model(self, llm: "LanguageModelLike") -> Runnable[Any, dict[str, Any]]:
        """A node that assembles, calls the model with `tools` bound, and appends its reply."""
        bound: Any = llm.bind_tools(self._tools) if self._tools else llm  # type: ignore[attr-defined]
        already_bound = getattr(llm, "kwargs", {}).get("tools", ())
        tools = self._schemas or schemas(already_bound)

        caching, bound = Caching.of(llm, tools, {}), _unmarked_fallbacks(bound)

        def prepare(state: Any, config: RunnableConfig) -> Assembled:
            system = self._system_for(state, config)
            run = Run.of(self._core, config, self._destination)
            return self._for_run(run, messages_of(state), config, system, tools, caching)

        def call(state: Any, config: RunnableConfig) -> dict[str, Any]:
            prompt = prepare(state, config)
            return {"messages": [answered(prompt, bound.invoke(prompt.context.messages, config))]}

        async def acall(state: Any, config: RunnableConfig) -> dict[str, Any]:
            prompt = await off_loop(prepare, state, config)
            reply = await bound.ainvoke(prompt.context.messages, config)
            return {"messages": [answered(prompt, reply)]}

        return RunnableLambda(call, acall, name="agent")

    def check_call(self, request: "ToolCallRequest", execute: Callable[[Any], Any]) -> Any:
        """Run a tool call, or hold it once if the model made it without seeing a correction.

        A held call's result tells the model what the user said, and the model may call again.

        Example:
            `ToolNode(tools, wrap_tool_call=context.check_call)`. For async tools, also pass
            `awrap_tool_call=context.acheck_call`.
        """
        return self._hold(request, self._destination) or execute(request)

    async def acheck_call(
        self, request: "ToolCallRequest", execute: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        """`check_call`, for `awrap_tool_call`."""
        return await off_loop(self._hold, request, self._destination) or await execute(request)

    def _hold(self, request: "ToolCallRequest", where: Destination) -> ToolMessage | None:
        """A tool that ends the run is never held, because the model could not call again."""
        if getattr(request.tool, "return_direct", False):
            return None
        config = ensure_config(request.runtime.config)
        run = Run.of(self._core, config, where)
        asked = Request(messages_of(request.state), run.owner.thread_id, run.now)
        asked = replace(asked, where=filters.for_run(self._where, config))
        return run.check(self._assembler, request.tool_call, asked)

    def _system_for(self, state: Any, config: RunnableConfig) -> SystemMessage:
        system: object = self._system
        if callable(system):
            system = call_func_with_variable_args(system, state, config)
        if not isinstance(system, str | SystemMessage):
            raise InputError(
                f"system must give a string or a SystemMessage, not {type(system).__name__}."
            )
        return SystemMessage(system) if isinstance(system, str) else system

    def _for_run(
        self,
        run: Run,
        messages: list[Any],
        config: RunnableConfig | None,
        system: SystemMessage | None,
        tools: Sequence[Mapping[str, Any]],
        caching: Caching,
        *,
        merge_roles: bool = True,
        to_store: list[Any] | None = None,
    ) -> Assembled:
        """`to_store` is the state's conversation, if its new messages are to be stored first."""
        config = ensure_config(config)
        where = filters.for_run(self._where, config)
        request = Request(
            messages, run.owner.thread_id, run.now, system, tools, caching, merge_roles, where
        )
        assembled = run.prompt(self._assembler, request, to_store)
        if getattr(config.get("callbacks"), "parent_run_id", None):
            data = {
                name: to_json(getattr(assembled.context, name))
                for name in ("trace_id", "tokens", "items")
            }
            dispatch_custom_event(EVENT, data, config=config)
        return assembled


class WriterNode:
    """Stores the messages that this run brought. With `space`, they go to that shared space."""

    def __init__(
        self, memory: Memory, *, space: Space | str | None = None, scope: str | None = None
    ) -> None:
        self._core = core_of(memory)
        self._destination = destination(space, scope)

    def __call__(self, state: Any, config: RunnableConfig) -> dict[str, Any]:
        run = Run.of(self._core, config, self._destination)
        run.finish(messages_of(state), field(state, "trace_id"))
        return {}


def _searcher_of(docs: Any) -> Callable[[str, Address, Request], list["Document"]]:
    """A collection is searched with the node's own filter. A retriever has its own."""
    from langmem_ext.documents.collection import Documents

    retriever = docs.as_retriever() if hasattr(docs, "as_retriever") else docs
    if not hasattr(retriever, "invoke"):
        raise InputError(f"docs must be a Documents or a retriever, not {type(docs).__name__}.")

    def search(text: str, user: Address, request: Request) -> list["Document"]:
        config = ensure_config()
        config["configurable"] = {
            "user_id": user.name,
            **config["configurable"],
            "tenant_id": user.core.tenant,
        }
        options = {"where": request.where} if isinstance(docs, Documents) else {}
        return list(retriever.invoke(text, config, **options))

    return search


def schemas(tools: Iterable[Any]) -> list[Mapping[str, Any]]:
    """A dict is taken as it is, since it may be a provider's own kind of tool."""
    found = []
    for tool in tools:
        extras = getattr(tool, "extras", None) or {}
        found.append(tool if isinstance(tool, Mapping) else convert_to_openai_tool(tool) | extras)
    return found


def answered(prompt: Assembled, reply: Any) -> Any:
    """The reply, with the id of its prompt's trace."""
    prompt.replied(reply)
    if isinstance(reply, BaseMessage):
        reply.response_metadata[TRACE_KEY] = prompt.context.trace_id
    return reply


def _unmarked_fallbacks(model: Any) -> Any:
    """Anthropic's cache marks must not reach a fallback from another provider."""
    if isinstance(model, RunnableWithFallbacks):
        unmarked = RunnableLambda(partial(cache_marks.limited, allowed=0), name="unmarked")
        others = [f if cache_marks.is_anthropic(f) else unmarked | f for f in model.fallbacks]
        return model.model_copy(
            update={"fallbacks": others, "runnable": _unmarked_fallbacks(model.runnable)}
        )
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": _unmarked_fallbacks(model.bound)})
    return model


def _unstreamed(messages: Sequence[BaseMessage], config: RunnableConfig) -> list[BaseMessage]:
    """LangGraph streams to the end user any message a node returns, unless it has seen its id."""
    named = [m if m.id else m.model_copy(update={"id": str(uuid4())}) for m in messages]
    for handler in getattr(config.get("callbacks"), "handlers", ()):
        if type(handler).__module__.startswith("langgraph.") and hasattr(handler, "seen"):
            handler.seen.update(message.id for message in named)
    return named


def _prompt_key(config: RunnableConfig) -> str:
    """LangGraph would drop the prompt without a word, if the state had no such key."""
    read = config.get("configurable", {}).get("__pregel_read")
    if read is None:
        return "prompt"
    for key in ("llm_input_messages", "prompt"):  # The first is a `pre_model_hook`'s.
        with suppress(KeyError):
            read(key)
            return key
    raise InputError(
        "The graph's state has no `prompt` key. Derive it from MemoryState, or use "
        "ContextNode.with_model(llm)."
    )
