import inspect
from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

import langmem_ext
from langmem_ext import InputError, LangmemError, Memory, NotFoundError, Space, StorageError
from langmem_ext.support import inputs
from tests.helpers import assistant, finish, python, texts, user


def test_what_was_said_is_recalled_after_reopening(open_memory):
    first = open_memory()
    first.user("ana").observe([user("My parcel was soaked."), assistant("Sorry!")], thread_id="T-1")
    first.close()

    best = open_memory().user("ana").recall("PARCEL")[0]

    assert (best.text, best.record.source, best.record.thread_id) == (
        "My parcel was soaked.",
        "user",
        "T-1",
    )


def test_one_user_never_sees_another(memory):
    secret = memory.user("asha").remember("My locker is 41")
    bruno = memory.user("bruno")
    bruno.remember("My locker is 77")

    assert texts(bruno.recall("locker")) == texts(bruno.records()) == ["My locker is 77"]
    for attempt in (
        bruno.get,
        bruno.history,
        bruno.forget,
        bruno.pin,
        lambda id: bruno.edit(id, "x"),
    ):
        with pytest.raises(NotFoundError):
            attempt(secret.id)


def test_any_string_is_a_user_id_of_its_own(memory):
    ids = [
        "a",
        "A",
        "a ",
        "a\0",
        "a\ud800",
        "a\ufffd",
        "a\uffff0000",
        "a_",
        "a%",
        "'; DROP TABLE x; --",
    ]
    for number, user_id in enumerate(ids):
        memory.user(user_id).remember(f"Number {number}")

    assert sorted(memory.users()) == sorted(ids)
    assert [texts(memory.user(i).records()) for i in ids] == [
        [f"Number {n}"] for n in range(len(ids))
    ]


def test_a_messages_time_is_its_own_then_the_calls_then_the_clocks(ana, clock):
    given = ana.observe(
        [user("one", created_at="2024-01-02T03:04"), user("two")], thread_id="a", at="2025-05-05"
    )
    (plain,) = ana.observe([HumanMessage("three", name="Ana", id="m3")], thread_id="b")

    assert [e.valid_from for e in given] == [
        datetime(2024, 1, 2, 3, 4, tzinfo=UTC),
        datetime(2025, 5, 5, tzinfo=UTC),
    ]
    assert (plain.valid_from, plain.author, plain.message_id) == (clock.now, "Ana", "m3")


def test_only_the_text_of_real_messages_is_stored(ana):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        SystemMessage("You are helpful."),
        HumanMessage([{"type": "text", "text": "Look at this"}, image]),
        HumanMessage([image]),
        AIMessage("  "),
        user("nul \0 and lone \ud83d"),
    ]

    assert texts(ana.observe(messages, thread_id="T")) == [
        "Look at this",
        "nul \ufffd and lone \ufffd",
    ]


def test_a_bad_message_is_named_and_nothing_is_stored(ana):
    with pytest.raises(InputError, match="Message 2"):
        ana.observe([user("fine"), {"role": "user", "content": 42}], thread_id="T")

    assert ana.records(kinds=["episode"]) == []


@pytest.mark.parametrize(
    "query", ["", "   ", "?!*()\"'", "\0", "\ud800", "a AND (b", "%_\\", "x" * 50_000]
)
def test_any_query_is_answered(local, query):
    local.user("ana").remember("I like tea")

    assert all(hit.score < 0.5 for hit in local.user("ana").recall(query))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.user(""), "user id"),
        (lambda m: m.user(None), "user id"),
        (lambda m: m.user("x" * 2000), "limit"),
        (lambda m: m.user("a").remember(" "), "empty"),
        (lambda m: m.user("a").remember(b"x"), "string"),
        (lambda m: m.user("a").remember("x", kind="rumour"), "kind"),
        (lambda m: m.user("a").remember("x", at="last week"), "ISO"),
        (lambda m: m.user("a").remember("x", ttl=-1), "ttl"),
        (lambda m: m.user("a").remember("x", triple=("a", "b")), "triple"),
        (lambda m: m.user("a").remember("x", metadata={"k": object()}), "JSON"),
        (lambda m: m.user("a").remember("x", metadata={"k": "v" * 70_000}), "limit"),
        (lambda m: m.user("a").observe([user("x")], thread_id=None), "thread_id"),
        (lambda m: m.user("a").observe(None, thread_id="T"), "list"),
        (
            lambda m: m.user("a").observe(
                [user("x" * (inputs.MAX_MESSAGE_CHARS + 1))], thread_id="T"
            ),
            "limit",
        ),
        (lambda m: m.user("a").recall("x" * (inputs.MAX_QUERY_CHARS + 1)), "limit"),
        (lambda m: m.user("a").recall("x", k=-1), "k must"),
        (lambda m: m.user("a").recall("x", where={"a": {"$like": 1}}), "operator"),
        (lambda m: m.user("a").records(status="gone"), "status"),
    ],
)
def test_bad_input_names_its_cause(local, call, cause):
    with pytest.raises(InputError, match=cause):
        call(local)


def test_records_are_listed_newest_first_without_episodes(ana):
    ana.observe([user("hello")], thread_id="T")
    for month in (2, 3, 1):
        ana.remember(f"Month {month}", at=f"2026-0{month}-01")

    assert texts(ana.records()) == ["Month 3", "Month 2", "Month 1"]
    assert texts(ana.records(limit=1, offset=1)) == ["Month 2"]
    assert texts(ana.records(kinds=["episode"])) == ["hello"]


def test_a_record_expires_on_time_without_upkeep(ana, clock):
    record = ana.remember("Out of office", ttl=timedelta(days=2), pinned=True)
    clock.advance(days=3)

    assert ana.recall("office") == ana.records() == []
    assert ana.get(record.id).status == "expired"
    assert texts(ana.records(status="expired")) == ["Out of office"]


def test_remembering_the_same_thing_twice_keeps_one_record(ana, clock):
    first = ana.remember("I like tea")
    clock.advance(days=1)

    assert ana.remember("I like tea", pinned=True).id == first.id
    assert [record.pinned for record in ana.records()] == [True]


async def test_async_twins_do_the_same(ana):
    await ana.aobserve([user("I moved to Hull")], thread_id="T")
    saved = await ana.aremember("I have a cat")

    assert (
        texts(await ana.arecall("cat", k=1))
        == texts(await ana.arecords())
        == [(await ana.aget(saved.id)).text]
    )


@pytest.mark.parametrize("cls", [Memory, Space])
def test_async_twins_have_their_originals_signature(cls):
    twins = [
        name for name, f in vars(cls).items() if inspect.iscoroutinefunction(f) and name[0] == "a"
    ]

    assert twins
    assert all(
        inspect.signature(getattr(cls, n)) == inspect.signature(getattr(cls, n[1:])) for n in twins
    )


def test_a_closed_memory_says_so(memory, ana):
    memory.close()

    with pytest.raises(StorageError, match="closed"):
        ana.remember("too late")


def test_every_public_name_loads_and_every_error_has_one_base():
    public = [getattr(langmem_ext, name) for name in langmem_ext.__all__]

    assert all(issubclass(item, LangmemError) for item in public if item.__name__.endswith("Error"))


def test_importing_memory_loads_nothing_heavy():
    code = (
        "from langmem_ext import Memory; import sys; Memory(':memory:').users(); "
        "print(*sys.modules)"
    )

    assert not {"chromadb", "onnxruntime", "langgraph", "torch"} & set(finish(python(code)).split())
