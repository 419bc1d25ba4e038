from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langmem_ext.storage.sightings import Sighting
from langmem_ext.writing.observe.alignment import Incoming, align
from tests.helpers import assistant, calls, result, texts, user

NOW = datetime(2026, 7, 1, tzinfo=UTC)
CHAT = [user("Shall I book?"), assistant("Confirm?"), user("yes"), assistant("And the hotel?")]


@pytest.fixture
def said(local):
    return lambda messages, **options: texts(
        local.user("ana").observe(messages, thread_id="T", **options)
    )


def with_ids(messages, prefix):
    return [{**message, "id": f"{prefix}{number}"} for number, message in enumerate(messages)]


@pytest.mark.parametrize(
    ("first", "second"), [(None, None), ("a", "a"), ("a", "b"), ("a", None), (None, "b")]
)
def test_a_resent_history_is_stored_once_and_a_real_second_yes_is_new(said, first, second):
    said(with_ids(CHAT, first) if first else CHAT)
    longer = [*CHAT, user("yes"), assistant("Done")]

    assert said(with_ids(longer, second) if second else longer) == ["yes", "Done"]
    assert said(with_ids(longer, second) if second else longer) == []


def test_a_host_may_send_a_window_or_only_what_is_new(said):
    said(CHAT)

    assert said([*CHAT[2:], user("no")]) == ["no"]
    assert said([user("yes")]) == said([user("yes")]) == ["yes"]


def test_a_host_may_drop_tool_traffic_or_lead_with_its_own_summary(said):
    said([CHAT[0], calls("search"), result("search", "found"), *CHAT[1:]])

    assert said([*CHAT, user("great")]) == ["great"]
    assert said([user("Summary: booking"), CHAT[3], user("great"), assistant("Bye")]) == [
        "Summary: booking",
        "Bye",
    ]


def test_an_identical_import_adds_nothing_but_the_same_words_on_another_day_do(said):
    assert said([user("The dishwasher leaks")], at="2026-02-02")
    assert not said([user("The dishwasher leaks")], at="2026-02-02")
    assert said([user("The dishwasher leaks")], at="2026-03-02")


def test_the_same_id_with_new_text_supersedes_the_old(ana):
    ana.observe([user("I'm allergic to soy.", id="m1")], thread_id="T")
    (new,) = ana.observe([user("I'm allergic to sesame.", id="m1")], thread_id="T")

    assert texts(ana.recall("allergic")) == texts(ana.records()) == ["I'm allergic to sesame."]
    assert texts(ana.history(new.id)) == ["I'm allergic to soy.", "I'm allergic to sesame."]


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30), st.data())
def test_resending_a_growing_history_stores_exactly_that_history(digests, data):
    stored = []
    for length in sorted(data.draw(st.sets(st.integers(1, len(digests)))) | {len(digests)}):
        fresh = align(stored, [Incoming(None, digest, None) for digest in digests[:length]], NOW)
        stored += [Sighting(0, None, digests[position], 0) for position in fresh]

    assert [seen.digest for seen in stored] == digests
