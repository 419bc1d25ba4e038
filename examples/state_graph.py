"""Add memory to a `StateGraph` that already has a model node of its own."""

from langgraph.graph import START, StateGraph

from examples.common import stage
from langmem_ext import ContextNode, MemoryCheckpointer, MemoryState, WriterNode

with stage() as s:

    def call_model(state: MemoryState) -> dict:
        return {"messages": s.model.invoke(state["prompt"])}  # It used to take state["messages"].

    builder = StateGraph(MemoryState)
    context = ContextNode(s.memory, budget=2000, system="You are a travel agent.")
    builder.add_sequence([("context", context), call_model, ("remember", WriterNode(s.memory))])
    graph = builder.add_edge(START, "context").compile(checkpointer=MemoryCheckpointer(s.memory))

    s.say(graph, "My sister lives in Lisbon.", "monday")
    s.say(graph, "Find me a flight to visit my sister.", "friday")
