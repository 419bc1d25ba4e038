"""Following a thread that is run again from an earlier checkpoint.

The messages of the branch that was left are withdrawn, with what was learned from them alone.
They come back if the user returns to that branch.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from langmem_ext.records import Entry
from langmem_ext.storage import entries, jobs, sightings, spaces
from langmem_ext.storage.sightings import Placed
from langmem_ext.text.messages import Said
from langmem_ext.writing import reconcile
from langmem_ext.writing.observe.identity import Identities
from langmem_ext.writing.writer import Change, Target, Writer


def follow(
    writer: Writer,
    target: Target,
    thread_id: str,
    said: Sequence[Said],
    start: str,
    checkpoint: str,
) -> None:
    """Bring a space to the branch that has the messages `said`, and forked at `start`.

    A message that is missing, but was seen before that checkpoint, was only trimmed.
    """
    with writer.db.read() as conn:
        space = spaces.by_id(conn, target.space_id)
        placed = sightings.placed(space, thread_id, after=start) if space else []
    if not space or not placed:
        return
    identities, present = Identities(space.secret, writer.masker), set[tuple[str | None, int]]()
    for message in said:
        present |= {(message.id, d) for d in identities.possible(message.source, message.text)}
    left = [p for p in placed if not p.abandoned and (p.message_id, p.digest) not in present]
    back = [p for p in placed if p.abandoned and (p.message_id, p.digest) in present]
    if left or back:
        with writer.change(target, "conversation") as change:
            if not change.review:
                _leave(change, thread_id, left)
                _return(change, thread_id, back, checkpoint)


def _leave(change: Change, thread_id: str, left: Sequence[Placed]) -> None:
    episodes, learned = _records(change, thread_id, left)
    withdraw(change, [*episodes, *learned], "its branch of the thread was left")
    _repin(change, {episode.id for episode in episodes}, pinned=True)
    sightings.mark_abandoned(change.space, thread_id, [each.seq for each in left])


def withdraw(change: Change, doomed: Sequence[Entry], reason: str) -> None:
    """Take records out of their timelines, so that what they had replaced holds again."""
    live = [e for e in doomed if e.status != "quarantined" and not e.withdrawn]
    for slot in dict.fromkeys(entry.slot for entry in live):
        members = entries.in_slot(change.space, slot)
        before = {member.id: member for member in members}
        changed = reconcile.without({entry.id for entry in live}, members)
        if all(change.permits(before[entry.id], entry) for entry in changed):
            change.update(changed, reason, members)
    change.calm()


def _return(change: Change, thread_id: str, back: Sequence[Placed], checkpoint: str) -> None:
    episodes, learned = _records(change, thread_id, back)
    for entry in (
        e for e in (*episodes, *learned) if e.withdrawn and e.kind != "summary" and not e.is_hidden
    ):
        current = replace(entry, withdrawn=False, status="active", valid_to=None)
        change.update([current], "its branch of the thread was taken up again", [entry])
        if entry.kind != "episode":
            change.reconcile(current)
    _repin(change, {episode.id for episode in episodes}, pinned=False)
    sightings.take_up(change.space, thread_id, [each.seq for each in back], checkpoint)
    if episodes and not learned and "extract" in change.writer.job_kinds:
        seqs = range(episodes[0].seq, episodes[-1].seq + 1)  # It may have been left unread.
        jobs.add(change.space, "extract", thread_id, seqs, wait=False, writer=episodes[0].writer)
        change.left_work = True


def _records(
    change: Change, thread_id: str, placed: Sequence[Placed]
) -> tuple[list[Entry], list[Entry]]:
    """The messages' episodes, and what rests on them alone. Episodes may not have been kept."""
    episodes = entries.by_seqs(change.space, [each.seq for each in placed])
    ids, named = {e.id for e in episodes}, {each.message_id for each in placed} - {None}

    def rests_on_them(entry: Entry) -> bool:
        sources = set(entry.derived_from)
        if entry.kind == "summary":
            return bool(sources & ids)
        if len(sources) > 1 or (change.writer.keep_transcript and sources):
            return sources <= ids
        return entry.message_id in named

    learned = entries.learned_in(change.space, thread_id) if placed else []
    return sorted(episodes, key=lambda e: e.seq), [
        entry for entry in learned if rests_on_them(entry) and entry.verdict != "version"
    ]


def _repin(change: Change, episode_ids: Collection[str], *, pinned: bool) -> None:
    """Undo or redo the unpinning that these messages caused."""
    lifted = [e for e in entries.aimed_at(change.space, episode_ids) if change.permits(e, None)]
    changed = [replace(entry, pinned=pinned, auto_pinned=pinned) for entry in lifted]
    change.update(changed, "the thread's branch changed", lifted)
