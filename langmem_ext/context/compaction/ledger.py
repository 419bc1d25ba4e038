"""What stands in for dropped tool calls: the actions that were taken, and the values they gave."""

import json
import re
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import is_, itemgetter
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langmem_ext.context.conversation import Step
from langmem_ext.context.counting import Meter
from langmem_ext.support.memo import by_hash
from langmem_ext.text.english.failures import failure
from langmem_ext.text.english.words import ACTIONS, NOT_LABELS
from langmem_ext.text.messages import shorten, text_of
from langmem_ext.text.own_tools import is_own

_PHONE = (
    r"(?<![\w:.-])(?:\+\d{1,3}[ .-]?(?:\(\d{1,4}\) ?)?|\(\d{2,5}\) ?"
    r"|(?=0\d{1,4} |\d{3}[ .]\d{3}[ .]))\d{1,10}(?:[ .-]\d{2,8}){0,4}(?<=[\d .)-]{8})(?![\w:-])"
)
_IDENTIFIER = re.compile(
    rf"[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+|{_PHONE}"
    r"|(?<![\w-])(?:(?=[\w-]{0,60}\d)\w[\w-]{3,60}|[A-Z]{6,8})(?![\w-])"
)
_TIME = re.compile(r"\d\d:\d\d|\d{4}-\d\d-\d\dT")
_VALUE_CHARS = 60
_VALUES_PER_TEXT = 400
_RECENT_CALLS = 6


@dataclass(frozen=True)
class Value:
    field: str
    text: str
    rank: float
    """The lowest are kept."""


