"""What stands in for dropped tool calls: the actions that were taken, and the values they gave."""

import json
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import is_, itemgetter
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langmem_ext.context.compaction.values import VALUE_CHARS, Value, listing, values
from langmem_ext.context.conversation import Step
from langmem_ext.context.counting import Meter
from langmem_ext.text.english.failures import failure
from langmem_ext.text.english.words import ACTIONS
from langmem_ext.text.messages import shorten, text_of
from langmem_ext.text.own_tools import is_own

_RECENT_CALLS = 6
_OVERFILLED = (2, 1.2, 1.1)
_IF_AN_ARGUMENT, _IF_NO_ARGUMENT = 0.5, 0.6
"""A value's rank is multiplied by the first if a tool takes its field, or raised by the second."""


class Ledger:
    """The actions and values of tool calls that no longer fit in the prompt.

    It depends on the dropped steps and the tools alone, so it changes only when more are dropped.
    """

    @classmethod
    def of(cls, dropped: Sequence[Step], arguments: frozenset[str]) -> "Ledger":
        """Takes the steps newest first, and the names of the arguments that the tools take.

        A tool loop brings the same steps to many calls in a row.
        """
        parsed = list(map(_parsed, dropped))
        if not parsed:
            return cls([], arguments)
        newest, *older = parsed
        if (
            newest.ledger is None
            or newest.ledger._arguments != arguments
            or len(newest.older) != len(older)
            or not all(map(is_, newest.older, older))
        ):
            for step in older:  # Only the latest is of use, and the others would add up.
                step.ledger, step.older = None, []
            newest.ledger, newest.older = cls(parsed, arguments), older
        return newest.ledger

    def __init__(self, dropped: Sequence["_Parsed"], arguments: frozenset[str]) -> None:
        self._arguments = arguments
        self._heads: list[str] = []
        self._runs: list[int] = []
        """For each entry, the first of the neighbours with the same head. They share a table."""
        self._wanted: list[tuple[float, int, Value | None]] = []
        self._counted: tuple[object, dict[int, list[str]]] = (None, {})
        """The counter that was last used, and what it fitted in each room."""
        calls = 0
        for parsed in dropped:
            for head, found in parsed.calls:
                # Finished actions come before all else, or the agent would take them again.
                self._add(head, found, rank=-1 if calls < _RECENT_CALLS else 1.0)
                calls += 1
            if parsed.said:
                self._add(parsed.speaker, parsed.said, rank=None)
        self._wanted.sort(key=itemgetter(0, 1))

    def lines(self, room: int, meter: Meter) -> list[str]:
        """The entries that fit in `room`, oldest first."""
        counter, by_room = self._counted
        if counter is not meter.counter:
            self._counted = (meter.counter, by_room := {})
        if room not in by_room:
            # Their parts, counted one by one, add up to more than the whole does.
            tried = (self._lines(int(more * room), meter) for more in _OVERFILLED)
            fitting = (lines for lines in tried if meter.text("\n".join(lines)) <= room)
            by_room[room] = next(fitting, []) or self._lines(room, meter)
        return by_room[room]

    def _lines(self, room: int, meter: Meter) -> list[str]:
        kept = self._fitted(room, meter)
        runs = groupby(sorted(kept, reverse=True), self._runs.__getitem__)
        return [_table(self._heads[run], [kept[entry] for entry in rows]) for run, rows in runs]

    def _fitted(self, room: int, meter: Meter) -> dict[int, list[Value]]:
        """Take each value that still fits. A table's head and its fields are paid for once."""
        kept: dict[int, list[Value]] = {}
        listed, fields = set[str](), dict[int, set[str]]()
        for _, entry, value in self._wanted:
            if room < 3 or (value and value.text in listed):
                continue
            run = self._runs[entry]
            cost = 2 * (entry not in kept) + meter.text(self._heads[entry]) * (run not in fields)
            if value:
                cost += meter.text(f", {value.text}")
                cost += 0 if value.field in fields.get(run, ()) else meter.text(value.field) + 1
            if cost <= room:
                room -= cost
                kept.setdefault(entry, []).extend([value] if value else [])
                fields.setdefault(run, set()).update([value.field] if value else [])
                listed.update([value.text] if value else [])
        return kept

    def _add(self, head: str, found: Sequence[Value], rank: float | None) -> None:
        entry = len(self._heads)
        repeats = rank is not None and self._heads[-1:] == [head]
        self._runs.append(self._runs[-1] if repeats else entry)
        self._heads.append(head)
        age = 0.015 * entry
        if rank is None:  # What was talked about is what will be acted on.
            self._wanted += [(value.rank + age - 0.3, entry, value) for value in found]
        else:
            self._wanted.append((rank + age, entry, None))
            self._wanted += [(self._rank(value) + age, entry, value) for value in found]

    def _rank(self, value: Value) -> float:
        if not (self._arguments and value.field):
            return value.rank
        usable = value.field in self._arguments or value.rank < 0.5
        return (
            min(value.rank, value.rank * _IF_AN_ARGUMENT)
            if usable
            else value.rank + _IF_NO_ARGUMENT
        )


