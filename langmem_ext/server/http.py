"""The HTTP API."""

import json
from collections.abc import Callable
from datetime import datetime
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Response
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer

from langmem_ext.errors import InputError
from langmem_ext.integrations.nodes import ContextNode
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import CURRENT, Hit, Kind, Receipt, Record, Status
from langmem_ext.server import bodies, guards, inspection, openai_calls
from langmem_ext.server.access import AnySpace, SpaceAsSeen, UsersSpace
from langmem_ext.server.guards import LINES, NDJSON, reply
from langmem_ext.services import operator

_REFUSALS = (401, 403, 404, 409, 413, 422, 503)
_CREDENTIALS = HTTPBearer(auto_error=False, description="Whatever the host's `authenticate` takes.")
_router = APIRouter()


def create_app(memory: Memory, *, authenticate: Callable[[Any], Any]) -> Any:
    """An ASGI app to mount in your own server. `/openapi.json` describes it.

    `authenticate` takes a Starlette `Request`, and may be async. It returns an `Identity`, or None
    to refuse.
    """
    core_of(memory)
    if not callable(authenticate):
        raise InputError("authenticate must be a function from a request to an Identity.")
    # FastAPI's own pages load scripts from the network.
    app = FastAPI(
        title="langmem-ext", version=version("langmem-ext"), docs_url=None, redoc_url=None
    )
    app.state.memory, app.state.authenticate = memory, authenticate
    problems: Any = {code: {"model": bodies.Problem} for code in _REFUSALS}
    for router in (_router, inspection.router):
        app.include_router(router, responses=problems, dependencies=[Depends(_CREDENTIALS)])
    guards.install(app)
    return app


@_router.post("/observe", response_model=list[Record])
def observe(body: bodies.Observe, space: UsersSpace) -> Response:
    """Store a conversation's new messages."""
    return reply(space.observe(**dict(body)))


@_router.post("/context", response_model=bodies.Prompt)
def context(body: bodies.Assemble, space: UsersSpace) -> Response:
    """Assemble the prompt for a conversation. Its messages are not stored."""
    view, scope = operator.view_of(space)
    options = body.model_dump(include={"budget", "system", "tools", "where"})
    node = ContextNode(view, scope=scope, merge_roles=True, **options)
    given = body.model_dump(include={"thread_id", "now", "timezone"})
    prompt = node.assemble(body.messages, user_id=space.name, **given)
    return reply(vars(prompt) | {"messages": openai_calls.as_sent(prompt.messages, body.messages)})


@_router.get("/threads", response_model=list[str])
def threads(space: UsersSpace) -> Response:
    """List the threads' ids, the latest first."""
    return reply(space.threads())


@_router.delete("/threads/{thread_id:path}", response_model=Receipt)
def forget_thread(thread_id: str, space: UsersSpace, dry_run: bool = False) -> Response:
    """Forget a thread's messages, and what was learned from them."""
    return reply(space.forget_thread(thread_id, dry_run=dry_run))


@_router.post("/recall", response_model=list[Hit])
def recall(body: bodies.Recall, space: AnySpace) -> Response:
    """Search."""
    return reply(space.recall(**dict(body)))


@_router.post("/records", response_model=Record, status_code=201)
def remember(body: bodies.Remember, space: AnySpace) -> Response:
    """Store one memory, with the caller's trust."""
    return reply(space.remember(source=operator.speaker_of(space), **dict(body)), 201)


@_router.get("/records", response_model=list[Record])
def records(
    space: AnySpace,
    kind: Annotated[list[Kind] | None, Query()] = None,
    status: Annotated[list[Status] | None, Query()] = None,
    thread_id: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: Annotated[int, Query(le=1_000)] = 100,
    offset: int = 0,
) -> Response:
    """List records, newest first. Messages are listed with kind=episode."""
    chosen: dict[str, Any] = {"thread_id": thread_id, "since": since, "until": until}
    found = space.records(
        kinds=kind, status=status or CURRENT, limit=limit, offset=offset, **chosen
    )
    return reply(found)


@_router.get("/records/{id}", response_model=Record)
def record(id: str, space: AnySpace) -> Response:
    """Get one record."""
    return reply(space.get(id))


@_router.patch("/records/{id}", response_model=Record)
def correct(id: str, body: bodies.Correct, space: AnySpace, as_seen: SpaceAsSeen) -> Response:
    """Correct a record's text or its triple, or pin or unpin it."""
    if body.text is None and body.triple is None:
        return reply(as_seen.pin(id, bool(body.pinned)))
    text = space.get(id).text if body.text is None else body.text
    edited = as_seen.edit(id, text, triple=body.triple)
    return reply(edited if body.pinned is None else space.pin(id, body.pinned))


@_router.delete("/records/{id}", response_model=Receipt)
def forget(id: str, space: SpaceAsSeen, dry_run: bool = False) -> Response:
    """Forget a record."""
    return reply(space.forget(id, dry_run=dry_run))


@_router.get("/export", response_class=StreamingResponse, responses=LINES)
def export(space: AnySpace) -> Response:
    """Export every record, as JSON Lines."""
    lines = (json.dumps(line) + "\n" for line in space.export())
    return StreamingResponse(lines, media_type=NDJSON)


@_router.delete("/user", response_model=Receipt)
def erase(space: AnySpace) -> Response:
    """Erase the user, or only the scope or the shared space that is named."""
    return reply(space.erase())
