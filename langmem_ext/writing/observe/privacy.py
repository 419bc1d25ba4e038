"""Keeping out of memory the messages of a private run, and those that went to another scope.

A later run still has them in its history, so each leaves a mark that holds no text.
"""

from collections.abc import Iterator, Sequence

from langmem_ext.storage import sightings, spaces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text import messages as chat
from langmem_ext.text.messages import Said
from langmem_ext.text.secrets.masker import Masker
from langmem_ext.writing.observe.identity import Identities
from langmem_ext.writing.writer import Writer


def mark(writer: Writer, user_space: int, thread_id: str | None, said: Sequence[Said]) -> None:
    """Note the conversation's last turn as private."""
    turn = said[_turn_start(said) :]
    with writer.db.write() as conn:
        if user := spaces.by_id(conn, user_space, hold=True):
            marks = [_of_id(user, message) for message in turn if message.id]
            spoken = (message for message in turn if _is_users(message))
            marks += [
                d
                for m in spoken
                for d in Identities(user.secret, writer.masker).possible("user", m.text)
            ]
            sightings.add_private(user, thread_id or "", marks)


def storable(
    space: StoredSpace,
    member: int | None,
    masker: Masker,
    thread_id: str,
    said: Sequence[Said],
    *,
    in_run: bool,
) -> Sequence[Said]:
    """`space` is where they would go. In a run, the last turn's words are not an old turn's."""
    writing = spaces.by_id(space.conn, member) if member else space
    if writing is None or writing.shared:
        return said
    family = spaces.of_user(space.conn, writing.key)
    current = _turn_start(said) if in_run else len(said)
    if marks := sightings.private(family[0], thread_id):
        kept = list(_public(said, marks, family[0], masker, current))
        said, current = kept, _turn_start(kept) if in_run else len(kept)
    others = [each.id for each in family if each.id != space.id and not space.shared]
    if in_run and others:
        elsewhere = sightings.message_ids(space.conn, others, thread_id)
        said = [m for i, m in enumerate(said) if i >= current or m.id not in elsewhere]
    return said


def _public(
    said: Sequence[Said], marks: set[int], user: StoredSpace, masker: Masker, current: int
) -> Iterator[Said]:
    identities, private = Identities(user.secret, masker), False
    for position, message in enumerate(said):
        known = bool(message.id) and _of_id(user, message) in marks
        if _is_users(message):
            by_words = position < current and not marks.isdisjoint(
                identities.possible("user", message.text)
            )
            private = known or by_words
        # A middleware's summary of the thread may hold the private turn.
        if not (private or known or message.by_agent):
            yield message


def _turn_start(said: Sequence[Said]) -> int:
    return next((i for i in reversed(range(len(said))) if _is_users(said[i])), 0)


def _is_users(message: Said) -> bool:
    return message.source == "user" and not message.by_agent


def _of_id(user: StoredSpace, message: Said) -> int:
    return chat.digest(user.secret, "operator", ascii(message.id))
