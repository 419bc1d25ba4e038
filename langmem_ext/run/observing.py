"""Storing a conversation that the host hands over outside any graph."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from langmem_ext.core import Address
from langmem_ext.records import Entry
from langmem_ext.run import gate, places
from langmem_ext.run.lines import Line
from langmem_ext.run.owner import Owner
from langmem_ext.run.places import Place
from langmem_ext.run.screening import Screen, Verdict
from langmem_ext.run.thread_log import ThreadLog
from langmem_ext.run.transcript import Transcript
from langmem_ext.storage import spaces
from langmem_ext.storage.origins import PRIVATE, Origin
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.writing.observe import alignment, episodes
from langmem_ext.writing.observe.episodes import Heard, Occasion


def observe(
    address: Address, thread_id: str, lines: Sequence[Line], occasion: Occasion
) -> Sequence[Entry]:
    """Store what is new, less what a private run or another scope has had. Return the episodes."""
    core, lines = address.core, [line for line in lines if line.said]
    owner = Owner(core=core, user_id=address.name, thread_id=thread_id)
    with Snapshot(core.db) as snapshot:
        log = ThreadLog(_place(snapshot, address), thread_id)
        while True:
            with snapshot.read() as conn:
                log.load(conn)
                if lines[0].answering is None and log.stored:
                    lines[0].answering = log.last_question(conn)
            snapshot.release()
            if written := gate.write(owner, log, _plan(owner, log, lines, occasion)):
                return written.episodes


def _place(snapshot: Snapshot, address: Address) -> Place:
    if not address.shared:
        return replace(places.find(snapshot, address, address, address), run_space=None)
    target = address.target()
    with snapshot.read() as conn:
        found = spaces.by_ids(conn, {target.space_id, target.member or target.space_id})
    if len(found) < 1 + bool(target.member):
        raise spaces.erased()
    space, user = found[target.space_id], found.get(target.member or 0)
    return Place(space=space, user=user, own=user or space)


def _plan(owner: Owner, log: ThreadLog, lines: Sequence[Line], occasion: Occasion) -> gate.Plan:
    verdicts = {line: Verdict(line.said) for line in lines}
    if not log.is_plain:
        _attribute(owner, log, lines, occasion)
        transcript = Transcript(owner, log, None, ())
        transcript.lines = list(lines)
        verdicts = Screen(transcript, ()).verdicts
    sent = list(verdicts)
    fresh = {sent[n]: old for n, old in gate.new_among(log, sent, occasion, owner).items()}
    kept = [line for line in sent if verdicts[line].said]
    heard = [
        Heard(said, line.answering, verdicts[line].borrowed)
        for line in kept
        if (said := verdicts[line].said)
    ]
    new = {n: fresh[line] for n, line in enumerate(kept) if line in fresh}
    writer, space = owner.core.writer, log.place.space
    before = partial(episodes.context_after, writer, space, log.stored)
    batch = episodes.prepare(writer, space, log.thread_id, before, heard, new, occasion)
    marks = {line: verdicts[line] for line in fresh if verdicts[line].fate}
    return gate.Plan(heard=kept, batch=batch, marks=marks)


def _attribute(owner: Owner, log: ThreadLog, lines: Sequence[Line], occasion: Occasion) -> None:
    """Disown the messages that the log has elsewhere, and the unlogged replies to them."""
    place, repeats, mine = log.place, Counter[tuple[bool, str]](), True

    def binds(row: Origin) -> bool:
        """To put a conversation in a shared space, or take it from one, is the host's decision."""
        if row.fate in (*PRIVATE, "withheld"):
            return True
        elsewhere = row.space_id != place.space.id and not row.writer
        return elsewhere and row.fate != "stray" and not place.space.shared

    said_again = None
    if len(turns := [line for line in lines if line.is_users]) == 1 and turns[0].said:
        message = episodes.incoming(turns[0].said, 0, occasion)
        stored = [row for row in log.by_words(turns[0]) if row.fate is None]
        if stored and alignment.is_said_again(
            message, max(r.at for r in stored), owner.core.clock()
        ):
            said_again = turns[0]
    for line in lines:
        repeats[words := (line.is_human, line.text)] += 1
        rows = log.by_id(line)
        if not rows and repeats[words] <= len(rows := log.by_words(line)):
            rows = [row for row in rows if row.fate] if said_again else rows
        elif not log.by_id(line):
            rows = []
        here = any((row.space_id, row.fate) == (place.space.id, None) for row in rows)
        line.origins = [row for row in rows if binds(row) or (here and not row.fate)]
        if line.is_human:
            mine = here or not line.origins
        line.own = here or (mine and not line.origins)
        if line.own and not line.is_human and not here:
            line.origins = []
