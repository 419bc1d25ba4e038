import http.client
import json

import pytest
from sqlalchemy import event

from langmem_ext import ContextNode, InputError, WriteError
from langmem_ext.inspector import api
from langmem_ext.inspector.server import Inspector
from langmem_ext.storage import schema
from tests.helpers import ANA, FakeModel, calls, chat_graph, run, texts, user


@pytest.fixture
def ask(memory):
    return lambda action, **given: api.answer(memory, action, {"space": ANA, **given})


def named(space, words):
    return next(r for r in space.records(status=None) if words in r.text)


def test_only_the_local_page_with_the_token_is_answered(server):
    def status(method="POST", path="/api/directory", body="{}", **headers):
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
    assert status("GET", "/api/directory") == status("GET", "/../server.py") == 404
    assert status(body="[1") == status(path="/api/edit", body=json.dumps({"space": ANA})) == 400
    assert status(body="", **{"Content-Length": "1000001"}) == 413


def test_a_port_that_is_taken_is_a_clear_error(server, memory):
    with pytest.raises(InputError, match="another --port"):
        Inspector(memory, server.server_port)


def test_search_finds_records_of_every_status_and_nothing_for_nonsense(ask, ana):
    waiting = ana.remember("Offer the café voucher", kind="procedure", source="tool")

    def found(query, show="memories"):
        return [item["text"] for item in ask("find", query=query, show=show)["items"]]

    assert found("lives", "retired") == ["Lives in Derby"]
    assert found(" CAFE vouchers ", "waiting") == found(waiting.id) == [waiting.text]
    assert waiting.text not in found("voucher")
    assert ask("find", query="voucher")["elsewhere"] == 1
    assert found("Which city is my home?")[0] == "Lives in Hull"
    assert found("xqzzy plorf", "everything") == []


@pytest.mark.parametrize("query", ["jose", " José.Ruiz@example.com ", "RUIZ jos"])
def test_a_user_is_found_whatever_the_case_accents_or_spaces(memory, query):
    memory.user("José.Ruiz@example.com").remember("Something")

    found = api.answer(memory, "directory", {"query": query})

    assert [item["name"] for item in found["items"]] == ["José.Ruiz@example.com"]


def test_a_page_takes_as_many_queries_however_many_users_there_are(memory):
    def queries():
        made = []
        event.listen(
            memory._core.db._engine, "after_cursor_execute", note := lambda *a: made.append(a[2])
        )
        for action in ("directory", "waiting"):
            api.answer(memory, action, {"query": "example"})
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

    shown = [m for m in ask("thread", id="again")["items"] if m["source"] == "agent"]

    assert [[prompt["id"] for prompt in message["prompts"]] for message in shown] == [
        [m.response_metadata["langmem_trace_id"]] for m in state["messages"] if m.type == "ai"
    ]
    memory.user(ANA).forget(ask("thread", id="again")["items"][0]["id"])
    assert ask("thread", id="again")["items"][0]["prompts"] == shown[0]["prompts"]


def test_a_prompt_shows_the_passage_that_was_sent_and_not_the_messages_start(ask, memory, ana):
    ana.observe(
        [user("We talked about the weather. " * 40 + "\n\nMy locker is number 77.")], thread_id="L"
    )
    sent = ContextNode(memory, budget=170).assemble("Which locker is mine?", user_id=ANA)

    lines = [item["sent"] for item in ask("prompt", id=sent.trace_id)["items"] if "sent" in item]

    assert any(line.startswith("…") and "locker is number 77" in line for line in lines)
    assert all(
        line.strip("…") in sent.messages[0].text + sent.messages[1].text
        for line in lines
        if "\n" not in line
    )


@pytest.mark.parametrize(("format_", "since"), [(2, "edited"), (1, "changed")])
def test_an_old_prompt_never_claims_to_have_held_a_later_wording(ask, memory, ana, format_, since):
    limit, trace = named(ana, "refund"), ana.traces()[0]
    with memory._core.db.write() as conn:
        for row in conn.execute(schema.traces.select()).all() if format_ == 1 else ():
            data = {name: row.data[name] for name in ("budget", "tokens", "items", "plan")}
            conn.execute(schema.traces.update().filter_by(number=row.number).values(data=data))

    def line():
        found = next(i for i in ask("prompt", id=trace.id)["items"] if i["ref"] == limit.id)
        return found.get("sent"), found.get("since")

    assert line() == (limit.text, None)
    ana.edit(limit.id, "The refund limit is 50")
    assert line() == (limit.text if format_ == 2 else None, since)
    ana.forget(limit.id)
    assert line() == (None, "gone")


@pytest.mark.parametrize("action", ["edit", "pin", "forget", "resolve"])
def test_a_change_made_on_an_old_view_is_refused_whole(ask, ana, action):
    ribs = named(ana, "ribs").id
    seen = ask("inspect", id=ribs)["seen"]
    ana.edit(named(ana, "vegetarian").id, "Is vegan")
    before = list(ana.export())

    with pytest.raises(WriteError, match="Someone else"):
        ask(action, id=ribs, seen=seen, text="New", pinned=True, keep=ribs)

    assert list(ana.export()) == before


def test_looking_at_what_a_decision_would_do_changes_nothing(ask, ana):
    waiting = ana.remember("Lives in Ely", key="home", source="tool")
    before = list(ana.export()), ana.audit()

    approving = ask("inspect", id=waiting.id)["approving"]
    restoring = ask("inspect", id=named(ana, "Derby").id)["restoring"]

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


def test_an_id_is_located_only_in_its_own_tenant(memory, ana):
    record = memory.tenant("acme").user("bo", scope="hr").remember("Earns 71,000")

    def located(some_id, tenant=None):
        return api.answer(memory, "directory", {"query": some_id, "tenant": tenant})["found"]

    assert located(record.id, "acme") == {
        "space": "bo",
        "shared": False,
        "scope": "hr",
        "record": record.id,
    }
    assert located(ana.traces()[0].id)["space"] == ANA
    assert located(record.id) is located(ana.traces()[0].id, "acme") is None