def _table(head: str, rows: Sequence[Sequence[Value]]) -> str:
    """Calls of one tool, with a row for each. A single one names its fields beside its values."""
    head = head if len(rows) == 1 else f"{head} {len(rows)} times"
    if len(rows := [row for row in rows if row]) < 2:
        return f"{head}: {listing(rows[0])}" if rows else head
    cells: list[Mapping[str, list[str]]] = [defaultdict(list) for _ in rows]
    for row, own in zip(rows, cells, strict=True):
        for value in row:
            own[value.field].append(value.text)
    fields = list(dict.fromkeys(field for own in cells for field in own))
    fields.sort(key=lambda field: -sum(field in own for own in cells))
    lines = ("|".join(", ".join(own[field]) for field in fields).rstrip("|") for own in cells)
    return "\n".join([f"{head}: {'|'.join(field or 'result' for field in fields)}", *lines])


@dataclass
class _Parsed:
    source: list[object]
    calls: list[tuple[str, list[Value]]]
    speaker: str
    said: list[Value]
    ledger: Ledger | None = None
    """The one that was last made of this step and the `older` ones."""
    older: Sequence["_Parsed"] = ()


_known: dict[int, _Parsed] = {}
"""By the identity of a step's first message, for as long as the host holds that message."""


def _parsed(step: Step) -> _Parsed:
    message, *results = step.messages
    source: list[object] = [vars(message).get("tool_calls")]
    source += [(each.content, vars(each).get("status")) for each in step.messages]
    if (found := _known.get(id(message))) is None:
        weakref.finalize(message, _known.pop, id(message), None)
    if found is None or found.source != source:
        said = [value for value in values(text_of(message)) if value.rank < 2]
        speaker = "the user said" if message.type == "human" else "you said"
        found = _Parsed(_copied(source), [*_calls(message, results)], speaker, said)
        _known[id(message)] = found
    return found


def _copied(value: Any, depth: int = 8) -> Any:
    """Deep enough to notice that the host has changed a message in place."""
    if depth and type(value) is dict:
        return {key: _copied(item, depth - 1) for key, item in value.items()}
    if depth and type(value) in (list, tuple):
        return type(value)(_copied(item, depth - 1) for item in value)
    return value


def _calls(
    message: BaseMessage, results: Sequence[BaseMessage]
) -> Iterator[tuple[str, list[Value]]]:
    if not isinstance(message, AIMessage):
        return
    answers = {getattr(result, "tool_call_id", ""): result for result in results}
    for call in reversed(message.tool_calls):
        if (result := answers.get(call["id"] or "")) is None or is_own(call, result):
            continue
        text = text_of(result)
        error, found = failure(text, flagged=getattr(result, "status", "") == "error"), values(text)
        if gist := error or (text.strip() if len(text.strip()) <= VALUE_CHARS else ""):
            found = [Value("", " ".join(gist[: 2 * VALUE_CHARS].split()), 0.5), *found]
        head, given = call["name"], dict(call["args"])
        # A command or a query is the action itself, where the tool's name says little.
        if name := next(
            (n for n in given if n.lower() in ACTIONS and isinstance(given[n], str)), None
        ):
            head += f" `{' '.join(shorten(given.pop(name), 2 * VALUE_CHARS).split())}`"
        arguments = [
            Value(v.field, v.text, v.rank - 0.5) for v in values(json.dumps(given, default=str))
        ]
        yield f"{head} {'failed' if error else 'done'}", arguments + found
