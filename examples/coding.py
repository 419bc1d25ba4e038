"""A migration is corrected once. Three weeks later, a bare "fix ticket 412" does not repeat it."""

from examples.common import stage
from graphs import coding
from langmem_ext import MemoryCheckpointer

with stage(coding.RECORDING) as s:
    agent = coding.build(s.memory, s.model, s.folder, MemoryCheckpointer(s.memory))
    s.say(agent, "fix ticket 398", "task-1")
    s.say(
        agent,
        "That broke the shop. Check backward compatibility before any production migration.",
        "task-1",
    )

    s.wait(weeks=3)
    s.say(agent, "fix ticket 412", "task-2")
