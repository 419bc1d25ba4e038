"""Finding a space's records, of any status, by their words, their id or their meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from langmem_ext.records import CURRENT, KINDS, MEMORY_KINDS, Kind, Status
from langmem_ext.services.inspection.shapes import Card, Paging, card, matcher, paged, require
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, surveys
from langmem_ext.storage.spaces import StoredSpace

Show = Literal["memories", "messages", "retired", "waiting", "everything"]
_SHOWN: Mapping[Show, tuple[Sequence[Kind], Sequence[Status] | None]] = {
    "memories": (MEMORY_KINDS, CURRENT),
    "messages": (("episode",), CURRENT),
    "retired": (KINDS, ("superseded", "expired")),
    "waiting": (KINDS, ("quarantined", "disputed")),
    "everything": (KINDS, None),
}
_ALIKE, _MOST_ALIKE = 0.15, 10


@dataclass(frozen=True, kw_only=True)
class Match(Card):
    """A record that was found. It is `alike` if that was only by its meaning."""

    alike: bool


@dataclass(frozen=True, kw_only=True)
class Matches:
    """`elsewhere` is how many more have the words, among the records that were not to be shown."""

    paging: Paging
    items: list[Match]
    elsewhere: int


def find(space: Space, query: str, show: Show, page: int) -> Matches:
    """List the records with all of the words, newest first, and then those that mean the like.

    A search covers the shared spaces that a user reads. With no query, only their own are listed.
    """
    address, matches = address_of(space), matcher(query)
    kinds, statuses = _SHOWN[show]
    query, now = query.strip(), address.core.clock()
    recalled = query and (statuses is None or "active" in statuses)
    alike = space.recall(query, k=_MOST_ALIKE, kinds=kinds, min_score=_ALIKE) if recalled else []

    def having(
        own: Sequence[StoredSpace], kinds: Sequence[Kind], statuses: Sequence[Status] | None
    ) -> list[tuple[StoredSpace, int]]:
        rows = [
            (each, row)
            for each in own
            for row in surveys.wordings(each, now, kinds, statuses, with_text=bool(query))
            if not query or matches(row.text, row.quote, row.key)
        ]
        rows.sort(key=lambda pair: (pair[1].valid_from, pair[1].seq), reverse=True)
        return [(each, row.seq) for each, row in rows]

    with address.read_reachable() as readable:
        own = [
            each for each in require(readable, address) if query or each.shared == address.shared
        ]
        by_id = [(each, e.seq) for each in readable if query and (e := entries.get(each, query))]
        by_words = by_id or having(own, kinds, statuses)
        known = {(each.id, seq) for each, seq in by_words}
        by_meaning = [
            (each, seq)
            for hit in ([] if by_id else alike)
            for each in readable
            if (each.name, each.key.scope) == (hit.record.space, hit.record.scope)
            for seq in entries.seqs_by_id(each, [hit.record.id]).values()
            if (each.id, seq) not in known
        ]
        shown, paging = paged([*by_words, *by_meaning], page)
        items = [
            Match(**vars(card(each, entry, now)), alike=(each.id, seq) not in known)
            for each, seq in shown
            for entry in entries.by_seqs(each, [seq])
        ]
        more = len(having(own, KINDS, None)) - len(by_words) if query and not by_id else 0
    return Matches(paging=paging, items=items, elsewhere=more)
