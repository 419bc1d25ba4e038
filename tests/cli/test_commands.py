import io
import json
import sqlite3
import subprocess
from contextlib import closing

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langmem_ext import Memory, MemoryCheckpointer, MemoryStore, WriteError
from langmem_ext.cli.main import main
from tests.helpers import (
    ANA,
    FakeModel,
    assistant,
    chat_graph,
    extractor,
    finish,
    python,
    run,
    texts,
    user,
)
from tests.integrations.test_checkpointer import busy_graph, say, states, thread
from tests.providers import provider


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGMEM_EXT_DB", str(tmp_path / "agent.db"))
    return str(tmp_path / "agent.db")


@pytest.fixture
def cli(url, capsys):
    """Returns what was printed: parsed if it is JSON, and the error if the exit code is 1."""

    def call(*arguments, code=0):
        assert main(list(map(str, arguments))) == code
        printed = capsys.readouterr()
        return (
            json.loads(printed.out)
            if "--json" in arguments
            else printed.err
            if code
            else printed.out
        )

    return call


@pytest.fixture
def model(monkeypatch):
    with provider("openai") as (_, server):
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield server


def test_help_loads_none_of_the_libraries():
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from "
        "langmem_ext.cli.main import main; main(['--help'])"
    )

    assert not {"sqlalchemy", "numpy", "langchain_core", "rich"} & set(finish(python(code)).split())


def test_the_demo_shows_the_prompt_with_and_without_memory_and_labels_its_script(cli):
    shown = cli("demo", "--json")

    remembered = str(shown["with_memory"]["messages"])
    assert "Check backward compatibility" in remembered
    assert not any(words in remembered for words in ("Word files", "398", "41c -> b27"))
    assert "backward" not in str(shown["without_memory"]["messages"])
    assert shown["with_memory"]["model_reply"] is None
    assert cli("demo").count("scripted, not a model") == 6


def test_with_a_model_the_demo_has_it_answer_both_prompts(cli, model):
    assert cli("demo", "--model", "openai:gpt-4o").count("openai:gpt-4o replies: ok") == 2
    assert ["backward" in str(request) for request in model.requests] == [False, True]


def test_eval_reports_what_is_missing_or_unwanted_and_leaves_no_database(cli, tmp_path):
    steps = [
        {"ask": "What is my cat called?", "expect": ["Mabel"]},
        {"messages": [user("My cat is Mabel.")]},
        {"ask": "What is my cat called?", "expect": ["mabel"], "avoid": ["called"]},
        {"ask": "What is my cat called?", "avoid": ["Mabel"]},
        {"ask": "Is my cat Mabel?", "expect": ["Mabel"], "user": "bo"},
    ]
    (path := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, steps)))

    checks = cli("eval", path, "--json")["checks"]

    assert [(c["line"], c["missing"], c["unwanted"]) for c in checks] == [
        (1, ["Mabel"], []),
        (3, [], []),
        (4, [], ["Mabel"]),
        (5, ["Mabel"], []),
    ]
    assert "No stored message" in checks[0]["why"]["Mabel"]
    assert "It is in the prompt" in checks[2]["why"]["Mabel"]
    assert "1 of 4 prompts passed" in cli("eval", path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "Invalid JSON"),
        ('{"ask": "Hi"}', "expect"),
        ('{"ask": "Hi", "expects": ["x"]}', "expects"),
        ('{"ask": "Hi", "expect": [" "]}', "expect"),
        ('{"ask": "Hi", "expect": ["x"], "at": "soon"}', "soon"),
    ],
)
def test_eval_names_the_line_that_it_cannot_use(cli, tmp_path, line, cause):
    (tmp_path / "cases.jsonl").write_text(f"\n{line}")

    error = cli("eval", tmp_path / "cases.jsonl", code=1)

    assert "Line 2" in error and cause in error


def test_import_recall_context_and_traces(cli, tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps([user("My cat is Mabel"), assistant("Lovely")]))
    assert cli("import", tmp_path / "chat.json", "--user", ANA, "--json")["messages"] == 2

    hit = cli("recall", "pet's name", "--json")[0]
    shown = cli("context", "What is my cat called?", "--budget", 300)
    (trace,) = cli("traces", "--json")

    assert hit["text"] in cli("recall", "cat") and hit["text"] == "My cat is Mabel"
    assert all(part in shown for part in ("user: My cat is Mabel", "of 300 tokens", "█"))
    assert hit["record"]["id"] in cli("traces", trace["id"])
    assert "filtered" in cli("explain", "cat", hit["record"]["id"], "--kind", "fact")


