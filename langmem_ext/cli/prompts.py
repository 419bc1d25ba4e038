"""Commands about prompts: assembling one, looking back at one, and chatting."""

import secrets
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.messages import HumanMessage

from langmem_ext.cli import connect, output
from langmem_ext.context.budget import Budget
from langmem_ext.context.prompt import Context
from langmem_ext.errors import InputError, LangmemError
from langmem_ext.memory import load_model
from langmem_ext.records import Item
from langmem_ext.services import operator

_ROLES = {"human": "user", "ai": "assistant"}


def describe(context: Context, budget: int) -> dict[str, Any]:
    messages = [{"role": _ROLES.get(m.type, m.type), "content": m.text} for m in context.messages]
    return vars(context) | {"messages": messages, "budget": budget}


def print_prompt(context: Context, budget: int) -> None:
    for message in describe(context, budget)["messages"]:
        output.say(f"[{message['role']}]", "bold cyan")
        output.say(message["content"])
    _print_spending(context.items, context.tokens, budget)


def context(args: Namespace) -> None:
    from langmem_ext.documents.collection import Documents
    from langmem_ext.integrations.nodes import ContextNode

    with connect.memory(args) as memory:
        user = connect.chosen_space(memory, args).name
        docs = Documents(memory, args.docs) if args.docs else None
        budget = Budget(args.budget, deadline=None)
        node = ContextNode(
            memory, budget=budget, system=args.system, rules=args.rules, docs=docs, scope=args.scope
        )
        assembled = node.assemble([("user", args.query)], user_id=user, now=args.now)
    if not output.as_json(args, describe(assembled, args.budget)):
        print_prompt(assembled, args.budget)


def traces(args: Namespace) -> None:
    with connect.memory(args) as memory:
        if args.id:
            trace = memory.trace(args.id)
            if not output.as_json(args, trace):
                rows = ((i.section, i.outcome, i.ref, i.tokens, i.why) for i in trace.items)
                output.table(("section", "outcome", "what", "tokens", "why"), rows)
                _print_spending(trace.items, trace.tokens, trace.budget)
            return
        found = connect.chosen_space(memory, args).traces(limit=args.limit)
    if not output.as_json(args, found):
        listed = ((t.id, t.at, t.thread_id, f"{t.tokens:,} of {t.budget:,}") for t in found)
        output.table(("id", "at", "thread", "tokens"), listed, "No prompts yet.")


def chat(args: Namespace) -> None:
    from langchain.agents import create_agent

    from langmem_ext import MemoryCheckpointer, MemoryMiddleware, memory_tools

    model = load_model(args.model)
    with connect.memory(args, create=True, model=model) as memory:
        user = (connect.named_space(memory, args) or connect.chosen_space(memory, args)).name
        thread = args.thread or f"chat-{secrets.token_hex(4)}"
        middleware = [MemoryMiddleware(memory, budget=args.budget)]
        tools, saver = memory_tools(memory), MemoryCheckpointer(memory)
        agent = create_agent(model, tools, middleware=middleware, checkpointer=saver)
        output.say(f"Thread {thread}. Ctrl-D ends it.", "dim")
        for line in _typed_lines():
            with model_errors(args.model):
                state = agent.invoke(
                    {"messages": [HumanMessage(line)]},
                    {
                        "configurable": {
                            "user_id": user,
                            "thread_id": thread,
                            "memory_scope": args.scope,
                        }
                    },
                )
            output.say(state["messages"][-1].text)


@contextmanager
def model_errors(name: str) -> Iterator[None]:
    try:
        yield
    except LangmemError:
        raise
    except Exception as error:  # Each provider has errors of its own.
        raise InputError(f"The model {name} failed: {error}") from error


def _typed_lines() -> Iterator[str]:
    with suppress(EOFError):
        while True:
            if line := input("> ").strip():
                yield line


def _print_spending(items: Sequence[Item], tokens: int, budget: int) -> None:
    output.say(f"\n{tokens:,} of {budget:,} tokens", "bold")
    output.budget_bar(operator.spending(items, tokens), budget)
