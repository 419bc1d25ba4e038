"""The one way in for all that a run keeps: episodes, the log of messages, its trace and results.

In a private mode nothing passes but the log, which holds no text.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from langmem_ext.context.prompt import Footprint
from langmem_ext.errors import StorageError
from langmem_ext.jobs import summaries
from langmem_ext.reader.context import Context
from langmem_ext.records import Entry
from langmem_ext.run.lines import Line
from langmem_ext.run.owner import Owner
from langmem_ext.run.screening import Screen, Verdict
from langmem_ext.run.thread_log import ThreadLog, sighting
from langmem_ext.run.transcript import Transcript
from langmem_ext.storage import entries, origins, sightings, spaces, traces
from langmem_ext.storage.database import Connection
from langmem_ext.storage.origins import PRIVATE, Fate, Origin
from langmem_ext.storage.sightings import Sighting
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.writing.observe import episodes
from langmem_ext.writing.observe.episodes import Batch, Heard, Occasion
from langmem_ext.writing.observe.identity import Identities

logger = logging.getLogger("langmem_ext")

_CONTEXT_LINES = 24


@dataclass(kw_only=True)
class Plan:
    """One write."""

    heard: list[Line] = field(default_factory=list)
    """The lines of `batch`, by position."""
    batch: Batch | None = None
    marks: dict[Line, Verdict] = field(default_factory=dict)
    """The lines that are only logged."""
    footprint: Footprint | None = None


@dataclass(frozen=True)
class Written:
    episodes: Sequence[Entry] = ()
    trace_id: str | None = None


def plan(
    owner: Owner,
    transcript: Transcript,
    screen: Screen,
    occasion: Occasion,
    *,
    stores: bool,
    unsettled: Collection[Line] = (),
) -> Plan:
    """Unless it `stores`, the run's messages are logged for the writer that will follow.

    Middleware may yet rewrite the `unsettled` ones.
    """
    log, found = transcript.log, Plan()
    edited = {line for line in transcript.lines if not line.own and _replaced(log, line)}
    verdicts = screen.verdicts | {line: Verdict(line.said) for line in edited}
    kept: dict[Line, Verdict] = {}
    for line in transcript.lines:
        if line.stray:
            found.marks[line] = Verdict(fate=line.stray)
        elif (verdict := verdicts.get(line)) is None:
            continue
        elif owner.mode != "on":
            found.marks[line] = Verdict(fate=owner.mode)
        elif verdict.fate:
            found.marks[line] = verdict
        elif stores and (line not in unsettled or _is_logged(log, line)):
            kept[line] = verdict
        elif line.own and (line.is_human or (stores and _is_a_final_reply(line))):
            found.marks[line] = Verdict(fate="pending")
    found.marks = {x: v for x, v in found.marks.items() if not _is_logged(log, x, v.fate)}
    if kept:
        found.heard, found.batch = _batch(owner, transcript, kept, occasion)
    return found


def write(owner: Owner, log: ThreadLog, planned: Plan) -> Written | None:
    """Carry out a plan in one transaction. None means that the log had changed: plan again."""
    if owner.mode != "on":
        planned = Plan(marks=planned.marks)
    if not (planned.batch or planned.marks or planned.footprint):
        return Written()
    try:
        return _write(owner, log, planned)
    except StorageError as error:
        if not planned.footprint:
            raise
        logger.warning("The turn goes on without a trace: %s", error)
        marks = {line: mark for line, mark in planned.marks.items() if mark.fate != "pending"}
        return write(owner, log, replace(planned, footprint=None, marks=marks))


def _write(owner: Owner, log: ThreadLog, planned: Plan) -> Written | None:
    core, place, batch, footprint = owner.core, log.place, planned.batch, planned.footprint
    used = {shown.space_id for shown in footprint.recalled} if footprint else set()
    involved = {place.own.id, *used, *([place.space.id, place.target.member] if batch else ())}
    stored: list[Entry] = []
    logged: dict[Line, Origin] = {}
    trace_id, summarize = None, False
    with core.db.write() as conn, ExitStack() as stack:
        held = {}
        if len(ids := set(filter(None, involved))) > 1:
            held = spaces.by_ids(conn, ids, hold=True)
        own = space = None
        if batch:
            change = stack.enter_context(
                core.writer.change(place.target, "conversation", conn=conn)
            )
            space, own = change.space, change.space if place.space.id == place.own.id else None
            if space.version != log.version + 1 and (
                origins.last_seq(space, log.thread_id) != log.last_seq
            ):
                change.discard()
                return None
            stored, rows = episodes.store(change, batch)
            logged = {planned.heard[position]: row for position, row in rows.items()}
        own = own or _hold(conn, place.own.id, for_a_change=bool(planned.marks))
        logged |= _log_marks(owner, log, own, planned.marks)
        settled = [row for line in logged for row in _pending(log, line)]
        origins.remove(conn, settled)
        if footprint:
            traces.keep_results(own, footprint.results, core.clock())
            trace_id = core.trace_id(own.id, _leave_trace(own, held, footprint))
            summarize = _ask_for_a_summary(owner, own, footprint)
    if summarize or (batch and change.left_work):
        core.worker.wake()
    log.drop(settled)
    log.add(logged.values())
    if space or (own.id == place.space.id and own.version == log.version + 1 and planned.marks):
        log.version = (space or own).version
    for line, row in logged.items():
        line.origins, line.stray = log.by_id(line) or [row], None
    return Written(stored, trace_id)


def _batch(
    owner: Owner, transcript: Transcript, kept: dict[Line, Verdict], occasion: Occasion
) -> tuple[list[Line], Batch | None]:
    log, writer = transcript.log, owner.core.writer
    heard = [_heard(line, verdict) for line, verdict in kept.items()]
    lines = list(kept)
    fresh = {n: _replaced(log, line) for n, line in enumerate(lines) if not _is_logged(log, line)}
    if doubtful := [n for n in fresh if not lines[n].surely_new and not fresh[n]]:
        new = _not_resent(owner, transcript, lines[doubtful[-1]], occasion)
        for resent in (n for n in doubtful if lines[n] not in new):
            lines[resent].origins = log.by_words(lines[resent])
            del fresh[resent]
    writer = replace(writer, encoder=writer.encoder.impatient())
    space, thread_id = log.place.space, log.thread_id
    before = partial(_context_of, lines[0], owner, transcript)
    return lines, episodes.prepare(writer, space, thread_id, before, heard, fresh, occasion)


def _context_of(first: Line, owner: Owner, transcript: Transcript) -> Context:
    """Only what is stored in this space may colour how a message is read."""
    log = transcript.log
    if not (earlier := transcript.lines[: transcript.lines.index(first)][-_CONTEXT_LINES:]):
        return episodes.context_after(owner.core.writer, log.place.space, log.stored)
    return Context.of(
        ("agent" if line.by_agent else line.said.source, line.said.text)
        for line in earlier
        if line.said and any(_is_stored_here(log, row) for row in line.origins)
    )


def _heard(line: Line, verdict: Verdict) -> Heard:
    assert verdict.said
    said, prompt = verdict.said, line.prompt
    if prompt and said.source == "agent":
        said = said._replace(shown=tuple(dict.fromkeys([*said.shown, *prompt.record_ids])))
    of_the_turn = line.own and not line.taken_over
    return Heard(said, line.answering, verdict.borrowed, of_the_turn, prompt is not None)


def _not_resent(owner: Owner, transcript: Transcript, last: Line, occasion: Occasion) -> set[Line]:
    """Of the lines up to `last`, those that a host which keeps no ids has not sent before."""
    log = transcript.log
    sent = [
        line
        for line in transcript.lines[: transcript.lines.index(last) + 1]
        if line.said and (line.own or any(_is_stored_here(log, row) for row in line.origins))
    ]
    return {sent[position] for position in new_among(log, sent, occasion, owner)}


def new_among(
    log: ThreadLog, sent: Sequence[Line], occasion: Occasion, owner: Owner
) -> dict[int, Sighting | None]:
    """By position, the lines that the place's space lacks, each with the message it replaces."""
    heard = [Heard(line.said, line.answering) for line in sent if line.said]
    identities = Identities(log.place.space.secret, owner.core.writer.masker)
    return episodes.find_new(identities, log.stored, heard, occasion, owner.core.clock())


