"""Erasing a user, a scope or a shared space, with what others' records hold of them."""

from dataclasses import replace

from langmem_ext.records import Receipt
from langmem_ext.storage import entries, erasure, spaces
from langmem_ext.storage.database import Connection
from langmem_ext.storage.keys import Key
from langmem_ext.writing.forget import forgetting, members
from langmem_ext.writing.writer import Writer


def cut_echoes(writer: Writer, key: Key, *, shared: bool) -> None:
    """Cut its shared words from others' replies.

    This goes first, so that an erasure which is cut short can be repeated.
    """
    with writer.db.read() as conn:
        space = spaces.find(conn, key, shared=shared)
        if space is None:
            return
        said = list(entries.every(space) if shared else members.writings(space))
        shown = entries.shown_where(space, {entry.id for entry in said}, None)
        for place in [] if shared else members.spaces_touched(space):
            shown[place.id] = {entry.id for entry in said if entry.space == place.name}
        doomed = {space.id} if shared else {each.id for each in spaces.of_user(conn, key)}
    for space_id in sorted(shown.keys() - doomed):
        read = [entry for entry in said if entry.id in shown[space_id]]
        forgetting.cut_replies(writer, space_id, read)


def delete(writer: Writer, key: Key, conn: Connection, *, shared: bool) -> Receipt:
    found = None if shared else spaces.find(conn, key)
    user = found and spaces.by_id(conn, found.id, hold=True)
    edits = members.disentangle(writer, user) if user else 0
    receipt = erasure.erase(conn, key, shared=shared)
    counts = {**receipt.counts, "shared_records": receipt.counts["shared_records"] + edits}
    return replace(receipt, counts=counts)
