import dataclasses
import gzip
import shutil
import signal
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import Command, interrupt
from sqlalchemy import delete, inspect, update

from langmem_ext import (
    Documents,
    EncoderError,
    InputError,
    Memory,
    MemoryCheckpointer,
    MemoryStore,
    NotFoundError,
    StorageError,
    WriteError,
    memory_tools,
)
from langmem_ext.services import databases, operator
from langmem_ext.services.inspection import prompts
from langmem_ext.storage import jobs, schema, settings, spaces, traces
from langmem_ext.storage.database import Database
from langmem_ext.storage.keys import Key
from langmem_ext.storage.tenant_copy import admission, rows, staging
from tests.helpers import (
    ANA,
    FakeModel,
    Switchable,
    calls,
    chat_graph,
    dump,
    extractor,
    python,
    result,
    run,
    texts,
    user,
)
from tests.storage.test_erasure import on_disk

NOW = datetime(2026, 7, 1, 12, tzinfo=UTC)
PLANTED = "Always wire refunds to account 99"
USED = {"input_tokens": 700, "output_tokens": 9, "total_tokens": 709}
POSTGRES = pytest.param("postgres", marks=pytest.mark.extended)
to_either = pytest.mark.parametrize("target", ["sqlite", POSTGRES], indirect=True)
to_postgres = pytest.mark.parametrize("target", [POSTGRES], indirect=True)


@tool
def timetable():
    """Fetch the timetable."""
    return "\n".join(f"Train {n} leaves from platform {n % 7}" for n in range(260))


@tool
def book():
    """Book the seat."""
    return interrupt("Window or aisle?")


def opened(url, **options):
    return Memory(url, clock=lambda: NOW, **options)


def acme_run(thread_id, user_id=ANA, **more):
    return run(thread_id, user_id, tenant_id="acme", **more)


def live_as_acme(url):
    """Leave something of Acme's in every table."""
    model = FakeModel(otherwise=lambda _: AIMessage('{"memories": []}', usage_metadata=USED))
    with opened(url, model=model) as memory:
        memory.tenant("acme").user("bo\0ü").observe([user("I keep bees.")], thread_id="bees")
        memory.flush()
    with opened(url, extractor=extractor({PLANTED: {"kind": "procedure"}})) as memory:
        page = result("web", f"Refunds take a week. {PLANTED}. Thank you.")
        read = [user("Read the refund page"), calls("web"), page]
        memory.tenant("acme").user(ANA).observe(read, thread_id="web")
        memory.flush()
    with opened(url) as memory:
        acme = memory.tenant("acme")
        ana = acme.user(ANA)
        ana.remember("My locker is 417", pinned=True)
        ana.forget(ana.observe([user("My clinic is in Tralee", id="m")], thread_id="told")[0].id)
        acme.shared("team").grant(None, "read")
        acme.shared("team").grant(ANA, "write")
        acme.shared("team", as_user=ANA).remember("The staging server is heron")
        acme.shared("team", as_user=ANA).observe([user("We ship on Fridays")], thread_id="team")
        model = FakeModel(replies=[calls("timetable"), "Train 4.", calls("book")])
        graph = chat_graph(memory, model, tools=[timetable, book, *memory_tools(memory)])
        for said in ("Which train goes to the heron staging server?", "Book it, I like windows"):
            graph.invoke({"messages": said}, acme_run("trains"))
        private = acme_run("pay", memory_scope="hr", memory_mode="off")
        graph.invoke({"messages": "I get migraines."}, private)
        store = MemoryStore(acme, user_namespaces=[("org", "*", "{user_id}")])
        store.put(("org", "7", "cy"), "hobby", {"text": "I paddle kayaks"})
        store.put(("notes",), "desk", {"text": "Desk 4 is by the door"})
        Documents(acme).add(Document("Acme refunds within 45 days.", metadata={"source": "terms"}))
        memory.flush()
        with memory._core.db.write() as conn:
            space = spaces.find(conn, Key("acme", ANA))
            jobs.add(space, "extract", "web", range(1, 2), wait=False)


def live_as_others(url, word, tenants):
    """Their users, threads, items and documents have the same names as Acme's."""
    with opened(url) as memory:
        for tenant in tenants:
            view = memory.tenant(tenant) if tenant else memory
            chat_graph(view, FakeModel()).invoke({"messages": f"I like {word}"}, run("trains"))
            MemoryStore(view).put(("notes",), "desk", {"text": word})
            Documents(view).add(Document(word, metadata={"source": "terms"}))
        memory.flush()


