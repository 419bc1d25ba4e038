"""Hostile input is handled, or refused with our own error, within a cap on time and memory."""

import io
import json
import random
import shutil
import sqlite3
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langmem_ext import (
    ContextNode,
    InputError,
    LangmemError,
    Memory,
    MemoryStore,
    StorageError,
    import_file,
)
from langmem_ext.documents import loaders
from langmem_ext.text.secrets.masker import Masker
from tests.helpers import ANA, FakeModel, calls, chat_graph, finish, python, result, run, user
from tests.released import contents

# Each of these took minutes or gigabytes when its cost was quadratic. The kernel enforces the caps.
CAPPED = """
import resource, sys, time
from pathlib import Path
from langmem_ext import ContextNode, LangmemError, Memory, import_file
from langmem_ext.documents.chunking import chunks_of
from langmem_ext.documents.loaders import load
memory = Memory(":memory:")
ana, folder = memory.user("ana"), Path(sys.argv[1])
ana.recall("Load the encoder")
memory._core.worker.close()  # Encoding a backlog is linear, and slow.
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 600_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 60,) * 2)

for path in sorted(folder.iterdir()):
    try:
        if path.name == "MEMORY.md":
            import_file(ana, path)
        else:
            chunks_of("docs", "source", "title", load(path, path.read_bytes()))
    except LangmemError:
        print(path.name)

dots = [("user", "My locker is 41"), ("assistant", "locker " + "." * 400_000 + "x")]
ana.forget(ana.observe(dots, thread_id="T")[0].id)
many = [("user", "Box 1 is red. " * 20_000), ("assistant", "Box 1 is red. " * 20_000)]
ana.forget(ana.observe(many, thread_id="U")[0].id)
ana.recall("yesterday " * 10_000)
from langmem_ext.text.english.dates import annotate
annotate("yesterday " * 100_000, ana.remember("x").valid_from.date())
"""


def word_file(body):
    packed = io.BytesIO()
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f"<w:document {namespace}>{body}</w:document>")
    return packed.getvalue()


