import dataclasses
import enum
import operator
import re
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, TypedDict
from uuid import uuid4

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from langmem_ext import InputError, MemoryCheckpointer, WriteError
from langmem_ext.integrations.checkpoint.references import expand
from langmem_ext.storage import schema
from tests.helpers import examples, user


def extend(log, batches):
    return [*log, *(item for batch in batches for item in batch)]


class State(MessagesState):
    action: str
    seen: Annotated[list, operator.add]
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=4)]


def busy_graph(saver):
    """Each action uses another feature of LangGraph."""

    def reply(state):
        messages, action = state["messages"], state["action"]
        answer = AIMessage(
            f"reply {len(messages)}", id=f"r-{messages[-1].id}", additional_kwargs={"n": [1]}
        )
        if action == "ask":
            answer.content = interrupt("?")
        if action == "edit":
            messages[0].content += "!"
            messages[0].additional_kwargs.setdefault("edits", []).append(True)
        removal = [RemoveMessage(messages[0].id)] if action == "remove" else []
        return {"messages": [*removal, answer], "log": [action]}

    def route(state):
        routes = {"fan": [Send("work", {"n": n}) for n in range(3)], "nest": "inner"}
        return routes.get(state["action"], "__end__")

    inner = StateGraph(MessagesState).add_node(
        "ask", lambda s: {"messages": AIMessage(interrupt("inner?"), id=f"i{len(s['messages'])}")}
    )
    builder = (
        StateGraph(State).add_node(reply).add_node("inner", inner.add_edge(START, "ask").compile())
    )
    builder.add_node("work", lambda task: {"seen": [task["n"]], "log": [task["n"]]})
    return (
        builder.add_edge(START, "reply")
        .add_conditional_edges("reply", route)
        .compile(checkpointer=saver)
    )


def thread(name="T"):
    return {"configurable": {"thread_id": name}}


def say(graph, action, number, config=None):
    return graph.invoke(
        {"messages": HumanMessage(f"message {number}", id=f"m{number}"), "action": action},
        config or thread(),
        durability="sync",
    )


def states(graph, config):
    return [
        (s.values, s.next, s.metadata["step"], [i.value for i in s.interrupts])
        for s in graph.get_state_history(config)
    ]


def rows(memory, table):
    with memory._core.db.read() as conn:
        return conn.execute(table.select()).all()


async def test_all_81_conformance_tests_pass(memory):
    @checkpointer_test(name="MemoryCheckpointer")
    async def saver():
        yield MemoryCheckpointer(memory)

    results = (await validate(saver)).results.values()

    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


ACTIONS = ["say", "edit", "remove", "fan", "nest", "ask", "resume", "fork", "replay", "update"]


@pytest.mark.thorough
@settings(max_examples=examples(5, 10))
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 20)), min_size=3, max_size=9))
def test_any_sequence_of_runs_gives_the_states_that_in_memory_saver_gives(memory, script):
    config = thread(str(uuid4()))
    ours, stock = busy_graph(MemoryCheckpointer(memory)), busy_graph(InMemorySaver())

    for graph in (ours, stock):
        say(graph, "say", "first", config)
        for number, (action, back) in enumerate(script):
            history = [s for s in graph.get_state_history(config) if s.values.get("messages")]
            past = history[back % len(history)].config
            if action == "resume":
                graph.invoke(Command(resume=f"answer {number}"), config, durability="sync")
            elif action == "replay":
                graph.invoke(None, past, durability="sync")
            elif action == "update":
                graph.update_state(past, {"seen": ["manual"], "log": ["manual"]}, as_node="work")
            else:
                say(graph, action, number, past if action == "fork" else config)

    assert states(ours, config) == states(stock, config)
    assert states(busy_graph(MemoryCheckpointer(memory)), config) == states(stock, config)


@pytest.mark.parametrize("encrypted", [False, True])
def test_each_message_is_stored_once(memory, encrypted):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16) if encrypted else None
    for number in range(10):
        state = say(busy_graph(MemoryCheckpointer(memory, serde=serde)), "say", number)

    stored = [
        str(expand(row.data))
        for table in (schema.blobs, schema.checkpoints, schema.writes)
        for row in rows(memory, table)
    ]
    assert len(state["messages"]) == 20
    assert sum("message 3" in data for data in stored) == (0 if encrypted else 1)
    assert len(rows(memory, schema.blobs)) in (20, 21)  # Encrypted, a snapshot of `log` is large.


