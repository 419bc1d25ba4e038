"""The operator's work, done in Chromium."""

import json
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from langmem_ext import ContextNode, memory_tools
from tests.helpers import ANA, eventually, run, texts, user
from tests.inspector.browsing import MARKUP, click, follow, named, search

# `test_server.py` tries what the pages call on both databases.
pytestmark = [pytest.mark.extended, pytest.mark.parametrize("url", ["sqlite"], indirect=True)]
"""For what the page does by itself, whatever the database."""
FIND = re.compile(r"/inspection/records\?")


def test_a_complaint_is_followed_from_a_name_to_the_reply_its_prompt_and_a_correction(
    visit, memory, ana
):
    memory.feedback(ana.traces()[0].id, helpful=False)
    page = visit(space=None)
    search(page, " ANA@example.com ")
    follow(page, ANA)
    follow(page, "Conversations")
    follow(page, "I moved to Hull")
    expect(page.locator(".message").first).to_contain_text("Learned: The refund limit is 500")
    expect(page.locator(".message time").first).to_have_text("1 Jul 2026, 08:01 GMT-4")
    follow(page.locator(".message", has_text="Welcome to Hull!"), "Its prompt")
    expect(page.locator("main")).to_contain_text("My refund limit is 500.")

    follow(page, "All prompts")
    page.get_by_label("Show").select_option("Rated unhelpful")
    expect(page.locator(".card")).to_have_text([re.compile("eat lunch.*rated unhelpful")])
    page.locator(".card").click()
    follow(page.locator("li", has_text="refund limit is 500").first, "Details")
    click(page, "Edit")
    page.get_by_label("Text", exact=True).fill("The refund limit is 50")
    click(page, "Save")

    expect(page.locator("li", has_text="edited since")).to_contain_text("refund limit is 500")
    follow(page.locator(".timeline"), "limit is 500")
    click(page, "Restore this wording")
    expect(page.locator("aside > div > p.text")).to_have_text("The refund limit is 500")
    expect(page.get_by_role("button", name="Edit")).to_be_visible()
    assert "The refund limit is 500" in texts(ana.records())


def test_a_prompt_is_found_by_its_id_and_says_when_nothing_was_on_topic(visit, memory):
    sent = ContextNode(memory, budget=500).assemble("What is the capital of Peru?", user_id=ANA)
    page = visit(space=None)

    search(page, sent.trace_id)
    follow(page, "That is the id of a prompt")

    expect(page.locator("main")).to_contain_text("Nothing in memory was on topic")


def test_the_place_outlives_back_reload_a_new_tab_and_a_late_token(page, server, ana):
    page.goto(server.url.partition("#")[0] + f"#space={ANA}&show=retired")
    expect(page.locator("main")).to_contain_text("with its token")

    page.goto(server.url)
    follow(page, "Lives in Derby")
    page.reload()
    expect(page.locator("aside .timeline")).to_contain_text("Lives in Hull")
    (other := page.context.new_page()).goto(page.url)
    expect(other.locator("aside")).to_contain_text("Lives in Derby")
    page.go_back()

    expect(page.locator("aside")).to_be_hidden()
    expect(page.locator(".card")).to_have_text([re.compile("Lives in Derby")])
    assert server.token not in page.url


