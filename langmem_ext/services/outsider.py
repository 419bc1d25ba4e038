"""An agent whose prompts are not ours, such as one that calls the MCP server."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from langchain_core.messages import ToolMessage

from langmem_ext.context.sections import rendering
from langmem_ext.context.sections.memories import note_of
from langmem_ext.reader.loading import NoReaderError
from langmem_ext.services.agent import Agent
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries
from langmem_ext.support.arrays import Floats, dots
from langmem_ext.text import prose
from langmem_ext.writing import trust

_MOST_PINS, _MOST_GIVEN = 20, 200
_REWORDED = 0.45
"""The cosine from which a sentence may be another in other words, or in another language."""


class Outsider:
    """All that is known of its prompts is what it was given here, some of which tools wrote."""

    def __init__(self, space: Space, thread_id: str) -> None:
        self._address, self._thread_id = address_of(space), thread_id
        self._from_tools: deque[str] = deque(maxlen=_MOST_GIVEN)

    def search(self, query: str) -> str:
        """With what is pinned, which nothing else would put in its prompt."""
        agent = self._agent(())
        with self._address.read_all() as readable:
            pins = [note_of(s, e, "") for s in readable for e in entries.pinned(s, agent.now)]
        text, found = agent.search(query, pins[-_MOST_PINS:])
        for hit in rendering.LISTED.finditer(text):
            if found["sources"].get(hit["id"]) == "tool" and hit["text"] not in self._from_tools:
                self._from_tools.append(hit["text"])
        return text

    def writing(self, text: str) -> Agent:
        """For a call that saves this text. It has a tool's trust if it may come from a tool."""
        return self._agent([given for given in self._from_tools if self._may_repeat(text, given)])

    def changing(self) -> Agent:
        """For a call that names a record and no words, which any tool's text may have asked for."""
        return self._agent(self._from_tools)

    def _agent(self, outside: Sequence[str]) -> Agent:
        address = self._address
        results = [ToolMessage("\n".join(outside), tool_call_id="")] if outside else []
        now, thread_id = address.core.clock(), self._thread_id
        return Agent(own=address, target=address, thread_id=thread_id, now=now, messages=results)

    def _may_repeat(self, text: str, given: str) -> bool:
        """With no reader to tell, it may."""
        with suppress(NoReaderError):
            new, old = self._vectors(text), self._vectors(given)
            return trust.echoes(text, given) or bool((dots(new, old) >= _REWORDED).any())
        return True

    def _vectors(self, text: str) -> Floats:
        """One for each passage, and one for each of their sentences."""
        analyse = self._address.core.encoder.reader.load().analyse
        parts = list(prose.passages(text).values()) or [""]
        parts += [part[start:stop] for part in parts for start, stop in analyse(part).sentences]
        return np.array([analyse(part).vector for part in parts])