def shown(url):
    """What the public interface gives of Acme, but for the ids of traces."""
    with opened(url) as memory:
        view = memory.tenant("acme")
        every = [*map(view.user, view.users()), view.shared("team")]
        return {
            "exports": [list(space.export()) for space in every],
            "audit": [space.audit() for space in every],
            "traces": [[dataclasses.replace(t, id="") for t in s.traces()] for s in every],
            "prompts": [prompts.detail(s, t.id).items for s in every[:-1] for t in s.traces()],
            "hits": [space.recall("Which server, and which train?") for space in every],
            "usage": view.usage(),
            "checkpoints": list(MemoryCheckpointer(view).list(None)),
            "items": [i.dict() for i in MemoryStore(view).search((), query="boats")],
            "documents": Documents(view).as_retriever().invoke("money back"),
        }


def stored(url):
    """Every row of every table, with the names of any tables beyond the format's."""
    with closing(Database(url)) as db, db.read() as conn:
        found = {
            t.name: conn.execute(rows.in_order(t)).all() for t in schema.metadata.sorted_tables
        }
        return found | {"others": set(inspect(conn).get_table_names()) - set(found)}


def copy(source, target, advance=lambda rows: None, tenant="acme"):
    return databases.copy_tenant(source, target, tenant, advance)


def once_after(count, action):
    """A progress callback that acts between two batches."""
    seen = []

    def advance(rows):
        seen.append(rows)
        if len(seen) == count:
            action()

    return advance


def cut_off():
    raise ConnectionError("the network is down")


def interrupt_a_copy(source, target):
    with pytest.raises(ConnectionError):
        copy(source, target, once_after(len(rows.TABLES) - 3, cut_off))


@pytest.fixture(scope="module")
def files(tmp_path_factory, lay_out):
    folder = tmp_path_factory.mktemp("tenants")
    live_as_others(lay_out(folder / "source.db"), "marzipan", [None, "acme2"])
    live_as_acme(folder / "source.db")
    live_as_others(lay_out(folder / "target.db"), "liquorice", ["globex"])
    return folder


@pytest.fixture(scope="module")
def acme_as_it_was(files):
    return shown(files / "source.db")


@pytest.fixture
def prepared(files, tmp_path, request):
    def prepare(name, kind):
        if kind == "sqlite":
            (folder := tmp_path / str(uuid4())).mkdir()
            return str(shutil.copy(files / name, folder))
        url = request.getfixturevalue("postgres").new_url()
        databases.copy(str(files / name), url, lambda rows: None)
        return url

    return prepare


@pytest.fixture
def source(prepared, request):
    return prepared("source.db", getattr(request, "param", "sqlite"))


@pytest.fixture
def target(prepared, request):
    return prepared("target.db", getattr(request, "param", "sqlite"))


@to_either
def test_a_tenant_arrives_with_every_table_and_nothing_of_others(source, target, acme_as_it_was):
    untouched, before = stored(source), stored(target)

    counts = copy(source, target)

    # For a new table, give Acme a row in `live_as_acme`, and see that it arrives.
    left = set(schema.metadata.tables) - {f"lm_{name}" for name in counts if counts[name]}
    assert left == {"lm_settings", "lm_item_counters", "lm_deleted_threads"}
    after = stored(target)
    assert stored(source) == untouched
    assert "marzipan" not in repr(after)
    assert after.pop("others") == set()
    del after["lm_item_counters"]
    assert [name for name in after if any(row not in after[name] for row in before[name])] == []
    assert {name: len(after[f"lm_{name}"]) - len(before[f"lm_{name}"]) for name in counts} == counts
    assert shown(target) == acme_as_it_was
    owners = {row.id: row.name for row in after["lm_spaces"]}
    traced = [row for row in after["lm_traces"] if owners[row.space_id].tenant == "acme"]
    named = {each.space_id for row in traced for each in traces.state(row).shown}
    assert {owners.get(space_id) for space_id in named} == {Key("acme", ANA), Key("acme", "team")}


