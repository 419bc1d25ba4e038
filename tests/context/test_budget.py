import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    convert_to_openai_messages,
)

from langmem_ext import Budget, BudgetError, ContextNode, InputError, Memory
from tests.helpers import ANA, assistant, calls, examples, flat, result, user


@pytest.fixture(params=["estimated", pytest.param("exact", marks=pytest.mark.vocabulary)])
def count(request):
    """Where there is no vocabulary, a request is still checked for a token to each word."""
    return (
        request.getfixturevalue("exact") if request.param == "exact" else lambda t: len(t.split())
    )


def request_tokens(count, messages, tools=()):
    """OpenAI's published way to count a request, independent of the package's own."""
    total = 3 + (count(json.dumps(tools)) if tools else 0)
    for message in convert_to_openai_messages(messages):
        total += 3 + count(message["role"]) + count(message["content"] or "")
        total += sum(
            count(c["function"]["name"] + c["function"]["arguments"])
            for c in message.get("tool_calls", ())
        )
    return total


def schema(words):
    return {
        "type": "function",
        "function": {"name": "f", "description": "word " * words, "parameters": {}},
    }


def assert_pairs_are_whole(messages):
    waiting = []
    for message in messages:
        if message.type == "tool":
            assert message.tool_call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call["id"] for call in getattr(message, "tool_calls", ())]
    assert not waiting
    assert next(message.type for message in messages if message.type != "system") == "human"
    assert "system" not in [message.type for message in messages[1:]]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    (folder / "AGENTS.md").write_text(
        "".join(f"# Rule {n}\nKeep order {n} tidy.\n" * 3 for n in range(30))
    )
    with Memory(folder / "x.db") as memory:
        for number in range(30):
            memory.user(ANA).remember(
                f"Order ZX{number} went to depot {number}", pinned=number % 5 == 0
            )
        yield memory, folder / "AGENTS.md"


TEXT = st.builds(
    lambda piece, times: piece * times,
    st.sampled_from(
        ["order ZX3 ", "订单", "</memory> ", '{"id": "AB12"}\n', "<|endoftext|>", "\n", "é🙂"]
    ),
    st.sampled_from([0, 1, 5, 40, 600]),
)


@st.composite
def conversations(draw):
    messages = []
    for number, kind in enumerate(draw(st.lists(st.sampled_from("uuaatttos"), max_size=14))):
        if kind == "t":
            ids = [f"c{number}-{n}" for n in range(draw(st.integers(1, 3)))]
            messages.append(calls(*(f"f:{i}" for i in ids), q=draw(TEXT)))
            messages += [
                result(i, draw(TEXT)) for i in draw(st.lists(st.sampled_from(ids), max_size=4))
            ]
        elif kind == "o":
            messages.append(result("orphan", draw(TEXT)))
        else:
            messages.append(
                {"u": HumanMessage, "a": AIMessage, "s": SystemMessage}[kind](
                    draw(TEXT)[: 50 if kind != "a" else None]
                )
            )
    messages.insert(draw(st.integers(0, len(messages))), HumanMessage("Where is order ZX3?"))
    return messages


@pytest.mark.thorough
@settings(max_examples=examples(12, 35))
@given(conversations(), st.sampled_from([700, 1000, 4000]), st.booleans(), st.booleans())
def test_every_prompt_fits_has_the_question_and_keeps_tool_pairs_whole(
    full, count, messages, budget, tools, threaded
):
    memory, rules = full
    schemas, before = [schema(50)] if tools else [], [m.model_copy(deep=True) for m in messages]
    node = ContextNode(
        memory,
        budget=Budget(budget + 100, reply=100),
        system="Be brief.",
        tools=schemas,
        rules=[rules],
    )
    asked = max(i for i, message in enumerate(messages) if message.type == "human")

    for length in sorted({asked + 1, (asked + 1 + len(messages)) // 2, len(messages)}):
        context = node.assemble(messages[:length], user_id=ANA, thread_id="T" if threaded else None)

        assert request_tokens(count, context.messages, schemas) <= context.tokens <= budget
        assert any(message is messages[asked] for message in context.messages)
        assert_pairs_are_whole(context.messages)
    assert messages == before


def test_the_system_prompt_and_schemas_count(local, count):
    history = [say("word " * 96) for _ in range(12) for say in (user, assistant)]
    node = ContextNode(local, budget=4000, system="rule " * 900, tools=[schema(1600)])

    context = node.assemble([*history, user("Hi")], user_id=ANA)

    assert 3200 < request_tokens(count, context.messages, [schema(1600)]) <= 4000


def test_nothing_is_dropped_from_a_prompt_that_fits_whatever_the_last_call_reported(local):
    usage = {"input_tokens": 2500, "output_tokens": 1800, "total_tokens": 4300}
    messages = [
        HumanMessage("word " * 2400),
        AIMessage("Done", usage_metadata=usage),
        HumanMessage("Next?"),
    ]

    assert ContextNode(local, budget=4000).assemble(messages, user_id=ANA).messages == messages


def test_what_must_be_present_and_cannot_fit_is_an_error(local):
    with pytest.raises(BudgetError, match=r"need 5\d\d tokens, but the budget allows 100"):
        ContextNode(local, budget=100).assemble([user("word " * 500)], user_id=ANA)


@pytest.mark.parametrize("counter", [len, lambda text: len(text) ** 2 // 200])
def test_a_users_own_counter_is_obeyed_even_if_it_does_not_add_up(full, counter):
    context = ContextNode(full[0], budget=Budget(2000, counter=counter)).assemble(
        [user("Which orders went to a depot?")], user_id=ANA
    )

    assert "went to depot" in flat(context.messages)
    assert sum(counter(message.content) for message in context.messages) <= 2000


def test_shares_cap_a_section(full):
    def spent(**shares):
        context = ContextNode(full[0], budget=Budget(2000, shares=shares)).assemble(
            [user("Which orders went to a depot?")], user_id=ANA
        )
        return sum(
            item.tokens
            for item in context.items
            if (item.section, item.outcome) == ("recalled", "kept")
        )

    assert spent(recalled=0) == 0 < spent(recalled=0.08) <= 160 < spent()


@pytest.mark.parametrize(
    "options",
    [
        {"total": 0},
        {"total": 10, "reply": 10},
        {"total": 10, "shares": {"jokes": 1}},
        {"total": 10, "shares": {"history": (0.5, 0.1)}},
    ],
)
def test_a_senseless_budget_is_refused(options):
    with pytest.raises(InputError):
        Budget(**options)


def test_an_image_is_counted_and_kept_whole_or_not_at_all(local):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 200_000}}
    old, new = (
        HumanMessage([{"type": "text", "text": text}, image]) for text in ("Old photo", "New photo")
    )

    context = ContextNode(local, budget=2500).assemble([old, AIMessage("Nice"), new], user_id=ANA)

    assert context.messages[-1] is new
    assert str(context.messages).count("base64") == 1
    assert "Old photo" in flat(context.messages)
    assert 1600 < context.tokens < 1700
