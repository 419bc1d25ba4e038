"""Correcting our count of tokens by what the provider says that it was sent."""

import math
from collections import deque

from langchain_core.messages import BaseMessage

from langmem_ext.context.providers.blocks import is_served

_REMEMBERED, _STEP, _MOST = 20, 0.05, 4.0


class Calibration:
    """One node's recent prompts, each as we counted it and as the provider did."""

    def __init__(self) -> None:
        self._seen: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED)

    def learn(self, counted: int, reply: object) -> None:
        if not isinstance(reply, BaseMessage) or not counted:
            return
        reported = (getattr(reply, "usage_metadata", None) or {}).get("input_tokens", 0)
        # What a provider's own tools fetch is billed as input too.
        searched = not isinstance(reply.content, str) and any(map(is_served, reply.content))
        if (
            0 < reported <= _MOST * counted
            and not searched
            and (counted, reported) not in self._seen
        ):
            self._seen.append((counted, reported))

    @property
    def scale(self) -> float:
        """At least 1, and in steps, so that a prompt's front is not recut for each small change.

        The largest prompts decide, as a provider's fixed overhead looms over small ones.
        """
        seen = list(self._seen)
        largest = max((counted for counted, _ in seen), default=0)
        ratio = max((real / ours for ours, real in seen if 2 * ours >= largest), default=1)
        return 1.0 if ratio <= 1 else (math.floor(ratio / _STEP + 0.4) + 1) * _STEP
