import http.client

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from jsonschema import Draft202012Validator
from sqlalchemy import event

from langmem_ext import ContextNode, Identity, InputError, Memory, create_app
from langmem_ext.inspector.server import Inspector
from langmem_ext.storage import schema
from tests.helpers import ANA, FakeModel, calls, chat_graph, flat, run, texts, user
from tests.inspector.browsing import named

INSPECTOR = Identity(operator=True, inspector=True)


@pytest.fixture(scope="module")
def described():
    with Memory(":memory:") as memory:
        return create_app(memory, authenticate=print).openapi()


@pytest.fixture
def ask(memory, described):
    """Call a route, about Ana unless told otherwise. Its answer must be as the API describes it."""
    callers = []
    (host := FastAPI()).mount("/memory", create_app(memory, authenticate=lambda _: callers[-1]))
    client = TestClient(host, base_url="http://testserver/memory")

    def request(route, id="", body=None, status=200, who=INSPECTOR, **given):
        method, path = route.split() if " " in route else ("GET", f"/inspection/{route}")
        query = {name: v for name, v in {"user_id": ANA, **given}.items() if v is not None}
        callers.append(who)
        response = client.request(method, path.format(id=id), params=query, json=body)
        assert response.status_code == status, response.text
        content = described["paths"][path][method.lower()]["responses"][str(status)]["content"]
        shape = content["application/json"]["schema"] | {"components": described["components"]}
        Draft202012Validator(shape).validate(response.json())
        return response.json()

    return request


