"""What a member has left in shared spaces, beside and inside what others wrote."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from langmem_ext.records import Entry, exported
from langmem_ext.storage import audit, entries, erasure, spaces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.writing.corrections import WORDING
from langmem_ext.writing.writer import Change, Target, Writer


class _Wording(NamedTuple):
    entry: Entry
    """The record, or a version of it."""
    writer: int | None
    """Who first put it so. None is the operator."""


def exported_writings(user: StoredSpace) -> list[dict[str, Any]]:
    """The lines that end an export: what erasing the user would remove from shared spaces."""
    return [exported(entry, user.key.tenant) | {"type": "shared"} for entry in writings(user)]


def writings(user: StoredSpace) -> Iterator[Entry]:
    """The user's records and their edits of others', less anyone else's wordings."""
    for space in spaces_touched(user):
        histories = _histories(space, user.id)
        authors = {w.entry.id: w.writer for history in histories for w in history}
        yield from (e for e in entries.written_by(space, user.id) if e.id not in authors)
        for entry, writer in (wording for history in histories for wording in history):
            if writer == user.id:
                yield entry if entry.writer == user.id else _adopted(entry, user)


def spaces_touched(user: StoredSpace) -> list[StoredSpace]:
    ids = {*erasure.shared_spaces_written(user.conn, user), *audit.spaces_edited_by(user)}
    return [space for _, space in sorted(spaces.by_ids(user.conn, ids).items())]


def disentangle(writer: Writer, user: StoredSpace) -> int:
    """Leave the member's words only in records that are theirs, for the erasure that follows.

    Returns how many of their edits were undone.
    """
    undone = 0
    for space in spaces_touched(user):
        with writer.change(Target(space_id=space.id), "operator", conn=user.conn) as change:
            for history in _histories(change.space, user.id):
                undone += _take_out(change, history, user.id)
            _release_others(change, user.id)
    return undone


def _histories(space: StoredSpace, member: int) -> list[list[_Wording]]:
    """The wordings, oldest first, of each edited record in which the member had a hand."""
    edits = defaultdict(list)
    for record_id, version_id, editor in audit.edits(space):
        edits[record_id].append((version_id, editor))
    ids = [*edits, *(version_id for listed in edits.values() for version_id, _ in listed)]
    stored, found = {entry.id: entry for entry in entries.by_ids(space, ids)}, []
    for record_id in (record_id for record_id in edits if record_id in stored):
        versions, editors = zip(*edits[record_id], strict=True)
        writers = [stored[record_id].writer, *editors]
        first_by: dict[str, int | None] = {}  # Undoing an edit brings back another's wording.
        history = [
            _Wording(entry, first_by.setdefault(entry.text, writer))
            for entry, writer in zip(map(stored.get, [*versions, record_id]), writers, strict=True)
            if entry
        ]
        if member in writers:
            found.append(history)
    return found


def _take_out(change: Change, history: Sequence[_Wording], member: int) -> int:
    record = history[-1].entry
    others = [wording for wording in history if wording.writer != member]
    if record.writer == member and (not others or record.kind == "episode"):
        return 0
    if not others:  # The first wording has been forgotten.
        change.remove([wording.entry for wording in history], "delete", "its editor was erased")
        return len(history)
    latest, *earlier = reversed(others)
    current = replace(record, **{name: getattr(latest.entry, name) for name in WORDING})
    kept = [_Wording(current, latest.writer), *earlier]
    ids = {wording.entry.id for wording in kept}
    change.remove([w.entry for w in history if w.entry.id not in ids], "delete", "by an erasure")
    for entry, writer in kept:
        if record.writer == member:
            entry = _adopted(entry, spaces.by_id(change.space.conn, writer) if writer else None)
        change.rewrite(entry)
    return len(history) - len(others)


def _adopted(entry: Entry, by: StoredSpace | None) -> Entry:
    """A rewritten record as its editor's own, with nothing of the one who first wrote it."""
    blank: dict[str, Any] = {"quotes": (), "cues": (), "derived_from": (), "metadata": {}}
    blank |= dict.fromkeys(("quote", "thread_id", "message_id"))
    return replace(entry, writer=by.id if by else None, author=by.name if by else None, **blank)


def _release_others(change: Change, member: int) -> None:
    """Others' records lose the member's confirmations, and hold again if only refined by them."""
    theirs = entries.written_by(change.space, member)
    said = {entry.id: entry.text for entry in theirs if entry.kind == "episode"}
    for entry in entries.derived_from(change.space, said):
        if entry.writer != member:
            texts = [said[source] for source in entry.derived_from if source in said]
            own = (q for q in entry.quotes if q == entry.quote or not any(q in t for t in texts))
            change.save([replace(entry, quotes=tuple(own))])
    refining = {e.target: e.id for e in theirs if e.verdict == "refines" and e.target}
    current = {entry.id for entry in theirs if entry.is_current(change.now)}
    for entry in entries.by_ids(change.space, refining):
        if entry.writer != member and entry.superseded_by in current:
            holds = replace(entry, status="active", valid_to=None, superseded_by=None)
            change.update([holds], "what refined it was erased", [entry])
