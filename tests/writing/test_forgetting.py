import pytest

from langmem_ext import AccessError, ContextNode, InputError, NotFoundError, memory_tools
from langmem_ext.storage import traces
from langmem_ext.writing.forget import provenance
from tests.helpers import (
    ANA,
    FakeModel,
    assistant,
    calls,
    chat_graph,
    extractor,
    flat,
    result,
    run,
    texts,
    user,
)

CLINIC = {
    "My clinic is in Tralee": {"text": "The user's clinic is in Tralee"},
    "I drive a Fiat": {},
}


def test_a_forgotten_fact_comes_back_by_no_path(open_memory):
    memory = open_memory(extractor=extractor(CLINIC))
    ana, model = memory.user(ANA), FakeModel(replies=["Tralee is lovely. Drive safely!"])
    graph = chat_graph(memory, model)
    for text in ("My clinic is in Tralee. I drive a Fiat.", "Thanks", "Bye"):
        graph.invoke({"messages": text}, run())
    memory.flush()
    model.replies = ["Your clinic is the Tralee one. Take a coat."]
    graph.invoke({"messages": "Which clinic do I go to?"}, run("U"))
    memory.flush()
    (fact,) = [record for record in ana.records() if "clinic" in record.text]
    ana.edit(fact.id, "The user's clinic is in Tralee, Kerry")

    receipt = ana.forget(fact.id)
    graph.invoke({"messages": "Where is my clinic?"}, run())
    memory.flush()

    assert (receipt.counts["records"], receipt.counts["redacted"]) == (2, 3)
    assert "Tralee" not in str(
        [*ana.export(), *ana.recall("clinic in Kerry"), *ana.audit(), *ana.traces()]
    )
    assert "Tralee" not in model.last
    assert "[forgotten]. I drive a Fiat." in model.last
    assert "[forgotten] Drive safely!" in model.last
    assert texts(ana.records()) == ["I drive a Fiat"]
    with pytest.raises(NotFoundError):
        ana.history(fact.id)


def test_forgetting_removes_the_summaries_of_its_thread(open_memory, clock):
    memory = open_memory(
        model=FakeModel(otherwise="They go somewhere in Kerry."), extractor=extractor(CLINIC)
    )
    ana = memory.user(ANA)
    ana.observe(
        [user("My clinic is in Tralee"), *(assistant(f"Reply {n}") for n in range(5))],
        thread_id="T",
    )
    clock.advance(days=8)
    memory.maintain()
    memory.flush()
    assert len(ana.records(kinds=["summary"])) == 1

    ana.forget(ana.records(kinds=["fact"])[0].id)

    assert ana.records(status=None) == []


@pytest.mark.parametrize("ids", [True, False])
def test_a_forgotten_message_takes_its_pin_and_is_not_observed_again(memory, ana, ids):
    chat = [
        user("I'm allergic to latex."),
        calls("note", text="latex allergy"),
        result("note", "Saved: latex"),
        assistant("OK"),
    ]
    chat[0] |= {"id": "m1"} if ids else {}
    episode = ana.observe(chat, thread_id="T")[0]

    ana.forget(episode.id)

    assert ana.observe(chat, thread_id="T") == []
    assert "latex" not in str(list(ana.export()))
    prompt = (
        ContextNode(memory, budget=500)
        .assemble([*chat, user("Hi")], user_id=ANA, thread_id="T")
        .messages
    )
    assert "latex" not in str(prompt)
    assert flat(prompt).endswith("OK\nHi")


def test_forgetting_leaves_alone_what_only_resembles_it(ana):
    doomed = ana.remember("My locker is 41")
    ana.remember("My locker is 417 at the gym")
    ana.observe([user("I have 41 books"), assistant("A locker could hold those.")], thread_id="T")

    ana.forget(doomed.id)

    assert [r["text"] for r in ana.export()] == [
        "My locker is 417 at the gym",
        "I have 41 books",
        "A locker could hold those.",
    ]


def test_forgetting_the_current_value_does_not_revive_the_one_before(ana):
    old = ana.remember("Lives in Derby", key="home", at="2026-01-01")
    ana.forget(ana.remember("Lives in Hull", key="home", at="2026-02-01").id)

    assert ana.records() == []
    assert ana.get(old.id).superseded_by is None