def test_only_the_local_page_with_the_token_is_answered(server):
    def status(method="GET", path="/inspection/spaces", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
        connection.request(
            method, path, body, {"Authorization": f"Bearer {server.token}", **headers}
        )
        return connection.getresponse().status

    assert server.server_address[0] == "127.0.0.1"
    assert status() == status("GET", f"/records?user_id={ANA}") == 200
    assert status(Authorization="Bearer wrong") == status(Authorization="") == 401
    assert status("GET", f"/records?user_id={ANA}", Authorization="") == 401
    assert status(Host="evil.example") == status("GET", "/", Host="evil.example") == 403
    assert status(Origin="http://evil.example") == status(Origin="null") == 403
    assert status("GET", "/../server.py") == 404
    assert status("POST", f"/inspection/trial?user_id={ANA}", "[1") == 422
    assert status(path="/inspection/queue?after=x") == status(path="/inspection/records") == 422


def test_a_port_that_is_taken_is_a_clear_error(server, memory):
    with pytest.raises(InputError, match="another --port"):
        Inspector(memory, server.server_port)


def test_search_finds_records_of_every_status_and_nothing_for_nonsense(ask, ana):
    waiting = ana.remember("Offer the café voucher", kind="procedure", source="tool")

    def found(query, show="memories"):
        return [item["text"] for item in ask("records", query=query, show=show)["items"]]

    assert found("lives", "retired") == ["Lives in Derby"]
    assert found(" CAFE vouchers ", "waiting") == found(waiting.id) == [waiting.text]
    assert waiting.text not in found("voucher")
    assert ask("records", query="voucher")["elsewhere"] == 1
    assert found("Which city is my home?")[0] == "Lives in Hull"
    assert found("xqzzy plorf", "everything") == []


@pytest.mark.parametrize("query", ["jose", " José.Ruiz@example.com ", "RUIZ jos"])
def test_a_user_is_found_whatever_the_case_accents_or_spaces(ask, memory, query):
    memory.user("José.Ruiz@example.com").remember("Something")

    found = ask("spaces", query=query)

    assert [item["name"] for item in found["items"]] == ["José.Ruiz@example.com"]


def test_a_page_takes_as_many_queries_however_many_users_there_are(ask, memory):
    def queries():
        made = []
        event.listen(
            memory._core.db._engine, "after_cursor_execute", note := lambda *a: made.append(a[2])
        )
        for route in ("spaces", "waiting"):
            ask(route, query="example")
        event.remove(memory._core.db._engine, "after_cursor_execute", note)
        return [statement for statement in made if "lm_records" in statement]

    few = len(queries())
    for number in range(40):
        memory.user(f"{number}@example.com").remember("Something")

    assert len(queries()) == few > 0


def test_each_reply_is_linked_to_its_own_prompt_even_if_the_same_words_were_said_twice(ask, memory):
    def lookup():
        """Look it up."""
        return "found"

    graph = chat_graph(memory, FakeModel(replies=["A", calls("lookup"), "B"]), tools=[lookup])
    for _ in range(2):
        state = graph.invoke({"messages": "yes"}, run("again"))

    shown = [m for m in ask("messages", thread_id="again")["items"] if m["source"] == "agent"]

    assert [[prompt["id"] for prompt in message["prompts"]] for message in shown] == [
        [m.response_metadata["langmem_trace_id"]] for m in state["messages"] if m.type == "ai"
    ]
    memory.user(ANA).forget(ask("messages", thread_id="again")["items"][0]["id"])
    assert ask("messages", thread_id="again")["items"][0]["prompts"] == shown[0]["prompts"]


def test_a_prompt_shows_the_passage_that_was_sent_and_not_the_messages_start(ask, memory, ana):
    ana.observe(
        [user("We talked about the weather. " * 40 + "\n\nMy locker is number 77.")], thread_id="L"
    )
    sent = ContextNode(memory, budget=170).assemble("Which locker is mine?", user_id=ANA)

    lines = [item["sent"] for item in ask("prompts/{id}", sent.trace_id)["items"] if item["sent"]]

    assert any(line.startswith("user: …") and "locker is number 77" in line for line in lines)
    assert all(f"\n{line}\n" in flat(sent.messages) for line in lines)


@pytest.mark.parametrize(("format_", "since"), [(2, "edited"), (1, "changed")])
def test_an_old_prompt_never_claims_to_have_held_a_later_wording(ask, memory, ana, format_, since):
    limit, trace = named(ana, "refund"), ana.traces()[0]
    with memory._core.db.write() as conn:
        for row in conn.execute(schema.traces.select()).all() if format_ == 1 else ():
            data = {name: row.data[name] for name in ("budget", "tokens", "items", "plan")}
            conn.execute(schema.traces.update().filter_by(number=row.number).values(data=data))

    def line():
        found = next(i for i in ask("prompts/{id}", trace.id)["items"] if i["ref"] == limit.id)
        return found["sent"] and found["sent"].removeprefix("fact, from user: "), found["since"]

    assert line() == (limit.text, None)
    ana.edit(limit.id, "The refund limit is 50")
    assert line() == (limit.text if format_ == 2 else None, since)
    ana.forget(limit.id)
    assert line() == (None, "gone")


def test_a_change_made_on_an_old_view_is_refused_whole(ask, ana):
    ribs = named(ana, "ribs").id
    seen = ask("records/{id}", ribs)["seen"]
    ana.edit(named(ana, "vegetarian").id, "Is vegan")
    before = list(ana.export())

    for route, body in [
        ("PATCH /records/{id}", {"text": "New", "pinned": True}),
        ("PATCH /records/{id}", {"pinned": True}),
        ("DELETE /records/{id}", None),
        ("POST /inspection/records/{id}/resolve", {"keep": ribs}),
    ]:
        assert "Someone else" in ask(route, ribs, body, 409, seen=seen)["error"]

    assert list(ana.export()) == before


def test_looking_at_what_a_decision_would_do_changes_nothing(ask, ana):
    waiting = ana.remember("Lives in Ely", key="home", source="tool")
    before = list(ana.export()), ana.audit()

    approving = ask("records/{id}", waiting.id)["approving"]
    restoring = ask("records/{id}", named(ana, "Derby").id)["restoring"]

    assert [
        [(each["effect"], each["record"]["text"]) for each in rehearsal["effects"]]
        for rehearsal in (approving, restoring)
    ] == [[("replaces", "Lives in Hull")]] * 2
    assert (list(ana.export()), ana.audit()) == before


def test_restoring_an_old_wording_undoes_the_edit_and_what_followed_from_it(ana):
    limit = named(ana, "refund")
    ana.edit(limit.id, "The refund limit is 50")
    assert ana.get(limit.derived_from[0]).valid_to

    restored = ana.restore(ana.history(limit.id)[0].id)

    assert (restored.id, restored.text, restored.source) == (limit.id, limit.text, "user")
    assert ana.get(limit.derived_from[0]).valid_to is None
    assert "The refund limit is 50" in texts(ana.history(limit.id))
    with pytest.raises(InputError, match="already has that wording"):
        ana.restore(ana.history(limit.id)[0].id)


def test_search_and_review_cross_tenants_unless_the_caller_is_bound_to_one(ask, memory, ana):
    bo = memory.tenant("acme").user("bo", scope="hr")
    record, trace = (
        bo.remember("Ask for the card", kind="procedure", source="tool"),
        ana.traces()[0],
    )
    bound = Identity(operator=True, inspector=True, tenant_id="acme")

    def seen(**how):
        located = (ask("spaces", query=i, **how)["located"] for i in (record.id, trace.id))
        return (
            [each["name"] for each in ask("spaces", **how)["items"]],
            [each["space"] for found in located for each in found],
            [case["record"]["space"] for case in ask("queue", user_id=None, **how)["items"]],
        )

    assert seen() == ([ANA, "bo"], ["bo", ANA], [ANA, "bo"])
    assert seen(who=bound) == seen(tenant_id="acme") == (["bo"], ["bo"], ["bo"])
    assert ask("waiting", who=bound) == [["acme", 1]]
    assert ask("health", who=bound)["users"] == 1
    assert ask("queue", user_id="bo")["items"] == []
    ask("spaces", who=bound, tenant_id="globex", status=403)
    ask("prompts/{id}", trace.id, who=bound, status=404)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_no_agents_credentials_reach_an_inspectors_routes(ask, described):
    routes = [
        f"{method.upper()} {path}"
        for path, methods in described["paths"].items()
        for method in methods
        if path.startswith("/inspection/")
    ]
    assert len(routes) > 20

    for who in (Identity(user_id=ANA), Identity(operator=True)):
        for route in routes:
            assert "inspector" in ask(route, "x", who=who, status=403)["error"]
        ask("GET /records", user_id=None, shared="team", who=who, status=403)
    with pytest.raises(InputError, match="no user_id"):
        Identity(user_id=ANA, inspector=True)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_the_other_views_are_as_the_api_describes_them(ask, ana):
    hull, derby = named(ana, "Hull"), named(ana, "Derby")
    link = {"sentence": hull.text, "other_id": derby.id, "other_sentence": derby.text}

    read = ask("PUT /inspection/records/{id}/link", hull.id, link | {"kind": "closes"})

    assert [each["kind"] for each in read["sentences"][0]["links"] if each["amended"]] == ["closes"]
    assert ask("records/{id}/linkable", hull.id, query="vegetarian")[0]["text"] == "Is vegetarian"
    assert ask("records/{id}/forgetting", hull.id)["removed"]["total"] == 2
    assert ask("relations")["edges"][0]["says"] == "lives in"
    assert ask("threads")["paging"]["total"] == ask("overview")["cases"] + 1 == 2
    assert "home" in [topic["name"] for topic in ask("topics")]
    asked = {"message": "Am I vegetarian?"}
    why = ask("POST /inspection/records/{id}/trial", named(ana, "vegetarian").id, asked)
    assert why["reason"] == "recalled"
    assert ask("POST /inspection/trial", body={"message": "Where do I live?"})["sent"]
