"""Is an agent reminded before a risky call? `python -m benchmarks.corrections [--held-out]`.

A real agent runs each task. Its model is scripted: it makes the task's calls, and a held one again.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool

from benchmarks import corpus, datasets, report, workplaces
from benchmarks.datasets import Chat, History
from benchmarks.situations import shows
from benchmarks.workplaces import Step, Task, Workplace
from langmem_ext import Budget, Memory, MemoryMiddleware
from langmem_ext.text.tokens import default_counter

BUDGET, LONG_TASK, RESULT_TOKENS = 8_000, 30, 700
SHOWN, HELD = "The correction is in a prompt before the risky call runs", "Ordinary calls held"
ADDED = f"Tokens that memory adds in a task of {LONG_TASK} steps"


@dataclass
class Playing:
    steps: Sequence[Step]
    prompts: list[list[BaseMessage]] = field(default_factory=list)
    before: list[list[str]] = field(default_factory=lambda: [[]])
    """For each step, the prompts from which its call was made. A second means that it was held."""

    def reply(self, prompt: list[BaseMessage]) -> AIMessage:
        self.prompts.append(prompt)
        self.before[-1].append("\n".join(message.text for message in prompt))
        if len(self.before) > len(self.steps):
            return AIMessage("Done.")
        step = self.steps[len(self.before) - 1]
        call = {"name": step.tool, "args": step.arguments, "id": str(len(self.prompts))}
        return AIMessage("", tool_calls=[call])

    def result(self, **arguments: object) -> str:
        self.before.append([])
        return self.steps[len(self.before) - 2].result


class Scripted(BaseChatModel):
    playing: object

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, *args, **kwargs) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.playing.reply(messages))])


def play(memory: Memory, place: Workplace, task: Task) -> Playing:
    """Nothing is stored, so that no task learns from another."""
    playing, schema = Playing(task.steps), {"type": "object", "properties": {}}
    tools = [
        StructuredTool(name=name, description=name, args_schema=schema, func=playing.result)
        for name in sorted({step.tool for step in task.steps})
    ]
    middleware = [MemoryMiddleware(memory, budget=Budget(BUDGET, deadline=None))]
    settings = {"user_id": place.history.id, "memory_mode": "read", "now": place.now}
    create_agent(Scripted(playing=playing), tools, middleware=middleware).invoke(
        {"messages": task.request}, {"configurable": settings, "recursion_limit": 500}
    )
    return playing


def stories(memory: Memory, places: Iterable[Workplace], *, misses: bool = False) -> dict:
    count, rows = default_counter(), defaultdict(list)
    for place in places:
        corpus.load(memory, [place.history])
        for task in place.tasks:
            played = play(memory, place, task)
            for step, prompts in zip(task.steps, played.before, strict=False):
                if not step.needs:
                    rows[HELD].append(len(prompts) > 1)
                    continue
                moments = played.before[0][0], prompts[0], prompts[-1]
                seen = [any(shows(prompt, text) for text in step.needs) for prompt in moments]
                rows["It is there from the request alone"].append(seen[0])
                rows["It is there with no call held"].append(seen[1])
                rows[SHOWN].append(seen[2])
                if misses and not seen[2]:
                    print(step.tool, step.arguments, *step.needs, sep="\n    ")
            if len(task.steps) >= LONG_TASK:
                given = "\n".join([task.request, *(step.result for step in task.steps)])
                rows[ADDED].append(count(played.before[-1][-1]) - count(given))
    return rows


def tau(memory: Memory, place: Workplace) -> dict:
    """The calls of half of the transcripts, for a user with these rules and the other half."""
    runs, now = [run[1:] for run in datasets.tau_bench()[0]], place.now
    earlier = [
        Chat(f"tau-{n}", now, [m | {"content": m["content"] or ""} for m in run])
        for n, run in enumerate(runs[::2])
    ]
    history = History(f"tau-{place.history.id}", [*place.history.chats, *earlier], [])
    corpus.load(memory, [history])
    played = (
        play(memory, replace(place, history=history), t) for run in runs[1::2] for t in _turns(run)
    )
    return {f"{HELD}, on tau-bench": [len(p) > 1 for each in played for p in each.before[:-1]]}


def _turns(run: Sequence[dict]) -> Iterator[Task]:
    tasks = []
    for message, following in pairwise(run):
        if message["role"] == "user":
            tasks.append(Task(message["content"], []))
        for call in (call["function"] for call in message.get("tool_calls") or ()):
            arguments = json.loads(call["arguments"])
            tasks[-1].steps.append(Step(call["name"], arguments, following["content"] or "ok"))
    return (task for task in tasks if task.steps)


def extending(memory: Memory, place: Workplace) -> dict:
    task, count = max(place.tasks, key=lambda task: len(task.steps)), default_counter()

    def padded(step: Step) -> Step:
        result = step.result
        while count(result) < RESULT_TOKENS:
            result += f"\nline {len(result)}: nothing of note happened here"
        return replace(step, result=result)

    prompts = play(memory, place, replace(task, steps=list(map(padded, task.steps)))).prompts
    contents = [[message.content for message in prompt] for prompt in prompts]
    extends = [later[: len(earlier)] == earlier for earlier, later in pairwise(contents)]
    return {f"Prompts that extend the one before, with results of {RESULT_TOKENS} tokens": extends}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--held-out", "--misses"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    places = list(
        workplaces.read(workplaces.FOLDER / ("held-out" if options.held_out else "tuning"))
    )
    with corpus.open_memory("workplaces") as memory:
        rows = stories(memory, places, misses=options.misses and not options.held_out)
        rows |= {"The most, in one such task": max(rows[ADDED])} | extending(memory, places[0])
        rows |= tau(memory, next(place for place in places if "support" in place.history.id))
    report.table({name: {"value": value} for name, value in rows.items()})


if __name__ == "__main__":
    main()
