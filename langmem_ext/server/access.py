"""The routes' dependencies: who is calling, and the view or the space that they may reach."""

import inspect
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request
from starlette.concurrency import run_in_threadpool

from langmem_ext.errors import AccessError, InputError
from langmem_ext.memory import Memory
from langmem_ext.server.identity import Identity, space_for, view_for
from langmem_ext.services.inspection import decisions
from langmem_ext.space import Space


async def _caller(request: Request) -> Identity:
    who = await run_in_threadpool(request.app.state.authenticate, request)
    who = await who if inspect.isawaitable(who) else who
    if not isinstance(who, Identity):
        raise HTTPException(401, "This request is not authenticated.")
    return who


Caller = Annotated[Identity, Depends(_caller)]


def require_inspector(who: Caller) -> None:
    """Being an operator is not enough, since a program that serves many users is one too."""
    if not who.inspector:
        raise AccessError("That is for a person at the inspector, with Identity(inspector=True).")


def _view(request: Request, who: Caller, tenant_id: str | None = None) -> Memory:
    return view_for(request.app.state.memory, who, tenant_id)


View = Annotated[Memory, Depends(_view)]


def _user(view: View, who: Caller, user_id: str | None = None, scope: str | None = None) -> Space:
    return space_for(view, who, user_id, scope)


def named_space(
    view: View,
    who: Caller,
    user_id: str | None = None,
    scope: str | None = None,
    shared: Annotated[str | None, Query(description="A shared space, for an inspector")] = None,
) -> Space:
    """The user's space or, for an inspector, the shared space that a request names."""
    if shared is None:
        return _user(view, who, user_id, scope)
    require_inspector(who)
    if (user_id, scope) != (None, None):
        raise InputError("Give shared without user_id and scope.")
    return view.shared(shared)


UsersSpace = Annotated[Space, Depends(_user)]
AnySpace = Annotated[Space, Depends(named_space)]


def _as_seen(
    id: str,
    space: AnySpace,
    seen: Annotated[str | None, Query(description="From the record's dossier")] = None,
) -> Space:
    return space if seen is None else decisions.as_seen(space, id, seen)


SpaceAsSeen = Annotated[Space, Depends(_as_seen)]
"""A change through it gets a 409 if the record is no longer as it was `seen`."""