def test_a_slow_or_failed_answer_never_leaves_one_users_records_under_anothers_name(visit, memory):
    memory.user("bruno").remember("Keeps bees")
    page, held = visit(), []
    follow(page, "Lives in Hull")
    expect(page.locator("aside")).to_contain_text("History")
    page.route(FIND, lambda request: held.append(request))

    page.evaluate("location.hash = 'space=bruno'")
    expect(page.locator("main")).to_contain_text("Loading")
    expect(page.locator("h1")).to_have_text("bruno")
    assert "Hull" not in page.locator("body").inner_text()
    eventually(lambda: page.wait_for_timeout(10) or held)[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")

    click(page, "Try again")
    eventually(lambda: page.wait_for_timeout(10) or held[1:])
    page.evaluate(f"location.hash = 'space={ANA}'")
    eventually(lambda: page.wait_for_timeout(10) or held[2:])[0].continue_()
    expect(page.locator("main")).to_contain_text("Lives in Hull")
    with page.expect_response(FIND):
        held[1].continue_()
    expect(page.locator("main")).not_to_contain_text("bees")


def test_a_shared_record_is_marked_as_such_and_its_buttons_work(visit, memory):
    memory.shared("team").grant(ANA, "read")
    memory.shared("team").remember("The office opens at nine")
    page = visit(view="try", q="When does the office open?")

    follow(page, re.compile("opens at nine.*shared in team"))
    expect(page.locator("aside")).to_contain_text("not the user's own")
    click(page, "Pin")

    expect(page.get_by_role("button", name="Unpin")).to_be_focused()
    assert memory.shared("team").records()[0].pinned


def test_one_queue_covers_every_space_and_a_double_click_decides_one_case(visit, memory, ana):
    ana.remember("Lives in Ely", key="home", source="tool", at="2026-07-02")
    for name in ("bruno", "carla"):
        memory.user(name).remember("Ask for the card number", kind="procedure", source="tool")
    page = visit(space=None, view="review")
    count, cases = page.locator("#top .badge"), page.locator(".case")
    expect(count).to_have_text("4")
    expect(cases.nth(1)).to_contain_text(re.compile("from a tool.*will replace:Lives in Hull"))

    cases.nth(2).get_by_role("button", name="Approve").dblclick()
    expect(cases.nth(2).get_by_role("status")).to_be_focused()
    click(cases.first.locator(".side", has_text="Is vegetarian"), "Keep this")
    expect(count).to_have_text("2")
    assert [len(memory.user(name).records()) for name in ("bruno", "carla")] == [1, 0]

    memory.user("carla").approve(named(memory.user("carla"), "card").id)
    expect(count).to_have_text("1")
    click(cases.nth(3), "Reject")
    click(page, "Reject for good")
    expect(cases.nth(3).get_by_role("alert")).to_contain_text("Someone else has changed this")
    expect(cases.nth(3).get_by_role("status")).to_have_text("It no longer waits for review.")
    assert len(memory.user("carla").records()) == 1


def test_a_draft_survives_escape_and_does_not_overwrite_a_colleagues_edit(visit, ana):
    hull = named(ana, "Hull").id
    page = visit(record=hull)
    click(page, "Edit")
    page.get_by_label("Text", exact=True).fill("Lives in Ely")
    page.keyboard.press("Escape")
    ana.edit(hull, "Lives in York")

    click(page, "Save")
    expect(page.locator("aside")).to_contain_text(
        re.compile("Someone else.*now reads:Lives in York")
    )
    assert ana.get(hull).text == "Lives in York"
    click(page, "Save over it")

    expect(page.locator("aside .outcome")).to_have_text("Saved.")
    assert ana.get(hull).text == "Lives in Ely"


def test_forgetting_a_message_says_first_that_its_pinned_fact_goes_too(visit, ana):
    page = visit(record=named(ana, "refund").derived_from[0])

    click(page, "Forget")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(".quoted", has_text="The refund limit is 500")).to_contain_text("pinned")
    assert "refund" in str(list(ana.export()))
    expect(dialog.locator(".quoted", has_text="Welcome to Hull")).to_have_count(1)
    held = []
    page.route("**/records/*seen=*", lambda request: held.append(request))
    click(dialog, "Forget for good")
    eventually(lambda: page.wait_for_timeout(10) or held)
    page.keyboard.press("Escape")
    held[0].continue_()
    expect(dialog).to_contain_text(re.compile("Receipt.*2 records"))
    click(dialog, "Done")

    expect(page.locator("aside")).to_be_hidden()
    assert "refund" not in str(list(ana.export()))


