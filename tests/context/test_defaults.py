"""What a prompt holds under default settings, where a plausible shortcut would be wrong."""

import pytest
from langchain_core.messages import AIMessage

from langmem_ext import ContextNode
from langmem_ext.text.english.failures import failure
from tests.helpers import ANA, assistant, flat, result, texts, user


@pytest.mark.parametrize(
    "text",
    [
        "Booked. Depart: 7 March. Return: 14 March.",
        "Take exit 14 towards Cork.",
        "Error rate: 0.1% over the last hour",
        "Failed payments: none this month",
        "There were 2 failed payments in May.",
        "Error: none",
        "Exceptional service!",
        "12 passed, 0 failed",
    ],
)
def test_a_result_that_only_has_the_words_is_no_failure(text):
    assert failure(text) is None


@pytest.mark.parametrize(
    "text",
    [
        "Error: no such table",
        "ValueError: bad date",
        "error[E0432]: unresolved import",
        "Error 503",
        "Error fetching the page",
        "Failed to connect",
        "fatal: not a git repository",
        "built\nexit code 2",
        "Command exited with status 127",
        "=== 2 failed, 40 passed in 1.2s ===",
        "1 failed in 0.1s",
    ],
)
def test_a_verdict_is_a_failure(text):
    assert failure(text)


def test_a_filter_drops_only_the_pins_that_are_for_somewhere_else(local):
    ana, team = local.user(ANA), local.shared("team")
    team.grant(ANA, "read")
    ana.observe([user("I'm allergic to peanuts.")], thread_id="T", metadata={"app": "web"})
    ana.remember("Answer in French", pinned=True)
    ana.remember("Use tabs", pinned=True, metadata={"app": "editor"})
    team.remember("Margins are 40%", pinned=True)

    node = ContextNode(local, budget=1000, where={"app": "phone"})
    prompt = flat(node.assemble([user("Hello")], user_id=ANA).messages)

    found = [word for word in ("peanuts", "French", "tabs", "Margins") if word in prompt]
    assert found == ["peanuts", "French"]


@pytest.mark.parametrize("count", [5, 15])
def test_every_constraint_of_a_message_is_pinned(local, count):
    foods = "peanuts shellfish penicillin latex eggs soy sesame wheat milk fish kiwi celery mustard"
    said = [f"I'm allergic to {food}." for food in [*foods.split(), "aspirin", "bees"][:count]]

    local.user(ANA).observe([user(" ".join(said))], thread_id="T")

    assert sorted(texts(r for r in local.user(ANA).records() if r.pinned)) == sorted(said)


@pytest.mark.parametrize("name", ["update_memory", "forget_memory", "read_tool_result"])
@pytest.mark.parametrize("record_id", ["vm-7", "0123456789abcdef"])
def test_a_hosts_tool_with_one_of_our_names_is_left_alone(local, name, record_id):
    call = AIMessage("", tool_calls=[{"name": name, "id": "1", "args": {"id": record_id}}])
    turn = [user("Resize it"), call, result("1", "Now 16 GB", name=name), assistant("Done")]
    local.user(ANA).observe(turn, thread_id="T")

    prompt = ContextNode(local, budget=1000).assemble([*turn, user("Thanks")], user_id=ANA).messages

    assert [c["args"] for m in prompt for c in getattr(m, "tool_calls", ())] == [{"id": record_id}]
    assert "Now 16 GB" in flat(prompt)
    assert "Now 16 GB" in texts(local.user(ANA).records(kinds=["episode"]))
