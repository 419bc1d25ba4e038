"""What every format is read into, before anything is stored."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langmem_ext.records import Entry
from langmem_ext.text.messages import Said
from langmem_ext.writing.writer import Writer

logger = logging.getLogger("langmem_ext")


@dataclass(frozen=True, kw_only=True)
class Chat:
    id: str
    said: Sequence[Said]
    metadata: dict[str, Any] = field(default_factory=dict)
    named: bool = True
    """If not, its id is only its file's name, which another file may have too."""


@dataclass(frozen=True, kw_only=True)
class Memo:
    """A memory from elsewhere. The same `origin` is never imported twice."""

    origin: str
    entry: Entry
    scope: str | None = None


@dataclass(kw_only=True)
class Dump:
    """A space in our own format."""

    entries: list[Entry] = field(default_factory=list)
    sightings: list[dict[str, Any]] = field(default_factory=list)
    withheld: list[tuple[int, str]] = field(default_factory=list)
    forgotten: list[int] = field(default_factory=list)
    secret: bytes | None = None
    tenant: str | None = None
    names_tenant: bool = False
    grants: dict[str | None, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Owner:
    name: str
    shared: bool = False
    path: tuple[str, ...] = ()
    """A store's namespace, one label of which may be the user."""
    scope: str | None = None


class SkippedError(Exception):
    """An item is left out on purpose. The message is the receipt's name for its kind."""


@dataclass
class Reading:
    """One import's account of what it leaves out."""

    writer: Writer
    skipped: Counter[str] = field(default_factory=Counter)
    _seen: set[object] = field(default_factory=set)

    def is_new(self, item_id: object) -> bool:
        """Whether this import has not met an item before, in any of its files."""
        known = item_id in self._seen
        self._seen.add(item_id)
        return not known

    def skip(self, what: str, count: int = 1) -> None:
        if count:
            self.skipped[what] += count

    def warn(self, text: str) -> None:
        logger.warning("%s", self.writer.masker.text(text))


Parcel = Chat | Memo | Dump
Parcels = list[tuple[Owner | None, Parcel]]
"""Each with its owner, where the file names one."""
