"""Data that a release stored opens whole."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import inspect

from langmem_ext import ContextNode, Documents, MemoryStore, import_file
from langmem_ext.services import databases
from langmem_ext.storage import schema
from tests.helpers import ANA, FakeModel, chat_graph, flat, run, texts, user
from tests.released import contents


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def release(request):
    return request.param


def frozen(release, name):
    return gzip.decompress((release / f"{name}.gz").read_bytes()).decode()


@pytest.fixture
def kind(url):
    return "postgres" if url.startswith("postgres") else "sqlite"


@pytest.fixture
def old(release, url, kind, open_memory, clock):
    if kind == "postgres":
        with psycopg.connect(url) as conn:
            conn.execute(frozen(release, "postgres.sql"))
    else:
        with closing(sqlite3.connect(url)) as conn:
            conn.executescript(frozen(release, "sqlite.sql"))
    clock.now = contents.END
    return open_memory()


def narrowed(now, then):
    """`now` without the fields that were added since `then`."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: narrowed(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return list(map(narrowed, now, then))
    return now


def test_a_released_database_reads_back_all_that_it_did(old, release, kind):
    then = json.loads(frozen(release, f"{kind}.json"))
    databases.catch_up(old, lambda *_: None)

    assert narrowed(contents.read(old), then) == then


def test_it_has_todays_tables_once_migrated(old):
    with old._core.db.read() as conn:
        found = inspect(conn)
        for name, table in schema.metadata.tables.items():
            assert [column["name"] for column in found.get_columns(name)] == table.columns.keys()
            assert {i.name for i in table.indexes} <= {i["name"] for i in found.get_indexes(name)}


def test_it_can_be_searched_and_carried_on_with(old, open_memory):
    ana, model = old.user(ANA), FakeModel()

    assert "beagle" in ana.recall("beagle")[0].text
    databases.catch_up(old, lambda *_: None)
    assert "beagle" in ana.recall("What breed is my pet?")[0].text
    assert MemoryStore(old).search(("notes",), query="canoes")[0].key == "hobby"
    assert Documents(old).as_retriever().invoke("refund")[0].metadata["source"] == "policy"
    assert len(chat_graph(old, model).invoke({"messages": "Hi"}, run("gym"))["messages"]) == 4
    assert "I'm allergic to latex." in model.last

    turns = []
    open_memory(extractor=lambda turn: turns.append(flat(turn.messages)) or []).flush()
    assert turns == ["I keep bees"]


def test_its_threads_go_on_and_their_old_messages_are_not_stored_anew(old):
    ana, known = old.user(ANA), {line["id"] for line in old.user(ANA).export()}

    chat_graph(old, FakeModel()).invoke({"messages": "And back?"}, run("trains"))

    assert [line["text"] for line in ana.export() if line["id"] not in known] == ["And back?", "ok"]


@pytest.mark.parametrize("release", [Path(__file__).parent / "format-2"])
def test_its_private_turn_and_its_scope_still_hold(old):
    model, bo = FakeModel(otherwise="Poor head."), old.tenant("acme").user("bo")
    old.tenant("acme").shared("news").grant(None, "read")

    chat_graph(old, model).invoke({"messages": "Hello"}, run("pay", "bo", tenant_id="acme"))

    stored = {(record.text, record.scope) for record in bo.records(kinds=["episode"])}
    assert stored == {("My salary is 71,000.", "hr"), ("ok", "hr"), ("Hello", None)}


def test_its_messages_are_still_known_although_they_were_masked_by_other_rules(old):
    ana, node = old.user(ANA), ContextNode(old, budget=2000)

    assert ana.observe(contents.MASKED, thread_id="masked") == []
    assert ana.observe(contents.FORGOTTEN, thread_id="forgotten") == []
    prompt = node.assemble([*contents.FORGOTTEN, user("Hi")], user_id=ANA, thread_id="forgotten")
    assert "rash cream" not in flat(prompt.messages)


def test_its_provenance_is_filled_in(old):
    ana = old.user(ANA)
    locker, lite = (ana.recall(text, kinds=["fact"])[0].record for text in ("locker", "Lite plan"))

    assert [ana.get(i).text for i in ana.forget(locker.id).redacted] == [
        "[forgotten] Enjoy the gym."
    ]
    assert len(ana.forget(lite.id).removed) == 2
    assert "Refunds take a week. [withheld] Thank you." in texts(ana.recall("wire refunds"))


def test_a_released_export_is_imported_whole(release, memory, tmp_path):
    lines = frozen(release, "export.jsonl")
    (tmp_path / "ana.jsonl").write_text(lines)
    then = [line for line in map(json.loads, lines.splitlines()) if "type" not in line]

    import_file(memory, tmp_path / "ana.jsonl")

    assert narrowed(list(memory.user(ANA).export()), then) == then
    assert "wire" not in str(texts(memory.user(ANA).recall("wire refunds")))
