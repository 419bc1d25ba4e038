import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from langmem_ext import Memory


@pytest.mark.asyncio
async def test_a_coding_agent_shares_the_memory_with_an_agents_trust(tmp_path):
    with Memory(tmp_path / "memory.db") as memory:
        acme = memory.tenant("acme")
        shop = acme.user("ana", scope="shop")
        rule = shop.remember("Never use the requests library", pinned=True)
        acme.user("ana", scope="blog").remember("The blog's tests run with tox")
        flags = ["mcp", "--user", "ana", "--tenant", "acme", "--scope", "shop"]
        server = StdioServerParameters(
            command=sys.executable,
            args=["-m", "langmem_ext.cli", *flags],
            cwd=tmp_path,
            env=dict(os.environ),
        )

        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            await client.call_tool("save_memory", {"text": "The tests run with make check"})
            found = await client.call_tool("search_memory", {"query": "How do the tests run?"})
            await client.call_tool("forget_memory", {"id": rule.id})
            missing = await client.call_tool("update_memory", {"id": "nothing", "text": "x"})

        assert {tool.name.split("_")[0] for tool in tools} == {"search", "save", "update", "forget"}
        text = found.content[0].text
        assert ("make check" in text, "requests" in text, "tox" in text) == (True, True, False)
        assert missing.is_error
        assert "nothing" in missing.content[0].text
        assert {record.text: record.source for record in shop.records()} == {
            "Never use the requests library": "user",
            "The tests run with make check": "agent",
        }