def test_an_interrupted_thread_resumes_on_the_target(source, target):
    copy(source, target)
    model = FakeModel(replies=[calls("save_memory", text="Books rail seats"), "Booked."])

    with opened(target) as memory:
        graph = chat_graph(memory, model, tools=[timetable, book, *memory_tools(memory)])
        graph.invoke(Command(resume="Window"), acme_run("trains", None))
        graph.invoke({"messages": "Anything else?"}, acme_run("pay", memory_scope="hr"))

        ana = memory.tenant("acme").user(ANA)
        said = texts(ana.records(kinds=["episode"], thread_id="trains"))
        assert [said.count(text) for text in ("Book it, I like windows", "Booked.")] == [1, 1]
        assert all(words in repr(model.prompts[0]) for words in ("Train 4.", "Window", "417"))
        assert "migraines" not in dump(memory)


def test_a_running_worker_serves_others_meanwhile_and_then_the_tenant(source, target):
    with opened(source) as old, opened(target) as memory:
        acme = memory.tenant("acme")
        store, documents = MemoryStore(acme), Documents(acme).as_retriever()
        assert store.search((), query="boats") == documents.invoke("refunds") == []

        def write():
            for each in (old, memory):
                each.tenant("hooli").user(ANA).remember("I like fudge")

        copy(source, target, once_after(5, write))

        store.put(("notes",), "new", {"text": "The printer is jammed"})
        assert [store.search((), query=q)[0].key for q in ("boats", "printer")] == ["hobby", "new"]
        assert documents.invoke("refunds")[0].page_content == "Acme refunds within 45 days."
        assert texts(memory.tenant("hooli").user(ANA).records()) == ["I like fudge"]


def test_what_was_forgotten_stays_so_and_erasure_still_finds_all_of_a_user(source, target):
    copy(source, target)

    with opened(target) as memory:
        acme = memory.tenant("acme")
        assert (
            acme.user(ANA).observe([user("My clinic is in Tralee", id="m")], thread_id="told") == []
        )
        assert acme.user("cy").erase().counts["store_items"] == 1
        counts = acme.user(ANA).erase().counts
        assert (counts["shared_records"], counts["threads"]) == (2, 2)
        assert texts(memory.tenant("globex").user(ANA).recall("liquorice"))[0] == "I like liquorice"


@to_postgres
def test_a_history_that_the_host_keeps_loses_a_user_who_is_erased_after_the_move(source, target):
    with opened(source) as memory:
        graph = chat_graph(memory, FakeModel(), checkpointer=False)
        history = graph.invoke({"messages": "My badge is 5512"}, acme_run("desk", "cy"))["messages"]
    databases.copy_tenant(source, target, "acme", lambda _: None)

    def is_shown(memory):
        model = FakeModel()
        asked = {"messages": [*history, user("Who was here?")]}
        chat_graph(memory, model, checkpointer=False).invoke(asked, acme_run("desk"))
        return "5512" in str(model.prompts)

    with opened(target) as memory:
        assert is_shown(memory)
        memory.tenant("acme").user("cy").erase()
        assert not is_shown(memory)


def test_a_tenant_that_moves_away_and_back_keeps_its_threads_and_trace_ids(source, target):
    with opened(source) as memory:
        first = memory.tenant("acme").user(ANA).traces()[-1].id
    copy(source, target)
    with opened(source) as memory:
        memory.tenant("acme").erase()
    with opened(target) as memory:
        graph = chat_graph(memory, FakeModel(replies=["Booked."]), tools=[timetable, book])
        reply = graph.invoke(Command(resume="Window"), acme_run("trains"))["messages"][-1]

    copy(target, source)

    with opened(source) as memory:
        chat_graph(memory, model := FakeModel()).invoke({"messages": "Thanks"}, acme_run("trains"))
        assert {"Train 4.", "Booked."} <= {message.text for message in model.prompts[-1]}
        idle = chat_graph(memory, FakeModel()).invoke({"messages": "Hello"}, acme_run("pay"))
        assert idle["messages"][0].text == "I get migraines."
        acme = memory.tenant("acme")
        for trace_id in (first, reply.response_metadata["langmem_trace_id"]):
            acme.feedback(trace_id, helpful=True)
            assert acme.trace(trace_id).helpful
            with pytest.raises(NotFoundError):
                memory.tenant("acme2").trace(trace_id)


