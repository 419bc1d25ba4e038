import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest

from langmem_ext import InputError, Memory, MemoryCheckpointer, StorageError
from langmem_ext.storage.migrations import steps as migrations
from tests.helpers import FakeModel, chat_graph, finish, python, run, texts, user
from tests.servers import Postgres, free_port


def execute(path, script):
    with closing(sqlite3.connect(path)) as conn:
        conn.executescript(script)


def newer(path):
    Memory(path).close()
    execute(path, "UPDATE lm_settings SET value = '99' WHERE name = 'format'")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (newer, "Upgrade langmem-ext"),
        (lambda path: execute(path, "CREATE TABLE orders (id)"), "another program's"),
        (
            lambda path: execute(path, "PRAGMA journal_mode=WAL; CREATE TABLE t (id)"),
            "another program's",
        ),
        (lambda path: path.write_text("Dear diary" * 100), "not a database"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_untouched(tmp_path, make, cause):
    make(tmp_path / "x.db")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    with pytest.raises(StorageError, match=cause):
        Memory(tmp_path / "x.db")

    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()

    for path in (tmp_path / "file" / "agent.db", tmp_path):
        with pytest.raises(StorageError, match=path.name):
            Memory(path)
    with pytest.raises(InputError, match="postgresql://"):
        Memory("mysql://localhost/agent")


def test_a_new_file_and_its_log_are_private(tmp_path):
    with Memory(tmp_path / "new folder" / "a?b#.db") as memory:
        memory.user("ana").remember("private")

        modes = [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "new folder").iterdir()]

    assert modes == [0o600] * 3


def test_a_failed_migration_changes_nothing_and_a_good_one_runs_once(open_memory, monkeypatch):
    open_memory().user("ana").remember("kept")
    ran = []

    def step(conn):
        conn.exec_driver_sql("ALTER TABLE lm_records ADD COLUMN extra TEXT")
        ran.append(True)
        if len(ran) == 1:
            conn.exec_driver_sql("SELECT nonsense")

    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, step])
    with pytest.raises(StorageError):
        open_memory()
    open_memory()

    assert texts(open_memory().user("ana").records()) == ["kept"]
    assert len(ran) == 2


def test_an_unreachable_server_is_reported_without_its_password(postgres):
    with pytest.raises(StorageError, match="does not exist") as raised:
        Memory(postgres.url.replace("tester@", "tester:hunter2@") + "_missing")

    assert "hunter2" not in str(raised.value)


def test_threads_that_observe_the_same_conversation_store_it_once(ana):
    history = [user(f"message {number}") for number in range(12)]

    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: (ana.observe(history[:n], thread_id="T"), ana.recall("message")),
                range(2, 13),
            )
        )

    assert texts(ana.records(kinds=["episode"]))[::-1] == [
        message["content"] for message in history
    ]


WORKER = """
import sys
from langmem_ext import Memory
with Memory(sys.argv[1]) as memory:
    team = memory.user("team")
    for n in range(5):
        text = f"Ticket W{sys.argv[2]}-{n} is open"
        team.observe([("user", text)], thread_id=f"T{sys.argv[2]}")
        team.remember(text, key="latest")
        assert team.recall(f"W{sys.argv[2]}-{n}", kinds=["episode"])[0].text == text
"""


@pytest.mark.extended
def test_eight_processes_can_create_write_and_read_one_database(url):
    for worker in [python(WORKER, url, number) for number in range(8)]:
        finish(worker)

    with Memory(url) as memory:
        said = texts(memory.user("team").records(kinds=["episode"]))
        assert sorted(said) == [f"Ticket W{w}-{n} is open" for w in range(8) for n in range(5)]
        assert len(memory.user("team").records()) == 1


def test_a_run_survives_its_idle_connection_being_closed(postgres):
    def drop_connections(prompt):
        postgres.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'idle' AND state = 'idle'"
        )
        return "done"

    with Memory(postgres.new_url() + "&application_name=idle") as memory:
        graph = chat_graph(memory, FakeModel(replies=[drop_connections]))
        graph.invoke({"messages": "hello"}, run(), durability="sync")

        assert (
            MemoryCheckpointer(memory).get(run())["channel_values"]["messages"][-1].content
            == "done"
        )


def test_a_call_made_while_the_server_restarts_waits_for_it(require):
    require("pg_ctl")
    with Postgres() as postgres, Memory(postgres.url) as memory, ThreadPoolExecutor(1) as pool:
        memory.user("ana").remember("before")
        postgres.stop()
        during = pool.submit(memory.user("ana").remember, "during")
        postgres.start()
        during.result()

        assert texts(memory.user("ana").records()) == ["during", "before"]


def test_turns_go_through_pgbouncer_in_transaction_mode(postgres, require):
    require("pgbouncer")

    def talk(name):
        for number in range(8):
            state = graph.invoke({"messages": f"I have {number} goats"}, run(name, name))
        return len(state["messages"]), len(memory.user(name).records(kinds=["episode"]))

    with postgres.pooled() as url, Memory(url) as memory, ThreadPoolExecutor(4) as pool:
        graph = chat_graph(memory, FakeModel())

        assert list(pool.map(talk, "abcd")) == [(16, 16)] * 4


@pytest.mark.parametrize(
    "form",
    [
        "host=127.0.0.1 port={port} user=tester password='hunter 2' dbname=postgres",
        "connect_timeout=5 password=hunter2 host=127.0.0.1 port={port} user=tester dbname=postgres",
        "postgresql+asyncpg://tester:hunter2@127.0.0.1:{port}/postgres?sslmode=disable",
        "postgresql+psycopg2://tester:hunter2@127.0.0.1:{port}/postgres",
        "postgres://tester:hunter2@127.0.0.1:{dead},127.0.0.1:{port}/postgres",
        "postgresql://tester:hunter2@/postgres?host=127.0.0.1,127.0.0.1&port={dead},{port}",
    ],
)
def test_postgres_is_named_in_any_of_its_forms(postgres, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    postgres.execute(f"CREATE DATABASE {(name := f'test_{uuid4().hex}')}")
    form = form.replace("=postgres", f"={name}").replace("/postgres", f"/{name}")

    with Memory(form.format(port=postgres.port, dead=free_port())) as memory:
        memory.user("ana").remember("I keep bees")

        assert "hunter" not in repr(memory)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("url", ["Server=db;Password=hunter2", "host=db password=hunter2 pool=3"])
def test_what_only_looks_like_a_connection_string_makes_no_file(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(InputError) as refusal:
        Memory(url)

    assert ("hunter2" in str(refusal.value), list(tmp_path.iterdir())) == (False, [])
