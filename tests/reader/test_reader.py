import base64
import hashlib
import os
import random
import shutil
import socket
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langmem_ext import ContextNode, Memory, WriteError
from langmem_ext.reader import files, reader
from langmem_ext.reader.reader import Reader
from langmem_ext.text import dates, prose
from tests.helpers import Switchable, assistant, finish, flat, python, texts, user
from training import scenes

FILES = (files.WEIGHTS, files.VOCABULARY)


def prompt(memory, text, budget=600):
    node = ContextNode(memory, budget=budget)
    return flat(node.assemble([user(text)], user_id="ana", thread_id="new").messages[:-1])


def test_the_revision_is_that_of_the_shipped_weights():
    weights = Path(reader.__file__).with_name("weights.npz").read_bytes()

    assert hashlib.sha256(weights).hexdigest().startswith(reader.REVISION)


def test_the_training_data_is_well_formed():
    folder = Path(scenes.__file__).parent
    read = [scene for path in folder.glob("data/*.txt") for scene in scenes.read_scenes(path)]

    assert sum(bool(m.spans()) for scene in read for m in scene.messages) > 20_000


@settings(max_examples=40)
@given(st.text(max_size=120) | st.text(" \n.a好\u200b", max_size=60))
def test_sentences_lie_in_order_inside_any_text(text):
    reading = Reader().read(text)
    edges = [edge for span in reading.spans for edge in span]

    assert edges == sorted(edges) and all(0 <= edge <= len(text) for edge in edges)
    assert len(reading.spans) == len(reading.vectors) == len(reading.labels.chances)


@pytest.mark.parametrize(
    ("said", "asked", "unrelated"),
    [
        (
            "我不喜欢人多的景点，只去安静的地方。",
            "帮我安排一个周末的短途旅行",
            "我的显示器是去年买的。",
        ),
        ("Odio madrugar para viajar.", "Búscame un vuelo a Lisboa", "Mi gata se llama Luna."),
        ("Ich lese am liebsten Krimis.", "Recommend me a book", "Unser Auto ist ein Skoda."),
    ],
)
def test_a_taste_is_recalled_in_any_language_and_the_rest_is_not(local, said, asked, unrelated):
    for text in (said, unrelated):
        local.user("ana").observe([user(text)], thread_id=text, at="2026-05-01")

    shown = prompt(local, asked)

    assert said in shown and unrelated not in shown


def test_a_hit_has_the_topic_of_what_it_tells(local):
    ana = local.user("ana")
    ana.observe([user("My cat is called Mabel."), assistant("Mabel suits a cat.")], thread_id="T")

    assert {hit.record.source: hit.topic for hit in ana.recall("Mabel")} == {
        "user": "pets",
        "agent": None,
    }


def test_with_a_hosts_embeddings_the_reader_still_gives_the_labels(tmp_path):
    class Wider(Switchable):
        def embed_documents(self, texts):
            return [[0.0, *vector] for vector in super().embed_documents(texts)]

        def embed_query(self, text):
            return [0.0, *super().embed_query(text)]

    with Memory(tmp_path / "x.db", embeddings=Wider()) as memory:
        memory.user("ana").observe([user("Sono celiaca. Amo i film horror.")], thread_id="T")

        shown = prompt(memory, "Che film guardo stasera?")

    assert "Sono celiaca." in shown.partition("</pinned>")[0] and "horror" in shown


def test_with_no_model_there_is_one_warning_and_messages_are_read_later(
    open_memory, tmp_path, caplog
):
    blind = open_memory(model_dir=tmp_path / "nothing here")
    for text in ("I'm allergic to sesame.", "I started the clarinet"):
        blind.user("ana").observe([user(text)], thread_id="T")

    assert texts(blind.user("ana").recall("clarinet")) == ["I started the clarinet"]
    assert blind.user("ana").recall("musical instrument") == blind.user("ana").records() == []
    with pytest.raises(WriteError, match="nothing here has no"):
        blind.flush()
    (warning,) = caplog.messages
    assert "LANGMEM_EXT_MODEL_DIR" in warning

    seeing = open_memory()
    seeing.flush()
    assert seeing.user("ana").recall("musical instrument")[0].text == "I started the clarinet"
    assert [(r.text, r.pinned) for r in seeing.user("ana").records()] == [
        ("I'm allergic to sesame.", True)
    ]


