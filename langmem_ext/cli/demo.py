"""The `demo` command: a recorded conversation, a restart, and a request six weeks later."""

import tempfile
from argparse import Namespace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from langchain_core.language_models import GenericFakeChatModel
from langgraph.graph import START, MessagesState, StateGraph

from langmem_ext.cli import output, prompts
from langmem_ext.context.prompt import Context
from langmem_ext.integrations.checkpoint.saver import MemoryCheckpointer
from langmem_ext.integrations.nodes import ContextNode, WriterNode
from langmem_ext.memory import Memory, load_model

SYSTEM = "You are a scheduling assistant. Propose one specific time, briefly."
RECORDING = (
    (
        "Hi! I'm leading the Harbour redesign with Sam, who is in New York.",
        "Good to meet you. How can I help?",
    ),
    ("I work European hours and take no calls before ten.", "Understood."),
    (
        "Also, can you suggest a good houseplant for a dark office?",
        "A snake plant copes well with low light.",
    ),
)
REQUEST = "Set up a meeting with Sam about the redesign next Tuesday."
BUDGET = 600


def demo(args: Namespace) -> None:
    model = load_model(args.model) if args.model else None
    today = datetime.now(UTC)
    then = today - timedelta(weeks=6)
    with tempfile.TemporaryDirectory() as folder:
        with Memory(Path(folder, "demo.db"), clock=lambda: then) as memory:
            _replay(memory)
        with Memory(Path(folder, "empty.db")) as empty, Memory(Path(folder, "demo.db")) as reopened:
            contexts = {"without memory": _ask(empty), "with memory": _ask(reopened)}
    with prompts.model_errors(args.model):
        replies = {name: model.invoke(c.messages).text for name, c in contexts.items() if model}
    results = {
        name.replace(" ", "_"): prompts.describe(context, BUDGET)
        | {"model_reply": replies.get(name)}
        for name, context in contexts.items()
    }
    if output.as_json(args, {"recorded_conversation": RECORDING, **results}):
        return

    output.say(f"{then:%d %B %Y}: a recorded conversation runs through a real graph.", "bold")
    for said, replied in RECORDING:
        output.say(f"  user: {said}")
        output.say(f"  assistant (scripted, not a model): {replied}", "dim")
    output.say("\nThe database is closed and reopened. Six weeks later, in a new thread:", "bold")
    for name, context in contexts.items():
        output.console().rule(f"The prompt {name}")
        prompts.print_prompt(context, BUDGET)
        if model:
            output.say(f"\n{args.model} replies: {replies[name]}", "bold green")
    if not model:
        output.say(
            "\nNo model was called. To have one answer both prompts: --model provider:name", "dim"
        )


def _replay(memory: Memory) -> None:
    recording = GenericFakeChatModel(messages=iter([reply for _, reply in RECORDING]))
    builder: Any = StateGraph(MessagesState)
    builder.add_node(
        "agent", ContextNode(memory, budget=BUDGET, system=SYSTEM).with_model(recording)
    )
    builder.add_node("remember", WriterNode(memory))
    builder.add_edge(START, "agent").add_edge("agent", "remember")
    graph = builder.compile(checkpointer=MemoryCheckpointer(memory))
    for said, _ in RECORDING:
        graph.invoke({"messages": said}, {"configurable": {"user_id": "ana", "thread_id": "first"}})


def _ask(memory: Memory) -> Context:
    node = ContextNode(memory, budget=BUDGET, system=SYSTEM)
    return node.assemble([("user", REQUEST)], user_id="ana", thread_id="later")
