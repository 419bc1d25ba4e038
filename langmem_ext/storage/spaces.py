"""Spaces, and who may use the shared ones."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection, bindparam, delete, false, literal, select, union_all, update

from langmem_ext.errors import WriteError
from langmem_ext.records import Access
from langmem_ext.storage import former_numbers, keys
from langmem_ext.storage.keys import Key
from langmem_ext.storage.schema import grants, settings, spaces
from langmem_ext.storage.statements import Row, batches, insert_new, send, upsert
from langmem_ext.text.sentences import Withheld

EVERYONE = 0


@dataclass
class StoredSpace:
    """A space's row, with the open transaction that read it. Queries on a space take one."""

    conn: Connection = field(repr=False)
    id: int
    shared: bool
    key: Key
    version: int
    epoch: int
    last_seq: int
    secret: bytes = field(repr=False)
    withheld: Withheld | None = field(default=None, repr=False)
    """Read on first use."""

    def __post_init__(self) -> None:
        if not isinstance(self.secret, bytes):
            raise TypeError(f"the key of space {self.id} is not bytes")

    @property
    def name(self) -> str:
        return self.key.name

    def take_seqs(self, count: int) -> range:
        self.last_seq += count
        if count:
            send(self.conn, _SET_SEQ, {"space": self.id, "seq": self.last_seq})
        return range(self.last_seq - count + 1, self.last_seq + 1)

    def next_epoch(self) -> int:
        """Tell every process that text was changed or removed."""
        raised = _THIS.values(epoch=spaces.c.epoch + 1).returning(spaces.c.epoch)
        return int(self.conn.execute(raised, {"space": self.id}).scalar_one())


