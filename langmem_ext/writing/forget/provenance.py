"""Working out what forgetting a record takes with it. Everything here is pure.

Recorded links decide which records may change. Words only find the place within one of those,
and otherwise put a record on the list of related ones.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langmem_ext.records import Entry
from langmem_ext.text.sentences import Span, replaced, sentences
from langmem_ext.writing.forget.copies import GAP, says_something, without_copies
from langmem_ext.writing.forget.wordings import Wordings

_MESSAGES_IN_VIEW = 10
_TOOL_NAME = re.compile(r"^[\w.-]+\((?=\{)")
"""A call is stored as name({arguments}). The name is the host's, and repeats nothing."""


@dataclass(frozen=True, kw_only=True)
class Forgetting:
    removed: dict[str, Entry] = field(default_factory=dict)
    redacted: dict[str, Entry] = field(default_factory=dict)
    """Each as it will be."""
    related: list[str] = field(default_factory=list)
    wordings: Wordings = field(default_factory=lambda: Wordings([]))

    def cut(self, message: Entry, spans: Collection[Span]) -> None:
        text = replaced(message.text, spans, GAP)
        if says_something(text):
            self.redacted[message.id] = replace(message, text=text)
        else:
            self.redacted.pop(message.id, None)
            self.removed[message.id] = message


def rejection(proposal: Entry, slot: Iterable[Entry]) -> Forgetting:
    """A proposal goes alone, with any wording that it had while it waited."""
    own = [proposal, *(other for other in slot if _is_wording_of(other, proposal))]
    return Forgetting(removed={entry.id: entry for entry in own})


def trace(
    named: Sequence[Entry], everything: Sequence[Entry], trust: int, asked_in: Mapping[str, str]
) -> Forgetting:
    """`asked_in` maps the id of a message that asked for this to the words that did."""
    within_reach = [entry for entry in everything if entry.trust <= trust]
    own = _closure(named, within_reach, _is_wording_of)
    removed = _closure(own.values(), within_reach, _depends_on)
    plan = Forgetting(removed=removed, wordings=wordings_of(removed.values()))

    quotes = _quotes_by_message(own.values(), everything)
    for message_id, words in asked_in.items():
        quotes[message_id].add(words)
    kept = [entry for entry in everything if entry.id not in removed]
    others = _quotes_by_message((e for e in kept if e.derived_from and e.quote), everything)
    for entry in (e for e in kept if e.trust <= trust):
        if entry.kind == "episode":
            quoted = quotes.get(entry.id)
            if quoted and (spans := _places(quoted, others[entry.id], entry.text)):
                plan.cut(entry, spans)
        elif entry.kind != "summary" and (fewer := _without_sources(entry, own)) != entry:
            plan.redacted[entry.id] = fewer

    carriers = {*removed, *(message_id for message_id, words in quotes.items() if words)}
    # An old wording was in prompts under the id of the record that now has a new one.
    until = {e.superseded_by or "": e.seq for e in named if e.verdict == "version"}
    cut_echoes(plan, everything, carriers, trust, until)
    _cut_copies(plan, within_reach)
    untouched = (e for e in everything if e.id not in plan.removed)
    plan.related.extend(
        e.id for e in untouched if plan.wordings.resemble(plan.redacted.get(e.id, e))
    )
    return plan


def trace_thread(named: Sequence[Entry], everything: Sequence[Entry], trust: int) -> Forgetting:
    """As `trace`, of a whole thread. A memory that another thread has confirmed moves there."""
    ids = {entry.id for entry in named}
    elsewhere = {e.id: e for e in everything if e.kind == "episode" and e.id not in ids}
    moved = {}
    for memory in (entry for entry in named if entry.kind != "summary" and entry.searchable):
        sources = [elsewhere[source] for source in memory.derived_from if source in elsewhere]
        quotes = tuple(q for q in memory.quotes if any(q in source.text for source in sources))
        if quotes:
            first = next(source for source in sources if quotes[0] in source.text)
            home: dict[str, Any] = {"thread_id": first.thread_id, "message_id": first.message_id}
            links = tuple(dict.fromkeys(source.id for source in (first, *sources)))
            moved[memory.id] = replace(
                memory, derived_from=links, quote=quotes[0], quotes=quotes, **home
            )
    rest = [entry for entry in named if entry.id not in moved]
    plan = trace(rest, [moved.get(entry.id, entry) for entry in everything], trust, {})
    for memory in (entry for entry in moved.values() if entry.id not in plan.removed):
        plan.redacted.setdefault(memory.id, memory)
    return plan