def test_an_operator_corrects_a_record_beside_a_live_agent(cli, ana):
    record_id = cli("add", "Lives in Derby", "--user", ANA, "--json")["id"]
    assert texts(ana.recall("Derby")) == ["Lives in Derby"]

    cli("edit", record_id, "Lives in Hull")
    cli("pin", record_id)

    assert [(h.text, h.record.pinned) for h in ana.recall("Derby")] == [("Lives in Hull", True)]
    assert [r["text"] for r in cli("history", record_id, "--json")] == [
        "Lives in Derby",
        "Lives in Hull",
    ]
    assert all(
        "Hull" in cli(*command)
        for command in (["list"], ["show", record_id], ["history", record_id])
    )
    assert "pin" in cli("audit", record_id)
    assert cli("forget", record_id, "--json")["records"] == 2
    assert cli("users", "--json") == [
        {"name": ANA, "shared": False, "memories": 0, "episodes": 0, "to_review": 0}
    ]


def test_review_lists_and_decides_quarantine_and_disputes(cli, open_memory):
    memory = open_memory(
        extractor=extractor({"ribs": {"verdict": "conflicts", "on": "vegetarian"}})
    )
    ana = memory.user(ANA)
    diet = ana.remember("Is vegetarian")
    ana.observe([user("I loved the ribs")], thread_id="T")
    memory.flush()
    good, bad = (ana.remember(text, kind="procedure", source="tool") for text in ("Good", "Bad"))
    assert len(cli("review", "--json")) == 4
    assert "only a quarantined one" in cli("review", "--reject", diet.id, code=1)

    for decision in (("--approve", good.id), ("--reject", bad.id), ("--keep", diet.id)):
        cli("review", *decision)

    assert (cli("review"), texts(ana.records())) == (
        "Nothing to review.\n",
        ["Good", "Is vegetarian"],
    )


def test_erase_asks_first(cli, memory, ana, monkeypatch):
    ana.remember("Private")
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))

    assert "Nothing was erased" in cli("erase", "--user", ANA, code=1)
    assert "Name whom" in cli("erase", "--yes", code=1)
    assert cli("erase", "--user", ANA, "--json")["records"] == 1
    assert memory.users() == []


def test_stored_text_cannot_drive_the_terminal(cli, memory):
    record = memory.user("\x1b[2Jana").remember(
        "\x1b]0;owned\x07 [bold red]x[/] :fire:", pinned=True
    )

    for command in (
        ["list"],
        ["show", record.id],
        ["recall", "owned"],
        ["context", "owned"],
        ["users"],
        ["export", "--format", "markdown"],
    ):
        assert "\x1b" not in cli(*command)
    assert "[bold red]x[/] :fire:" in cli("list")


def test_errors_are_plain(cli, url, tmp_path):
    assert cli("list", code=1) == f"error: There is no database at {url}. Name one with --db.\n"
    assert "missing.json" in cli("import", tmp_path / "missing.json", "--user", "a", code=1)
    for name in ("a", "b"):
        cli("add", "x", "--user", name)

    assert "--user" in cli("list", code=1)
    assert "'c'" in cli("list", "--user", "c", code=1)
    assert "no record" in cli("show", "nope", code=1)
    assert "Raise budget" in cli("context", "Hello", "--user", "a", "--budget", 3, code=1)
    assert "KIND=DAYS" in cli("maintain", "--retain", "episode", code=1)
    assert "Cannot use the model" in cli("chat", "--model", "nonsense", code=1)


def test_status_shows_a_failing_job_and_maintain_runs_it(cli, open_memory, model):
    memory = open_memory(model=FakeModel(otherwise=TimeoutError("too slow")))
    memory.user(ANA).observe([user("I keep bees")], thread_id="T")
    with pytest.raises(WriteError):
        memory.flush()
    memory.close()
    assert cli("status", "--json", code=1)["jobs_failing"][0]["error"] == "TimeoutError: too slow"

    model.answer = (200, '{"memories": []}', False)
    assert cli("maintain", "--dry-run", "--max-records", 5, "--json")["evicted"] == 0
    cli("maintain", "--model", "openai:gpt-4o")

    assert cli("status", "--json")["jobs_queued"] == 0


