"""What the page says is what happened, and what an operator corrects there stays corrected."""

import json
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from langmem_ext import ContextNode
from tests.helpers import ANA, FakeModel, calls, chat_graph, flat, run, user
from tests.inspector.browsing import MARKUP, click, follow, named, search
from tests.integrations.test_corrections import (
    CORRECTION,
    MIGRATE,
    REQUEST,
    Shell,
    agent,
    commands,
    corrected,
)

pytestmark = [pytest.mark.extended, pytest.mark.parametrize("url", ["sqlite"], indirect=True)]
CHOICES = 'main a[href*="why="]:not(.hit a)'
"""The records about which a trial can be asked."""


def test_a_prompt_after_a_tool_call_has_its_lines_as_sent_and_the_reasons(visit, memory, ana):
    def lookup():
        """Look it up."""
        return "found"

    ribs = named(ana, "ribs")
    ana.remember("Where I live, I eat ribs. " + " ".join(f"Rib {n}7 is {n}3." for n in range(120)))
    model = FakeModel(replies=[calls("lookup")])
    graph = chat_graph(memory, model, tools=[lookup], budget=1000)
    graph.invoke({"messages": "Where do I live, and do I eat ribs?"}, run("T-1"))
    sent = model.last
    graph.invoke({"messages": "Hello"}, run("T-10"))
    ana.resolve(ribs.id, named(ana, "vegetarian").id)
    page = visit(view="conversations", thread="T-1")

    follow(page, "Its prompts")
    expect(page.locator(".card")).to_have_text(
        [re.compile("Where do I live.*thread T-1\\d+ of")] * 2
    )
    page.locator(".card").first.click()

    expect(page.locator("main [aria-busy] > ul")).to_contain_text("may bear on the message")
    lines = page.locator("main [aria-busy] > ul > li > p").filter(has_not_text="It has been")
    assert all(f"\n{line}\n" in sent for line in lines.all_inner_texts())
    expect(lines.filter(has_text="[disputed: ask which holds]")).to_have_count(2)
    expect(lines.first).to_have_text("# 2026-07-01 Wed")
    page.get_by_text(re.compile(r"\d+ lines? left out")).click()
    expect(page.locator("details li").first).to_contain_text(re.compile("no room", re.IGNORECASE))


def test_a_held_call_is_found_with_the_words_that_held_it(visit, memory):
    corrected(memory)
    agent(memory, commands(MIGRATE), Shell()).invoke({"messages": REQUEST}, run("deploy"))
    page = visit(view="conversations", thread="deploy")
    expect(page.locator(".message").last).to_contain_text("after a held call")

    follow(page, "Its prompts")
    page.get_by_label("Show").select_option("After a held call")
    expect(page.locator(".card")).to_have_count(1)
    page.locator(".card").click()

    expect(page.locator("li", has_text=CORRECTION)).to_contain_text(re.compile("bash.*was held"))


def test_a_trial_is_fresh_has_a_budget_and_finds_any_shared_record(visit, memory, ana):
    (team := memory.shared("team")).grant(ANA, "propose")
    team.remember("The office opens at eight", key="hours", at="2025-01-01")
    team.remember("The office opens at nine", key="hours")
    memory.shared("team", as_user=ANA).remember("The office has a sauna")
    page = visit(view="try", q="When does the office open?", missed="office")
    for words, verdict in [("at eight", "replaced"), ("sauna", "waiting for approval")]:
        page.locator(CHOICES, has_text=words).click()
        expect(page.locator(".verdict .badge")).to_have_text(verdict)

    expect(page.locator(".hit", has_text="Lives in Hull")).to_contain_text("It is in the profile")

    ana.remember("The office opens late on Fridays")
    (message := page.get_by_role("searchbox").first).press("Enter")
    expect(page.locator(".hit").first.locator("..")).to_contain_text("late on Fridays")
    page.get_by_label("Budget").fill("40")
    message.press("Enter")
    expect(page.locator("main")).to_contain_text(re.compile("prompt of 40 tokens.*no room"))
    message.fill("When does it open? " * 30)
    message.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not fit in 40 tokens")

    visit(space="team", shared="true", view="try", q="What is the capital of Peru?", missed="nine")
    page.locator(CHOICES, has_text="at nine").click()
    expect(page.locator(".verdict .badge")).to_have_text("too weak a match")


def test_review_skips_no_case_cuts_no_side_and_names_what_was_decided(visit, memory, ana, clock):
    ana.edit(named(ana, "ribs").id, "I loved the ribs. " * 40 + "But that was a dream.")
    for number in range(11):
        clock.advance(minutes=1)
        ana.remember(f"Lives at number {number}.", key="home", source="tool")
    page = visit(space=None, view="review")
    cases = page.locator(".case")
    expect(cases.first).to_contain_text("But that was a dream.")

    click(cases.nth(1), "Reject")
    click(page, "Reject for good")
    expect(cases.nth(1)).to_contain_text("Rejected.Lives at number 0.")
    click(cases.nth(2), "Approve")
    expect(cases.nth(2)).to_contain_text("Approved.Lives at number 1.")
    click(cases.nth(3), "Approve")
    expect(cases.nth(3)).to_contain_text(re.compile("replace:Lives at number 1.*Someone else"))
    follow(page, "Next")

    expect(cases).to_contain_text(["Lives at number 9.", "Lives at number 10."])


