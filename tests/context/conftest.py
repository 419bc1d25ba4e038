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
def small_talk():
    return SMALL_TALK


@pytest.fixture
def say(local, clock):
    """Send a message a day later, and return all that the fake model is told before it."""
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
