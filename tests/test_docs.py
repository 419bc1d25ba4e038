import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import langmem_ext
from langmem_ext.cli.parser import COMMANDS
from langmem_ext.context.budget import SHARES
from tests.helpers import FakeModel

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix().removeprefix("docs/"): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"llm": FakeModel(), "tools": []}

    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)

    names["memory"].close()
    assert (tmp_path / "memory.db").exists()


@pytest.mark.extended
def test_the_command_line_example_runs(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "\n".join(blocks("cli.md", "sh"))

    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        check=True,
        timeout=200,
        stdout=subprocess.PIPE,
    )

    assert b"Invoices go out on Mondays" in done.stdout.rpartition(b"passages")[2]
    assert b"1 of 1 prompts passed" in done.stdout
    assert "no calls before ten" in (tmp_path / "MEMORY.md").read_text()


def test_the_command_table_matches_the_help():
    assert [
        name
        for name, (_, summary, _) in COMMANDS.items()
        if f"| `{name}` | {summary} |" not in PAGES["cli.md"]
    ] == []


def test_the_table_of_shares_matches_the_code():
    assert [
        name
        for name, (low, high) in SHARES.items()
        if f"| `{name}` | {low:g} | {high:g}" not in PAGES["context.md"]
    ] == []


def test_the_api_page_names_everything_public():
    names = set(langmem_ext.__all__) - {"Memory", "Space"}
    for cls in (getattr(langmem_ext, name) for name in langmem_ext.__all__):
        if dataclasses.is_dataclass(cls):
            names |= {field.name for field in dataclasses.fields(cls)}
    for cls in (
        langmem_ext.Memory,
        langmem_ext.Space,
        langmem_ext.Documents,
        langmem_ext.ContextNode,
    ):
        names |= {n for n in vars(cls) if n[0] != "_" and not (n[0] == "a" and n[1:] in vars(cls))}

    assert sorted(names - set(re.findall(r"\w+", PAGES["api.md"]))) == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else (ROOT / "docs" / page).parent

    broken = []
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        path = folder / (target or Path(page).name)
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        anchors = ["", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)]
        broken += [] if path.exists() and anchor in anchors else [f"{target}#{anchor}"]

    assert broken == []
