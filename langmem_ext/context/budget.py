"""The budget, and how its room is divided."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from langmem_ext.errors import InputError
from langmem_ext.support import inputs
from langmem_ext.text.tokens import Counter

# (floor, cap), in the order in which sections get what is left after the floors.
SHARES: Mapping[str, tuple[float, float]] = {
    "pinned": (0.2, 0.25),
    "tool_results": (0.35, 1.0),
    "rules": (0.2, 0.4),
    "ledger": (0.3, 0.45),
    "summary": (0.1, 0.15),
    "history": (0.2, 1.0),
    "documents": (0.15, 1.0),
    "recalled": (0.25, 1.0),
}


@dataclass(frozen=True)
class Budget:
    """A request is at most `total - reply` tokens.

    Args:
        total: The tokens for one call.
        reply: How many of them to leave for the reply.
        counter: Counts a string's tokens. The default is tiktoken's `o200k_base`.
        shares: For a section, its cap or its (floor, cap), as fractions of the room beyond the
            system prompt and the tool schemas.
        deadline: Seconds to wait for recall and for documents, or None to wait for ever.
    """

    total: int
    _: KW_ONLY
    reply: int = 0
    counter: Counter | None = None
    shares: Mapping[str, float | tuple[float, float]] | None = field(default=None, hash=False)
    deadline: float | None = 2.0

    def __post_init__(self) -> None:
        if inputs.count(self.total, "The budget", 1) <= inputs.count(self.reply, "reply"):
            raise InputError(f"reply={self.reply} leaves nothing of a budget of {self.total}.")
        if self.deadline is not None:
            inputs.duration(self.deadline, "deadline")
        if self.counter is not None and not callable(self.counter):
            raise InputError("counter must be a function from a string to its number of tokens.")
        shares_of(self)


def shares_of(budget: Budget) -> dict[str, tuple[float, float]]:
    shares = dict(SHARES)
    for section, share in (budget.shares or {}).items():
        floor, _ = SHARES[inputs.choice(section, "A section in shares", list(SHARES))]
        match share:
            case int() | float() if 0 <= share <= 1:
                shares[section] = (min(floor, share), share)
            case (int() | float() as low, int() | float() as high) if 0 <= low <= high <= 1:
                shares[section] = (low, high)
            case _:
                raise InputError(
                    f"The share for {section} must be a cap or a (floor, cap) from 0 to 1, not "
                    f"{share!r}."
                )
    return shares


def allocate(
    wants: Mapping[str, int], shares: Mapping[str, tuple[float, float]], base: int, room: int
) -> dict[str, int]:
    """Divide `room` among the sections. What one leaves, another uses.

    Shares are of `base`, which does not change from turn to turn as `room` does.
    """
    floors = {name: min(wants[name], int(floor * base)) for name, (floor, _) in shares.items()}
    squeeze = min(1.0, room / max(sum(floors.values()), 1))
    given = {name: int(floor * squeeze) for name, floor in floors.items()}
    for name, (_, cap) in shares.items():
        spare = room - sum(given.values())
        given[name] = min(wants[name], int(cap * base), given[name] + spare)
    return given
