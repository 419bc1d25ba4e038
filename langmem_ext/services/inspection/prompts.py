"""What each prompt held, and the message that it answered.

A trace holds no text. It names each record with a digest of its wording, so what was sent is found
in the record or in its history, or is known to be gone.
"""

from collections.abc import Iterator, Sequence

from langmem_ext.core import Core
from langmem_ext.errors import NotFoundError
from langmem_ext.records import Entry, Item
from langmem_ext.services import operator
from langmem_ext.services.inspection.shapes import Matcher, View, card, matcher, paged, require
from langmem_ext.space import Space, address_of
from langmem_ext.storage import audit, entries, sightings, spaces, traces, withheld
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row
from langmem_ext.storage.turn_state import Shown
from langmem_ext.text.sentences import WITHHELD, replaced

_OF_RECORDS = ("pinned", "recalled", "summary")


def listing(space: Space, query: str, unhelpful: bool, page: int) -> View:
    """Newest first. The query is matched with the id, the thread and the user's message."""
    address, matches = address_of(space), matcher(query)
    with address.read_own() as own:
        rows = [
            (each, row)
            for each in require(own, address)
            for row in traces.recent(each, traces.TRACES_KEPT)
            if not unhelpful or row.helpful is False
        ]
        rows.sort(key=lambda pair: (pair[1].at, pair[1].number), reverse=True)
        if query.strip():
            rows = [pair for pair in rows if _is_found(address.core, *pair, query.strip(), matches)]
        shown, where = paged(rows, page)
        items = [_headline(address.core, *pair) for pair in shown]
    return where | {"items": items, "kept": traces.TRACES_KEPT}


def detail(space: Space, trace_id: str) -> View:
    address = address_of(space)
    core = address.core
    with address.read_own() as own:
        if own and (place := core.locate_trace(own[0].conn, trace_id)):
            holder = place[0]
            if any(each.id == holder.id for each in own) and (row := traces.get(*place)):
                return _headline(core, holder, row) | {"items": list(_lines(core, holder, row))}
    raise NotFoundError(
        f"{space.name!r} has no prompt {trace_id!r}. The last {traces.TRACES_KEPT} are kept."
    )


def asked_seq(own: StoredSpace, trace: Row) -> int | None:
    """Of the user's message. Where the same words were said twice, its id or its time decides."""
    if (state := traces.state(trace)) is None:
        return None
    seen = sightings.with_digest(own, trace.thread_id, state.request)
    named = [each for each in seen if each.message_id == trace.data.get("message_id", 0)]
    nearest = sorted(named or seen, key=lambda each: (abs(each.at - micros(trace.at)), -each.seq))
    return nearest[0].seq if nearest else None


def _asked(own: StoredSpace, trace: Row) -> Entry | None:
    seq = asked_seq(own, trace)
    return next(iter(entries.by_seqs(own, [seq] if seq else [])), None)


def _is_found(core: Core, own: StoredSpace, trace: Row, query: str, matches: Matcher) -> bool:
    if query == core.trace_id(own.id, trace.number) or matches(trace.thread_id):
        return True
    asked = _asked(own, trace)
    return bool(asked and matches(asked.text))


def _headline(core: Core, own: StoredSpace, row: Row) -> View:
    trace, asked = core.to_trace(own, row), _asked(own, row)
    recalled = [item for item in trace.items if item.section == "recalled"]
    return {
        "id": trace.id,
        "scope": own.key.scope,
        "thread_id": trace.thread_id,
        "at": trace.at,
        "budget": trace.budget,
        "tokens": trace.tokens,
        "helpful": trace.helpful,
        "spending": operator.spending(trace.items, trace.tokens),
        "asked": asked and card(own, asked, core.clock()),
        "asked_changed": bool(asked and _rewritten_since(own, asked, row)),
        "recalled": sum(item.outcome != "dropped" for item in recalled),
        "left_out": sum(item.outcome == "dropped" and item.ref != "search" for item in recalled),
        "search_failed": any(item.ref == "search" for item in recalled),
    }


def _lines(core: Core, own: StoredSpace, row: Row) -> Iterator[View]:
    state, readable = traces.state(row), spaces.readable_by(own.conn, own.key)
    waiting: dict[str, list[Shown]] = {
        section: list(getattr(state, section, ())) for section in _OF_RECORDS
    }
    # A space that the user may no longer read is still what the prompt came from.
    gone = {ref.space_id for refs in waiting.values() for ref in refs} - {s.id for s in readable}
    readable += filter(None, (spaces.by_id(own.conn, space_id) for space_id in gone))
    items = core.to_trace(own, row).items
    ids = {item.ref for item in items if item.section in _OF_RECORDS}
    records = {e.id: (each, e) for each in readable for e in entries.by_ids(each, ids)}
    for item in items:
        line = dict(vars(item))
        if item.section in _OF_RECORDS and item.ref != "search":
            ref = _take(waiting[item.section], item)
            line |= (
                _record(core, own, row, ref, *records[item.ref])
                if item.ref in records
                else {"since": "gone"}
            )
        yield line


def _take(refs: list[Shown], item: Item) -> Shown | None:
    """A record's passages are in the same order among the items as in the turn's state."""
    ref = next((r for r in refs if r.record_id == item.ref and item.outcome != "dropped"), None)
    if ref:
        refs.remove(ref)
    return ref


def _record(
    core: Core, own: StoredSpace, trace: Row, ref: Shown | None, holder: StoredSpace, entry: Entry
) -> View:
    """With the passage as it was sent, if that is still known, and what has happened `since`."""
    line: View = {"record": card(holder, entry, core.clock())}
    if ref is None:
        return line
    if sent := _as_sent(own, trace, holder, entry):
        span = (ref.start, ref.stop)
        text = replaced(sent.text[slice(*span)], withheld.in_passage(holder, sent, span), WITHHELD)
        line["sent"] = f"{'…' * (ref.start > 0)}{text}{'…' * (ref.stop < len(sent.text))}"
    if sent is not entry:
        return line | {"since": "edited" if sent else "changed"}
    return line | ({} if entry.is_current(core.clock()) else {"since": "retired"})


def _as_sent(own: StoredSpace, trace: Row, holder: StoredSpace, entry: Entry) -> Entry | None:
    if (digest := trace.data.get("wordings", {}).get(entry.id)) is None:
        return None if _rewritten_since(holder, entry, trace) else entry
    earlier: Sequence[Entry] = entries.in_slot(holder, entry.slot)
    wordings = (entry, *(e for e in earlier if e.verdict == "version"))
    return next((e for e in wordings if traces.wording(own, e.text) == digest), None)


def _rewritten_since(holder: StoredSpace, entry: Entry, trace: Row) -> bool:
    events = audit.recent(holder, entry.id, None)
    return any(event.action in ("edit", "redact") and event.at >= trace.at for event in events)