@pytest.mark.parametrize(
    "form", [str, lambda t: ("user", t), lambda t: [("user", t)], lambda t: [user(t), user("")]]
)
def test_a_long_input_is_stored_once_in_any_form_and_outlasts_pruning(open_memory, form):
    def graph(saver):
        builder = StateGraph(MessagesState).add_node("reply", lambda s: {"messages": "ok"})
        return builder.add_edge(START, "reply").compile(checkpointer=saver)

    def inputs(saver):
        found = saver.list(thread(), filter={"source": "input"})
        given = [each.checkpoint["channel_values"]["__start__"] for each in found]
        return re.sub(r"[0-9a-f-]{36}", "an id", repr(given))

    memory, stock, text = open_memory(), InMemorySaver(), "The contract says. " * 30
    for saver in (MemoryCheckpointer(memory), stock):
        graph(saver).invoke({"messages": form(text)}, thread(), durability="sync")

    assert sum(text in str(expand(row.data)) for row in rows(memory, schema.blobs)) == 1
    assert inputs(MemoryCheckpointer(memory)) == inputs(stock)
    MemoryCheckpointer(memory).prune(["T"])
    state = graph(MemoryCheckpointer(open_memory())).get_state(thread())
    assert state.values["messages"][0].content == text


def test_a_loaded_state_can_be_changed_without_changing_what_is_stored(memory):
    graph = busy_graph(MemoryCheckpointer(memory))
    say(graph, "say", 1)

    for _ in range(3):
        message = graph.get_state(thread()).values["messages"][1]
        assert message.additional_kwargs == {"n": [1]}
        message.additional_kwargs["n"].append(2)


@pytest.mark.parametrize("turns", [3, 4, 10])
def test_pruning_keeps_the_latest_state_whole_and_frees_the_rest(open_memory, turns):
    memory = open_memory()
    graph = busy_graph(MemoryCheckpointer(memory))
    for number in range(turns):
        say(graph, "remove" if number else "say", number)
    before, history = graph.get_state(thread()).values, len(states(graph, thread()))
    links = len(rows(memory, schema.links))

    MemoryCheckpointer(open_memory()).prune(["T"])

    assert busy_graph(MemoryCheckpointer(memory)).get_state(thread()).values == before
    assert len(before["log"]) == turns
    freed = (len(states(graph, thread())) < history, len(rows(memory, schema.links)) < links)
    assert freed == (turns >= 4,) * 2  # Until its first snapshot, `log` needs every checkpoint.
    after = say(graph, "say", 0)  # This saver last knew message 0 as stored, and it may be freed.
    assert busy_graph(MemoryCheckpointer(memory)).get_state(thread()).values == after


