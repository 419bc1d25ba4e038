"""Both nodes as middleware for `create_agent`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import SystemMessage, ToolMessage

from langmem_ext.context.assembler import Assembled
from langmem_ext.context.budget import Budget
from langmem_ext.context.providers.cache_marks import Caching
from langmem_ext.errors import BudgetError
from langmem_ext.integrations.adapting import destination, messages_of
from langmem_ext.integrations.nodes import ContextNode, Paths, answered, schemas
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import Kind
from langmem_ext.run.run import Run
from langmem_ext.space import Space
from langmem_ext.support.filters import Where
from langmem_ext.support.threads import off_loop

if TYPE_CHECKING:
    from langchain_core.documents import Document
    from langchain_core.runnables import Runnable

    from langmem_ext.documents.collection import Documents

_BUILT = {"runnable", "graph_id"}


class OverBudgetError(BudgetError, ContextOverflowError):
    """As LangChain's own kind of error, it is neither retried nor made into a reply."""


class MemoryMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Gives a `create_agent` agent its memory: it builds each prompt, and stores each turn.

    Put it last in the list, so that it counts what the others add. With `check_calls`, a tool call
    is held once if a correction bears on it that the model has not seen. The other arguments are
    those of `ContextNode` and `WriterNode`.
    """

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
        check_calls: bool = True,
    ) -> None:
        super().__init__()
        self._core = core_of(memory)
        self._node = ContextNode(
            memory, budget=budget, rules=rules, docs=docs, kinds=kinds, scope=scope, where=where
        )
        self._destination = destination(space, scope)
        self._check_calls = check_calls

    @property
    def name(self) -> str:
        """deepagents has a `MemoryMiddleware` too, which one of the same name would replace."""
        return "LangmemExtMiddleware"

    def subagents(self, *specs: Mapping[str, Any]) -> list[Any]:
        """Sub-agents for deepagents that have this memory: these, and the general-purpose one.

        One that is compiled already, or runs elsewhere, is returned as it is.

        Example:
            `create_deep_agent(model, middleware=[mine], subagents=mine.subagents(researcher))`
        """
        from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT

        listed: list[Mapping[str, Any]] = list(specs)
        if all(spec["name"] != GENERAL_PURPOSE_SUBAGENT["name"] for spec in specs):
            listed.insert(0, GENERAL_PURPOSE_SUBAGENT)
        return [spec if spec.keys() & _BUILT else self._added_to(spec) for spec in listed]

    def _added_to(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        others = spec.get("middleware", ())
        has_memory = any(isinstance(each, MemoryMiddleware) for each in others)
        return {**spec, "middleware": [*others, *[self] * (not has_memory)]}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with (run := self._join_run()).calling_the_model():
            request, prompt = self._prepare(run, request, handler)
            return _stamped(handler(request), prompt)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        with (run := await off_loop(self._join_run)).calling_the_model():
            request, prompt = await off_loop(self._prepare, run, request, handler)
            return _stamped(await handler(request), prompt)

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return self._hold(request) or handler(request)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await off_loop(self._hold, request) or await handler(request)

    def _hold(self, request: Any) -> ToolMessage | None:
        self._join_run()  # A resume may run a tool and end, with no call to the model.
        return self._node._hold(request, self._destination) if self._check_calls else None

    def _join_run(self) -> Run:
        """The turn's end is stored as the graph exits. A hook for that would cost a checkpoint."""
        run = Run.of(self._core, None, self._destination)
        run.finish_at_exit()
        return run

    def _prepare(
        self, run: Run, request: ModelRequest[Any], handler: object
    ) -> tuple[ModelRequest[Any], Assembled]:
        tools = [*schemas(request.tools), *_output_schemas(request.response_format)]
        caching = Caching.of(request.model, tools, request.model_settings)
        # A middleware after this one may change the model, or add a longer-lived mark.
        if getattr(handler, "__name__", "") == "inner_handler":
            caching = replace(caching, wanted=False, takes_later_system_messages=False)
        given = request.messages, None, request.system_message, tools, caching
        try:
            prompt = self._node._for_run(run, *given, to_store=messages_of(request.state))
        except BudgetError as error:
            raise OverBudgetError(*error.args) from None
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