def _is_stored_here(log: ThreadLog, row: Origin) -> bool:
    return (row.space_id, row.fate) == (log.place.space.id, None)


def _is_logged(log: ThreadLog, line: Line, fate: Fate | None = None) -> bool:
    """Whether its present text has been stored here or, given a fate, logged with that one."""
    rows = line.origins if line.surely_new or not fate else [*line.origins, *log.by_words(line)]
    if fate == "pending":
        return any(log.says(row, line) for row in line.origins) or any(r.fate == fate for r in rows)
    return any(
        (row.fate == fate if fate else _is_stored_here(log, row)) and log.says(row, line)
        for row in rows
    )


def _replaced(log: ThreadLog, line: Line) -> Sighting | None:
    """The stored message that this is an edit of."""
    if not line.said or any(log.says(row, line) for row in line.origins):
        return None
    earlier = [
        row
        for row in line.origins
        if _is_stored_here(log, row) and not row.abandoned and row.thread_id == log.thread_id
    ]
    return sighting(max(earlier, key=lambda row: row.seq)) if earlier else None


def _is_a_final_reply(line: Line) -> bool:
    return bool(line.said and line.said.source == "agent" and not line.said.calls_tools)


def _pending(log: ThreadLog, line: Line) -> list[Origin]:
    rows = line.origins if line.surely_new else [*line.origins, *log.by_words(line)]
    return [row for row in rows if (row.fate, row.space_id) == ("pending", log.place.own.id)]


