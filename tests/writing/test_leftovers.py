"""Forgetting and erasing leave no copy behind, and take nothing else. Chat models are fake."""

from datetime import timedelta
from pathlib import Path

import pytest
from langchain_core.documents import Document

from langmem_ext import (
    ContextNode,
    Documents,
    Memory,
    MemoryCheckpointer,
    NotFoundError,
    Proposal,
    memory_tools,
)
from tests.helpers import (
    ANA,
    FakeModel,
    assistant,
    calls,
    chat_graph,
    dump,
    extractor,
    result,
    run,
    texts,
    user,
)

SENTENCE = "I have diabetes and my daughter is called Maya"


def on_disk(path):
    files = (file for file in Path(path).parent.rglob("*") if file.is_file())
    return b"".join(file.read_bytes() for file in files)


def named(space, word):
    return next(record for record in space.records() if word in record.text)


@pytest.mark.parametrize(
    "quotes",
    [
        (SENTENCE, SENTENCE),
        ("I have diabetes", SENTENCE),
        ("I have diabetes and my", "diabetes and my daughter is called Maya"),
    ],
)
@pytest.mark.parametrize("keep_transcript", [True, False])
def test_a_forgotten_fact_leaves_the_quote_of_another(open_memory, quotes, keep_transcript):
    facts = zip(("Has diabetes", "Their daughter is Maya"), quotes, strict=True)
    proposals = [Proposal(text=text, quote=quote) for text, quote in facts]
    options = {"keep_transcript": keep_transcript, "auto_pin": 0}
    memory = open_memory(extractor=lambda _: proposals, **options)
    ana = memory.user(ANA)
    ana.observe([user(f"{SENTENCE}.")], thread_id="T")
    memory.flush()

    ana.forget(named(ana, "diabetes").id)

    assert texts(ana.records()) == ["Their daughter is Maya"]
    assert "diabetes" not in dump(memory)


def test_a_pinned_sentence_loses_only_the_forgotten_part(open_memory):
    sentence = "I'm allergic to penicillin and my daughter is called Maya."
    ana = open_memory().user(ANA)
    (said,) = ana.observe([user(sentence)], thread_id="T")
    assert texts(ana.records()) == [sentence]
    memory = open_memory(extractor=extractor({sentence: {"text": "The daughter is called Maya"}}))
    memory.user(ANA).observe([user(sentence, id="again")], thread_id="U")
    memory.flush()

    ana.forget(next(r.id for r in ana.records() if r.text.startswith("The daughter")))

    assert any("allergic to penicillin" in text for text in texts(ana.records()))
    assert said.id in {record.id for record in ana.records(kinds=["episode"])}


@pytest.mark.parametrize("forgotten", ["ledger_q7", "Fix the build"])
def test_a_lesson_keeps_nothing_of_a_forgotten_message(memory, ana, forgotten):
    turn = [
        user("Fix the build for Ingrid."),
        calls("shell:1", command="make test"),
        result("1", "Error: no table ledger_q7"),
        calls("shell:2", command="make test DB=1"),
        result("2", "ok"),
        assistant("Done."),
    ]
    said = ana.observe(turn, thread_id="T")
    assert "ledger_q7" in named(ana, "Then this worked").text

    ana.forget(next(record.id for record in said if forgotten in record.text))

    assert forgotten not in dump(memory)


def test_forgotten_words_leave_the_file_and_its_log_at_once(local, tmp_path):
    record = local.user(ANA).remember("My clinic is in Tralee")
    assert b"Tralee" in on_disk(tmp_path / "local.db")

    local.user(ANA).forget(record.id)

    assert b"Tralee" not in on_disk(tmp_path / "local.db")


def test_a_fact_that_another_thread_confirmed_moves_there(open_memory):
    script = {
        "I live in Cork": {"text": "Lives in Cork"},
        "Cork is still home": {"text": "Lives in Cork", "verdict": "repeats", "on": "Cork"},
    }
    memory = open_memory(extractor=extractor(script))
    ana = memory.user(ANA)
    for thread, text in (("A", "I live in Cork"), ("B", "Cork is still home")):
        ana.observe([user(text), assistant("ok")], thread_id=thread)
        memory.flush()

    ana.forget_thread("A")

    (fact,) = ana.records()
    assert (fact.thread_id, fact.quote) == ("B", "Cork is still home")
    assert "Cork is still home" in texts(ana.records(kinds=["episode"]))
    assert "I live in Cork" not in dump(memory)


