"""What now stands in place of a sentence, or of what a message said."""

from collections.abc import Collection

from langmem_ext.recall.index.link_table import Link
from langmem_ext.recall.index.space_index import NEVER, SpaceIndex
from langmem_ext.recall.visibility import EPISODE, USER, Mask

SURE, POSSIBLE = 0.7, 0.15
"""From the first chance on, a sentence is marked. From the second, it is never shown alone."""
_MOST, _LIKELY = 2, 0.35


class Successors:
    """The links that count in one search. `allowed` says by seq which records exist for it."""

    def __init__(self, index: SpaceIndex, allowed: Mask, pins: Collection[int] = ()) -> None:
        self._index, self._allowed = index, allowed
        self._known: dict[int, list[Link]] = {}
        self.pinned = index.statements.of(list(pins))
        found = (link for row in self.pinned.tolist() for link in self.of(row))
        self.of_pins = [
            link
            for link in found
            if link.kind == "replaces"
            and link.chance * (1 - index.labels([link.row]).private[0]) >= _LIKELY
        ]
        """A pin is lifted only when that is sure. Until then, the model must see both."""

    def of(self, row: int) -> list[Link]:
        """The surest later sentences. One that was surely replaced gives way to its own."""
        if row not in self._known:
            found: dict[int, Link] = {}
            for link in self._direct(row):
                latest = self._latest(link)
                found.setdefault(latest.row, latest)
            self._known[row] = list(found.values())[:_MOST]
        return self._known[row]

    def of_message(self, seq: int) -> set[int]:
        """The memories that have replaced those which were extracted from a message."""
        index, found = self._index, set()
        for memory in index.derived.get(seq, ()) if index.records["valid_to"][seq] != NEVER else ():
            passed = set()
            while memory in index.successor and memory not in passed:
                passed.add(memory)
                memory = index.successor[memory]
            if passed and self._allowed[memory]:
                found.add(memory)
        return found

    def _latest(self, link: Link) -> Link:
        passed = set()
        while link.row not in passed:
            passed.add(link.row)
            onward = next(iter(self._direct(link.row)), None)
            if not onward or onward.chance < SURE or self._retracts(onward.row):
                break
            kind = onward.kind if link.kind == "repeats" else link.kind
            link = Link(onward.row, kind, link.chance)
        return link

    def _direct(self, row: int) -> list[Link]:
        weighed = (
            link._replace(chance=min(link.chance, self._authority(link.row, row)))
            for link in self._index.links.after(row)
        )
        possible = (link for link in weighed if link.chance >= POSSIBLE)
        return [link for link in possible if not is_entry(self._index, row, link.row)]

    def _authority(self, later: int, earlier: int) -> float:
        """The highest chance that a link may have. The less trusted never outdate the more."""
        seqs = self._index.statements["seq"][[later, earlier]]
        owners = self._index.records.at(seqs)
        (new, old), authors = owners["source"].tolist(), owners["author"].tolist()
        in_chat = all(authors) and (owners["kind"] == EPISODE).any()
        if not self._allowed[seqs[0]] or new > max(old, USER) or (in_chat and len({*authors}) > 1):
            return 0
        return 1 if new <= old else POSSIBLE

    def _retracts(self, row: int) -> bool:
        return bool(self._index.labels([row]).retracting[0] > 0.5)


def is_entry(index: SpaceIndex, *rows: int) -> bool:
    """Whether these sentences are all entries of a series, of which each counts by itself."""
    return min(rows) >= 0 and bool((index.labels(list(rows)).of("log") > 0.3).all())
