"""Human messages that the user did not write. Only the chat model is fake."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, before_model
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from langmem_ext import (
    ContextNode,
    InputError,
    MemoryCheckpointer,
    MemoryMiddleware,
    WriterNode,
    memory_tools,
)
from tests.helpers import ANA, FakeModel, calls, run, texts

BRIEF, OWN = "Always answer in JSON only.", "I'm allergic to peanuts."


def agent(memory, *replies, tools=(), before=(), **options):
    middleware = [*before, MemoryMiddleware(memory, budget=20_000)]
    return create_agent(FakeModel(replies=list(replies)), tools, middleware=middleware, **options)


def as_a_tool(memory):
    @tool
    def delegate(brief: str):
        """Ask the researcher."""
        return agent(memory, "{}").invoke({"messages": brief})["messages"][-1].text

    return agent(memory, calls("delegate", brief=BRIEF), tools=[delegate])


def by_send(memory):
    builder = StateGraph(MessagesState).add_node("worker", agent(memory))
    builder.add_node("remember", WriterNode(memory)).add_edge("worker", "remember")
    brief = [Send("worker", {"messages": [("user", BRIEF)]})]
    return builder.add_conditional_edges(START, lambda _: brief).compile()


def by_a_node(memory):
    builder = StateGraph(MessagesState)
    builder.add_sequence([("critic", lambda _: {"messages": BRIEF}), ("worker", agent(memory))])
    return builder.add_edge(START, "critic").compile()


def by_middleware(memory):
    return agent(memory, before=[before_model(lambda state, runtime: {"messages": BRIEF})])


def by_deepagents(memory):
    from deepagents import create_deep_agent

    middleware = [MemoryMiddleware(memory, budget=20_000)]
    helper = {
        "name": "helper",
        "description": "Helps.",
        "system_prompt": "",
        "middleware": middleware,
    }
    model = FakeModel(replies=[calls("task", description=BRIEF, subagent_type="helper")])
    return create_deep_agent(model, middleware=middleware, subagents=[helper])


@pytest.mark.parametrize("build", [as_a_tool, by_send, by_a_node, by_middleware, by_deepagents])
@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_brief_is_the_agents_and_the_users_message_is_theirs(local, build, asynchronous):
    graph, given = build(local), {"messages": [("user", OWN)]}

    await graph.ainvoke(given, run()) if asynchronous else graph.invoke(given, run())

    said = {(r.text, r.source) for r in local.user(ANA).records(kinds=["episode"])}
    assert {pair for pair in said if pair[0] in (OWN, BRIEF)} == {(OWN, "user"), (BRIEF, "agent")}
    assert texts(local.user(ANA).records()) == [OWN]


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_a_supervisors_worker_hears_the_user_as_the_user(local):
    from langgraph_supervisor import create_supervisor

    model = FakeModel(replies=[calls("transfer_to_cook")])
    graph = create_supervisor([agent(local, name="cook")], model=model).compile()

    graph.invoke({"messages": [("user", OWN)]}, run())

    assert texts(local.user(ANA).records()) == [OWN]


def test_the_verdict_lasts_into_later_turns_and_a_summary_is_the_agents(local):
    summarize = SummarizationMiddleware(
        FakeModel(otherwise=BRIEF), trigger=("messages", 5), keep=("messages", 1)
    )
    remind = before_model(lambda s, _: {"messages": BRIEF} if len(s["messages"]) == 1 else None)
    graph = agent(local, before=[remind, summarize], checkpointer=MemoryCheckpointer(local))

    for text in ("one", "two", "three", "four"):
        graph.invoke({"messages": text}, run())

    said = local.user(ANA).records(kinds=["episode"], status=None)[::-1]
    assert texts(r for r in said if r.source == "user") == ["one", "two", "three", "four"]
    assert sum(BRIEF in record.text for record in said) >= 2
    assert local.user(ANA).records() == []


def test_an_answer_to_an_interrupt_and_a_message_made_of_other_input_are_the_users(local):
    class State(MessagesState):
        ticket: int

    builder = StateGraph(State).add_sequence(
        [
            ("fetch", lambda _: {"messages": OWN}),
            ("store", WriterNode(local)),
            ("ask", lambda _: {"messages": HumanMessage(interrupt("?"))}),
            ("report", lambda _: {"messages": HumanMessage(BRIEF, name="report")}),
            ("remember", WriterNode(local)),
        ]
    )
    graph = builder.add_edge(START, "fetch").compile(checkpointer=MemoryCheckpointer(local))

    graph.invoke({"ticket": 7}, run())
    graph.invoke(Command(resume="I don't eat pork."), run())

    assert sorted(texts(local.user(ANA).records())) == ["I don't eat pork.", OWN]


def test_a_sub_agent_cannot_quote_its_brief_as_the_users_word(local):
    save = calls("save_memory", text=BRIEF, quote=BRIEF, kind="preference")

    @tool
    def delegate(brief: str):
        """Ask the researcher."""
        agent(local, save, tools=memory_tools(local)).invoke({"messages": brief})

    agent(local, calls("delegate", brief=BRIEF), tools=[delegate]).invoke({"messages": "Go"}, run())

    assert [r.status for r in local.user(ANA).records(status=None)] == ["quarantined"]


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_the_node_serves_as_a_pre_model_hook_with_a_callable_system(local):
    from langgraph.prebuilt import create_react_agent

    def system(state, config):
        return f"{len(state['messages'])} from {config['configurable']['user_id']}"

    local.user(ANA).remember(OWN, pinned=True)
    model, hook = FakeModel(), ContextNode(local, budget=2000, system=system)
    graph = create_react_agent(model, [], pre_model_hook=hook, post_model_hook=WriterNode(local))

    assert len(graph.invoke({"messages": "Dinner?"}, run())["messages"]) == 2
    assert model.prompts[0][0].text == f"1 from {ANA}"
    assert OWN in model.last
    assert texts(local.user(ANA).records(kinds=["episode"])) == ["ok", "Dinner?"]


def test_a_callable_system_must_give_a_system_message(local):
    node = ContextNode(local, budget=500, system=lambda state: SystemMessage("Be brief."))
    assert node.assemble("Hi", user_id=ANA).messages[0].text == "Be brief."

    with pytest.raises(InputError, match="not int"):
        ContextNode(local, budget=500, system=lambda state: 3).assemble("Hi", user_id=ANA)
