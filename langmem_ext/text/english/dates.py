"""Dates and ranges in English text, relative to the time it was written."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from langmem_ext.support.inputs import MONTHS
from langmem_ext.support.memo import by_hash

_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_COUNTS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"]
_VAGUE_COUNTS = {"a": 1, "an": 1, "twelve": 12, "couple": 2, "few": 3, "several": 4}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_COUNT = rf"(?:a )?(?P<count>\d{{1,3}}|{'|'.join([*_COUNTS, *_VAGUE_COUNTS])})(?: of)?"
_UNIT = r"(?P<unit>day|week|month|year)s?"
_WHICH = r"(?P<which>last|this|next)"

_NAMES_A_DAY = re.compile(r"yesterday|tomorrow|last night|days? ago|(?:last|past) \w+day")
_UNTIL = re.compile(
    rf"\b(?:until|till|til) (?:(?:this |next )?(?P<weekday>{'|'.join(_WEEKDAYS)})\b"
    rf"|(?:the end of )?)|\bfor (?:the next|another)(?: {_COUNT})? {_UNIT}\b",
    re.IGNORECASE,
)
_RECURS = re.compile(r"\b(?:every|each|always|usually|never)\b|\wday (?:un)?til", re.IGNORECASE)

Days = tuple[date, date]
Parts = dict[str, str | None]


@dataclass(frozen=True)
class Period:
    """Whole days, both included, and where in the text they are named."""

    first: date
    last: date
    start: int
    stop: int
    relative: bool


def month_of(year: int, month: int, months: int = 1) -> Days:
    start, stop = (year * 12 + month - 1 + offset for offset in (0, months))
    return date(start // 12, start % 12 + 1, 1), date(stop // 12, stop % 12 + 1, 1) - timedelta(1)


def _calendar(parts: Parts, today: date) -> Days:
    """A day or month. With no year it is the latest one that has begun."""
    name = parts["month"] or ""
    month = int(name) if name.isdigit() else MONTHS.index(name[:3]) + 1
    day, which = int(parts.get("day") or 0), parts.get("which")
    if year := parts.get("year"):
        number = int(year)
    elif which == "last":
        number = today.year - (month >= today.month)
    elif which:
        number = today.year + (which == "next" and month <= today.month)
    else:
        number = today.year - ((month, day) > (today.month, today.day))
    return (date(number, month, day),) * 2 if day else month_of(number, month)


def _season(parts: Parts, today: date) -> Days:
    month = _SEASONS[parts["season"] or ""]
    if year := parts["year"]:
        return month_of(int(year), month, 3)
    seasons = [month_of(today.year + offset, month, 3) for offset in (1, 0, -1, -2)]
    edge = 1 if parts["which"] == "last" else 0
    return next(days for days in seasons if days[edge] <= today)


def _span(parts: Parts) -> tuple[timedelta, int]:
    word = parts["count"] or "one"
    count = int(word) if word.isdigit() else _VAGUE_COUNTS.get(word) or _COUNTS.index(word) + 1
    unit = _UNIT_DAYS[parts["unit"] or ""]
    return timedelta(count * unit), unit if word in ("couple", "few", "several") else unit // 2


def _ago(parts: Parts, today: date) -> Days:
    span, slack = _span(parts)
    return today - span - timedelta(slack), today - span + timedelta(slack)


def _named_unit(parts: Parts, today: date) -> Days:
    step = {"last": -1, "this": 0, "next": 1}[parts["which"] or ""]
    if parts["unit"] == "year":
        return month_of(today.year + step, 1, 12)
    if parts["unit"] == "month":
        return month_of(today.year, today.month + step)
    monday = today + timedelta(7 * step - today.weekday())
    return monday + timedelta(5 if parts["unit"] == "weekend" else 0), monday + timedelta(6)


def _weekday(parts: Parts, today: date) -> Days:
    back = (today.weekday() - _WEEKDAYS.index(parts["weekday"] or "") - 1) % 7 + 1
    return (today - timedelta(back),) * 2


def _shifted(days: int) -> Callable[[Parts, date], Days]:
    return lambda _, today: (today + timedelta(days),) * 2


# The first pattern to claim a stretch of text has it.
_RULES: list[tuple[re.Pattern[str], Callable[[Parts, date], Days]]] = [
    (re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE | re.ASCII), resolve)
    for pattern, resolve in (
        (rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)", _calendar),
        (rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _calendar),
        (rf"{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?", _calendar),
        (rf"{_MONTH},? (?:of )?{_YEAR}", _calendar),
        (
            rf"(?:{_WHICH}|in|of|during|since|from|to|and|between|early|late|mid)[ -]{_MONTH}",
            _calendar,
        ),
        (
            rf"(?:{_WHICH}|in|the|during) (?P<season>{'|'.join(_SEASONS)})(?: (?:of )?{_YEAR})?",
            _season,
        ),
        (rf"{_COUNT} {_UNIT} ago", _ago),
        (
            rf"(?:past|(?<=the )last|last(?= \w+ (?:day|week|month|year)s))(?: {_COUNT})? {_UNIT}",
            lambda parts, today: (today - _span(parts)[0], today),
        ),
        (rf"{_WHICH} (?P<unit>weekend|week|month|year)", _named_unit),
        (rf"(?:last|past) (?P<weekday>{'|'.join(_WEEKDAYS)})", _weekday),
        (r"day before yesterday", _shifted(-2)),
        (r"day after tomorrow", _shifted(2)),
        (r"yesterday|last night", _shifted(-1)),
        (r"tomorrow", _shifted(1)),
        (r"earlier today|this morning", _shifted(0)),
        (
            rf"(?:in|of|during|since) {_YEAR}",
            lambda parts, _: month_of(int(parts["year"] or 0), 1, 12),
        ),
    )
]


def periods(text: str, today: date) -> list[Period]:
    """Every period the text names, in the order it names them."""
    found: list[Period] = []
    claimed = bytearray(len(text))
    for pattern, resolve in _RULES:
        for match in pattern.finditer(text):
            if any(claimed[match.start() : match.end()]):
                continue
            parts = {name: part and part.lower() for name, part in match.groupdict().items()}
            try:
                first, last = resolve(parts, today)
            except (ValueError, OverflowError):  # The 31st of February is no date.
                continue
            relative = not (parts.get("month") or parts.get("year"))
            found.append(Period(first, last, match.start(), match.end(), relative))
            claimed[match.start() : match.end()] = b"\1" * len(match[0])
    return sorted(found, key=lambda period: period.start)


def ranges(query: str, today: date) -> list[Days]:
    """The periods a query asks about, with "since" and "between" stretching them."""
    found = periods(query, today)
    if len(found) == 2 and re.search(r"\bbetween\b|\bfrom\b.*\bto\b", query[:2000], re.IGNORECASE):
        return [(min(p.first for p in found), max(p.last for p in found))]
    return [
        (p.first, today if "since" in query[max(p.start - 6, 0) : p.stop].lower() else p.last)
        for p in found
    ]


@by_hash
def _names_a_day(text: str) -> bool:
    return bool(_NAMES_A_DAY.search(text.lower()))


def annotate(text: str, today: date) -> str:
    """Follow "yesterday" and its like with the day it meant."""
    if not _names_a_day(text):
        return text
    pieces, done = [], 0
    for period in periods(text, today):
        if period.relative and period.first == period.last != today:
            pieces += [text[done : period.stop], f" ({period.first})"]
            done = period.stop
    return "".join([*pieces, text[done:]])


def ending(text: str, today: date) -> date | None:
    """The last day of something that holds "until Sunday" or "for the next two weeks"."""
    if _RECURS.search(text) or not (said := _UNTIL.search(text)):
        return None
    parts = {name: part and part.lower() for name, part in said.groupdict().items()}
    if parts["weekday"]:
        return today + timedelta((_WEEKDAYS.index(parts["weekday"]) - today.weekday() - 1) % 7 + 1)
    if parts["unit"]:
        return today + _span(parts)[0]
    # A date with no year is read as the latest one, so look back from a year ahead.
    rest = f"in {text[said.end() :]}"
    for start in (today, today + timedelta(364)):
        found = next(iter(periods(rest, start)), None)
        if found and found.start <= len("in the ") and found.last >= today:
            return found.last if start == today or not found.relative else None
    return None
