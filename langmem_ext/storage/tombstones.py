"""What a space has been told to forget, as keyed digests, so that no import brings it back."""

import hashlib
from collections.abc import Collection, Iterable

from sqlalchemy import select

from langmem_ext.records import Entry
from langmem_ext.storage.schema import tombstones
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import batches, insert_new

_c = tombstones.c


def add(space: StoredSpace, forgotten: Collection[Entry]) -> None:
    """A memory is known by its words too, as some formats keep no ids."""
    names = [*(e.id for e in forgotten), *(e.text for e in forgotten if e.kind != "episode")]
    load(space, (digest(space.secret, name) for name in names))


def among(space: StoredSpace, names: Iterable[str]) -> set[str]:
    """Those of these ids and texts that were forgotten."""
    by_digest = {digest(space.secret, name): name for name in names}
    query = select(_c.digest).where(_c.space_id == space.id)
    found = (space.conn.scalars(query.where(_c.digest.in_(some))) for some in batches(by_digest))
    return {by_digest[each] for rows in found for each in rows}


def first_denial(space: StoredSpace, message_id: str) -> bool:
    """Note that a message's denials were acted on, so that reading it again overrules no one.

    The note has no key, and so still holds in a space that an export was imported into.
    """
    mark = digest(b"", f"denials of {message_id}")
    known = space.conn.scalar(select(_c.digest).where(_c.space_id == space.id, _c.digest == mark))
    load(space, [mark])
    return known is None


def dump(space: StoredSpace) -> list[int]:
    return sorted(space.conn.scalars(select(_c.digest).where(_c.space_id == space.id)))


def load(space: StoredSpace, digests: Iterable[int]) -> None:
    insert_new(space.conn, tombstones, [{"space_id": space.id, "digest": d} for d in set(digests)])


def digest(secret: bytes, name: str) -> int:
    hashed = hashlib.blake2b(name.encode(errors="replace"), key=secret, digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)
