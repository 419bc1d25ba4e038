from datetime import timedelta

import pytest

from langmem_ext import Memory
from langmem_ext.recall.index.cache import IndexCache
from tests.helpers import assistant, extractor, texts, user

SMALL_TALK = [
    "I go to the gym on Mondays and Thursdays",
    "My cat Mabel sleeps on the radiator",
    "We are repainting the kitchen yellow",
    "I started learning the clarinet",
    "The train to work was late again",
    "My sister is visiting from Oslo",
]


@pytest.fixture
def ana(local):
    ana = local.user("ana")
    for number, text in enumerate(SMALL_TALK):
        ana.observe([user(text)], thread_id=f"small-{number}", at="2026-01-15")
    return ana


def say(space, at, text):
    return space.observe([user(text)], thread_id=at, at=at)[0]


def test_a_question_finds_a_statement_that_shares_no_word_with_it(ana):
    assert (
        ana.recall("Which musical instrument do I play?")[0].text
        == "I started learning the clarinet"
    )


def test_scores_mean_the_same_from_query_to_query(ana):
    assert ana.recall("What is my cat called?")[0].score > 0.5
    assert ana.recall("What is his VAT number?")[0].score < 0.2
    assert ana.recall("What is his VAT number?", min_score=0.5) == []


def test_a_fact_in_the_last_paragraph_is_found_and_only_its_passage_is_paid_for(local, ana):
    filler = "\n\n".join(
        f"Section {n} goes over the history of the regional canal network. " * 6 for n in range(40)
    )
    episode = say(
        ana, "2026-02-01", f"{filler}\n\nFinally, the spare key is under the blue flowerpot."
    )
    local.flush()

    best = ana.recall("Where did I hide the key?")[0]

    assert best.record == episode
    assert "blue flowerpot" in best.text
    assert len(best.text) <= 600


@pytest.mark.parametrize(
    ("query", "wanted", "decoys"),
    [
        (
            "TX-9",
            "Router TX-9 keeps rebooting",
            ["Router TX-8 keeps rebooting", "I have 9 TX cables"],
        ),
        ("tx9", "Router TX-9 keeps rebooting", ["Router TX-90 keeps rebooting"]),
        (
            "jo.li@corp.io",
            "Write to jo.li@corp.io",
            ["Write to li.jo@corp.io", "Write to jo@corp.io"],
        ),
        ("order 88213", "Order 88213 is late", ["Order 88231 is late", "My order is late"]),
        ("zoe's cafe in Malmo", "Zoë runs a café in Malmö", ["Chloe runs a bar in Oslo"]),
        ("我对什么过敏", "我对花生过敏", ["我喜欢在周末爬山", "明天下午开会"]),
        ("東京の会議はいつ", "来週東京で会議があります", ["猫が好きです", "昨日は雨でした"]),
        ("แพ้อะไร", "ฉันแพ้กุ้ง", ["วันนี้อากาศดี"]),
    ],
)
def test_identifiers_accents_and_unspaced_scripts_are_found(ana, query, wanted, decoys):
    for text in (wanted, *decoys):
        ana.remember(text)

    best = ana.recall(query)[0]

    assert (best.text, best.score >= 0.5) == (wanted, True)


def test_a_script_the_encoder_cannot_read_does_not_match_everything_in_it(ana):
    ana.remember("我喜欢在周末爬山")

    assert ana.recall("增值税号码是多少")[0].score < 0.2


@pytest.mark.parametrize(
    ("when", "dish"),
    [
        ("last March", "ramen"),
        ("two weeks ago", "tacos"),
        ("on 3 May", "paella"),
        ("yesterday", "curry"),
    ],
)
def test_dates_in_a_query_are_relative_to_now(ana, when, dish):
    for at, food in {
        "2026-03-12": "ramen",
        "2026-05-03": "paella",
        "2026-06-16": "tacos",
        "2026-06-29": "curry",
    }.items():
        say(ana, at, f"I had {food} for dinner")

    assert dish in ana.recall(f"What did I have for dinner {when}?", now="2026-06-30")[0].text


def test_recency_settles_ties_and_never_beats_relevance(ana):
    ana.remember("Bea bought the solar inverter in 2026", at="2026-01-01")
    ana.remember("Bea changed her ringtone", at="2026-10-20")

    assert (
        "inverter" in ana.recall("Which inverter purchase did Bea make?", now="2026-10-22")[0].text
    )


def test_a_later_statement_on_the_same_matter_comes_with_the_older_one(ana):
    say(ana, "2026-01-12", "My delivery address is 4 Alder Row, Derby.")
    say(ana, "2026-05-03", "My delivery address is now 19 Quay Lane, Hull.")

    assert ana.recall("Where do we ship my order?")[0].text.endswith("Hull.")
    hits = ana.recall("Is Alder Row in Derby right?", k=2)
    assert {hit.text[-6:] for hit in hits} == {" Hull.", "Derby."}


def test_repeats_do_not_crowd_out_the_rest(ana):
    for day in range(1, 29):
        ana.observe(
            [user("The printer is jammed again")] * 6,
            thread_id=f"jam-{day}",
            at=f"2026-02-{day:02}",
        )
    say(ana, "2026-03-01", "The printer needs new toner")

    assert set(texts(ana.recall("printer jammed", k=2))) == {
        "The printer is jammed again",
        "The printer needs new toner",
    }


