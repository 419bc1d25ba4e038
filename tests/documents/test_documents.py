import shutil
import sys
from pathlib import Path

import docx
import pytest
from huggingface_hub import constants
from langchain_core.documents import Document
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from langmem_ext import ContextNode, Documents, InputError, Memory, NotFoundError
from langmem_ext.documents import catalog
from langmem_ext.storage import chunks
from tests.helpers import ANA, Switchable, finish, flat, python, user
from tests.servers import free_port, serving

POLICY = (
    "# Policy\n\n## Returns\nBlenders can go back within 45 days.\n\n## Delivery\nParcels take "
    "three days.\n"
)


def write_pdf(path, pages):
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(k): NameObject(v) for k, v in font.items()})
    for text in pages:
        page, stream = writer.add_blank_page(400, 400), DecodedStreamObject()
        stream.set_data(f"BT /F1 12 Tf 20 200 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = DictionaryObject(
            {NameObject("/Font"): DictionaryObject({NameObject("/F1"): font})}
        )
        page.replace_contents(stream)
    writer.write(path)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "policy.md").write_text(POLICY)
    return tmp_path / "files"


def best(documents, query):
    (found,) = documents.as_retriever(k=1).invoke(query)
    return found.metadata["citation"], found.page_content


def test_each_format_is_split_by_its_structure_and_cited(local, folder):
    (folder / "notes.txt").write_bytes("The café opens at dawn.\r\n".encode("cp1252"))
    (folder / "tax.py").write_text(
        "import os\n\n@cache\ndef vat(price):\n    return price * 0.2\n\ndef other():\n    pass\n"
    )
    (folder / "help.html").write_text(
        "<script>var wifi</script><h1>Help</h1><h2>Wifi</h2><p>Hold the <b>reset</b>\nbutton.</p>"
    )
    (folder / "staff.csv").write_text(
        'Staff list;\n\nname;role\nAda;pilot\nBo;"chef; pastry"\n', encoding="utf-16"
    )
    write_pdf(folder / "manual.pdf", ["Unpack the kettle.", "Descale it with vinegar."])
    handbook = docx.Document()
    handbook.add_heading("Leave", 1)
    handbook.add_paragraph("Everyone gets thirty days of holiday.")
    handbook.save(folder / "handbook.docx")
    documents = Documents(local)

    assert len(documents.add(folder).added) == 7

    assert best(documents, "Can I return an appliance?") == (
        "policy.md, Policy > Returns",
        "Blenders can go back within 45 days.",
    )
    assert best(documents, "cafe") == ("notes.txt", "The café opens at dawn.")
    assert best(documents, "vat") == (
        "tax.py, vat",
        "@cache\ndef vat(price):\n    return price * 0.2",
    )
    assert best(documents, "wifi") == ("help.html, Help > Wifi", "Hold the reset button.")
    assert best(documents, "Who is the chef?") == (
        "staff.csv, row 2",
        "name: Bo\nrole: chef; pastry",
    )
    assert best(documents, "vinegar") == ("manual.pdf, page 2", "Descale it with vinegar.")
    assert best(documents, "vacation allowance") == (
        "handbook.docx, Leave",
        "Everyone gets thirty days of holiday.",
    )


def test_sync_embeds_only_what_changed_and_drops_what_is_gone(open_memory, folder):
    embeddings = Switchable()
    documents = Documents(open_memory(embeddings=embeddings))
    for name in ("gone", "same"):
        (folder / f"{name}.txt").write_text(f"This one is {name}.")
    documents.add(Document("From elsewhere", metadata={"source": "wiki"}))
    documents.sync(folder)
    (folder / "gone.txt").unlink()
    (folder / "policy.md").write_text(POLICY.replace("45", "60"))
    embeddings.seen.clear()

    report = documents.sync(folder)

    assert embeddings.seen == ["Policy > Returns\nBlenders can go back within 60 days."]
    assert [
        [Path(s).name for s in part] for part in (report.updated, report.removed, report.unchanged)
    ] == [["policy.md"], ["gone.txt"], ["same.txt"]]
    found = " ".join(d.page_content for d in documents.as_retriever(k=10).invoke("anything"))
    assert ("gone" in found, "45" in found, "elsewhere" in found) == (False, False, True)


