from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from langmem_ext import (
    AccessError,
    BudgetError,
    ContextNode,
    InputError,
    MemoryCheckpointer,
    MemoryMiddleware,
    MemoryState,
    WriterNode,
)
from langmem_ext.storage import spaces
from langmem_ext.storage.keys import Key
from langmem_ext.support import inputs
from tests.helpers import ANA, FakeModel, calls, chat_graph, run, texts


@dataclass
class Who:
    user_id: str


class Ticket(MemoryState):
    priority: int


@tool
def refund():
    """Refund the order, once someone approves."""
    return f"Refund {interrupt('Approve?')}"


def with_model(memory, model):
    return chat_graph(memory, model, tools=[refund], state=Ticket, system="Be brief.")


def with_own_model_node(memory, model):
    builder = StateGraph(Ticket)
    builder.add_node(
        "context", ContextNode(memory, budget=2000, system="Be brief.", tools=[refund])
    )
    builder.add_node("agent", lambda state: {"messages": model.invoke(state["prompt"])})
    builder.add_node("tools", ToolNode([refund]))
    builder.add_node("remember", WriterNode(memory))
    for edge in ((START, "context"), ("context", "agent"), ("tools", "context")):
        builder.add_edge(*edge)
    builder.add_conditional_edges(
        "agent", tools_condition, {"tools": "tools", "__end__": "remember"}
    )
    return builder.compile(checkpointer=MemoryCheckpointer(memory))


def with_middleware(memory, model):
    middleware = [MemoryMiddleware(memory, budget=2000)]
    return create_agent(
        model,
        [refund],
        system_prompt="Be brief.",
        middleware=middleware,
        checkpointer=MemoryCheckpointer(memory),
    )


@pytest.fixture(params=[with_model, with_own_model_node, with_middleware])
def build(request):
    return request.param


async def drive(graph, mode, given, config):
    if mode == "invoke":
        graph.invoke(given, config)
    elif mode == "ainvoke":
        await graph.ainvoke(given, config)
    elif mode == "stream":
        list(graph.stream(given, config))
    else:
        [event async for event in graph.astream(given, config)]


@pytest.mark.parametrize("mode", ["invoke", "ainvoke", "stream", "astream"])
async def test_an_agent_remembers_across_a_restart_an_interrupt_and_threads(
    open_memory, build, mode
):
    first = open_memory()
    await drive(
        build(first, FakeModel(replies=[calls("refund")])),
        mode,
        {"messages": "My Kestrel modem arrived broken"},
        run(),
    )
    first.close()

    memory, model = open_memory(), FakeModel(replies=["Refunded."])
    graph = build(memory, model)
    await drive(graph, mode, Command(resume="approved"), {"configurable": {"thread_id": "T-1"}})
    await drive(graph, mode, {"messages": "Which modem did I have?"}, run("T-2"))

    assert model.prompts[-1][0].content == "Be brief."
    assert "user: My Kestrel modem arrived broken" in model.last
    assert [m.content for m in graph.get_state(run("T-2")).values["messages"]] == [
        "Which modem did I have?",
        "ok",
    ]
    assert texts(memory.user(ANA).records(kinds=["episode"]))[::-1] == [
        *("My Kestrel modem arrived broken", "refund({})", "Refund approved", "Refunded."),
        *("Which modem did I have?", "ok"),
    ]


def test_the_hosts_own_keys_are_left_alone_and_no_prompt_is_stored(local):
    state = with_model(local, FakeModel()).invoke({"messages": "Hi", "priority": 2}, run())

    assert (state.keys(), state["priority"]) == ({"messages", "priority"}, 2)
    assert (
        local.trace(state["messages"][-1].response_metadata["langmem_trace_id"]).thread_id == "T-1"
    )


def test_only_the_reply_is_streamed_to_the_user(open_memory, build):
    memory = open_memory(model=FakeModel(otherwise='{"memories": []}'))
    memory.user(ANA).remember("Allergic to bees", pinned=True)

    streamed = build(memory, FakeModel()).stream({"messages": "Hi"}, run(), stream_mode="messages")

    assert [message.content for message, _ in streamed] == ["ok"]


async def test_each_assembly_shows_in_callbacks(local, build):
    class Listener(BaseCallbackHandler):
        def on_custom_event(self, name, data, **kwargs):
            heard.append((name, local.trace(data["trace_id"]).tokens == data["tokens"]))

    heard = []
    for mode in ("invoke", "ainvoke"):
        await drive(
            build(local, FakeModel()), mode, {"messages": "Hi"}, run() | {"callbacks": [Listener()]}
        )

    assert heard == [("langmem_ext.context", True)] * 2


def test_a_run_with_no_user_is_an_error(local, build):
    with pytest.raises(InputError, match="names no user"):
        build(local, FakeModel()).invoke({"messages": "Hi"}, {"configurable": {"thread_id": "T"}})

    assert local.users() == []


def test_the_authenticated_user_comes_first_then_the_context_then_configurable(local, build):
    graph = build(local, FakeModel())

    graph.invoke({"messages": "Hi"}, run("A", "claimed"), context=Who("from-context"))
    graph.invoke(
        {"messages": "Hi"},
        run("B", "claimed", langgraph_auth_user=SimpleNamespace(identity="signed-in")),
        context=Who("x"),
    )

    assert local.users() == ["from-context", "signed-in"]


