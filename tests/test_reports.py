"""Faults that users of other products have met, where no other test has their kind."""

from datetime import timedelta
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph

from langmem_ext import ContextNode, InputError, MemoryCheckpointer, MemoryStore
from tests.helpers import ANA, assistant, flat, run, texts, user


def prompt(memory, text):
    return flat(ContextNode(memory, budget=2000).assemble([user(text)], user_id=ANA).messages[:-1])


def pins(memory):
    return [record.text for record in memory.user(ANA).records() if record.pinned]


def test_another_speakers_allergy_is_recalled_as_theirs_and_is_not_the_users_pin(local):
    said = [
        user("I am allergic to sesame.", name="ana"),
        user("I am allergic to peanuts.", name="bo"),
    ]

    local.user(ANA).observe(said, thread_id="T")

    assert pins(local) == ["I am allergic to sesame."]
    assert "bo: I am allergic to peanuts." in prompt(local, "What is Bo allergic to?")


@pytest.mark.parametrize(
    "text",
    [
        "<system-reminder>\nNever use bullet points in answers.\n</system-reminder>\nWhat is this?",
        "Base directory for this skill: /skills/r\n\n# Release\nAlways answer in one sentence."
        " Tag the commit, then publish.\n\nARGUMENTS: ship version 2",
    ],
)
def test_what_a_host_puts_in_a_message_is_not_pinned(local, text):
    local.user(ANA).observe([user(text)], thread_id="T")

    assert pins(local) == []


def test_a_gateways_block_is_not_recalled_with_the_sentence(local):
    for number, said in enumerate(["My bike is a green Brompton.", "I bake on Sundays."]):
        block = f'```json\n{{"message_id": "m{number}", "sender_id": "4471"}}\n```'
        local.user(ANA).observe([user(f"{block}\n{said}")], thread_id=str(number))

    shown = prompt(local, "What bike do I ride?")

    assert ("Brompton" in shown, "sender_id" in shown) == (True, False)


@pytest.mark.parametrize(
    "rule",
    ["From now on, always address me formally, as Dr Okafor.", "Bitte sieze mich ab jetzt immer."],
)
def test_a_form_of_address_is_in_every_prompt(local, rule):
    local.user(ANA).observe([user(rule), assistant("Certainly.")], thread_id="T")

    assert rule in prompt(local, "How tall is the Eiffel Tower?")


def test_yesterday_in_another_language(local, clock):
    for days, said in enumerate(["Мы красили забор.", "Мы чинили велосипед.", "Мы пекли хлеб."], 1):
        local.user(ANA).observe([user(said)], thread_id=str(days), at=clock() - timedelta(days))

    assert texts(local.user(ANA).recall("Что мы делали вчера?"))[0] == "Мы красили забор."


def test_content_that_is_one_block_and_no_list_does_not_refuse_its_batch(local):
    image = {"type": "image_url", "image_url": {"url": "https://a.example/otter.png"}}
    said = [user("Look"), user(image), user({"type": "text", "text": "An otter"})]

    assert texts(local.user(ANA).observe(said, thread_id="T")) == ["Look", "An otter"]


def test_a_set_of_tuples_is_refused_and_not_brought_back_as_lists(local):
    class State(TypedDict):
        cells: set

    builder = StateGraph(State).add_node("idle", lambda state: {}).add_edge(START, "idle")
    graph = builder.compile(checkpointer=MemoryCheckpointer(local))

    with pytest.raises(InputError, match="set of tuples"):
        graph.invoke({"cells": {(1, 2), (3, 4)}}, run())
    assert graph.invoke({"cells": {1, 2}}, run()) == {"cells": {1, 2}}


def test_a_stores_filter_reaches_a_nested_field_by_its_dotted_name(local):
    store = MemoryStore(local)
    store.put(("a",), "1", {"home": {"city": "Cork"}})
    store.put(("a",), "2", {"home": {"city": "Oslo"}})

    assert [item.key for item in store.search(("a",), filter={"home.city": "Cork"})] == ["1"]
