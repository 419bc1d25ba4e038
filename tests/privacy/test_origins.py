"""A message belongs to the run that brought it. Only the chat model is fake."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from langchain.agents import create_agent
from langchain.agents.middleware import (
    SummarizationMiddleware,
)
from langchain_core.documents import Document
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langmem_ext import (
    AccessError,
    Documents,
    Identity,
    MemoryCheckpointer,
    MemoryMiddleware,
    MemoryStore,
    WriterNode,
    create_app,
    memory_tools,
)
from tests.helpers import (
    ANA,
    FakeModel,
    assistant,
    calls,
    dump,
    run,
    texts,
    user,
)
from tests.privacy.agents import Caller, agent, nodes, parrot, said


@pytest.fixture(params=[agent, nodes])
def build(request):
    return request.param


def test_a_team_agent_publishes_its_own_turn_and_nothing_else(memory):
    team = memory.shared("team")
    team.grant(ANA, "write")
    personal = agent(memory, FakeModel())
    personal.invoke({"messages": "I'm allergic to penicillin."}, run())
    personal.invoke({"messages": "My salary is 71,000."}, run(memory_scope="hr"))
    reply = "The release is on Friday. Mind the penicillin! With 71,000 you can pay for lunch."

    agent(memory, FakeModel(replies=[reply]), space="team").invoke(
        {"messages": "When is the release?"}, run()
    )

    assert said(team) == [
        "When is the release?",
        "The release is on Friday. [withheld] [withheld]",
    ]


def test_a_team_agent_does_not_publish_what_it_recalled_of_its_user(local):
    local.shared("team").grant(ANA, "write")
    local.user(ANA).remember("Takes sertraline", pinned=True)
    save = calls("save_memory", text="Ana takes sertraline")
    model = FakeModel(replies=[save, "Done. And remember your sertraline."])
    middleware = [MemoryMiddleware(local, budget=2000, space="team")]
    graph = create_agent(model, memory_tools(local, space="team"), middleware=middleware)

    graph.invoke({"messages": "Note the plan."}, run())

    assert "may not be saved here" in model.last
    assert [line["text"] for line in local.shared("team").export()] == [
        "Note the plan.",
        "Done. [withheld]",
    ]


@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("by_context", [False, True])
def test_a_resume_has_the_tenant_and_the_scope_of_its_turn(local, build, stock, by_context):
    model = FakeModel(replies=[calls("confirm"), "Raised."])
    graph = build(local, model, saver=InMemorySaver() if stock else None)
    who = {"tenant_id": "acme", "memory_scope": "hr"}
    config = {"configurable": {"thread_id": "T-1"}} if by_context else run(**who)
    graph.invoke(
        {"messages": "Raise my pay."}, config, context=Caller(**who) if by_context else None
    )

    graph.invoke(Command(resume="yes"), graph.get_state(run(tenant_id="acme")).config)

    stored = local.tenant("acme").user(ANA).records(kinds=["episode"])
    assert [(record.text, record.scope) for record in stored[::-1]] == [
        (text, "hr") for text in ("Raise my pay.", "confirm({})", "They said yes", "Raised.")
    ]
    assert local.users() == []


@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("mode", ["read", "off"])
def test_a_private_turn_stays_private_when_it_is_resumed_or_replayed(memory, build, mode, stock):
    save = calls("save_memory", text="Gets migraines", quote="I get migraines.")
    model = FakeModel(replies=[calls("confirm"), save], otherwise="Sorry about the migraines.")
    graph = build(memory, model, saver=InMemorySaver() if stock else None)
    graph.invoke({"messages": "I get migraines."}, run(memory_mode=mode))

    graph.invoke(Command(resume="yes"), graph.get_state(run()).config)
    for past in list(graph.get_state_history(run()))[1:]:
        graph.invoke(None, past.config)

    assert "migraines" not in dump(memory)


@pytest.mark.parametrize("stock", [False, True])
def test_a_turn_that_is_interrupted_before_it_reaches_memory_keeps_its_scope(local, stock):
    builder = StateGraph(MessagesState).add_sequence(
        [("ask", lambda _: {"messages": [("ai", interrupt("?"))]}), ("keep", WriterNode(local))]
    )
    saver = InMemorySaver() if stock else MemoryCheckpointer(local)
    graph = builder.add_edge(START, "ask").compile(checkpointer=saver)
    graph.invoke({"messages": "I get migraines."}, run(memory_mode="off"))
    graph.invoke({"messages": "Raise my pay."}, run(memory_scope="hr"))

    graph.invoke(Command(resume="Raised."), graph.get_state(run()).config)

    assert [(r.text, r.scope) for r in local.user(ANA).records(kinds=["episode"])] == [
        ("Raise my pay.", "hr")
    ]


def test_another_user_who_resumes_a_turn_does_not_become_its_user(local):
    local.user(ANA).remember("My locker is 417")
    model = FakeModel(replies=[calls("confirm"), calls("search_memory", query="locker")])
    graph = agent(local, model, saver=InMemorySaver())
    graph.invoke({"messages": "I'm allergic to latex."}, run())

    graph.invoke(Command(resume="yes"), run(user_id="eve"))

    assert "417" not in model.last
    assert "latex" not in str(list(local.user("eve").export()))


def test_a_private_turn_of_two_messages_and_its_long_result_are_not_kept(memory, build):
    graph = build(memory, FakeModel(replies=[calls("labs"), "Low."]))
    graph.invoke({"messages": ["I get migraines.", "And vertigo."]}, run(memory_mode="read"))

    graph.invoke({"messages": "When is the standup?"}, run())

    assert said(memory.user(ANA)) == ["When is the standup?"]
    assert [word for word in ("migraines", "vertigo", "ferritin") if word in dump(memory)] == []


def test_a_copied_thread_brings_nothing_new_to_memory(memory, build):
    ana, model = memory.user(ANA), FakeModel()
    graph = build(memory, model)
    graph.invoke({"messages": "My clinic is in Tralee."}, run())
    graph.invoke({"messages": "My salary is 71,000."}, run(memory_scope="hr"))
    graph.invoke({"messages": "I get migraines."}, run(memory_mode="off"))
    ana.forget(ana.recall("clinic")[0].record.id)
    MemoryCheckpointer(memory).copy_thread("T-1", "copy")
    model.otherwise = parrot

    graph.invoke({"messages": "When is the standup?"}, run("copy"))

    assert texts(ana.records(kinds=["episode"], thread_id="copy")) == ["When is the standup?"]
    assert "Tralee" not in model.last


def test_replies_are_kept_again_once_the_private_turn_has_left_the_prompt(local):
    model = FakeModel(replies=["Sorry about the migraines.", "Rest your aching head first."])
    graph = agent(local, model, budget=1500)
    graph.invoke({"messages": "I get migraines."}, run(memory_mode="off"))
    graph.invoke({"messages": "When is the standup?"}, run())
    assert said(local.user(ANA)) == ["When is the standup?"]

    for number in range(8):
        graph.invoke({"messages": f"Page {number}. " + "Some more notes. " * 40}, run())
    model.otherwise = "It is at nine. Mind the migraines."
    graph.invoke({"messages": "And tomorrow's?"}, run())

    assert "migraines" not in model.last
    assert said(local.user(ANA))[-1] == "It is at nine. [withheld]"


def test_a_summary_of_a_private_turn_is_private(local):
    summarize = SummarizationMiddleware(
        FakeModel(otherwise="They have headaches."), trigger=("messages", 3), keep=("messages", 1)
    )
    graph = agent(local, FakeModel(otherwise="Poor head."), before=[summarize])
    graph.invoke({"messages": "I get migraines."}, run(memory_mode="off"))

    graph.invoke({"messages": "When is the standup?"}, run())

    assert said(local.user(ANA)) == ["When is the standup?"]


def test_after_a_private_turn_an_agent_saves_only_what_the_user_says_now(local):
    saves = [
        calls("save_memory:1", text="Has headaches"),
        calls("save_memory:2", text="Likes tea for migraines", quote="I like tea."),
        calls("save_memory:3", text="Likes tea", quote="I like tea."),
    ]
    graph = agent(local, FakeModel(replies=["Sorry.", *saves]))
    graph.invoke({"messages": "I get migraines."}, run(memory_mode="off"))

    graph.invoke({"messages": "I like tea."}, run())

    assert texts(local.user(ANA).records()) == ["Likes tea"]


@pytest.mark.parametrize("checkpointed", [True, False])
def test_in_a_group_each_members_words_are_their_own(memory, build, checkpointed):
    model = FakeModel(replies=["Noted.", "Try the trattoria. It serves no shellfish.", "Sorry."])
    saver = checkpointed and MemoryCheckpointer(memory, group_threads=True)
    graph, history = build(memory, model, saver=saver), []
    for who, text, mode in [
        (ANA, "I'm allergic to shellfish.", "on"),
        ("bo", "Where shall we eat?", "on"),
        (ANA, "I get migraines.", "off"),
        ("bo", "At eight?", "on"),
    ]:
        sent = [user(text)] if checkpointed else [*history, user(text)]
        reply = graph.invoke({"messages": sent}, run(user_id=who, memory_mode=mode))["messages"][-1]
        history += [user(text), assistant(reply.text)]

    assert said(memory.user("bo")) == [
        "Where shall we eat?",
        "Try the trattoria. [withheld]",
        "At eight?",
    ]
    assert memory.user("bo").records() == []
    memory.user(ANA).erase()
    assert "shellfish" not in dump(memory)


def test_a_history_that_is_resent_without_ids_stays_in_its_scope(memory, build):
    graph, history = build(memory, FakeModel(), saver=False), [user("My salary is 71,000.")]
    graph.invoke({"messages": history}, run(memory_scope="hr"))
    history += [assistant("ok"), user("Book the demo.")]

    graph.invoke({"messages": history}, run(memory_scope="sales"))
    memory.user(ANA, scope="legal").observe([*history, user("Read the NDA.")], thread_id="T-1")

    stored = {(r.scope, r.text) for r in memory.user(ANA).records(kinds=["episode"])}
    assert stored == {
        *(("hr", "My salary is 71,000."), ("hr", "ok")),
        *(("sales", "Book the demo."), ("sales", "ok"), ("legal", "Read the NDA.")),
    }


def test_a_history_with_no_origins_is_the_runs_own_only_in_a_thread_never_seen(local, build):
    graph = build(local, FakeModel(), saver=False)
    graph.invoke({"messages": [user("one"), assistant("1"), user("two")]}, run())
    graph.invoke({"messages": [user("unseen"), assistant("2"), user("three")]}, run())

    assert said(local.user(ANA)) == ["one", "1", "two", "ok", "three", "ok"]


def test_a_private_turn_is_known_in_a_new_thread_that_the_host_branches_off(local, build):
    graph = build(local, FakeModel(), saver=False)
    graph.invoke({"messages": "I get migraines."}, run(memory_mode="off"))

    history = [user("I get migraines."), assistant("ok"), user("Hello")]
    graph.invoke({"messages": history}, run("T-2"))

    assert said(local.user(ANA)) == ["Hello"]


def test_a_thread_from_before_memory_was_added_is_taken_over(local, build):
    saver = InMemorySaver()
    create_agent(FakeModel(), checkpointer=saver).invoke({"messages": "I keep bees."}, run())

    build(local, FakeModel(), saver=saver).invoke({"messages": "Hello"}, run())

    assert said(local.user(ANA)) == ["I keep bees.", "ok", "Hello", "ok"]


def test_a_turn_that_failed_before_its_writer_is_stored_by_the_next_of_its_origin(local):
    graph = nodes(local, FakeModel(replies=[ConnectionError()]))
    with pytest.raises(ConnectionError):
        graph.invoke({"messages": "My salary is 71,000."}, run(memory_scope="hr"))

    graph.invoke({"messages": "Hello"}, run())
    graph.invoke({"messages": "Well?"}, run(memory_scope="hr"))

    stored = local.user(ANA).records(kinds=["episode"])
    assert [record.scope for record in stored if "71,000" in record.text] == ["hr"]


@pytest.mark.parametrize("how", ["observe", "observe at", "stateless", "window", "checkpointed"])
def test_the_same_words_on_three_days_are_three_turns(memory, clock, build, how):
    graph = build(memory, FakeModel(otherwise="Logged."), saver=None if how[0] == "c" else False)
    for day in range(3):
        turn = [user("I took my insulin.", id=f"u{day}"), assistant("Logged.", id=f"a{day}")]
        if how.startswith("observe"):
            at = clock.now if how == "observe at" else None
            memory.user(ANA).observe(turn, thread_id="T-1", at=at)
            assert memory.user(ANA).observe(turn, thread_id="T-1", at=at) == []
        else:
            window = [user("I took my insulin."), assistant("Logged.")] * (
                how == "window" and day > 0
            )
            graph.invoke({"messages": [*window, turn[0]]}, run())
        clock.advance(days=1)

    assert said(memory.user(ANA)) == ["I took my insulin.", "Logged."] * 3


def in_a_node(action, tenant, **options):
    builder = StateGraph(MessagesState).add_node(
        "act", lambda state, runtime: action(runtime) and None
    )
    builder.add_edge(START, "act").compile(**options).invoke(
        {"messages": []}, run(tenant_id=tenant)
    )


def test_documents_that_a_tenants_run_adds_are_that_tenants(local):
    documents = Documents(local)

    for tenant in ("acme", "globex"):
        page = Document(f"{tenant} pays monthly.", id="pay")
        in_a_node(lambda _, page=page: documents.add(page), tenant)
    in_a_node(lambda _: documents.remove("pay"), "globex")

    views = (local, local.tenant("acme"), local.tenant("globex"))
    assert [Documents(view).sources() for view in views] == [[], ["pay"], []]


def test_a_thread_that_cannot_see_its_tenants_run_is_refused(memory):
    store = MemoryStore(memory)

    def put_by(pool):
        return lambda runtime: pool.submit(runtime.store.put, ("n",), "k", {"v": 1}).result()

    with ThreadPoolExecutor() as plain, ContextThreadPoolExecutor() as carrying:
        plain.submit(store.put, ("n",), "before any tenant", {}).result()
        with pytest.raises(AccessError, match="tenant is unknown"):
            in_a_node(put_by(plain), "acme", store=store)
        in_a_node(put_by(carrying), "acme", store=store)
        with pytest.raises(AccessError, match="tenant is unknown"):
            plain.submit(Documents(memory).add, Document("Pay monthly.")).result()

    assert [item.key for item in store.search(("n",))] == ["before any tenant"]
    assert MemoryStore(memory.tenant("acme")).get(("n",), "k").value == {"v": 1}


@pytest.mark.parametrize("operator", [False, True])
def test_an_identity_with_a_scope_changes_only_that_scopes_records(local, operator):
    general = local.user(ANA).remember("Allergic to latex")
    scoped = local.user(ANA, scope="hr").remember("Grade 7")
    who = Identity(user_id=ANA, scope="hr", operator=operator)
    client = TestClient(create_app(local, authenticate=lambda request: who))

    def outcomes(record):
        path = f"/records/{record.id}"
        changes = [client.patch(path, json=body) for body in ({"text": "x"}, {"pinned": True})]
        return [each.status_code for each in (client.get(path), *changes, client.delete(path))]

    assert (outcomes(general), outcomes(scoped)) == ([200, 403, 403, 403], [200] * 4)
    assert local.user(ANA).records() == [general]