def test_users_of_every_tenant_are_found_and_the_scope_narrows_only_by_choice(visit, memory):
    memory.user(ANA).erase()
    for tenant in ("acme", "globex"):
        memory.tenant(tenant).user("bo").remember(f"Works at {tenant}")
    memory.tenant("acme").user("bo", scope="hr").observe([user("I earn a lot")], thread_id="pay")
    page = visit(space=None)
    expect(page.locator(".card")).to_contain_text(["tenant acme", "tenant globex"])
    search(page, named(memory.tenant("globex").user("bo"), "Works").id)
    expect(page.locator(".card")).to_have_text([re.compile("record of bo. tenant globex")])

    search(page, "bo acme")
    for link in ("1 memory, 1 message", "Conversations", "I earn a lot", "Details", "Read it in"):
        follow(page, link)
    follow(page, "Overview")
    expect(page.locator(".case", has_text="by topic")).to_contain_text("workWorks at acme")
    with page.expect_download() as exported:
        click(page, "Export as")
    lines = list(map(json.loads, exported.value.path().read_text().splitlines()))
    assert {line["text"] for line in lines if "text" in line} == {"Works at acme", "I earn a lot"}

    page.get_by_label("Scope").select_option("hr")
    expect(page.locator(".notice")).to_contain_text("only the scope hr")
    click(page, "Erase this scope")
    expect(page.get_by_role("dialog")).to_contain_text("scope hr of bo in the tenant acme")


def test_a_bad_token_and_a_stopped_server_are_named_and_back_keeps_the_place(page, server, memory):
    for number in range(25):
        memory.user(f"user {number:02}").remember("Something")
    page.clock.install()
    page.goto(old_link := server.url.replace(server.token, "old"))
    expect(page.locator("main")).to_contain_text("That token was not accepted")
    page.get_by_label("The token").fill(server.url)
    click(page, "Open")

    (card := page.get_by_role("link", name="user 22")).scroll_into_view_if_needed()
    scrolled = page.locator("main").evaluate("main => main.scrollTop")
    card.click()
    expect(page.locator(".card")).to_contain_text(["Something"])
    page.go_back()
    expect(card).to_be_in_viewport()
    assert page.locator("main").evaluate("main => main.scrollTop") == scrolled > 0

    page.goto("about:blank")
    page.goto(f"{old_link}&space=user+01&view=review")
    expect(page.locator("main")).to_contain_text("Nothing is waiting")
    expect(page.locator("#top .badge")).to_have_text("1")
    page.route("**/inspection/**", lambda request: request.abort())
    page.clock.fast_forward(5_000)
    expect(page.locator("#lost")).to_contain_text("did not answer")
    expect(page.locator("main")).not_to_contain_text("Nothing is waiting")


def test_a_relation_and_a_profile_value_are_edited_truthfully(visit, ana):
    job = ana.remember("Works at Tyrell", triple=("user", "works at", "Tyrell")).id
    page = visit(view="graph", record=job)
    click(page, "Edit")
    page.get_by_label("Text", exact=True).fill("No longer works at Tyrell")
    click(page, "Save")
    expect(page.locator("aside .outcome")).to_contain_text("relation was removed")
    expect(page.locator(".relations li")).to_have_text(["user → lives in → Hull"])

    click(page, "Edit")
    for part, words in {"Subject": "राम", "Relation": "knows", "Object": "रीमा"}.items():
        page.get_by_label(part, exact=True).fill(words)
    click(page, "Save")
    expect(page.locator(".relations li").first).to_have_text("राम → knows → रीमा")

    follow(page, "Memories")
    click(page, "Add a memory")
    page.get_by_label("Key").fill("seats")
    for value in ("many", "-3"):
        page.get_by_label("What to remember").fill(value)
        click(page.get_by_role("form"), "Add")
        expect(page.get_by_role("alert")).to_contain_text(re.compile(f"profile's seats: '?{value}"))


def test_labels_links_and_what_a_denial_hid_are_shown_and_corrected(visit, memory, ana, clock):
    for text in (
        f"I drive a red van. {MARKUP}",
        "I sold the van and drive a Fiat now.",
        "My address is 14 Larkspur Road.",
        "Please forget my address.",
    ):
        clock.advance(days=1)
        ana.observe([user(text)], thread_id="cars")
    page = visit(view="conversations", thread="cars")
    van, fiat, address, denial = (page.locator(".message").nth(n) for n in range(4))
    expect(van).to_contain_text(re.compile("transport.*is replaced by: I sold the van"))
    expect(address).to_contain_text(re.compile("hidden by the user.*Kept out of prompts"))
    expect(denial).to_contain_text("It hid: My address is 14 Larkspur Road.")

    def correct(within, label, option):
        within.get_by_label(label).first.select_option(option)
        click(within, "Set")

    follow(van, "Details")
    click(panel := page.locator("aside"), "Correct")
    correct(panel, "Topic", "hobby")
    expect(van).to_contain_text("hobby · set by an operator")
    correct(panel, "This line", "is not linked to")
    expect(fiat).to_contain_text("is not linked to: I drive a red van. · set by an operator")
    panel.get_by_label("Words of another line").fill("eat lunch")
    click(panel, "Find")
    correct(panel.locator(".quoted", has_text="eat lunch"), "This line", "repeats")
    expect(van).to_contain_text("repeats: Where should I eat lunch?")

    expect(panel).to_contain_text(re.compile("A link was corrected.*A label was corrected"))
    assert Axe().run(page).response["violations"] == []
    assert page.locator("body img, body script").count() == 0
    asked = ContextNode(memory, budget=900).assemble("Do I drive a red van?", user_id=ANA)
    assert re.search("^user: …?I drive a red van", flat(asked.messages), re.MULTILINE)
