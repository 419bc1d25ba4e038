from contextlib import suppress
from datetime import UTC, date, datetime
from uuid import UUID, uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langmem import create_manage_memory_tool, create_search_memory_tool

from langmem_ext import InputError, Memory, MemoryStore, namespace_label
from tests.helpers import Switchable


@pytest.fixture
def store(memory):
    return MemoryStore(memory)


def keys(items):
    return [item.key for item in items]


async def test_items_are_put_replaced_and_deleted(store, clock):
    await store.aput(("a", "b"), "k", {"text": "nul \0 and lone \ud800"})
    first = store.get(("a", "b"), "k")
    clock.advance(hours=1)
    store.put(("a", "b"), "k", {})

    second = await store.aget(("a", "b"), "k")
    assert first.value == {"text": "nul \0 and lone \ud800"}
    assert (second.value, second.created_at, second.updated_at) == ({}, first.created_at, clock.now)
    store.delete(("a", "b"), "k")
    assert store.get(("a", "b"), "k") is None


@pytest.mark.parametrize("prefix", ["kai_berg", "kai%", "kai", "KAI-BERG", "*"])
def test_a_prefix_matches_whole_labels_exactly(store, prefix):
    store.put(("notes", "kai-berg"), "k", {"n": 1})

    assert store.search(("notes", prefix)) == []
    assert keys(store.search(("notes", "kai-berg"))) == keys(store.search(("notes",))) == ["k"]


def test_search_is_by_meaning_and_an_item_no_longer_indexed_loses_its_vector(store):
    store.put(("hobbies",), "boat", {"about": {"text": "I paddle kayaks"}})
    store.put(("hobbies",), "food", {"text": "I bake bread", "hidden": "canoes"}, index=["text"])
    assert keys(store.search(("hobbies",), query="canoes")) == ["boat", "food"]

    store.put(("hobbies",), "boat", {"text": "I throw pottery"}, index=False)

    assert keys(store.search(("hobbies",), query="kayaks")) == ["food"]


def test_an_item_put_while_the_encoder_is_down_is_found_later(open_memory):
    embeddings = Switchable()
    store = MemoryStore(open_memory(embeddings=embeddings))
    embeddings.down = True
    store.put(("a",), "k", {"text": "kayaks"})
    embeddings.down = False

    assert store.search(("a",), query="kayaks")[0].score > 0.99


def test_filters_compare_nested_and_missing_fields(store):
    for key, value in {
        "low": {"n": 1, "tag": {"a": "x"}},
        "high": {"n": 9},
        "text": {"n": "9"},
    }.items():
        store.put(("a",), key, value, index=False)

    assert keys(store.search(("a",), filter={"n": {"$gte": 2}})) == ["high", "text"]
    assert keys(store.search(("a",), filter={"tag": {"a": "x"}})) == ["low"]
    assert keys(store.search(("a",), filter={"tag": {"$ne": {"a": "x"}}}, limit=1, offset=1)) == [
        "text"
    ]


def test_ttl_is_in_minutes_and_reading_renews_it(memory, store, clock):
    for key in ("read", "unread"):
        store.put(("a",), key, {"n": 1}, ttl=10)
    clock.advance(minutes=6)
    store.get(("a",), "read")
    store.get(("a",), "unread", refresh_ttl=False)
    clock.advance(minutes=6)

    assert keys(store.search(("a",))) == ["read"]
    assert memory.maintain().counts["store_items_expired"] == 1


def test_a_batch_with_one_bad_value_stores_nothing(store):
    with pytest.raises(InputError, match="JSON"):
        store.batch([PutOp(("a",), "good", {"n": 1}), PutOp(("a",), "bad", {"n": object()})])

    assert store.batch([GetOp(("a",), "good")]) == [None]


PATHS = st.lists(st.sampled_from(["a", "b", "a-", "é"]), min_size=1, max_size=3).map(tuple)
PATTERNS = st.none() | st.lists(st.sampled_from(["a", "b", "*"]), min_size=1, max_size=3).map(tuple)


@settings(max_examples=50)
@given(st.lists(PATHS, max_size=6), PATTERNS, PATTERNS, st.none() | st.integers(1, 3))
def test_namespaces_are_listed_as_the_stock_store_lists_them(namespaces, prefix, suffix, depth):
    with Memory(":memory:") as memory:
        stores = [MemoryStore(memory), InMemoryStore()]
        for store in stores:
            store.batch([PutOp(namespace, "k", {"n": 1}) for namespace in namespaces])

        ours, stock = (
            store.list_namespaces(prefix=prefix, suffix=suffix, max_depth=depth) for store in stores
        )

    assert ours == stock


def test_langmems_own_tools_run_on_it(store):
    namespace = ("memories", namespace_label("ana@example.com"))
    manage = create_manage_memory_tool(namespace, store=store)
    for content in ("Prefers dark mode", "Has a beagle"):
        created = manage.invoke({"content": content})
    search = create_search_memory_tool(namespace, store=store)
    assert "beagle" in search.invoke({"query": "pet dog", "limit": 1})

    manage.invoke({"action": "delete", "id": created.split()[-1]})

    assert "beagle" not in search.invoke({"query": "pet dog"})


def test_dates_and_uuids_are_stored_and_filtered_as_the_stock_database_does(local):
    value = {"at": datetime(2026, 1, 2, 3, tzinfo=UTC), "day": date(2026, 1, 2), "id": UUID(int=7)}
    with SqliteStore.from_conn_string(":memory:") as stock:
        for store in (ours := MemoryStore(local), stock):
            store.put(("a",), "k", value)

        assert ours.get(("a",), "k").value == stock.get(("a",), "k").value
    assert ours.search(("a",), filter={"id": UUID(int=7), "day": {"$gt": date(2026, 1, 1)}})


SCALARS = st.sampled_from([None, True, False, 0, 1, 2.5, 10, "", "a", "9", "10", "é'%"])
NESTED = SCALARS | st.lists(SCALARS, max_size=2) | st.fixed_dictionaries({"b": SCALARS})
CONDITIONS = NESTED | st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), SCALARS, min_size=1, max_size=1
)


@settings(max_examples=150)
@given(st.lists(st.dictionaries(st.just("a"), NESTED), min_size=1, max_size=3), CONDITIONS)
def test_values_and_filters_give_the_answer_of_a_stock_store(local, values, condition):
    namespace = (uuid4().hex,)

    def answer(store):
        for number, value in enumerate(values):
            store.put(namespace, str(number), value, index=False)
        return {item.key: item.value for item in store.search(namespace, filter={"a": condition})}

    theirs = []
    with SqliteStore.from_conn_string(":memory:") as sqlite:
        for stock in (InMemoryStore(), sqlite):
            with suppress(TypeError, ValueError):
                theirs.append(answer(stock))

    ours = answer(MemoryStore(local))
    if len(theirs) == 2:  # Where they disagree, each item goes as it does in one of them.
        assert theirs[0].keys() & theirs[1].keys() <= ours.keys()
        assert all(value in (theirs[0].get(key), theirs[1].get(key)) for key, value in ours.items())
