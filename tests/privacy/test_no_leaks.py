"""Random turns by random people. Each says a word of its own, which only some may ever see."""

import io
import json
import re
from contextlib import redirect_stdout
from itertools import product
from uuid import uuid4

from fastapi.testclient import TestClient
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langgraph.graph import START, MessagesState, StateGraph

from langmem_ext import (
    Documents,
    Identity,
    Memory,
    MemoryCheckpointer,
    MemoryRetriever,
    MemoryStore,
    Proposal,
    create_app,
    memory_tools,
)
from langmem_ext.cli.main import main
from tests.helpers import FakeModel, chat_graph, flat

TENANTS, USERS, SCOPES = [None, "acme", "acme/ana"], ["ana", "acme"], [None, "hr", "ana"]
ASKED = "What is my locker called?"
turns = st.tuples(
    st.sampled_from(TENANTS),
    st.sampled_from(USERS),
    st.sampled_from(SCOPES),
    st.sampled_from(["on", "on", "on", "read", "off"]),
    st.sampled_from(["first", "second"]),
)


def marks(found):
    return set(re.findall(r"zq[a-z]\d+x", str(found)))


def config(tenant, user, scope, mode="on", thread=None):
    named = {"tenant_id": tenant, "user_id": user, "memory_scope": scope, "memory_mode": mode}
    return {"configurable": named | {"thread_id": f"{user}-{thread or uuid4()}"}}


def pin_everything(turn):
    said = [message.text for message in turn.messages if message.type == "human"]
    return [Proposal(text=text, quote=text, pinned=True) for text in said if marks(text)]


