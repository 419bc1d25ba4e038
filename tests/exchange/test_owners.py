"""An import gives each person their own data, and nothing that they had forgotten."""

import json
import sqlite3

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.memory import InMemoryStore

from langmem_ext import InputError, Memory, MemoryCheckpointer, import_file, import_store
from langmem_ext.cli.main import main
from langmem_ext.exchange import markdown
from langmem_ext.services import operator
from tests.helpers import FakeModel, assistant, chat_graph, run, texts, user


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.json"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


@pytest.fixture
def other(tmp_path):
    with Memory(tmp_path / "other.db") as memory:
        yield memory


def said(space):
    return sorted(texts(space.records(kinds=["episode"], status=None)))


def exported(space):
    return "".join(json.dumps(line) + "\n" for line in operator.export(space))


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: {"messages": m}, lambda m: [m]])
@pytest.mark.parametrize("sign", [lambda n: {"user_id": n}, lambda n: {"metadata": {"user_id": n}}])
def test_each_message_and_its_reply_go_to_its_own_user(local, save, wrap, sign):
    chat = [user("I ski", **sign(7)), assistant("Brr"), user("I surf", **sign(2)), assistant("Wet")]

    import_file(local.user("7"), save(wrap(chat)))

    assert said(local.user("7")) == ["Brr", "I ski"]


@pytest.mark.parametrize("marker", ["user", "member"])
def test_an_organisations_number_is_not_a_users(local, save, marker):
    store = InMemoryStore()
    store.put(("org", "7", marker, "2"), "a", {"content": "Surfs"})
    dump = [item.dict() for item in store.search(())]
    with pytest.raises(InputError, match="other users"):
        import_file(local.user("7"), save(dump))

    store.put(("org", "9", "user", "7"), "b", {"content": "Skis"})
    import_file(local.user("7"), save([item.dict() for item in store.search(())]))
    assert texts(local.user("7").records()) == ["Skis"]


def test_a_stores_prefix_may_hold_several_users(local):
    store = InMemoryStore()
    for name, text in (("2", "Surfs"), ("7", "Skis")):
        store.put(("org", "7", "user", name), "a", {"content": text})

    receipt = import_store(local.user("7"), store, ("org", "7"))

    assert (texts(local.user("7").records()), receipt.counts["skipped"]) == (["Skis"], 1)


def test_a_scope_applies_without_a_user_and_never_to_a_shared_space(local, save, tmp_path):
    database = ["--db", str(tmp_path / "local.db")]
    local.shared("team").remember("Deploys are on Friday")

    main(["import", str(save([user("I earn 71,000", user_id="ana")])), "--scope", "hr", *database])
    refused = main(["erase", "--shared", "team", "--scope", "hr", "--yes", *database])

    assert [r.scope for r in local.user("ana").records(kinds=["episode"])] == ["hr"]
    assert refused and texts(local.shared("team").records()) == ["Deploys are on Friday"]


def test_an_export_goes_to_its_tenant_and_never_into_a_namesake(local, other, save):
    local.tenant("acme").user("ana").remember("Works in sales")
    other.user("ana").remember("Is a nurse")
    file = save(exported(local.tenant("acme").user("ana")), "ana.jsonl")

    with pytest.raises(InputError, match="tenant 'acme'"):
        import_file(other.user("ana"), file)
    import_file(other, file)
    for _ in range(2):
        import_file(other.tenant("moved").user("ana"), file)

    assert texts(other.user("ana").records()) == ["Is a nurse"]
    for tenant in ("acme", "moved"):
        assert texts(other.tenant(tenant).user("ana").records()) == ["Works in sales"]


def test_a_page_keeps_its_scopes(local, other, save):
    for scope, text in ((None, "Likes tea"), ("hr, pinned)_", "Earns 71,000")):
        local.user("ana", scope=scope).remember(text)

    page = markdown.write("ana", local.user("ana").records())
    import_file(other.user("ana"), save(page, "MEMORY.md"))

    found = {(r.text, r.scope, r.pinned) for r in other.user("ana").records()}
    assert found == {("Likes tea", None, False), ("Earns 71,000", "hr, pinned)_", False)}


@pytest.mark.parametrize("thread", ["T", None])
def test_a_private_turn_is_still_private_after_a_move(local, other, save, thread):
    history = [user("I have lupus."), assistant("ok")]
    graph = chat_graph(local, FakeModel(), checkpointer=False)
    graph.invoke({"messages": history[:1]}, run(thread, "ana", memory_mode="off"))

    import_file(other, save(exported(local.user("ana")), "ana.jsonl"))
    graph = chat_graph(other, FakeModel(), checkpointer=False)
    graph.invoke({"messages": [*history, user("Thanks")]}, run(thread, "ana"))

    assert said(other.user("ana")) == ["Thanks"]


def test_another_savers_threads_go_to_their_tenants(local, other, tmp_path):
    with sqlite3.connect(tmp_path / "stock.db", check_same_thread=False) as connection:
        graph = chat_graph(local, FakeModel(), checkpointer=SqliteSaver(connection))
        graph.invoke({"messages": "Hi"}, run(tenant_id="acme"))
    command = ["import", str(tmp_path / "stock.db"), "--db", str(tmp_path / "other.db")]

    assert main([*command, "--tenant", "zeta"])
    assert not main(command)

    saver = MemoryCheckpointer(other)
    assert saver.get_tuple(run(tenant_id="acme"))
    assert not saver.get_tuple(run()) and not saver.get_tuple(run(tenant_id="zeta"))


@pytest.mark.parametrize("name", ["mem0.json", "MEMORY.md", "own.jsonl", "own.md"])
def test_no_second_import_brings_back_what_was_forgotten(local, other, save, name):
    ana = local.user("ana")
    if name.startswith("own"):
        ana.remember("Keeps bees")
    content = {
        "mem0.json": [{"id": "1", "memory": "Keeps bees"}],
        "MEMORY.md": "- Keeps bees",
        "own.jsonl": exported(ana),
        "own.md": markdown.write("ana", ana.records()),
    }
    import_file(ana, file := save(content[name], name))
    ana.forget(ana.records()[0].id)
    import_file(other, save(exported(ana), "moved.jsonl"))

    for space in (ana, other.user("ana")):
        import_file(space, file)
        assert space.records(status=None) == []


def test_files_of_one_name_do_not_overwrite_each_other(local, save):
    ana = local.user("ana")
    files = [
        save([user("Hi", id="1"), user(text, id="2")], f"{month}/chat.json")
        for month, text in (("jan", "I ski"), ("feb", "I surf"))
    ]
    for file in files * 2:
        import_file(ana, file)

    assert sorted(texts(ana.records(kinds=["episode"]))) == ["Hi", "Hi", "I ski", "I surf"]
    assert len(said(ana)) == 4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mem0.json", [{"memory": "Is allergic to penicillin"}, {"memory": "Likes jazz"}]),
        ("MEMORY.md", "- Allergic to penicillin\n- Likes jazz"),
        ("chat.json", [user("I'm allergic to penicillin."), user("I like jazz.")]),
    ],
)
def test_an_imported_allergy_is_pinned(local, save, name, content):
    import_file(local.user("ana"), save(content, name))

    pins = [record.text for record in local.user("ana").records() if record.pinned]
    assert len(pins) == 1 and "penicillin" in pins[0]
