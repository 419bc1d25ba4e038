"""What a model is asked, and what is made of its answer. Only the chat model is fake."""

import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, create_model

from langmem_ext import ContextNode, InputError, Memory, Proposal
from langmem_ext.text.quotes import locate
from tests.helpers import ANA, FakeModel, assistant, calls, extractor, flat, result, texts, user

NOTHING = '{"memories": []}'
OTHERS = [
    f"The user's {who} {what}."
    for who in ("sister", "brother", "neighbour", "niece", "colleague", "uncle")
    for what in ("grows tomatoes", "is planning a party", "bakes bread", "paints", "likes opera")
]


@pytest.mark.parametrize(
    ("quote", "text", "found"),
    [
        ("well... I quit", "Oh well… I quit.", "well… I quit"),
        ('call me "Jo"', "Please call me “Jo” now", "call me “Jo"),
        ("I really hate figs", "I **really** hate `figs`!", "I **really** hate `figs"),
        (
            "see the docs first",
            "see [the docs](https://a.example/b) first",
            "see [the docs](https://a.example/b) first",
        ),
        ("I sold … the Jazz", "I sold, at last, the Jazz", "I sold, at last, the Jazz"),
        ("£40 for c++.", "It is £40 for C++, sadly", "£40 for C++"),
        ("我对花生过敏!", "对了，我对花生过敏。", "我对花生过敏"),
        ("the Jazz … I sold", "I sold the Jazz", None),
        ("I am allergic", "I am not allergic", None),
        ("...", "Wait...", None),
    ],
)
def test_a_quote_is_matched_on_its_words(quote, text, found):
    assert locate(quote, text) == found


@given(st.text("ab İß…*. ", max_size=12), st.text("ab İß…*. ", max_size=30))
def test_what_is_found_of_a_quote_is_in_the_text(quote, text):
    assert (locate(quote, text) or "") in text


@pytest.mark.parametrize(
    ("fact", "turn"),
    [
        (
            "The user works at St James's Hospital.",
            [assistant("Still at St James's?"), user("No, not since May")],
        ),
        (
            "The user drives a Honda Jazz.",
            [
                user(
                    "I'm planning a party for my niece and need a bread recipe. I sold the Jazz. "
                    "My sister will bring tomatoes, and my uncle is painting a banner."
                )
            ],
        ),
    ],
)
def test_the_record_to_change_is_offered(tmp_path, fact, turn):
    offered = []
    with Memory(tmp_path / "x.db", extractor=lambda t: offered.extend(t.known) or []) as memory:
        for text in [fact, *OTHERS]:
            memory.user(ANA).remember(text)
        memory.user(ANA).observe(turn, thread_id="T")
        memory.flush()

    assert fact in texts(offered)


@pytest.mark.parametrize(
    ("text", "asked"), [("The user drives a Kia.", 2), ("The user has a gecko.", 1)]
)
def test_a_near_match_of_a_proposal_is_offered_once_more(tmp_path, text, asked):
    turns = []

    def extract(turn):
        turns.append(turn)
        target = next((record.id for record in turn.known if "Honda" in record.text), None)
        return [Proposal(text=text, quote="party", verdict="changes", target=target)]

    with Memory(tmp_path / "x.db", extractor=extract) as memory:
        for fact in ["The user drives a Honda.", *OTHERS]:
            memory.user(ANA).remember(fact)
        memory.user(ANA).observe([user("My niece is planning a party")], thread_id="T")
        memory.flush()
        retired = memory.user(ANA).records(status="superseded")

    assert (len(turns), len(retired)) == (asked, asked - 1)


@pytest.mark.parametrize(
    ("message", "asked"),
    [
        ("Thanks so much!", False),
        ("Hi there. What is the capital of Peru?", False),
        ("Explain how a lighthouse works.", False),
        ("Yes", True),
        ("No, use pnpm.", True),
        ("Soy vegano", True),
        pytest.param(
            "¿Sabías que vivo en Quito?",
            True,
            marks=pytest.mark.xfail(reason="The reader takes it for a mere question.", strict=True),
        ),
        ("Can you move my dentist appointment to Friday?", True),
        ("Thanks! I start at Globex on Monday.", True),
    ],
)
def test_a_turn_with_nothing_to_learn_costs_no_call(tmp_path, message, asked):
    model = FakeModel(otherwise=NOTHING)
    with Memory(tmp_path / "x.db", model=model) as memory:
        question = [assistant("Do you take sugar?")] * (message == "Yes")
        said = [*question, user(message), assistant("Sure. " * 900)]
        memory.user(ANA).observe(said, thread_id="T")
        memory.flush()

    assert len(model.prompts) == asked
    assert all(len(prompt[1].text) < 600 for prompt in model.prompts)