def test_a_user_of_a_tenant_is_added_to_exported_and_erased(visit, memory):
    bo = memory.tenant("acme").user("bo", scope="hr")
    bo.remember("Earns 71,000")
    page = visit(space=None)
    page.get_by_label("Tenant").select_option("acme")
    expect(page.locator(".card")).to_have_text(
        [re.compile(r"bo\s*tenant acme\s*1 memory, 0 messages")]
    )
    page.locator(".card").click()
    page.get_by_label("Scope").select_option("hr")

    click(page, "Add a memory")
    page.get_by_label("What to remember").fill("Max")
    page.get_by_label("Key").fill("plan")
    click(page.get_by_role("form"), "Add")
    expect(page.locator("aside")).to_contain_text("scope hr")
    follow(page, "Overview")
    expect(page.locator(".case").first).to_contain_text(re.compile("homenot known.*planMax"))
    with page.expect_download() as exported:
        click(page, "Export")
    assert "Max" in [
        json.loads(line).get("text") for line in exported.value.path().read_text().splitlines()
    ]

    page.get_by_label("Scope").select_option("All")
    click(page, "Erase")
    page.get_by_label("to confirm").press("Enter")
    assert bo.records()
    page.get_by_label("to confirm").fill("bo")
    click(page, "Erase for good")
    expect(page.get_by_role("dialog")).to_contain_text("2 records")
    assert (memory.tenant("acme").users(), memory.users()) == ([], [ANA])


def test_a_large_graph_stays_readable_and_says_what_it_leaves_out(visit, ana):
    for number in range(150):
        ana.remember(f"Fact {number}", triple=(f"Team {number % 9}", "uses", f"tool {number % 35}"))
    ana.remember("Priya leads it", triple=("Priya", "leads", "Team 1"))
    ana.remember("Priya Shah lives in Leeds", triple=("Priya Shah", "lives in", "Leeds"))
    page = visit(view="graph")
    drawn = "document.querySelector('.drawing')._cyreg.cy"
    expect(page.locator(".pager")).to_contain_text("1 to 150 of 153 relations")
    expect(page.locator(".drawing canvas").first).to_be_visible()

    assert page.evaluate(f"{drawn}.nodes()[0].numericStyle('font-size') * {drawn}.zoom()") >= 12
    assert page.evaluate(f"{drawn}.edges()[0].style('target-arrow-shape')") == "triangle"
    search(page, "priya")
    expect(page.locator(".relations li")).to_have_text(
        ["Priya Shah → lives in → Leeds", "Priya Shah → leads → Team 1"]
    )


def test_an_agents_request_to_forget_is_previewed_before_it_is_approved(visit, memory, ana):
    forget = next(tool for tool in memory_tools(memory) if tool.name == "forget_memory")
    forget.invoke({"id": named(ana, "Hull").id}, run())
    case = visit(view="review").locator(".case", has_text="A request to forget a record")

    click(case, "Approve")
    expect(case.get_by_role("dialog")).to_contain_text("[forgotten]. My refund limit is 500.")
    click(case, "Forget for good")
    click(case, "Done")

    expect(case.page.get_by_text("Approved, and forgotten.")).to_be_visible()
    assert "Lives in Hull" not in texts(ana.records())


def test_what_a_denial_hid_is_shown_with_the_denial_and_can_be_shown_again(visit, ana):
    ana.observe([("user", "My address is 14 Larkspur Road.")], thread_id="T")
    ana.observe([("user", "Please forget my address.")], thread_id="U")
    case = visit(view="review").locator(".case", has_text="It was hidden by this message")
    expect(case).to_contain_text("14 Larkspur Road")
    expect(case).to_contain_text("Please forget my address.")

    click(case, "Approve")

    eventually(lambda: "My address is 14 Larkspur Road." in texts(ana.records()))


