import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from langmem_ext import Documents, Memory, MemoryStore
from langmem_ext.recall.index import indexing
from langmem_ext.services import databases
from langmem_ext.storage import entries, schema
from tests.helpers import ANA, FakeModel, chat_graph, run, texts, user


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.sql")), ids=lambda p: p.stem)
def old(request, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as conn:
        conn.executescript(request.param.read_text(encoding="utf-8"))
    with Memory(tmp_path / "old.db") as memory:
        yield memory


def test_a_database_in_each_released_format_opens_whole(old):
    ana, model = old.user(ANA), FakeModel()

    databases.catch_up(old, lambda *_: None)
    assert "clarinet" in ana.recall("Which musical instrument do I play?")[0].text
    assert texts(ana.history(ana.neighbours("Max")[0].id)) == [
        "On the Lite plan",
        "On the Max plan",
    ]
    assert ana.recall("staging")[0].record.space == "team"
    assert ana.observe([user("A secret")], thread_id="T-2") == []
    assert ana.traces()[0].thread_id == "T-1"
    assert MemoryStore(old).search(("notes",), query="kayaks")[0].score > 0.95
    assert Documents(old).as_retriever().invoke("refund")[0].metadata["source"] == "policy"
    assert len(chat_graph(old, model).invoke({"messages": "Hi"}, run())["messages"]) == 4
    assert "I'm vegan." in model.prompts[0][0].text


def test_what_is_stored_today_is_what_an_old_database_holds_once_migrated(old, tmp_path):
    """If this fails, the format has changed and needs a migration."""
    Memory(tmp_path / "new.db").close()

    def tables(name):
        with closing(sqlite3.connect(tmp_path / name)) as conn:
            return sorted(conn.execute("SELECT name, sql FROM sqlite_master"))

    old.flush()
    with old.user(ANA)._address.read() as tx:
        record = entries.page(tx, 0)[0]
        stored = tx.conn.execute(select(schema.passages).order_by("space_id", "id")).first()
    fresh = indexing.prepare([record], old._core.encoder)[0][0]
    flipped = (int.from_bytes(fresh.tokens) ^ int.from_bytes(stored.tokens)).bit_count()

    assert tables("old.db") == tables("new.db")
    assert (fresh.terms, fresh.traits) == (stored.terms, stored.traits)
    assert flipped < 0.15 * 8 * len(stored.tokens)  # Processors round a little differently.
