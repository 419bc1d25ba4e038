"""Other products' files, in the shapes that they really have."""

import io
import json
import zipfile

import pytest

from langmem_ext import import_file
from tests.helpers import ANA, texts


def imported(memory, path, content=None, **options):
    if content is not None:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    import_file(memory.user(ANA), path)
    return memory.user(ANA).records(**options)


def node(name, parent, role, at):
    message = {"id": name, "author": {"role": role}, "create_time": at}
    return name, {"parent": parent, "message": message | {"content": {"parts": [name]}}}


CHATGPT = {
    "id": "c",
    "current_node": "answer",
    "mapping": dict(
        [node("question", None, "user", 1e9), node("answer", "question", "assistant", 1e9 - 0.08)]
    ),
}


def test_an_answer_follows_its_question_whatever_its_stamp(local, tmp_path):
    found = imported(local, tmp_path / "conversations.json", [CHATGPT], kinds=["episode"])

    assert texts(found) == ["answer", "question"]
    assert found[0].valid_from >= found[1].valid_from


def test_the_privacy_portals_zip_of_zips(local, tmp_path):
    with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
        archive.writestr("conversations-000.json", json.dumps([CHATGPT]))
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        archive.writestr("User Online Activity/Conversations__a-0001.zip", inner.getvalue())
        archive.writestr("User Online Activity/Files__a-0001.zip", b"not read")

    assert len(imported(local, path, kinds=["episode"])) == 2


def test_claudes_own_notes(local, tmp_path):
    account = {
        "conversations_memory": "**Work**\n\nRuns a bakery.\n\n**Home**\n\nLives in Cork.",
        "project_memories": {"p": "The shop opens in May."},
    }

    found = imported(local, tmp_path / "memories.json", [account])

    assert set(texts(found)) == {
        "Work: Runs a bakery.",
        "Home: Lives in Cork.",
        "The shop opens in May.",
    }
    assert {record.source for record in found} == {"agent"}


def packed(kind, **fields):
    return [{"type": "text", "text": json.dumps({"type": kind, "time": "now", **fields})}]


BLOCKS = [{"label": "human", "value": "Is called Ana."}, {"label": "persona", "value": "I am Sam."}]
SENT = {"name": "send_message", "arguments": json.dumps({"message": "Hello, Ana."})}
MESSAGES = [
    {"role": "system", "content": "You are Letta."},
    {"role": "user", "content": packed("login")},
    {"role": "user", "content": packed("user_message", message="Hi there")},
    {"role": "assistant", "content": "I should greet her.", "tool_calls": [{"function": SENT}]},
    {"role": "tool", "content": "OK"},
]


@pytest.mark.parametrize(
    "file",
    [
        {"name": "sam", "core_memory": BLOCKS, "messages": MESSAGES},
        {"agents": [{"name": "sam", "messages": MESSAGES}], "blocks": BLOCKS},
        json.dumps(
            json.dumps({"agents": [{"name": "sam", "messages": MESSAGES}], "blocks": BLOCKS})
        ),
    ],
)
def test_lettas_agent_file(local, tmp_path, file):
    found = imported(local, tmp_path / "sam.af", file, kinds=["fact", "episode"])

    assert sorted(texts(found)) == ["Hello, Ana.", "Hi there", "Is called Ana."]


def test_mem0s_dump_with_relations(local, tmp_path):
    relation = {"source": "ana", "relationship": "works_at", "target": "tyrell"}
    dump = {"results": [{"id": "1", "memory": "Likes tea"}], "relations": [relation]}

    assert set(texts(imported(local, tmp_path / "a.json", dump))) == {
        "Likes tea",
        "ana works at tyrell",
    }


def test_an_index_gives_the_notes_beside_it_and_none_from_elsewhere(local, tmp_path):
    (folder := tmp_path / "memory").mkdir()
    (folder / "db notes.md").write_text("---\nname: db\n---\nTests need make db first.\n")
    (tmp_path / "secret.md").write_text("Not for this memory.")
    (folder / "link.md").symlink_to(tmp_path / "secret.md")
    index = (
        "- [Database](db%20notes.md) — setup\n- [Out](../secret.md)\n- [In](link.md)\n- Uses vim\n"
    )

    found = texts(imported(local, folder / "MEMORY.md", index))

    assert {"Tests need make db first.", "Uses vim"} <= set(found)
    assert not any("Not for" in text or "Database" in text for text in found)


