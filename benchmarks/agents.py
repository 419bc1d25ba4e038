"""One `create_agent` with each memory. The chat model is a fake that answers at once.

No memory is given a model, so each stores the messages as they were said. All use our encoder.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import SystemMessage

from benchmarks import peers
from langmem_ext import Memory, MemoryCheckpointer, MemoryMiddleware


class Peer(AgentMiddleware):
    def __init__(self, search: Callable[[str], str], store: Callable[[str], object]) -> None:
        self._search, self._store = search, store

    def wrap_model_call(self, request, handler):
        found = self._search(request.messages[-1].text)
        return handler(request.override(system_message=SystemMessage(f"Memories:\n{found}")))

    def after_agent(self, state, runtime):
        for message in state["messages"][-2:]:
            self._store(message.text)


def ours(memory: Memory, replies: Sequence[str]):
    return create_agent(
        FakeListChatModel(responses=list(replies)),
        middleware=[MemoryMiddleware(memory, budget=4_000)],
        checkpointer=MemoryCheckpointer(memory),
    )


def every(folder: str, stack: ExitStack, replies: Sequence[str]) -> dict:
    import pysqlite3
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.store.sqlite import SqliteStore
    from langmem import create_manage_memory_tool, create_search_memory_tool

    def peer(name: str, search: Callable, store: Callable):
        return create_agent(
            FakeListChatModel(responses=list(replies)),
            middleware=[Peer(search, store)],
            checkpointer=stack.enter_context(SqliteSaver.from_conn_string(f"{folder}/{name}.db")),
        )

    memory = stack.enter_context(Memory(f"{folder}/ours.db"))
    index = {"dims": 384, "embed": memory.embeddings}
    # `SqliteStore` loads an extension, which not every Python's own sqlite3 can.
    conn = pysqlite3.connect(f"{folder}/store.db", check_same_thread=False, isolation_level=None)
    store = SqliteStore(stack.enter_context(closing(conn)), index=index)
    store.setup()
    find, save = (
        make(("memories", "ana"), store=store)
        for make in (create_search_memory_tool, create_manage_memory_tool)
    )
    mem0 = peers.open_mem0(folder, memory.embeddings)
    return {
        "langmem-ext": ours(memory, replies),
        "LangMem": peer(
            "langmem",
            lambda query: find.invoke({"query": query}),
            lambda text: save.invoke({"content": text}),
        ),
        "Mem0": peer(
            "mem0",
            lambda query: str(mem0.search(query, top_k=10, filters={"user_id": "ana"})),
            lambda text: mem0.add(text, user_id="ana", infer=False),
        ),
    }