_THIS = update(spaces).where(spaces.c.id == bindparam("space"))
_SET_SEQ = _THIS.values(last_seq=bindparam("seq"))
_LOCK = _THIS.values(version=spaces.c.version + 1).returning(spaces)
_BY_NAME = select(spaces).where(
    spaces.c.shared == bindparam("shared"), spaces.c.name == bindparam("name")
)
_BY_ID = select(spaces).where(spaces.c.id == bindparam("space"))
_HELD = _BY_ID.with_for_update()
_BY_IDS = (
    select(spaces)
    .where(spaces.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(spaces.c.shared, spaces.c.id)
)
_KEPT = _BY_NAME.with_for_update(read=True, key_share=True)
_own = _BY_NAME.with_only_columns(spaces.c.id).correlate(None)
_members = union_all(_own, select(literal(EVERYONE)))
_granted = select(grants.c.space_id).where(
    grants.c.tenant == bindparam("tenant"), grants.c.member.in_(_members)
)
_scoped = select(spaces.c.id).where(
    spaces.c.shared == false(), spaces.c.name == bindparam("scoped")
)
_READABLE = select(spaces).where(
    spaces.c.id.in_(union_all(_own, _scoped.correlate(None), _granted))
)
_IDENTITY = select(settings.c.value).where(settings.c.name == "identity")
_ERASURES = select(settings.c.value).where(settings.c.name == "erasures")


def find(conn: Connection, key: Key, *, shared: bool = False) -> StoredSpace | None:
    return _found(conn, conn.execute(_BY_NAME, {"shared": shared, "name": key}).first())


def by_id(conn: Connection, space_id: int, *, hold: bool = False) -> StoredSpace | None:
    """With `hold`, the space cannot be written to or erased until the transaction ends."""
    query = _HELD if hold else _BY_ID
    return _found(conn, conn.execute(query, {"space": space_id}).first())


def by_ids(conn: Connection, ids: Collection[int], *, hold: bool = False) -> dict[int, StoredSpace]:
    """With `hold`, in the order that every writer keeps: a user, their scopes, shared spaces."""
    query = _BY_IDS.with_for_update() if hold else _BY_IDS
    found = (conn.execute(query, {"ids": some}) for some in batches(ids))
    return {row.id: StoredSpace(conn, *row) for rows in found for row in rows}


def on(conn: Connection, space: StoredSpace) -> StoredSpace:
    """A space that an earlier transaction found, for queries in this one."""
    return space if space.conn is conn else replace(space, conn=conn, withheld=None)


def hold(conn: Connection, user: Key) -> StoredSpace:
    """Find or create a user, and keep them from being erased until the transaction ends."""
    found = _found(conn, conn.execute(_KEPT, {"shared": False, "name": user}).first())
    return found or ensure(conn, user)


def ensure(conn: Connection, key: Key, *, shared: bool = False) -> StoredSpace:
    if key.scope is not None:
        hold(conn, key.unscoped)
    while (found := find(conn, key, shared=shared)) is None:
        counters = {"version": 0, "epoch": 0, "last_seq": 0}
        row = {"shared": shared, "name": key, "secret": secrets.token_bytes(16), **counters}
        insert_new(conn, spaces, [row])
    return found


def lock(conn: Connection, space_id: int) -> StoredSpace:
    """Begin a change to a space. Its row lock puts the space's writers in one order."""
    found = _found(conn, conn.execute(_LOCK, {"space": space_id}).first())
    if found is None:
        raise erased()
    return found


class ErasedError(WriteError):
    """A write that began before its space was erased."""


def erased() -> ErasedError:
    return ErasedError("The user or space was erased while this was under way; nothing was stored.")


def set_secret(space: StoredSpace, secret: bytes) -> None:
    """Only for a space that holds no digests yet."""
    space.secret = secret
    space.conn.execute(_THIS.values(secret=secret), {"space": space.id})


def every(conn: Connection, tenant: str | None, *, shared: bool | None = None) -> list[StoredSpace]:
    """A tenant's. Each scope of a user is a space."""
    query = select(spaces).where(keys.in_tenant(spaces.c.name, tenant))
    if shared is not None:
        query = query.where(spaces.c.shared == shared)
    rows = conn.execute(query.order_by(spaces.c.shared, spaces.c.name))
    return [StoredSpace(conn, *row) for row in rows]


def of_user(conn: Connection, user: Key) -> list[StoredSpace]:
    """Their unscoped space, and then each of their scopes."""
    scopes = keys.scopes_prefix(user)
    exact = select(spaces).where(spaces.c.shared == false(), spaces.c.name == user.unscoped)
    scoped = select(spaces).where(spaces.c.shared == false(), keys.starting(spaces.c.name, scopes))
    found = [StoredSpace(conn, *row) for row in conn.execute(union_all(exact, scoped))]
    return sorted(found, key=lambda space: space.key.scope or "")


def next_after(conn: Connection, space_id: int, seq: int) -> StoredSpace | None:
    """The first space, in order of id, that has anything beyond this place."""
    beyond = (spaces.c.id > space_id) | ((spaces.c.id == space_id) & (spaces.c.last_seq > seq))
    return _found(
        conn, conn.execute(select(spaces).where(beyond).order_by(spaces.c.id).limit(1)).first()
    )


def existing(conn: Connection, ids: Collection[int]) -> set[int]:
    """Those that are not erased. A space that was copied away and back lives on, renumbered."""
    found = _present(conn, ids)
    if missing := set(ids) - found:
        returned = former_numbers.successors(conn, str(conn.scalar(_IDENTITY)), missing)
        alive = _present(conn, returned.values())
        found |= {old for old, new in returned.items() if new in alive}
    return found


def erasures(conn: Connection) -> str:
    """A value that changes with every erasure, telling each process to empty its caches."""
    return str(conn.scalar(_ERASURES))


def readable_by(conn: Connection, user: Key) -> list[StoredSpace]:
    """The scope's space, the user's unscoped one and those shared with them, where they exist."""
    names = {"name": user.unscoped, "scoped": user, "tenant": user.tenant or ""}
    found = [StoredSpace(conn, *row) for row in conn.execute(_READABLE, {"shared": False, **names})]
    return sorted(found, key=lambda space: (space.shared, space.key.scope is None, space.id))


def access(space: StoredSpace, member: int | None) -> Access | None:
    """A user's own grant, else the one for everyone."""
    level: Access | None = space.conn.scalar(
        select(grants.c.access)
        .where(grants.c.space_id == space.id, grants.c.member.in_([member or EVERYONE, EVERYONE]))
        .order_by(grants.c.member.desc())
        .limit(1)
    )
    return level


def members(space: StoredSpace) -> dict[str | None, Access]:
    rows = space.conn.execute(
        select(spaces.c.name, grants.c.access)
        .select_from(grants.outerjoin(spaces, spaces.c.id == grants.c.member))
        .where(grants.c.space_id == space.id)
        .order_by(grants.c.member)
    )
    return {row.name and row.name.name: row.access for row in rows}


def grant(space: StoredSpace, member: int, level: Access) -> None:
    row = {"space_id": space.id, "member": member, "access": level}
    upsert(space.conn, grants, [row | {"tenant": space.key.tenant or ""}])


def revoke(space: StoredSpace, member: int) -> None:
    space.conn.execute(
        delete(grants).where(grants.c.space_id == space.id, grants.c.member == member)
    )


def _present(conn: Connection, ids: Collection[int]) -> set[int]:
    found = (conn.scalars(select(spaces.c.id).where(spaces.c.id.in_(b))) for b in batches(ids))
    return {space_id for batch in found for space_id in batch}


def _found(conn: Connection, row: Row | None) -> StoredSpace | None:
    return None if row is None else StoredSpace(conn, *row)
