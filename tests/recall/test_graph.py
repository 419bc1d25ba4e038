import pytest

from langmem_ext.recall.graph import entity
from tests.helpers import texts


@pytest.fixture
def ana(local):
    ana = local.user("ana")
    for name, city in {
        "Tom": "York",
        "Li": "Bath",
        "Sam": "Hove",
        "Eve": "Ely",
        "Max": "Rye",
    }.items():
        ana.remember(f"{name} lives in {city}", triple=(name, "lives in", city))
    ana.remember("The user's manager is Priya Shah", triple=("user", "has manager", "Priya Shah"))
    ana.remember("Priya is based in Otley", triple=("priya", "based in", "Otley"))
    ana.remember("Otley floods most winters", triple=("Otley", "has", "floods"))
    return ana


def test_recall_follows_two_hops(ana):
    found = {hit.text: hit for hit in ana.recall("Where does my manager live?")}

    assert list(found)[:2] == ["The user's manager is Priya Shah", "Priya is based in Otley"]
    assert "graph" in found["Priya is based in Otley"].why
    assert "graph" in found["Otley floods most winters"].why


def test_spellings_of_one_name_are_one_entity(ana):
    said = {"KTV": "employs the user", "K.T.V.": "pays this bill", "ktv Ltd": "gets the invoice"}
    for name, rest in said.items():
        ana.remember(f"{name} {rest}", triple=(name, rest, "user"))

    wanted = {f"{name} {rest}" for name, rest in said.items()}
    assert (
        set(texts(ana.neighbours("Ktv")))
        == set(texts(ana.recall("Tell me about KTV", k=3)))
        == wanted
    )


def test_a_first_name_stops_standing_for_a_full_name_once_there_are_two(ana):
    assert len(ana.neighbours("Priya Shah")) == 2

    ana.remember("Priya Rao sells insurance", triple=("Priya Rao", "sells", "insurance"))

    assert texts(ana.neighbours("Priya Shah")) == ["The user's manager is Priya Shah"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Mr Patel", "Mrs Patel"),
        ("Acme Inc", "Acme Ltd"),
        ("Python 3.1", "Python 31"),
        ("C", "C++"),
        ("blood type A", "blood type A-"),
        ("Leeds", "Leeds United"),
        ("Room 1 2", "Room 12"),
        ("राम", "रीमा"),
        ("ปู", "ป่า"),
        ("🐶", "🐱"),
        ("Team 🔴", "Team 🔵"),
        ("€5", "$5"),
        ("?", "!"),
    ],
)
def test_names_that_differ_in_meaning_stay_apart(ana, one, other):
    for name in (one, other):
        ana.remember(f"Sam is interested in {name}", triple=("Sam", "is interested in", name))

    for name in (one, other):
        assert texts(ana.neighbours(name)) == [f"Sam is interested in {name}"]


@pytest.mark.parametrize(
    ("one", "other"), [("Acme®", "acme"), ("❤️", "❤"), ("مُحَمَّد", "محمد"), ("שָׁלוֹם", "שלום")]
)
def test_marks_that_a_writer_may_leave_out_make_no_other_entity(one, other):
    assert entity(one) == entity(other)


def test_retired_facts_are_no_longer_neighbours(ana):
    ana.remember("Works at Acme", key="job", triple=("me", "works at", "Acme"), at="2025-01-01")
    ana.remember("Works at Globex", key="job", triple=("I", "works at", "Globex"), at="2026-01-01")

    assert ana.neighbours("Acme") == []
    assert "Works at Globex" in texts(ana.neighbours("user"))
