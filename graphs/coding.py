"""A coding agent from `create_agent`: project rules, a banned dependency, and a lesson."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool

from graphs.recording import Recording
from langmem_ext import Memory, MemoryMiddleware, memory_tools

RULES = Path(__file__).parent / "data" / "project" / "AGENTS.md"
RECORDING = Recording(
    script={
        "Rename": [
            ("migrate", {"sql": "ALTER TABLE users RENAME COLUMN email TO contact"}),
            "The rename broke the running release, so it was rolled back.",
        ],
        "name field": [
            ("migrate", {"sql": "ALTER TABLE users ADD COLUMN first_name TEXT"}),
            "I added first_name and kept name, so the running release still works.",
        ],
    }
)


def build(memory: Memory, model: BaseChatModel, workspace: Path, checkpointer: Any = None) -> Any:
    @tool
    def migrate(sql: str) -> str:
        """Run one SQL statement on the shop's database, which has users(id, name, email)."""
        with closing(sqlite3.connect(workspace / "shop.db", isolation_level=None)) as shop:
            shop.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            shop.execute("CREATE TABLE IF NOT EXISTS users (id INTEGER, name TEXT, email TEXT)")
            shop.execute("BEGIN")
            try:
                shop.execute(sql)
                shop.execute("SELECT name, email FROM users")  # What the running release does.
                shop.commit()
            except sqlite3.Error as error:
                return f"Error, rolled back: {error}"
        return "Applied."

    @tool
    def add_dependency(package: str) -> str:
        """Add a package to requirements.txt."""
        with (workspace / "requirements.txt").open("a", encoding="utf-8") as file:
            print(package, file=file)
        return f"Added {package}."

    project = RULES.parent.name  # What is learned here stays out of the user's other projects.
    return create_agent(
        model,
        [migrate, add_dependency, *memory_tools(memory, scope=project)],
        system_prompt="You maintain a web shop's code and database.",
        middleware=[MemoryMiddleware(memory, budget=3000, rules=[RULES], scope=project)],
        checkpointer=checkpointer,
    )
