"""Days of ordinary talk through a real graph, one thread each. Only the chat model is fake."""

import pytest

from langmem_ext import ContextNode
from tests.helpers import ANA, extractor


@pytest.mark.parametrize(
    ("statement", "question", "answer"),
    [
        ("My cat Mabel takes thyroid pills.", "What is my pet called?", "Mabel"),
        ("My daughter Imogen starts school in autumn.", "What's my child's name?", "Imogen"),
        ("I drive a green Skoda to the office.", "Which car do I have?", "Skoda"),
        ("I've been a midwife for nine years.", "What is my job?", "midwife"),
    ],
)
def test_an_old_question_does_not_crowd_out_its_answer(say, statement, question, answer):
    say(statement)

    for _ in range(4):
        assert answer in say(question)


def test_a_later_statement_comes_with_the_reply_that_echoed_the_earlier_one(say):
    say("My address is 12 Alder Road, Leeds.")
    say("Where do I live?", reply="You live at 12 Alder Road, Leeds.")
    say("We moved last week, to 4 Quay Street in Bristol.")

    assert "Quay Street" in say("Where do I live?")


@pytest.mark.parametrize(
    ("statement", "request_"),
    [
        ("I get terribly seasick on boats.", "Plan a week of sightseeing for me around Greece."),
        ("I can't stand horror films.", "Suggest something for us to watch tonight."),
        ("I learn best from videos, not from books.", "How should I get started with statistics?"),
    ],
)
def test_a_request_is_given_what_bears_on_it(say, small_talk, statement, request_):
    say(statement)
    for text in small_talk:
        say(text)

    assert statement in say(request_)


def test_a_speakers_name_in_a_question_of_fact_recalls_nothing(say):
    say("The fence needs painting before winter.", name="Bill")

    assert "fence" not in say("How does a bill become law?", name="Bill")


def test_a_choice_comes_with_what_it_chose_from(say, small_talk):
    options = "Two hotels in Porto fit: the Ribeira Inn, or the Casa Azul. Which do you want?"
    say("Find me a hotel in Porto.", reply=options, thread="porto")
    say("The second one.", thread="porto")
    for text in small_talk[:4]:
        say(text)

    prompt = say("Which hotel did I pick in Porto?")

    assert "Casa Azul" in prompt
    assert "The second one." in prompt


ABOUT_ANA = [
    "My home address is 4 Quay Street, Bristol.",
    "Lilies make me sneeze, so I never buy them.",
    "I work as a physiotherapist at a sports clinic.",
    "My brother lives in Toronto and restores old motorbikes.",
    "I prefer Python to JavaScript for scripting.",
    "I run five kilometres every Saturday morning.",
    "Our mortgage is fixed until 2029.",
    "I can't stand horror films.",
    "I've been learning the cello for two years.",
    "My laptop is a five-year-old ThinkPad.",
    "I like my coffee black and very strong.",
    "I support Bristol Rovers.",
    "I always take the window seat on flights.",
    "My daughter is studying chemistry at Durham.",
    "I mostly read history books and biographies.",
    "I drive an electric Kia.",
    "I'm hopeless at chess but I play it every evening.",
]


def test_a_request_is_not_given_all_that_is_known(say):
    for text in ABOUT_ANA:
        say(text)

    prompt = say("Order flowers to my home address")

    shown = [text for text in ABOUT_ANA if text in prompt]
    assert shown[:2] == ABOUT_ANA[:2]
    assert len(shown) <= len(ABOUT_ANA) / 2


def test_every_statement_comes_with_its_change(say):
    for text in [*ABOUT_ANA, "I gave up the cello in the spring.", "I've sold the Kia."]:
        say(text)

    for request in ("What could I do with a free weekend?", "I feel stuck in a rut lately."):
        prompt = say(request)
        assert "learning the cello" not in prompt or "gave up the cello" in prompt
        assert "electric Kia" not in prompt or "sold the Kia" in prompt
    assert "learning the cello" in prompt


