"""What the calls of one run share, so that each thing is read and decided once."""

import hashlib
import threading
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.run import branching, lines
from langmem_ext.run.erased import Erasures
from langmem_ext.run.graphs import Graph
from langmem_ext.run.lines import Line
from langmem_ext.run.owner import Owner
from langmem_ext.run.places import Place
from langmem_ext.run.prefixes import Prefix
from langmem_ext.run.reviews import Reviews
from langmem_ext.run.screening import Standing, standings
from langmem_ext.run.thread_log import ThreadLog
from langmem_ext.run.transcript import Transcript
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.storage.turn_state import TurnState
from langmem_ext.text import messages as chat


@dataclass(frozen=True)
class Destination:
    """Where one node, middleware or tool was told to read and write."""

    space: Address | str | None = None
    """A shared space or its name, or a user's space. None is the run's user's."""
    scope: str | None = None
    """It outranks the run's."""


class RunState:
    """It lives as long as the run's outermost graph. Hold `lock` to use it."""

    def __init__(self, owner: Owner) -> None:
        self.owner, self.lock, self.erasures = owner, threading.RLock(), Erasures(owner.core)
        self.places: dict[Destination, Place] = {}
        self.watched: WeakKeyDictionary[Any, set[Destination]] = WeakKeyDictionary()
        """By graph, the destinations that get its last messages when it ends."""
        self.notes: dict[Hashable, Note] | None = None
        """The memories that its prompts have held. None until it has made one."""
        self.last_prompts: WeakKeyDictionary[Any, dict[Destination, TurnState]]
        self.last_prompts = WeakKeyDictionary()
        """By graph. Sub-agents share their thread's traces, and a private run leaves none."""
        self.unanswered: WeakSet[Any] = WeakSet()
        """The graphs whose last call to a model has failed."""
        self.reviews = Reviews()
        self._logs: dict[tuple[int, str], ThreadLog] = {}
        self._transcripts: WeakKeyDictionary[Any, dict[ThreadLog, Transcript]] = WeakKeyDictionary()
        self._prefixes: dict[Transcript, tuple[Prefix, list[Line]]] = {}

    def transcript(
        self,
        snapshot: Snapshot,
        place: Place,
        graph: Graph | None,
        messages: Sequence[Any],
        outer: Transcript | None = None,
    ) -> Transcript:
        """That of one graph, as it stands with these messages and as it is logged in one place."""
        thread_id = outer.log.thread_id if outer else self.owner.thread_id or _named_by(messages)
        key, prefix = (place.space.id, thread_id), None
        if key not in self._logs:
            if graph and graph.checkpoint and not graph.parent:
                prefix = Prefix(self.owner.core.db, key, messages)
            log = ThreadLog(place, thread_id)
            with snapshot.read() as conn:
                log.load(conn, prefix.last_seq if prefix else 0)
            if graph and branching.follow(self.owner, log, graph.root, messages, snapshot):
                with snapshot.read() as conn:
                    log.load(conn, log.after)
            self._logs[key] = log
        log, known = (
            self._logs[key],
            self._transcripts.setdefault(graph.loop if graph else self, {}),
        )
        if (transcript := known.get(log)) is None:
            skipped: Collection[Hashable] = outer.skipped if outer else ()
            if prefix:
                skipped = set(lines.keys(messages[: prefix.length]))
            transcript = Transcript(self.owner, log, outer, skipped)
        transcript.update(messages, graph, snapshot)
        known[log] = transcript
        if prefix:
            first_own = next((n for n, line in enumerate(transcript.lines) if line.own), 0)
            self._prefixes[transcript] = (prefix, transcript.lines[:first_own])
        return transcript

    def note_stored(self, transcript: Transcript) -> None:
        """The next run need not look at what came before this one, if that is all stored here."""
        if (transcript := transcript.outer or transcript) not in self._prefixes:
            return
        (prefix, earlier), log = self._prefixes[transcript], transcript.log
        later = set(transcript.lines).difference(earlier)
        seqs = [r.seq for line in later for r in line.origins if r.space_id == log.place.space.id]
        if not seqs:
            return
        del self._prefixes[transcript]
        admitted = set(standings(earlier, log.place)) <= {Standing.ADMITTED, Standing.NEUTRAL}
        if admitted and all(
            row.thread_id == log.thread_id and row.fate is None and log.says(row, line)
            for line in earlier
            for row in line.origins
        ):
            prefix.extend(prefix.length + len(earlier), min(seqs) - 1)


def _named_by(messages: Sequence[Any]) -> str:
    """With no thread id, a conversation is known by how it begins."""
    if opening := next((said for m in messages for said in chat.read([m], cut=True)), None):
        return f"chat-{hashlib.blake2b(opening.text.encode(), digest_size=4).hexdigest()}"
    return ""
