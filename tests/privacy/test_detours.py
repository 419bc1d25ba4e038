"""Ways by which words reach a run without passing through its input. The chat model is fake."""

from uuid import uuid4

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langmem_ext import MemoryCheckpointer
from tests.helpers import ANA, FakeModel, calls, run, texts
from tests.privacy.agents import Caller, agent, parrot, said

CONFINED = [{"memory_mode": "off"}, {"memory_scope": "hr"}]


def unscoped(memory):
    stored = memory.user(ANA).records(kinds=["episode"])
    return " ".join(texts(record for record in stored if record.scope is None))


@pytest.mark.parametrize("settings", [*CONFINED, {"tenant_id": "acme"}])
@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
async def test_a_sub_agent_with_a_thread_of_its_own_has_its_callers_settings(memory, settings, way):
    researcher = agent(memory, FakeModel(otherwise=parrot))

    @tool
    def research():
        """Ask the researcher."""
        own_thread = {"configurable": {"thread_id": "research"}}
        return researcher.invoke({"messages": "Look up ferritin."}, own_thread)["messages"][-1].text

    lead = agent(memory, FakeModel(replies=[calls("research")]), tools=[research])
    answer = getattr(lead, way)({"messages": "Am I ill?"}, run(**settings))
    answer = await answer if way == "ainvoke" else answer

    assert "ferritin" in answer["messages"][-2].text
    assert unscoped(memory) == ""
    if "tenant_id" in settings:
        stored = memory.tenant("acme").user(ANA).records(kinds=["episode"])
        assert [r.text for r in stored if r.source == "user"] == ["Am I ill?"]


@pytest.mark.parametrize("settings", CONFINED)
def test_a_turn_whose_context_no_saver_recorded_is_not_taken_over(memory, settings):
    builder = StateGraph(MessagesState, context_schema=Caller)
    builder.add_node("faq", lambda _: {"messages": [("assistant", "See the FAQ.")]})
    builder.add_node("agent", agent(memory, FakeModel(), saver=False))
    builder.add_conditional_edges(START, lambda s: "agent" if len(s["messages"]) > 1 else "faq")
    graph, thread = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "T"}}

    graph.invoke({"messages": "I have lupus."}, thread, context=Caller(**settings))
    graph.invoke({"messages": "Book a room."}, thread, context=Caller())

    assert "lupus" not in unscoped(memory)
    assert "Book a room." in unscoped(memory)


class Summarised(MessagesState):
    summary: str


@pytest.mark.parametrize("settings", CONFINED)
@pytest.mark.parametrize("kept_in", ["summary", "messages"])
def test_a_hosts_own_summary_does_not_launder_a_turn(memory, settings, kept_in):
    def summarise(state):
        if not (old := state["messages"][:-1]):
            return {}
        gone, text = [RemoveMessage(id=message.id) for message in old], parrot(old)
        if kept_in == "summary":
            return {"summary": text, "messages": gone}
        return {"messages": [*gone, SystemMessage(text)]}

    model = FakeModel(replies=["Noted.", "Mind your lupus."])
    builder = StateGraph(Summarised).add_sequence(
        [summarise, ("agent", agent(memory, model, saver=False))]
    )
    graph = builder.add_edge(START, "summarise").compile(MemoryCheckpointer(memory))
    graph.invoke({"messages": "I have lupus."}, run(**settings))
    graph.invoke({"messages": "Book a room."}, run())

    assert unscoped(memory) == "Book a room."


@pytest.mark.parametrize("settings", CONFINED)
def test_a_message_put_in_by_update_state_has_that_calls_settings(memory, settings):
    graph = agent(memory, FakeModel())
    graph.invoke({"messages": "Book a room."}, run())

    edit = {"messages": [HumanMessage("I have lupus.")]}
    graph.invoke(None, graph.update_state(run(**settings), edit, as_node=START))

    assert "lupus" not in unscoped(memory)
    assert ("I have lupus." in said(memory.user(ANA))) == ("memory_scope" in settings)


def test_a_history_resent_under_ever_new_thread_ids_is_stored_once(memory):
    graph, history = agent(memory, FakeModel(), saver=False), []
    for text, scope in (("I like tea.", None), ("yes", None), ("Any leave left?", "hr")):
        history.append(("user", text))
        graph.invoke({"messages": history}, run(uuid4().hex, memory_scope=scope))
        history.append(("assistant", "ok"))

    stored = [r for r in memory.user(ANA).records(kinds=["episode"]) if r.source == "user"]
    assert sorted((r.text, r.scope) for r in stored) == [
        ("Any leave left?", "hr"),
        ("I like tea.", None),
        ("yes", None),
    ]


@pytest.mark.parametrize(
    ("reply", "stored"),
    [
        ("QA starts on Monday morning. It should work next Friday.",) * 2,
        ("Noted. You work best early.", "Noted. [withheld]"),
        ("Noted. You earn 71000.", "Noted. [withheld]"),
    ],
)
def test_only_words_that_tell_something_are_withheld(memory, reply, stored):
    graph = agent(memory, FakeModel(replies=["ok", reply]))
    confided = "I work best in the morning. School starts next week. My salary is 71,000."
    graph.invoke({"messages": confided}, run(memory_scope="hr"))
    graph.invoke({"messages": "When is the release?"}, run())

    assert stored in unscoped(memory)