def test_entries_between_section_signs_are_apart_and_pinned_as_if_typed(local, tmp_path):
    text = "Works as a vet.\n§\nPlays the cello.\n§\nAllergic to latex."

    found = imported(local, tmp_path / "USER.md", text)

    assert {record.text: record.pinned for record in found} == {
        "Works as a vet.": False,
        "Plays the cello.": False,
        "Allergic to latex.": True,
    }


def test_a_heading_that_is_itself_a_note_is_kept_and_an_empty_label_is_not(local, tmp_path):
    text = "# Notes\n## Staging deploys need the VPN\n## Open questions\n## Tools\n- Uses vim\n"

    assert set(texts(imported(local, tmp_path / "MEMORY.md", text))) == {
        "Notes: Staging deploys need the VPN",
        "Tools: Uses vim",
    }


@pytest.mark.parametrize(
    "entry", ["1. [Db](sub/db.md)", "•\xa0**[Db](<sub/db.md>)** - setup", "* [Db](sub\\db.md#top)"]
)
def test_an_index_and_its_notes_may_be_typed_loosely(local, tmp_path, entry):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "db.md").write_text("--- \nname: db \n--- \nTests need make db first. \n")
    (tmp_path / "empty.md").touch()

    found = imported(local, tmp_path / "MEMORY.md", f"{entry}\n- [Uses vim](empty.md)\n")

    assert set(texts(found)) == {"Tests need make db first.", "[Uses vim](empty.md)"}


def test_an_export_may_have_capitals_in_its_names_and_spaces_around_its_headings(local, tmp_path):
    account = {"conversations_memory": " **Work**\xa0\n\nRuns a bakery."}
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        archive.writestr("Memories.JSON", json.dumps([account]))

    assert texts(imported(local, path)) == ["Work: Runs a bakery."]


def test_mem0s_relations_go_to_the_user_whose_memories_they_come_with(local, tmp_path):
    relation = {"source": "ana", "relationship": "works_at", "target": "tyrell"}
    page = {"results": [{"memory": "Likes tea", "user_id": ANA}], "relations": [relation]}
    other = {"results": [{"memory": "Likes rum", "user_id": "bo"}], "relations": []}
    (path := tmp_path / "a.json").write_text(json.dumps([page, other]))

    import_file(local, path)

    assert set(texts(local.user(ANA).records())) == {"Likes tea", "ana works at tyrell"}
    assert texts(local.user("bo").records()) == ["Likes rum"]


BLOCKS_OF_ODD_TYPES = [{"type": " Text", "text": "Hi"}, {"type": "memo", "text": "Other"}]
BROKEN_CALL = {"role": "assistant", "tool_calls": [{"function": SENT | {"arguments": '{"mess'}}]}


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (
            {
                "id": "c",
                "mapping": dict([node("a", None, "memo", 1), node("Hi", "a", "user", 1e9)]),
            },
            "messages of the unknown role 'memo'",
        ),
        (
            {
                "uuid": "c",
                "chat_messages": [{"uuid": "m", "sender": "human", "content": BLOCKS_OF_ODD_TYPES}],
            },
            "blocks of the unknown type 'memo'",
        ),
        (
            {
                "core_memory": [],
                "messages": [{"role": "user", "content": BLOCKS_OF_ODD_TYPES}, BROKEN_CALL],
            },
            "blocks of the unknown type 'memo'",
        ),
    ],
)
def test_words_under_an_unknown_keyword_are_counted_by_that_keyword(local, tmp_path, file, cause):
    (path := tmp_path / "a.json").write_text(json.dumps([file]))

    receipt = import_file(local.user(ANA), path)

    assert texts(local.user(ANA).records(kinds=["episode"])) == ["Hi"]
    assert receipt.counts[f"skipped: {cause}"] == 1
