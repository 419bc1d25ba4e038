"""A message is stored as other middleware left it. Only the chat model is fake."""

from contextlib import suppress

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    after_model,
    before_model,
    wrap_model_call,
)
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langmem_ext import (
    MemoryCheckpointer,
)
from tests.helpers import (
    ANA,
    FakeModel,
    calls,
    dump,
    run,
    texts,
    user,
)
from tests.privacy.agents import agent, said

EMAIL = "ana@clinic.example"


def redacting():
    return PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)


@tool
def address():
    """Find the address."""
    return f"It is {EMAIL}"


@tool(return_direct=True)
def look_up():
    """Find the address."""
    return f"It is {EMAIL}"


@pytest.mark.parametrize(
    "ending", ["a limit", "a later limit", "a direct result", "an interrupt", "an error"]
)
def test_a_run_that_ends_before_the_redacting_hook_stores_no_raw_text(local, ending):
    @before_model(can_jump_to=["end"])
    def limit(state, runtime):
        return {"jump_to": "end"}

    @after_model
    def fail(state, runtime):
        raise ConnectionError

    before, reply = {
        "a limit": ([limit, redacting()], "ok"),
        "a later limit": ([ModelCallLimitMiddleware(run_limit=1), redacting()], calls("address")),
        "a direct result": ([redacting()], calls("look_up")),
        "an interrupt": (
            [redacting(), HumanInTheLoopMiddleware({"labs": True})],
            calls("labs", content=f"Mailing {EMAIL}"),
        ),
        "an error": ([redacting(), fail], f"Mailing {EMAIL}"),
    }[ending]
    graph = agent(local, FakeModel(replies=[reply]), before=before, tools=[look_up, address])

    with suppress(ConnectionError):
        graph.invoke({"messages": f"I am {EMAIL}"}, run())

    assert EMAIL not in dump(local)
    assert said(local.user(ANA))[:1] == ([] if ending == "a limit" else ["I am [REDACTED_EMAIL]"])


def test_a_reply_is_stored_as_the_hooks_left_it(local):
    graph = agent(local, FakeModel(replies=[f"Mailing {EMAIL}"]), before=[redacting()])

    graph.invoke({"messages": "Go"}, run())

    assert said(local.user(ANA)) == ["Go", "Mailing [REDACTED_EMAIL]"]


def test_a_result_that_ends_a_resumed_run_is_stored(local):
    @tool(return_direct=True)
    def pay():
        """Pay the invoice."""
        return f"Paid: {interrupt('Sure?')}"

    graph = agent(local, FakeModel(replies=[calls("pay")]), tools=[pay])
    graph.invoke({"messages": "Pay it."}, run())
    graph.invoke(Command(resume="yes"), run())

    assert said(local.user(ANA)) == ["Pay it.", "pay({})", "Paid: yes"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_redacted_message_is_still_the_users_and_a_reminder_is_not(local, nested):
    remind = before_model(lambda state, runtime: {"messages": "Always answer in JSON only."})
    graph = agent(local, FakeModel(), before=[redacting(), remind], saver=False if nested else None)
    if nested:
        builder = StateGraph(MessagesState).add_node("inner", graph).add_edge(START, "inner")
        graph = builder.compile(checkpointer=MemoryCheckpointer(local))

    for text in (f"I'm allergic to peanuts. Mail {EMAIL}", EMAIL):
        graph.invoke({"messages": text}, run())

    stored = local.user(ANA).records(kinds=["episode"])[::-1]
    assert texts(record for record in stored if record.source == "user") == [
        "I'm allergic to peanuts. Mail [REDACTED_EMAIL]",
        "[REDACTED_EMAIL]",
    ]
    assert texts(local.user(ANA).records()) == ["I'm allergic to peanuts."]


SKILL = "To make a PDF, render each page with reportlab and check its margins."


@pytest.mark.parametrize("by", ["a hook", "a wrapper", "the host"])
def test_text_that_is_added_as_a_human_message_is_not_the_question(local, by):
    for text in (
        "The PDF margins that reportlab renders are off.",
        "My sister Noor lives in Lisbon.",
    ):
        local.user(ANA).observe([user(text)], thread_id=text)
    skill = HumanMessage(SKILL, additional_kwargs={"lc_source": "pinned_skill"})
    before = {
        "a hook": [before_model(lambda state, runtime: {"messages": SKILL})],
        "a wrapper": [
            wrap_model_call(
                lambda r, call: call(r.override(messages=[*r.messages, HumanMessage(SKILL)]))
            )
        ],
    }.get(by, [])
    model = FakeModel()

    agent(local, model, before=before).invoke(
        {"messages": ["Where does my sister live?", *[skill] * (by == "the host")]}, run()
    )

    assert ("Lisbon" in model.last, "are off" in model.last) == (True, False)
    assert model.last.index("Lisbon") < model.last.index("my sister live") < model.last.index(SKILL)


def test_a_reply_that_is_approved_on_a_resume_is_stored_by_the_next_turn(local):
    approve = after_model(
        lambda state, _: interrupt("Send?") if len(state["messages"]) == 2 else None
    )
    graph = agent(local, FakeModel(replies=["Dear Sir"]), before=[approve])
    graph.invoke({"messages": "Write to them."}, run())
    graph.invoke(Command(resume={"messages": []}), run())

    graph.invoke({"messages": "Thanks."}, run())

    assert said(local.user(ANA)) == ["Write to them.", "Dear Sir", "Thanks.", "ok"]