def test_a_similar_request_does_not_push_out_what_it_taught(say, local):
    for service in ("billing", "search", "billing", "mail"):
        say(f"Deploy the {service} service to staging.", reply="Deploying now. " * 60)
    ana = local.user(ANA)
    ana.remember("Run the migrations before deploying, or the pods crash.", kind="lesson")
    ana.remember("To deploy: build the image, push it, then helm upgrade.", kind="procedure")

    prompt = say("Deploy the billing service to staging.")

    assert "Run the migrations" in prompt
    assert "helm upgrade" in prompt


def test_a_preference_inside_a_run_on_sentence_is_found(say):
    say(
        "I'm trying to get the quarterly figures into a deck for the board before the end of the "
        "week, and I really prefer charts to tables because rows of numbers lose me, so can you "
        "tidy up these slides?"
    )
    for text in ABOUT_ANA:
        say(text)

    assert "charts to tables" in say("How should I present our survey results?")


def test_threads_of_one_day_are_set_apart(local):
    ana = local.user(ANA)
    for thread, text in [
        ("a", "My cat sleeps all day."),
        ("b", "My cat is afraid of the hoover."),
        ("a", "My cat purrs loudly."),
    ]:
        ana.observe([("user", text)], thread_id=thread)

    context = ContextNode(local, budget=900).assemble("Describe my cat, as I told you", user_id=ANA)

    assert context.messages[0].text.splitlines()[3:-1] == [
        "user: My cat sleeps all day.",
        "user: My cat purrs loudly.",
        "# Another chat",
        "user: My cat is afraid of the hoover.",
    ]


@pytest.mark.xfail(reason="The judge of links takes the remark for a change.", strict=True)
def test_a_remark_on_a_thing_does_not_outdate_a_habit(local):
    for text in ("I ride my bike to work.", "My bike is old."):
        local.user(ANA).observe([("user", text)], thread_id="a")

    context = ContextNode(local, budget=900).assemble("How do I get to work?", user_id=ANA)

    assert "user: I ride my bike to work." in context.messages[0].text


def test_only_the_quoted_part_of_a_message_is_marked_outdated(open_memory, clock):
    script = {"I live in York": {"key": "city"}, "I live in Leeds": {"key": "city"}}
    memory = open_memory(extractor=extractor(script))
    for text in ("I live in York, and my dog is called Rex.", "I live in Leeds these days."):
        memory.user(ANA).observe([("user", text)], thread_id=text)
        memory.flush()
        clock.advance(days=1)

    context = ContextNode(memory, budget=900).assemble("What's my dog called?", user_id=ANA)

    line = "user: “I live in York” [outdated since 2026-07-02], and my dog is called Rex."
    assert line in context.messages[0].text


@pytest.mark.parametrize(
    "message", ["Where do I live?", "Order flowers for Friday", "Who wrote Emma?", "Convert 70 F."]
)
@pytest.mark.parametrize("budget", [120, 4000])
def test_explain_agrees_with_the_prompt_and_leaves_no_trace(say, local, message, budget):
    for text in [*ABOUT_ANA[:8], "Where do I live?"]:
        say(text)
    ana = local.user(ANA)
    items = ContextNode(local, budget=budget).assemble(message, user_id=ANA).items
    traces = ana.traces()

    said = [record for record in ana.records(kinds=["episode"]) if record.text != "All right."]
    explained = {r.id for r in said if ana.explain(message, r.id, budget=budget).recalled}

    kept = {item.ref for item in items if item.outcome == "kept"}
    kept |= {source for r in ana.records() if r.id in kept for source in r.derived_from}
    assert explained == kept & {record.id for record in said}
    assert ana.traces() == traces


@pytest.mark.parametrize(
    ("question", "on_topic"),
    [
        ("What is Ravi's passport number?", False),
        ("Which bank does Ravi use?", False),
        ("What is Ravi's dog called?", True),
        ("Tell me about Ravi", True),
    ],
)
def test_a_name_alone_is_not_a_topic(local, question, on_topic):
    team = local.user("team")
    team.remember("Ravi swims on Tuesdays")
    team.remember("Ravi has a dog called Biscuit")

    assert (team.recall(question)[0].score >= 0.5) == on_topic
