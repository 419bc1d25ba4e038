from dataclasses import dataclass
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document

from langmem_ext import (
    AccessError,
    ContextNode,
    Documents,
    InputError,
    MemoryCheckpointer,
    MemoryMiddleware,
    MemoryRetriever,
    MemoryStore,
    NotFoundError,
    memory_tools,
)
from tests.helpers import (
    ANA,
    FakeModel,
    assistant,
    calls,
    chat_graph,
    extractor,
    flat,
    run,
    texts,
    user,
)


def everything(space):
    return " ".join(line["text"] for line in space.export())


def test_the_root_lists_only_what_belongs_to_no_tenant(memory):
    memory.user("old").remember("Likes tea")
    memory.tenant("acme").user("new").remember("Likes coffee")

    assert (memory.users(), memory.tenant("acme").users()) == (["old"], ["new"])
    assert (memory.tenants(), memory.tenant("globex").tenants()) == (["acme"], [])


def test_a_tenants_view_cannot_be_turned_to_another(memory):
    acme = memory.tenant("acme")
    record = memory.tenant("globex").user(ANA).remember("Likes tea")
    context = ContextNode(memory.tenant("globex"), budget=500).assemble("Hello", user_id=ANA)

    with pytest.raises(AccessError):
        acme.tenant("globex")
    with pytest.raises(AccessError):
        chat_graph(acme, FakeModel()).invoke({"messages": "Hello"}, run(tenant_id="globex"))
    with pytest.raises(NotFoundError):
        acme.user(ANA).get(record.id)
    with pytest.raises(NotFoundError):
        acme.trace(context.trace_id)


def test_a_servers_user_outranks_the_tenant_and_scope_that_a_client_names(memory):
    vouched = {"identity": ANA, "tenant_id": "acme", "memory_scope": "hr"}
    config = run(tenant_id="globex", memory_scope="sales", langgraph_auth_user=vouched)

    chat_graph(memory, FakeModel()).invoke({"messages": "I work in Cork."}, config)

    assert memory.tenants() == ["acme"]
    assert {r.scope for r in memory.tenant("acme").user(ANA).records(kinds=["episode"])} == {"hr"}


def test_a_runs_context_can_name_the_tenant(memory):
    @dataclass
    class Caller:
        user_id: str
        tenant_id: str

    agent = create_agent(
        FakeModel(),
        middleware=[MemoryMiddleware(memory, budget=2000)],
        checkpointer=MemoryCheckpointer(memory),
        context_schema=Caller,
    )
    config = {"configurable": {"thread_id": "T-1"}}
    agent.invoke({"messages": "I work in Cork."}, config, context=Caller(ANA, "acme"))
    state = agent.invoke({"messages": "Hello"}, config, context=Caller(ANA, "globex"))

    assert texts(state["messages"]) == ["Hello", "ok"]
    assert "Cork" in everything(memory.tenant("acme").user(ANA))


def test_erasing_a_tenant_leaves_none_of_its_bytes(local, tmp_path):
    for name, word in [("zebracorp", "quokka"), ("globex", "wombat")]:
        view = local.tenant(name)
        chat_graph(view, FakeModel()).invoke({"messages": f"I keep a {word}."}, run(f"{word}-1"))
        view.user(ANA, scope=word).remember(f"Feeds the {word}")
        view.shared(f"{word}s").remember(f"The {word} sleeps at noon")
        Documents(view, word).add(Document(f"How to wash a {word}.", id=word))
        MemoryStore(view).put((word,), word, {"text": word})

    counts = local.tenant("zebracorp").erase().counts

    data = b"".join(
        Path(path).read_bytes() for path in tmp_path.glob("local.db*") if path.is_file()
    )
    assert (b"quokka" in data, b"zebracorp" in data, b"wombat" in data) == (False, False, True)
    assert (counts["users"], counts["shared_spaces"], counts["store_items"]) == (1, 1, 1)
    assert local.tenants() == ["globex"]
    assert not any(local.tenant("zebracorp").erase().counts.values())


def test_what_one_agent_was_told_is_not_shown_to_another(memory):
    memory.user(ANA).remember("Answer in Irish", pinned=True)
    model = FakeModel()
    agents = {
        scope: create_agent(model, middleware=[MemoryMiddleware(memory, budget=2000, scope=scope)])
        for scope in ("hr", "sales")
    }
    agents["hr"].invoke({"messages": "My salary is 71,000."}, run())

    agents["sales"].invoke({"messages": "What is my salary?"}, run("T-2", memory_scope="hr"))
    assert ("71,000" in model.last, "Irish" in model.last) == (False, True)
    agents["hr"].invoke({"messages": "What is my salary?"}, run("T-3"))
    assert "71,000" in model.last


def test_a_scope_is_erased_alone_or_with_its_user(memory):
    for scope in (None, "hr", "sales"):
        memory.user(ANA, scope=scope).remember(f"A note for {scope}")

    memory.user(ANA, scope="hr").erase()
    assert {record.scope for record in memory.user(ANA).records()} == {None, "sales"}
    memory.user(ANA).erase()
    assert (memory.user(ANA, scope="sales").records(), memory.users()) == ([], [])


