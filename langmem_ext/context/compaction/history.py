"""Choosing how much of the earlier conversation stays, and fitting the current turn."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from langmem_ext.context.compaction.message_cuts import Shrinker, share_out
from langmem_ext.context.conversation import Conversation, Step
from langmem_ext.context.counting import Meter
from langmem_ext.text.messages import text_of

_RESULT_SHARE, _MESSAGE_SHARE = 0.15, 0.3
_LEAST_MESSAGE = 120
_LEAST_USEFUL_RESULT = 250
_TURN_SHARE, _CALL_SHARE = 0.7, 0.85
_QUESTION_DISTANCE = 40
_OLDER_RESULT_WEIGHT = 0.35


class History:
    """The steps before the current message. Once they overflow, each message has a cap."""

    def __init__(self, conversation: Conversation, shrinker: Shrinker, base: int) -> None:
        self._conversation, self._shrinker, self._meter = conversation, shrinker, shrinker.meter
        self._caps = [
            max(int(share * base), _LEAST_MESSAGE) for share in (_MESSAGE_SHARE, _RESULT_SHARE)
        ]
        self.size = 0
        """Of the whole history, or anything above `base` if it is larger than that."""
        for step in conversation.backwards(conversation.position):
            self.size += self._meter.messages(step.messages)
            if self.size > base:
                break

    def start(self, room: int, previous: int | None) -> int:
        """The position of the oldest step to keep, so that history fits in `room`.

        Dropping one more step on each turn would change the prompt's front every time, and
        providers cache only a front that repeats. So keep the `previous` start while it fits and
        fills half the room. Otherwise drop more than is needed: round the start up to a multiple of
        a power of two, which the next turns will arrive at as well.
        """
        end = self._conversation.position
        if self.size <= room:
            return 0
        used, sizes = 0, {end: 0}
        for step in self._conversation.backwards(end):
            if (used := used + sum(self._sizes(step))) > room:
                break
            sizes[step.position] = used
        else:
            return 0
        if previous in sizes and sizes[previous] >= room / 2:
            return previous
        earliest = min(sizes)
        jump = 1 << max(int((end - earliest) / 2.5).bit_length() - 1, 0)
        start = min(
            position for position in sizes if position >= min(-(-earliest // jump) * jump, end)
        )
        return start if sizes[start] >= sizes[earliest] / 2 else earliest

    def steps(self, start: int, room: int) -> list[Step]:
        """The steps from `start`, oldest first, cut to their caps unless all of history fits."""
        kept = list(self._conversation.backwards(self._conversation.position, start))[::-1]
        if self.size <= room:
            return kept
        return [self._shrink(step, last=step is kept[-1]) for step in kept]

    def _sizes(self, step: Step) -> list[int]:
        sizes = []
        for message in step.messages:
            size, cap = self._meter.message(message), self._caps[message.type == "tool"]
            if size > cap and getattr(message, "tool_calls", None):
                cap = self._meter.message(self._shrinker.message(message, cap, ""))
            sizes.append(min(size, cap))
        return sizes

    def _shrink(self, step: Step, *, last: bool) -> Step:
        sizes = self._sizes(step)
        if sum(sizes) == self._meter.messages(step.messages):
            return step
        # A step is cut for the question it answered, so that later turns cut it the same way.
        before = self._conversation.backwards(step.position, step.position - _QUESTION_DISTANCE)
        question = next((s.messages[0] for s in before if s.messages[0].type == "human"), None)
        asked = [*([self._conversation.current] if last else []), *([question] if question else [])]
        return self._shrinker.step(step, sizes, " ".join(map(text_of, asked)))


@dataclass(frozen=True)
class FittedTurn:
    """The current turn's steps, and the least and most that its results can take."""

    steps: Sequence[Step]
    dropped: Sequence[Step]
    least: Mapping[str, int]
    most: Mapping[str, int]
    fixed: int
    """The calls, and each result at its least."""

    @property
    def wants(self) -> int:
        return sum(self.most.values()) - sum(self.least.values())

    def sizes(self, room: int, settled: Mapping[str, int]) -> dict[str, int]:
        """Give each result that is not `settled` its part of `room`, the newest ones most."""
        wants = {key: self.most[key] - self.least[key] for key in self.most if key not in settled}
        newest = _keys(self.steps[-1]) if self.steps else []
        weights = {key: 1.0 if key in newest else _OLDER_RESULT_WEIGHT for key in wants}
        extra = share_out(wants, weights, room)
        return {
            key: settled[key] if key in settled else self.least[key] + extra[key]
            for key in self.most
        }

    def shrink(self, sizes: Mapping[str, int], shrinker: Shrinker, question: str) -> list[Step]:
        def allowed(step: Step) -> list[int]:
            return [shrinker.meter.message(step.messages[0]), *(sizes[k] for k in _keys(step))]

        return [shrinker.step(step, allowed(step), question) for step in self.steps]


def fit_turn(
    steps: Sequence[Step], room: int, shrinker: Shrinker, start: int | None = None
) -> FittedTurn:
    """Keep the turn's steps from `start`, or as many of the latest as leave room for the rest."""
    meter: Meter = shrinker.meter
    # A call can be as large as a result: the content of a file to write, say.
    cap = max(room // 2, _LEAST_MESSAGE)
    most_of_a_call = int(room * _CALL_SHARE)
    # A result cut to a stub says less, for more tokens, than its line in the ledger.
    useful = max(int(_RESULT_SHARE * room), _LEAST_USEFUL_RESULT)
    trimmed: list[Step] = []
    least: dict[str, int] = {}
    most: dict[str, int] = {}
    costs, fair = list[int](), [0]
    for step in reversed(steps):  # The older ones are not measured once the room is gone.
        if fair[-1] > _TURN_SHARE * room if start is None else step.position < start:
            break
        call, *results = step.messages
        call, keys = shrinker.call(call, cap, most_of_a_call), _keys(step)
        trimmed.append(Step(step.position, [call, *results]))
        least |= zip(keys, map(shrinker.least, results), strict=True)
        most |= zip(keys, map(meter.message, results), strict=True)
        costs.append(meter.message(call) + sum(least[k] for k in keys))
        fair.append(fair[-1] + costs[-1] + sum(min(most[k] - least[k], useful) for k in keys))
    if start is None and fair[-1] > _TURN_SHARE * room:
        del trimmed[max(bisect_right(fair, room * _TURN_SHARE / 2) - 1, 1) :]
    kept = trimmed[::-1]
    keys = [key for step in kept for key in _keys(step)]
    least, most = ({key: sizes[key] for key in keys} for sizes in (least, most))
    return FittedTurn(kept, steps[: len(steps) - len(kept)], least, most, sum(costs[: len(kept)]))


def _keys(step: Step) -> list[str]:
    """Names for a step's results. Some providers use one call id again and again."""
    return [f"{step.position}.{number}" for number in range(1, len(step.messages))]
