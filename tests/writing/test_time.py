"""Corrections, plans, passing states and due dates. The clock starts on Wednesday 2026-07-01."""

from datetime import date

import pytest

from langmem_ext import ContextNode
from langmem_ext.text.english.dates import ending
from tests.helpers import ANA, FakeModel, chat_graph, extractor, flat, run, texts, user


@pytest.fixture
def story(open_memory, clock):
    class Story:
        def __init__(self):
            self.script = {}
            self.memory = open_memory(extractor=extractor(self.script))
            self.ana = self.memory.user(ANA)

        def say(self, text, **proposal):
            self.script.clear()
            self.script[text] = proposal
            clock.advance(hours=1)
            self.ana.observe([user(text)], thread_id=text)
            self.memory.flush()
            return sorted(texts(self.ana.records()))

        def prompt(self, text):
            node = ContextNode(self.memory, budget=1000)
            return flat(node.assemble([user(text)], user_id=ANA).messages)

    return Story()


def test_a_days_words_are_read_where_they_were_said(open_memory):
    model = FakeModel(otherwise='{"memories": []}')
    memory = open_memory(model=model)
    evening = run(now="2026-03-11T02:30Z", timezone="America/Los_Angeles")
    chat_graph(memory, FakeModel()).invoke({"messages": "My dentist visit is tomorrow."}, evening)
    memory.user(ANA).observe(
        [user("My MOT is tomorrow.")], thread_id="U", at="2026-03-10T19:30-07:00"
    )
    memory.flush()

    assert ["2026-03-10 (Tuesday)" in flat(prompt) for prompt in model.prompts] == [True, True]
    for zone in (None, "Asia/Tokyo"):
        for asked in ("dentist visit", "MOT"):
            node = ContextNode(memory, budget=500)
            context = node.assemble(f"When is my {asked}?", user_id=ANA, timezone=zone)
            assert f"{asked} is tomorrow (2026-03-11)" in flat(context.messages)


@pytest.mark.parametrize("aim", [{"on": "Lee"}, {"key": "gp"}])
def test_a_change_that_is_said_later_wins_whatever_date_it_names(story, aim):
    story.say("My GP is Dr Lee", key="gp")

    now = story.say("My GP is Dr Okafor, since 2021", verdict="changes", at="2021-01-01", **aim)

    assert now == ["My GP is Dr Okafor, since 2021"]
    assert texts(story.ana.recall("GP", as_of="2023-01-01")) == now
    assert texts(story.ana.history(story.ana.records()[0].id))[-1:] == now
    assert story.say("My GP is Dr Ada Okafor", verdict="refines", on="Okafor") == [
        "My GP is Dr Ada Okafor"
    ]


def test_a_plan_is_shown_beside_what_holds_until_its_day(story, clock):
    story.say("My address is 4 Alder Row")
    both = story.say("We move to 19 Quay Lane", verdict="changes", on="Alder", at="2026-09-01")

    assert len(both) == 2
    for asked in ("What is my address?", "Is Quay Lane ours?"):
        assert "[holds until 2026-09-01]: My address is 4 Alder Row" in story.prompt(asked)
        assert "[not yet: from 2026-09-01]: We move to 19 Quay Lane" in story.prompt(asked)
    clock.advance(weeks=10)
    assert texts(story.ana.records()) == ["We move to 19 Quay Lane"]
    assert texts(story.ana.records(status="superseded")) == ["My address is 4 Alder Row"]
    assert "not yet" not in story.prompt("What is my address?")
    assert "user [outdated since 2026-09-01]" in story.prompt("What is my address?")


@pytest.mark.parametrize(
    ("change", "later"),
    [
        ({"verdict": "ends"}, "My address is 4 Alder Row"),
        ({"verdict": "changes", "at": "2026-08-01"}, "The move has changed"),
    ],
)
def test_a_plan_that_is_called_off_or_brought_forward_never_comes_true(story, clock, change, later):
    story.say("My address is 4 Alder Row")
    story.say("We move to 19 Quay Lane", verdict="changes", on="Alder", at="2026-09-01")

    assert "My address is 4 Alder Row" in story.say("The move has changed", on="Quay", **change)
    clock.advance(weeks=10)
    assert texts(story.ana.records()) == [later]


@pytest.mark.parametrize("until", ["2026-07-05", None])
def test_a_passing_state_is_pinned_to_the_end_of_its_last_day(story, clock, until):
    story.say("On antibiotics until Sunday", pinned=True, until=until)

    clock.advance(days=4, hours=10)
    assert "[until 2026-07-05]: On antibiotics" in story.prompt("Book a wine tasting")
    clock.advance(hours=2)
    assert "<pinned>" not in story.prompt("Book a wine tasting")


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("No alcohol until Sunday", date(2026, 7, 5)),
        ("Off work till Wednesday", date(2026, 7, 8)),
        ("On crutches until 3 August", date(2026, 8, 3)),
        ("In Oslo until the end of February", date(2027, 2, 28)),
        ("No screens until tomorrow", date(2026, 7, 2)),
        ("Soft food for the next two weeks", date(2026, 7, 15)),
        ("No calls until 10am", None),
        ("I work Monday until Thursday", None),
        ("I never reply until Monday", None),
        ("Nothing until I say so, or 3 August", None),
    ],
)
def test_the_end_of_a_passing_state_is_read_forwards(text, last):
    assert ending(text, date(2026, 7, 1)) == last


def test_a_task_comes_up_unasked_when_it_is_soon_due_and_stays_open_after(story, clock):
    story.say("Renew the passport", kind="task", until="2026-07-20")

    assert "passport" not in story.prompt("Who wrote Emma?")
    clock.advance(days=17)
    assert "[due 2026-07-20, in 2 days]: Renew the passport" in story.prompt("Who wrote Emma?")
    clock.advance(days=30)
    assert "passport" not in story.prompt("Who wrote Emma?")
    assert [task.due_at.day for task in story.ana.records()] == [20]
