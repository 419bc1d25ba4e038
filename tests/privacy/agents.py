"""The graphs and tools that the tests of a run's origin share."""

from dataclasses import dataclass

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.types import interrupt

from langmem_ext import (
    MemoryCheckpointer,
    MemoryMiddleware,
    memory_tools,
)
from tests.helpers import (
    ANA,
    chat_graph,
    flat,
    texts,
)


@tool
def confirm():
    """Ask the user."""
    return f"They said {interrupt('Go on?')}"


@tool
def labs():
    """Fetch the lab results."""
    return "\n".join(f"Sample {n} shows ferritin at {n * 7}" for n in range(900))


@dataclass
class Caller:
    user_id: str = ANA
    tenant_id: str | None = None
    memory_scope: str | None = None
    memory_mode: str | None = None


def agent(memory, model, *, before=(), saver=None, tools=(), budget=2000, **options):
    return create_agent(
        model,
        [confirm, labs, *memory_tools(memory), *tools],
        middleware=[*before, MemoryMiddleware(memory, budget=budget, **options)],
        checkpointer=MemoryCheckpointer(memory) if saver is None else saver,
    )


def nodes(memory, model, *, saver=None):
    return chat_graph(
        memory, model, tools=[confirm, labs, *memory_tools(memory)], checkpointer=saver
    )


def said(space):
    return texts(reversed(space.records(kinds=["episode"])))


def parrot(prompt):
    return " ".join(flat(prompt).split())
