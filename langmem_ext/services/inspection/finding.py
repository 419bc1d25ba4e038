"""Finding a space's records, of any status, by their words, their id or their meaning."""

from collections.abc import Mapping, Sequence

from langmem_ext.context.explaining import trial
from langmem_ext.records import CURRENT, KINDS, MEMORY_KINDS, Kind, Status
from langmem_ext.services.inspection.shapes import View, card, matcher, paged, require
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, surveys
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import inputs

SHOWN: Mapping[str, tuple[Sequence[Kind], Sequence[Status] | None]] = {
    "memories": (MEMORY_KINDS, CURRENT),
    "messages": (("episode",), CURRENT),
    "retired": (KINDS, ("superseded", "expired")),
    "waiting": (KINDS, ("quarantined", "disputed")),
    "everything": (KINDS, None),
}
_ALIKE, _MOST_ALIKE = 0.15, 10
_BUDGET = 4_000


def find(space: Space, query: str, show: str, page: int) -> View:
    """Those with all of the words, newest first, and then those that only mean something like it.

    `elsewhere` is how many more have the words, among the records that `show` leaves out.
    """
    address, matches = address_of(space), matcher(query)
    kinds, statuses = SHOWN[inputs.choice(show, "show", list(SHOWN))]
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
        own = [each for each in require(readable, address) if each.shared == address.shared]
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
        shown, where = paged([*by_words, *by_meaning], page)
        items = [
            card(each, entry, now) | {"alike": (each.id, seq) not in known}
            for each, seq in shown
            for entry in entries.by_seqs(each, [seq])
        ]
        more = len(having(own, KINDS, None)) - len(by_words) if query and not by_id else 0
    return where | {"items": items, "elsewhere": more}


def tried(space: Space, message: str) -> View:
    """The records that a new thread's prompt would hold, and the other hits of a search.

    A shared space has no prompts of its own, so there `sent` is None.
    """
    address, now = address_of(space), address_of(space).core.clock()
    with address.read_all() as readable:
        require(readable, address)
    hits = {hit.record.id: hit for hit in space.recall(message)}
    items = () if address.shared else trial(address, message, None, now, _BUDGET).context.items
    why = {
        i.ref: i.why for i in items if i.section in ("pinned", "recalled") and i.outcome == "kept"
    }
    with address.read_all() as readable:
        found = ((each, entries.by_ids(each, {*hits, *why})) for each in readable)
        cards = {entry.id: card(each, entry, now) for each, held in found for entry in held}
    for record_id in cards.keys() & hits.keys():
        hit = hits[record_id]
        cards[record_id] |= {"text": hit.text, "score": hit.score, "signals": hit.why}
    sent = [cards[i] | {"why": reason} for i, reason in why.items() if i in cards]
    others = [cards[i] for i in hits if i in cards and i not in why]
    return {"sent": None if address.shared else sent, "others": others, "budget": _BUDGET}
