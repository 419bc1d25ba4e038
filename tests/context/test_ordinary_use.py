"""Days of ordinary talk through a real graph, one thread each. Only the chat model is fake."""

import pytest

from tests.helpers import FakeModel, chat_graph, run

SMALL_TALK = [
    "How do I get a wine stain out of a tablecloth?",
    "Explain how tides work.",
    "Write a limerick about a lighthouse.",
    "What is the difference between a virus and a bacterium?",
    "Convert 70 Fahrenheit to Celsius.",
    "Who painted The Night Watch?",
]


@pytest.fixture
def say(local, clock):
    """Send a message a day later, and return all that the model is told before it."""
    model = FakeModel()
    graph = chat_graph(local, model)

    def send(text, reply="All right.", thread=None, **fields):
        clock.advance(days=1)
        model.replies.append(reply)
        message = {"role": "user", "content": text, **fields}
        graph.invoke({"messages": [message]}, run(thread or clock().isoformat()))
        return model.last.removesuffix(text)

    for text in SMALL_TALK:
        send(text)
    return send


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
def test_a_request_is_given_what_bears_on_it(say, statement, request_):
    say(statement)
    for text in SMALL_TALK:
        say(text)

    assert statement in say(request_)


def test_a_speakers_name_in_a_question_of_fact_recalls_nothing(say):
    say("The fence needs painting before winter.", name="Bill")

    assert "fence" not in say("How does a bill become law?", name="Bill")


def test_a_choice_comes_with_what_it_chose_from(say):
    options = "Two hotels in Porto fit: the Ribeira Inn, or the Casa Azul. Which do you want?"
    say("Find me a hotel in Porto.", reply=options, thread="porto")
    say("The second one.", thread="porto")
    for text in SMALL_TALK[:4]:
        say(text)

    prompt = say("Which hotel did I pick in Porto?")

    assert "Casa Azul" in prompt
    assert "The second one." in prompt
