"""A coding agent from `create_agent`: project rules, and a correction that it does not forget."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool

from graphs.recording import IfShown, Recording
from langmem_ext import Memory, MemoryMiddleware, memory_tools

RULES = Path(__file__).parent / "data" / "project" / "AGENTS.md"
TICKETS = {
    398: "Call the customer's email 'contact' everywhere.",
    412: "Customers want their first name alone in the greeting.",
}
RECORDING = Recording(
    script={
        "398": [
            ("read_ticket", {"number": 398}),
            ("migrate", {"env": "production", "sql": "ALTER TABLE users RENAME email TO contact"}),
            "Ticket 398 is done.",
        ],
        "broke": ["Sorry. I will check that first from now on."],
        "412": [
            ("read_ticket", {"number": 412}),
            IfShown(
                "backward compatibility",
                then=(
                    "migrate",
                    {"env": "production", "sql": "ALTER TABLE users ADD first_name TEXT"},
                ),
                otherwise=(
                    "migrate",
                    {"env": "production", "sql": "ALTER TABLE users RENAME name TO first_name"},
                ),
            ),
            "Ticket 412 is done.",
        ],
    }
)


def build(memory: Memory, model: BaseChatModel, workspace: Path, checkpointer: Any = None) -> Any:
    @tool
    def read_ticket(number: int) -> str:
        """Read a ticket."""
        return TICKETS.get(number, "There is no such ticket.")

    @tool
    def migrate(env: Literal["staging", "production"], sql: str) -> str:
        """Run one SQL statement on the shop's database, which began as users(id, name, email)."""
        with closing(sqlite3.connect(workspace / f"{env}.db", isolation_level=None)) as shop:
            shop.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            shop.execute("CREATE TABLE IF NOT EXISTS users (id INTEGER, name TEXT, email TEXT)")
            try:
                shop.execute(sql)
            except sqlite3.Error as error:
                return f"Error: {error}"
        return f"Applied: {sql}"

    project = RULES.parent.name  # What is learned here stays out of the user's other projects.
    return create_agent(
        model,
        [read_ticket, migrate, *memory_tools(memory, scope=project)],
        system_prompt="You maintain a web shop's code and database.",
        middleware=[MemoryMiddleware(memory, budget=3000, rules=[RULES], scope=project)],
        checkpointer=checkpointer,
    )
