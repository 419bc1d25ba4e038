"""Running a thread again from an earlier checkpoint. Only the chat model is fake."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver

from langmem_ext import MemoryCheckpointer, MemoryMiddleware
from langmem_ext.run import lines
from tests.helpers import ANA, FakeModel, chat_graph, extractor, run, texts


@pytest.fixture(params=["nodes", "middleware on a stock saver"])
def build(request):
    def one(memory, model):
        if request.param == "nodes":
            return chat_graph(memory, model)
        middleware = [MemoryMiddleware(memory, budget=2000)]
        return create_agent(model, middleware=middleware, checkpointer=InMemorySaver())

    return one


def at(snapshot):
    return run(checkpoint_id=snapshot.config["configurable"]["checkpoint_id"])


def said(memory):
    return texts(reversed(memory.user(ANA).records(kinds=["episode"])))


def pins(memory):
    return texts(record for record in memory.user(ANA).records() if record.pinned)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_an_edited_message_is_withdrawn_and_comes_back_with_its_branch(memory, build, durability):
    model = FakeModel(replies=["Hello", "No peaches", "No peanuts", "Back", "Forth"])
    graph = build(memory, model)

    def send(text, config):
        graph.invoke({"messages": text}, config, durability=durability)
        return graph.get_state(run())

    start = send("Hi", run())
    peaches = send("I am allergic to peaches", run())
    peanuts = send("I am allergic to peanuts", at(start))

    assert "peaches" not in model.last
    assert pins(memory) == ["I am allergic to peanuts"]
    assert said(memory) == ["Hi", "Hello", "I am allergic to peanuts", "No peanuts"]

    send("Go on", at(peaches))
    assert "peanuts" not in model.last
    assert pins(memory) == ["I am allergic to peaches"]
    assert said(memory)[2:] == ["I am allergic to peaches", "No peaches", "Go on", "Back"]

    send("Onwards", at(peanuts))
    assert pins(memory) == ["I am allergic to peanuts"]
    assert said(memory)[2:] == ["I am allergic to peanuts", "No peanuts", "Onwards", "Forth"]


async def test_a_regenerated_reply_replaces_the_discarded_one(local, build):
    graph = build(local, FakeModel(replies=["Try Porto", "Try Ghent"]))
    await graph.ainvoke({"messages": "Where shall I go?"}, run())
    before = next(s for s in graph.get_state_history(run()) if s.next in [("agent",), ("model",)])

    await graph.ainvoke(None, at(before))

    assert said(local) == ["Where shall I go?", "Try Ghent"]


def test_a_first_message_that_is_edited_in_place_is_withdrawn(local):
    model = FakeModel(replies=["No peaches", "No peanuts"])
    graph = chat_graph(local, model)
    graph.invoke({"messages": HumanMessage("I am allergic to peaches", id="1")}, run())
    before = next(s for s in graph.get_state_history(run()) if s.next == ("agent",))
    edit = {"messages": HumanMessage("I am allergic to peanuts", id="1")}
    graph.update_state(before.config, edit, as_node="__start__")

    graph.invoke(None, run())

    assert "peaches" not in model.last
    assert said(local) == ["I am allergic to peanuts", "No peanuts"]
    assert pins(local) == ["I am allergic to peanuts"]


@pytest.mark.parametrize("keep_transcript", [True, False])
def test_what_a_left_branch_replaced_holds_again(open_memory, clock, keep_transcript):
    script = {"York": {"key": "city"}, "Leeds": {"key": "city", "verdict": "changes"}}
    memory = open_memory(extractor=extractor(script), keep_transcript=keep_transcript)
    graph, tips = chat_graph(memory, FakeModel()), []

    def send(text, config):
        clock.advance(hours=1)
        graph.invoke({"messages": text}, config)
        memory.flush()
        tips.append(graph.get_state(run()))
        return texts(memory.user(ANA).records())

    assert send("I live in York", run()) == ["York"]
    assert send("I moved to Leeds", run()) == ["Leeds"]
    assert send("Nice weather", at(tips[0])) == ["York"]
    assert send("As I said", at(tips[1])) == ["Leeds"]


def test_a_pin_that_a_left_branch_lifted_is_put_back(local):
    graph = chat_graph(local, FakeModel())
    graph.invoke({"messages": "I'm vegetarian."}, run())
    start = graph.get_state(run())
    graph.invoke({"messages": "I'm not vegetarian any more."}, run())
    assert pins(local) == []

    graph.invoke({"messages": "Find me a recipe."}, at(start))

    assert pins(local) == ["I'm vegetarian."]


def test_trimming_a_window_and_a_lost_checkpointer_abandon_nothing(local):
    graph = chat_graph(local, FakeModel())
    state = graph.invoke({"messages": "one"}, run())
    graph.update_state(
        run(), {"messages": [RemoveMessage(m.id) for m in state["messages"]]}, "remember"
    )
    graph.invoke({"messages": "two"}, run())
    graph.invoke({"messages": "three"}, at(graph.get_state(run())))
    MemoryCheckpointer(local).delete_thread("T-1")
    graph.invoke({"messages": "four"}, run())
    chat_graph(local, FakeModel(), checkpointer=False).invoke({"messages": "five"}, run())

    assert said(local)[::2] == ["one", "two", "three", "four", "five"]


def test_a_long_thread_is_not_read_again_unless_an_old_message_has_changed(memory, monkeypatch):
    graph, sizes, real = chat_graph(memory, FakeModel()), [], lines.read
    monkeypatch.setattr(lines, "read", lambda *a: sizes.append(len(a[0])) or real(*a))
    for number in range(8):
        graph.invoke({"messages": HumanMessage(f"Note {number}", id=str(number))}, run())
    assert max(sizes) == 3

    graph.invoke({"messages": [HumanMessage("Note zero", id="0"), HumanMessage("Bye")]}, run())

    said = [e.text for e in memory.user(ANA).records(kinds=["episode"]) if e.source == "user"]
    assert sorted(said) == ["Bye", *(f"Note {number}" for number in range(1, 8)), "Note zero"]
