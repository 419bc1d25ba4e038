"""One graph's messages, sorted into those that this run brought and those that it found."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from langmem_ext.run import authorship, lines
from langmem_ext.run.first_sight import FirstSight
from langmem_ext.run.graphs import Graph
from langmem_ext.run.lines import Line, Prompts
from langmem_ext.run.owner import Owner
from langmem_ext.run.thread_log import ThreadLog
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.text import messages as chat


class Transcript:
    """Whose a message is gets decided when the run first sees it. Later ones are the run's own.

    It holds no `Graph`, so that it does not keep a finished run alive.
    """

    def __init__(
        self,
        owner: Owner,
        log: ThreadLog,
        outer: "Transcript | None",
        skipped: Collection[Hashable],
    ) -> None:
        """`outer` is the outermost graph's, if this is a subgraph's. `skipped` need no look."""
        self.log, self.outer, self.skipped = log, outer, skipped
        self.lines: list[Line] = []
        self.prompts: Prompts | None = None
        """None until the run has made a prompt."""
        self._owner = owner
        self._by_key: dict[Hashable, Line] = {}
        self._contents: dict[Hashable, tuple[object, object]] = {}
        self._begun = False

    def update(self, messages: Sequence[Any], graph: Graph | None, snapshot: Snapshot) -> None:
        keyed = [
            (key, position)
            for position, key in enumerate(lines.keys(messages))
            if key not in self.skipped
        ]
        changed = [(k, p) for k, p in keyed if self._contents.get(k) != _content(messages[p])]
        fresh = self._read(messages, changed)
        self.lines = [self._by_key[key] for key, _ in keyed]
        if self._begun:
            self.claim(fresh, graph, surely_new=True)
        else:
            FirstSight(self, self._owner, fresh, graph, snapshot).decide()
            self._begun = True

    def line_of(self, key: Hashable) -> Line | None:
        return self._by_key.get(key)

    def signed(self, messages: Sequence[Any]) -> list[Any]:
        """A copy in which each human message that is not the user's says so.

        These may differ from the state's, as when middleware adds one for a single call.
        """
        keys = lines.keys(messages)
        present = {self._by_key.get(key) for key in keys}
        intact = next((line for line in reversed(self.lines) if line.is_users), None) in present

        def is_agents(key: Hashable) -> bool:
            line = self._by_key.get(key)
            return line.by_agent if line else intact and key not in self.skipped

        pairs = zip(keys, messages, strict=True)
        return [authorship.signed(chat.convert(m)) if is_agents(key) else m for key, m in pairs]

    def witnessed(self, messages: Sequence[Any]) -> list[BaseMessage]:
        """As `signed`, and less what other runs' users said, which no tool call may quote."""
        standing = [self._by_key.get(key) for key in lines.keys(messages)]
        place = self.log.place
        return [
            chat.convert(message)
            for message, line in zip(self.signed(messages), standing, strict=True)
            if not line or not line.is_users or line.own or any(map(place.admits, line.origins))
        ]

    @property
    def other_threads(self) -> set[str]:
        """Those that its messages were copied from."""
        found = {row.thread_id for line in self.lines for row in line.origins}
        return found - {self.log.thread_id}

    def note_prompt(self, held_private: bool, record_ids: Sequence[str]) -> None:
        before = self.prompts or Prompts()
        ids = dict.fromkeys([*before.record_ids, *record_ids])
        self.prompts = Prompts(before.held_private or held_private, tuple(ids))

    def rematch(self) -> None:
        """After the log was read again."""
        for line in self.lines:
            line.origins = self.log.by_id(line) or line.origins

    def spoken(self, graph: Graph) -> list[str]:
        """What the user has said in this run."""
        if caller := graph.root.caller:
            heard = [message.text for message in caller.root.given if chat.is_users(message)]
            return heard + authorship.other_input(caller)
        said = (self.outer.lines if self.outer else []) if graph.parent else self.lines
        return [x.text for x in said if x.own and x.is_users] + authorship.other_input(graph)

    def _read(self, messages: Sequence[Any], changed: Sequence[tuple[Hashable, int]]) -> list[Line]:
        """Make the lines of new and rewritten messages. Return those that nothing is known of."""
        if not changed:
            return []
        # A reply notes what its turn's searches had found, so reading begins with the turn.
        turn = (
            p for p in range(changed[0][1], -1, -1) if chat.convert(messages[p]).type == "human"
        )
        start, fresh = next(turn, 0), []
        read = lines.read(messages[start:], self._owner.core.writer.masker, messages[:start][-2:])
        for key, position in changed:
            line = read[position - start]
            line.origins, line.prompt = self.log.by_id(line), self.prompts
            outer = self.outer and self.outer.line_of(key)
            if outer and (outer.text, outer.is_human) == (line.text, line.is_human):
                line = outer
            elif was := self._by_key.get(key) or outer:
                line.own, line.surely_new, line.by_agent = was.own, was.surely_new, was.by_agent
                line.origins, line.prompt = line.origins or was.origins, was.prompt
                line.taken_over = was.taken_over
            else:
                fresh.append(line)
            self._by_key[key], self._contents[key] = line, _content(messages[position])
        return fresh

    def claim(self, made: Sequence[Line], graph: Graph | None, *, surely_new: bool) -> None:
        """Take messages that the graph's nodes have added for this run's own."""
        for line in made:
            if graph and line.is_human:
                position = self.lines.index(line)
                line.by_agent = authorship.by_agent(
                    line.message,
                    graph=graph,
                    spoken=self.spoken(graph),
                    follows_a_tool=position > 0 and self.lines[position - 1].message.type == "tool",
                )
            line.own, line.surely_new = True, surely_new


def _content(raw: Any) -> tuple[object, object]:
    message = chat.convert(raw)
    return message.content, vars(message).get("tool_calls")
