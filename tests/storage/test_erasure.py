import sqlite3
from contextlib import closing, suppress

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langmem_ext import (
    InputError,
    Memory,
    MemoryCheckpointer,
    MemoryStore,
    NotFoundError,
    Proposal,
    StorageError,
    WriteError,
    memory_tools,
    namespace_label,
)
from langmem_ext.storage import database, erasure, schema, scrubbing
from tests.helpers import FakeModel, calls, chat_graph, finish, python, run, texts, user

NOOR = "noor.qadri@example.com"


@tool
def patient_file():
    """Fetch the patient's file."""
    return "\n".join(f"Visit {n} at the Tralee clinic" for n in range(2000))


def on_disk(folder):
    """Another process reads, because closing a file drops this process's locks on it."""
    code = (
        "import sys, pathlib; print([p.read_bytes() for p in pathlib.Path(sys.argv[1]).iterdir()])"
    )
    return finish(python(code, folder))


def live_a_life(memory):
    """Leave something of Noor's in every table, between rows of Bruno's."""
    noor, bruno, store = memory.user(NOOR), memory.user("bruno"), MemoryStore(memory)
    for number in range(40):
        noor.remember(
            f"Tralee appointment {number} " + "pad " * number, triple=("user", "visits", "Tralee")
        )
        bruno.remember(f"Bruno's note {number}")
    noor.edit(noor.records()[0].id, "Tralee, corrected")
    bruno.remember("My locker is 77")
    tools = [patient_file, *memory_tools(memory)]
    graph = chat_graph(
        memory, FakeModel(replies=[calls("patient_file"), "Tralee it is"]), tools=tools
    )
    graph.invoke({"messages": "My clinic is in Tralee."}, run(f"chat-{NOOR}", NOOR))
    graph.invoke({"messages": "Hello"}, run("chat-bruno", "bruno"))
    memory.shared("team").grant(NOOR, "write")
    memory.shared("team", as_user=NOOR).remember("Tralee has parking")
    memory.shared("team", as_user=NOOR).observe([user("Tralee again")], thread_id=f"team-{NOOR}")
    memory.shared("team").remember("The office opens at nine")
    store.put(("notes", namespace_label(NOOR)), "k", {"text": "Tralee"})
    store.put(("notes", "bruno"), "k", {"text": "Cork"})


def test_erasing_a_user_removes_them_from_everything_and_no_one_else(open_memory):
    memory, other_worker = open_memory(), open_memory()
    live_a_life(memory)
    trace_id = memory.user(NOOR).traces()[0].id
    assert other_worker.user(NOOR).recall("clinic")

    counts = memory.user(NOOR).erase().counts

    assert [name for name, count in counts.items() if not count] == ["jobs"]
    assert other_worker.user(NOOR).recall("clinic") == []
    assert memory.users() == ["bruno"]
    assert MemoryCheckpointer(memory).get(run(f"chat-{NOOR}", NOOR)) is None
    assert texts(memory.shared("team").records()) == ["The office opens at nine"]
    assert memory.user("bruno").recall("locker")[0].text == "My locker is 77"
    assert MemoryCheckpointer(memory).get(run("chat-bruno", "bruno"))
    assert [item.value for item in MemoryStore(memory).search(())] == [{"text": "Cork"}]
    with pytest.raises(NotFoundError):
        memory.trace(trace_id)
    with memory._core.db.read() as conn:
        rows = str(
            [conn.execute(table.select()).all() for table in schema.metadata.tables.values()]
        )
    assert "Tralee" not in rows
    assert "qadri" not in rows


def test_no_byte_of_an_erased_user_stays_in_the_file_or_its_log(tmp_path):
    with Memory(tmp_path / "a.db") as memory, Memory(tmp_path / "a.db") as other_worker:
        live_a_life(memory)
        other_worker.user(NOOR).recall("clinic")
        assert "Tralee" in on_disk(tmp_path)

        memory.user(NOOR).erase()

        assert [word for word in ("Tralee", "qadri", "Bruno") if word in on_disk(tmp_path)] == [
            "Bruno"
        ]


@pytest.fixture
def rewrites(monkeypatch):
    done, real = [], database.Database.rewrite
    monkeypatch.setattr(database.Database, "rewrite", lambda db: done.append(db) or real(db))
    return done


def test_erasing_no_one_rewrites_the_file_only_if_it_may_hold_their_bytes(local, rewrites):
    local.user("bruno").remember("Something")
    local.user("nobody").erase()
    assert rewrites == []

    MemoryStore(local).put(("notes", "noor"), "k", {"text": "Tralee"})
    MemoryStore(local).delete(("notes", "noor"), "k")
    for _ in range(2):
        local.user("noor").erase()

    assert len(rewrites) == 1


def test_an_erasure_that_does_not_wait_counts_the_same_and_leaves_no_row(open_memory, monkeypatch):
    monkeypatch.setattr(erasure, "_THINNED_AT_ONCE", 7)
    memory = open_memory()
    live_a_life(memory)
    waited = memory.user(NOOR).erase()
    for number in range(30):
        for name in ("one", "two"):
            memory.user(name).remember(f"Tralee {number}")

    assert waited.wait(0) is None
    assert memory.user("one").erase(wait=False) == memory.user("two").erase()
    assert memory.users() == ["bruno"]
    assert len(memory.user("bruno").records()) == 41


