"""A smoke test at the oldest version of each dependency: `python -m tests.floors`."""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SMOKE = [
    "tests/integrations/test_graphs.py",
    "tests/integrations/test_branches.py",
    "tests/integrations/test_authorship.py",
    "tests/integrations/test_tools.py",
    "tests/documents/test_documents.py::test_each_format_is_split_by_its_structure_and_cited",
    "tests/integrations/test_store.py::test_items_are_put_replaced_and_deleted",
]
TOOLS = [
    "pytest",
    "pytest-asyncio",
    "pytest-timeout",
    "hypothesis",
    "python-docx",
]
TOOLS += ["langgraph-checkpoint-sqlite", "langmem", "langchain-tests"]


def main():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    rounds = [
        ([*project["dependencies"], *extras["postgres"], *TOOLS], SMOKE),
        # This extra needs a later pydantic than the rest does, so it comes last.
        (extras["mcp"], ["tests/server/test_mcp.py", "-k", "awaits_approval"]),
    ]
    with tempfile.TemporaryDirectory() as folder:
        python, uv = f"{folder}/bin/python", [sys.executable, "-m", "uv", "-q"]
        subprocess.run([*uv, "venv", "-p", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "-p", python, "--no-deps", "-e", ROOT], check=True)
        pytest = [python, "-m", "pytest", "-q", "-k", "not (postgres or deepagents or supervisor)"]
        for wanted, tests in rounds:
            floors = [re.sub(r">=([^,]+).*", r"==\1", requirement) for requirement in wanted]
            subprocess.run([*uv, "pip", "install", "-p", python, *floors], check=True)
            if failed := subprocess.run([*pytest, *tests], cwd=ROOT).returncode:
                return failed
    return 0


if __name__ == "__main__":
    sys.exit(main())
