import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from langmem_ext import InputError, Memory, import_file, import_store
from langmem_ext.exchange import importing, markdown
from langmem_ext.support import inputs
from langmem_ext.support.threads import in_background
from tests.helpers import ANA, Switchable, assistant, eventually, texts, user

CHAT = [
    user("Greta's dishwasher leaks", created_at="2026-02-02"),
    assistant("Sorry"),
    user("yes"),
    assistant("Sorry"),
    user("yes"),
]


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.json", encoding="utf-8"):
        (tmp_path / name).write_text(
            content if isinstance(content, str) else json.dumps(content, indent=1),
            encoding=encoding,
        )
        return tmp_path / name

    return write


@pytest.fixture
def ana(local):
    return local.user(ANA)


def import_twice(space, path):
    import_file(space, path)
    before = list(space.export())
    again = import_file(space, path).counts
    assert (again["messages"], again["records"], list(space.export())) == (0, 0, before)
    return [(record["text"], record["valid_from"][:10]) for record in before]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [CHAT, {"messages": CHAT}, [CHAT], "\r\n\r\n".join(map(json.dumps, CHAT))],
    ids=["array", "object", "nested", "lines"],
)
def test_messages_are_imported_once_in_any_layout(ana, save, content, encoding, monkeypatch):
    monkeypatch.setattr(importing, "_BATCH", 2)

    stored = import_twice(ana, save(content, encoding=encoding))

    assert [text for text, _ in stored] == [message["content"] for message in CHAT]
    assert stored[0][1] == "2026-02-02"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"role": "user", "content": "cut', "not valid JSON"),
        ('{"role": "user", "content": "open"', "not valid JSON"),
        ('{"content": "no role"}', "role"),
        ('{"role": "user", "content": 5}', "text content"),
        ('{"role": "user", "content": "x", "created_at": "01/02/2024"}', "ISO"),
        ("42", "expected a message"),
    ],
)
def test_a_malformed_line_is_named_and_nothing_is_imported(local, ana, save, bad, cause):
    good = json.dumps(CHAT[0])

    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        import_file(ana, save("\n".join([good, "", bad, good])))

    assert local.users() == []


