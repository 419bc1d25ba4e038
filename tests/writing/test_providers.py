import json
import time

import pytest

from langmem_ext import Memory, WriteError
from langmem_ext.services import operator
from tests.helpers import FakeModel, eventually, texts, user
from tests.providers import provider

BEES = {
    "quote": "I keep bees",
    "text": "The user keeps bees.",
    "kind": "fact",
    "verdict": "new",
    "pinned": False,
    "cues": ["honey"],
}
BEES |= {
    "target": None,
    "key": None,
    "at": None,
    "triple": {"subject": "user", "relation": "keeps", "object": "bees"},
}
ANSWER = json.dumps({"memories": [BEES]})


@pytest.mark.parametrize("name", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("trouble", "reported"),
    [
        ((429, "slow down", False), "RateLimit"),
        ((200, ANSWER, True), "cut off|LengthFinishReason"),
        ((200, "I would rather not.", False), "not valid JSON"),
        ((200, '{"facts": 1}', False), "schema"),
    ],
)
def test_a_real_client_extracts_once_the_trouble_has_passed(tmp_path, name, trouble, reported):
    with provider(name) as (model, server), Memory(tmp_path / "x.db", model=model) as memory:
        server.answer = trouble
        memory.user("ana").observe([user("I keep bees")], thread_id="T")
        with pytest.raises(WriteError, match=reported):
            memory.flush()
        assert memory.user("ana").records() == []

        server.answer = (200, ANSWER, False)
        memory.flush()

        (fact,) = memory.user("ana").records()
        assert (fact.text, fact.cues, fact.triple) == (
            BEES["text"],
            ("honey",),
            ("user", "keeps", "bees"),
        )


def learn(memory, turns=2):
    for number in range(turns):
        memory.user(f"user-{number}").observe([user("I keep bees")], thread_id="T")
        memory.flush()
        assert len(memory.user(f"user-{number}").records()) == 1


@pytest.mark.parametrize("name", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "text",
    [f'<think>Is it {{"memories": []}}?</think>{ANSWER}', f"Here {{you}} go:\n{ANSWER}\n{{ok}}"],
)
def test_an_answer_in_text_is_read_past_thinking_and_prose(tmp_path, name, text):
    with provider(name) as (model, server), Memory(tmp_path / "x.db", model=model) as memory:
        server.answer = (200, text, False)
        learn(memory)

    assert len(server.requests) == 2


def test_each_way_of_asking_is_tried_and_the_one_that_worked_is_remembered(tmp_path):
    def answer(request):
        if "response_format" in request:
            return 400, "json_schema is not supported", False
        return 200, ANSWER if "tools" in request else "They keep bees!", False

    with provider("openai") as (model, server), Memory(tmp_path / "x.db", model=model) as memory:
        server.answer = answer
        learn(memory)

    assert ["tools" in request for request in server.requests] == [False, False, True, True]


def test_no_thinking_is_stored_in_a_summary(clock, tmp_path):
    model = FakeModel(otherwise="<think>Hmm {x}</think> They keep bees.")
    with Memory(tmp_path / "x.db", model=model, extractor=lambda t: [], clock=clock) as memory:
        memory.user("ana").observe([user(f"Hive {n}") for n in range(6)], thread_id="T")
        clock.advance(weeks=2)
        memory.maintain()
        memory.flush()

        assert texts(memory.user("ana").records()) == ["They keep bees."]


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_retry_after_holds_back_every_users_jobs_and_then_they_resume(tmp_path, name):
    times = []

    def answer(request):
        times.append(time.monotonic())
        return (429, "slow down", False) if len(times) == 1 else (200, ANSWER, False)

    with provider(name) as (model, server), Memory(tmp_path / "x.db", model=model) as memory:
        server.answer, server.headers = answer, {"Retry-After": "2"}
        memory.user("ana").observe([user("I keep bees")], thread_id="T")
        eventually(lambda: operator.status(memory)["jobs_failing"])
        memory.user("bo").observe([user("I keep bees")], thread_id="T")

        assert eventually(memory.user("ana").records)
        assert eventually(memory.user("bo").records)
    assert min(times[1:]) - times[0] >= 2