def test_one_call_deletes_a_conversation_but_never_anothers_checkpoints(memory, ana):
    saver = MemoryCheckpointer(memory, group_threads=True)
    graph = chat_graph(memory, FakeModel(), checkpointer=saver)
    turns = [run("own"), run("private", memory_mode="off"), run("group"), run("group", "bo")]
    for config in (*turns, run("his", "bo"), run("mixed"), run("mixed", memory_scope="hr")):
        graph.invoke({"messages": "Hello"}, config)

    def left():
        return {each.config["configurable"]["thread_id"] for each in saver.list(None)}

    assert ana.forget_thread("own", dry_run=True).counts["checkpoints"] > 0
    assert "own" in left()
    for thread in ("own", "private", "group"):
        ana.forget_thread(thread)
    memory.user(ANA, scope="hr").forget_thread("mixed")
    with pytest.raises(NotFoundError):
        ana.forget_thread("his")

    assert left() == {"group", "his", "mixed"}


def test_an_erased_member_takes_their_words_and_leaves_everyone_elses(memory):
    team = memory.shared("team")
    team.grant(None, "write")
    as_ana, as_bo = (memory.shared("team", as_user=name) for name in ("ana", "bo"))
    edited = as_bo.remember("Deploys are on Friday")
    as_ana.edit(edited.id, "Deploys are on Friday, says Zelda")
    rewritten = as_ana.remember("The vendor is Quixly", cues=["Quixly"], metadata={"by": "Quixly"})
    team.edit(rewritten.id, "The vendor is Acme")
    as_ana.remember("The staging server is called Heron")
    model = FakeModel(replies=["The staging server is called Heron. Good luck!"])
    chat_graph(memory, model).invoke({"messages": "What is the staging server?"}, run("T", "bo"))

    exported = {line["text"] for line in memory.user("ana").export() if line["type"] == "shared"}
    memory.user("ana").erase()

    assert exported == {
        "Deploys are on Friday, says Zelda",
        "The vendor is Quixly",
        "The staging server is called Heron",
    }
    assert {(r.text, r.author) for r in team.records()} == {
        ("Deploys are on Friday", "bo"),
        ("The vendor is Acme", None),
    }
    assert not [word for word in ("Zelda", "Quixly", "Heron", "'ana'") if word in dump(memory)]
    assert "[forgotten] Good luck!" in texts(memory.user("bo").records(kinds=["episode"]))


def test_no_file_beside_the_database_outlives_an_erasure(tmp_path):
    (old := tmp_path / "m.db.chroma").mkdir()
    (old / "last-write").write_text("ana@clinic.example")

    with Memory(tmp_path / "m.db") as memory:
        memory.user("ana").remember("Write to ana@clinic.example")
        Documents(memory).add(Document("The clarinet is in the attic."))
        memory.user("ana").erase()

        assert b"clinic.example" not in on_disk(tmp_path / "m.db")
        assert all(path.is_file() for path in tmp_path.iterdir())


def test_a_memory_ages_from_when_it_was_learned(memory, ana, clock):
    ana.remember("Moved to Cork", at="2015-06-01")
    policy = {"retention": {"fact": timedelta(days=30)}}

    assert memory.maintain(**policy).counts["past_retention"] == 0
    clock.advance(days=31)
    assert memory.maintain(**policy).counts["past_retention"] == 1


def test_kept_tool_results_go_with_the_messages(memory, clock):
    report = "\n".join(f"Sample {n} shows ferritin at {n * 7}" for n in range(900))
    messages = [user("My labs?"), calls("labs"), result("labs", report)]
    ContextNode(memory, budget=1500, tools=memory_tools(memory)).assemble(messages, user_id=ANA)
    policy = {"retention": {"episode": timedelta(days=30)}}

    assert memory.maintain(**policy).counts["tool_results"] == 0
    clock.advance(days=31)
    assert memory.maintain(**policy).counts["tool_results"] == 1
    assert "ferritin" not in dump(memory)


def test_only_equal_memories_are_merged(memory, ana):
    pairs = ["Parks in lot A", "Parks in lot I", "Had hepatitis A", "Had hepatitis"]
    pairs += ["The login is Mole", "The login is mole", "Lives in Año", "Lives in Ano"]
    for text in pairs:
        ana.remember(text)

    assert memory.maintain().counts["merged"] == 0


def test_an_agent_that_repeats_what_it_has_just_forgotten_is_not_remembered(memory, ana):
    record = ana.remember("Has lupus", pinned=True)
    request = "Forget that diagnosis"
    steps = [calls("forget_memory", id=record.id, quote=request), "I forgot that you have lupus."]
    graph = chat_graph(memory, FakeModel(replies=steps), tools=memory_tools(memory))

    graph.invoke({"messages": request}, run())
    graph.invoke({"messages": "Thanks"}, run())

    assert "lupus" not in dump(memory)
    assert sorted(texts(ana.records(kinds=["episode"]))) == [request, "Thanks", "ok"]