def test_an_unreadable_file_is_named_and_the_rest_go_on(local, folder, tmp_path):
    documents = Documents(local)
    documents.sync(folder)
    for name in ("broken.pdf", "broken.docx", "policy.md"):
        (folder / name).write_bytes(bytes(range(256)))
    (folder / "fine.txt").write_text("Fine.")
    (tmp_path / "private.txt").write_text("Private.")
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")

    report = documents.sync(folder)

    assert sorted(Path(source).name for source, why in report.failed.items() if source in why) == [
        "broken.docx",
        "broken.pdf",
        "policy.md",
    ]
    assert (report.added, report.skipped) == (
        [str(folder / "fine.txt")],
        [str(folder / "link.txt")],
    )
    assert "45 days" in best(documents, "blender")[1]
    with pytest.raises(InputError, match="Nothing was removed"):
        documents.sync(folder / "typo")
    with pytest.raises(NotFoundError):
        documents.remove("typo")


ADD = (
    "import sys; from langmem_ext.cli.main import main; sys.exit(main(['docs', 'add', sys.argv[1], "
    "'--db', sys.argv[2]]))"
)


def test_a_live_agent_sees_what_other_processes_add(local, folder, tmp_path):
    documents = Documents(local)
    documents.add(folder)
    node = ContextNode(local, budget=1000, docs=documents)
    facts = {"music": "The clarinet is kept in the attic.", "pets": "The beagle eats at noon."}
    for name, text in facts.items():
        (tmp_path / f"{name}.txt").write_text(text)

    for adding in [python(ADD, tmp_path / f"{name}.txt", tmp_path / "local.db") for name in facts]:
        finish(adding)

    assert best(documents, "woodwind instrument")[1] == facts["music"]
    assert f"[1] pets.txt\n  {facts['pets']}" in flat(
        node.assemble([user("Feeding my dog?")], user_id=ANA).messages
    )


@pytest.mark.parametrize("unsettled", [0, 200])
def test_a_search_reads_only_what_another_worker_has_changed(open_memory, monkeypatch, unsettled):
    def note(source, text):
        return Document(text, metadata={"source": source, "shelf": source})

    monkeypatch.setattr(catalog, "_UNSETTLED", unsettled)
    writer, reader = Documents(open_memory()), Documents(open_memory())
    writer.add([note("music", "The clarinet is in the attic."), note("pets", "The cat eats fish.")])
    search, read, real = reader.as_retriever(k=1).invoke, [], chunks.terms
    search("woodwind", where={"shelf": "music"})
    writer.remove("music")
    writer.add([note("pets", "The beagle eats at noon."), note("bikes", "Oil the chain.")])

    monkeypatch.setattr(chunks, "terms", lambda *given: read.extend(real(*given)) or read)

    assert search("When is the dog fed?")[0].page_content == "The beagle eats at noon."
    assert search("clarinet", where={"shelf": "music"}) == []
    assert search("cat fish", where={"shelf": "bikes"})[0].page_content == "Oil the chain."
    assert len(read) == 2


def test_a_copy_of_the_database_rebuilds_its_index_without_embedding_again(tmp_path, folder):
    with Memory(tmp_path / "a.db", embeddings=Switchable()) as memory:
        Documents(memory).add(folder)
    shutil.copy(tmp_path / "a.db", tmp_path / "b.db")
    embeddings = Switchable()

    with Memory(tmp_path / "b.db", embeddings=embeddings) as memory:
        assert "Parcels" in best(Documents(memory), "shipping speed")[1]

    assert not [text for text in embeddings.seen if "Policy" in text]


@pytest.fixture(params=["chroma server", "pgvector", "qdrant"])
def vectorstore(request, local, tmp_path):
    if request.param == "chroma server":
        port = free_port()
        chroma = Path(sys.executable).with_name("chroma")
        with serving(
            [
                chroma,
                "run",
                "--path",
                tmp_path / "server",
                "--host",
                "127.0.0.1",
                "--port",
                str(port),
            ],
            port,
        ):
            yield f"http://127.0.0.1:{port}"
    elif request.param == "pgvector":
        from langchain_postgres import PGVector
        from psycopg.errors import FeatureNotSupported

        postgres = request.getfixturevalue("postgres")
        try:
            postgres.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except FeatureNotSupported:
            pytest.skip("this PostgreSQL has no pgvector")
        yield PGVector(local.embeddings, connection=postgres.url.replace("://", "+psycopg://"))
    else:
        from langchain_qdrant import QdrantVectorStore

        yield QdrantVectorStore.from_texts([], local.embeddings, path=str(tmp_path / "qdrant"))


