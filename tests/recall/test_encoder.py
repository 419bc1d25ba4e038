import pytest
from langchain_core.documents import Document
from langchain_core.stores import InMemoryByteStore
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import AzureOpenAIEmbeddings

from langmem_ext import Documents, EncoderError, Memory, MemoryStore, WriteError
from langmem_ext.encoders.encoder import LocalEncoder
from langmem_ext.jobs import backlog, reindexing
from langmem_ext.recall.index import indexing
from langmem_ext.storage import schema, settings
from tests.helpers import Switchable, texts


def test_a_loaded_index_picks_up_vectors_that_arrive_later(open_memory):
    embeddings = Switchable()
    memory = open_memory(embeddings=embeddings)
    memory.user("lena").remember("My flat is on the third floor")
    embeddings.down = True
    memory.user("lena").remember("I am allergic to sesame")
    assert texts(memory.user("lena").recall("sesame")) == ["I am allergic to sesame"]

    embeddings.down = False
    memory.flush()

    loaded, fresh = (
        each.user("lena").recall("Am I allergic to any seeds?")[0]
        for each in (memory, open_memory(embeddings=embeddings))
    )
    assert (loaded.text, loaded.score) == ("I am allergic to sesame", pytest.approx(fresh.score))


def test_a_model_whose_similarities_are_all_high_still_gives_honest_scores(tmp_path):
    class Crowded(Switchable):
        """Like E5, it scores even unrelated texts above 0.7."""

        def embed_documents(self, texts):
            return [[*vector, 2.0] for vector in super().embed_documents(texts)]

        def embed_query(self, text):
            return [*super().embed_query(text), 2.0]

    with Memory(tmp_path / "x.db", embeddings=Crowded()) as memory:
        memory.user("ana").remember("My cat Mabel sleeps on the radiator")

        assert memory.user("ana").recall("What is my cat called?")[0].score > 0.5
        assert memory.user("ana").recall("What is the capital of Peru?")[0].score < 0.05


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
    assert first.user("ana").recall("clarinet")[0].text == "I started the clarinet"


@pytest.mark.parametrize("asked", [True, False])
def test_terms_and_traits_are_derived_again_while_search_goes_on(open_memory, monkeypatch, asked):
    def stored():
        with first._core.db.read() as conn:
            tables = (schema.passages, schema.chunks)
            rows = (conn.execute(table.select()).mappings() for table in tables)
            return [sorted(str({**row, "changed": 0}) for row in found) for found in rows]

    first, found = open_memory(), []
    for name in ("ana", "bo"):
        for text in ("I started the clarinet", "Ticket ZX-41 is open", "It rained"):
            first.user(name).remember(text)
    Documents(first, vectorstore=InMemoryVectorStore(first.embeddings)).add(Document("Refunds"))
    sound, step = stored(), reindexing.step
    with first._core.db.write() as conn:
        conn.execute(schema.passages.update().values(terms=b""))
        conn.execute(schema.chunks.update().values(terms=b""))

    def searching(db):
        found.append(first.user("ana").recall("woodwind instrument")[0].text)
        return step(db)

    monkeypatch.setattr(reindexing, "step", searching)
    monkeypatch.setattr(reindexing, "_PAGE", 2)
    if not asked:
        monkeypatch.setattr(indexing, "ANALYZER", "next")
    open_memory(reindex=asked).flush()

    assert stored() == sound
    assert len(found) > 4 and set(found) == {"I started the clarinet"}
    assert "keywords" in first.user("ana").recall("ZX-41")[0].why


def test_another_revision_of_the_encoder_encodes_everything_again(open_memory, monkeypatch):
    open_memory().user("ana").remember("I started the clarinet")
    passages, seen = LocalEncoder.passages, []
    monkeypatch.setattr(LocalEncoder, "revision", "next")
    monkeypatch.setattr(
        LocalEncoder, "passages", lambda e, texts: seen.extend(texts) or passages(e, texts)
    )

    open_memory().flush()

    assert set(seen) == {"I started the clarinet"}


class Capped(Switchable):
    """A service that takes 32 texts at a time, and none about poison."""

    calls = 0

    def embed_documents(self, texts):
        self.calls += 1
        if len(texts) > 32 or any(text.startswith("poison") for text in texts):
            raise ValueError("refused")
        return super().embed_documents(texts)


def test_a_refused_batch_is_halved_and_a_refused_text_holds_up_nothing(tmp_path):
    with Memory(tmp_path / "x.db", embeddings=(service := Capped())) as memory:
        memory.user("ana").observe([("ai", f"Note {n}") for n in range(300)], thread_id="T")
        assert service.calls < 25

        pages = [f"Page {n}" for n in range(99)]
        docs = Documents(memory)
        docs.add([Document(text) for text in ["poison" * 20, *pages]])
        memory.flush()

        assert set(pages) <= set(service.seen)
        assert docs.as_retriever(1).invoke("poison" * 20)[0].page_content.startswith("poison")


def azure(deployment):
    where = {"azure_endpoint": "http://127.0.0.1:1", "api_key": "none", "api_version": "1"}
    return AzureOpenAIEmbeddings(azure_deployment=deployment, **where)


def cached(model):
    from langchain_classic.embeddings import CacheBackedEmbeddings

    inner = Switchable(model)
    return CacheBackedEmbeddings.from_bytes_store(inner, InMemoryByteStore(), key_encoder="sha256")


@pytest.mark.parametrize(
    ("make", "released_name"),
    [(azure, "AzureOpenAIEmbeddings:text-embedding-ada-002"), (cached, "CacheBackedEmbeddings")],
)
def test_two_deployments_or_two_cached_models_are_two_encoders(tmp_path, make, released_name):
    with Memory(tmp_path / "x.db") as memory, memory._core.db.write() as conn:
        settings.put(conn, "encoder", released_name)

    for _ in range(2):
        Memory(tmp_path / "x.db", embeddings=make("small")).close()
    with pytest.raises(EncoderError, match=r"small, not .*large"):
        Memory(tmp_path / "x.db", embeddings=make("large"))
