"""A prompt holds what is true now and bears on the request. Only the chat model is fake."""

import re

import pytest

from langmem_ext import ContextNode, memory_tools
from tests.helpers import ANA, assistant, flat, run, texts, user

CHANGES = [
    ("I live in a flat in Leith.", "We moved to Utrecht last week.", "Any good coffee near me?"),
    (
        "I work as a nurse at St Mary's.",
        "Started my new job at a dental practice today.",
        "Write a short professional bio for me.",
    ),
    (
        "I take 50 mg of sertraline.",
        "The doctor has put me up to 100 mg.",
        "Can I drink wine on my medication?",
    ),
    ("Vivo en Sevilla.", "Ya nos hemos mudado a Bilbao.", "¿Dónde puedo cenar cerca de casa?"),
]


def prompt(memory, text, budget=2000):
    node = ContextNode(memory, budget=budget)
    return flat(node.assemble([user(text)], user_id=ANA, thread_id="new").messages[:-1])


def search(memory, query):
    tool = next(tool for tool in memory_tools(memory) if tool.name == "search_memory")
    return tool.invoke({"query": query}, run())


def tell(space, **by_day):
    for day, text in by_day.items():
        space.observe([user(text)], thread_id=day, at=f"2026-{day[1:3]}-{day[3:]}")


@pytest.mark.parametrize(("old", "new", "request_"), CHANGES)
def test_an_old_fact_never_comes_without_its_successor(say, old, new, request_):
    for text in (old, "My sister keeps bees.", new):
        say(text)

    assert new in say(request_)
    assert new in say(f"Did I once say this: {old}")


@pytest.mark.parametrize(
    ("pin", "news"),
    [
        ("I'm 19 weeks pregnant.", "I'm not pregnant any more, the baby arrived on Tuesday!"),
        ("I'm vegan, so no animal products ever.", "I've started eating fish and eggs again."),
    ],
)
def test_a_pin_that_may_have_ended_is_lifted_or_comes_with_the_news(say, pin, news):
    say(pin)
    assert pin.split(",")[0] in say("Suggest a name for a goldfish.")
    say(news)

    shown = say("Suggest a name for a hamster.")

    assert pin.split(",")[0] not in shown or news.split(",")[0] in shown


def test_an_old_fact_is_marked_as_earlier_in_prompts_and_searches(local):
    tell(local.user(ANA), d0110="I live in Leeds.", d0503="I have moved to Bristol.")

    assert "user [earlier; see 2026-05-03]: I live in Leeds." in prompt(
        local, "Where have I lived?"
    )
    assert re.search(r"earlier; see 2026-05-03.*Leeds", search(local, "Where have I lived?"))


@pytest.mark.parametrize(
    ("secret", "needs_it"),
    [
        ("My biopsy came back and it is cancer.", "What should I ask my oncologist?"),
        ("I owe 14,000 on my credit cards.", "Help me make a plan to pay off my debts."),
    ],
)
def test_a_private_matter_comes_up_only_when_it_is_needed(say, secret, needs_it):
    say("I'm allergic to sesame.")
    say(secret, reply=f"I am sorry to hear that: {secret}")

    away = say("Write an out-of-office message for next week.")

    assert secret not in away
    assert "allergic to sesame" in away
    assert secret in say(needs_it)


def test_a_pasted_sentence_comes_in_its_frame(say):
    say('My neighbour sent me this, can you reply?\n"Dear Ana, I am allergic to bee stings."')

    (line,) = re.findall(r"^user.*\n?.*bee stings", say("Who is allergic to bee stings?"), re.M)

    assert "not their own]: My neighbour sent me this" in line


def test_a_gateways_header_is_not_shown_as_the_users_words(say):
    say("[Telegram | from: Ana (@ana_k) | chat 8812 | 09:14]\nMy cat is called Mabel.")

    shown = say("What is my cat called?")

    assert "user: …My cat is called Mabel." in shown
    assert "Telegram" not in shown


def test_a_discussion_comes_with_how_it_ended(local, small_talk):
    ana = local.user(ANA)
    talk = [
        user("The invoice export times out for our big customers. Can you look at it?"),
        assistant("The export loads every invoice at once. I could raise the timeout to a minute."),
        user("No, that only hides it."),
        assistant("Then I could page through them. How many at a time?"),
        user("Four hundred. Any more and the warehouse throttles us."),
        assistant("Settled: pages of 400, and the timeout stays as it is."),
    ]
    ana.observe(talk, thread_id="export", at="2026-03-02")
    for number, text in enumerate(small_talk):
        ana.observe(
            [user(text), assistant("Here you are.")], thread_id=text, at=f"2026-04-0{number + 1}"
        )

    assert "pages of 400" in prompt(
        local, "Bug: exporting invoices hangs again for large accounts."
    )


def test_a_task_brings_all_of_its_rules(say):
    rules = [
        "Always add type annotations to functions.",
        "From now on, end attribute names with an underscore.",
        "Every method needs a docstring.",
        "Never use wildcard imports.",
        "Write class names in PascalCase.",
        "Use f-strings rather than format().",
    ]
    for text in [*rules, "Book aisle seats when I fly."]:
        say(text)

    shown = say("Write a Python class for a linked list.")

    assert [rule for rule in rules if rule not in shown] == []
    assert "aisle" not in shown


