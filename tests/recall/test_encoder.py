import shutil

import pytest

from langmem_ext import EncoderError, Memory, MemoryStore, WriteError
from langmem_ext.recall import minilm
from langmem_ext.writing import backlog
from tests.helpers import Switchable, texts, user


def test_with_no_encoder_a_message_is_stored_found_by_keyword_and_encoded_later(
    open_memory, tmp_path
):
    blind = open_memory(model_dir=tmp_path / "nothing here")
    blind.user("ana").observe([user("I started the clarinet"), user("It rained")], thread_id="T")

    assert texts(blind.user("ana").recall("clarinet")) == ["I started the clarinet"]
    assert blind.user("ana").recall("musical instrument") == []
    with pytest.raises(WriteError, match="nothing here has no"):
        blind.flush()

    seeing = open_memory()
    seeing.flush()
    assert seeing.user("ana").recall("musical instrument")[0].text == "I started the clarinet"


def test_a_loaded_index_picks_up_vectors_that_arrive_later(open_memory):
    embeddings = Switchable()
    memory = open_memory(embeddings=embeddings)
    memory.user("lena").remember("My flat is on the third floor")
    embeddings.down = True
    memory.user("lena").remember("I am allergic to sesame")
    assert texts(memory.user("lena").recall("sesame")) == ["I am allergic to sesame"]

    embeddings.down = False
    memory.flush()

    best = memory.user("lena").recall("Which foods make me ill?")[0]
    assert (best.text, "meaning" in best.why) == ("I am allergic to sesame", True)


def test_the_model_can_come_from_a_folder(tmp_path):
    for path in minilm.locate(None):
        shutil.copy(path, tmp_path)

    with Memory(tmp_path / "x.db", model_dir=tmp_path) as memory:
        memory.user("ana").remember("I started the clarinet")

        assert memory.user("ana").recall("musical instrument")[0].score > 0.5


def test_a_model_whose_similarities_are_all_high_still_gives_honest_scores(tmp_path):
    class Crowded(Switchable):
        """Like E5, it scores even unrelated texts above 0.7."""

        def embed_documents(self, texts):
            return [[*vector, 2.0] for vector in super().embed_documents(texts)]

        def embed_query(self, text):
            return [*super().embed_query(text), 2.0]

    with Memory(tmp_path / "x.db", embeddings=Crowded()) as memory:
        memory.user("ana").remember("My cat Mabel sleeps on the radiator")

        assert memory.user("ana").recall("Do I have a pet?")[0].score > 0.5
        assert memory.user("ana").recall("What is the capital of Peru?")[0].score < 0.2


def test_another_encoder_is_refused_until_reindexed_and_reindexing_resumes(
    open_memory, monkeypatch
):
    first = open_memory()
    for text in ("I started the clarinet", "My cat is Mabel", "It rained"):
        first.user("ana").remember(text)
    MemoryStore(first).put(("notes",), "k", {"text": "kayaks"})
    with pytest.raises(EncoderError, match="reindex"):
        open_memory(embeddings=Switchable())

    class Flaky(Switchable):
        def embed_documents(self, texts):
            self.down = self.model == "flaky" and "I started the clarinet" in self.seen
            return super().embed_documents(texts)

    monkeypatch.setattr(backlog, "_BATCH", 1)
    interrupted = open_memory(embeddings=Flaky("flaky"), reindex=True)
    with pytest.raises(WriteError):
        interrupted.flush()
    interrupted.close()
    healthy = Flaky("flaky")
    resumed = open_memory(embeddings=healthy, reindex=True)
    resumed.flush()

    assert "I started the clarinet" not in healthy.seen
    assert resumed.user("ana").recall("pet")[0].text == "My cat is Mabel"
    assert MemoryStore(resumed).search(("notes",), query="boats")[0].score > 0.3
    with pytest.raises(EncoderError):
        first.user("ana").remember("A process with the old encoder must not mix its vectors in")