def _hold(conn: Connection, space_id: int, *, for_a_change: bool) -> StoredSpace:
    found = spaces.lock(conn, space_id) if for_a_change else spaces.by_id(conn, space_id, hold=True)
    if found is None:
        raise spaces.erased()
    return found


def _log_marks(
    owner: Owner, log: ThreadLog, own: StoredSpace, marks: dict[Line, Verdict]
) -> dict[Line, Origin]:
    identities, rows = Identities(own.secret, owner.core.writer.masker), {}
    for (line, mark), seq in zip(marks.items(), own.take_seqs(len(marks)), strict=True):
        assert line.said
        # A thread with no id is named for its opening words, and a window of it for others.
        unnamed = owner.thread_id is None and mark.fate in PRIVATE
        of_this_run = (line.own and not line.taken_over) and (
            mark.fate not in PRIVATE or owner.mode != "on"
        )
        rows[line] = Origin(
            space_id=own.id,
            thread_id="" if unnamed else log.thread_id,
            seq=seq,
            message_id=line.said.id,
            digest=identities.stored(line.said.source, line.text, line.answering or ""),
            at=0,
            fate=mark.fate,
            author="agent" if line.by_agent else line.said.source,
            turn=(owner.turn or None) if of_this_run else None,
            run_space=log.place.run_space,
            borrowed=mark.borrowed,
        )
    origins.add(own.conn, list(rows.values()))
    return rows


def _leave_trace(own: StoredSpace, held: dict[int, StoredSpace], footprint: Footprint) -> int:
    number = traces.add(own, footprint.thread_id, footprint.at, footprint.summary, footprint.state)
    used = defaultdict(list)
    for shown in footprint.recalled:
        used[shown.space_id].append(shown.record_id)
    for space_id, ids in sorted(used.items()):
        if space := own if space_id == own.id else held.get(space_id):
            entries.count_recall(space, ids)
    return number


def _ask_for_a_summary(owner: Owner, own: StoredSpace, footprint: Footprint) -> bool:
    writer, thread_id = owner.core.writer, footprint.thread_id
    if not (footprint.last_dropped and thread_id and "summarize" in writer.job_kinds):
        return False
    digests = set(Identities(own.secret, writer.masker).of_message(footprint.last_dropped))
    through = max(sightings.seqs_of(own, thread_id, digests), default=0)
    return summaries.request(own, thread_id, through)
