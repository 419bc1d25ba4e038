"""What memory costs a turn: `python -m benchmarks.turn [prompt] [loop] [bulk] [whole]`."""

import json
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from benchmarks import agents, datasets, report, speed
from benchmarks.cache import WORK
from langmem_ext import ContextNode, Memory, import_file

STEPS = 205


def prompt() -> dict[str, float]:
    speed.fill([1_000])
    queries = [question.text for question in next(datasets.locomo()).questions][:100]
    with Memory(WORK / "speed.db") as memory:
        node, encode = ContextNode(memory, budget=2_000), memory._core.encoder.query

        def assemble(query: str) -> None:
            node.assemble(query, user_id="1000")

        assemble("warm")
        encoding, whole = report.alternating_ms([encode, assemble], queries)
        before = time.process_time()
        wall = report.seconds(lambda: [assemble(query) for query in queries])
        busy = time.process_time() - before
    return {
        "assemble at 2,000 tokens ÷ encoding the query": whole / encoding,
        "its processor time ÷ wall time": busy / wall,
    }


def loop() -> dict[str, float]:
    """An agent reads one file after another, in 8,000 tokens."""
    texts, taken, prompts = speed.passages(3 * STEPS), [], []
    messages: list[BaseMessage] = [HumanMessage("Read every file, and list who is mentioned.")]
    with Memory(":memory:") as memory:
        node = ContextNode(memory, budget=8_000, system="You are a careful reader.")
        for step in range(STEPS):
            start = time.perf_counter()
            prompts.append(node.assemble(messages, user_id="ana", thread_id="T").messages)
            taken.append(time.perf_counter() - start)
            call = {"name": "read", "args": {"path": f"notes/{step}.txt"}, "id": f"call-{step}"}
            result = ToolMessage("\n".join(texts[3 * step :][:3]), tool_call_id=call["id"])
            messages += [AIMessage("", tool_calls=[call]), result]
    early, late = (statistics.median(taken[step - 5 : step + 5]) for step in (15, 200))
    return {
        "assembly at step 200 of a tool loop ÷ at step 15": late / early,
        "its prompts that extend the one before": statistics.fmean(
            new[: len(old)] == old for old, new in pairwise(prompts)
        ),
    }


def bulk() -> dict[str, float]:
    """The encoder alone is given exactly the distinct texts that the import had it encode."""
    said = [
        {"role": ("user", "assistant")[n % 2], "content": text, "thread_id": str(n // 50)}
        for n, text in enumerate(speed.passages(2_000))
    ]
    with tempfile.TemporaryDirectory() as folder, Memory(f"{folder}/memory.db") as memory:
        (path := Path(folder, "chats.json")).write_text(json.dumps(said))
        encoder, texts, steps = memory._core.encoder, [], []
        encoder.load(300)
        passages = encoder.passages
        encoder.passages = lambda batch: texts.extend(batch) or passages(batch)
        start = time.perf_counter()
        import_file(memory.user("ana"), path, progress=lambda *_: steps.append(time.perf_counter()))
        whole = time.perf_counter() - start
        alone = report.seconds(partial(passages, list(set(texts))))
    return {
        "bulk import ÷ the encoder alone on all cores": alone / whole,
        "share of its time before all is found by keyword": (steps[len(said) // 50 - 1] - start)
        / whole,
    }


def whole() -> dict[str, object]:
    """Each memory searches for the message, puts hits in the prompt, and stores both sides."""
    texts, taken = speed.passages(1_030), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        built = agents.every(folder, stack, texts[1::2])
        for text in texts[::2]:
            for name, agent in built.items():
                config = {"configurable": {"user_id": "ana", "thread_id": "T"}}
                taken[name].append(
                    report.seconds(partial(agent.invoke, {"messages": text}, config))
                )
    return {
        f"turn {turn} of create_agent, {name}, ms": 1000
        * statistics.median(times[turn - 6 : turn + 5])
        for turn in (10, 500)
        for name, times in taken.items()
    }


if __name__ == "__main__":
    report.run(prompt, loop, bulk, whole)
