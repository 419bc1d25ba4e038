"""A customer with a history, the inspector's real server, and a real browser."""

import threading
from urllib.parse import urlencode

import pytest
from playwright.sync_api import sync_playwright
from pydantic import BaseModel, PositiveInt

from langmem_ext.inspector.server import Inspector
from tests.helpers import ANA, FakeModel, chat_graph, extractor, run

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SCRIPT = {
    "I moved to Hull": {
        "text": "Lives in Hull",
        "key": "home",
        "triple": ("user", "lives in", "Hull"),
    },
    "My refund limit is 500": {"text": "The refund limit is 500", "pinned": True},
    "I loved the ribs": {"verdict": "conflicts", "on": "vegetarian"},
}


class Customer(BaseModel):
    home: str = ""
    plan: str = ""
    seats: PositiveInt = 1


@pytest.fixture
def memory(open_memory, clock):
    memory = open_memory(extractor=extractor(SCRIPT), profile=Customer)
    memory.user(ANA).remember("Lives in Derby", key="home", at="2025-01-01")
    memory.user(ANA).remember("Is vegetarian")
    graph = chat_graph(memory, FakeModel(replies=["Welcome to Hull!", "Noted.", "Try the deli."]))
    for thread, text in [
        ("moving", "I moved to Hull. My refund limit is 500."),
        ("moving", "I loved the ribs"),
        ("lunch", "Where should I eat lunch?"),
    ]:
        clock.advance(minutes=1)
        graph.invoke({"messages": text}, run(thread))
        memory.flush()
    clock.advance(minutes=1)
    return memory


@pytest.fixture
def server(memory, open_memory):
    """As `langmem-ext ui` has it: with no extractor and no profile of its own."""
    with Inspector(open_memory()) as server:
        (thread := threading.Thread(target=server.serve_forever, daemon=True)).start()
        yield server
        server.shutdown()
        thread.join(30)


@pytest.fixture(scope="module")
def browser(require):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"), args=QUIET)


@pytest.fixture
def page(server, browser):
    """Fails the test if a page throws, breaks its own policy, or asks anyone else for anything."""
    trouble, origin = [], server.url.partition("/#")[0]
    own = (origin, f"blob:{origin}")
    with browser.new_context(timezone_id="America/New_York") as context:
        context.on("weberror", lambda error: trouble.append(error.error))
        context.on("console", lambda said: "Policy" in said.text and trouble.append(said.text))
        context.on("request", lambda asked: asked.url.startswith(own) or trouble.append(asked.url))
        yield context.new_page()
    assert trouble == []


@pytest.fixture
def visit(page, server):
    """Open an address with the token. It is Ana's space unless it names another, or None."""

    def open_(**route):
        given = {name: value for name, value in {"space": ANA, **route}.items() if value}
        page.goto("about:blank")  # Or the last view might be taken for the next.
        page.goto(f"{server.url}&{urlencode(given)}")
        return page

    return open_
