"""The analyst builds on the scout's finding, and never sees the instruction planted in a source."""

from examples.common import stage
from graphs import research

with stage(research.RECORDING) as s:
    s.say(research.build(s.memory, s.model), "How efficient are heat pumps?", "question-1")

    print("\nThe shared space:")
    for record in reversed(s.memory.shared(research.SPACE).records(status=None)):
        print(f"  {record.status}, by {record.author}: {record.text}")