def test_other_vector_stores_work(local, folder, vectorstore):
    documents = Documents(local, vectorstore=vectorstore)
    documents.sync(folder)
    assert "three days" in best(documents, "shipping speed")[1]

    (folder / "policy.md").write_text(POLICY.replace("three", "two"))
    documents.sync(folder)
    documents.rebuild()
    assert "two days" in best(documents, "shipping speed")[1]

    documents.remove(folder / "policy.md")
    assert documents.as_retriever().invoke("shipping speed") == []
    assert isinstance(vectorstore, str) or vectorstore.similarity_search("shipping") == []


@pytest.mark.filterwarnings("ignore")
def test_any_langchain_loader_can_be_added(local, tmp_path):
    from langchain_community.document_loaders import CSVLoader, DirectoryLoader, TextLoader

    (tmp_path / "a.txt").write_text("Kettles have a two-year warranty.")
    (tmp_path / "b.csv").write_text("item,days\nblender,45\ntoaster,30\n")
    docs = Documents(local)

    assert len(docs.add(CSVLoader(tmp_path / "b.csv")).added) == 1
    assert (
        len(docs.add([DirectoryLoader(str(tmp_path), "*.txt", loader_cls=TextLoader)]).added) == 1
    )

    found = [docs.as_retriever(1).invoke(query)[0] for query in ("toaster", "kettle warranty")]
    assert (found[0].metadata["row"], found[1].page_content[:7]) == (1, "Kettles")


def refunds(documents, **options):
    found = documents.as_retriever(k=2).invoke("refund", **options)
    return sorted(document.metadata["org"] for document in found)


def check_filters(documents):
    documents.add(
        Document(f"Refund rule {n}: a refund takes {n} days.", metadata={"org": "globex"})
        for n in range(150)
    )
    documents.add(Document("Money goes back to the card.", id="back"), metadata={"org": "acme"})

    assert refunds(documents, where={"org": "acme"}) == ["acme"]
    documents.add(Document("Money goes back to the card.", id="back"), metadata={"org": "initech"})
    assert refunds(documents, where={"org": {"$in": ["acme", "initech"]}}) == ["initech"]
    with pytest.raises(InputError, match="filter"):
        refunds(documents, filter={"org": "acme"})


def test_a_filter_applies_before_the_best_are_chosen(local):
    check_filters(Documents(local))


def test_a_filter_applies_on_every_vector_store(local, vectorstore):
    check_filters(Documents(local, vectorstore=vectorstore))


def test_one_source_may_hold_the_same_words_for_two_audiences(local):
    documents = Documents(local)
    documents.add(Document("No refunds.", metadata={"source": "faq", "org": org}) for org in "ab")

    assert refunds(documents, where={"org": "b"}) == ["b"]


def test_a_sync_that_names_no_metadata_publishes_nothing(local, tmp_path):
    (folder := tmp_path / "staff").mkdir()
    for name in ("same", "edited"):
        (folder / f"{name}.md").write_text(f"# Pay\nThe {name} pay scale.")
    Documents(local).sync(folder, metadata={"audience": "staff"})
    for name in ("edited", "new"):
        (folder / f"{name}.md").write_text(f"The {name} bonus scale.")

    report = Documents(local).sync(folder)

    assert [len(report.unchanged), len(report.updated), len(report.added)] == [1, 1, 1]
    found = Documents(local).as_retriever(k=9).invoke("scale")
    assert [each.metadata["audience"] for each in found] == ["staff"] * 3
    assert len(Documents(local).sync(folder, metadata={}).updated) == 3


POLISH = "Zażółć gęślą jaźń. Spotkanie odbędzie się w środę, w Łodzi, przy głównym wejściu."


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("stray.txt", POLISH.encode() + b" \x92"),
        ("windows.txt", POLISH.encode("cp1250")),
        ("wide.txt", POLISH.encode("utf-16-le")),
        ("page.html", f'<meta charset="iso-8859-2"><p>{POLISH}</p>'.encode("iso-8859-2")),
    ],
)
def test_a_file_reads_the_same_in_any_encoding(local, tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    Documents(local).add(tmp_path / name)

    assert POLISH in Documents(local).as_retriever().invoke("spotkanie")[0].page_content
