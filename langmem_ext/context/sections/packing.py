"""The last step of recall: the best lines, each with its companions, while they are worth it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from langmem_ext.context.sections.rendering import Note
from langmem_ext.recall.worth import HARMLESS, INDISCRETION, LINE, TOKEN, worth
from langmem_ext.text.tokens import Counter

_YARDSTICK, _YARDSTICK_TOKENS = (
    "user: We moved to a flat by the river in March, and I walk to work.",
    19,
)
"""A host's counter may count in any unit. What a line is worth must not depend on that."""
Cost = Callable[[Note], int]
Headings = Callable[[Sequence[Note], bool], int]
"""The tokens of the headings that some notes would add. With True, they have been added."""


class Dropped(NamedTuple):
    note: Note
    reason: Literal["no room", "unlikely to help", "private"]


@dataclass
class Packed:
    kept: list[Note] = field(default_factory=list)
    """Companions are among them."""
    chosen: list[Note] = field(default_factory=list)
    """Those that were taken for their own sake, and their parts, which less room may still hold."""
    dropped: list[Dropped] = field(default_factory=list)
    tokens: int = 0

    @property
    def missing(self) -> int:
        """How many records that are likely to be needed found no room."""
        lacking = (note for note, why in self.dropped if why == "no room" and note.likely)
        return len({note.key for note in lacking} - {note.key for note in self.kept})


def by_worth(notes: Iterable[Note], cost: Cost) -> list[Note]:
    """The likely ones first, and within each part those that give the most for each token."""
    return sorted(notes, key=lambda n: (not n.likely, -_worth(n) / (sum(map(cost, n.group)) + 5)))


def pack(
    notes: Sequence[Note],
    room: float,
    count: Counter,
    cost: Cost,
    headings: Headings = lambda notes, added: 0,
) -> Packed:
    """Take each note in turn, if it gains more than it costs and there is room."""
    packed, shown = Packed(), defaultdict[tuple[int, str], list[Note]](list)
    price = TOKEN * _YARDSTICK_TOKENS / max(count(_YARDSTICK), 1)
    for note in notes:
        new = _uncovered(note.group, shown)
        if any(old.covers(note) for old in shown[note.key]):
            packed.chosen += [] if new else [note]
            continue
        inside = [old for side in new for old in shown[side.key] if side.covers(old)]
        tokens = sum(map(cost, new)) - sum(map(cost, inside)) + headings(new, False)
        gain = _worth(note) - max((_worth(old) for old in inside if note.covers(old)), default=0)
        in_place = max((note.private * note.likely, *(old.private for old in inside)))
        exposed = max(side.private for side in new) - in_place
        if gain < LINE + price * tokens and note.optional and not note.likely:
            packed.dropped += [] if inside else [Dropped(note, "unlikely to help")]
        elif note.score < INDISCRETION * (exposed - HARMLESS):
            packed.dropped.append(Dropped(note, "private"))
        elif packed.tokens + tokens > room:
            packed.dropped.append(Dropped(note, "no room"))
        else:
            headings(new, True)
            for side in new:
                shown[side.key] = [*(old for old in shown[side.key] if not side.covers(old)), side]
            packed.chosen.append(note)
            packed.tokens += tokens
    packed.kept = [note for of_record in shown.values() for note in of_record]
    return packed


def _worth(note: Note) -> float:
    return float(worth(note.score, note.decisive))


def _uncovered(group: Sequence[Note], shown: dict[tuple[int, str], list[Note]]) -> list[Note]:
    new: list[Note] = []
    for side in group:
        if not any(other.covers(side) for other in (*shown[side.key], *new)):
            new = [*(other for other in new if not side.covers(other)), side]
    return new
