"""Links are made when a sentence is written, and last no longer than its words."""

import json

import pytest

from langmem_ext import ContextNode, import_file
from tests.helpers import ANA, flat, user

OLD, NEW = ("2026-01-10", "I live in Leeds."), ("2026-05-03", "I have moved to Bristol.")
MARKED = "[earlier; see 2026-05-03]: I live in Leeds."


def tell(space, *said, **fields):
    return [space.observe([user(text, **fields)], thread_id=at, at=at)[0] for at, text in said]


def prompt(memory, **options):
    node = ContextNode(memory, budget=1000, **options)
    return flat(node.assemble([user("Do I live in Leeds?")], user_id=ANA).messages[:-1])


@pytest.mark.parametrize("said", [(OLD, NEW), (NEW, OLD)])
def test_the_order_of_arrival_makes_no_difference_and_another_process_sees_it(open_memory, said):
    tell(open_memory().user(ANA), *said)

    shown = prompt(open_memory())

    assert MARKED in shown and "user: I have moved to Bristol." in shown


def test_messages_that_are_stored_together_or_imported_are_linked(local, tmp_path):
    said = [user(text, timestamp=f"{at}T00:00:00Z") for at, text in (OLD, NEW)]
    local.user("bo").observe([user(text) for _, text in (OLD, NEW)], thread_id="T")
    (path := tmp_path / "chat.json").write_text(json.dumps(said))
    import_file(local.user(ANA), path)
    local.flush()

    assert MARKED in prompt(local)
    assert [hit.text for hit in local.user("bo").overview()] == [NEW[1]]


def test_a_saved_memory_is_linked_too(local):
    for at, text in (OLD, NEW):
        local.user(ANA).remember(text, at=at)

    assert MARKED in prompt(local)


@pytest.mark.parametrize("undo", ["forget", "edit"])
def test_a_link_goes_with_the_words_of_its_later_sentence(memory, ana, undo):
    _, new = tell(ana, OLD, NEW)
    assert MARKED in prompt(memory)

    ana.forget(new.id) if undo == "forget" else ana.edit(new.id, "I have painted the shed.")

    assert "user: I live in Leeds." in prompt(memory)


def test_a_successor_that_a_filter_hides_neither_shows_nor_marks(local):
    for (at, text), team in ((OLD, "a"), (NEW, "b")):
        local.user(ANA).observe([user(text)], thread_id=at, at=at, metadata={"team": team})

    shown = prompt(local, where={"team": "a"})

    assert "user: I live in Leeds." in shown and "Bristol" not in shown


def test_another_speaker_or_a_tool_outdates_nothing(local):
    ana = local.user(ANA)
    tell(ana, OLD, name="Ana")
    tell(ana, NEW, name="Bo")
    ana.remember(NEW[1], at=NEW[0], source="tool")

    assert "Ana: I live in Leeds." in prompt(local)


def test_a_users_word_comes_with_an_operators_but_does_not_mark_it(local):
    local.user(ANA).remember(OLD[1], at=OLD[0], source="operator")
    tell(local.user(ANA), NEW)

    shown = prompt(local)

    assert "from operator: I live in Leeds." in shown and NEW[1] in shown


def test_a_query_that_names_a_ticket_gets_it_before_any_that_seem_to_replace_it(local):
    team, tickets = local.user("team"), [f"W{a}-{b}" for b in range(4) for a in range(5)]
    for ticket in tickets:
        team.observe([("user", f"Ticket {ticket} is open")], thread_id=ticket[:2])

    assert [team.recall(ticket)[0].text.split()[1] for ticket in tickets] == tickets