def test_forgetting_masks_the_thread_even_when_no_transcript_is_kept(open_memory):
    memory, model = open_memory(keep_transcript=False), FakeModel(replies=["Latex, noted"])
    graph = chat_graph(memory, model)
    graph.invoke({"messages": "I'm allergic to latex."}, run())

    memory.user(ANA).forget(memory.user(ANA).records()[0].id)
    graph.invoke({"messages": "Hello again"}, run())

    assert model.last == "[forgotten]\n[forgotten]\nHello again"


def changes(space, action):
    """By its old text, what each record that `action` changed now says: None if it is gone."""
    before = {record["id"]: record for record in space.export()}
    action()
    after = {record["id"]: record for record in space.export()}
    return {
        old["text"]: after[id_]["text"] if id_ in after else None
        for id_, old in before.items()
        if old != after.get(id_)
    }


def test_no_other_memory_changes_and_those_that_resemble_it_are_listed(ana):
    doomed = ana.remember("Likes green tea")
    alike = [ana.remember(t) for t in ("Her son Tom dislikes green tea", "Ben likes green tea")]
    (said,) = ana.observe([user("My boss likes green tea")], thread_id="T")
    ana.remember("Has a green bike")
    preview = ana.forget(doomed.id, dry_run=True)

    assert changes(ana, lambda: ana.forget(doomed.id)) == {"Likes green tea": None}
    assert (preview.removed, preview.redacted) == ((doomed.id,), ())
    assert preview.related == tuple(record.id for record in (*alike, said))


def test_a_dry_run_changes_nothing_and_gives_the_real_receipt(memory, ana):
    chat_graph(memory, FakeModel(replies=["Latex, noted. Anything else?"])).invoke(
        {"messages": "Hello. I'm allergic to latex."}, run()
    )
    (pin,), audit, receipts = ana.records(), ana.audit(), []

    assert changes(ana, lambda: receipts.append(ana.forget(pin.id, dry_run=True))) == {}
    assert ana.audit() == audit
    assert [ana.forget(pin.id)] == receipts
    assert [ana.get(i).text for i in receipts[0].redacted] == [
        "Hello. [forgotten]",
        "[forgotten] Anything else?",
    ]


def test_forgetting_an_old_wording_leaves_the_current_one(ana):
    saved = ana.remember("Likes green tea")
    ana.edit(saved.id, "Likes green tea with honey")

    old = ana.history(saved.id)[0]

    assert changes(ana, lambda: ana.forget(old.id)) == {"Likes green tea": None}


def test_a_restored_record_goes_with_its_copy_and_leaves_the_other_values(ana, clock):
    lite = ana.remember("On Lite", key="plan", at="2026-01-01")
    ana.remember("On Max", key="plan", at="2026-02-01")
    ana.restore(lite.id)

    assert len(ana.forget(lite.id).removed) == 2
    assert [record["text"] for record in ana.export()] == ["On Max"]


def test_a_quote_is_cut_from_its_own_place_alone(open_memory):
    script = {"Tom dislikes green tea": {}, "likes green tea": {"text": "Ana likes it"}}
    memory = open_memory(extractor=extractor(script))
    ana, said = memory.user(ANA), "Tom dislikes green tea, but Ana likes green tea."
    ana.observe([user(said)], thread_id="T")
    memory.flush()

    assert changes(ana, lambda: ana.forget(ana.records()[0].id)) == {
        "Ana likes it": None,
        said: "Tom dislikes green tea, but Ana [forgotten].",
    }


def test_replies_are_cut_only_where_their_prompt_held_the_record(memory, ana, monkeypatch):
    monkeypatch.setattr(traces, "TRACES_KEPT", 1)
    model = FakeModel(
        replies=[
            "Many people like green tea.",
            "You like green tea, so sencha. It keeps well.",
            "Tom dislikes green tea, so cocoa.",
            "The green line is closed.",
        ]
    )
    graph = chat_graph(memory, model)
    graph.invoke({"messages": "What is popular?"}, run("before"))
    doomed = ana.remember("Likes green tea", pinned=True)
    ana.remember("Her son Tom dislikes green tea", pinned=True)
    for text in ("Pick a drink for me", "And one for my son", "How do I get to town?"):
        graph.invoke({"messages": text}, run(text))

    assert changes(ana, lambda: ana.forget(doomed.id)) == {
        "Likes green tea": None,
        "You like green tea, so sencha. It keeps well.": "[forgotten] It keeps well.",
    }