@pytest.mark.parametrize(
    ("route", "says"),
    [
        ({"space": "nobody"}, "There is no user 'nobody'"),
        ({"scope": "typo"}, "with the scope 'typo'"),
        ({"page": "abc"}, "4 records"),
        ({"view": "try", "q": "What is the capital of Peru?"}, "but not sent"),
    ],
)
def test_an_odd_address_or_message_gets_a_true_answer(visit, route, says):
    expect(visit(**route).locator("main")).to_contain_text(says)


def test_a_miss_is_explained_in_words(visit):
    page = visit(view="try", q="Where do I live?", missed="derby")

    follow(page, "Lives in Derby")

    expect(page.locator(".verdict")).to_contain_text(re.compile("superseded by “.Lives in Hull"))


def test_the_keyboard_reaches_a_user_at_once_and_keeps_its_place(visit, memory):
    for number in range(30):
        memory.user(f"user {number}").remember("Something")
    page = visit(space=None)
    expect(page.locator(".pager")).to_contain_text("1 to 25 of 31")

    for key in ("Tab", "Enter", "Tab", *"ana", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".card")).to_have_count(1)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("main")).to_be_focused()
    (card := page.get_by_role("link", name="Lives in Hull")).press("Enter")
    expect(page.locator("aside")).to_be_focused()
    page.keyboard.press("Escape")

    expect(card).to_be_focused()


def test_long_and_right_to_left_text_is_laid_out_with_its_buttons_in_view(visit, ana):
    page = visit(record=ana.remember("שלום, אני גר בחיפה. " * 2_000).id)

    expect(page.get_by_role("button", name="Forget")).to_be_in_viewport()
    expect(page.locator("aside p.text")).to_have_css("direction", "rtl")


def test_stored_text_is_shown_only_as_text(visit, memory):
    space = memory.user(MARKUP)
    record = space.remember(MARKUP, cues=[MARKUP], triple=(MARKUP, MARKUP, "x"), pinned=True)
    space.remember(f"{MARKUP}!", kind="procedure", source="tool")
    space.observe([user(MARKUP)], thread_id=MARKUP)
    sent = ContextNode(memory, budget=500).assemble(MARKUP, user_id=MARKUP, thread_id=MARKUP)

    for route in (
        {"view": "memories", "record": record.id},
        {"view": "conversations", "thread": MARKUP},
        {"view": "prompts", "prompt": sent.trace_id},
        {"view": "review"},
        {"view": "graph"},
    ):
        page = visit(space=MARKUP, **route)
        expect(page.locator(".tabs [aria-current=page]")).to_contain_text(
            route["view"], ignore_case=True
        )
        expect(page.locator("main [aria-busy=false]")).to_contain_text(MARKUP)
        assert page.locator("body img, body script").count() == 0
    assert page.title().endswith("langmem-ext")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 360)])
def test_every_view_passes_axe_and_fits_its_width(page, visit, memory, ana, scheme, width):
    ana.remember("Lives in Ely", key="home", source="tool")
    memory.tenant("acme").user("bo").remember("Something")
    memory.feedback(trace := ana.traces()[0].id, helpful=False)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})

    def problems():
        expect(page.locator("[aria-busy=false]").last).to_be_visible()
        expect(page.locator(".loading, [aria-busy=true]")).to_have_count(0)
        parts = page.locator("html, main, aside")
        wide = parts.evaluate_all("all => all.some(e => e.scrollWidth > e.clientWidth)")
        found = Axe().run(page).response["violations"]
        return [(v["id"], v["nodes"][0]["html"]) for v in found] + ["too wide"] * wide

    for route in (
        *({"space": None, "view": view} for view in ("users", "review", "health")),
        *({"view": view} for view in ("conversations", "prompts", "graph", "overview")),
        {"view": "conversations", "thread": "moving"},
        {"view": "prompts", "prompt": trace},
        {"view": "try", "q": "Where do I live?", "missed": "Derby"},
        {"show": "everything", "record": named(ana, "Hull").id},
    ):
        visit(**route)
        assert (route, problems()) == (route, [])
    click(page, "Forget")
    assert problems() == []
