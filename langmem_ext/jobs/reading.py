"""Reading the records that were stored unread: imports, an older database's, or with no model."""

from dataclasses import dataclass
from itertools import groupby

from langmem_ext.reader import traits
from langmem_ext.reader.context import EARLIER_MESSAGES, Context
from langmem_ext.recall.index import indexing
from langmem_ext.records import Entry
from langmem_ext.storage import entries, jobs, passages, spaces
from langmem_ext.storage.passages import NUMBER_BITS, Passage
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.writing import linking, pins, retractions
from langmem_ext.writing.writer import Change, Target, Writer

_BATCH = 128


@dataclass(frozen=True)
class _Read:
    record: Entry
    passages: list[Passage]
    pins: list[pins.Pin]
    near: list[int]


def read_some(writer: Writer) -> int:
    """Read and commit one batch, and return its size: 0 when nothing is waiting."""
    with writer.db.read() as conn:
        waiting = passages.unread(conn, _BATCH)
    for space_id, rows in groupby(waiting, lambda row: row.space_id):
        read(writer, space_id, [row.id >> NUMBER_BITS for row in rows])
    return len(waiting)


def read(writer: Writer, space_id: int, seqs: list[int]) -> None:
    """Read and commit those of a space's records that still wait."""
    with writer.db.read() as conn:
        if (space := spaces.by_id(conn, space_id)) is None:
            return
        records = sorted(entries.by_seqs(space, seqs), key=lambda record: record.seq)
        stored, contexts = passages.of_records(space, seqs), _contexts(space, records)
        quoted = (r.derived_from[0] for r in records if r.text == r.quote and r.derived_from)
        sources = {source.id: source for source in entries.by_ids(space, set(quoted))}
        stored |= passages.of_records(space, [source.seq for source in sources.values()])
    for record in records:
        source = sources.get(next(iter(record.derived_from), ""))
        found = (
            _as_quoted(record, stored, source) if source and record.text == record.quote else None
        )
        stored[record.seq] = found or indexing.read(
            record, stored[record.seq], writer.encoder.reader, contexts.get(record.seq)
        )
    done, linked = [], linking.link(writer, space_id, records, [stored[r.seq] for r in records])
    for record, each in zip(records, linked, strict=True):
        heard = each.passages if (record.kind, record.status) == ("episode", "active") else []
        done.append(_Read(record, each.passages, pins.notice(writer, record, heard), each.near))
    with writer.change(Target(space_id=space_id), "upkeep") as change:
        # If any text has changed meanwhile, the next batch tries again.
        if change.space.epoch == space.epoch:
            _store(change, done)


def _store(change: Change, done: list[_Read]) -> None:
    current = {e.seq: e for e in entries.by_seqs(change.space, [each.record.seq for each in done])}
    done = [each for each in done if current[each.record.seq].traits & traits.UNREAD]
    passages.label(change.space, {each.record.seq: each.passages for each in done})
    for each in done:
        record = each.record
        with change.speaking_for(record):
            if record.kind != "episode" and current[record.seq].auto_pinned:
                pins.judge(change, change.get(record.id), each.passages)
            elif (record.kind, record.status, record.writer) == ("episode", "active", None):
                retractions.hide_denied(change, record, each.passages, each.near)
                retractions.lift_pins(change, record, each.passages)
                if each.pins and not jobs.will_extract(change.space, record.seq):
                    pins.apply(change, each.pins, entries.derived_from(change.space, [record.id]))


def _as_quoted(
    record: Entry, stored: dict[int, list[Passage]], source: Entry
) -> list[Passage] | None:
    """A user's own words keep the labels that they have in their message."""
    start = source.text.find(record.text)
    if start < 0 or not stored[source.seq] or indexing.is_unread(stored[source.seq]):
        return None
    return indexing.as_quoted(
        stored[record.seq], stored[source.seq], (start, start + len(record.text)), record
    )


def _contexts(space: StoredSpace, records: list[Entry]) -> dict[int, Context]:
    """By seq, what came before each message in its thread."""
    messages = [record for record in records if record.kind == "episode"]
    before: dict[int, Entry] = {}
    reached = {message.seq for message in messages}
    for _ in range(2 * EARLIER_MESSAGES):
        before |= (found := entries.episodes_beside(space, reached - before.keys(), after=False))
        reached = {entry.seq for entry in found.values()}
    contexts = {}
    for message in messages:
        chain = [message]
        while len(chain) <= 2 * EARLIER_MESSAGES and chain[-1].seq in before:
            chain.append(before[chain[-1].seq])
        contexts[message.seq] = Context.of((e.source, e.text) for e in reversed(chain[1:]))
    return contexts