def test_a_reply_that_repeated_a_search_result_is_cut(memory, ana):
    doomed = ana.remember("The spare key is under the blue flowerpot")
    model = FakeModel(replies=[calls("search_memory", query="spare key"), "Under the flowerpot."])
    graph = chat_graph(memory, model, tools=memory_tools(memory), kinds=["task"])
    graph.invoke({"messages": "Where is the spare key?"}, run())

    ana.forget(doomed.id)
    graph.invoke({"messages": "Thanks"}, run())

    assert "flowerpot" not in str([model.prompts[-1], *ana.export()])


def test_a_shared_record_is_cut_from_its_readers_replies(memory, ana):
    team, model = memory.shared("team"), FakeModel(replies=["It is Heron. Good luck."])
    team.grant(None, "read")
    doomed = team.remember("The staging server is Heron", pinned=True)
    graph = chat_graph(memory, model)
    graph.invoke({"messages": "Where do I deploy?"}, run())

    receipt = team.forget(doomed.id)
    graph.invoke({"messages": "Thanks"}, run())

    assert "Heron" not in str([model.last, *ana.export()])
    assert (receipt.counts["redacted"], receipt.redacted) == (1, ())


def test_a_members_forget_stops_at_what_an_operator_has_set(open_memory):
    memory = open_memory()
    team, will = memory.shared("team"), memory.shared("team", as_user="will")
    team.grant("will", "write")
    (said,) = will.observe([user("Never use emoji in any answer.")], thread_id="T")
    rule = team.edit(team.records()[0].id, "Never use emoji or slang.")

    with pytest.raises(AccessError):
        will.forget(rule.id)
    assert rule.id in will.forget(said.id).related
    assert team.records() == [rule]


def test_an_agent_cannot_damage_a_pin_by_saving_and_forgetting_a_note(memory, ana):
    pin = ana.remember("Never enable automatic renewal", source="operator", pinned=True)
    note = ana.remember("enable automatic renewal", source="agent")
    model = FakeModel(replies=[calls("forget_memory", id=note.id)])

    chat_graph(memory, model, tools=memory_tools(memory)).invoke({"messages": "Hi"}, run())

    assert ana.records(status=None) == [pin]


@pytest.mark.parametrize("turn_down", ["reject", "forget"])
def test_rejecting_removes_the_proposal_alone(ana, turn_down):
    ana.remember("Never enable automatic renewal on my account", source="operator", pinned=True)
    proposal = ana.remember("Enable automatic renewal", source="tool", kind="procedure")

    assert changes(ana, lambda: getattr(ana, turn_down)(proposal.id)) == {proposal.text: None}


def test_rejecting_fails_once_someone_has_approved(ana):
    proposal = ana.remember("Invoices go by post", source="tool", kind="preference")
    approved = ana.approve(proposal.id)

    with pytest.raises(InputError, match="only a quarantined one"):
        ana.reject(proposal.id)
    assert ana.records() == [approved]


def test_others_can_write_while_a_forget_is_planned_and_their_writes_count(memory, monkeypatch):
    ana, real = memory.user("ana"), provenance.trace
    (said,) = ana.observe([user("My locker code is kept in Tralee.")], thread_id="T")
    meanwhile = [assistant("Your locker code is kept in Tralee.")]

    def trace(*given, **named):
        while meanwhile:
            ana.observe([meanwhile.pop()], thread_id="T")
        return real(*given, **named)

    monkeypatch.setattr(provenance, "trace", trace)
    ana.forget(said.id)

    assert "Tralee" not in str(list(ana.export()))


def test_a_call_is_cut_for_its_arguments_and_never_for_its_tools_name(memory):
    ana = memory.user("ana")
    steps = [
        calls("router_status"),
        result("router_status", "up"),
        calls("note", text="Netgear router"),
    ]
    said, *_ = ana.observe([user("My router is a Netgear."), *steps], thread_id="T")

    ana.forget(said.id)

    assert sorted(texts(ana.records(kinds=["episode"]))) == ["router_status({})", "up"]
