"""Beside LangChain's own middleware. Only the chat model is fake."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, PIIMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from langmem_ext import BudgetError, ContextNode, MemoryCheckpointer, MemoryMiddleware, memory_tools
from tests.helpers import ANA, FakeModel, calls, flat, run, texts, user


def agent(memory, model, *before, tools=(), budget=2000, **options):
    middleware = [*before, MemoryMiddleware(memory, budget=budget)]
    saver = MemoryCheckpointer(memory)
    return create_agent(model, tools, middleware=middleware, checkpointer=saver, **options)


def episodes(memory):
    return texts(memory.user(ANA).records(kinds=["episode"]))[::-1]


def test_a_budget_that_is_too_small_is_raised_and_not_retried(local):
    with pytest.raises(BudgetError):
        agent(local, FakeModel(), ModelRetryMiddleware(), budget=20).invoke(
            {"messages": "word " * 100}, run()
        )


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_reply_that_is_made_of_an_error_is_not_the_agents_word(local, asynchronous):
    model = FakeModel(replies=[*[ConnectionError("no route")] * 3, "Hello."])
    graph = agent(local, model, ModelRetryMiddleware(max_retries=1, initial_delay=0))

    for said in ("Hi", "Again"):
        given = {"messages": said}
        state = await graph.ainvoke(given, run()) if asynchronous else graph.invoke(given, run())

    assert "no route" in state["messages"][1].text
    assert episodes(local) == ["Hi", "Again", "Hello."]


def test_a_structured_answer_is_stored_once_and_is_no_interruption(local):
    class City(BaseModel):
        name: str

    model = FakeModel(replies=[calls("City:1", name="Lisbon"), calls("City:2", name="Rome")])
    graph = agent(local, model, response_format=ToolStrategy(City))

    for said in ("Capital of Portugal?", "And of Italy?"):
        graph.invoke({"messages": said}, run())

    assert "nterrupted" not in model.last
    assert sum("Lisbon" in text for text in episodes(local)) == 1


def test_a_deferred_tool_is_counted_once_it_is_loaded(local):
    tools = [
        StructuredTool.from_function(
            lambda query: "",
            name=f"tool_{n}",
            description="word " * 200,
            extras={"defer_loading": True},
        )
        for n in range(60)
    ]
    node = ContextNode(local, budget=2000, tools=tools)
    found = ToolMessage([{"type": "tool_reference", "tool_name": "tool_7"}], tool_call_id="find")

    def schemas(messages):
        items = node.assemble(messages, user_id=ANA).items
        return next(item.tokens for item in items if item.section == "tools")

    assert 200 < schemas([user("hi"), calls("find"), found]) - schemas([user("hi")]) < 400


@pytest.mark.parametrize("strategy", ["redact", "hash", "block"])
def test_what_is_remembered_passes_the_hosts_rules_on_personal_data(local, strategy):
    local.user(ANA).remember("Send my invoices to ana@corp.example", pinned=True)
    local.user(ANA).remember("Allergic to latex", pinned=True)
    local.user(ANA).remember("My accountant's address is bo@books.example")
    model = FakeModel(replies=[calls("search_memory", query="my accountant's address")])
    rule = PIIMiddleware("email", strategy=strategy)

    agent(local, model, rule, tools=memory_tools(local), budget=4000).invoke(
        {"messages": "What is my accountant's address?"}, run()
    )

    assert "latex" in model.last
    assert ".example" not in "".join(map(flat, model.prompts))
    assert ("accountant's address is" in model.last) == (strategy != "block")
