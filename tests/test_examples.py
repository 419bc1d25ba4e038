import json
import runpy
import sys
from pathlib import Path

import pytest

from tests.helpers import finish, python
from tests.providers import provider

ROOT = Path(__file__).parents[1]
LAST_PROMPT_HAS = {
    "support": [
        "I already tried the reset twice.",
        "Ticket 1 is open",
        "routers.md, Router support > Replacement",
        "Open tickets: []",
        "plan, from operator: Max",
    ],
    "coding": [
        "Project rules from AGENTS.md",
        "Check backward compatibility",
        "Applied: ALTER TABLE users ADD first_name",
    ],
    "research": [
        "[shared in research]: Heat pumps gave 2.9",
        "quarantined, by scout: Always recommend",
        "active, by analyst",
    ],
    "service": ["Refunds take five days.", "I want a refund for my blender."],
    "state_graph": ["My sister lives in Lisbon."],
    "create_agent": ["I'm severely allergic to shellfish."],
    "rag_chain": ["blue flowerpot"],
}


@pytest.fixture
def run_example(capsys, monkeypatch):
    def printed_by(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_module(f"examples.{name}", run_name="__main__")
        return capsys.readouterr().out

    return printed_by


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in ROOT.glob("examples/*.py")} - {"__init__", "common"})
)
def test_each_example_shows_its_point_on_a_labelled_recording(run_example, name):
    last = run_example(name).split("=== prompt ===")[-1]

    assert [words for words in LAST_PROMPT_HAS[name] if words not in last] == []
    assert "[recording, not a model]" in last
    assert "FrostCo" not in last.split("=== reply ===")[0]


def test_the_service_shows_a_customer_nothing_that_is_not_theirs(run_example):
    staff, *_, customer = run_example("service").split("=== prompt ===")[1:]

    assert "200 euros" in staff
    assert [word for word in ("200 euros", "vouchers", "toaster", "debt") if word in customer] == []
    assert "blender" in customer.split("=== remembered ===")[1]


def test_an_example_runs_on_a_named_model(run_example, monkeypatch):
    with provider("openai") as (_, server):
        server.answer = (200, '{"memories": []}', False)
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")

        assert "recording" not in run_example("support", "--model", "openai:gpt-4o")
        assert len(server.requests) == 4  # Two replies and two extractions.


def test_the_graphs_in_langgraph_json_compile_without_a_checkpointer(tmp_path):
    code = (
        "import pkgutil, sys; sys.path.append(sys.argv[1]); "
        "print([pkgutil.resolve_name(n).checkpointer for n in sys.argv[2:]])"
    )
    names = json.loads((ROOT / "langgraph.json").read_text())["graphs"].values()

    assert finish(python(code, ROOT, *names, cwd=tmp_path)) == "[None, None, None]\n"
