"""An index that follows changes, or holds only signs, must answer as a fresh, whole one does."""

import gc
import random
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from langmem_ext import ContextNode, MemoryStore
from langmem_ext.recall import search
from langmem_ext.recall.index import vectors
from langmem_ext.recall.index.columns import highest
from langmem_ext.recall.index.postings import Postings
from langmem_ext.storage import passages
from tests.helpers import assistant, flat, texts, user

PEOPLE = ["My sister", "My neighbour", "Our dentist", "My manager", "The landlord", "My uncle"]
DOINGS = [
    "plays the clarinet",
    "keeps bees",
    "moved to Oslo",
    "runs marathons",
    "bakes sourdough",
    "repairs old clocks",
    "is learning Korean",
    "adopted a beagle",
]
SAID = [f"{who} {does}." for who in PEOPLE for does in DOINGS]
ASKED = ["Who plays a woodwind?", "Who has a dog?", "Tell me about my uncle", "Where is Priya?"]


def index_of(space):
    with space._address.read() as stored, space._core.searcher.indexes.use(stored) as index:
        return index


def answers(space):
    found = [hit for query in ASKED for hit in space.recall(query, k=8)]
    return [hit.record.id for hit in found], [hit.score for hit in found]


def assert_same(one, other):
    (ids, scores), (expected_ids, expected_scores) = answers(one), answers(other)
    assert ids == expected_ids
    assert scores == pytest.approx(expected_scores, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_another_process_follows_edits_and_forgets_without_reloading(open_memory, seed):
    rng, writer, reader = random.Random(seed), open_memory().user("ana"), open_memory().user("ana")
    unsaid = rng.sample(SAID, len(SAID))
    writer.remember("Priya lives in Hull", triple=("Priya", "lives in", "Hull"))
    index = index_of(reader)

    for step in range(24):
        chosen = rng.choice(writer.records(kinds=["episode", "fact"]))
        if step < 8 or step % 4 == 0:
            said = [user(unsaid.pop()), assistant(f"Noted, number {step}.")]
            writer.observe(said, thread_id=f"T{step % 2}")
        elif step % 4 == 1:
            writer.forget(chosen.id)
        elif step % 4 == 2:
            writer.edit(chosen.id, "\n\n".join([unsaid.pop() * 12, unsaid.pop()][step % 8 // 4 :]))
        else:
            writer.remember(unsaid.pop(), triple=("Priya Shah", "knows", f"person {step}"))
        if step % 3 == 2:
            assert_same(reader, open_memory().user("ana"))

    assert index_of(reader) is index


def test_an_index_that_is_dropped_is_freed_without_waiting_for_the_collector(local):
    local.user("ana").remember(SAID[0])
    held = weakref.ref(index_of(local.user("ana")).vectors)

    gc.disable()
    try:
        local._core.searcher.indexes.clear()
        assert held() is None
    finally:
        gc.enable()


def test_an_index_that_has_missed_too_much_is_loaded_afresh(open_memory, monkeypatch):
    monkeypatch.setattr(passages, "_FOLLOWED_EPOCHS", 1)
    writer, reader = open_memory().user("ana"), open_memory().user("ana")
    records = [writer.remember(text) for text in SAID[:3]]
    reader.recall("sister")

    for record in records[:2]:
        writer.edit(record.id, f"The beagle is number {record.id}")

    assert_same(reader, open_memory().user("ana"))


def test_a_space_held_as_signs_gives_the_same_hits_and_prompts(open_memory, monkeypatch):
    def prompt(memory):
        node = ContextNode(memory, budget=400)
        return flat(node.assemble("What gift would my uncle like?", user_id="ana").messages)

    whole, signs = open_memory(), open_memory()
    whole.user("ana").observe(map(user, SAID[:30]), thread_id="T")
    index_of(signs.user("ana"))
    whole.user("ana").observe(map(user, SAID[30:]), thread_id="U")
    whole.user("ana").forget(whole.user("ana").recall("beagle")[0].record.id)
    expected = prompt(whole)

    monkeypatch.setattr(vectors, "WHOLE_BYTES", 0)

    assert prompt(signs) == expected
    assert_same(signs.user("ana"), whole.user("ana"))
    assert [index_of(m.user("ana")).vectors.whole for m in (whole, signs)] == [True, False]


@pytest.mark.parametrize("width", [100, 384])
@pytest.mark.parametrize("shared_part", [0, 2])
def test_signs_estimate_cosines_even_if_all_vectors_lean_one_way(monkeypatch, width, shared_part):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(500, width)) + shared_part * rng.normal(size=width)
    stored = [np.round(row * 127 / np.abs(row).max()).astype("i1").tobytes() for row in matrix]
    monkeypatch.setattr(vectors, "WHOLE_BYTES", 0)
    held = vectors.Vectors(lambda rows: [stored[row] for row in rows])

    exact = held.put(np.arange(500), stored)

    assert np.abs(held.cosines(exact[7]) - exact @ exact[7]).mean() < 1.2 / np.sqrt(width)
    assert held.cosines(exact[7]).argmax() == 7
    assert np.array_equal(held[[[3, 9]]], exact[[[3, 9]]])


@given(st.integers(0, 5_000), st.integers(1, 60), st.integers(1, 1_000))
def test_the_highest_scores_are_found_among_any_ties(size, most, values):
    scores = np.random.default_rng(size).integers(values, size=size).astype(float)

    found = highest(scores, most)

    assert len(set(found)) == min(size, most)
    assert sorted(scores[found]) == sorted(scores)[-most:]


@given(st.lists(st.lists(st.lists(st.integers(0, 5), max_size=4), max_size=150), max_size=8))
def test_postings_give_each_terms_rows_however_they_were_added(batches):
    held, rows = Postings(), [row for batch in batches for row in batch]
    for batch in batches:
        held.extend([np.array(row, "<u4").tobytes() for row in batch])
    held.remove(np.arange(len(rows))[::3], np.array([len(row) for row in rows[::3]]))

    found = held.lookup(np.arange(7, dtype="<u4"))

    assert [dict(zip(*pair, strict=True)) for pair in found] == [
        {n: row.count(term) for n, row in enumerate(rows) if term in row and n % 3}
        for term in range(7)
    ]


@pytest.fixture
def teams(memory):
    for number, text in enumerate(SAID[:24]):
        memory.shared(f"team {number}").grant("ana", "read")
        memory.shared(f"team {number}").remember(text, metadata={"number": number})
    return memory


def test_a_turn_searches_only_the_most_promising_of_many_shared_spaces(teams, monkeypatch):
    searched, real = [], search.candidates
    monkeypatch.setattr(search, "candidates", lambda s, *a: searched.append(s.name) or real(s, *a))
    teams.shared("team 3").remember("Always sign off as the team", pinned=True)

    prompt = ContextNode(teams, budget=500).assemble("Has our dentist got a dog?", user_id="ana")

    assert "Our dentist adopted a beagle." in flat(prompt.messages)
    assert "Always sign off" in flat(prompt.messages)
    assert len(set(searched) - {"ana"}) <= search.FEW_SHARED


def test_recall_goes_through_as_many_shared_spaces_as_its_hits_need(teams):
    ana = teams.user("ana")

    assert len(ana.recall("Who does what?", k=20)) == 20
    assert texts(ana.recall("Who has a dog?", where={"number": 1})) == ["My sister keeps bees."]


@pytest.mark.parametrize("whole_bytes", [vectors.WHOLE_BYTES, 0])
def test_store_search_follows_another_process(open_memory, clock, monkeypatch, whole_bytes):
    monkeypatch.setattr(vectors, "WHOLE_BYTES", whole_bytes)
    rng, writer, reader = random.Random(0), *(MemoryStore(open_memory()) for _ in range(2))
    for step in range(60):
        place = ("notes", rng.choice("abc")), str(rng.randrange(8))
        value = {"text": rng.choice(SAID), "odd": step % 2}
        writer.put(*place, None if step % 5 == 4 else value, ttl=rng.choice([None, 20]))
        clock.advance(minutes=1)
        if step % 6 == 0:
            asked = {"query": rng.choice(ASKED), "filter": rng.choice([None, {"odd": 1}])}
            prefix, page = place[0][: rng.randrange(3)], {"offset": step % 4, "limit": 3}
            everything = MemoryStore(open_memory()).search(prefix, limit=99, **asked)
            found = reader.search(prefix, **page, **asked)

            assert len(everything) == len(reader.search(prefix, filter=asked["filter"], limit=99))
            assert [(i.namespace, i.key, i.value) for i in found] == [
                (i.namespace, i.key, i.value) for i in everything[step % 4 :][:3]
            ]


def test_a_shared_pin_that_there_is_no_room_for_can_still_be_recalled(memory):
    memory.shared("team").grant("ana", "read")
    for text in SAID:
        memory.shared("team").remember(text, pinned=True)

    prompt = ContextNode(memory, budget=400).assemble("What does my sister play?", user_id="ana")

    assert "My sister plays the clarinet." in flat(prompt.messages)
