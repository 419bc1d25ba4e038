import pytest

from langmem_ext import ContextNode, NotFoundError
from tests.helpers import (
    ANA,
    FakeModel,
    assistant,
    calls,
    chat_graph,
    extractor,
    flat,
    result,
    run,
    texts,
    user,
)

CLINIC = {
    "My clinic is in Tralee": {"text": "The user's clinic is in Tralee"},
    "I drive a Fiat": {},
}


def test_a_forgotten_fact_comes_back_by_no_path(open_memory):
    memory = open_memory(extractor=extractor(CLINIC))
    ana, model = memory.user(ANA), FakeModel(replies=["Tralee is lovely. Drive safely!"])
    graph = chat_graph(memory, model)
    for text in ("My clinic is in Tralee. I drive a Fiat.", "Thanks", "Bye"):
        graph.invoke({"messages": text}, run())
    ana.observe(
        [user("Where do I go?"), assistant("Your clinic is the Tralee one. Take a coat.")],
        thread_id="U",
    )
    memory.flush()
    (fact,) = [record for record in ana.records() if "clinic" in record.text]
    ana.edit(fact.id, "The user's clinic is in Tralee, Kerry")

    receipt = ana.forget(fact.id)
    graph.invoke({"messages": "Where is my clinic?"}, run())
    memory.flush()

    assert (receipt.counts["records"], receipt.counts["redacted"]) == (2, 3)
    assert "Tralee" not in str(
        [*ana.export(), *ana.recall("clinic in Kerry"), *ana.audit(), *ana.traces()]
    )
    assert "Tralee" not in model.last
    assert "[forgotten]. I drive a Fiat." in model.last
    assert "[forgotten] Drive safely!" in model.last
    assert texts(ana.records()) == ["I drive a Fiat"]
    with pytest.raises(NotFoundError):
        ana.history(fact.id)


def test_forgetting_removes_the_summaries_of_its_thread(open_memory, clock):
    memory = open_memory(
        model=FakeModel(otherwise="They go somewhere in Kerry."), extractor=extractor(CLINIC)
    )
    ana = memory.user(ANA)
    ana.observe(
        [user("My clinic is in Tralee"), *(assistant(f"Reply {n}") for n in range(5))],
        thread_id="T",
    )
    clock.advance(days=8)
    memory.maintain()
    memory.flush()
    assert len(ana.records(kinds=["summary"])) == 1

    ana.forget(ana.records(kinds=["fact"])[0].id)

    assert ana.records(status=None) == []


@pytest.mark.parametrize("ids", [True, False])
def test_a_forgotten_message_takes_its_pin_and_is_not_observed_again(memory, ana, ids):
    chat = [
        user("I'm allergic to latex."),
        calls("note", text="latex allergy"),
        result("note", "Saved: latex"),
        assistant("OK"),
    ]
    chat[0] |= {"id": "m1"} if ids else {}
    episode = ana.observe(chat, thread_id="T")[0]

    ana.forget(episode.id)

    assert ana.observe(chat, thread_id="T") == []
    assert "latex" not in str(list(ana.export()))
    prompt = (
        ContextNode(memory, budget=500)
        .assemble([*chat, user("Hi")], user_id=ANA, thread_id="T")
        .messages
    )
    assert "latex" not in str(prompt)
    assert flat(prompt).endswith("OK\nHi")


def test_forgetting_leaves_alone_what_only_resembles_it(ana):
    doomed = ana.remember("My locker is 41")
    ana.remember("My locker is 417 at the gym")
    ana.observe([user("I have 41 books"), assistant("A locker could hold those.")], thread_id="T")

    ana.forget(doomed.id)

    assert [r["text"] for r in ana.export()] == [
        "My locker is 417 at the gym",
        "I have 41 books",
        "A locker could hold those.",
    ]


def test_forgetting_the_current_value_does_not_revive_the_one_before(ana):
    old = ana.remember("Lives in Derby", key="home", at="2026-01-01")
    ana.forget(ana.remember("Lives in Hull", key="home", at="2026-02-01").id)

    assert ana.records() == []
    assert ana.get(old.id).superseded_by is None


def test_forgetting_masks_the_thread_even_when_no_transcript_is_kept(open_memory):
    memory, model = open_memory(keep_transcript=False), FakeModel(replies=["Latex, noted"])
    graph = chat_graph(memory, model)
    graph.invoke({"messages": "I'm allergic to latex."}, run())

    memory.user(ANA).forget(memory.user(ANA).records()[0].id)
    graph.invoke({"messages": "Hello again"}, run())

    assert model.last == "[forgotten]\n[forgotten]\nHello again"
