"""Deciding whose each imported item is. One user is never given another's data."""

from collections.abc import Collection
from dataclasses import replace

from langmem_ext.core import Address, Core
from langmem_ext.errors import InputError
from langmem_ext.exchange.parcels import Dump, Memo, Owner, Parcel, Parcels
from langmem_ext.storage import items, ownership, spaces

Placed = list[tuple[Address, Parcel]]


def by_owner(core: Core, parcels: Parcels, scope: str | None) -> Placed:
    """Each goes to the tenant and the user that the file names."""
    placed = []
    for owner, parcel in parcels:
        if owner is None or owner.path:
            raise InputError("it does not say whose it is. Name a user.")
        tenant = parcel.tenant if isinstance(parcel, Dump) and core.tenant is None else None
        theirs = core if tenant is None else core.of_tenant(tenant)
        home = Address(core=theirs, name=owner.name, shared=owner.shared, scope=scope)
        placed.append(_within(home, owner, parcel))
    return placed


def for_one(home: Address, parcels: Parcels) -> Placed:
    """Of several users' items, only those of `home`'s user are taken."""
    if home.as_user and any(isinstance(parcel, Dump) for _, parcel in parcels):
        raise InputError("it is a whole space, which only an operator can import.")
    if home.as_user and any(
        isinstance(p, Memo) and p.entry.source == "operator" for _, p in parcels
    ):
        raise InputError("it has an operator's records, which only an operator can import.")
    owners = {replace(owner, scope=None) for owner, _ in parcels if owner}
    if len({parcel.tenant for _, parcel in parcels if isinstance(parcel, Dump)}) > 1:
        raise InputError("it holds several tenants' data. Import it with no user named.")
    theirs = _theirs(home, owners)
    # One other owner is the same person under another id, unless this one's is in their namespace.
    if len(owners) > 1 or any(home.name in owner.path for owner in owners - theirs):
        parcels = [(o, parcel) for o, parcel in parcels if o and replace(o, scope=None) in theirs]
        if not parcels:
            raise InputError(
                f"it holds other users' data, and none is surely that of {home.name!r}."
            )
    return [_within(home, owner, parcel) for owner, parcel in parcels]


def under_a_prefix(home: Address, parcels: Parcels) -> Placed:
    """The caller chose the namespace, so only what is known to be another user's is left out."""
    with home.core.db.read() as conn:
        layouts = items.layouts(conn)
    named = [(ownership.owners(o.path if o else (), layouts), parcel) for o, parcel in parcels]
    several = len({name for names, _ in named for name in names}) > 1
    in_path = any(o and home.name in o.path for o, _ in parcels)
    return [
        (home, parcel)
        for names, parcel in named
        if names <= items.labels_of(home.name) or not (several or in_path)
    ]


def _theirs(home: Address, owners: Collection[Owner]) -> set[Owner]:
    names = items.labels_of(home.name)
    with home.core.db.read() as conn:
        layouts = items.layouts(conn)

        def is_user(label: str) -> bool:
            return spaces.find(conn, home.core.key(label)) is not None

        return {
            owner
            for owner in owners
            if (
                ownership.may_be_given(owner.path, names, layouts, is_user)
                if owner.path
                else owner.name == home.name
            )
        }


def _within(home: Address, owner: Owner | None, parcel: Parcel) -> tuple[Address, Parcel]:
    scope = (parcel.scope if isinstance(parcel, Memo) else None) or (owner and owner.scope)
    if home.shared and (scope or home.scope):
        raise InputError("a shared space has no scopes. Import scoped records into a user.")
    if home.scope and scope not in (None, home.scope):
        raise InputError("it holds another scope's records. Import it with no scope.")
    address = replace(home, scope=scope or home.scope)
    if isinstance(parcel, Dump) and parcel.names_tenant and parcel.tenant != home.core.tenant:
        _refuse_a_namesake(address, parcel)
    return address, parcel


def _refuse_a_namesake(address: Address, dump: Dump) -> None:
    """A user may be moved to another tenant, but never merged into one who is there."""
    with address.read() as space:
        if space and space.last_seq and space.secret != dump.secret:
            source = f"the tenant {dump.tenant!r}" if dump.tenant else "no tenant"
            raise InputError(
                f"it was exported from {source}, and the {address.name!r} who is here may be "
                "someone else. Import it into its own tenant, or under a new id."
            )