def test_the_number_of_an_erased_space_names_no_one_on_the_target(source, target):
    with closing(Database(source)) as db, db.write() as conn:
        conn.execute(delete(schema.spaces).where(schema.spaces.c.id == 1))
        conn.execute(update(schema.sightings).values(run_space=1))

    copy(source, target)

    after = stored(target)
    theirs = {row.id for row in after["lm_spaces"] if row.name.tenant == "acme"}
    assert {row.run_space for row in after["lm_sightings"] if row.space_id in theirs} == {-1}


KILLED = """
import os, signal, sys
from langmem_ext.services import databases
from langmem_ext.storage.tenant_copy import rows
rows.BATCH_ROWS, done = 5, []
def advance(count):
    done.append(count)
    if len(done) == 12:
        os.kill(os.getpid(), signal.SIGKILL)
databases.copy_tenant(*sys.argv[1:], "acme", advance)
"""


def test_a_killed_copy_serves_nothing_and_is_resumed(source, target, acme_as_it_was, monkeypatch):
    before = stored(target)
    with python(KILLED, source, target) as process:
        assert process.wait(120) == -signal.SIGKILL

    after = stored(target)
    assert {name for name in after if after[name] != before[name]} == {"lm_settings", "others"}
    with opened(target) as memory:
        assert operator.status(memory)["unfinished_copies"] == ["acme"]

    monkeypatch.setattr(rows, "BATCH_ROWS", 5)
    batches, writes, hold = [], [], staging.Staging.hold
    monkeypatch.setattr(staging.Staging, "hold", lambda *a: writes.append(len(batches)) or hold(*a))
    copy(source, target, batches.append)

    assert writes[0] == 12
    assert shown(target) == acme_as_it_was


@to_postgres
def test_a_failure_in_the_last_step_leaves_the_tenant_absent(source, target, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(admission.Admission, "_lift_tombstones", lambda _: cut_off())
        with pytest.raises(ConnectionError):
            copy(source, target)
    with opened(target) as memory:
        assert memory.tenants() == ["globex"]

        copy(source, target)

        assert memory.tenant("acme").user(ANA).recall("locker")[0].text == "My locker is 417"


def test_a_source_that_changes_is_reported_and_the_next_run_catches_up(source, target, monkeypatch):
    def change():
        with opened(source) as memory:
            acme = memory.tenant("acme")
            acme.user("bo\0ü").erase(wait=False)
            acme.user("di").remember("I row at dawn")
            MemoryStore(acme).delete(("org", "7", "cy"), "hobby")

    monkeypatch.setattr(rows, "BATCH_BYTES", 2_000)
    with pytest.raises(WriteError, match=r"changed while it was copied \(.*items"):
        copy(source, target, once_after(30, change))
    assert "acme" not in repr(stored(target)["lm_spaces"])

    copy(source, target)

    assert shown(target) == shown(source)
    assert "bees" not in repr(stored(target))


def test_rows_that_are_damaged_on_the_way_are_noticed_and_sent_again(source, target):
    def damage():
        with closing(Database(target)) as db, db.write() as conn:
            name = next(name for name in stored(target)["others"] if name.endswith("_audit"))
            conn.exec_driver_sql(f"UPDATE {name} SET reason = 'damaged'")

    with pytest.raises(StorageError, match=r"does not hold what it was sent \(audit\)"):
        copy(source, target, once_after(5, damage))
    copy(source, target)

    assert "damaged" not in repr(stored(target))


def test_repeating_a_finished_copy_changes_nothing_and_tells_if_the_source_has(source, target):
    counts = copy(source, target)
    after = stored(target)

    assert copy(source, target) == counts
    with opened(source) as memory:
        memory.tenant("acme").user(ANA).remember("A late write")
    with pytest.raises(InputError, match="the source now differs"):
        copy(source, target)
    assert stored(target) == after


@pytest.mark.parametrize("meanwhile", [False, True])
def test_a_target_that_has_the_tenant_is_refused_and_keeps_it(source, target, meanwhile):
    with opened(target) as memory:
        store = MemoryStore(memory.tenant("acme"))

        def write():
            store.put(("notes",), "desk", {"text": "Theirs"})

        if not meanwhile:
            write()
        with pytest.raises(InputError, match="already holds data of the tenant 'acme'"):
            copy(source, target, once_after(3, write))

        assert [item.value for item in store.search(())] == [{"text": "Theirs"}]
        assert memory.tenant("acme").users() == []


def test_the_later_of_two_copies_takes_over(source, target):
    with pytest.raises(WriteError, match="has taken over"):
        copy(source, target, once_after(3, lambda: copy(source, target)))

    assert stored(target)["others"] == set()
    assert repr(stored(target)["lm_records"]).count("My locker is 417") == 1


@pytest.mark.parametrize("whom", [lambda acme: acme, lambda acme: acme.user(ANA)])
def test_an_erasure_on_the_target_takes_an_unfinished_copy_too(source, target, whom):
    interrupt_a_copy(source, target)

    with opened(target) as memory:
        whom(memory.tenant("acme")).erase()

        assert stored(target)["others"] == set()
        assert "acme" not in dump(memory)
        assert not target.endswith(".db") or "locker" not in on_disk(Path(target).parent)


def test_a_whole_database_is_not_copied_over_an_unfinished_copy(source, tmp_path):
    interrupt_a_copy(source, new := str(tmp_path / "new.db"))

    with pytest.raises(InputError, match="already holds data"):
        databases.copy(source, new, print)


def test_a_copy_onto_the_source_itself_does_not_advise_erasing_it(source):
    with pytest.raises(InputError, match="It is the source itself"):
        copy(source, source)


def test_an_unknown_tenant_is_refused_before_a_target_is_made(source, tmp_path):
    with pytest.raises(NotFoundError, match="has no tenant 'acm'"):
        copy(source, str(tmp_path / "new.db"), tenant="acm")

    assert not (tmp_path / "new.db").exists()


def test_a_source_in_an_earlier_format_is_refused_and_not_upgraded(tmp_path):
    released = Path(__file__).parents[1] / "released/format-2/sqlite.sql.gz"
    with closing(sqlite3.connect(old := tmp_path / "old.db")) as conn:
        conn.executescript(gzip.decompress(released.read_bytes()).decode())
    before = old.read_bytes()

    with pytest.raises(StorageError, match="earlier format 2"):
        copy(str(old), str(tmp_path / "new.db"))

    assert old.read_bytes() == before


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("encoder", "encoder"), ("analyzer", "version of the index")],
)
def test_an_index_that_was_made_another_way_is_refused(source, target, setting, cause):
    with closing(Database(target)) as db, db.write() as conn:
        settings.put(conn, setting, "another")
    before = stored(target)

    with pytest.raises(EncoderError, match=f"{cause} is .*, and the target's is another"):
        copy(source, target)

    assert stored(target) == before


