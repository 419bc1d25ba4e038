"""Other products' files, as people really have them."""

import json
import zipfile

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, messages_to_dict

from langmem_ext import InputError, import_file
from langmem_ext.support import inputs
from tests.helpers import ANA, calls, result, texts, user


@pytest.fixture
def ana(local):
    return local.user(ANA)


@pytest.fixture
def load(ana, tmp_path):
    """Import twice, and give the first receipt's counts without their zeros."""

    def one(content, name="data.json"):
        path = content
        if not hasattr(content, "exists"):
            path = tmp_path / name
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        counts, stored = import_file(ana, path).counts, list(ana.export())
        assert (import_file(ana, path).counts["messages"], list(ana.export())) == (0, stored)
        return {name.removeprefix("skipped: "): count for name, count in counts.items() if count}

    return one


def said(space):
    return [(r.source, r.text) for r in reversed(space.records(kinds=["episode"]))]


def chatgpt(name, *messages, **fields):
    mapping = {
        str(n): {
            "parent": str(n - 1),
            "message": {"author": {"role": role}, "content": content, "recipient": None},
        }
        for n, (role, content) in enumerate(messages)
    }
    return {"id": name, "title": name, "mapping": mapping, "create_time": 1.7e9, **fields}


def text(*parts):
    return {"content_type": "text", "parts": list(parts)}


@pytest.mark.parametrize("packed", ["zip", "folder"])
def test_chatgpts_shards_are_read_from_a_zip_or_a_folder(ana, load, tmp_path, packed):
    cited = 'See \ue200entity\ue202["city","Porto",0]\ue201.'
    cited += " \ue200cite\ue202turn0search1\ue201【4†source】"
    files = {
        "export/conversations-000.json": [
            {"id": "odd", "mapping": None},
            chatgpt(
                "a",
                ("user", text("Where to?")),
                ("tool", text("{}")),
                ("assistant", None),
                ("assistant", text(cited)),
            ),
        ],
        "export/conversations-001.json": [
            chatgpt("b", ("user", text("A secret")), is_do_not_remember=True),
            chatgpt("c", ("user", text("Hello"))),
            {"mapping": 7},
        ],
        "export/user.json": {},
    }
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, json.dumps(content))
        archive.extractall(tmp_path)

    counts = load(tmp_path / ("export.zip" if packed == "zip" else "export"))

    assert said(ana) == [("user", "Where to?"), ("agent", "See Porto."), ("user", "Hello")]
    assert ana.records(kinds=["episode"])[0].metadata == {"title": "c"}
    assert counts == {"messages": 3, "skipped": 5} | dict.fromkeys(
        (
            *("other files", "chats with no messages", "chats marked do not remember"),
            *("hidden, system, tool or thinking messages", "malformed items"),
        ),
        1,
    )


