"""Where a run stores its messages, and whose words may be repeated there."""

from dataclasses import dataclass

from langmem_ext.core import Address
from langmem_ext.storage import spaces
from langmem_ext.storage.origins import Origin
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.writing.writer import Target


@dataclass(frozen=True, kw_only=True)
class Place:
    """Spaces as they were found. If one is erased meanwhile, a write to it fails."""

    space: StoredSpace
    user: StoredSpace | None
    """The unscoped space of whoever is writing. None for the operator of a shared space."""
    own: StoredSpace
    """Where traces go, and the log of what is not stored. Unless `space` is shared, it is that."""
    run_space: int | None = None

    @property
    def target(self) -> Target:
        member = self.user.id if self.user and self.space.shared else None
        return Target(space_id=self.space.id, shared=self.space.shared, member=member)

    def admits(self, row: Origin) -> bool:
        """Whether a logged message can be read from here, so that repeating it reveals nothing."""
        if row.fate not in (None, "pending"):
            return False
        return self.reads(row.space_id, shared=bool(self.user and row.writer == self.user.id))

    def reads(self, space_id: int, *, shared: bool) -> bool:
        """`shared` says that the space is a shared one that the user may read."""
        if space_id == self.space.id:
            return True
        user = self.user
        if user is None or self.space.shared or self.space.key.unscoped != user.key:
            return False
        return shared or space_id == user.id


def find(snapshot: Snapshot, destination: Address, own: Address, run: Address) -> Place:
    """`own` is the user in the scope that is read, and `run` in the run's. Spaces may be made."""
    space, home, ran_in = (_space(snapshot, own, each) for each in (destination, own, run))
    user = _space(snapshot, own, Address(core=own.core, name=own.name))
    return Place(space=space, user=user, own=home, run_space=ran_in.id)


def _space(snapshot: Snapshot, own: Address, wanted: Address) -> StoredSpace:
    with snapshot.read() as conn:
        for space in snapshot.readable_by(conn, own.key):
            if (space.key, space.shared) == (wanted.key, wanted.shared):
                return space
        if not wanted.shared and (found := spaces.find(conn, wanted.key)):
            return found
    snapshot.release()
    made = wanted.target().space_id
    with snapshot.read() as conn:
        if found := spaces.by_id(conn, made):
            return found
    raise spaces.erased()
