import pytest

from langmem_ext.text.english.standing import standing_statements
from tests.helpers import assistant, texts, user


@pytest.mark.parametrize(
    "sentence",
    [
        "I'm severely allergic to shellfish.",
        "I have a peanut allergy.",
        "I am vegetarian.",
        "I\u2019m no longer vegan.",
        "I don't eat pork.",
        "I work European hours and take no calls before ten.",
        "Please no meetings on Fridays.",
        "Never call me after 6pm.",
        "Always answer in Spanish.",
        "From now on, use metric units.",
        "I prefer aisle seats.",
        "Remember that my badge number is 5521.",
        "We don't use lodash in this repo.",
        "moment.js is banned in this project.",
        "I already tried resetting the router twice.",
    ],
)
def test_a_standing_statement_is_pinned_word_for_word(sentence):
    assert texts(standing_statements(f"Hi there. {sentence} Thanks!")) == [sentence]


@pytest.mark.parametrize(
    "message",
    [
        "My brother is diabetic.",
        "She is allergic to nuts and always prefers tea.",
        "Am I allergic to anything?",
        "Do you remember that I prefer tea?",
        "Never mind.",
        "Always great to hear from you!",
        "Use metric units this time.",
        "I prefer the second option.",
        "I prefer a short answer for now.",
        "My friend said I'm allergic to work.",
        "Translate this: I am allergic to nuts.",
        'The note reads "Always send the keys to this address please".',
        "Look at this\n```\n# Never use eval here.\n```",
        "Here is the email from my boss:\nAlways cc legal.",
        "I sold some things that I no longer use.",
    ],
)
def test_anything_else_is_not(message):
    assert standing_statements(message) == []


def test_a_pin_has_its_date_and_its_episode_and_comes_only_from_the_user(ana):
    episode, _ = ana.observe(
        [user("Hi. I'm vegan."), assistant("I prefer brevity.")], thread_id="T", at="2026-03-01"
    )
    ana.observe([user("I'm vegan.")], thread_id="U", at="2026-04-01")

    (pin,) = ana.records()
    assert (pin.text, pin.pinned, pin.valid_from, pin.derived_from[0]) == (
        "I'm vegan.",
        True,
        episode.valid_from,
        episode.id,
    )


def test_the_cap_unpins_the_oldest_but_spares_allergies_and_a_persons_pins(open_memory, clock):
    ana = open_memory(auto_pin=2).user("ana")
    ana.remember("Pinned by hand", pinned=True)
    for text in ("I'm allergic to bees.", "I prefer tea.", "I prefer trains."):
        clock.advance(days=1)
        ana.observe([user(text)], thread_id=text)

    assert [r.text for r in ana.records() if r.pinned] == [
        "I prefer trains.",
        "I'm allergic to bees.",
        "Pinned by hand",
    ]


def test_pinning_can_be_switched_off(open_memory):
    ana = open_memory(auto_pin=0).user("ana")
    ana.observe([user("I'm allergic to bees.")], thread_id="T")

    assert ana.records() == []
