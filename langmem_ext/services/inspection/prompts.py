"""What each prompt held, and the message that it answered.

A trace holds no text. It names each record with a digest of its wording, so what was sent is found
in the record or in its history, or is known to be gone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from langmem_ext.context.sections import as_sent
from langmem_ext.context.sections.memories import CARRIED_OVER
from langmem_ext.core import Core
from langmem_ext.errors import NotFoundError
from langmem_ext.records import Entry, Item
from langmem_ext.services import operator
from langmem_ext.services.inspection.shapes import (
    Card,
    Matcher,
    Paging,
    card,
    matcher,
    paged,
    require,
)
from langmem_ext.services.inspection.wording import plain
from langmem_ext.space import Space, address_of
from langmem_ext.storage import audit, entries, sightings, spaces, traces
from langmem_ext.storage.columns import micros
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import Row
from langmem_ext.storage.turn_state import Shown

Only = Literal["unhelpful", "held"]
_OF_RECORDS = ("pinned", "recalled", "summary")
_STEP = re.compile(r"message (\d+) \((.*)\)")


@dataclass(frozen=True, kw_only=True)
class Headline:
    """A prompt in brief. `held` says whether a tool call of its turn had been held by then."""

    id: str
    scope: str | None
    thread_id: str | None
    at: datetime
    budget: int
    tokens: int
    helpful: bool | None
    spending: dict[str, int]
    asked: Card | None
    asked_changed: bool
    recalled: int
    left_out: int
    search_failed: bool
    held: bool


@dataclass(frozen=True, kw_only=True)
class Headlines:
    """A page of prompts. Each scope of a user has its last `kept`."""

    paging: Paging
    items: list[Headline]
    kept: int


@dataclass(frozen=True, kw_only=True)
class Line(Item):
    """A part of a prompt. A record's has the words as they were `sent`, while those are known."""

    record: Card | None = None
    heading: str | None = None
    sent: str | None = None
    since: Literal["edited", "changed", "retired", "gone"] | None = None
    held: str | None = None
    """The call that was held on account of it."""


@dataclass(frozen=True, kw_only=True)
class Detail(Headline):
    """A prompt in full. It has `marks_known` unless its trace is from an earlier release."""

    items: list[Line]
    marks_known: bool
    first_of_turn: str | None
    """The id of the earlier prompt whose choice of lines this one kept, if it did."""


def listing(
    space: Space, query: str, thread_id: str | None, only: Only | None, page: int
) -> Headlines:
    """List prompts, newest first. The query is matched with the id, the thread and the message."""
    address, matches = address_of(space), matcher(query)
    with address.read_own() as own:
        kept = {each.id: traces.recent(each, traces.TRACES_KEPT) for each in require(own, address)}
        rows = [
            (each, row)
            for each in own
            for row in kept[each.id]
            if thread_id in (None, row.thread_id)
            and (only != "unhelpful" or row.helpful is False)
            and (only != "held" or follows_a_hold(row))
        ]
        rows.sort(key=lambda pair: (pair[1].at, pair[1].number), reverse=True)
        if query.strip():
            rows = [pair for pair in rows if _is_found(address.core, *pair, query.strip(), matches)]
        shown, paging = paged(rows, page)
        items = [
            _headline(address.core, each, row, _earlier_in_turn(row, kept[each.id]))
            for each, row in shown
        ]
    return Headlines(paging=paging, items=items, kept=traces.TRACES_KEPT)


def detail(space: Space, trace_id: str) -> Detail:
    """Rebuild one prompt from its trace."""
    address = address_of(space)
    core = address.core
    with address.read_own() as own:
        place = core.locate_trace(own[0].conn, trace_id) if own else None
        holder = next((each for each in own if place and each.id == place[0].id), None)
        if not (place and holder and (row := traces.get(*place))):
            raise NotFoundError(
                f"{space.name!r} has no prompt {trace_id!r}. "
                f"The last {traces.TRACES_KEPT} are kept."
            )
        earlier = _earlier_in_turn(row, traces.recent(holder, traces.TRACES_KEPT))
        headline = _headline(core, holder, row, earlier)
        lines = list(_lines(core, holder, row, earlier))
    return Detail(
        **vars(headline),
        items=[replace(line, why=plain(space, line.why)) for line in lines],
        marks_known="marks" in row.data,
        first_of_turn=core.trace_id(holder.id, earlier[-1].number) if earlier else None,
    )


def follows_a_hold(trace: Row) -> bool:
    """Whether a tool call had been held in the turn, before this prompt."""
    state = traces.state(trace)
    return bool(state and any(ref.held for ref in state.recalled))


def asked_seq(own: StoredSpace, trace: Row) -> int | None:
    """Find the user's message. Where the same words were said twice, its id or its time decides."""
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


def _earlier_in_turn(trace: Row, recent: Sequence[Row]) -> list[Row]:
    """The prompts that led up to this one in its turn, the latest first."""
    found, later = [], traces.state(trace)
    for row in (r for r in recent if r.number < trace.number and r.thread_id == trace.thread_id):
        state = traces.state(row)
        if not (state and later) or (state.request, state.position) != (
            later.request,
            later.position,
        ):
            break
        if state.messages > later.messages:  # It is from an earlier try at the same turn.
            break
        if state.messages < later.messages or not state.messages:
            found.append(row)
        later = state
    return found


