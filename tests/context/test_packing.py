from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from langmem_ext.context.sections import packing
from langmem_ext.context.sections.rendering import Note
from langmem_ext.writing.writer import draft
from tests.helpers import examples

NOW = datetime(2026, 7, 1, tzinfo=UTC)
RECORDS = [
    draft(kind="episode", text="x" * 90, source="user", valid_from=NOW, recorded_at=NOW)
    for _ in range(5)
]
OPTIONAL = {"optional": True}


def note(record=0, span=(0, 30), **fields):
    return Note(
        space_id=1, shared=False, entry=RECORDS[record], span=span, why="", **fields | OPTIONAL
    )


def cost(line):
    return len(line.text)


def notes(companions):
    return st.builds(
        note,
        st.integers(0, 4),
        st.sampled_from([(0, 30), (30, 60), (0, 60), (0, 90), (60, 90)]),
        score=st.floats(0, 1),
        decisive=st.floats(0, 1),
        private=st.floats(0, 1),
        companions=companions,
    )


@settings(max_examples=examples(100, 300))
@given(st.lists(notes(st.lists(notes(st.just(())), max_size=2)), max_size=10), st.integers(0, 400))
def test_the_room_holds_and_no_line_is_doubled_or_without_its_companions(offered, room):
    packed = packing.pack(packing.by_worth(offered, cost), room, len, cost)

    assert sum(map(cost, packed.kept)) == packed.tokens <= room
    assert all(sum(other.covers(line) for other in packed.kept) == 1 for line in packed.kept)
    for needed in (side for line in packed.chosen for side in line.group):
        assert any(line.covers(needed) for line in packed.kept)


def test_a_line_must_earn_its_tokens_and_a_private_one_must_earn_more():
    offered = [note(0, score=0.1), note(1, score=0.001), note(2, score=0.1, private=1)]

    packed = packing.pack(offered, 1000, len, cost)

    assert packed.kept == offered[:1]
    assert [reason for _, reason in packed.dropped] == ["unlikely to help", "private"]


def test_an_old_line_goes_if_its_successor_is_too_private_to_show():
    old = note(0, score=0.1, companions=[note(1, private=1)])

    assert packing.pack([old], 1000, len, cost).kept == []
