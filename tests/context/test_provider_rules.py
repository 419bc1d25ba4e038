"""What each provider's real client would send. The replies are made up, in its own forms."""

import json
from itertools import pairwise
from os.path import commonprefix

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

from langmem_ext import ContextNode, Memory, MemoryCheckpointer, MemoryMiddleware, MemoryState
from tests.helpers import ANA, FakeModel, assistant, chat_graph, examples, flat, result, run, user
from tests.providers import anthropic_reply, openai_reply, provider

SEALED = "c2VjcmV0" * 1500
USAGE = {"input_tokens": 0, "output_tokens": 60, "total_tokens": 60}
USAGE["output_token_details"] = {"reasoning": 40}


def reply(form, n, text, args, searches):
    """An assistant's message that reasons, perhaps searches, and calls a tool if it has `args`."""
    call, blocks, extras = f"call_{n}", [], {}
    if form == "responses":
        blocks = [
            {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": SEALED}
        ]
        blocks += [
            {"type": "web_search_call", "id": f"ws_{n}", "action": {"query": "q"}}
        ] * searches
        blocks += [{"type": "text", "text": text, "id": f"msg_{n}", "annotations": []}]
        item = {"type": "function_call", "id": f"fc_{n}", "call_id": call, "name": "f"}
        blocks += [item | {"arguments": json.dumps(args)}] * bool(args)
    elif form == "anthropic":
        blocks = [{"type": "thinking", "thinking": "Hm", "signature": SEALED}]
        found = {
            "type": "web_search_result",
            "url": "https://a.example",
            "title": "Otters",
            "encrypted_content": SEALED[:800],
        }
        blocks += [
            {
                "type": "server_tool_use",
                "id": f"srvtoolu_{n}",
                "name": "web_search",
                "input": {"query": "q"},
            },
            {"type": "web_search_tool_result", "tool_use_id": f"srvtoolu_{n}", "content": [found]},
        ] * searches
        blocks += [{"type": "text", "text": text}]
        blocks += [{"type": "tool_use", "id": call, "name": "f", "input": args}] * bool(args)
    elif form == "bedrock":
        thought = {"type": "text", "text": "Hm", "signature": SEALED}
        blocks = [
            {"type": "reasoning_content", "reasoning_content": thought},
            {"type": "text", "text": text},
        ]
    elif form == "gemini":
        extras = {"__gemini_function_call_thought_signatures__": {call: "c2ln"}}
    return AIMessage(
        blocks or text,
        tool_calls=[{"name": "f", "id": call, "args": args}] * bool(args),
        additional_kwargs=extras,
        usage_metadata=USAGE,
        response_metadata={
            "model_provider": {"responses": "openai", "gemini": "google_genai"}.get(form, form)
        },
    )


def check_chat(messages, thinking):
    payload = ChatOpenAI(api_key="none")._get_request_payload(messages)
    openai_reply(payload, "", False)
    roles = [message["role"] for message in payload["messages"]]
    assert not {("assistant", "assistant"), ("tool", "user")} & set(pairwise(roles))


def check_responses(messages, thinking):
    items = ChatOpenAI(api_key="none", use_responses_api=True)._get_request_payload(messages)[
        "input"
    ]
    ids = {item["id"] for item in items if "id" in item}
    assert {f"rs_{item.partition('_')[2]}" for item in ids} <= ids
    assert {f"rs_{n}" for n in thinking} == {item for item in ids if item.startswith("rs_")}
    assert all(item["encrypted_content"] == SEALED for item in items if item["type"] == "reasoning")
    sent = [json.loads(item["arguments"]) for item in items if item["type"] == "function_call"]
    assert sent == [call["args"] for m in messages for call in getattr(m, "tool_calls", ())]


def check_anthropic(messages, thinking):
    payload = ChatAnthropic(model="claude-sonnet-4-5", api_key="none")._get_request_payload(
        messages
    )
    anthropic_reply(payload, "", False)
    kinds = [
        b["type"]
        for m in payload["messages"]
        if isinstance(m["content"], list)
        for b in m["content"]
    ]
    assert kinds.count("thinking") == len(thinking)
    assert kinds.count("server_tool_use") == kinds.count("web_search_tool_result")


def check_bedrock(messages, thinking):
    from langchain_aws.chat_models.bedrock_converse import _messages_to_bedrock

    sent, _ = _messages_to_bedrock(messages)
    assert all(one["role"] != other["role"] for one, other in pairwise(sent))
    assert sum("reasoningContent" in block for m in sent for block in m["content"]) == len(thinking)


def check_gemini(messages, thinking):
    from langchain_google_genai.chat_models import _parse_chat_history

    parts = [part for content in _parse_chat_history(messages)[1] for part in content.parts]
    assert all(part.thought_signature == b"sig" for part in parts if part.function_call)


CHECKS = {
    "chat": check_chat,
    "responses": check_responses,
    "anthropic": check_anthropic,
    "bedrock": check_bedrock,
    "gemini": check_gemini,
}
TEXT = st.sampled_from(["Where is order ZX3?", "word " * 300, "word " * 3000])
STEP = st.tuples(st.sampled_from("uat"), TEXT, st.booleans())


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    with Memory(tmp_path_factory.mktemp("known") / "x.db") as memory:
        memory.user(ANA).remember("Allergic to bees", pinned=True)
        memory.user(ANA).remember("Order ZX3 went to the depot")
        yield memory


@pytest.mark.parametrize("form", CHECKS)
@pytest.mark.thorough
@settings(max_examples=examples(3, 12))
@given(st.lists(STEP, max_size=6), st.lists(STEP, max_size=3), st.sampled_from([1200, 6000]))
def test_every_client_sends_what_its_provider_accepts(known, form, earlier, turn, budget):
    steps, messages = [*earlier, ("u", "Where is order ZX3?", False)], []
    for n, (kind, text, searches) in enumerate([*steps, *(("t", *step[1:]) for step in turn)]):
        if kind == "u":
            messages.append(HumanMessage(text))
        elif kind == "a":
            messages.append(reply(form, n, text, {}, searches))
        else:
            messages += [reply(form, n, "On it", {"q": text}, searches), result(f"call_{n}", text)]

    context = ContextNode(known, budget=budget, merge_roles=True).assemble(messages, user_id=ANA)

    made = (int(call["id"][5:]) for m in context.messages for call in getattr(m, "tool_calls", ()))
    CHECKS[form](context.messages, [n for n in made if n >= len(steps)])
    assert context.tokens <= budget


def test_reasoning_is_counted_as_billed_and_old_search_results_keep_their_titles(local):
    node = ContextNode(local, budget=900)
    turn = [user("Go"), reply("responses", 1, "On it", {"q": "a"}, False), result("call_1", "ok")]
    searched = reply("anthropic", 1, "Done", {}, 9)

    assert node.assemble(turn, user_id=ANA).tokens < 150
    assert "Otters" in flat(
        node.assemble([user("Go"), searched, user("So?")], user_id=ANA).messages
    )


@pytest.mark.parametrize("merge_roles", [False, True])
def test_a_hosts_own_model_node_may_ask_for_roles_that_alternate(known, merge_roles):
    builder = StateGraph(MemoryState).add_edge(START, "context")
    builder.add_node("context", ContextNode(known, budget=900, merge_roles=merge_roles))

    prompt = builder.compile().invoke({"messages": "Where is order ZX3?"}, run())["prompt"]

    assert len(prompt) == (1 if merge_roles else 3)
    assert flat(prompt).endswith("Where is order ZX3?")


def test_merging_keeps_the_front_and_says_who_spoke(known):
    node = ContextNode(known, budget=900, merge_roles=True)
    history = [user("Hi", name="Bo"), user("Hello", name="Al"), assistant("Hey"), user("One")]
    prompts = [
        flat(node.assemble(messages, user_id=ANA).messages)
        for messages in (history, [*history, assistant("Ok"), user("Where is order ZX3?")])
    ]

    assert "Bo: Hi\n\nAl: Hello\nHey" in commonprefix(prompts)


@pytest.mark.parametrize("order", [1, -1])
def test_no_five_minute_mark_precedes_the_hosts_one_hour_mark(local, order):
    middleware = [AnthropicPromptCachingMiddleware(ttl="1h"), MemoryMiddleware(local, budget=900)]
    with provider("anthropic") as (model, server):
        agent = create_agent(
            model, middleware=middleware[::order], checkpointer=MemoryCheckpointer(local)
        )
        for text in ("One", "Two"):
            agent.invoke({"messages": text}, run())

    assert ("cache_control" in json.dumps(server.requests[1]["messages"])) == (order == 1)


async def test_a_fallback_from_another_provider_gets_no_mark(local):
    with provider("anthropic") as (first, anthropic), provider("openai") as (other, openai):
        graph = chat_graph(local, first.with_fallbacks([other]), tools=[idle])
        graph.invoke({"messages": "One"}, run())
        anthropic.answer = (500, "down", False)
        await graph.ainvoke({"messages": "Two"}, run())

    assert "cache_control" in json.dumps(anthropic.requests[1])
    assert "cache_control" not in json.dumps(openai.requests[0])


def idle():
    """Does nothing."""


@pytest.mark.parametrize("own_node", [False, True])
def test_the_providers_own_count_corrects_ours(local, own_node):
    counts = []

    def bill(messages):
        counts.append(200 + int(1.5 * local._core.counter()(flat(messages))))
        usage = {"input_tokens": counts[-1], "output_tokens": 1, "total_tokens": counts[-1] + 1}
        return AIMessage("Lovely weather for it. " * 20, usage_metadata=usage)

    model = FakeModel(otherwise=bill)
    builder = StateGraph(MemoryState).add_edge(START, "context")
    builder.add_sequence(
        [
            ("context", ContextNode(local, budget=1500)),
            ("model", lambda state: {"messages": model.invoke(state["prompt"])}),
        ]
    )
    graph = (
        builder.compile(MemoryCheckpointer(local))
        if own_node
        else chat_graph(local, model, budget=1500)
    )
    for number in range(20):
        graph.invoke({"messages": f"Day {number} of my walk. " * 8}, run())

    assert 1000 < max(counts) <= 1500
