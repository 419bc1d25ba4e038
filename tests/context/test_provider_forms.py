"""Providers' less common forms, as their real clients would send them. The replies are made up."""

import base64
import json
import random

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI

from langmem_ext import ContextNode
from tests.helpers import ANA, FakeModel, assistant, calls, chat_graph, flat, run, user

BYTES = random.Random(0).randbytes(150_000)
DATA = base64.b64encode(BYTES).decode()
URL = f"data:image/png;base64,{DATA}"
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}


def assembled(memory, messages, budget=4000):
    return ContextNode(memory, budget=budget, merge_roles=True).assemble(messages, user_id=ANA)


def payload(messages, **options):
    model = ChatOpenAI(api_key="none", use_responses_api=True, **options)
    return model._get_request_payload(messages)


def from_openai(*blocks, **fields):
    details = {"id": "resp_1", "model_provider": "openai"}
    return AIMessage(list(blocks), response_metadata=details, **fields)


def test_a_client_that_chains_responses_still_sends_the_whole_prompt(local):
    local.user(ANA).remember("Allergic to bees", pinned=True)
    messages = [user("Hi"), from_openai({"type": "text", "text": "Hello"}), user("A picnic?")]

    sent = payload(assembled(local, messages).messages, use_previous_response_id=True)

    assert "previous_response_id" not in sent
    assert "bees" in json.dumps(sent["input"])
    assert messages[1].response_metadata["id"] == "resp_1"


def test_a_generated_image_stays_with_its_reasoning_or_is_said_to_be_gone(local):
    drawn = from_openai(THOUGHT, {"type": "image_generation_call", "id": "ig_1", "result": DATA})
    messages = [user("Draw an otter"), drawn, user("Make it blue")]

    roomy, tight = (assembled(local, messages, budget).messages for budget in (4000, 800))

    assert [item["id"] for item in payload(roomy)["input"] if "id" in item] == ["rs_1", "ig_1"]
    assert "1 image" in flat(tight)


def test_an_image_that_must_go_is_named(local):
    photo = HumanMessage(
        [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": URL}]
    )

    prompt = assembled(local, [photo, assistant("Nice."), user("What is in its corner?")], 800)

    assert "Look\n[Left out here: 1 image.]" in flat(prompt.messages)


@pytest.mark.parametrize(
    ("block", "most"),
    [
        ({"image": {"format": "png", "source": {"bytes": BYTES}}}, 1700),
        ({"document": {"format": "pdf", "name": "a", "source": {"bytes": BYTES}}}, 12_000),
        ({"type": "media", "mime_type": "image/png", "data": BYTES}, 1700),
        ({"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{DATA}"}}, 12_000),
        ({"type": "computer_call_output", "output": {"image_url": URL}}, 1700),
    ],
)
def test_encoded_media_is_not_counted_as_text(local, block, most):
    assert 1600 < assembled(local, [HumanMessage([block])], 20_000).tokens < most


@pytest.mark.parametrize(("budget", "kept"), [(4000, True), (800, False)])
def test_a_screenshot_costs_an_image_and_is_still_one_when_it_must_go(local, budget, kept):
    shot = ToolMessage(URL, tool_call_id="c", additional_kwargs={"type": "computer_call_output"})

    prompt = assembled(local, [user("Open it"), calls("computer:c"), shot], budget)

    image = payload(prompt.messages)["input"][-1]["output"]["image_url"]
    assert image.startswith("data:image/png;base64,")
    assert (image == URL) == kept


def test_reasoning_beside_the_text_is_counted_in_its_turn_and_left_out_later(local):
    call = calls("look").model_copy(
        update={"additional_kwargs": {"reasoning_content": "hm " * 500}}
    )
    turn = [user("Look"), call, ToolMessage("ok", tool_call_id="look")]

    assert assembled(local, turn).tokens > 500
    assert assembled(local, [*turn, assistant("Done"), user("Thanks")]).tokens < 150


def test_a_search_for_tools_loses_its_id_with_its_reasoning(local):
    search = {"type": "tool_search_call", "id": "tsc_1", "arguments": {}}
    found = {"type": "tool_search_output", "id": "tso_1", "tools": []}
    reply = from_openai(THOUGHT, search, found, {"type": "text", "text": "Hi", "id": "msg_1"})

    items = payload(assembled(local, [user("Hi"), reply, user("More")]).messages)["input"]

    assert "tool_search_call" in [item["type"] for item in items]
    assert not any("id" in item for item in items)


@pytest.mark.parametrize("in_place", [True, False])
def test_a_later_system_message_stays_in_place_for_a_model_that_takes_it(local, in_place):
    profile = {"mid_conversation_system_messages": in_place}
    model = FakeModel(profile=profile)
    messages = [user("Hi"), SystemMessage("Be formal."), assistant("Good day."), user("Go on")]

    chat_graph(local, model, system="You help.").invoke({"messages": messages}, run())

    client = ChatAnthropic(model="claude-sonnet-4-5", api_key="none", profile=profile)
    sent = client._get_request_payload(model.prompts[-1])
    assert ("Be formal." in str(sent["system"])) != in_place
    assert [m["role"] for m in sent["messages"]][1] == ("system" if in_place else "assistant")