def wordings_of(forgotten: Iterable[Entry]) -> Wordings:
    said = (e for e in forgotten if e.kind != "summary" and e.verdict not in ("forget", "ends"))
    return Wordings(text for entry in said for text in (entry.text, entry.quote))


def _cut_copies(plan: Forgetting, everything: Sequence[Entry]) -> None:
    messages = {
        e.id: (e, plan.redacted[e.id].text if e.id in plan.redacted else "")
        for e in everything
        if e.kind == "episode" and (e.id in plan.removed or e.id in plan.redacted)
    }
    forgotten = [entry for entry in plan.removed.values() if entry.quote]
    for entry in everything:
        if entry.kind not in ("episode", "summary") and entry.id not in plan.removed:
            left = without_copies(plan.redacted.pop(entry.id, entry), forgotten, messages)
            if left is None:
                plan.removed[entry.id] = entry
            elif left != entry:
                plan.redacted[entry.id] = left


def cut_echoes(
    plan: Forgetting,
    everything: Sequence[Entry],
    sources: Collection[str],
    trust: int,
    until: Mapping[str, int],
) -> None:
    """Cut the words from each reply whose prompt held them, and remove the summaries of those.

    `sources` are the records that held them; `until` has those that did up to a seq.
    """
    by_id = {entry.id: entry for entry in everything}
    carriers = set(sources)
    threads: dict[str | None, _Exposure] = defaultdict(_Exposure)
    for entry in everything:
        if entry.kind == "summary":
            if carriers.intersection(entry.derived_from) and entry.trust <= trust:
                plan.removed[entry.id] = entry
                carriers.add(entry.id)
        elif entry.kind == "episode":
            thread = threads[entry.thread_id]
            if entry.source == "user" and entry.verdict != "version":
                left = plan.redacted.get(entry.id, entry).text
                thread.next_turn("" if entry.id in plan.removed else left)
            if entry.id in sources:
                thread.carries = thread.answers_source = True
            elif entry.source in ("agent", "tool") and entry.trust <= trust:
                held = any(i in carriers or until.get(i, 0) > entry.seq for i in entry.shown)
                # A tool knows only what the agent passed it.
                if (thread.carries or held) if entry.source == "agent" else thread.passed_on:
                    others = (by_id.get(i) for i in entry.shown if i not in carriers)
                    beside = [e.text for e in others if e and until.get(e.id, 0) < entry.seq]
                    if spans := thread.echoes(entry.text, plan.wordings, beside):
                        plan.cut(entry, spans)
                        carriers.add(entry.id)
                        thread.carries = thread.passed_on = True


class _Exposure:
    """What a thread's prompts held, up to the message that is being looked at."""

    def __init__(self) -> None:
        self.carries = self.answers_source = self.passed_on = False
        self._user_said: list[str] = []

    def next_turn(self, text: str) -> None:
        self.answers_source = self.passed_on = False
        self._user_said = [*self._user_said[-_MESSAGES_IN_VIEW:], text]

    def echoes(self, reply: str, wordings: Wordings, beside: Sequence[str]) -> list[Span]:
        if not wordings.may_be_in(reply):
            return []
        question = self._user_said[-1] if self._user_said else ""
        repeats = wordings.echo_test(question, [*beside, *self._user_said], self.answers_source)
        spans = sentences(reply)
        return [span for span in spans if repeats(_TOOL_NAME.sub("", reply[slice(*span)]))]