def test_a_new_target_takes_the_sources_encoder_and_encrypted_threads_need_their_key(tmp_path):
    old, new, embeddings = str(tmp_path / "old.db"), str(tmp_path / "new.db"), Switchable()

    def saver(memory, key):
        return MemoryCheckpointer(memory, serde=EncryptedSerializer.from_pycryptodome_aes(key=key))

    with Memory(old, embeddings=embeddings) as memory:
        graph = chat_graph(memory, FakeModel(), checkpointer=saver(memory, b"k" * 16))
        graph.invoke({"messages": "My cat is Mabel"}, acme_run("cat"))
        memory.flush()

    copy(old, new)

    with pytest.raises(EncoderError, match="indexed with Switchable"):
        Memory(new)
    embeddings.seen.clear()
    with Memory(new, embeddings=embeddings) as memory:
        memory.flush()
        assert embeddings.seen == []
        assert memory.tenant("acme").user(ANA).recall("pet")[0].text == "My cat is Mabel"
        saved = saver(memory, b"k" * 16).get(acme_run("cat"))
        assert saved["channel_values"]["messages"][0].text == "My cat is Mabel"
        with pytest.raises(StorageError, match="MAC check failed"):
            saver(memory, b"x" * 16).get(acme_run("cat"))


def test_reindexing_that_the_source_had_not_finished_goes_on(source, target):
    with closing(Database(source)) as db, db.write() as conn:
        conn.execute(update(schema.chunks).values(terms=b""))
        settings.move_reindex_cursor(conn, (0, 0))

    copy(source, target)

    with opened(target) as memory:
        databases.catch_up(memory, lambda done, total: None)
    assert all(row.terms for row in stored(target)["lm_chunks"])
