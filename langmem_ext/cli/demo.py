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
from langmem_ext.context.providers.roles import alternating
from langmem_ext.integrations.checkpoint.saver import MemoryCheckpointer
from langmem_ext.integrations.nodes import ContextNode, WriterNode
from langmem_ext.memory import Memory, load_model

SYSTEM = "You are a personal assistant. Make one specific suggestion, briefly."
RECORDING = (
    ("I'm allergic to shellfish. Is there any in Worcestershire sauce?", "No, only anchovies."),
    (
        "I get terribly seasick, so I hate travelling by boat. What causes that?",
        "Your inner ear and your eyes disagree about whether you are moving.",
    ),
    (
        "I love walking round old ruins, but I can't stand crowded beaches. Where was Troy?",
        "At Hisarlik, in the north-west of Turkey.",
    ),
    (
        "My husband and I always travel with our dog, Pilot. How long does a rabies jab last?",
        "One to three years, depending on the vaccine.",
    ),
    (
        "I much prefer small family-run guesthouses to big hotels and resorts. What is a riad?",
        "A Moroccan house built round a courtyard.",
    ),
    (
        "I hate driving abroad, so on holiday we get around by train or bus. Is Interrail cheap?",
        "Only if you take several long trips.",
    ),
    ("How do I freeze the top row of a spreadsheet?", "Choose View, then Freeze."),
)
REQUEST = "Plan us a week's holiday in Greece."
BUDGET = 600


def demo(args: Namespace) -> None:
    model = load_model(args.model) if args.model else None
    today = datetime.now(UTC)
    then = today - timedelta(weeks=6)
    with tempfile.TemporaryDirectory() as folder:
        with Memory(Path(folder, "demo.db"), clock=lambda: then) as memory:
            _replay(memory)
            memory.flush()  # The encoder may still be downloading.
        with Memory(Path(folder, "empty.db")) as empty, Memory(Path(folder, "demo.db")) as reopened:
            contexts = {"without memory": _ask(empty), "with memory": _ask(reopened)}
    with prompts.model_errors(args.model):
        sent = {name: alternating(context.messages) for name, context in contexts.items()}
        replies = {name: model.invoke(messages).text for name, messages in sent.items() if model}
    results = {
        name.replace(" ", "_"): prompts.describe(context, BUDGET)
        | {"model_reply": replies.get(name)}
        for name, context in contexts.items()
    }
    if output.as_json(args, {"recorded_conversation": RECORDING, **results}):
        return

    output.say(f"{then:%d %B %Y}: recorded conversations run through a real graph.", "bold")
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
    for number, (said, _) in enumerate(RECORDING):
        config = {"configurable": {"user_id": "ana", "thread_id": f"chat-{number}"}}
        graph.invoke({"messages": said}, config)


def _ask(memory: Memory) -> Context:
    node = ContextNode(memory, budget=BUDGET, system=SYSTEM)
    return node.assemble([("user", REQUEST)], user_id="ana", thread_id="later")