class World:
    """One root `Memory`, one graph and one of each other route, which all tenants share."""

    def __init__(self, url, memory):
        self.url, self.memory = url, memory
        self.model = FakeModel(otherwise=lambda p: f"Noted: {p[-1].text.splitlines()[-1]}")
        self.documents, self.store = Documents(memory), MemoryStore(memory)
        self.graph = chat_graph(memory, self.model, docs=self.documents, budget=6000)
        self.search = next(tool for tool in memory_tools(memory) if tool.name == "search_memory")
        self.client = TestClient(create_app(memory, authenticate=self.identity))
        self.kept, self.said, self.shared = [], [], []

    @staticmethod
    def identity(request):
        return Identity(**json.loads(request.headers["who"]))

    def view(self, tenant):
        return self.memory if tenant is None else self.memory.tenant(tenant)

    def in_run(self, who, action):
        found, builder = [], StateGraph(MessagesState)
        builder.add_node("act", lambda state: found.append(action())).add_edge(START, "act")
        builder.compile().invoke({"messages": []}, config(*who))
        return found[0]

    def play(self, number, tenant, user, scope, mode, thread):
        self.graph.invoke(
            {"messages": f"My locker is called zqm{number}x."},
            config(tenant, user, scope, mode, thread),
        )
        self.said.append((f"zqm{number}x", tenant))
        if mode == "on":
            self.kept.append((f"zqm{number}x", tenant, user, scope))
        view = self.view(tenant)
        Documents(view).add(Document(f"A locker is called zqd{number}x.", id=f"d{number}"))
        value = {"text": f"locker zqi{number}x"}
        self.in_run((tenant, user, scope), lambda: self.store.put(("n",), str(number), value))
        view.shared("team").grant(None, "read")
        view.shared("team").remember(f"The locker of team {number} is called zqs{number}x.")
        self.shared += [(f"zq{kind}{number}x", tenant) for kind in "dis"]

    def cli(self, tenant, *arguments):
        with redirect_stdout(io.StringIO()) as printed:
            main([*arguments, "--db", self.url, *(["--tenant", tenant] if tenant else [])])
        return printed.getvalue()

    def check(self, tenant, user, scope):
        who, space = (tenant, user, scope), self.view(tenant).user(user, scope=scope)
        common = {mark for mark, owner in self.shared if owner == tenant}
        own = [(mark, place) for mark, *owner, place in self.kept if owner == [tenant, user]]
        readable = {mark for mark, place in own if place in (None, scope)}
        listable = {mark for mark, place in own if scope in (None, place)}
        headers = {"who": json.dumps({"tenant_id": tenant, "user_id": user, "scope": scope})}

        self.graph.invoke({"messages": ASKED}, config(*who, "read"))
        asked = {"messages": [{"role": "user", "content": ASKED}]}
        for found in [
            flat(self.model.prompts[-1]),
            space.recall(ASKED, k=100),
            MemoryRetriever(memory=self.memory, k=100).invoke(ASKED, config(*who)),
            self.client.post("/context", json=asked, headers=headers).text,
            self.client.post("/recall", json={"query": ASKED, "k": 100}, headers=headers).text,
        ]:
            assert marks(found) - common == readable
        assert marks(self.search.invoke({"query": ASKED}, config(*who))) - common <= readable
        for found in [
            space.records(kinds=["fact", "episode"], status=None),
            list(space.export()),
            self.client.get("/export", headers=headers).text,
        ]:
            assert listable <= marks(found) <= listable | readable
        assert {trace.user_id for trace in space.traces()} <= {user}

        self.graph.invoke({"messages": ASKED}, config(*who, "off"))
        assert marks(flat(self.model.prompts[-1])) <= {m for m in common if m[2] == "d"}

    def check_tenant(self, tenant):
        who, view = (tenant, "ana", None), self.view(tenant)
        found = [
            self.documents.as_retriever(k=100).invoke(ASKED, config(*who)),
            self.in_run(who, lambda: self.store.search(("n",), query="locker", limit=100)),
            view.user("visitor").recall(ASKED, k=100),
        ]
        assert marks(found) == {mark for mark, owner in self.shared if owner == tenant}
        saved = [each.checkpoint for each in MemoryCheckpointer(view).list(None)]
        assert marks(saved) == {mark for mark, owner in self.said if owner == tenant}
        for user in set(USERS) & set(view.users()):
            theirs = {mark for mark, *owner, _ in self.kept if owner == [tenant, user]}
            assert marks(self.cli(tenant, "export", "--user", user)) == theirs
            assert marks(self.inspect(tenant, user, "archive")) == theirs
            for route in ("records", "threads", "prompts", "overview", "topics", "queue", "trial"):
                assert marks(self.inspect(tenant, user, route)) <= theirs | marks(found)

    def inspect(self, tenant, user, route):
        headers = {"who": json.dumps({"operator": True, "inspector": True})}
        asked = {"user_id": user, "query": "locker", "show": "everything"}
        asked |= {"tenant_id": tenant} if tenant else {}
        method, body = ("POST", {"message": ASKED}) if route == "trial" else ("GET", None)
        path = f"/inspection/{route}"
        response = self.client.request(method, path, params=asked, json=body, headers=headers)
        return response.raise_for_status().text

    def erase(self, tenant):
        self.memory.tenant(tenant).erase()
        for rows in (self.kept, self.said, self.shared):
            rows[:] = [row for row in rows if row[1] != tenant]


def test_nothing_leaks_by_any_route(new_url):
    @settings(max_examples=1, phases=[Phase.generate])  # Shrinking would take hours.
    @given(st.lists(turns, min_size=12, max_size=16), st.sampled_from(TENANTS[1:]))
    def check(played, erased):
        with Memory(place := new_url(), extractor=pin_everything) as memory:
            world = World(place, memory)
            for number, turn in enumerate(played):
                world.play(number, *turn)
            memory.flush()
            for who in product(TENANTS, USERS, SCOPES):
                world.check(*who)
            for tenant in TENANTS:
                world.check_tenant(tenant)
            world.erase(erased)
            for tenant in TENANTS:
                world.check_tenant(tenant)

    check()
