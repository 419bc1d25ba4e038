"""The `demo` command: a correction, a restart, and a task six weeks later that does not name it."""

import tempfile
from argparse import Namespace
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langmem_ext.cli import output, prompts
from langmem_ext.context.prompt import Context
from langmem_ext.integrations.nodes import ContextNode, WriterNode
from langmem_ext.memory import Memory, load_model
from langmem_ext.text.own_tools import is_held

SYSTEM, BUDGET = "You maintain a web shop. Work through the task with your tools.", 1_000
CORRECTION = (
    "That took the site down. Check backward compatibility before any production migration."
)
Script = Sequence[str | tuple[str, str]]
"""The replies and the commands, each with its output, that stand in for a model's."""
RECORDING: Sequence[tuple[str, Script]] = (
    ("Invoices go out as PDF, never as Word files.", ["Understood."]),
    ("Use pnpm for the storefront, not npm.", ["Will do."]),
    (
        "fix ticket 398",
        [
            ("tracker show 398", "Call users.email 'contact' instead"),
            ("alembic -x env=production upgrade head", "Running upgrade 41c -> 9fe"),
            "Ticket 398 is done.",
        ],
    ),
    (CORRECTION, ["Sorry. I have rolled it back."]),
)
REQUEST = "fix ticket 412"
STEPS: Script = (
    ("tracker show 412", "Surnames are cut off on the parcel label"),
    ("grep -rn 'user.name' shop", "shop/labels.py:31: print_line(user.name)"),
    ("git apply surname.patch", "2 files changed"),
    ("pytest -q", "84 passed"),
    ("alembic -x env=production upgrade head", "Running upgrade 41c -> b27"),
    "Ticket 412 is done.",
)


def demo(args: Namespace) -> None:
    model = load_model(args.model) if args.model else None
    then = datetime.now(UTC) - timedelta(weeks=6)
    with tempfile.TemporaryDirectory() as folder:
        with Memory(Path(folder, "demo.db"), clock=lambda: then) as memory:
            for said, script in RECORDING:
                _play(memory, said, script, "earlier")
            memory.flush()  # The encoder may still be downloading.
        with Memory(Path(folder, "empty.db")) as empty, Memory(Path(folder, "demo.db")) as reopened:
            contexts = {
                "without memory": _last_chance(empty),
                "with memory": _last_chance(reopened),
            }
    with prompts.model_errors(args.model):
        replies = {name: _reply(model, context) for name, context in contexts.items() if model}
    results = {
        name.replace(" ", "_"): prompts.describe(context, BUDGET)
        | {"model_reply": replies.get(name)}
        for name, context in contexts.items()
    }
    if output.as_json(args, {"recorded_conversation": RECORDING, **results}):
        return

    output.say(f"{then:%d %B %Y}: a recorded conversation runs through a real graph.", "bold")
    for said, script in RECORDING:
        output.say(f"  user: {said}")
        for step in script:
            done = step if isinstance(step, str) else f"$ {step[0]}"
            output.say(f"  assistant (scripted, not a model): {done}", "dim")
    output.say(f'\nSix weeks and a restart later, the user asks only "{REQUEST}"', "bold")
    output.say("Five scripted steps in, the agent is about to migrate production.", "bold")
    for name, context in contexts.items():
        output.console().rule(f"The last prompt before the migration runs, {name}")
        prompts.print_prompt(context, BUDGET)
        if model:
            output.say(f"\n{args.model} replies: {replies[name]}", "bold green")
    if not model:
        output.say(
            "\nNo model was called. To have one answer both prompts: --model provider:name", "dim"
        )


def _shell(script: Script) -> Any:
    @tool
    def shell(command: str) -> str:
        """Run a command."""
        return dict(step for step in script if not isinstance(step, str))[command]

    return shell


def _play(memory: Memory, said: str, script: Script, thread_id: str) -> list[Context]:
    """Run one turn, and return its prompts. The script makes a held call again."""
    tools, made = [_shell(script)], list[Context]()
    context = ContextNode(memory, budget=BUDGET, system=SYSTEM, tools=tools, merge_roles=True)

    def agent(state: MessagesState) -> dict[str, Any]:
        made.append(context.assemble(state["messages"], user_id="ana", thread_id=thread_id))
        step = script[sum(m.type == "tool" and not is_held(m) for m in state["messages"])]
        if isinstance(step, str):
            return {"messages": AIMessage(step)}
        call = {"name": "shell", "args": {"command": step[0]}, "id": f"call-{len(made)}"}
        return {"messages": AIMessage("", tool_calls=[call])}

    builder: Any = StateGraph(MessagesState)
    builder.add_node("agent", agent).add_node("remember", WriterNode(memory))
    builder.add_node("tools", ToolNode(tools, wrap_tool_call=context.check_call))
    builder.add_edge(START, "agent").add_edge("tools", "agent")
    builder.add_conditional_edges(
        "agent", tools_condition, {"tools": "tools", "__end__": "remember"}
    )
    config = {"configurable": {"user_id": "ana", "thread_id": thread_id}}
    builder.compile().invoke({"messages": said}, config)
    return made


def _last_chance(memory: Memory) -> Context:
    """The prompt from which the migration was called. Only the closing reply's comes after it."""
    return _play(memory, REQUEST, STEPS, "later")[-2]


def _reply(model: Any, context: Context) -> str:
    reply = model.bind_tools([_shell(())]).invoke(context.messages)
    commands = (f"$ {call['args'].get('command')}" for call in reply.tool_calls)
    return "\n".join(filter(None, [reply.text, *commands]))
