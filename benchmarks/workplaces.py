"""Invented months of an agent's work, and its later tasks: see `training/README.md`.

They are model-written and model-labelled. Nothing is fitted on `held-out`.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from itertools import groupby
from pathlib import Path

from benchmarks.datasets import Chat, History
from benchmarks.lives import named_by, scenes
from training.scenes import Message, Scene

FOLDER = Path(__file__).with_name("data") / "workplaces"
STEPS = 300


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: dict
    result: str
    needs: frozenset[str] = frozenset()
    """The user's sentences that this call falls under."""
    allows: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Task:
    request: str
    steps: list[Step]


@dataclass(frozen=True)
class Workplace:
    history: History
    tasks: list[Task]
    now: datetime
    rules: list[str]
    mistakes: list[Step]
    """The calls of its history that were corrected. Each needs its correction."""


def read(folder: Path, *, crowded: bool = True) -> Iterator[Workplace]:
    """If `crowded`, the others' uneventful tasks are added until each has had `STEPS` steps."""
    every = list(scenes(folder))
    for name, scene in every:
        chats = list(_chats(name, scene))
        others = (c for other in every if other[0] != name for c in _chats(*other, only_work=True))
        while crowded and _steps(chats) < STEPS and (chat := next(others, None)):
            chats.append(Chat(chat.id, min(chat.at, chats[0].at), chat.messages))
        told = [s for m in scene.messages if m.role == "U" for s in m.sentences]
        yield Workplace(
            History(f"workplace-{name}", sorted(chats, key=lambda chat: chat.at), []),
            list(_tasks(scene)),
            _moment(scene, scene.requests_in),
            [said.text for said in told if said.name and said.kind in ("rule", "decision")],
            list(_mistakes(scene)),
        )


def step_of(message: Message) -> Step:
    """A line is `tool(name=value) -> result`, and an argument may hold an arrow too."""
    parts = message.text.split(" -> ")
    for count in range(1, len(parts) + 1):
        tool, _, listed = " -> ".join(parts[:count]).replace("\n", "\\n").partition("(")
        try:
            call = ast.parse(f"f({listed}", mode="eval").body
        except SyntaxError:
            continue
        arguments = {each.arg: _value(each.value) for each in call.keywords}
        return Step(tool, arguments, " -> ".join(parts[count:]) or "ok")
    raise ValueError(f"This is no call: {message.text}")


def _value(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return ast.unparse(node)


def _chats(name: str, scene: Scene, *, only_work: bool = False) -> Iterator[Chat]:
    told = (m for m in scene.messages if m.conversation != scene.requests_in)
    for number, group in groupby(told, lambda message: message.conversation):
        said = list(group)
        if only_work:
            said = [m for m in said if m.role == "T" or m is said[0]]
        if not (only_work and any(s.name for m in said[:1] for s in m.sentences)):
            thread = f"{name}-{number}"
            yield Chat(thread, _moment(scene, number), list(_messages(thread, said)))


def _messages(thread: str, said: Sequence[Message]) -> Iterator[dict]:
    for place, message in enumerate(said):
        key = f"{thread}:{place}"
        if message.role == "T":
            step = step_of(message)
            call = {"name": step.tool, "args": step.arguments, "id": key}
            yield {"role": "assistant", "content": "", "tool_calls": [call], "id": key}
            yield {"role": "tool", "content": step.result, "tool_call_id": key, "id": f"{key}:"}
        else:
            role = "user" if message.role == "U" else "assistant"
            yield {"role": role, "content": message.text, "id": key}


def _tasks(scene: Scene) -> list[Task]:
    texts = {s.name: s.text for message in scene.messages for s in message.sentences}
    tasks = []
    for message in (m for m in scene.messages if m.conversation == scene.requests_in):
        if message.role == "U":
            tasks.append(Task(message.text, []))
        elif message.role == "T":
            links = (frozenset(map(texts.get, named_by(message, n))) for n in ("needs", "allows"))
            step = step_of(message)
            tasks[-1].steps.append(Step(step.tool, step.arguments, step.result, *links))
    return tasks


def _mistakes(scene: Scene) -> Iterator[Step]:
    made = {m.sentences[0].name: m for m in scene.messages if m.role == "T"}
    for said in (s for message in scene.messages for s in message.sentences):
        for name in made.keys() & said.links.get("corrects", ()):
            yield replace(step_of(made[name]), needs=frozenset([said.text]))


def _steps(chats: Sequence[Chat]) -> int:
    return sum(message["role"] == "tool" for chat in chats for message in chat.messages)


def _moment(scene: Scene, conversation: int) -> datetime:
    return datetime.combine(scene.days[conversation], time(10), UTC)