def test_a_file_past_the_limit_is_refused_unread(ana, save, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_IMPORT_BYTES", 10)

    with pytest.raises(InputError, match="limit"):
        import_file(ana, save(CHAT))


def test_a_chatgpt_export_gives_the_branch_that_the_user_last_saw(ana, save):
    def node(parent, role, *parts):
        return {
            "parent": parent,
            "message": {
                "author": {"role": role},
                "create_time": 1700000000.5,
                "content": {"parts": parts},
            },
        }

    mapping = {
        "root": {"parent": None, "message": None},
        "s": node("root", "system", ""),
        "q": node("s", "user", {"content_type": "image_asset_pointer"}, "Name my boat"),
        "kept": node("q", "assistant", "Otter"),
        "abandoned": node("q", "assistant", "Boaty"),
    }

    stored = import_twice(ana, save([{"id": "c1", "current_node": "kept", "mapping": mapping}]))

    assert stored == [("Name my boat", "2023-11-14"), ("Otter", "2023-11-14")]


def test_a_mem0_dump_keeps_its_dates_and_its_users_apart(local, ana, save):
    def dump(text):
        shared = {
            "created_at": "2025-03-01T10:00:00.123-08:00",
            "updated_at": None,
            "metadata": None,
        }
        return {
            "results": [
                {"id": "1", "memory": text, "user_id": ANA, **shared},
                {"id": "2", "memory": "Bruno's", "user_id": "bruno", **shared},
            ]
        }

    assert import_twice(ana, save(dump("Likes tea"))) == [("Likes tea", "2025-03-01")]
    with pytest.raises(InputError, match="other users"):
        import_file(local.user("eve"), save(dump("Likes tea")))

    import_file(local, save(dump("Likes cocoa")))
    assert (texts(ana.records()), texts(local.user("bruno").records())) == (
        ["Likes cocoa"],
        ["Bruno's"],
    )


def test_langmems_items_come_from_a_store_or_from_a_dump_of_it(ana, save):
    store = InMemoryStore()
    store.put(("memories", "ana"), "a", {"content": "Prefers dark mode"})
    store.put(("memories", "ana"), "b", {"kind": "Memory", "content": {"content": "Has a beagle"}})
    store.put(
        ("memories", "ana"),
        "c",
        {"kind": "Triple", "content": {"subject": "Ana", "predicate": "manages", "object": "Tom"}},
    )
    store.put(("memories", "anabel"), "d", {"content": "Someone else's"})

    assert import_store(ana, store, ("memories", "ana")).counts["records"] == 3

    assert ana.records()[-1].valid_from == store.get(("memories", "ana"), "a").created_at
    assert texts(ana.neighbours("Tom")) == ["subject: Ana; predicate: manages; object: Tom"]
    assert (
        import_file(ana, save([item.dict() for item in store.search(("memories", "ana"))])).counts[
            "already_known"
        ]
        == 3
    )


def test_any_memory_md_is_imported_additively_by_bullet_and_paragraph(ana, save):
    page = (
        "# Notes\n<!-- hidden -->\n## Build\n- Use `make`\n  - never `sudo`\n* Run:\n```sh\n# not "
        "a heading\n\n- nor a bullet\n```\n\n---\nTests are\nslow.\n"
    )
    ana.remember("Already here")

    assert [text for text, _ in import_twice(ana, save(page, "MEMORY.md"))] == [
        "Already here",
        "Build: Use `make`\n  - never `sudo`",
        "Build: Run:\n```sh\n# not a heading\n\n- nor a bullet\n```",
        "Build: Tests are\nslow.",
    ]


@settings(max_examples=40)
@given(
    st.lists(
        st.text(alphabet="a-#*_<>[]`\\()\n =~1.!", min_size=1, max_size=25).map(
            lambda text: f"{text}a".strip()
        ),
        unique=True,
        max_size=3,
    )
)
def test_any_text_survives_a_trip_through_memory_md_as_text(said):
    with Memory(":memory:") as memory:
        saved = [
            memory.user("ana").remember(text, kind="lesson", pinned=True, at="2026-01-01")
            for text in said
        ]

    read = [
        memo.entry for _, memo in markdown.read(markdown.write("ana", saved), memory._core.writer)
    ]

    assert [(r.text, r.kind, r.pinned, r.valid_from) for r in read] == [
        (r.text, r.kind, r.pinned, r.valid_from) for r in saved
    ]


@pytest.mark.parametrize(
    "written", ["2026/03/14 09:30", "14 Mar 2026 09:30", 1773480600, "1773480600000"]
)
def test_a_time_in_any_unambiguous_form_is_read_even_inside_a_code_fence(ana, save, written):
    import_file(ana, save(f"```json\n{json.dumps(user('Hi', created_at=written))}\n```\n"))

    assert ana.records(kinds=["episode"])[0].valid_from == datetime(2026, 3, 14, 9, 30, tzinfo=UTC)


def test_an_empty_file_is_an_error_and_a_stray_nul_is_not(ana, save):
    with pytest.raises(InputError, match="empty"):
        import_file(ana, save(""))

    import_file(ana, save("- From a fixed-width export\0\n", "MEMORY.md"))

    assert texts(ana.records()) == ["From a fixed-width export\ufffd"]


def test_an_import_is_found_by_keyword_before_it_is_encoded_and_reports_both(open_memory, save):
    memory, steps = open_memory(embeddings=(service := Switchable())), []
    said = [assistant(f"Greta's dishwasher, part {n}") for n in range(150)]

    def progress(done, total):
        if not steps:
            assert len(memory.user(ANA).recall("dishwasher", k=150)) == 150
        steps.append((done, total))

    with memory._core.worker._indexing:  # The worker would begin at once.
        service.down = True
        importing_ = in_background(
            lambda: import_file(memory.user(ANA), save(said), progress=progress)
        )
        eventually(lambda: steps)
        service.down = False
    importing_.result(60)

    assert steps == sorted(steps)
    assert steps[0][0] < 150 / 2
    assert steps[-1] == (150, 150)
    assert sorted(text for text in service.seen if "Greta" in text) == sorted(
        m["content"] for m in said
    )


def test_progress_is_reported_while_another_thread_is_encoding(local, ana, save):
    steps, said = [], [assistant(f"Greta's dishwasher, part {n}") for n in range(5)]

    with local._core.worker._indexing:
        running = in_background(
            lambda: import_file(ana, save(said), progress=lambda *s: steps.append(s))
        )
        eventually(lambda: len(steps) > 2)
    running.result(60)

    assert (steps[2], steps[-1]) == ((0, 5), (5, 5))


def test_an_import_still_pins_a_constraint(ana, save):
    import_file(ana, save([user("I'm allergic to peanuts."), assistant("Noted."), user("Thanks")]))

    assert [(r.text, r.pinned) for r in ana.records()] == [("I'm allergic to peanuts.", True)]
