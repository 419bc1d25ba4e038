"""What showing a line gains, and what it costs, in one unit: a line that surely helps."""

from typing import Any

STAKES = 20
"""To lack the answer to a question is so many times worse than to lack a helpful detail."""
ADVICE = 0.3
"""The least stakes of a lesson or a procedure, which someone wrote down to prevent a mistake."""
LINE, TOKEN = 0.016, 0.0002
"""Any line draws on the model's attention, and each of its tokens costs a little more.

A dearer token would keep out the languages that take many.
"""
LEAST = LINE + 10 * TOKEN
"""What the shortest of lines costs."""
INDISCRETION = 0.9
"""The score that a surely private line needs, on a topic that the request does not touch."""
HARMLESS = 0.045
"""So slight a chance of being private counts as none."""


def worth(score: Any, decisive: Any) -> Any:
    """It takes arrays too."""
    return score * (1 + (STAKES - 1) * decisive)


def unanswered(best: float) -> float:
    """The share of a question's stakes that is left for other lines, beside one of this score."""
    return 1 - best**2
