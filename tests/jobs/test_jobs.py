import json
import threading
import time

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from langmem_ext import ContextNode, MemoryMiddleware, Proposal, WriteError
from langmem_ext.jobs import worker
from langmem_ext.storage import jobs, spaces
from langmem_ext.writing.extraction import answers, prompts
from tests.helpers import (
    ANA,
    FakeModel,
    assistant,
    calls,
    chat_graph,
    eventually,
    extractor,
    finish,
    flat,
    python,
    run,
    texts,
    user,
)


def everything(turn):
    return [Proposal(text=f"Said: {turn.messages[0].text}", quote=turn.messages[0].text)]


def memories(*items):
    return json.dumps({"memories": list(items)})


@pytest.mark.vocabulary
def test_the_instructions_and_schema_stay_under_a_thousand_tokens(exact):
    assert exact(prompts.EXTRACT + json.dumps(answers.SCHEMA)) < 1000


def test_extraction_is_off_the_callers_path_and_flush_can_time_out(open_memory):
    release = threading.Event()
    memory = open_memory(extractor=lambda turn: release.wait(30) and everything(turn))
    memory.user(ANA).observe([user("I keep bees")], thread_id="T")

    with pytest.raises(WriteError, match="1 are not finished"):
        memory.flush(timeout=0.05)
    release.set()
    memory.flush()

    (fact,), (episode,) = memory.user(ANA).records(), memory.user(ANA).records(kinds=["episode"])
    assert (fact.quote, fact.derived_from, fact.thread_id) == ("I keep bees", (episode.id,), "T")


def test_a_turn_with_tool_calls_costs_one_extraction(open_memory):
    @tool
    def lookup():
        """Look something up."""
        return "found"

    turns = []
    memory = open_memory(extractor=lambda turn: turns.append([m.type for m in turn.messages]) or [])
    model = FakeModel(replies=[calls("lookup:1"), calls("lookup:2"), "Done"])
    create_agent(model, [lookup], middleware=[MemoryMiddleware(memory, budget=2000)]).invoke(
        {"messages": "Go"}, run()
    )
    memory.flush()

    assert turns == [["human", "ai", "tool", "ai", "tool", "ai"]]


def test_a_failure_is_visible_holds_up_only_its_user_and_loses_nothing(open_memory, caplog):
    def extract(turn):
        if broken and turn.messages[0].text == "first":
            raise TimeoutError("the model timed out")
        return everything(turn)

    broken = True
    memory = open_memory(extractor=extract)
    memory.user(ANA).observe([user("first"), assistant("ok"), user("second")], thread_id="T")
    memory.user("bruno").observe([user("other")], thread_id="U")

    with pytest.raises(WriteError, match="TimeoutError: the model timed out"):
        memory.flush()
    assert "timed out" in caplog.text
    assert (memory.user(ANA).records(), texts(memory.user("bruno").records())) == (
        [],
        ["Said: other"],
    )

    broken = False
    memory.flush()
    assert texts(memory.user(ANA).records()) == ["Said: second", "Said: first"]


def test_flush_tries_again_what_was_already_failing_when_it_was_called(open_memory):
    begun, tries = threading.Event(), []

    def extract(turn):
        tries.append(turn)
        if len(tries) == 1:
            begun.set()
            time.sleep(0.5)
            raise TimeoutError("the model timed out")
        return everything(turn)

    memory = open_memory(extractor=extract)
    memory.user(ANA).observe([user("first"), assistant("ok")], thread_id="T")
    assert begun.wait(10)

    memory.flush()

    assert texts(memory.user(ANA).records()) == ["Said: first"]


def test_a_job_is_retried_by_itself_and_a_hopeless_one_steps_aside(open_memory, monkeypatch):
    monkeypatch.setattr(worker, "FIRST_RETRY_SECONDS", 0)
    tries = []
    memory = open_memory(
        extractor=lambda t: everything(t) if t.messages[0].text == "good" else tries.append(1)
    )
    memory.user(ANA).observe([user("poison"), assistant("ok"), user("good")], thread_id="T")

    assert texts(eventually(memory.user(ANA).records)) == ["Said: good"]
    assert len(tries) == jobs.MAX_ATTEMPTS
    with pytest.raises(WriteError, match="list of Proposal"):
        memory.flush()


def test_a_model_that_hangs_is_given_up_on(open_memory, monkeypatch):
    monkeypatch.setattr(worker, "JOB_SECONDS", 0)
    monkeypatch.setattr(jobs, "LEASE_SECONDS", 2)
    release = threading.Event()
    memory = open_memory(extractor=lambda turn: release.wait(30) and [])
    memory.user(ANA).observe([user("hello")], thread_id="T")

    with pytest.raises(WriteError, match="no answer"):
        memory.flush()
    release.set()


