"""Add memory to `create_agent`."""

from langchain.agents import create_agent

from examples.common import stage
from langmem_ext import MemoryCheckpointer, MemoryMiddleware

with stage() as s:
    agent = create_agent(
        s.model,
        middleware=[MemoryMiddleware(s.memory, budget=2000)],
        checkpointer=MemoryCheckpointer(s.memory),
    )

    s.say(agent, "I'm severely allergic to shellfish.", "monday")
    s.say(agent, "Book me a table for Friday.", "thursday")