def _items(core: Core, own: StoredSpace, trace: Row, earlier: Sequence[Row]) -> list[Item]:
    """Only a turn's first prompt searches, so its trace has the reasons and what was dropped."""
    items = list(core.to_trace(own, trace).items)
    before = [
        i for row in earlier for i in core.to_trace(own, row).items if i.section in _OF_RECORDS
    ]
    reasons: dict[tuple[str, str], list[str]] = {}
    for item in (item for item in before if item.outcome != "dropped" and item.why != CARRIED_OVER):
        reasons.setdefault((item.section, item.ref), []).append(item.why)

    def explained(item: Item) -> Item:
        left = reasons.get((item.section, item.ref)) if CARRIED_OVER in item.why else None
        return replace(item, why=item.why.replace(CARRIED_OVER, left.pop(0))) if left else item

    items = list(map(explained, items))
    named = {item.ref for item in items}
    dropped = [item for item in before if item.outcome == "dropped" and item.ref not in named]
    return [*items, *dict.fromkeys(map(explained, dropped))]


def _headline(core: Core, own: StoredSpace, row: Row, earlier: Sequence[Row]) -> Headline:
    trace, asked = core.to_trace(own, row), _asked(own, row)
    recalled = [item for item in _items(core, own, row, earlier) if item.section == "recalled"]
    return Headline(
        id=trace.id,
        scope=own.key.scope,
        thread_id=trace.thread_id,
        at=trace.at,
        budget=trace.budget,
        tokens=trace.tokens,
        helpful=trace.helpful,
        spending=operator.spending(trace.items, trace.tokens),
        asked=card(own, asked, core.clock()) if asked else None,
        asked_changed=bool(asked and _rewritten_since(own, asked, row)),
        recalled=sum(item.outcome != "dropped" for item in recalled),
        left_out=sum(item.why.startswith("no room") for item in recalled),
        search_failed=any(item.ref == "search" for item in recalled),
        held=follows_a_hold(row),
    )


def _lines(core: Core, own: StoredSpace, row: Row, earlier: Sequence[Row]) -> Iterator[Line]:
    state, readable = traces.state(row), spaces.readable_by(own.conn, own.key)
    waiting: dict[str, list[Shown]] = {
        section: list(getattr(state, section, ())) for section in _OF_RECORDS
    }
    # A space that the user may no longer read is still what the prompt came from.
    gone = {ref.space_id for refs in waiting.values() for ref in refs} - {s.id for s in readable}
    readable += filter(None, (spaces.by_id(own.conn, space_id) for space_id in gone))
    items = _items(core, own, row, earlier)
    ids = {item.ref for item in items if item.section in _OF_RECORDS}
    records = {e.id: (each, e) for each in readable for e in entries.by_ids(each, ids)}
    steps = (_STEP.fullmatch(item.ref) for item in items if item.section == "tool_results")
    tools = {int(step[1]) - 1: f"{step[2]}, in message {step[1]}" for step in steps if step}
    for item in items:
        line = Line(**vars(item))
        if item.section in _OF_RECORDS and item.ref != "search":
            if (ref := _take(waiting[item.section], item)) and ref.held and ref.step is not None:
                line = replace(line, held=tools.get(ref.step, f"message {ref.step + 1}"))
            if item.ref in records:
                line = _with_record(line, core.clock(), own, row, ref, *records[item.ref])
            else:
                line = replace(line, since="gone")
        yield line


def _take(refs: list[Shown], item: Item) -> Shown | None:
    """A record's passages are in the same order among the items as in the turn's state."""
    ref = next((r for r in refs if r.record_id == item.ref and item.outcome != "dropped"), None)
    if ref:
        refs.remove(ref)
    return ref


def _with_record(
    line: Line,
    now: datetime,
    own: StoredSpace,
    trace: Row,
    ref: Shown | None,
    holder: StoredSpace,
    entry: Entry,
) -> Line:
    """Add the line as it was sent, if that is still known, and what has happened since."""
    line = replace(line, record=card(holder, entry, now))
    if ref is None:
        return line
    if (sent := _wording_sent(own, trace, holder, entry)) is None:
        return replace(line, since="changed")
    if sent is not entry:  # An earlier wording is not indexed, and is marked as being history.
        line = replace(line, since="edited")
        sent = replace(sent, verdict=entry.verdict, traits=entry.traits)
    elif not entry.is_current(now):
        line = replace(line, since="retired")
    if line.section == "summary":
        return replace(line, sent=sent.text)
    heading, text = as_sent.rendered(trace.data, trace.at, ref, sent, shared=holder.shared)
    return replace(line, heading=heading, sent=text)


def _wording_sent(own: StoredSpace, trace: Row, holder: StoredSpace, entry: Entry) -> Entry | None:
    if (digest := trace.data.get("wordings", {}).get(entry.id)) is None:
        return None if _rewritten_since(holder, entry, trace) else entry
    earlier: Sequence[Entry] = entries.in_slot(holder, entry.slot)
    wordings = (entry, *(e for e in earlier if e.verdict == "version"))
    return next((e for e in wordings if traces.wording(own, e.text) == digest), None)


def _rewritten_since(holder: StoredSpace, entry: Entry, trace: Row) -> bool:
    events = audit.recent(holder, entry.id, None)
    return any(event.action in ("edit", "redact") and event.at >= trace.at for event in events)