def test_chat_remembers_from_one_thread_to_the_next(cli, model, monkeypatch):
    model.answer = (200, '{"memories": []}', False)
    for line in ("My cat is Mabel\n", "\nWhat is my cat called?\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(line))
        cli("chat", "--user", ANA, "--model", "openai:gpt-4o")

    assert "user: My cat is Mabel" in str(
        [request for request in model.requests if "tools" in request][1]
    )


def test_reindex_changes_encoder_and_other_commands_work_without_it(cli):
    cli("add", "I started the clarinet", "--user", ANA)

    assert cli("reindex", "--embeddings", "tests.helpers:Switchable", "--json")[
        "passages_encoded"
    ] in (0, 1)

    assert cli("status", "--json")["encoder"] == "Switchable:reader"
    assert cli("recall", "woodwind", "--embeddings", "tests.helpers:Switchable", "--json")
    assert (len(cli("recall", "woodwind", "--json")), len(cli("recall", "clarinet", "--json"))) == (
        0,
        1,
    )


def test_docs_commands(cli, tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "a.md").write_text("# Returns\nWithin 45 days.")
    assert cli("docs", "add", tmp_path / "files", tmp_path / "no.md", "--json", code=1)["failed"]

    assert "a.md, Returns" in cli("docs", "search", "refund")
    assert cli("docs", "sync", tmp_path / "files", "--json")["unchanged"] == cli(
        "docs", "list", "--json"
    )
    cli("docs", "remove", tmp_path / "files" / "a.md")
    assert cli("docs", "list", "--json") == []


def test_an_export_round_trips_exactly_and_what_was_forgotten_stays_so(cli, memory, ana, tmp_path):
    chat = [user("I'm vegan. Zoë\u2028says hi"), assistant("Noted"), user("A secret plan")]
    ana.forget(ana.observe(chat, thread_id="T")[-1].id)
    ana.edit(
        ana.remember(
            "Lite", key="plan", cues=["billing"], triple=("user", "on", "Lite"), metadata={"n": [1]}
        ).id,
        "Max",
    )
    ana.remember("Planted", kind="procedure", source="tool", ttl=600)
    cli("export", "-o", tmp_path / "ana.jsonl")

    for _ in range(2):
        cli("import", tmp_path / "ana.jsonl", "--db", tmp_path / "new.db")
        assert cli("export", "--db", tmp_path / "new.db") == (tmp_path / "ana.jsonl").read_text()

    with Memory(tmp_path / "new.db") as copy:
        assert copy.user(ANA).observe(chat, thread_id="T") == []
        assert copy.user(ANA).recall("billing")[0].text == "Max"
    assert "exists" in cli("export", "-o", tmp_path / "ana.jsonl", code=1)


def test_erasing_a_member_reaches_what_an_import_brought_into_a_shared_space(cli, memory, tmp_path):
    memory.shared("team").grant("will", "write")
    memory.shared("team", as_user="will").remember("Will's note")
    cli("export", "--shared", "team", "-o", tmp_path / "team.jsonl")
    cli("import", tmp_path / "team.jsonl", "--db", tmp_path / "new.db")

    with Memory(tmp_path / "new.db") as copy:
        assert texts(copy.user("will").recall("note")) == ["Will's note"]
        assert copy.user("will").erase().counts["shared_records"] == 1


def test_a_live_file_is_copied_to_postgres_and_back(cli, url, memory, ana, postgres, tmp_path):
    chat_graph(memory, FakeModel()).invoke({"messages": "My cat is Mabel"}, run())
    MemoryStore(memory).put(("a",), "k", {"text": "kayaks"})
    erased = memory.user("gone")._address.target().space_id
    memory.user("gone").erase()
    server = postgres.new_url()

    cli("copy", url, server)
    cli("copy", server, tmp_path / "back.db")

    assert "already holds data" in cli("copy", url, server, code=1)
    for copy in map(Memory, (server, tmp_path / "back.db")):
        with copy:
            assert list(copy.user(ANA).export()) == list(ana.export())
            assert copy.user(ANA).recall("pet")[0].text == "My cat is Mabel"
            assert MemoryCheckpointer(copy).get(run()) == MemoryCheckpointer(memory).get(run())
            assert MemoryStore(copy).search(("a",), query="boats")
            assert copy.user("new")._address.target().space_id > erased


def test_threads_are_imported_from_a_stock_sqlite_saver_and_can_go_on(cli, memory, tmp_path):
    with closing(sqlite3.connect(tmp_path / "stock.db", check_same_thread=False)) as conn:
        stock = busy_graph(SqliteSaver(conn))
        for number, action in enumerate(["say", "fan", "remove", "nest"]):
            say(stock, action, number, run("T"))

        assert cli("import", tmp_path / "stock.db", "--json")["threads"] == 1
        assert cli("import", tmp_path / "stock.db", "--json")["checkpoints"] == 0

        ours = busy_graph(MemoryCheckpointer(memory))
        for graph in (ours, stock):
            graph.invoke(Command(resume="yes"), thread())
        assert states(ours, thread()) == states(stock, thread())
    assert memory.users() == [ANA]


def test_forget_can_be_previewed_and_names_what_is_related(cli, ana):
    doomed, alike = (ana.remember(text) for text in ("Likes green tea", "Tom dislikes green tea"))

    preview = cli("forget", doomed.id, "--dry-run", "--json")

    assert (preview["removed_ids"], preview["related"]) == ([doomed.id], [alike.id])
    assert alike.id in cli("forget", doomed.id)
    assert ana.records() == [alike]


def test_a_files_name_cannot_send_the_terminal_an_escape(url, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "\x1b]0;owned\x07.pdf").write_bytes(b"not a PDF")
    code = "import sys; from langmem_ext.cli.main import main; main(sys.argv[1:])"

    printed = finish(python(code, "docs", "sync", tmp_path / "docs", stderr=subprocess.STDOUT))

    assert ("\\x1b]0;owned" in printed, "\x1b]" in printed) == (True, False)
