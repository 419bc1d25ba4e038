from datetime import timedelta

from langmem_ext import ContextNode
from tests.helpers import ANA, FakeModel, assistant, flat, texts, user


def test_a_dry_run_counts_what_a_real_run_does_and_changes_nothing(memory, ana, clock):
    ana.remember("Likes green tea.")
    ana.remember("Likes green tea", cues=["drinks"])
    ana.remember("The user does not like green tea.")
    ana.remember("Out of office", ttl=60)
    ana.observe([user("An old message")], thread_id="T")
    clock.advance(days=40)
    before, options = list(ana.export()), {"retention": {"episode": timedelta(days=30)}}

    rehearsal = memory.maintain(dry_run=True, **options)
    assert list(ana.export()) == before

    assert memory.maintain(**options) == rehearsal
    assert {name: n for name, n in rehearsal.counts.items() if n} == {
        "expired": 1,
        "merged": 1,
        "past_retention": 1,
    }
    assert texts(ana.records(kinds=["fact", "episode"])) == [
        "The user does not like green tea.",
        "Likes green tea",
    ]
    assert ana.observe([user("An old message")], thread_id="T") == []
    assert not any(memory.maintain(**options).counts.values())


def test_a_cap_evicts_the_least_recalled_and_pins_always_stay(memory, ana, clock):
    for text in ("My cat is Mabel", "It rained on Tuesday", "The bus was late"):
        ana.remember(text)
    ana.remember("Allergic to bees", pinned=True)
    ContextNode(memory, budget=500).assemble([user("What is my cat called?")], user_id=ANA)

    memory.maintain(max_records=2)
    assert texts(ana.records()) == ["Allergic to bees", "My cat is Mabel"]

    clock.advance(days=2)
    memory.maintain(max_records=0, retention={"fact": timedelta(days=1)})
    assert texts(ana.records()) == ["Allergic to bees"]


def test_an_idle_thread_is_summarised_before_retention_takes_it(open_memory, clock):
    model = FakeModel(otherwise="They planned a trip to Crete.")
    memory = open_memory(model=model, extractor=lambda turn: [])
    ana = memory.user(ANA)
    ana.observe(
        [say(f"Crete, part {n}") for n in range(3) for say in (user, assistant)], thread_id="T"
    )
    memory.flush()
    clock.advance(days=40)

    for _ in range(2):
        memory.maintain(retention={"episode": timedelta(days=30)})
        memory.flush()

    assert texts(ana.recall("Crete")) == ["They planned a trip to Crete."]
    assert [flat(prompt).count("Crete, part") for prompt in model.prompts] == [6]


def test_feedback_raises_or_lowers_what_a_trace_recalled(memory, ana):
    def trace_of(kind):
        return (
            ContextNode(memory, budget=500, kinds=[kind])
            .assemble([user("How do I deploy?")], user_id=ANA)
            .trace_id
        )

    ana.remember("Deploy with the blue script", kind="lesson")
    ana.remember("Deploy with the green script", kind="procedure", source="agent")
    first, second = (hit.record for hit in ana.recall("How do I deploy?"))

    trace_id = trace_of(first.kind)
    memory.feedback(trace_id, False)
    memory.feedback(trace_of(second.kind), True)

    assert [hit.record for hit in ana.recall("How do I deploy?")] == [second, first]
    assert memory.trace(trace_id).helpful is False


def test_an_outcome_becomes_a_lesson_for_requests_like_the_one_behind_it(memory, ana, clock):
    context, request = (
        ContextNode(memory, budget=500, kinds=["lesson"]),
        [user("Send the newsletter to all subscribers")],
    )
    trace_id = context.assemble(request, user_id=ANA, thread_id="T").trace_id
    ana.observe(request, thread_id="T")

    memory.feedback(trace_id, False, outcome="Half bounced. Clean the list first.")
    clock.advance(weeks=3)

    assert "Clean the list first" in flat(
        context.assemble([user("Email this month's bulletin to our readers")], user_id=ANA).messages
    )