def values(text: str) -> list[Value]:
    """The values in a tool's result or a message, each with its field or the words before it."""
    try:
        data = json.loads(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        data = None
    leaves = _leaves(data, "") if isinstance(data, dict | list) else _in_prose(text)
    found: dict[str, Value] = {}
    seen_in_field: Counter[str] = Counter()
    for field, value in leaves:
        if value not in found:
            # The twentieth row of a table is less likely to be needed than the first.
            found[value] = Value(field, value, _tier(value) + 0.06 * seen_in_field[field])
            seen_in_field[field] += 1
        if len(found) == _VALUES_PER_TEXT:
            break
    return list(found.values())


def listing(found: Iterable[Value]) -> str:
    by_field = defaultdict(list)
    for value in found:
        by_field[value.field].append(value.text)
    return "; ".join(f"{f}={', '.join(v)}" if f else ", ".join(v) for f, v in by_field.items())


def best(found: Sequence[Value], room: int, meter: Meter) -> str:
    """As many of the best values as fit."""
    wanted = [(0, value) for value in sorted(found, key=lambda v: v.rank)]
    return listing(_fitted(wanted, [""], room + 2, meter).get(0, ()))


def _fitted(
    wanted: Iterable[tuple[int, Value | None]], heads: Sequence[str], room: int, meter: Meter
) -> dict[int, list[Value]]:
    """Take each (entry, value) that still fits. An entry's head and a field are paid for once."""
    kept: dict[int, list[Value]] = {}
    listed: set[str] = set()
    for entry, value in wanted:
        if room < 3 or (value and value.text in listed):
            continue
        cost = 0 if entry in kept else meter.text(heads[entry]) + 2
        if value:
            labelled = any(other.field == value.field for other in kept.get(entry, ()))
            cost += meter.text(f", {value.text}") + (0 if labelled else meter.text(value.field))
        if cost <= room:
            room -= cost
            kept.setdefault(entry, []).extend([value] if value else [])
            listed.update([value.text] if value else [])
    return kept


class Ledger:
    """The actions and values of tool calls that no longer fit in the prompt.

    It depends on the dropped steps alone, so it changes only when more are dropped.
    """

    @classmethod
    def of(cls, dropped: Sequence[Step]) -> "Ledger":
        """Takes the steps newest first. A tool loop brings the same ones to many calls in a row."""
        parsed = list(map(_parsed, dropped))
        if not parsed:
            return cls([])
        newest, *older = parsed
        if (
            newest.ledger is None
            or len(newest.older) != len(older)
            or not all(map(is_, newest.older, older))
        ):
            for step in older:  # Only the latest is of use, and the others would add up.
                step.ledger, step.older = None, []
            newest.ledger, newest.older = cls(parsed), older
        return newest.ledger

    def __init__(self, dropped: Sequence["_Parsed"]) -> None:
        self._heads: list[str] = []
        self._wanted: list[tuple[float, int, Value | None]] = []
        self._counted: tuple[object, dict[int, list[str]]] = (None, {})
        """The counter that was last used, and what it fitted in each room."""
        calls = 0
        for parsed in dropped:
            for head, found in parsed.calls:
                # Finished actions come before all else, or the agent would take them again.
                self._add(head, found, rank=-1 if calls < _RECENT_CALLS else 1.0)
                calls += 1
            self._add(parsed.speaker, parsed.said, rank=None)
        self._wanted.sort(key=itemgetter(0, 1))

    def lines(self, room: int, meter: Meter) -> list[str]:
        """The entries that fit in `room`, oldest first."""
        counter, by_room = self._counted
        if counter is not meter.counter:
            self._counted = (meter.counter, by_room := {})
        if room not in by_room:
            # Their parts, counted one by one, add up to more than the whole does.
            roomy = self._lines(2 * room, meter)
            fits = meter.text("\n".join(roomy)) <= room
            by_room[room] = roomy if fits else self._lines(room, meter)
        return by_room[room]

    def _lines(self, room: int, meter: Meter) -> list[str]:
        kept = _fitted((wanted[1:] for wanted in self._wanted), self._heads, room, meter)
        return [
            f"{self._heads[entry]}: {listing(kept[entry])}" if kept[entry] else self._heads[entry]
            for entry in sorted(kept, reverse=True)
        ]

    def _add(self, head: str, found: Sequence[Value], rank: float | None) -> None:
        entry = len(self._heads)
        self._heads.append(head)
        age = 0.015 * entry
        if rank is not None:
            self._wanted.append((rank + age, entry, None))
        spoken = 0.3 if rank is None else 0  # What was talked about is what will be acted on.
        self._wanted += [(value.rank + age - spoken, entry, value) for value in found]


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
        if gist := error or (text.strip() if len(text.strip()) <= _VALUE_CHARS else ""):
            found = [Value("", " ".join(gist[: 2 * _VALUE_CHARS].split()), 0.5), *found]
        head, given = call["name"], dict(call["args"])
        # A command or a query is the action itself, where the tool's name says little.
        if name := next(
            (n for n in given if n.lower() in ACTIONS and isinstance(given[n], str)), None
        ):
            head += f" `{' '.join(shorten(given.pop(name), 2 * _VALUE_CHARS).split())}`"
        arguments = [
            Value(v.field, v.text, v.rank - 0.5) for v in values(json.dumps(given, default=str))
        ]
        yield f"{head} {'failed' if error else 'done'}", arguments + found


def _tier(value: str) -> float:
    if _TIME.match(value):
        return 4
    if re.fullmatch(r"-?[\d.]{1,4}|True|False", value):
        return 3 if len(value) < 4 else 1.5
    if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        return 0.6
    if _IDENTIFIER.fullmatch(value):
        return 1.5 if value.isdigit() or "@" in value else 0
    return 2 if " " in value else 1


def _leaves(data: Any, field: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict) and depth < 20:
        for key, item in data.items():
            yield from _leaves(item, str(key)[:_VALUE_CHARS], depth + 1)
            if _IDENTIFIER.fullmatch(key) and isinstance(item, dict | list):
                yield field, key
    elif isinstance(data, list) and depth < 20:
        for item in data:
            yield from _leaves(item, field, depth + 1)
    elif isinstance(data, str) and len(data) > _VALUE_CHARS:
        yield from ((field, value) for _, value in _in_prose(data))
    elif isinstance(data, str | int | float) and str(data).strip():
        yield field, " ".join(str(data).split())


def _in_prose(text: str) -> Iterator[tuple[str, str]]:
    for start, stop in _identifiers(text):
        before = re.findall(r"[^\W\d_]{2,}", text[max(start - 30, 0) : start].split("\n")[-1])
        label = [word for word in before if word.lower() not in NOT_LABELS]
        yield " ".join(label[-2:]).lower(), text[start:stop]


@partial(by_hash, size=2_000)
def _identifiers(text: str) -> tuple[tuple[int, int], ...]:
    found = _IDENTIFIER.finditer(text[:50_000])
    return tuple(
        m.span() for m in found if not re.fullmatch(r"\d+(?:st|nd|rd|th|am|pm|-\D+)", m[0])
    )