@pytest.mark.extended
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="it reads /proc")
def test_hostile_files_and_messages_stay_within_the_caps(tmp_path):
    span = '<w:tcPr><w:gridSpan w:val="2000000000"/></w:tcPr><w:p><w:r><w:t>x</w:t></w:r></w:p>'
    files = {
        "siblings.html": "<p>A line</p>" * 100_000,
        "nested.html": "<div>" * 100_000 + "</b>" * 100_000,
        "unclosed.html": "<a " * 300_000,
        "spaces.md": "# a" + " " * 500_000 + "b\ntext",
        "heading.md": "# " + "long " * 50_000 + "\n" + "text " * 200_000,
        "wide.csv": ",".join(["c"] * 100_000) + "\n" + "1,2\n" * 50_000,
        "line.py": "def (" * 200_000,
        "MEMORY.md": "<!--a" * 200_000,
        "bomb.docx": word_file("<w:p/>" * 20_000_000),
        "span.docx": word_file(f"<w:tbl><w:tr><w:tc>{span}</w:tc></w:tr></w:tbl>"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    assert finish(python(CAPPED, tmp_path)).split() == ["MEMORY.md", "bomb.docx", "nested.html"]


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


def test_data_that_is_nested_too_deeply_is_refused(local):
    ana = local.user(ANA)
    for attempt in (
        lambda: ana.remember("x", metadata=nested(101)),
        lambda: ana.observe([user("x")], thread_id="T", metadata=nested(500)),
        lambda: ana.recall("x", where=nested(500)),
        lambda: MemoryStore(local).put(("a",), "k", nested(500)),
    ):
        with pytest.raises(InputError, match="nested more than 100"):
            attempt()

    assert ana.remember("x", metadata=nested(100)).metadata == nested(100)


def test_deep_metadata_that_is_already_stored_can_be_exported(tmp_path):
    with Memory(tmp_path / "a.db") as memory:
        memory.user(ANA).remember("x")
    with closing(sqlite3.connect(tmp_path / "a.db")) as conn, conn:
        conn.execute("UPDATE lm_records SET metadata = ?", [json.dumps(nested(500))])

    with Memory(tmp_path / "a.db") as memory:
        assert json.dumps(list(memory.user(ANA).export())).count('"a"') == 500


@pytest.mark.extended
def test_a_damaged_value_in_any_column_gives_only_our_own_errors(tmp_path):
    contents.live(tmp_path / "sound.db")
    with closing(sqlite3.connect(tmp_path / "sound.db")) as conn:
        columns = conn.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.name LIKE 'lm_%' AND t.type = 'table' ORDER BY 1, 2"
        ).fetchall()
    rng, noticed = random.Random(0), 0
    for number, (table, column) in enumerate(columns):
        path = shutil.copy(tmp_path / "sound.db", tmp_path / f"{number}.db")
        damage = rng.choice(["'{broken'", "x'ff00fe'", "-4611686018427387904", "'[1]'"])
        with closing(sqlite3.connect(path)) as conn, suppress(sqlite3.IntegrityError), conn:
            conn.execute(f'UPDATE OR IGNORE {table} SET "{column}" = {damage}')
        try:
            noticed += use_everything(path)
        except Exception as error:
            pytest.fail(f"{table}.{column} = {damage}: {error!r}")
    assert noticed > 20


def use_everything(path):
    noticed = False
    with suppress(LangmemError), Memory(path) as memory:
        ana = memory.user(ANA)
        for use in (
            lambda: json.dumps(list(ana.export())),
            lambda: (ana.recall("dog", where={"a": None}), ana.traces(), ana.audit()),
            lambda: MemoryStore(memory).search((), query="kayak"),
            lambda: chat_graph(memory, FakeModel()).invoke({"messages": "My dog?"}, run("gym")),
            lambda: [ana.forget(record.id) for record in ana.records(limit=1)],
            lambda: memory.maintain(),
        ):
            try:
                use()
            except LangmemError as error:
                noticed |= isinstance(error, StorageError)
    return noticed


PIECES = [
    *"\n \t#*-`\"'<>{}[]:,;=\\\0\ud800\u200b\u0130é订",
    *("<p>", "<h1>", "</", "<!--", "-->", "```", "---\n", "password", " is ", "4111 ", "31 Feb "),
    *(
        '{"role":"user","content":',
        '"messages":',
        '"mapping":',
        '"memory":',
        "null",
        "1e999",
        "9999",
    ),
]
JUNK = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)


@settings(max_examples=300)
@given(JUNK, st.sampled_from([".html", ".md", ".csv", ".py", ".docx", ".json"]))
def test_no_file_crashes_a_parser(local, tmp_path, text, suffix):
    path = tmp_path / f"file{suffix}"
    path.write_bytes(word_file(ascii(text)) if suffix == ".docx" else text.encode(errors="replace"))

    with suppress(InputError):
        assert all(section.text.strip() for section in loaders.load(path, path.read_bytes()))
    with suppress(InputError):
        assert min(import_file(local.user(ANA), path).counts.values()) >= 0


@settings(max_examples=15)
@given(JUNK, JUNK)
def test_no_text_crashes_a_turn_or_a_forget(local, said, found):
    ana, thread_id = local.user(ANA), ascii(said)[:200] + "T"
    chat = [user(f"{said}."), calls("web", q=found), result("web", found * 40), user("Go on")]
    ana.remember(f"Note {found}", source="tool", pinned=True)

    episodes = ana.observe(chat, thread_id=thread_id)
    context = ContextNode(local, budget=400).assemble(chat, user_id=ANA, thread_id=thread_id)

    assert context.tokens <= 400
    assert all(episode.id in ana.forget(episode.id).removed for episode in episodes[:1])
    assert Masker().text(said, answering="Password?").count("[secret]") >= said.count("[secret]")
