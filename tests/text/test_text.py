from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langmem_ext.text.english.dates import annotate, ranges
from langmem_ext.text.splitting import split

WEDNESDAY = date(2026, 3, 18)


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        ("last March", "2025-03-01", "2025-03-31"),
        ("in March", "2026-03-01", "2026-03-31"),
        ("in November", "2025-11-01", "2025-11-30"),
        ("on 3rd May, 2023", "2023-05-03", "2023-05-03"),
        ("on May 3", "2025-05-03", "2025-05-03"),
        ("2024-02-29", "2024-02-29", "2024-02-29"),
        ("in February 2024", "2024-02-01", "2024-02-29"),
        ("in 2022", "2022-01-01", "2022-12-31"),
        ("yesterday", "2026-03-17", "2026-03-17"),
        ("last Wednesday", "2026-03-11", "2026-03-11"),
        ("last week", "2026-03-09", "2026-03-15"),
        ("last weekend", "2026-03-14", "2026-03-15"),
        ("last month", "2026-02-01", "2026-02-28"),
        ("two weeks ago", "2026-03-01", "2026-03-07"),
        ("in the past 10 days", "2026-03-08", "2026-03-18"),
        ("last summer", "2025-06-01", "2025-08-31"),
        ("since January", "2026-01-01", "2026-03-18"),
        ("between June 2024 and August 2024", "2024-06-01", "2024-08-31"),
    ],
)
def test_periods_are_relative_to_today(query, first, last):
    assert ranges(f"What happened {query}?", WEDNESDAY) == [
        (date.fromisoformat(first), date.fromisoformat(last))
    ]


@pytest.mark.parametrize(
    "query", ["May I march on?", "on 31 February", "order 2024", "the last one", "0 mayors"]
)
def test_words_that_only_look_like_dates_are_none(query):
    assert ranges(query, WEDNESDAY) == []


def test_a_relative_day_is_worked_out_from_when_it_was_said():
    assert (
        annotate("The engineer came yesterday.", date(2024, 11, 14))
        == "The engineer came yesterday (2024-11-13)."
    )


@given(st.text(alphabet="ab .\n。", max_size=400), st.integers(10, 80))
def test_passages_are_short_and_lose_nothing(text, size):
    pieces = [text[start:stop] for start, stop in split(text, size)]

    assert all(0 < len(piece) <= size for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())
