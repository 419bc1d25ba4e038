import json
import re
from itertools import pairwise
from os.path import commonprefix

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from langmem_ext import ContextNode, WriteError, memory_tools
from tests.helpers import (
    ANA,
    FakeModel,
    assistant,
    calls,
    chat_graph,
    flat,
    result,
    run,
    texts,
    user,
)
from tests.providers import provider

LOG = [
    f"2026-07-01T10:{n // 60:02}:{n % 60:02} INFO worker-{n % 7} handled request {n}"
    for n in range(1500)
]
LOG[700] = "2026-07-01T10:11:40 ERROR could not write to /var/spool: no space left"


def chatter(turns, start=0):
    return [
        say(f"{say.__name__} remark {n}. " + "Pleasant weather we are having. " * 4)
        for n in range(start, start + turns)
        for say in (user, assistant)
    ]


def assemble(memory, messages, budget, **options):
    return ContextNode(memory, budget=budget, **options).assemble(
        messages, user_id=ANA, thread_id="T"
    )


@pytest.mark.parametrize(
    ("question", "output", "wanted"),
    [
        ("Why did the job stop?", "\n".join(LOG), LOG[700]),
        ("Why did the job stop?", json.dumps({"exit": 1, "log": "\n".join(LOG)}), LOG[700]),
        (
            "Is SKU-771 in stock?",
            json.dumps([{"sku": f"SKU-{n}", "stock": n} for n in range(3000)]),
            '{"sku":"SKU-771","stock":771}',
        ),
        (
            "How is the refund worked out?",
            "\n".join(
                f"def {'refund' if n == 900 else f'step{n}'}(x):\n    y = x + {n}\n    return y\n"
                for n in range(2000)
            ),
            "def refund(x):\n    y = x + 900\n    return y",
        ),
        (
            "Can I return the blender?",
            "Delivery is free on weekdays. " * 500
            + "Blenders may be returned for 45 days. "
            + "Gift cards do not expire. " * 500,
            "returned for 45 days",
        ),
    ],
    ids=["log", "log in JSON", "rows", "code", "prose"],
)
def test_a_large_result_keeps_what_matters_and_the_question_stays(local, question, output, wanted):
    context = assemble(
        local, [user(question), calls("fetch"), result("fetch", output)], 1000, system="Be brief."
    )

    assert [message.type for message in context.messages] == ["system", "human", "ai", "tool"]
    assert context.messages[1].content == question
    assert wanted in context.messages[-1].content
    assert context.messages[-1].content.endswith("[Cut to fit.]")
    assert (context.items[-1].outcome, 800 < context.tokens <= 1000) == ("cut", True)


def test_the_agent_can_read_the_rest_and_another_user_cannot(memory):
    tools = memory_tools(memory)
    context = assemble(
        memory,
        [user("Any trouble?"), calls("logs"), result("logs", "\n".join(LOG))],
        2000,
        tools=tools,
    )
    (result_id,) = re.findall(r'read_tool_result\(id="(\w+)"\)', context.messages[-1].content)

    assert LOG[1234] in tools[-1].invoke({"id": result_id, "query": "request 1234"}, run())
    assert tools[-1].invoke({"id": result_id, "offset": len(LOG[0]) + 1}, run()).startswith(LOG[1])
    assert "No result" in tools[-1].invoke({"id": result_id}, run(user_id="bruno"))


def test_parallel_results_stay_with_their_call_once_each_and_a_small_one_stays_whole(local):
    balance = result("balance", "You owe 12 euros")
    messages = [
        user("My orders and balance?"),
        calls("orders", "balance"),
        balance,
        result("orders", "order\n" * 2000),
        balance,
    ]

    kept = assemble(local, messages, 500).messages

    assert [getattr(m, "tool_call_id", m.type) for m in kept] == [
        "human",
        "ai",
        "orders",
        "balance",
    ]
    assert kept[-1] is balance


def test_the_ledger_keeps_finished_actions_and_labelled_values(local):
    booking = {
        "reservation_id": "ZFA04Y",
        "payment": {"id": "credit_card_4421486"},
        "notes": "fine " * 300,
    }
    messages = [
        *(
            user("My case number is 7731. Change my phone."),
            calls("lookup"),
            result("lookup", booking),
        ),
        *(calls("set_phone", number="555-0199"), result("set_phone", "ok")),
        *(
            calls("refund"),
            result("refund", "Error: card declined"),
            *chatter(30),
            user("Anything else?"),
        ),
    ]

    opening = assemble(local, messages, 600).messages[0].content

    assert "case number=7731" in opening
    assert re.search("lookup done: .*reservation_id=ZFA04Y; id=credit_card_4421486", opening)
    assert "set_phone done: number=555-0199; ok" in opening
    assert "refund failed: Error: card declined" in opening


def test_in_a_very_long_turn_the_latest_steps_stay_and_the_earlier_are_in_the_ledger(local):
    steps = [
        m
        for n in range(40)
        for m in (calls(f"step{n}"), result(f"step{n}", {"ticket": f"TK{n}99"}))
    ]

    kept = assemble(local, [user("Do it all"), *steps], 700).messages

    assert kept[-4:] == steps[-4:]
    assert all(f"TK{n}99" in flat(kept) for n in range(20, 40))


