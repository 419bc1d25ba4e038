"""Tables and notes, through the loaders and the chunking that `Documents` uses."""

import io
import zipfile
from pathlib import Path

import docx
import pytest

from langmem_ext.documents.chunking import chunks_of
from langmem_ext.documents.loaders import load

ROWS = [("name", "flow", "price"), *((f"pump-{n}", f"{n} l/s", f"{n}0 euros") for n in range(200))]


def chunks(name, data):
    sections = load(Path(name), data.encode() if isinstance(data, str) else data)
    return [chunk["text"] for chunk in chunks_of("docs", name, name, sections)]


def saved(document):
    document.save(data := io.BytesIO())
    return data.getvalue()


def as_docx():
    table = (document := docx.Document()).add_table(0, 3)
    for row in ROWS:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    return saved(document)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (",name,price\n0,Kettle,20\n1,Pan,9\n", "0\nname: Kettle\nprice: 20"),
        (",name\n0,Kettle\n1,Pan\n", "0\nname: Kettle"),
        ("name,price\nKettle,20\nPan,9,and,a,long,tail\nPot,5\n", "name: Kettle\nprice: 20"),
    ],
)
def test_a_csvs_header_is_found_beside_an_index_or_a_long_row(text, first):
    assert chunks("a.csv", text)[0] == first


@pytest.mark.parametrize("kind", ["md", "html", "docx"])
def test_each_part_of_a_long_table_has_its_header(kind):
    cells = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in ROWS)
    forms = {
        "md": lambda: "Our pumps.\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in ROWS),
        "html": lambda: f"<p>Our pumps.</p><table>{cells}</table>",
        "docx": as_docx,
    }

    (passage,) = [text for text in chunks(f"a.{kind}", forms[kind]()) if "pump-150 " in text]

    assert passage.count("name | flow | price") == 1


def test_a_cell_that_spans_keeps_the_others_in_their_columns():
    page = (
        "<table><tr><th>Line</th><th>To</th><th>At</th></tr>"
        "<tr><td rowspan=2><p>North</p></td><td>Hull</td><td>14:00</td></tr>"
        "<tr><td>York</td><td>16:00</td></tr><tr><td colspan=2>Last</td><td>23:00</td></tr></table>"
    )

    (text,) = chunks("a.html", page)

    assert [[cell.strip() for cell in line.split("|")][:3] for line in text.splitlines()] == [
        ["Line", "To", "At"],
        ["North", "Hull", "14:00"],
        ["North", "York", "16:00"],
        ["Last", "", "23:00"],
    ]


def test_a_footnote_is_read():
    (document := docx.Document()).add_paragraph("Entry costs five pounds.")
    word = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    note = (
        "<w:footnote><w:p><w:r><w:t>Fees are waived for charities.</w:t></w:r></w:p></w:footnote>"
    )
    with zipfile.ZipFile(data := io.BytesIO(saved(document)), "a") as archive:
        archive.writestr(
            "word/footnotes.xml", f'<w:footnotes xmlns:w="{word}">{note}</w:footnotes>'
        )

    assert chunks("a.docx", data.getvalue()) == [
        "Entry costs five pounds.",
        "Fees are waived for charities.",
    ]
