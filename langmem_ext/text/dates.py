"""The days that a text names, in any of the reader's languages.

English has rules of its own, which know seasons and ranges. `dateparser` knows the rest.
"""

import re
from collections import Counter
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any

from langmem_ext.text.english import dates as english
from langmem_ext.text.english.dates import Days

_DAYS_BACK = {"1 day ago": 1, "2 day ago": 2}
_PERIOD = re.compile("[01] (?:week|month|year) ago")
_UNSPACED = ("zh", "ja", "ko")
_QUERY_CHARS = 300


def ranges(query: str, today: date, language: str) -> list[Days]:
    """The periods that a query asks about."""
    if (found := english.ranges(query, today)) or language == "en":
        return found
    from dateparser.date import DateDataParser
    from dateparser.search import search_dates

    if named := [today - timedelta(back) for _, back in _days_back(query, language)]:
        return [(day, day) for day in named]
    settings: Any = {"RELATIVE_BASE": datetime.combine(today, time()), "PREFER_DATES_FROM": "past"}
    parser = DateDataParser([language], settings=settings)
    words = query[:_QUERY_CHARS].lower()
    # Its search stumbles over the words around a phrase that its parser knows.
    phrases = [(known, None) for known in _relative_phrases(language) if known in words][:1]
    phrases = phrases or search_dates(words, [language], settings) or []
    # Alone, a number or a short word is seldom a date, whatever it could stand for.
    parsed = (
        parser.get_date_data(phrase)
        for phrase, _ in phrases
        if len(phrase.encode()) > 3 and any(map(str.isalpha, phrase))
    )
    return [_whole(each.date_obj.date(), each.period) for each in parsed if each.date_obj]


def annotate(text: str, today: date, language: str) -> str:
    """Follow "yesterday" and its like with the day it meant."""
    if language == "en":
        return english.annotate(text, today)
    for stop, back in reversed(_days_back(text, language)):
        text = f"{text[:stop]} ({today - timedelta(back)}){text[stop:]}"
    return text


def _days_back(text: str, language: str) -> list[tuple[int, int]]:
    """Where each word for an earlier day ends, and how many days back that is."""
    pattern, meanings = _words_for_days(language)
    found = ((match.end(), meanings.get(match[0].lower())) for match in pattern.finditer(text))
    return [(stop, back) for stop, back in found if back]


@cache
def _relative_phrases(language: str) -> list[str]:
    """Those for the last or the present week, month or year, the longest first."""
    found = (
        w for key, words in _relative(language).items() if _PERIOD.fullmatch(key) for w in words
    )
    return sorted(found, key=len, reverse=True)


def _relative(language: str) -> dict[str, list[str]]:
    from dateparser.languages.loader import default_loader

    return dict(default_loader.get_locale(language).info["relative-type"])


@cache
def _words_for_days(language: str) -> tuple[re.Pattern[str], dict[str, int]]:
    """A word with two meanings, such as Hindi's for both yesterday and tomorrow, is left out."""
    relative = _relative(language)
    uses = Counter(word for words in relative.values() for word in set(words))
    meanings = {
        word: back
        for phrase, back in _DAYS_BACK.items()
        for word in relative.get(phrase, ())
        if uses[word] == 1
    }
    words = "|".join(map(re.escape, sorted(meanings, key=len, reverse=True))) or "(?!)"
    whole = words if language in _UNSPACED else rf"(?<![\w-])(?:{words})(?!\w)"
    return re.compile(whole, re.IGNORECASE), meanings


def _whole(day: date, period: str) -> Days:
    if period == "week":
        monday = day - timedelta(day.weekday())
        return monday, monday + timedelta(6)
    if period == "month":
        return english.month_of(day.year, day.month)
    return english.month_of(day.year, 1, 12) if period == "year" else (day, day)
