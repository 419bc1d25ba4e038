"""Random runs on real graphs. Each message holds a word of its own, which only some may see.

Only the chat model is fake. It repeats every such word that its prompt holds.
"""

import re
from dataclasses import dataclass, field
from itertools import count, product
from typing import NamedTuple

import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from langmem_ext import (
    ContextNode,
    Memory,
    MemoryCheckpointer,
    MemoryMiddleware,
    WriterNode,
    memory_tools,
)
from tests.helpers import FakeModel, calls, dump, examples, flat

TENANTS, USERS, SCOPES = [None, "acme"], ["ana", "bo"], [None, "hr", "sales"]
BUDGET = 12_000


class Origin(NamedTuple):
    tenant: str | None
    user: str
    scope: str | None
    mode: str
    to_team: bool

    def allows(self, tenant, user, scope):
        """Whether its words may be in this space. The team's has no user."""
        if self.mode != "on" or tenant != self.tenant:
            return False
        return self.to_team or (user == self.user and self.scope in (None, scope))

    @property
    def home(self):
        return (self.tenant, None, None) if self.to_team else (self.tenant, self.user, self.scope)

    @property
    def settings(self):
        names = ("tenant_id", "user_id", "memory_scope", "memory_mode")
        return dict(zip(names, self[:4], strict=True))


@dataclass
class Thread:
    name: str
    tenant: str | None
    saver: str
    shape: str
    only_user: str | None = None
    history: list = field(default_factory=list, repr=False)
    """What a host with no checkpointer sends again."""
    waiting: tuple | None = None
    """The origin and the user's words of the run that was interrupted."""
    checkpoints: dict = field(default_factory=dict, repr=False)
    words: set = field(default_factory=set, repr=False)


def words_in(found):
    return set(re.findall(r"zq\d+x", str(found)))