def test_a_corrupt_shard_or_an_oversize_zip_stores_nothing(local, ana, tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("conversations-000.json", json.dumps([chatgpt("a", ("user", text("Hi")))]))
        archive.writestr("conversations-001.json", '[{"id": ' + " " * 9000)

    with pytest.raises(InputError, match=r"conversations-001\.json, line 1: not valid JSON"):
        import_file(ana, path)
    monkeypatch.setattr(inputs, "MAX_IMPORT_BYTES", 5000)
    with pytest.raises(InputError, match="limit"):
        import_file(ana, path)
    path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(InputError, match="not a readable zip"):
        import_file(ana, path)
    assert local.users() == []


@pytest.mark.parametrize(("name", "content"), [("a.json", '[{"foo": 1}]'), ("a.csv", "a,b\n1,2")])
def test_an_unknown_format_gets_the_list_of_known_ones(load, name, content):
    with pytest.raises(InputError, match=r"ChatGPT.*Claude.*ShareGPT.*Mem0"):
        load(content, name)


def test_mem0s_pages_keep_every_field(ana, load, caplog):
    first = {"id": "1", "memory": "Likes fractions", "agent_id": "tutor", "run_id": "r1"}
    second = {"id": "2", "memory": "Is on lesson 4", "attributed_to": "assistant"}
    pages = [
        {
            "next": "?page=2",
            "results": [first | {"metadata": {"year": 7}}, {"id": "3", "memory": None}],
        },
        {"next": "?page=3", "results": [second | {"expiration_date": "2027-01-31"}]},
    ]

    counts = load(pages)

    (hit,) = ana.recall("maths", where={"agent_id": "tutor", "run_id": "r1", "year": 7})
    lesson = ana.recall("lesson")[0].record
    assert (hit.text, lesson.source, str(lesson.expires_at.date())) == (
        first["memory"],
        "agent",
        "2027-01-31",
    )
    assert (counts["items with no text"], counts["further pages that the file lacks"]) == (1, 1)
    assert "Fetch every page" in caplog.text


def test_a_langmem_item_with_no_content_is_skipped(load):
    items = [{"namespace": ["m"], "key": str(c), "value": {"content": c}} for c in (None, "Tea")]

    assert load(items) == {"records": 1, "skipped": 1, "items with no text": 1}


def test_langchains_own_dump_is_read(ana, load):
    messages = [
        SystemMessage("Be kind"),
        HumanMessage("Hi"),
        calls("f"),
        result("f", "42"),
        AIMessage("42"),
    ]

    assert load(messages_to_dict(messages))["system or empty messages"] == 1
    assert said(ana) == [("user", "Hi"), ("agent", "f({})"), ("tool", "42"), ("agent", "42")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["sql", "file"])
def test_any_chat_message_history_can_be_observed(ana, tmp_path, kind):
    from langchain_community import chat_message_histories as histories

    if kind == "sql":
        history = histories.SQLChatMessageHistory("s", connection=f"sqlite:///{tmp_path}/h.db")
    else:
        history = histories.FileChatMessageHistory(str(tmp_path / "h.json"))
    for words in ("I keep bees", "And goats"):
        history.add_messages([HumanMessage(words), AIMessage("Nice")])
        ana.observe(history, thread_id="s")

    assert [words for _, words in said(ana)] == ["I keep bees", "Nice", "And goats", "Nice"]


def test_claudes_export_gives_its_last_branch(ana, load):
    def message(uuid, parent, sender, *blocks, **fields):
        at = "2025-05-01T10:00:00.000000Z"
        return {
            "uuid": uuid,
            "parent_message_uuid": parent,
            "sender": sender,
            "text": uuid,
            "content": list(blocks),
            "created_at": at,
            **fields,
        }

    messages = [
        message("Name my boat", "0", "human", attachments=[{"extracted_content": "A boat"}]),
        message("Boaty", "Name my boat", "assistant"),
        message(
            "b",
            "Name my boat",
            "assistant",
            {"type": "thinking"},
            {"type": "text", "text": "Otter"},
        ),
    ]

    counts = load([{"uuid": "u", "name": "Boat", "chat_messages": messages}, {"chat_messages": []}])

    assert said(ana) == [("user", "Name my boat"), ("agent", "Otter")]
    assert (counts["skipped"], counts["attachments"], counts["messages on other branches"]) == (
        4,
        1,
        1,
    )


@pytest.mark.parametrize("wrap", [lambda chat: chat, lambda chat: [chat]])
def test_sharegpt_is_read(ana, load, wrap):
    turns = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]

    assert load(wrap({"conversations": turns, "model": "x"})) == {"messages": 2}
    assert said(ana) == [("user", "Hi"), ("agent", "Hello")]
    assert ana.records(kinds=["episode"])[0].metadata == {"model": "x"}


def test_the_mcp_memory_servers_graph_is_read(ana, load):
    lines = [
        {"type": "entity", "name": "Tom", "entityType": "person", "observations": ["Speaks Welsh"]},
        {"type": "entity", "name": "Acme", "entityType": "company", "observations": []},
        {"type": "relation", "from": "Tom", "to": "Acme", "relationType": "works_at"},
    ]

    assert load("\n".join(map(json.dumps, lines)), "memory.jsonl") == {"records": 3}
    assert texts(ana.neighbours("Acme")) == ["Tom works at Acme"]
    assert ana.recall("language", where={"entityType": "person"})[0].text == "Tom: Speaks Welsh"


def test_a_field_or_a_user_that_is_left_out_is_counted(load):
    counts = load([user("Hi", user_id=ANA, rating=5), user("Yo", user_id="bruno")])

    assert (counts["values of the field 'rating'"], counts["other users' items"]) == (1, 1)
