"""Spaces, and who may use the shared ones."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, delete, literal, select, union_all, update

from langmem_ext.errors import WriteError
from langmem_ext.records import Access
from langmem_ext.sentences import Withheld
from langmem_ext.storage.schema import grants, settings, spaces
from langmem_ext.storage.statements import Row, batches, insert_new, upsert

EVERYONE = 0


@dataclass
class Tx:
    """A transaction's view of one space. The queries on its rows all start from one of these."""

    conn: Connection = field(repr=False)
    id: int
    shared: bool
    name: str
    version: int
    epoch: int
    last_seq: int
    secret: bytes = field(repr=False)
    withheld: Withheld | None = field(default=None, repr=False)
    """Read on first use."""

    def __post_init__(self) -> None:
        if not isinstance(self.secret, bytes):
            raise TypeError(f"the key of space {self.id} is not bytes")

    def take_seqs(self, count: int) -> range:
        self.last_seq += count
        self.conn.execute(_SET_SEQ, {"space": self.id, "seq": self.last_seq})
        return range(self.last_seq - count + 1, self.last_seq + 1)

    def rebuild_indexes(self) -> None:
        """Make every process reload this space, because text was changed or removed."""
        self.conn.execute(_THIS.values(epoch=spaces.c.epoch + 1), {"space": self.id})


_THIS = update(spaces).where(spaces.c.id == bindparam("space"))
_SET_SEQ = _THIS.values(last_seq=bindparam("seq"))
_LOCK = _THIS.values(version=spaces.c.version + 1).returning(spaces)
_BY_NAME = select(spaces).where(
    spaces.c.shared == bindparam("shared"), spaces.c.name == bindparam("name")
)
_BY_ID = select(spaces).where(spaces.c.id == bindparam("space"))
_HELD = _BY_ID.with_for_update()
_KEPT = _BY_NAME.with_for_update(read=True, key_share=True)
_own = _BY_NAME.with_only_columns(spaces.c.id).correlate(None)
_members = union_all(_own, select(literal(EVERYONE)))
_granted = select(grants.c.space_id).where(grants.c.member.in_(_members))
_READABLE = select(spaces).where(spaces.c.id.in_(union_all(_own, _granted)))
_ERASURES = select(settings.c.value).where(settings.c.name == "erasures")


def find(conn: Connection, name: str, *, shared: bool = False) -> Tx | None:
    return _tx(conn, conn.execute(_BY_NAME, {"shared": shared, "name": name}).first())


def by_id(conn: Connection, space_id: int, *, hold: bool = False) -> Tx | None:
    """With `hold`, the space cannot be written to or erased until the transaction ends."""
    query = _HELD if hold else _BY_ID
    return _tx(conn, conn.execute(query, {"space": space_id}).first())


def hold(conn: Connection, user_id: str) -> Tx:
    """Find or create a user, and keep them from being erased until the transaction ends."""
    found = _tx(conn, conn.execute(_KEPT, {"shared": False, "name": user_id}).first())
    return found or ensure(conn, user_id)


def ensure(conn: Connection, name: str, *, shared: bool = False) -> Tx:
    while (found := find(conn, name, shared=shared)) is None:
        counters = {"version": 0, "epoch": 0, "last_seq": 0}
        row = {"shared": shared, "name": name, "secret": secrets.token_bytes(16), **counters}
        insert_new(conn, spaces, [row])
    return found


def lock(conn: Connection, space_id: int) -> Tx:
    """Begin a change to a space. Its row lock puts the space's writers in one order."""
    found = _tx(conn, conn.execute(_LOCK, {"space": space_id}).first())
    if found is None:
        raise erased()
    return found


def erased() -> WriteError:
    return WriteError("The user or space was erased while this was under way; nothing was stored.")


def set_secret(tx: Tx, secret: bytes) -> None:
    """Only for a space that holds no digests yet."""
    tx.secret = secret
    tx.conn.execute(_THIS.values(secret=secret), {"space": tx.id})


def every(conn: Connection, *, shared: bool | None = None) -> list[Tx]:
    query = select(spaces).order_by(spaces.c.shared, spaces.c.name)
    if shared is not None:
        query = query.where(spaces.c.shared == shared)
    return [Tx(conn, *row) for row in conn.execute(query)]


def existing(conn: Connection, ids: Collection[int]) -> set[int]:
    found = (conn.scalars(select(spaces.c.id).where(spaces.c.id.in_(b))) for b in batches(ids))
    return {space_id for batch in found for space_id in batch}


def erasures(conn: Connection) -> str:
    """A value that changes with every erasure, telling each process to empty its caches."""
    return str(conn.scalar(_ERASURES))


def readable_by(conn: Connection, user_id: str) -> list[Tx]:
    """The user's own space, if they have one, and then the shared ones they may read."""
    rows = conn.execute(_READABLE, {"shared": False, "name": user_id})
    return sorted((Tx(conn, *row) for row in rows), key=lambda space: (space.shared, space.id))


def access(tx: Tx, member: int | None) -> Access | None:
    """A user's own grant, else the one for everyone."""
    level: Access | None = tx.conn.scalar(
        select(grants.c.access)
        .where(grants.c.space_id == tx.id, grants.c.member.in_([member or EVERYONE, EVERYONE]))
        .order_by(grants.c.member.desc())
        .limit(1)
    )
    return level


def members(tx: Tx) -> dict[str | None, Access]:
    rows = tx.conn.execute(
        select(spaces.c.name, grants.c.access)
        .select_from(grants.outerjoin(spaces, spaces.c.id == grants.c.member))
        .where(grants.c.space_id == tx.id)
        .order_by(grants.c.member)
    )
    return {row.name: row.access for row in rows}


def grant(tx: Tx, member: int, level: Access) -> None:
    upsert(tx.conn, grants, [{"space_id": tx.id, "member": member, "access": level}])


def revoke(tx: Tx, member: int) -> None:
    tx.conn.execute(delete(grants).where(grants.c.space_id == tx.id, grants.c.member == member))


def _tx(conn: Connection, row: Row | None) -> Tx | None:
    return None if row is None else Tx(conn, *row)
