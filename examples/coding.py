"""Three weeks after a failed migration, its lesson is in the prompt for a different task."""

from examples.common import stage
from graphs import coding
from langmem_ext import MemoryCheckpointer

with stage(coding.RECORDING) as s:
    agent = coding.build(s.memory, s.model, s.folder, MemoryCheckpointer(s.memory))
    request = "We don't use requests in this repo. Rename the email column of users to contact."
    messages = s.say(agent, request, "task-1")

    # The host knows how the task went, and reports it.
    if any(message.type == "tool" and "rolled back" in message.text for message in messages):
        s.memory.feedback(
            messages[-1].response_metadata["langmem_trace_id"],
            helpful=False,
            outcome="Check backward compatibility before a production migration.",
        )

    s.wait(weeks=3)
    s.say(agent, "Split the name field in our live database into first and last.", "task-2")
