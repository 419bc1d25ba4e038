"""A support agent as a `StateGraph`: policy from documents, a profile, and tickets as tasks."""

from pathlib import Path
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel, Field

from graphs.recording import Recording
from langmem_ext import ContextNode, Documents, Memory, Space, WriterNode

SYSTEM = (
    "You are a broadband provider's support agent. Follow the policy and cite it. "
    "Open a ticket for a fault, and close it once the fault is dealt with."
)
RECORDING = Recording(
    script={
        "keeps dropping": [
            ("open_ticket", {"problem": "Router keeps dropping the connection"}),
            "I have opened ticket 1. Write to us if it happens again.",
        ],
        "still won't connect": [
            ("close_ticket", {"number": 1, "resolution": "Replacement router shipped"}),
            "You have reset it twice, so a free replacement is on its way (routers.md).",
        ],
    }
)


class Customer(BaseModel):
    """The profile. A model fills it in from what is said, and it is in every prompt."""

    plan: Literal["Lite", "Max"] | None = None
    router: str | None = Field(None, description="Its make and model")
    contact_by: Literal["email", "phone", "sms"] | None = None


def build(memory: Memory, model: BaseChatModel, checkpointer: Any = None) -> Any:
    def customer(config: RunnableConfig) -> Space:
        return memory.user(config["configurable"]["user_id"])

    def tickets(config: RunnableConfig) -> set[str | None]:
        return {r.key for r in customer(config).records(status=None) if "ticket" in r.metadata}

    @tool
    def open_ticket(problem: str, config: RunnableConfig) -> str:
        """Open a ticket for the customer."""
        number = len(tickets(config)) + 1
        text, details = f"Ticket {number} is open: {problem}", {"ticket": number}
        customer(config).remember(
            text, kind="task", key=f"ticket:{number}", pinned=True, source="agent", metadata=details
        )
        return text

    @tool
    def close_ticket(number: int, resolution: str, config: RunnableConfig) -> str:
        """Close one of the customer's tickets."""
        if f"ticket:{number}" not in tickets(config):
            return f"Error: there is no ticket {number}."
        # The same key retires the open task.
        text = f"Ticket {number} is closed: {resolution}"
        customer(config).remember(text, key=f"ticket:{number}", source="agent")
        return text

    policies = Documents(memory, "policies")
    policies.sync(Path(__file__).parent / "data" / "policies")
    tools = [open_ticket, close_ticket]
    context = ContextNode(
        memory, budget=2000, system=SYSTEM, tools=tools, docs=policies.as_retriever(k=2)
    )
    builder = StateGraph(MessagesState)
    builder.add_node("agent", context.with_model(model))
    builder.add_node("tools", ToolNode(tools))
    builder.add_node("remember", WriterNode(memory))
    builder.add_edge(START, "agent")
    builder.add_conditional_edges("agent", tools_condition, {"tools": "tools", END: "remember"})
    builder.add_edge("tools", "agent")
    return builder.compile(checkpointer=checkpointer)
