"""Deciding which of the messages that a run finds in its state are its own."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from langmem_ext.run import authorship, lines
from langmem_ext.run.graphs import Graph
from langmem_ext.run.lines import Line
from langmem_ext.run.owner import Owner
from langmem_ext.storage.origins import PRIVATE
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.support.run_settings import Named

if TYPE_CHECKING:
    from langmem_ext.run.transcript import Transcript


class FirstSight:
    """Its own are those from the user's last messages in the input onwards.

    Earlier ones are history. That is the run's own only in a thread that memory has never seen, or
    where a run of the same origin ended before it reached a writer.
    """

    def __init__(
        self,
        transcript: "Transcript",
        owner: Owner,
        undecided: list[Line],
        graph: Graph | None,
        snapshot: Snapshot,
    ) -> None:
        self._transcript, self._log, self._owner = transcript, transcript.log, owner
        self._lines, self._graph, self._snapshot = undecided, graph, snapshot
        self._checkpointed = bool(graph and graph.checkpoint)
        outer = transcript.outer
        self._given = [
            message
            for message in (graph.given if graph else (line.message for line in undecided))
            if not (outer and (message.id in outer.skipped or outer.line_of(message.id)))
        ]

    def decide(self) -> None:
        lines, log = self._lines, self._log
        if lines and lines[0].answering is None and log.stored:
            with self._snapshot.read() as conn:
                lines[0].answering = log.last_question(conn)
        for line in lines:
            line.by_agent |= line.is_human and any(row.author == "agent" for row in line.origins)
        # An earlier node of this run, or the run that it resumes, may have logged its start.
        if logged := [n for n, line in enumerate(lines) if self._is_of_this_turn(line)]:
            start, handed_over = logged[-1] + 1, set[Line]()
            self._take(lines[start:], {})
        else:
            start, handed_over = self._find_turn()
        for position in logged:
            lines[position].own, lines[position].surely_new = True, self._checkpointed
        self._sort_history(lines[:start], handed_over)

    def _is_of_this_turn(self, line: Line) -> bool:
        return any(row.turn == self._owner.turn for row in line.origins)

    def _find_turn(self) -> tuple[int, set[Line]]:
        """Where the run's own turn starts, and which lines were not in the thread before it."""
        lines, earlier = self._lines, self._in_thread_before()
        given_ids = {message.id for message in self._given} - {None}
        arrived = [
            line
            for line in lines
            if line.message.id in given_ids or not (line.origins or line in (earlier or ()))
        ]
        pairs = authorship.paired(self._given, arrived, from_start=earlier is not None)
        if (graph := self._graph) and graph.caller:
            spoken = self._transcript.spoken(graph)
            for line, message in pairs.items():
                line.by_agent = authorship.by_agent(message, graph=graph, spoken=spoken)
        start = self._start(arrived, pairs, exact=earlier is not None)
        self._take(lines[start:], pairs)
        if earlier is not None:  # Middleware may have put a summary ahead of the input.
            ahead = set(lines[:start]).intersection(arrived).difference(pairs)
            added = [line for line in lines if line in ahead and line.is_human]
            self._transcript.claim(added, graph, surely_new=True)
        return start, set(arrived if earlier is not None else pairs)

    def _in_thread_before(self) -> set[Line] | None:
        """The lines from before this turn. None if that is unknown, or need not be known."""
        graph, log, transcript = self._graph, self._log, self._transcript
        if not graph or not self._checkpointed:
            return set()
        unlogged = [line for line in self._lines if line.said and not line.origins]
        logged = {line.message.id for line in transcript.lines if line not in unlogged}
        awaited = [
            message
            for message in self._given
            if message.type == "human"
            and not (message.id and (message.id in logged or message.id in transcript.skipped))
        ]
        if not unlogged or (awaited and sum(line.is_human for line in unlogged) <= len(awaited)):
            return None
        if log.after:
            with self._snapshot.read() as conn:
                log.load(conn)
            transcript.rematch()
        self._snapshot.release()
        found = graph.beginning(of_resumed_turn=self._owner.continues).messages
        return (
            None if found is None else set(filter(None, map(transcript.line_of, lines.keys(found))))
        )

    def _start(self, arrived: Sequence[Line], pairs: Collection[Line], *, exact: bool) -> int:
        """That of the user's last messages in the input. What comes before them is history."""
        lines = self._lines
        heard = [n for n, line in enumerate(lines) if line in pairs]
        if not heard and exact:
            return lines.index(arrived[0]) if arrived else len(lines)
        if not heard:
            tail = max((n + 1 for n, line in enumerate(lines) if line.origins), default=0)
            return max((n for n in range(tail, len(lines)) if lines[n].is_users), default=tail)
        start = max((n for n in heard if lines[n].is_users), default=heard[-1])
        while start and lines[start - 1] in pairs:
            start -= 1
        return start

    def _take(self, turn: Sequence[Line], pairs: Collection[Line]) -> None:
        """Claim the turn's lines, less any that the log shows to be another run's."""
        graph, given = self._graph, self._given
        last_heard = max((n for n, line in enumerate(turn) if line in pairs), default=-1)
        replies = next((n for n, m in enumerate(reversed(given)) if m.type == "human"), len(given))
        end_of_input = last_heard + 1 + replies if pairs else 0
        asked = next((line for line in reversed(turn[:end_of_input]) if line.is_users), None)
        durable = self._checkpointed and all(line.message.id for line in turn)
        resumes = bool(graph and graph.resumes)
        mine = True
        for position, line in enumerate(turn):
            sent = position < end_of_input
            if line.origins:
                mine = not self._was_anothers(line)
            elif sent and line.is_human:
                # The message that awaits an answer is new even if its words are not.
                mine = (line is asked and not replies) or not self._was_said_elsewhere(line)
            elif line.is_human and resumes:
                mine = not self._was_said_elsewhere(line, only_without_id=True)
            elif not sent and not resumes:
                mine = True
            if mine and sent:
                line.own, line.surely_new = True, self._checkpointed and not resumes
            elif mine:
                signed = line.by_agent
                self._transcript.claim([line], graph, surely_new=durable or not resumes)
                line.by_agent |= signed

    def _was_anothers(self, line: Line) -> bool:
        """Of a message with a logged id. If its text has changed, this run changed it."""
        same = [row for row in line.origins if self._log.says(row, line)]
        mine = (self._log.place.space.id, self._log.place.own.id)
        return bool(same) and not any(
            row.turn == self._owner.turn or (row.fate == "pending" and row.space_id in mine)
            for row in same
        )

    def _was_said_elsewhere(self, line: Line, *, only_without_id: bool = False) -> bool:
        rows = [r for r in self._log.by_words(line) if not (only_without_id and r.message_id)]
        here = self._log.place.space.id
        if any(r.fate == "pending" or (r.space_id, r.fate) == (here, None) for r in rows):
            return False
        line.origins = rows
        return bool(rows)

    def _sort_history(self, history: Sequence[Line], handed_over: Collection[Line]) -> None:
        log, spoken = self._log, [line for line in history if line.said and not line.own]
        for line in spoken:
            line.origins = line.origins or log.by_words(line)
        unknown = [line for line in spoken if not line.origins]
        if any(line.is_human for line in unknown):
            named = self._owner.thread_id is not None
            with self._snapshot.read() as conn:
                if named:
                    log.search_others(conn)
                log.search_other_threads(
                    conn, [x for x in unknown if not log.by_id(x)], named=named
                )
            for line in unknown:
                line.origins = log.by_id(line) or log.by_words(line)
        seen = log.after or any(row.turn != self._owner.turn for row in log.rows)
        seen = seen or any(log.by_id(line) and not self._is_of_this_turn(line) for line in spoken)
        strays = [x for x in unknown if x.is_human and not x.origins and x not in handed_over]
        adopts = not seen
        if strays and self._graph:
            self._snapshot.release()
            settings = self._graph.earlier_settings()
            adopts &= self._graph.records_its_settings and not log.place.space.shared
            adopts &= all(map(self._owner.could_have_named, settings))
            private = any(Named.of({"configurable": each}).mode in PRIVATE for each in settings)
            for line in strays:
                line.stray = None if adopts else "off" if private else "stray"
        mine, taken_over = adopts, False
        for line in history:
            if line.own:  # The replies that follow are this turn's, unless it is a summary.
                mine, taken_over = self._is_of_this_turn(line), False
                continue
            if line.origins:
                mine, taken_over = self._awaits_a_writer(line), True
            elif line.is_human:
                mine, taken_over = adopts, line not in handed_over
            line.own, line.surely_new, line.taken_over = mine, mine, taken_over

    def _awaits_a_writer(self, line: Line) -> bool:
        """Whether a run of the same origin brought it, and ended before it could be stored."""
        here = self._log.place.space.id
        pending = all((row.fate, row.space_id) == ("pending", here) for row in line.origins)
        return pending and self._owner.mode == "on"
