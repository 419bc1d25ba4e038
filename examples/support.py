"""On email, the agent knows what the customer already tried in chat."""

from examples.common import stage
from graphs import support
from langmem_ext import MemoryCheckpointer

with stage(support.RECORDING, profile=support.Customer) as s:
    s.memory.user("ana").remember("Max", key="plan", source="operator")  # From the billing system.
    agent = support.build(s.memory, s.model, MemoryCheckpointer(s.memory))
    s.say(
        agent, "My router keeps dropping the connection. I already tried the reset twice.", "chat-1"
    )
    s.wait(days=4)
    s.say(agent, "Dear support, my router still won't connect. What now?", "email-1")

    print("\nOpen tickets:", [task.text for task in s.memory.user("ana").records(kinds=["task"])])
    print("Profile:", s.memory.user("ana").profile())
