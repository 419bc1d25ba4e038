"""The parts that every view is made of: a place, a record's card, a page, and a match of words."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from langmem_ext.core import Address
from langmem_ext.errors import NotFoundError
from langmem_ext.records import Entry, to_json
from langmem_ext.storage.keys import Key
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import inputs
from langmem_ext.text.terms import fold, terms

T = TypeVar("T")
View = dict[str, Any]
Matcher = Callable[..., bool]
PAGE = 25
_EXCERPT = 600


def place(key: Key, shared: bool) -> View:
    return {"space": key.name, "shared": shared, "scope": key.scope}


def card(space: StoredSpace, entry: Entry, now: datetime, *, whole: bool = False) -> View:
    """A record, with the space that holds it."""
    text = entry.text if whole or len(entry.text) <= _EXCERPT else f"{entry.text[:_EXCERPT]}…"
    return dict(to_json(entry.public())) | {
        **place(space.key, space.shared),
        "text": "A request to forget a record" if entry.verdict == "forget" else text,
        "upcoming": entry.kind != "episode" and entry.valid_from > now,
        "status": entry.status_at(now),
        "verdict": entry.verdict,
        "withdrawn": entry.withdrawn,
    }


def paged(found: Sequence[T], number: object, size: int = PAGE) -> tuple[Sequence[T], View]:
    """One page, and where it stands. A number past the end gives the last one."""
    pages = max(-(-len(found) // size), 1)
    number = min(inputs.count(number, "page", 1), pages)
    where = {"page": number, "pages": pages, "size": size, "total": len(found)}
    return found[(number - 1) * size : number * size], where


def matcher(query: object, *, stems: bool = True) -> Matcher:
    """A test of whether some texts have all of the query's words, whatever the case or accents."""
    words = fold(inputs.text(query, "The search", 1_000, blank=True)).split()
    forms = [{word, *_stem(word)} if stems else {word} for word in words]

    def matches(*texts: str | None) -> bool:
        folded = fold("\n".join(filter(None, texts))) if forms else ""
        return all(any(form in folded for form in each) for each in forms)

    return matches


def require(found: Sequence[StoredSpace], address: Address) -> Sequence[StoredSpace]:
    """Those that were found, if the space that the address names is among them."""
    if any((each.key, each.shared) == (address.key, address.shared) for each in found):
        return found
    what = "shared space" if address.shared else "user"
    scope = "" if address.scope is None else f" with the scope {address.scope!r}"
    raise NotFoundError(f"There is no {what} {address.name!r}{scope}.")


def _stem(word: str) -> list[str]:
    """So that "allergies" finds "allergy". A short stem would be found inside anything."""
    stems = [term.removesuffix("i") for term in terms(word)]
    return stems if len(stems) == 1 and len(stems[0]) > 3 else []