def test_erasures_that_do_not_wait_share_one_rewrite_once_the_file_is_quiet(
    tmp_path, monkeypatch, rewrites
):
    monkeypatch.setattr(scrubbing, "QUIET_SECONDS", 300)
    with Memory(tmp_path / "a.db") as memory:
        live_a_life(memory)
        receipts = [memory.user(name).erase(wait=False) for name in (NOOR, "bruno")]
        assert memory.users() == rewrites == []
        with pytest.raises(WriteError, match="not been rewritten"):
            receipts[0].wait(0)

        monkeypatch.setattr(scrubbing, "QUIET_SECONDS", 0)
        with Memory(tmp_path / "a.db"):  # Whichever process opens it takes the work over.
            receipts[1].wait(30)

        assert len(rewrites) == 1
        assert [word for word in ("Tralee", "qadri", "Bruno") if word in on_disk(tmp_path)] == []


def test_flush_does_the_rewrite_that_is_owed(local):
    local.user(NOOR).remember("Tralee")
    receipt = local.user(NOOR).erase(wait=False)

    local.flush()

    assert receipt.wait(0) is None


def test_another_process_drops_its_index_of_an_erased_user_at_its_next_search(open_memory):
    memory, other_worker = open_memory(), open_memory()
    for name in ("noor", "bruno"):
        memory.user(name).remember("Something")
        other_worker.user(name).recall("Something")
    both = other_worker._core.searcher.indexes.nbytes

    memory.user("noor").erase()
    other_worker.user("bruno").recall("Something")

    assert other_worker._core.searcher.indexes.nbytes == both / 2


def test_a_reader_that_pins_the_log_makes_erasure_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "SCRUB_SECONDS", 0)
    with Memory(tmp_path / "a.db") as memory:
        memory.user(NOOR).remember("Tralee")
        with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as reader:
            reader.executescript("BEGIN; SELECT * FROM lm_records")
            with pytest.raises(StorageError, match="erase again"):
                memory.user(NOOR).erase()

        memory.user(NOOR).erase()

        assert (tmp_path / "a.db-wal").stat().st_size == 0


def test_a_running_job_cannot_bring_an_erased_user_back(open_memory):
    def extract(turn):
        memory.user(NOOR).erase()
        return [Proposal(text="Her clinic is in Tralee", quote="Tralee")]

    memory = open_memory(extractor=extract)
    memory.user(NOOR).observe([user("My clinic is in Tralee")], thread_id="T")
    memory.flush()
    memory.close()

    assert open_memory().users() == []


@pytest.mark.parametrize(
    "checkpointer", [None, False, InMemorySaver()], ids=["ours", "none", "stock"]
)
def test_a_run_in_flight_cannot_bring_an_erased_user_back(memory, checkpointer):
    model = FakeModel(replies=[lambda prompt: memory.user(NOOR).erase() and "Noted, Tralee"])
    graph = chat_graph(memory, model, checkpointer=checkpointer)

    with suppress(WriteError):
        graph.invoke(
            {"messages": "My clinic is in Tralee."},
            run("T", NOOR),
            durability=None if checkpointer is False else "sync",
        )

    assert memory.users() == []
    graph.invoke({"messages": "I am new here"}, run("T", NOOR))
    assert "Tralee" not in model.last
    assert texts(memory.user(NOOR).records(kinds=["episode"])) == ["ok", "I am new here"]


def erased_items(memory, user_id, namespaces, **options):
    store = MemoryStore(memory, fields=(), **options)
    for namespace in namespaces:
        store.put(tuple(namespace.split("/")), "k", {})
    left = memory.user(user_id).erase().related
    return sorted(set(namespaces) - {"/".join(n) for n in store.list_namespaces()}), left


@pytest.mark.parametrize(
    ("user_id", "namespaces", "erased", "reported"),
    [
        ("7", ["org/7/user/2", "notes/7", "7/drafts"], ["7/drafts", "notes/7"], ["org/7/user/2"]),
        ("memories", ["memories/ana", "memories/bo"], [], ["memories/ana", "memories/bo"]),
        ("memories", ["ana/memories", "bo/memories"], [], ["ana/memories", "bo/memories"]),
        ("memories", ["memories/ana"], [], ["memories/ana"]),
        ("ana", ["memories/ana", "memories/bo"], ["memories/ana"], []),
        ("ana", ["dm/known/ana"], [], ["dm/known/ana"]),
        ("a@b", ["org/7/a@b"], ["org/7/a@b"], []),
    ],
)
def test_an_item_that_may_be_another_users_is_left_and_reported(
    memory, user_id, namespaces, erased, reported
):
    memory.user("known").remember("Something")

    assert erased_items(memory, user_id, namespaces) == (erased, tuple(f"{n}/k" for n in reported))


def test_a_declared_namespace_says_exactly_whose_an_item_is_in_every_process(open_memory):
    MemoryStore(open_memory(), user_namespaces=[("org", "{org_id}", "user", "{user_id}")])
    namespaces = ["org/7/user/2", "org/2/user/7", "org/7/user/7/drafts"]

    assert erased_items(open_memory(), "7", namespaces) == (sorted(namespaces[1:]), ())
    with pytest.raises(InputError, match="user namespace"):
        MemoryStore(open_memory(), user_namespaces=[("org", "*")])
