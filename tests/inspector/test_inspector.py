import http.client
import json
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from langmem_ext import ContextNode
from langmem_ext.inspector.server import Inspector
from tests.helpers import ANA, extractor, texts, user

ATTACK = "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture
def url(tmp_path):
    return tmp_path / "agent.db"


@pytest.fixture
def memory(open_memory):
    script = {
        "I moved to Hull": {
            "text": "Lives in Hull",
            "key": "home",
            "triple": ("user", "lives in", "Hull"),
        },
        "I loved the ribs": {"verdict": "conflicts", "on": "vegetarian"},
    }
    memory = open_memory(extractor=extractor(script))
    ana = memory.user(ANA)
    ana.remember("Lives in Derby", key="home", at="2025-01-01")
    ana.remember("Is vegetarian")
    ana.observe([user("I moved to Hull. I loved the ribs")], thread_id="T")
    memory.flush()
    return memory


@pytest.fixture
def server(memory):
    with Inspector(memory) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def page(require, server):
    """Fails the test if the page throws, or asks anyone but its own server for anything."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=require("chromium"), args=QUIET
        ).new_page()
        trouble, origin = [], server.url.partition("#")[0]
        page.on("pageerror", lambda error: trouble.append(error))
        page.on(
            "request", lambda request: request.url.startswith(origin) or trouble.append(request.url)
        )
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        assert trouble == []


def click(page, name):
    page.get_by_role("button", name=name).first.click()


def search(page, label, words):
    page.get_by_label(label).fill(words)
    page.get_by_label(label).press("Enter")


def test_only_the_local_page_with_the_token_is_answered(server):
    def status(method="POST", path="/api/spaces", body="{}", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
        connection.request(
            method, path, body, {"Authorization": f"Bearer {server.token}", **headers}
        )
        return connection.getresponse().status

    assert server.server_address[0] == "127.0.0.1"
    assert status() == 200
    assert status(Authorization="Bearer wrong") == status(Authorization="") == 401
    assert status(Host="evil.example") == status("GET", "/", Host="evil.example") == 403
    assert status(Origin="http://evil.example") == status(Origin="null") == 403
    assert status("GET", "/api/spaces") == status("GET", "/../server.py") == 404
    assert status(body="[1") == status(path="/api/edit", body=json.dumps({"space": ANA})) == 400


def test_without_the_token_the_page_says_what_to_do(page, server):
    page.goto(server.url.partition("#")[0])

    expect(page.locator("#view")).to_contain_text("with its token")


def test_an_operator_searches_inspects_edits_pins_and_forgets(page, server, ana):
    page.goto(server.url)
    search(page, "Search memories", "Which city is home?")
    expect(page.locator(".card").first).to_contain_text("score")
    click(page, "Lives in Hull")
    expect(page.locator("#detail blockquote")).to_have_text("I moved to Hull")
    expect(page.locator(".timeline li").first).to_contain_text(
        "2025-01-01 to 2026-07-01 · superseded"
    )

    click(page, "Edit")
    page.get_by_label("Text").fill("Lives in Ely")
    click(page, "Save")
    expect(page.locator("#detail .statement")).to_have_text("Lives in Ely")
    click(page, "Pin")
    expect(page.locator("#detail .pinned")).to_be_visible()
    assert [record.text for record in ana.records() if record.pinned] == ["Lives in Ely"]

    click(page, "Forget")
    expect(page.locator("#detail")).to_be_hidden()
    assert "Ely" not in str(list(ana.export()))


def test_an_operator_approves_and_settles(page, server, ana):
    ana.remember("Ask for the order number", kind="procedure", source="tool")
    page.goto(server.url)
    page.locator("#tabs").get_by_text("Review").click()

    click(page, "Approve")
    expect(page.locator(".case")).to_have_count(1)
    page.locator(".side", has_text="Is vegetarian").get_by_role("button").click()

    expect(page.locator("#view")).to_have_text("Nothing is waiting for review.")
    assert sorted(texts(ana.records(status="active"))) == [
        "Ask for the order number",
        "Is vegetarian",
        "Lives in Hull",
    ]


def test_the_graph_a_trace_and_the_reason_for_a_miss(page, server, memory):
    ContextNode(memory, budget=30).assemble([user("Do I live in Hull?")], user_id=ANA)
    page.goto(server.url)

    click(page, "Graph")
    expect(page.locator("svg .node")).to_have_text(["user", "Hull"])
    click(page, "Traces")
    page.locator("summary").click()
    expect(page.locator("tr", has_text="Lives in Hull")).to_contain_text("no room")
    click(page, "Ask")
    search(page, "Try a query", "Where do I live?")
    search(page, "Its words or its id", "Derby")
    click(page, "Lives in Derby")
    expect(page.locator(".verdict")).to_contain_text("superseded")


def test_stored_text_is_shown_only_as_text(page, server, memory):
    memory.user(ATTACK).remember(ATTACK, cues=[ATTACK], triple=(ATTACK, ATTACK, "x"), pinned=True)
    ContextNode(memory, budget=500).assemble([user("Hi")], user_id=ATTACK, thread_id=ATTACK)
    page.goto(server.url)

    page.locator(".card").click()
    expect(page.locator("#detail .statement")).to_have_text(ATTACK)
    for tab in ("Graph", "Traces"):
        page.locator("#tabs").get_by_text(tab).click()
        expect(page.locator("#view")).to_contain_text(ATTACK)
        assert page.locator("body img, body script").count() == 0
    assert page.title() == "langmem-ext inspector"