@pytest.mark.parametrize("mode", ["read", "off"])
def test_a_private_turn_is_not_stored_by_the_next_one(memory, ana, mode):
    ana.remember("My doctor is Dr Okafor")
    model = FakeModel(replies=["Sorry about the migraines.", "It is at nine."])
    graph = chat_graph(memory, model)

    graph.invoke({"messages": "Who is my doctor? I get migraines."}, run(memory_mode=mode))
    assert ("Okafor" in model.last) == (mode == "read")
    graph.invoke({"messages": "When is the standup?"}, run())

    assert "standup" in everything(ana)
    assert "migraines" not in everything(ana)


def test_a_private_turn_is_known_in_a_history_that_the_host_resends_without_ids(memory, ana):
    agent = create_agent(FakeModel(), middleware=[MemoryMiddleware(memory, budget=2000)])
    history = [user("I get migraines.")]
    agent.invoke({"messages": history}, run(memory_mode="off"))

    history += [assistant("Sorry about the migraines."), user("When is the standup?")]
    agent.invoke({"messages": history}, run())

    assert "standup" in everything(ana)
    assert "migraines" not in everything(ana)


def test_the_tools_keep_nothing_in_a_private_turn(memory, ana):
    model = FakeModel(replies=[calls("save_memory", text="Gets migraines", quote="migraines")])
    graph = chat_graph(memory, model, tools=memory_tools(memory))

    graph.invoke({"messages": "Remember my migraines."}, run(memory_mode="read"))

    assert "switched off" in model.last
    assert everything(ana) == ""


def test_an_unknown_mode_is_refused(local):
    with pytest.raises(InputError, match="memory_mode"):
        chat_graph(local, FakeModel()).invoke({"messages": "Hello"}, run(memory_mode="private"))


def test_a_filter_is_worked_out_for_each_run(local):
    documents, model = Documents(local), FakeModel()
    for team in ("red", "blue"):
        documents.add(Document(f"Refunds go to the {team} desk.", id=team), metadata={"team": team})
        local.user(ANA).remember(f"Sent a refund in a {team} box", metadata={"team": team})

    def of_team(config):
        return {"team": config["configurable"]["team"]}

    graph = chat_graph(local, model, docs=documents, where=of_team)
    graph.invoke({"messages": "Where did my refund go?"}, run(team="blue"))
    retriever = MemoryRetriever(memory=local, where=of_team)

    assert [w in model.last for w in ("blue desk", "blue box", "red desk", "red box")] == [
        1,
        1,
        0,
        0,
    ]
    assert len(retriever.invoke("refund", run(team="red"))) == 1
    assert retriever.invoke("refund", run(team="red"), where={"team": "blue"}) == []


@pytest.mark.parametrize(
    "question",
    ["What do you remember about me?", "what have you got on me so far", "Tell me about myself."],
)
def test_a_user_who_asks_gets_an_overview(local, question):
    said = {
        "Elm Road": "I live at 14 Elm Road, Leeds.",
        "nurse": "I work as a nurse on night shifts.",
        "Mabel": "My cat Mabel is twelve years old.",
        "jazz": "I love jazz, and I can't stand opera.",
    }
    chatter = [f"What is {n} times {n + 3}?" for n in range(20)]
    for number, text in enumerate([*said.values(), *chatter]):
        local.user(ANA).observe([user(text), assistant("I see.")], thread_id=f"T-{number}")
    local.flush()

    prompt = flat(ContextNode(local, budget=800).assemble(question, user_id=ANA).messages)

    assert [word for word in said if word not in prompt] == []


def test_listings_narrow_by_thread_time_and_metadata(ana):
    ana.observe([user("In March")], thread_id="a", at="2026-03-01", metadata={"app": "web"})
    ana.observe([user("In May")], thread_id="b", at="2026-05-01")

    def listed(**options):
        return texts(ana.records(kinds=["episode"], **options))

    assert ana.threads() == ["b", "a"]
    assert listed(thread_id="b") == listed(since="2026-04-01") == ["In May"]
    assert listed(where={"app": "web"}, limit=1) == listed(until="2026-04-01") == ["In March"]


def test_forgetting_a_thread_takes_what_was_learned_and_keeps_the_rest(open_memory):
    memory = open_memory(extractor=extractor({"I get migraines": {}, "I live in Cork": {}}))
    ana, graph = memory.user(ANA), chat_graph(memory, FakeModel())
    graph.invoke({"messages": "I get migraines."}, run("health"))
    graph.invoke({"messages": "I live in Cork."}, run("home"))
    memory.flush()

    planned = ana.forget_thread("health", dry_run=True)
    assert "migraines" in everything(ana)
    assert ana.forget_thread("health") == planned
    graph.invoke({"messages": "Hello again."}, run("health"))
    memory.flush()

    assert "migraines" not in everything(ana)
    assert texts(ana.records()) == ["I live in Cork"]
    with pytest.raises(NotFoundError):
        ana.forget_thread("never")
