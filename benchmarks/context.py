"""Prompt assembly beside `trim_messages`: `python -m benchmarks.context [tau|cache|growth]`."""

import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix

from langchain_core.messages import BaseMessage, convert_to_messages, trim_messages

from benchmarks import datasets, report
from benchmarks.cache import CachedEncoder
from langmem_ext import BudgetError, ContextNode, Memory
from langmem_ext.context.counting import Meter
from langmem_ext.text.tokens import default_counter

OURS, PEER = "langmem-ext", "trim_messages"
ROOM = 1000


def trimmed(messages: Sequence[BaseMessage], tokens: int) -> list[BaseMessage]:
    return trim_messages(
        messages,
        max_tokens=tokens,
        token_counter=Meter(default_counter()).messages,
        include_system=True,
        start_on=("human", "ai"),
    )


def visible(messages: Sequence[BaseMessage]) -> str:
    return "\n".join(
        m.text + json.dumps(getattr(m, "tool_calls", "")) for m in messages if m.type != "system"
    )


def leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield str(value)


def broken_pairs(messages: Sequence[BaseMessage]) -> bool:
    called = [call["id"] for m in messages for call in getattr(m, "tool_calls", ())]
    return called != [m.tool_call_id for m in messages if m.type == "tool"]


def tau() -> None:
    """Before each of the agent's messages, assemble as if for the call that produced it."""
    transcripts, tools = datasets.tau_bench()
    meter, scores = Meter(default_counter()), defaultdict(lambda: defaultdict(list))
    faults = {
        name: dict.fromkeys(
            ("over budget", "without the current message", "with a broken tool pair"), 0
        )
        for name in (OURS, PEER)
    }
    with Memory(":memory:") as memory:
        for number, transcript in enumerate(transcripts):
            messages = convert_to_messages(
                [m | {"content": m["content"] or ""} for m in transcript]
            )
            for_messages = meter.message(messages[0]) + ROOM
            node = ContextNode(memory, budget=for_messages + meter.tools(tools), tools=tools)
            for position in (p for p, message in enumerate(messages) if message.type == "ai"):
                before = messages[:position]
                try:
                    ours = node.assemble(before, user_id=str(number), thread_id="T").messages
                except BudgetError:
                    ours = []
                current = next(m for m in reversed(before) if m.type == "human")
                used = {v for call in messages[position].tool_calls for v in leaves(call["args"])}
                used = {value for value in used if len(value) > 2 and value in visible(before)}
                needs = {
                    "every earlier value": used,
                    "every earlier value that has a digit": {
                        v for v in used if any(map(str.isdigit, v))
                    },
                }
                for name, prompt in ((OURS, ours), (PEER, trimmed(before, for_messages))):
                    faults[name]["over budget"] += meter.messages(prompt) > for_messages
                    faults[name]["without the current message"] += current not in prompt
                    faults[name]["with a broken tool pair"] += broken_pairs(prompt)
                    for label, values in needs.items():
                        if values and meter.messages(before) > for_messages:
                            scores[label][name].append(
                                all(value in visible(prompt) for value in values)
                            )
    report.table({f"{label} ({len(row[OURS])} cases)": row for label, row in scores.items()})
    report.table(faults)


def one_thread(history: datasets.History) -> list[BaseMessage]:
    """The first speaker is the user and the other the assistant."""
    first = history.chats[0].messages[0]["name"]
    return convert_to_messages(
        [
            {
                "role": "user" if m["name"] == first else "assistant",
                "content": m["content"],
                "id": f"{history.id}-{m['id']}",
                "created_at": chat.at,
            }
            for chat in history.chats
            for m in chat.messages
        ]
    )


def cache() -> None:
    count, shares = default_counter(), defaultdict(lambda: defaultdict(list))
    with Memory(":memory:", embeddings=CachedEncoder()) as memory:
        node = ContextNode(memory, budget=4000)
        for history in datasets.locomo():
            messages, prompts = one_thread(history), defaultdict(list)
            for position in (p for p, message in enumerate(messages) if message.type == "human"):
                so_far, now = (
                    messages[: position + 1],
                    messages[position].additional_kwargs["created_at"],
                )
                prompts[OURS].append(
                    visible(
                        node.assemble(so_far, user_id=history.id, thread_id="T", now=now).messages
                    )
                )
                prompts[PEER].append(visible(trimmed(so_far[-200:], 4000)))
                memory.user(history.id).observe(so_far, thread_id="T")
            for name, texts in prompts.items():
                repeated = [count(commonprefix(pair)) / count(pair[1]) for pair in pairwise(texts)]
                shares["share of a prompt that repeats the last one's front"][name] += repeated
                shares["the same, in the second half of a chat"][name] += repeated[
                    len(repeated) // 2 :
                ]
    report.table(shares)


def growth() -> None:
    messages = [message for history in datasets.locomo() for message in one_thread(history)]
    times = defaultdict(dict)
    with Memory(":memory:", embeddings=CachedEncoder()) as memory:
        node = ContextNode(memory, budget=4000)
        for turn in (50, 1000):
            samples = defaultdict(list)
            for position in (
                p for p in range(2 * turn - 20, 2 * turn + 20) if messages[p].type == "human"
            ):
                so_far = messages[: position + 1]
                memory.user("u").observe(so_far[:-1], thread_id="T")
                samples[OURS].append(
                    report.seconds(lambda m=so_far: node.assemble(m, user_id="u", thread_id="T"))
                )
                samples[PEER].append(report.seconds(lambda m=so_far: trimmed(m, 4000)))
            for name, taken in samples.items():
                times[name][f"turn {turn}, ms"] = 1000 * statistics.median(taken)
    report.table(
        {
            name: row | {"ratio": row["turn 1000, ms"] / row["turn 50, ms"]}
            for name, row in times.items()
        }
    )


if __name__ == "__main__":
    for benchmark in sys.argv[1:] or ("tau", "cache", "growth"):
        {"tau": tau, "cache": cache, "growth": growth}[benchmark]()
