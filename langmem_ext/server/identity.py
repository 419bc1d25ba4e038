"""Who a request comes from, and which space that lets it reach."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langmem_ext.errors import AccessError, InputError
from langmem_ext.memory import Memory
from langmem_ext.services import operator
from langmem_ext.space import Space


@dataclass(frozen=True, kw_only=True)
class Identity:
    """A user, or with `operator` someone who may act for any. Each id that is given is binding.

    An operator with `inspector` may also use the routes under `/inspection`, which approve what
    waits and reach shared spaces. Give that to people, and never to an agent.
    """

    user_id: str | None = None
    tenant_id: str | None = None
    scope: str | None = None
    operator: bool = False
    inspector: bool = False

    def __post_init__(self) -> None:
        if not self.operator and self.user_id is None:
            raise InputError("An Identity needs a user_id, or operator=True.")
        if self.inspector and (self.user_id, self.scope) != (None, None):
            raise InputError("An inspector sees a whole tenant, so it takes no user_id or scope.")


def operator_by_token(token: str, *, inspector: bool = False) -> Callable[[Any], Identity | None]:
    """An `authenticate` that lets in whoever sends this bearer token."""

    def authenticate(request: Any) -> Identity | None:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        matches = secrets.compare_digest(given, f"Bearer {token}".encode())
        return Identity(operator=True, inspector=inspector) if matches else None

    return authenticate


def view_for(memory: Memory, who: Identity, tenant_id: str | None) -> Memory:
    tenant = _granted(who.tenant_id, tenant_id, "tenant", free=who.operator)
    return memory if tenant is None else memory.tenant(tenant)


def space_for(view: Memory, who: Identity, user_id: str | None, scope: str | None) -> Space:
    if (user := _granted(who.user_id, user_id, "user", free=who.operator)) is None:
        raise InputError("An operator must name the user, with user_id.")
    space = view.user(user, scope=_granted(who.scope, scope, "scope", free=True))
    space = space if who.scope is None else operator.confined(space)
    return space if who.operator else operator.as_its_user(space)


def _granted(own: str | None, asked: str | None, what: str, *, free: bool) -> str | None:
    if asked in (None, own) or (own is None and free):
        return own if asked is None else asked
    raise AccessError(f"That {what} is not yours.")