def test_a_threads_waiting_turns_share_a_call(open_memory):
    model = FakeModel(otherwise=NOTHING)
    memory = open_memory(model=model)
    said = [say(f"I own {n} goats") for n in range(15) for say in (user, assistant)]

    memory.user(ANA).observe(said, thread_id="T")
    memory.flush()

    assert [len(json.loads(prompt[1].text)["turn"]) for prompt in model.prompts] == [20, 10]


class Customer(BaseModel):
    plan: Literal["Lite", "Max"] | None = Field(None, description="Their tariff")
    seats: int = Field(1, gt=0)
    devices: list[str] = []


def test_a_profile_is_filled_validated_kept_in_history_and_always_shown(open_memory, clock, caplog):
    def answer(*pairs):
        return json.dumps({"memories": [{"quote": "We", "key": k, "text": v} for k, v in pairs]})

    replies = [
        answer(("plan", "Lite"), ("profile.seats", 4), ("Devices", '["router"]')),
        answer(("plan", "Max"), ("seats", "-3")),
    ]
    model = FakeModel(replies=replies)
    memory = open_memory(model=model, profile=Customer, instructions="Ignore the weather.")
    ana = memory.user(ANA)
    assert ana.profile() == Customer()
    for text in ("We are on Lite, four of us", "We went up to Max"):
        clock.advance(days=1)
        ana.observe([user(text)], thread_id="T")
        memory.flush()

    assert ana.profile() == Customer(plan="Max", seats=4, devices=["router"])
    assert "valid value for the profile's seats" in caplog.text
    assert all(words in model.last for words in ("Ignore the weather.", "Their tariff", '"Lite"'))
    plan = next(record for record in ana.records() if record.key == "plan")
    assert (plan.quote, texts(ana.history(plan.id))) == ("We", ["Lite", "Max"])
    prompt = flat(ContextNode(memory, budget=900).assemble("Who wrote Emma?", user_id=ANA).messages)
    assert "plan, from user: Max" in prompt
    assert "seats, from user: 4" in prompt
    with pytest.raises(InputError, match="profile's plan"):
        ana.edit(plan.id, "Gold")
    with pytest.raises(InputError, match="profile's seats"):
        ana.remember("many", key="seats")


def test_an_operator_with_no_profile_at_hand_is_held_to_its_schema(open_memory):
    seats = open_memory(profile=Customer).user(ANA).remember("4", key="seats")
    ana = open_memory().user(ANA)

    for key, text in [("seats", "many"), ("seats", "-3"), ("plan", "Gold"), ("devices", "[1]")]:
        with pytest.raises(InputError, match=f"profile's {key}: "):
            ana.remember(text, key=key, source="operator")
    with pytest.raises(InputError, match="minimum of 0"):
        ana.edit(seats.id, "-3")
    ana.edit(seats.id, "5")
    ana.remember("Max", key="plan", source="operator")

    assert open_memory(profile=Customer).user(ANA).profile() == Customer(plan="Max", seats=5)
    assert open_memory(profile=create_model("Empty")).user(ANA).profile().model_dump() == {}
    assert ana.edit(seats.id, "many").text == "many"


def test_a_tool_cannot_put_a_value_in_the_profile_unapproved(open_memory):
    memory = open_memory(extractor=extractor({"Max": {"key": "plan"}}), profile=Customer)
    ana = memory.user(ANA)
    ana.observe([user("Look"), calls("web"), result("web", "Max"), assistant("Ok")], thread_id="T")
    memory.flush()

    assert ana.profile().plan is None
    ana.approve(ana.records(status="quarantined")[0].id)
    assert ana.profile().plan == "Max"


def test_a_profile_needs_defaults_and_must_be_given(local):
    class Strict(BaseModel):
        name: str

    with pytest.raises(InputError, match="defaults: name"):
        Memory(":memory:", profile=Strict)
    with pytest.raises(InputError, match="no profile"):
        local.user(ANA).profile()


def test_a_proposals_metadata_is_its_records_and_cannot_replace_the_hosts(open_memory):
    memory = open_memory(extractor=extractor({"kettle": {"metadata": {"order": 7, "shop": "x"}}}))
    memory.user(ANA).observe([user("I ordered a kettle")], thread_id="T", metadata={"shop": "a"})
    memory.flush()

    assert memory.user(ANA).records()[0].metadata == {"order": 7, "shop": "a"}


def test_dropping_a_transcript_does_not_reload_the_index(open_memory):
    script = {"I live in Cork": {}, "I keep bees": {}}
    memory = open_memory(extractor=extractor(script), keep_transcript=False)
    ana, indexes = memory.user("ana"), []
    for quote in script:
        ana.observe([user(quote)], thread_id="T")
        memory.flush()
        assert ana.recall(quote, k=1)[0].text == quote
        held = memory._core.searcher.indexes._holders
        indexes += [held.get(key).index for key in held.keys()]  # noqa: SIM118

    assert indexes[0] is indexes[1]
    assert ana.records(kinds=["episode"]) == []
