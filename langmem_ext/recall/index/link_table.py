"""The links between a space's sentences, as they are stored and as the index holds them."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from langmem_ext.reader.labels import LINKS
from langmem_ext.recall.index.passage_table import PassageTable

Place = tuple[int, int, int]
"""A sentence's record, by its seq, and its start and stop."""
_STORED = struct.Struct("<qiiBB?")


class StoredLink(NamedTuple):
    """It is kept with whichever of its two sentences was read last, and goes when that does."""

    other: Place
    kind: str
    chance: float
    other_is_later: bool


class Link(NamedTuple):
    row: int
    """That of the later sentence."""
    kind: str
    chance: float


def to_bytes(links: Iterable[StoredLink]) -> bytes | None:
    packed = (
        _STORED.pack(*other, LINKS.index(kind), round(255 * chance), other_is_later)
        for other, kind, chance, other_is_later in links
    )
    return b"".join(packed) or None


def from_bytes(stored: bytes | None) -> Iterator[StoredLink]:
    if len(stored or b"") % _STORED.size:
        raise ValueError("a sentence's links are cut short")
    for seq, start, stop, kind, chance, other_is_later in _STORED.iter_unpack(stored or b""):
        yield StoredLink((seq, start, stop), LINKS[kind], chance / 255, other_is_later)


class LinkTable:
    """A link counts only while both of its sentences are still as they were."""

    def __init__(self, sentences: PassageTable) -> None:
        self._sentences = sentences
        self._later: dict[Place, list[tuple[int, Place, str, float]]] = defaultdict(list)

    @property
    def nbytes(self) -> int:
        return 500 * len(self._later)

    def add(self, row: int, stored: bytes) -> None:
        own = self._place(row)
        for other, kind, chance, other_is_later in from_bytes(stored):
            earlier, later = (own, other) if other_is_later else (other, own)
            self._later[earlier].append((row, later, kind, chance))

    def after(self, row: int) -> list[Link]:
        """The later sentences that are linked to this one, the surest first."""
        table, found = self._sentences, {}
        for holder, place, kind, chance in self._later.get(self._place(row), ()):
            later = table.within(*place)
            if table["live"][holder] and later is not None and self._place(later) == place:
                found[later] = Link(later, kind, chance)
        return sorted(found.values(), key=lambda link: -link.chance)

    def _place(self, row: int) -> Place:
        table = self._sentences
        return table["seq"].item(row), table["start"].item(row), table["stop"].item(row)