def test_workers_share_a_queue_running_each_job_once_and_in_order(open_memory):
    seen = []
    workers = [
        open_memory(extractor=lambda turn: seen.append(turn.messages[0].text) or [])
        for _ in range(3)
    ]
    for number in range(24):
        workers[number % 3].user(f"user-{number % 2}").observe(
            [user(f"{number:02}")], thread_id="T"
        )
    for each in workers:
        each.flush()

    for parity in (0, 1):
        assert [text for text in seen if int(text) % 2 == parity] == [
            f"{n:02}" for n in range(parity, 24, 2)
        ]


SCRIPT = """
import sys, time
from langmem_ext import Memory, Proposal
from langmem_ext.storage import jobs
jobs.LEASE_SECONDS = 1
def extract(turn):
    print("extracting", flush=True)
    time.sleep(float(sys.argv[2]))
    return [Proposal(text="From the script", quote="bees")]
Memory(sys.argv[1], extractor=extract).user("ana").observe([("user", "I keep bees")], thread_id="T")
"""


def test_a_job_survives_a_kill(url, open_memory):
    with python(SCRIPT, url, 60) as script:
        assert script.stdout.readline() == "extracting\n"
        script.kill()

    with pytest.raises(WriteError, match="has a model"):
        open_memory().flush()
    memory = open_memory(extractor=everything)
    assert texts(eventually(memory.user("ana").records)) == ["Said: I keep bees"]


def test_a_short_script_finishes_its_queue_on_the_way_out(url, open_memory):
    finish(python(SCRIPT, url, 0.3))

    assert texts(open_memory().user("ana").records()) == ["From the script"]


def test_bad_proposals_are_dropped_and_logged_and_the_rest_are_kept(open_memory, caplog):
    proposals = [
        Proposal(text="The user owns a yacht", quote="I own a yacht"),
        Proposal(text="The user's password is hunter2", quote="I keep bees"),
        Proposal(text="A rumour", quote="I keep bees", kind="rumour"),
        Proposal(text="The user keeps bees", quote="i keep  BEES."),
    ]
    memory = open_memory(extractor=lambda turn: proposals)
    memory.user(ANA).observe([user("I keep bees, you know")], thread_id="T")
    memory.flush()

    assert [(r.text, r.quote) for r in memory.user(ANA).records()] == [
        ("The user keeps bees", "I keep bees")
    ]
    assert caplog.text.count("Dropped proposal") == 3
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("meanwhile", ["edited", "forgotten"])
def test_nothing_is_derived_from_a_message_that_changed_while_the_model_read_it(
    open_memory, meanwhile
):
    def extract(turn):
        if "20" in turn.messages[0].text and meanwhile == "edited":
            ivo.observe([user("My boiler is a Calder 35", id="note")], thread_id="T")
        elif "20" in turn.messages[0].text:
            ivo.forget(ivo.records(kinds=["episode"])[0].id)
        return everything(turn)

    memory = open_memory(extractor=extract)
    ivo = memory.user("ivo")
    ivo.observe([user("My boiler is a Calder 20", id="note")], thread_id="T")
    memory.flush()
    memory.flush()

    assert texts(ivo.recall("boiler")) == (
        ["Said: My boiler is a Calder 35"] if meanwhile == "edited" else []
    )


def test_what_the_assistant_repeats_from_memory_is_not_learned_again(open_memory):
    shown = []
    echo = extractor(
        {
            "Kestrel 5 modem": {"text": "Petra has a Kestrel 5 modem"},
            "your Kestrel": {"verdict": "repeats", "on": "modem"},
        }
    )
    memory = open_memory(extractor=lambda turn: shown.append(flat(turn.messages)) or echo(turn))
    before = memory.user(ANA).remember("Petra has a Kestrel 5 modem", pinned=True)
    graph = chat_graph(
        memory, FakeModel(otherwise="About your Kestrel 5 modem."), system="Be kind."
    )
    for _ in range(5):
        graph.invoke({"messages": "ok"}, run())
    memory.flush()

    assert memory.user(ANA).records(status=None) == [before]
    assert set(shown) == {"ok\nAbout your Kestrel 5 modem."}