@pytest.mark.parametrize("by_context", [False, True])
def test_another_user_is_refused_before_any_of_the_thread_is_loaded(memory, by_context):
    graph = with_model(memory, FakeModel())
    graph.invoke({"messages": "My secret"}, run())
    config, context = (run(), Who("eve")) if by_context else (run(user_id="eve"), None)

    with pytest.raises(AccessError, match="another user"):
        next(graph.stream({"messages": "Hi"}, config, context=context, stream_mode="values"))
    with pytest.raises(AccessError):
        list(graph.get_state_history(run(user_id="eve")))


def test_a_group_thread_takes_several_users(local):
    graph = chat_graph(
        local, FakeModel(), checkpointer=MemoryCheckpointer(local, group_threads=True)
    )
    graph.invoke({"messages": "Hi from Ana"}, run())

    assert len(graph.invoke({"messages": "Hi from Eve"}, run(user_id="eve"))["messages"]) == 4
    with pytest.raises(InputError, match="names no user"):
        graph.invoke({"messages": "Who am I?"}, {"configurable": {"thread_id": "T-1"}})


def test_a_state_with_no_prompt_key_is_an_error_and_not_a_silent_loss(local):
    graph = (
        StateGraph(MessagesState)
        .add_node("context", ContextNode(local, budget=500))
        .add_edge(START, "context")
    )

    with pytest.raises(InputError, match="MemoryState"):
        graph.compile().invoke({"messages": "Hi"}, run())


def test_a_stateless_host_with_no_thread_id_stores_each_message_once(local):
    graph = chat_graph(local, FakeModel(replies=["A", "B"]), checkpointer=False)
    config = {"configurable": {"user_id": ANA, "now": "2025-01-01"}}

    graph.invoke({"messages": [("user", "one")]}, config)
    graph.invoke({"messages": [("user", "one"), ("assistant", "A"), ("user", "two")]}, config)

    assert [(e.text, e.valid_from.year) for e in local.user(ANA).records(kinds=["episode"])] == [
        (t, 2025) for t in ("B", "two", "A", "one")
    ]


def test_the_middleware_keeps_the_message_when_the_model_fails(local):
    with pytest.raises(ConnectionError):
        with_middleware(local, FakeModel(replies=[ConnectionError()])).invoke(
            {"messages": "I moved to Hull"}, run()
        )

    assert texts(local.user(ANA).recall("Hull")) == ["I moved to Hull"]


def test_the_middleware_counts_what_others_add_and_the_response_schema(local):
    class Report(BaseModel):
        __doc__ = "word " * 600

    added = dynamic_prompt(lambda request: "rule " * 600)
    for options in ({"middleware": [added]}, {"middleware": [], "response_format": Report}):
        options["middleware"].append(MemoryMiddleware(local, budget=500))
        with pytest.raises(BudgetError):
            create_agent(FakeModel(), **options).invoke({"messages": "Hi"}, run())


def test_an_oversize_message_is_cut_for_memory_and_does_not_fail_the_turn(local, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_MESSAGE_CHARS", 1000)

    state = with_model(local, FakeModel(replies=["Start. " + "x " * 5000 + "End."])).invoke(
        {"messages": "Hi"}, run()
    )

    stored = local.user(ANA).records(kinds=["episode"])[0].text
    assert (stored[:6], stored[-4:], len(stored) <= 1000) == ("Start.", "End.", True)
    assert len(state["messages"][-1].content) > 10_000


def test_an_agent_may_speak_first(local, build):
    local.user(ANA).remember("Likes to be called Annie", pinned=True)
    model = FakeModel()

    build(local, model).invoke({"messages": []}, run())

    assert [message.type for message in model.prompts[0]] == ["system", "human"]
    assert "Annie" in model.last


def test_an_ordinary_turn_reads_once_and_writes_twice_and_adds_no_checkpoint(memory, monkeypatch):
    memory.user(ANA).remember("Allergic to bees", pinned=True)
    middleware, saver = [MemoryMiddleware(memory, budget=2000)], InMemorySaver()
    graph = create_agent(FakeModel(), middleware=middleware, checkpointer=saver)
    bare = create_agent(FakeModel(), checkpointer=saver)
    graph.invoke({"messages": "My modem arrived broken."}, run("with"))
    bare.invoke({"messages": "My modem arrived broken."}, run("without"))
    begun, db = [], memory._core.db
    read, write = db.read, db.write
    monkeypatch.setattr(db, "read", lambda: begun.append("read") or read())
    monkeypatch.setattr(db, "write", lambda: begun.append("write") or write())

    graph.invoke({"messages": "Which modem was that?"}, run("with"))

    bare.invoke({"messages": "Which modem was that?"}, run("without"))
    assert begun == ["read", "write", "write"]
    assert len(list(saver.list(run("with")))) == len(list(saver.list(run("without"))))


def test_no_other_tenants_shared_space_is_read(memory):
    for tenant in ("acme", "globex"):
        memory.tenant(tenant).shared("news").grant(None, "read")

    with memory._core.db.read() as conn:
        found = spaces.readable_by(conn, Key("acme", ANA))

    assert [space.key for space in found] == [Key("acme", "news")]