def test_kinds_metadata_and_a_token_limit_narrow_the_hits(memory):
    ana = memory.user("ana")
    ana.remember("Deploys go out on Tuesday", metadata={"team": "web", "level": 1})
    ana.remember(
        "Deploys need two approvals " + "and a long checklist " * 20,
        kind="procedure",
        metadata={"level": 3},
    )

    assert [h.record.kind for h in ana.recall("deploys", kinds=["procedure"])] == ["procedure"]
    assert [h.record.kind for h in ana.recall("deploys", where={"level": {"$gt": 2}})] == [
        "procedure"
    ]
    assert texts(ana.recall("deploys", where={"team": "web"})) == ["Deploys go out on Tuesday"]
    assert texts(ana.recall("deploy approvals", max_tokens=20)) == ["Deploys go out on Tuesday"]


def test_a_cue_finds_what_similarity_cannot(ana):
    ana.remember("Severely allergic to shellfish", cues=["booking a restaurant table"])

    assert ana.recall("Book me a table for Friday")[0].text == "Severely allergic to shellfish"


def test_a_record_and_its_episode_make_one_hit_and_the_rest_of_the_episode_is_not_lost(tmp_path):
    said = (
        "I am allergic to sesame. In other news, after years of searching we bought a narrowboat "
        "called Otter."
    )
    with Memory(
        tmp_path / "x.db",
        extractor=extractor({"allergic to sesame": {"text": "The user is allergic to sesame"}}),
    ) as memory:
        memory.user("lena").observe([user(said)], thread_id="T")
        memory.flush()

        assert texts(memory.user("lena").recall("sesame allergy")) == [
            "The user is allergic to sesame"
        ]
        assert texts(memory.user("lena").recall("What is our narrowboat called?")) == [said]


def test_a_hit_gives_each_signals_share(ana):
    why = ana.recall("clarinet")[0].why

    assert sum(why.values()) == pytest.approx(1)
    assert {"keywords", "tokens"} <= why.keys()


def test_explain_gives_the_reason_for_each_kind_of_miss(ana, clock):
    old = ana.remember("On the Lite plan", key="plan", at="2026-01-01")
    new = ana.remember("On the Max plan", key="plan", at="2026-02-01")
    lapsed = ana.remember("Trying the Pro plan", ttl=timedelta(hours=1))
    cat = ana.recall("cat")[0].record
    clock.advance(days=1)

    def reason(record, **options):
        return ana.explain("Which plan am I on?", record.id, **options).reason

    assert reason(new) == reason(old, as_of="2026-01-15") == "recalled"
    assert reason(old) == "superseded"
    assert (
        reason(new, kinds=["lesson"]) == reason(new, where={"a": 1}) == reason(lapsed) == "filtered"
    )
    assert reason(cat, min_score=0.5) == "below_threshold"
    assert reason(cat, k=1) == "outranked"
    assert reason(new, max_tokens=1) == "no_room"


def test_a_reranker_reorders_the_best_hits(tmp_path):
    class PrefersTea:
        def score(self, pairs):
            return [float("tea" in text) for _, text in pairs]

    order = []
    for reranker in (None, PrefersTea()):
        with Memory(tmp_path / "x.db", reranker=reranker) as memory:
            for text in ("I drink tea at breakfast", "I drink coffee at breakfast"):
                memory.user("ana").remember(text, at="2026-01-01")
            order.append(
                memory.user("ana").recall("What espresso drink do I have at breakfast?")[0].text
            )

    assert order == ["I drink coffee at breakfast", "I drink tea at breakfast"]


def test_an_index_that_grew_with_each_write_ranks_like_one_loaded_afresh(open_memory):
    writer, reader = open_memory().user("ana"), open_memory().user("ana")
    for number, text in enumerate(SMALL_TALK * 2):
        writer.observe(
            [user(f"{text} ({number})"), assistant("Good to know")], thread_id=f"T{number % 3}"
        )
        writer.remember(text, key=f"slot{number % 4}")
        reader.recall("anything")

    grown, fresh = (
        space.recall("Who is visiting?", k=30) for space in (reader, open_memory().user("ana"))
    )

    assert [h.record.id for h in grown] == [h.record.id for h in fresh]
    assert [h.score for h in grown] == pytest.approx([h.score for h in fresh], rel=1e-3)


def test_the_indexes_kept_in_memory_are_bounded(local):
    indexes = local._core.searcher.indexes = IndexCache(local._core.encoder.name, limit=30_000)
    for number in range(20):
        local.user(f"user-{number}").remember(f"My number is {number}")

    assert [texts(local.user(f"user-{n}").recall("number")) for n in range(20)] == [
        [f"My number is {n}"] for n in range(20)
    ]
    assert 0 < indexes.nbytes <= 30_000


def test_one_long_message_does_not_crowd_out_the_rest(local, ana):
    say(ana, "2026-02-01", "\n\n".join(f"Clarinet reed {n} " * 20 for n in range(100)))
    local.flush()

    assert "I started learning the clarinet" in texts(ana.recall("clarinet reed", k=2))


def test_an_update_does_not_outrank_what_still_holds_of_the_same_message(open_memory, clock):
    script = {
        "I'm on the Lite plan": {"text": "On the Lite plan", "key": "plan"},
        "never call before ten": {"text": "Takes no calls before ten"},
        "upgraded to Max": {"text": "On the Max plan", "key": "plan"},
    }
    memory = open_memory(extractor=extractor(script))
    for said in ("I'm on the Lite plan. Please never call before ten.", "I have upgraded to Max."):
        memory.user("ana").observe([user(said), assistant("Noted.")], thread_id=said)
        memory.flush()
        clock.advance(days=9)

    assert "before ten" in memory.user("ana").recall("Can you call me at 8?")[0].text
    assert "Max" in memory.user("ana").recall("Am I on the Lite plan?")[0].text