def test_a_hosts_embeddings_need_no_reader_to_be_flushed_and_searched(tmp_path):
    with Memory(tmp_path / "x.db", embeddings=Switchable(), model_dir=tmp_path) as memory:
        memory.user("ana").observe([user("I started the clarinet")], thread_id="T")
        memory.flush()

        assert texts(memory.user("ana").recall("musical instrument")) == ["I started the clarinet"]


def test_the_model_can_come_from_a_folder(tmp_path):
    for name in FILES:
        (tmp_path / name).symlink_to(files.locate(name, None))

    with Memory(tmp_path / "x.db", model_dir=tmp_path) as memory:
        memory.user("ana").remember("I started the clarinet")

        assert memory.user("ana").recall("Which instrument do I play?")[0].score > 0.5


def test_a_file_with_another_checksum_is_refused(tmp_path, monkeypatch):
    with Path(shutil.copy(files.locate(files.VOCABULARY, None), tmp_path)).open("ab") as copy:
        copy.write(b" ")
    monkeypatch.setattr(files, "_cached", lambda name: tmp_path / name)

    for folder in (None, tmp_path):
        with pytest.raises(ValueError, match="checksum"):
            files.locate(files.VOCABULARY, folder, download=False)


TURNS = """
import sys
from langmem_ext import Memory
from langmem_ext.reader import loading
loading.FIRST_WAIT_SECONDS = 0.2
ana = Memory(":memory:").user("ana")
for text in ("I started the clarinet", "It rained"):
    ana.observe([("user", text)], thread_id="T")
print(ana.recall("clarinet")[0].text, "torch" in sys.modules)
"""


def test_turns_go_on_by_keyword_while_the_hub_is_silent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
        }
        hub |= {"HF_HUB_ETAG_TIMEOUT": "9999", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

        assert finish(python(TURNS, env=os.environ | hub)) == "I started the clarinet False\n"


def test_encoded_data_and_markup_are_kept_but_not_indexed(local):
    data = random.Random(0).randbytes(3_000)
    rows = "".join(f'<tr class="stripe"><td>{name}</td></tr>' for name in ("plums", "figs", "yams"))
    page = f"<style>.stripe {{color: teal}}</style><table>{rows}</table>"
    for blob in (base64.b64encode(data).decode(), base64.encodebytes(data).decode(), data.hex()):
        text = f"The scan: {blob} and the order: {page}"

        assert " ".join(prose.passages(text).values()).split() == [
            *("The", "scan:", "and", "the", "order:", "plums", "figs", "yams")
        ]
    (stored,) = local.user("ana").observe([user(text)], thread_id="T")

    assert stored.text == text
    assert local.user("ana").recall("figs")[0].record == stored


@pytest.mark.parametrize(
    ("language", "query", "days"),
    [
        ("ru", "Что я ел вчера?", [(date(2026, 6, 30),) * 2]),
        ("zh", "我前天买了什么？", [(date(2026, 6, 29),) * 2]),
        ("es", "¿Qué hice la semana pasada?", [(date(2026, 6, 22), date(2026, 6, 28))]),
        ("fr", "Mes dépenses en mars ?", [(date(2026, 3, 1), date(2026, 3, 31))]),
        ("de", "Was habe ich hier gekauft?", []),
    ],
)
def test_dates_are_read_in_other_languages(language, query, days):
    assert dates.ranges(query, date(2026, 7, 1), language) == days


def test_yesterday_is_dated_in_a_prompt_in_its_own_language(local):
    local.user("ana").observe(
        [user("Вчера я купил новый велосипед.")], thread_id="T", at="2026-06-20"
    )

    assert "Вчера (2026-06-19) я купил" in prompt(local, "Когда я купил велосипед?")


def test_no_sentence_is_empty_even_if_every_token_seems_to_start_one(monkeypatch):
    model, said = Reader().load(), "기억해 주세요. 갑각류 때문에, 척추 때문에 힘들어요."
    weights = model.heads._weights
    monkeypatch.setitem(weights, "boundary.bias", weights["boundary.bias"] + 1000)

    found = [said[start:stop] for start, stop in model.analyse(said).sentences]

    assert len(found) > 8
    assert all(found)