def test_runs_that_a_delta_channel_still_needs_are_not_deleted(memory):
    saver = MemoryCheckpointer(memory)
    for number in range(2):
        say(busy_graph(saver), "say", number, thread() | {"metadata": {"run_id": f"run-{number}"}})

    with pytest.raises(InputError, match="DeltaChannel"):
        saver.delete_for_runs(["run-0"])
    saver.delete_for_runs(["run-1"])

    assert busy_graph(saver).get_state(thread()).values["log"] == ["say"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("reused", [False, True])
def test_a_thread_deleted_during_a_run_stays_deleted_and_its_id_is_free(memory, durability, reused):
    entered, release = threading.Event(), threading.Event()

    def slow(state):
        if state["messages"][-1].content == "slow":
            entered.set()
            release.wait(30)
        return {"messages": AIMessage("reply to " + state["messages"][-1].content + "." * 99)}

    saver = MemoryCheckpointer(memory)
    builder = StateGraph(MessagesState).add_sequence(
        [slow, ("after", lambda state: {"messages": AIMessage("after")})]
    )
    graph = builder.add_edge(START, "slow").compile(checkpointer=saver)
    graph.invoke({"messages": "first"}, thread())
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(graph.invoke, {"messages": "slow"}, thread(), durability=durability)
        entered.wait(30)
        saver.delete_thread("T")
        if reused:
            graph.invoke({"messages": "new"}, thread())
        release.set()
        with pytest.raises(WriteError, match="was deleted"):
            running.result()

    assert not [row for row in rows(memory, schema.blobs) if "slow" in str(expand(row.data))]
    assert len(graph.invoke({"messages": "later"}, thread())["messages"]) == (6 if reused else 3)


def test_a_history_iterator_holds_no_lock(memory):
    graph = busy_graph(MemoryCheckpointer(memory))
    say(graph, "say", 1)
    history = graph.checkpointer.list(thread())
    next(history)

    say(graph, "say", 2)
    memory.user("someone").erase()

    assert len(list(history)) == 2


def test_a_transcript_channel_is_refused_clearly(local):
    class Transcribed(TypedDict):
        messages: Annotated[list, TranscriptChannel(list)]

    graph = StateGraph(Transcribed).add_node("n", lambda state: {}).add_edge(START, "n")

    with pytest.raises(InputError, match="TranscriptChannel"):
        graph.compile(checkpointer=MemoryCheckpointer(local)).invoke(
            {"messages": [HumanMessage("Hi")]}, thread()
        )


class Colour(enum.StrEnum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int


class Ticket(BaseModel):
    number: int


ZEROS = bytes(8)
LEAVES = st.one_of(
    *(st.none(), st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(), st.text(max_size=5)),
    *(
        st.binary(max_size=80),
        st.uuids(),
        st.decimals(),
        st.datetimes(),
        st.dates(),
        st.timedeltas(),
    ),
    st.sampled_from(
        [Colour.RED, Point(1), Ticket(number=1), Path("a"), deque([1]), re.compile("a")]
    ),
    st.sampled_from(["long " * 50, {"content": "long " * 50}, HumanMessage("long " * 50, id="l")]),
    st.sampled_from([{1}, frozenset({1}), ip_address("127.0.0.1"), HumanMessage("inner", id="i")]),
    # All of these hold the same bytes.
    st.sampled_from(
        [ZEROS, bytearray(ZEROS), np.zeros(1), np.zeros((2, 1), "i4"), np.zeros(8, "u1")]
    ),
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["a", "messages", 1]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@example([ZEROS, np.zeros(1), np.zeros((2, 1), "i4")])
@given(st.lists(VALUES, min_size=1, max_size=3))
def test_any_value_loads_as_it_does_from_the_stock_saver_every_time(local, values):
    def loads(saver):
        config, seen = {"configurable": {"thread_id": str(uuid4()), "checkpoint_ns": ""}}, []
        for version, value in enumerate(values, 1):
            messages = [ToolMessage("done", tool_call_id="c", id="m", artifact=value)]
            channels = {"messages": messages, "last": messages[0], "value": value}
            versions = dict.fromkeys(channels, version)
            saved = empty_checkpoint() | {"channel_values": channels, "channel_versions": versions}
            config = saver.put(config, saved, {}, versions)
            saver.put_writes(config, list(channels.items()), "task")
            for found in (saver.get_tuple(config) for _ in range(2)):
                seen.append(
                    repr([sorted(found.checkpoint["channel_values"].items()), found.pending_writes])
                )
        return seen

    assert loads(MemoryCheckpointer(local)) == loads(InMemorySaver())


def test_a_value_that_cannot_be_serialized_is_the_hosts_own_error(local):
    saved = empty_checkpoint() | {"channel_values": {"value": object()}}

    with pytest.raises(TypeError, match="serializable"):
        MemoryCheckpointer(local).put({"configurable": {"thread_id": "T"}}, saved, {}, {})


def test_agent_servers_name_for_deleting_everything_is_taken(local):
    saver = MemoryCheckpointer(local)
    say(busy_graph(saver), "say", 1)

    saver.prune(["T"], strategy="delete_all")

    assert saver.get_tuple(thread()) is None


def test_two_runs_at_once_on_one_thread_are_reported_and_a_fork_is_not(memory, caplog):
    def reply(state):
        if state["messages"][-1].text == "slow":
            ThreadPoolExecutor().submit(graph.invoke, {"messages": "quick"}, thread()).result()
        return {"messages": AIMessage("ok")}

    builder = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
    graph = builder.compile(checkpointer=MemoryCheckpointer(memory))
    for text in ("one", "two"):
        graph.invoke({"messages": text}, thread())
    graph.invoke({"messages": "fork"}, list(graph.get_state_history(thread()))[3].config)
    assert "Another run" not in caplog.text

    graph.invoke({"messages": "slow"}, thread(), durability="sync")

    assert "Another run has written" in caplog.text