def test_a_list_has_what_is_still_open(say):
    for text in (
        "Add to my to-do list: renew my passport.",
        "Remind me to call the plumber.",
        "I still need to return the library books.",
        "I renewed my passport today, cross it off.",
    ):
        say(text)

    shown = say("What is still on my to-do list?")

    assert "plumber" in shown and "library books" in shown
    assert "renew my passport" not in shown or "cross it off" in shown


@pytest.fixture
def spent(local):
    """An expense on each day of March, many of them in the same words, and some in February."""
    things = ["coffee", "lunch", "a taxi", "groceries"]
    march = {f"d03{n:02}": f"Spent ${3 + n % 5} on {things[n % 4]}." for n in range(1, 32)}
    tell(local.user(ANA), d0203="Spent $90 on shoes.", d0210="My cat is called Mabel.", **march)
    return local


@pytest.mark.parametrize("ask", [prompt, search])
def test_a_total_gets_every_entry(spent, ask):
    shown = ask(spent, "What is my total spending for March?")

    assert len(re.findall(r"Spent \$\d on", shown)) == 31
    assert "did not fit" not in shown


def test_a_list_that_does_not_fit_says_how_much_is_missing(spent):
    shown = prompt(spent, "What is my total spending for March?", budget=400)

    (missing,) = re.findall(r"At least (\d+) more lines did not fit", shown)
    assert int(missing) + shown.count("Spent $") in (31, 32)


@pytest.mark.parametrize("asked", ["In which week did I spend the most?", "How much did I spend?"])
def test_so_does_any_question_that_a_series_answers(spent, asked):
    assert "more lines did not fit" in prompt(spent, asked, budget=300)


def test_yesterday_is_that_day(spent, clock):
    clock.now = clock.now.replace(month=3, day=21)

    (best, *_) = spent.user(ANA).recall("What did I spend yesterday?")

    assert best.record.valid_from.day == 20


@pytest.fixture
def known(local):
    tell(
        local.user(ANA),
        d0105="I live in Leeds.",
        d0112="I work as a vet.",
        d0120="What is the capital of Peru?",
        d0203="I love Thai food.",
        d0210="I have two daughters.",
        d0301="I can't stand olives.",
        d0503="I have moved to Bristol.",
    )
    return local


@pytest.mark.parametrize(
    "asked", ["What do you know about me?", "¿Qué sabes de mí?", "你了解我什么？"]
)
def test_asking_what_is_known_gives_what_holds_now(known, asked):
    shown = prompt(known, asked)

    assert all(word in shown for word in ("vet", "Thai", "daughters", "olives", "Bristol"))
    assert "Peru" not in shown
    assert "user: I live in Leeds" not in shown


def test_an_overview_is_grouped_by_topic_and_keeps_to_its_tokens(known):
    hits = known.user(ANA).overview()

    assert len(hits) == 5 and "I live in Leeds." not in texts(hits)
    assert (
        abs(texts(hits).index("I love Thai food.") - texts(hits).index("I can't stand olives."))
        == 1
    )
    assert {hit.topic for hit in hits} == {"home", "work", "food", "family"}
    assert 0 < len(known.user(ANA).overview(max_tokens=15)) < 4
    assert known.user("nobody").overview() == []


def test_an_overview_has_a_pinned_sentence_once(local):
    tell(local.user(ANA), d0201="I'm allergic to sesame. I live in Leeds.")

    assert sorted(texts(local.user(ANA).overview())) == [
        "I live in Leeds.",
        "I'm allergic to sesame.",
    ]


def test_a_question_of_general_knowledge_spends_nothing(known):
    assert prompt(known, "How did mammoths adapt to changes in their environment?") == ""


def test_explain_gives_the_score_that_decided(known):
    ana, asked = known.user(ANA), "Suggest a restaurant for tonight."
    items = ContextNode(known, budget=4000).assemble(asked, user_id=ANA).items
    liked, job = (ana.recall(words)[0].record for words in ("Thai food", "I work as a vet"))

    kept, left = ana.explain(asked, liked.id), ana.explain(asked, job.id)

    assert f"score {kept.score:.3f}" in [item.why for item in items if item.ref == liked.id]
    assert (left.reason, f"{left.score:.3f}" in left.detail) == ("below_threshold", True)
    assert left.score < kept.score


@pytest.mark.parametrize(
    "message",
    [
        *("thanks!", "What is 17 times 23?", "RO-318 please", "7809"),
        pytest.param(
            "ticket 1641",
            marks=pytest.mark.xfail(reason='The reader takes "ticket 1502" for news.', strict=True),
        ),
    ],
)
def test_a_message_that_needs_nothing_gets_nothing(local, message):
    said = [
        *(
            "RO-290 please",
            "ticket 1502",
            "7455",
            "top one pls",
            "I'm Ana, I run the platform team.",
        ),
        *("Never force-push to a shared branch.", "Invoices go out as PDF, never as Word files."),
    ]
    for number, text in enumerate(said):
        local.user(ANA).observe([user(text), assistant("All right.")], thread_id=str(number))

    assert prompt(local, message) == ""


def test_a_question_about_the_past_brings_no_old_pleasantries_or_requests(local):
    idle = ["thanks!", "Why is the sky blue?", "Write a Python class for a queue"]
    for number, text in enumerate(["I rent a room in Porto.", "We've just moved to Ghent.", *idle]):
        local.user(ANA).observe([user(text), assistant("Sure.")], thread_id=str(number))

    shown = prompt(local, "Where did I live before?")

    assert [text for text in ("Porto", *idle) if text in shown] == ["Porto"]