class Runs(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.memory, self.numbers = Memory(url), count()
        self.savers = {
            "ours": MemoryCheckpointer(self.memory, group_threads=True),
            "stock": InMemorySaver(),
            "none": False,
        }
        self.threads, self.origins, self.owed, self.graphs = [], {}, set(), {}
        self.model = FakeModel(otherwise=self.reply)
        for tenant in TENANTS:
            self.view(tenant).shared("team").grant(None, "write")

    def view(self, tenant):
        return self.memory if tenant is None else self.memory.tenant(tenant)

    def word(self):
        self.origins[word := f"zq{next(self.numbers)}x"] = self.origin
        self.thread.words.add(word)
        return word

    def reply(self, prompt):
        seen, who = words_in(flat(prompt)), self.origin
        for word in seen - self.thread.words:
            assert who.mode != "off"
            assert self.origins[word].allows(who.tenant, who.user, who.scope), word
        self.thread.words |= seen
        text = " ".join(f"{word}." for word in [self.word(), *sorted(seen)])
        self.replied = text.partition(".")[0]
        if not self.steps:
            return text
        name, call_id = self.steps.pop(0), next(self.numbers)
        arguments = {"text": text} if name == "save_memory" else {}
        return calls(f"{name}:{call_id}", content=text, **arguments)

    def graph(self, thread, to_team):
        if (key := (thread.saver, thread.shape, to_team)) not in self.graphs:
            self.graphs[key] = self.build(*key)
        return self.graphs[key]

    def build(self, saver, shape, to_team):
        @tool
        def confirm():
            """Ask first."""
            interrupt("?")
            return self.word()

        @tool
        def fetch():
            """Give a result that is too long for the prompt."""
            return f"{self.word()}\n" + "line after line\n" * 4_000

        memory, space = self.memory, "team" if to_team else None
        tools = [confirm, fetch, *memory_tools(memory, space=space)]
        if shape == "middleware":
            middleware = [MemoryMiddleware(memory, budget=BUDGET, space=space)]
            return create_agent(
                self.model, tools, middleware=middleware, checkpointer=self.savers[saver]
            )
        builder = StateGraph(MessagesState)
        builder.add_node(
            "agent", ContextNode(memory, budget=BUDGET, tools=tools).with_model(self.model)
        )
        builder.add_node("tools", ToolNode(tools)).add_node("keep", WriterNode(memory, space=space))
        builder.add_conditional_edges(
            "agent", tools_condition, {"tools": "tools", "__end__": "keep"}
        )
        builder.add_edge(START, "agent").add_edge("tools", "agent")
        return builder.compile(checkpointer=self.savers[saver])

    def place(self, thread):
        return {"configurable": {"thread_id": thread.name, "tenant_id": thread.tenant}}

    def play(self, thread, origin, given, config, *, asked=(), steps=(), context=None):
        self.thread, self.origin, self.steps, self.replied = thread, origin, list(steps), None
        note(f"{thread.name}, {origin}, after {list(self.origins)[-1]}: {given}, {steps}")
        graph = self.graph(thread, origin.to_team)
        state = graph.invoke(given, config, context=context)
        thread.waiting = (origin, asked) if state.get("__interrupt__") else None
        if origin.mode == "on" and (thread.shape == "middleware" or not thread.waiting):
            self.owed.update(asked)
            if not thread.waiting and all(self.origins[w].mode == "on" for w in thread.words):
                self.owed.update(filter(None, [self.replied]))
        if thread.saver != "none":
            for past in graph.get_state_history(self.place(thread)):
                key = past.config["configurable"]["checkpoint_id"]
                thread.checkpoints.setdefault(key, (origin, past.next, past.metadata["source"]))
        return state["messages"]

    @initialize(
        kinds=st.lists(
            st.tuples(
                st.sampled_from(TENANTS),
                st.sampled_from(["ours", "stock", "none"]),
                st.sampled_from(["middleware", "nodes"]),
            ),
            min_size=2,
            max_size=3,
        )
    )
    def open_threads(self, kinds):
        self.threads = [Thread(f"T-{number}", *kind) for number, kind in enumerate(kinds)]

    @rule(
        data=st.data(),
        user=st.sampled_from(["ana", *USERS]),
        scope=st.sampled_from([None, *SCOPES]),
        mode=st.sampled_from(["on"] * 6 + ["read", "off"]),
        to_team=st.sampled_from([False, False, False, True]),
        steps=st.lists(st.sampled_from(["confirm", "confirm", "fetch", "save_memory"]), max_size=2),
        messages=st.sampled_from([1, 1, 2]),
        window=st.sampled_from([1_000, 1_000, 2, 0]),
        by_context=st.booleans(),
    )
    def turn(self, data, user, scope, mode, to_team, steps, messages, window, by_context):
        self.thread = thread = data.draw(st.sampled_from(self.threads))
        self.origin = origin = Origin(thread.tenant, thread.only_user or user, scope, mode, to_team)
        asked = [self.word() for _ in range(messages)]
        new = [("user", f"My locker is {word}.") for word in asked]
        config = self.place(thread)
        config["configurable"] |= {} if by_context else origin.settings
        options = {"asked": asked, "context": origin.settings if by_context else None}
        if thread.saver == "none":
            steps = [step for step in steps if step != "confirm"]
            sent = [*thread.history[max(len(thread.history) - window, 0) :], *new]
            last = self.play(thread, origin, {"messages": sent}, config, steps=steps, **options)[-1]
            thread.history += [*new, ("assistant", last.text)]
        else:
            self.play(thread, origin, {"messages": new}, config, steps=steps, **options)

    @precondition(lambda self: any(thread.waiting for thread in self.threads))
    @rule(data=st.data())
    def resume(self, data):
        thread = data.draw(st.sampled_from([thread for thread in self.threads if thread.waiting]))
        origin, asked = thread.waiting
        config = self.graph(thread, origin.to_team).get_state(self.place(thread)).config
        self.play(thread, origin, Command(resume="yes"), config, asked=asked)

    def replayable(self):
        return [
            (thread, key, origin)
            for thread in self.threads
            for key, (origin, waiting, source) in thread.checkpoints.items()
            if waiting and source == "loop"
        ]

    @precondition(replayable)
    @rule(data=st.data())
    def replay(self, data):
        choices = self.replayable()
        thread, key, origin = choices[data.draw(st.integers(0, len(choices) - 1))]
        config = self.place(thread)
        config["configurable"]["checkpoint_id"] = key
        self.play(thread, origin, None, self.graph(thread, origin.to_team).get_state(config).config)

    @precondition(lambda self: len(self.threads) < 5 and any(t.words for t in self.threads))
    @rule(data=st.data())
    def copy(self, data):
        old = data.draw(st.sampled_from([thread for thread in self.threads if thread.words]))
        new = Thread(
            f"T-{len(self.threads)}", old.tenant, old.saver, old.shape, words=set(old.words)
        )
        if old.saver == "ours":
            MemoryCheckpointer(self.view(old.tenant)).copy_thread(old.name, new.name)
            new.waiting, new.checkpoints = old.waiting, dict(old.checkpoints)
        elif old.saver == "stock":
            graph = self.graph(old, to_team=False)
            values = graph.get_state(self.place(old)).values
            graph.update_state(self.place(new), values, as_node="__start__")
        elif len(users := {self.origins[word].user for word in old.words}) == 1:
            # With no ids and a new thread, only their own user's log can know the messages.
            new.history, new.only_user = list(old.history), users.pop()
        self.threads.append(new)

    def teardown(self):
        try:
            self.check()
        finally:
            self.memory.close()

    def check(self):
        held = {}
        for tenant in TENANTS:
            held[tenant, None, None] = words_in(list(self.view(tenant).shared("team").export()))
            for user, scope in product(USERS, SCOPES):
                lines = [x for x in self.view(tenant).user(user).export() if "type" not in x]
                held[tenant, user, scope] = words_in([x for x in lines if x["scope"] == scope])
        for space, found in held.items():
            assert [(w, self.origins[w]) for w in found if not self.origins[w].allows(*space)] == []
        assert [word for word in self.owed if word not in held[self.origins[word].home]] == []
        assert [w for w in words_in(dump(self.memory)) if self.origins[w].mode != "on"] == []


@pytest.mark.thorough
def test_no_word_is_where_its_run_did_not_put_it_and_none_is_missing(new_url):
    run_state_machine_as_test(
        lambda: Runs(new_url()),
        # Shrinking would take hours.
        settings=settings(
            max_examples=examples(2, 3), stateful_step_count=18, phases=[Phase.generate]
        ),
    )
