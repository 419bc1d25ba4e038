"""Both nodes as middleware for `create_agent`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import SystemMessage
from langgraph.runtime import Runtime

from langmem_ext.context.assembler import Assembled
from langmem_ext.context.budget import Budget
from langmem_ext.context.providers.cache_marks import Caching
from langmem_ext.integrations.nodes import ContextNode, Paths, answered, schemas
from langmem_ext.integrations.runs import Run
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import Kind
from langmem_ext.space import Space
from langmem_ext.support.filters import Where
from langmem_ext.support.threads import off_loop
from langmem_ext.support.twins import overriding

if TYPE_CHECKING:
    from langchain_core.documents import Document
    from langchain_core.runnables import Runnable

    from langmem_ext.documents.collection import Documents


class MemoryMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Put it last in the list, so that it counts what the others add."""

    def __init__(
        self,
        memory: Memory,
        *,
        budget: int | Budget,
        rules: Paths = (),
        docs: "Documents | Runnable[str, list[Document]] | None" = None,
        kinds: Sequence[Kind] | None = None,
        space: Space | str | None = None,
        scope: str | None = None,
        where: Where = None,
    ) -> None:
        super().__init__()
        self._core = core_of(memory)
        self._node = ContextNode(
            memory, budget=budget, rules=rules, docs=docs, kinds=kinds, scope=scope, where=where
        )
        self._space, self._scope = space, scope

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        request, prompt = self._prepare(request, handler)
        return _stamped(handler(request), prompt)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        request, prompt = await off_loop(self._prepare, request, handler)
        return _stamped(await handler(request), prompt)

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        Run.of(self._core, None, scope=self._scope).observe(state, self._space)

    aafter_agent = overriding(after_agent)

    def _prepare(
        self, request: ModelRequest[Any], handler: object
    ) -> tuple[ModelRequest[Any], Assembled]:
        tools = [*schemas(request.tools), *_output_schemas(request.response_format)]
        caching = Caching.of(request.model, tools, request.model_settings)
        # A middleware after this one may change the model, or add a longer-lived mark.
        if getattr(handler, "__name__", "") == "inner_handler":
            caching = replace(caching, wanted=False)
        try:
            prompt = self._node._for_run(
                request.messages, None, request.system_message, tools, caching
            )
        finally:
            # `after_agent` is skipped on an error and put off by an interrupt.
            Run.of(self._core, None, scope=self._scope).observe(
                request.state, self._space, reply_follows=True
            )
        messages: list[Any] = list(prompt.context.messages)
        system = messages.pop(0) if messages and isinstance(messages[0], SystemMessage) else None
        return request.override(system_message=system, messages=messages), prompt


def _output_schemas(response_format: Any) -> list[Mapping[str, Any]]:
    """A structured response's schema is sent with the request too."""
    if response_format is None:
        return []
    strategy: Any = ToolStrategy(getattr(response_format, "schema", response_format))
    return [
        {"name": spec.name, "description": spec.description, "parameters": spec.json_schema}
        for spec in strategy.schema_specs
    ]


def _stamped(response: ModelResponse[Any], prompt: Assembled) -> ModelResponse[Any]:
    for message in response.result:
        if message.type == "ai":
            answered(prompt, message)
    return response