def _closure(
    start: Iterable[Entry], everything: Sequence[Entry], goes_with: Callable[[Entry, Entry], bool]
) -> dict[str, Entry]:
    linked: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in everything:
        for other in {entry.superseded_by, entry.copy_of, entry.target, *entry.derived_from[:1]}:
            linked[other].append(entry)
    found = {entry.id: entry for entry in start}
    waiting = list(found.values())
    while waiting:
        entry = waiting.pop()
        more = [o for o in linked[entry.id] if o.id not in found and goes_with(o, entry)]
        found |= {other.id: other for other in more}
        waiting += more
    return found


def _is_wording_of(other: Entry, entry: Entry) -> bool:
    """An earlier wording, or the copy that stands for the time before it was restored."""
    if other.superseded_by == entry.id:
        refined = entry.verdict == "refines" and entry.target == other.id
        if refined or other.verdict == "version" or other.kind in ("episode", "summary"):
            return True
    return other.copy_of == entry.id


def _depends_on(other: Entry, entry: Entry) -> bool:
    """It was learned from the entry, or is only a note that the entry ended or should go."""
    if other.target == entry.id and other.verdict in ("forget", "ends"):
        return True
    learned = other.derived_from[:1] == (entry.id,)
    return learned or (entry.kind != "summary" and _is_wording_of(other, entry))


def _without_sources(entry: Entry, gone: Mapping[str, Entry]) -> Entry:
    """A memory that a forgotten message only confirmed loses that message's words, and stays."""
    texts = [gone[source].text for source in entry.derived_from if source in gone]
    quotes = (q for q in entry.quotes if q == entry.quote or not any(q in text for text in texts))
    return replace(entry, quotes=tuple(quotes)) if texts else entry


def _quotes_by_message(
    memories: Iterable[Entry], everything: Sequence[Entry]
) -> dict[str, set[str]]:
    quotes: dict[str, set[str]] = defaultdict(set)
    for memory in memories:
        if memory.quote and memory.kind != "summary":
            for source in memory.derived_from or _quoted_early(memory, everything):
                quotes[source].update([memory.quote, *memory.quotes])
    for entry in reversed(everything):
        if entry.kind == "episode" and entry.superseded_by in quotes:
            quotes[entry.id] |= quotes[entry.superseded_by]
    return quotes


def _quoted_early(memory: Entry, everything: Sequence[Entry]) -> list[str]:
    """An agent's tool may save a quote before its message is stored, or in another space."""
    candidates = [
        entry
        for entry in everything
        if (entry.kind, entry.source, entry.writer) == ("episode", "user", memory.writer)
        and memory.thread_id in (entry.thread_id, None)
        and memory.message_id in (entry.message_id, None)
        and (memory.quote or "") in entry.text
    ]
    return [min(candidates, key=lambda e: abs(e.seq - memory.seq)).id] if candidates else []


def _places(quotes: Iterable[str], others: Iterable[str], text: str) -> list[Span]:
    """Where a message has the quotes: as whole words, and outside other memories' if it can be."""
    found: list[Span] = []
    for quote in quotes:
        every = _occurrences(quote, text)
        whole = [
            (a, b) for a, b in every if not _splits_a_word(text, a) and not _splits_a_word(text, b)
        ]
        taken = bytearray(len(text))
        for other in (other for other in others if quote in other and other != quote):
            for a, b in _occurrences(other, text):
                taken[a:b] = b"\1" * (b - a)
        found += [(a, b) for a, b in whole if not taken[a]] or whole or every[:1]
    return found


def _occurrences(words: str, text: str) -> list[Span]:
    found, start = [], 0
    while (start := text.find(words, start)) >= 0:
        found.append((start, start := start + len(words)))
    return found


def _splits_a_word(text: str, position: int) -> bool:
    pair = text[max(position - 1, 0) : position + 1]
    return len(pair) == 2 and pair.isalnum() and max(pair) < "\u0e00"