def test_the_model_is_given_each_messages_own_date_and_the_assistants_guesses_are_dropped(
    open_memory,
):
    model = FakeModel(
        replies=[
            "Sure! ```json\n"
            + memories(
                {
                    "quote": "The engineer came yesterday",
                    "text": "The engineer came yesterday.",
                    "at": "2024-11-13",
                },
                {"quote": "I can speak Welsh", "text": "The user speaks Welsh.", "at": "whenever"},
            )
            + "```"
        ]
    )
    memory = open_memory(model=model)
    memory.user(ANA).observe(
        [user("The engineer came yesterday."), assistant("I can speak Welsh.")],
        thread_id="T",
        at="2024-11-14",
    )
    memory.flush()

    (fact,) = memory.user(ANA).records()
    assert (fact.text, str(fact.valid_from.date())) == (
        "The engineer came yesterday (2024-11-13).",
        "2024-11-13",
    )
    assert "2024-11-14 (Thursday)" in model.last
    assert "2026" not in model.last


def test_a_lesson_from_a_correction_is_in_the_prompt_weeks_later_for_other_words(
    open_memory, clock
):
    lesson = {
        "quote": "Check backward compatibility before a production migration",
        "text": "Check backward compatibility before a production migration.",
        "kind": "lesson",
        "cues": ["changing a database schema", "deploying a migration"],
    }
    model = FakeModel(replies=[memories(lesson)])
    memory = open_memory(model=model)
    chat = [
        user("Run it"),
        assistant("Ran migration 42."),
        user(f"That broke the old app! {lesson['text']}"),
    ]
    memory.user(ANA).observe(chat, thread_id="T")
    memory.flush()
    clock.advance(weeks=3)

    context = ContextNode(memory, budget=600)
    assert "Ran migration 42." in model.last
    assert f"lesson, from user: {lesson['text']}" in flat(
        context.assemble(
            [user("Rename the email column on the live users table")], user_id=ANA
        ).messages
    )
    assert "compatibility" not in flat(
        context.assemble([user("What is the capital of Peru?")], user_id=ANA).messages
    )


def test_without_the_transcript_only_what_was_learned_stays(open_memory):
    memory = open_memory(
        extractor=extractor({"keep bees": {"text": "The user keeps bees"}}), keep_transcript=False
    )
    chat = [user("Long day, but I keep bees to relax"), assistant("Lovely")]
    memory.user(ANA).observe(chat, thread_id="T")
    memory.flush()

    assert [record["text"] for record in memory.user(ANA).export()] == ["The user keeps bees"]
    assert memory.user(ANA).observe(chat, thread_id="T") == []


def test_a_script_that_ends_while_text_is_being_encoded_exits_cleanly(tmp_path):
    code = (
        "import sys; from langmem_ext import Memory; Memory(sys.argv[1]).user('ana').remember('A "
        "long note. ' * 7000)"
    )

    assert finish(python(code, tmp_path / "x.db")) == ""


def test_a_live_turn_goes_ahead_of_a_backlog(open_memory):
    release, seen = threading.Event(), []
    memory = open_memory(
        extractor=lambda t: (release.wait(30) and seen.append(t.messages[0].text)) or []
    )
    old = [say(f"old {n}") for n in range(10) for say in (user, assistant)]
    for name in [ANA, *"abcdefg"]:
        memory.user(name).observe(old, thread_id="import", at="2025-01-01")
    chat_graph(memory, FakeModel()).invoke({"messages": "live"}, run())
    release.set()
    memory.flush()

    assert seen.index("live") < 3 * worker.CONCURRENT_JOBS < len(seen) == 81


def test_an_outage_of_any_length_is_waited_out(open_memory, monkeypatch):
    monkeypatch.setattr(worker, "FIRST_RETRY_SECONDS", 0)
    failures = [ConnectionError("down")] * 3 * jobs.MAX_ATTEMPTS

    def extract(turn):
        if failures:
            raise failures.pop()
        return everything(turn)

    ana = open_memory(extractor=extract).user(ANA)
    ana.observe([user("I keep bees")], thread_id="T")

    assert texts(eventually(ana.records)) == ["Said: I keep bees"]


def test_a_turn_that_awaits_its_reply_does_not_hold_up_a_backlog(open_memory):
    memory = open_memory()
    memory.user(ANA).remember("Likes tea")
    with memory._core.db.write() as conn:
        space = spaces.find(conn, memory._core.key(ANA))
        jobs.add(space, "extract", "imported", range(1, 2), wait=False, backlog=True)
        jobs.add(space, "extract", "live", range(2, 3), wait=True)

        assert [job.thread_id for job in jobs.heads(conn, ["extract"])] == ["imported"]
