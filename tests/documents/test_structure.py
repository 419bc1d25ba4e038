"""Lists, notes, merged cells and headings, as HTML and Word really hold them."""

import io
import zipfile

import pytest

from langmem_ext import Documents

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
STRICT = "http://purl.oclc.org/ooxml/wordprocessingml/main"


@pytest.fixture
def passages(local, tmp_path):
    """Adds a file, and gives each passage's text by its heading."""

    def of(name, data):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        (documents := Documents(local)).add(tmp_path / name)
        found = documents.as_retriever(k=10).invoke("anything")
        return {each.metadata.get("heading"): each.page_content for each in found}

    return of


def word_file(document, namespace=WORD, **others):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, xml in {"document": document, **others}.items():
            archive.writestr(f"word/{name}.xml", f'<w:root xmlns:w="{namespace}">{xml}</w:root>')
    return packed.getvalue()


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(text, properties="", more=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{text and run(text)}{more}</w:p>"


def cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{paragraph(text)}</w:tc>"


def item(text, list_id, depth=0):
    return paragraph(text, f'<w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/>')


def level(depth, form, label):
    said = f'<w:start w:val="1"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{label}"/>'
    return f'<w:lvl w:ilvl="{depth}">{said}</w:lvl>'


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<ul><li>Fruit<ul><li><p>Cox</p></ul><li>Bread</ul>", "- Fruit\n  - Cox\n- Bread"),
        ("<ol start=7><li>Drain<li>Rinse<li value=12>Fill</ol>", "7. Drain\n8. Rinse\n12. Fill"),
        ("<div>One<p>Two</p></div><details><summary>Ask</summary>Yes", "One\nTwo\nAsk\nYes"),
        ("<p>20<sup><a>1</a></sup> on the 2<sup>nd</sup></p>", "20^1 on the 2nd"),
        ("<pre># as root\n  make\n</pre><p>Seats</p><p>---</p>", "# as root\n  make\n\nSeats\n---"),
    ],
)
def test_a_page_keeps_its_lists_and_its_words_apart(passages, page, text):
    assert passages("a.html", f"<h1>Guide</h1>{page}") == {"Guide": text}


def test_words_merged_and_empty_cells_keep_the_others_in_their_rows_and_columns(passages):
    rows = [
        cell("Line") + cell("To") + cell("At"),
        cell("North", '<w:vMerge w:val="restart"/>') + cell("Hull") + cell("14:00"),
        cell("", "<w:vMerge/>") + cell("York") + cell("16:00"),
        cell("") + cell("Ely") + cell("17:00"),
        '<w:trPr><w:gridBefore w:val="2"/></w:trPr>' + cell("18:00"),
        cell("Last", '<w:gridSpan w:val="2"/>') + cell("23:00"),
    ]

    found = passages(
        "a.docx", word_file(f"<w:tbl><w:tr>{'</w:tr><w:tr>'.join(rows)}</w:tr></w:tbl>")
    )

    assert found[None].split("\n\n") == [
        "Line | To | At",
        "North | Hull | 14:00",
        "North | York | 16:00",
        " | Ely | 17:00",
        " |  | 18:00",
        "Last |  | 23:00",
    ]


def test_clauses_have_the_numbers_that_word_shows(passages):
    levels = (
        level(0, "decimal", "%1.") + level(1, "lowerLetter", "%1(%2)") + level(2, "bullet", "o")
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        f'<w:num w:numId="2"><w:abstractNumId w:val="0"/>{restart}</w:num>'
    )
    styles = '<w:style w:styleId="T"><w:name w:val="heading 1"/><w:numId w:val="1"/></w:style>'
    title = '<w:pStyle w:val="T"/>'
    body = [paragraph("Rent", title), item("Monthly", 1, 1), item("By card", 1, 2)]
    body += [item("No cash", 1, 1), paragraph("Pets", title), item("Cats", 1, 1), item("Sign", 2)]

    assert passages("a.docx", word_file("".join(body), styles=styles, numbering=numbering)) == {
        "1. Rent": "1(a) Monthly\n\n    - By card\n\n  1(b) No cash",
        "2. Pets": "2(a) Cats\n\n7. Sign",
    }


@pytest.mark.parametrize("namespace", [WORD, STRICT])
def test_a_paragraph_reads_as_word_shows_it_with_its_note_in_place(passages, namespace):
    more = (
        run("2", '<w:vertAlign w:val="superscript"/>')
        + f"<w:moveFrom>{run(' Moved away.')}</w:moveFrom>"
        + '<w:r><w:footnoteReference w:id="5"/></w:r>'
    )
    notes = f'<w:footnote w:id="5">{paragraph("With the shed.")}</w:footnote>'
    file = word_file(paragraph("# of\xa0plots: 4 of 90 m", more=more), namespace, footnotes=notes)

    assert passages("a.docx", file) == {None: "# of plots: 4 of 90 m^2 [With the shed.]"}
