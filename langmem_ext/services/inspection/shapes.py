"""The parts that every view is made of: a record's card, a page, and a match of words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from langmem_ext.core import Address
from langmem_ext.errors import NotFoundError
from langmem_ext.records import Entry, Record
from langmem_ext.storage import entries
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import inputs
from langmem_ext.text.terms import fold, terms

T = TypeVar("T")
Matcher = Callable[..., bool]
PAGE = 25
_EXCERPT = 600


@dataclass(frozen=True, kw_only=True)
class Card(Record):
    """A record, with where it is held and how it stands now."""

    tenant: str | None
    shared: bool
    verdict: str
    upcoming: bool
    """Whether it is not true yet."""
    withdrawn: bool
    hidden: bool
    """Whether its user has denied it, or asked for it to be forgotten."""


@dataclass(frozen=True, kw_only=True)
class Paging:
    """Where a page stands among the others."""

    page: int
    pages: int
    size: int
    total: int


def card(space: StoredSpace, entry: Entry, now: datetime, *, whole: bool = False) -> Card:
    """Make a record's card. A long text is cut, unless it is wanted `whole`."""
    text = entry.text if whole or len(entry.text) <= _EXCERPT else f"{entry.text[:_EXCERPT]}…"
    text = "A request to forget a record" if entry.verdict == "forget" else text
    return Card(
        **vars(replace(entry.public(), text=text, status=entry.status_at(now))),
        tenant=space.key.tenant,
        shared=space.shared,
        verdict=entry.verdict,
        upcoming=entry.kind != "episode" and entry.valid_from > now,
        withdrawn=entry.withdrawn,
        hidden=entry.is_hidden,
    )


def paged(found: Sequence[T], number: object, size: int = PAGE) -> tuple[Sequence[T], Paging]:
    """One page, and where it stands. A number past the end gives the last one."""
    pages = max(-(-len(found) // size), 1)
    number = min(inputs.count(number, "page", 1), pages)
    paging = Paging(page=number, pages=pages, size=size, total=len(found))
    return found[(number - 1) * size : number * size], paging


def holding(readable: Sequence[StoredSpace], record_id: str) -> tuple[StoredSpace, Entry]:
    """Find a record, and the one of these spaces that has it."""
    for space in readable:
        if entry := entries.get(space, inputs.name(record_id, "id")):
            return space, entry
    raise NotFoundError(f"There is no record {record_id!r}. It may have been forgotten.")


def matcher(query: object, *, stems: bool = True) -> Matcher:
    """A test of whether some texts have all of the query's words, whatever the case or accents."""
    words = fold(inputs.text(query, "The search", 1_000, blank=True)).split()
    forms = [{word, *_stem(word)} if stems else {word} for word in words]

    def matches(*texts: str | None) -> bool:
        folded = fold("\n".join(filter(None, texts))) if forms else ""
        return all(any(form in folded for form in each) for each in forms)

    return matches


def require(found: Sequence[StoredSpace], address: Address) -> Sequence[StoredSpace]:
    """Return the spaces that were found, or raise if the one that is addressed is missing."""
    if any((each.key, each.shared) == (address.key, address.shared) for each in found):
        return found
    what = "shared space" if address.shared else "user"
    scope = "" if address.scope is None else f" with the scope {address.scope!r}"
    raise NotFoundError(f"There is no {what} {address.name!r}{scope}.")


def _stem(word: str) -> list[str]:
    """A word's stem lets "allergies" find "allergy". A short one would be found in anything."""
    stems = [term.removesuffix("i") for term in terms(word)]
    return stems if len(stems) == 1 and len(stems[0]) > 3 else []