def test_history_leaves_in_steps_so_that_the_front_repeats(local):
    history = chatter(60)
    prompts = [
        flat(assemble(local, history[:length], 1500).messages) for length in range(61, 120, 2)
    ]

    repeats = [len(commonprefix(pair)) / len(pair[1]) for pair in pairwise(prompts)]

    assert "remark 0." not in prompts[0]
    assert sum(share > 0.8 for share in repeats) >= 0.7 * len(repeats)


def test_a_dropped_turn_is_recalled(local):
    history = [user("My landlord is Mr Okafor"), assistant("Noted"), *chatter(40)]
    local.user(ANA).observe(history, thread_id="T")

    assert (
        "user: My landlord is Mr Okafor"
        in assemble(local, [*history, user("Who is my landlord?")], 600).messages[-2].content
    )


def test_the_rolling_summary_gets_real_content_and_whole_tool_groups(open_memory):
    model = FakeModel(
        replies=["The contract runs for 24 months.", "It runs for 24 months; then small talk."]
    )
    memory = open_memory(model=model, extractor=lambda turn: [])
    history = [
        user("What is in my contract?"),
        calls("terms", "fees"),
        result("terms", "clause " * 2000),
        result("fees", "9 euros"),
    ]
    history += [assistant("Boilerplate. " * 500 + "The term is 24 months."), *chatter(15)]

    for more in ([], chatter(15, start=15)):
        history += more
        memory.user(ANA).observe(history, thread_id="T")
        assemble(memory, [*history, user("Hm")], 600)
        memory.flush()

    first, second = map(flat, model.prompts)
    assert all(
        part in first for part in ("terms({})", "clause", "9 euros", "The term is 24 months.")
    )
    assert "The contract runs for 24 months." in second
    assert "clause" not in second
    assert "Summary: It runs for 24 months; then" in flat(
        assemble(memory, [*history, user("Hm")], 600).messages
    )


@pytest.mark.parametrize("failure", [TimeoutError("timed out"), ""])
def test_a_failed_summary_loses_nothing_and_is_never_saved(open_memory, failure):
    memory = open_memory(model=FakeModel(otherwise=failure), extractor=lambda turn: [])
    history = [user("My case number is 7731"), *chatter(15)]
    memory.user(ANA).observe(history, thread_id="T")
    assemble(memory, [*history, user("Hm")], 500)

    with pytest.raises(WriteError):
        memory.flush()

    assert texts(memory.user(ANA).records()) == []
    assert "7731" in flat(
        assemble(memory, [*history, user("What was my case number?")], 500).messages
    )


def thinking_call(name):
    thought = {"type": "thinking", "thinking": f"I should call {name}", "signature": "sig"}
    return calls(
        name, content=[thought, {"type": "tool_use", "id": name, "name": name, "input": {}}]
    )


def test_thinking_is_kept_only_while_everything_before_it_is_unchanged(local):
    def thoughts(messages):
        return re.findall(r"I should call (\w+)", str(assemble(local, messages, 1000).messages))

    messages = [*chatter(6), user("Before"), thinking_call("old"), result("old", "ok"), user("Now")]
    assert thoughts(messages) == []
    messages += [thinking_call("small"), result("small", "ok")]
    assert thoughts(messages) == ["small"]
    messages += [thinking_call("big"), result("big", "\n".join(LOG))]
    assert thoughts(messages) == ["small", "big"]
    messages += [thinking_call("bigger"), result("bigger", "\n".join(LOG))]
    assert thoughts(messages) == []
    messages += [thinking_call("after"), result("after", "ok")]
    assert set(thoughts(messages)) <= {"after"}


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_real_clients_send_a_compacted_prompt_that_their_provider_accepts(local, name):
    marked = [{"type": "text", "text": "Cached", "cache_control": {"type": "ephemeral"}}]
    history = [*chatter(30), calls("a", "b"), result("b", "ok"), result("lost", "?"), AIMessage("")]
    history += [HumanMessage(marked) for _ in range(5)] if name == "anthropic" else []
    local.user(ANA).remember("Allergic to bees", pinned=True)

    with provider(name) as (model, server):
        reply = chat_graph(local, model, budget=700, system="Be brief.").invoke(
            {"messages": [*history, assistant("Yes"), user("Go")]}, run()
        )

    assert reply["messages"][-1].text == "ok"
    if name == "anthropic":
        assert server.requests[0]["messages"][-2]["content"] == [
            {"type": "text", "text": "Yes", "cache_control": {"type": "ephemeral"}}
        ]


def test_the_ledger_follows_a_dropped_step_that_the_host_changes_in_place(local):
    node, messages = ContextNode(local, budget=400), [user("Check every booking")]
    for number in range(12):
        messages += [
            calls(f"look:c{number}"),
            result(f"c{number}", {"code": f"AB{number}XY", "x": "pad " * 60}),
        ]
    assert "AB8XY" in flat(node.assemble(messages, user_id=ANA).messages)

    messages[18].content = messages[18].content.replace("AB8XY", "ZZ8ZZ")

    prompt = flat(node.assemble(messages, user_id=ANA).messages)
    assert ("ZZ8ZZ" in prompt, "AB8XY" in prompt) == (True, False)
