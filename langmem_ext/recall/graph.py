"""The knowledge graph: records joined by the entities in their triples."""

import re
from collections import defaultdict
from collections.abc import Iterator

import regex

from langmem_ext.records import Triple
from langmem_ext.text.english.words import ARTICLES, SELF, TITLES, TO_A_THING
from langmem_ext.text.terms import fold

USER = "user"
# Besides stops, a writer may leave out ®, joiners, and the vowel points of Hebrew and Arabic.
_OPTIONAL = regex.compile(
    r"['\u2019©®\u200c\u200d\ufe0e\ufe0f\u064b-\u0652[\p{Hebrew}&&\p{Mn}]]|(?<!\d)\.|\.(?!\d)",
    regex.V1,
)
# Unlike that of `re`, this \w takes in the marks with which Indic scripts write their vowels.
_WORD = regex.compile(r"[\w+#.]+(?:-$)?|[\p{So}\p{Sc}\p{Emoji_Modifier}\U000e0020-\U000e007f]")


def entity(name: str) -> str:
    """One spelling for "K.T.V." and "ktv". "3.1" is not "31", nor "C++" "C"."""
    words = " ".join(_WORD.findall(_OPTIONAL.sub("", fold(name)))) or name.strip()
    words = ARTICLES.sub("", words) or words
    return USER if words in SELF else words


class Graph:
    """Which records mention which entity."""

    def __init__(self) -> None:
        self._ends: dict[int, tuple[str, str]] = {}
        self._mentions: dict[str, set[int]] = defaultdict(set)
        self._spellings: dict[str, set[str]] = defaultdict(set)
        self._longer: dict[str, set[str]] = defaultdict(set)
        self._things: set[str] = set()

    def __len__(self) -> int:
        return len(self._ends)

    def add(self, seq: int, triple: Triple) -> None:
        self._ends[seq] = (entity(triple[0]), entity(triple[2]))
        if TO_A_THING.search(triple[1].replace("_", " ")):
            self._things.add(self._ends[seq][1])
        for name, written in zip(self._ends[seq], triple[::2], strict=True):
            self._mentions[name].add(seq)
            self._spellings[_squeezed(name)].add(name)
            if (bare := TITLES.sub("", name)) != name:
                self._longer[bare].add(name)
            elif name.count(" ") == 1 and written.istitle() and name.replace(" ", "").isalpha():
                self._longer[name.split()[0]].add(name)

    def remove(self, seq: int) -> None:
        for name in set(self._ends.pop(seq, ())):
            self._mentions[name].discard(seq)
            if not self._mentions[name]:
                del self._mentions[name]
                self._things.discard(name)
                self._spellings[_squeezed(name)].discard(name)
                for short in (TITLES.sub("", name), name.partition(" ")[0]):
                    self._longer.get(short, set()).discard(name)

    def records(self, name: str) -> set[int]:
        """The records that mention an entity."""
        return {seq for known in self._names(name) for seq in self._mentions.get(known, ())}

    def fullest(self, name: str) -> str:
        """The one of an entity's names that stands for all of them."""
        known = (each for each in self._names(name) if each in self._mentions)
        return max(known, key=lambda each: (len(each), each), default=name)

    def beside(self, seq: int) -> set[int]:
        """Records one hop away. Nearly everything touches the user, so that is no hop."""
        ends = (name for name in self._ends.get(seq, ()) if name != USER)
        return {other for name in ends for other in self.records(name)} - {seq}

    def named_in(self, text: str) -> Iterator[int]:
        """Records about the entities that a text names."""
        words = entity(re.sub(r"['\u2019]s\b", "", text)).split()[:100]
        for size in (1, 2, 3):
            for start in range(len(words) - size + 1):
                if (name := " ".join(words[start : start + size])) != USER:
                    yield from self.records(name)

    def _names(self, name: str) -> set[str]:
        """All that are the same entity.

        "Priya" is "Priya Shah", and "Acme" is "Acme Ltd", while there is only one of them. But
        "Leeds", where someone lives, is not "Leeds United".
        """
        names = {name, *self._spellings.get(_squeezed(name), ())}
        for short in {TITLES.sub("", name), name.partition(" ")[0]}:
            longer = self._longer.get(short, set())
            if len(longer) == 1 and name in (short, *longer):
                (full,) = longer
                if TITLES.search(full) or not {short, full} & self._things:
                    names |= {short, full}
        return names


def _squeezed(name: str) -> str:
    return re.sub(r"(?<!\d) | (?!\d)", "", name)
