import json

import pytest

from langmem_ext import ContextNode, import_file, memory_tools
from langmem_ext.services import operator
from tests.helpers import ANA, FakeModel, assistant, calls, chat_graph, dump, flat, run, texts, user

ADDRESS = "My address is 14 Larkspur Road."


def prompt(memory, text):
    node = ContextNode(memory, budget=2000)
    return flat(node.assemble([user(text)], user_id=ANA, thread_id="new").messages[:-1])


@pytest.fixture
def asked_to_forget(ana):
    said = [user(f"{ADDRESS} I keep two ferrets."), assistant("Larkspur Road, noted.")]
    ana.observe(said, thread_id="T", at="2026-06-01")
    asked = [user("Please forget my address."), assistant("I will not mention Larkspur Road.")]
    ana.observe(asked, thread_id="U")
    (hidden,) = ana.records(status="quarantined")
    return hidden


def test_a_request_to_forget_hides_what_it_names_and_the_echoes(memory, ana, asked_to_forget):
    assert asked_to_forget.text == ADDRESS
    assert "Larkspur" not in prompt(memory, "Where do I live? Is it Larkspur Road?")
    assert "Larkspur" not in str(texts(ana.recall("Larkspur Road address")))
    assert "ferrets" in prompt(memory, "What pets do I have?")


def test_the_operator_sees_what_hid_it_and_can_show_it_again(memory, ana, asked_to_forget):
    ((record, (request,)),) = operator.to_review(ana)
    assert (record, request.text) == (asked_to_forget, "Please forget my address.")
    assert any(event.reason.startswith("hidden") for event in ana.audit())

    ana.approve(record.id)

    assert "Larkspur" in prompt(memory, "What is my address?")


def test_rejecting_what_is_hidden_forgets_it_for_good(memory, ana, asked_to_forget):
    ana.reject(asked_to_forget.id)

    assert "14 Larkspur" not in dump(memory)
    assert "ferrets" in dump(memory)


def test_saying_it_again_shows_it_again(memory, ana, asked_to_forget):
    ana.observe([user(ADDRESS)], thread_id="V")

    assert ana.records(status="quarantined") == []
    assert "Larkspur" in prompt(memory, "What is my address?")


def test_reading_it_again_does_not_overrule_the_operator(local, tmp_path):
    ana = local.user(ANA)
    ana.observe([user(ADDRESS), user("Please forget my address.")], thread_id="T")
    ana.approve(ana.records(status="quarantined")[0].id)
    (tmp_path / "ana.jsonl").write_text("\n".join(map(json.dumps, operator.export(ana))))
    ana.erase()

    import_file(local, tmp_path / "ana.jsonl")
    local.flush()

    assert texts(local.user(ANA).records()) == [ADDRESS]


@pytest.mark.parametrize(
    ("said", "reply", "denial"),
    [
        (
            "I'm allergic to walnuts.",
            "As you're allergic to walnuts, I left them out.",
            "That's wrong.",
        ),
        ("Soy alérgica al marisco.", "Sin marisco, por tu alergia.", "Eso no es verdad."),
        ("我对花生过敏。", "好的。", "请忘掉我对花生过敏这件事。"),
    ],
)
def test_a_denial_takes_a_pin_out_of_the_prompt_with_no_tool_bound(local, said, reply, denial):
    model = FakeModel(replies=["OK", "OK", reply])
    graph = chat_graph(local, model)
    for thread, text in (
        ("A", said),
        ("B", "Always answer briefly."),
        ("C", "Dinner?"),
        ("C", denial),
    ):
        graph.invoke({"messages": text}, run(thread))

    graph.invoke({"messages": "Hello"}, run("D"))

    assert said not in model.last and "Always answer briefly." in model.last


@pytest.mark.parametrize(
    "said",
    [
        [assistant("17 times 3 is 54."), user("That's wrong.")],
        [user("Forget it, I'll book it myself.")],
        [user("Don't forget that I'm allergic to walnuts.")],
        [user('Translate this: "Forget that I am allergic to walnuts."')],
        [user("My son was never allergic to walnuts, it turns out.")],
    ],
)
def test_what_only_looks_like_a_denial_hides_nothing(local, said):
    ana = local.user(ANA)
    ana.observe([user("I'm allergic to walnuts.")], thread_id="T")
    ana.observe(said, thread_id="U")

    assert "I'm allergic to walnuts." in texts(r for r in ana.records() if r.pinned)


@pytest.mark.parametrize(
    ("secret", "request_"),
    [
        ("I got a written warning at work last week.", "Actually, please forget I said that."),
        ("Mi cuñado está en la cárcel.", "Olvida eso, no debí contártelo."),
        ("I'm three months behind on my rent.", "Erase what I told you about my arrears."),
    ],
)
def test_a_request_to_forget_finds_its_words_among_others(local, secret, request_):
    said = ["I keep two ferrets.", "My sister lives in Lisbon.", secret, request_]

    local.user(ANA).observe(
        [m for text in said for m in (user(text), assistant("OK."))], thread_id="T"
    )

    assert texts(local.user(ANA).records(status="quarantined")) == [secret]


def test_a_user_cannot_hide_an_operators_record_or_another_speakers_words(local):
    ana = local.user(ANA)
    ana.remember(ADDRESS, source="operator")
    ana.observe([user(ADDRESS, name="Bo"), user("Forget my address.", name="Cy")], thread_id="T")

    assert ana.records(status="quarantined") == []


def test_an_agent_with_tools_finds_what_was_just_hidden_and_forgets_it(local):
    saved = local.user(ANA).remember(ADDRESS)
    forget = calls("forget_memory", id=saved.id, quote="Please forget my address.")
    model = FakeModel(replies=[calls("search_memory", query="address"), forget, "Done."])

    graph = chat_graph(local, model, tools=memory_tools(local))
    said = graph.invoke({"messages": "Please forget my address."}, run())["messages"]

    assert saved.id in said[2].text and said[4].text == "Forgotten."
    assert local.user(ANA).records(status=None) == []


def test_a_summary_that_may_retell_what_is_hidden_is_made_again(open_memory):
    model = FakeModel(replies=["They live on a road named Larkspur.", "They chatted."])
    memory = open_memory(model=model, extractor=lambda turn: [])
    history = [user(ADDRESS), assistant("Noted.")]
    history += [said(f"Remark {n}. " * 12) for n in range(12) for said in (user, assistant)]

    def next_prompt():
        memory.user(ANA).observe(history, thread_id="T")
        node = ContextNode(memory, budget=600)
        shown = flat(node.assemble([*history, user("Hm")], user_id=ANA, thread_id="T").messages)
        memory.flush()
        return shown

    next_prompt()
    assert "Larkspur" in next_prompt()
    history += [user("Please forget my address."), assistant("I will.")]

    assert "Larkspur" not in next_prompt()
    assert "Summary: They chatted." in next_prompt()
    assert "Larkspur" not in model.last
