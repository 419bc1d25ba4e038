"""The HTTP API."""

import inspect
import json
from collections.abc import Callable
from datetime import datetime
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from langmem_ext.errors import InputError
from langmem_ext.integrations.nodes import ContextNode
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import CURRENT, Hit, Kind, Receipt, Record, Status
from langmem_ext.server import bodies, guards, openai_calls
from langmem_ext.server.guards import reply
from langmem_ext.server.identity import Identity, space_for, view_for
from langmem_ext.services import operator
from langmem_ext.space import Space

_REFUSALS = (401, 403, 404, 409, 413, 422, 503)
_CREDENTIALS = HTTPBearer(auto_error=False, description="Whatever the host's `authenticate` takes.")
_NDJSON = "application/x-ndjson"


def create_app(memory: Memory, *, authenticate: Callable[[Any], Any]) -> Any:
    """An ASGI app to mount in your own server. `/openapi.json` describes it.

    `authenticate` takes a Starlette `Request`, and may be async. It returns an `Identity`, or None
    to refuse.
    """
    core_of(memory)
    if not callable(authenticate):
        raise InputError("authenticate must be a function from a request to an Identity.")

    async def caller(request: Request) -> Identity:
        who = await run_in_threadpool(authenticate, request)
        who = await who if inspect.isawaitable(who) else who
        if not isinstance(who, Identity):
            raise HTTPException(401, "This request is not authenticated.")
        return who

    def space(
        who: Annotated[Identity, Depends(caller)],
        user_id: str | None = None,
        tenant_id: str | None = None,
        scope: str | None = None,
    ) -> Space:
        return space_for(view_for(memory, who, tenant_id), who, user_id, scope)

    problems: Any = {code: {"model": bodies.Problem} for code in _REFUSALS}
    router = APIRouter(responses=problems, dependencies=[Depends(_CREDENTIALS)])
    _conversations(router, Annotated[Space, Depends(space)])
    _records(router, Annotated[Space, Depends(space)])
    # FastAPI's own pages load scripts from the network.
    app = FastAPI(
        title="langmem-ext", version=version("langmem-ext"), docs_url=None, redoc_url=None
    )
    app.include_router(router)
    guards.install(app)
    return app


def _conversations(router: Any, Own: Any) -> None:  # noqa: N803
    def observe(body: bodies.Observe, space: Own) -> Any:
        """Store a conversation's new messages."""
        return reply(space.observe(**dict(body)))

    def context(body: bodies.Assemble, space: Own) -> Any:
        """Assemble the prompt for a conversation. Its messages are not stored."""
        view, scope = operator.view_of(space)
        options = body.model_dump(include={"budget", "system", "tools", "where"})
        node = ContextNode(view, scope=scope, merge_roles=True, **options)
        given = body.model_dump(include={"thread_id", "now", "timezone"})
        prompt = node.assemble(body.messages, user_id=space.name, **given)
        return reply(
            vars(prompt) | {"messages": openai_calls.as_sent(prompt.messages, body.messages)}
        )

    def threads(space: Own) -> Any:
        """List the threads' ids, the latest first."""
        return reply(space.threads())

    def forget_thread(thread_id: str, space: Own, dry_run: bool = False) -> Any:
        """Forget a thread's messages, and what was learned from them."""
        return reply(space.forget_thread(thread_id, dry_run=dry_run))

    router.post("/observe", response_model=list[Record])(observe)
    router.post("/context", response_model=bodies.Prompt)(context)
    router.get("/threads", response_model=list[str])(threads)
    router.delete("/threads/{thread_id:path}", response_model=Receipt)(forget_thread)


def _records(router: Any, Own: Any) -> None:  # noqa: N803
    def recall(body: bodies.Recall, space: Own) -> Any:
        """Search."""
        return reply(space.recall(**dict(body)))

    def remember(body: bodies.Remember, space: Own) -> Any:
        """Store one memory, with the caller's trust."""
        return reply(space.remember(source=operator.speaker_of(space), **dict(body)), 201)

    def records(
        space: Own,
        kind: Annotated[list[Kind] | None, Query()] = None,
        status: Annotated[list[Status] | None, Query()] = None,
        thread_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: Annotated[int, Query(le=1_000)] = 100,
        offset: int = 0,
    ) -> Any:
        """List records, newest first. Messages are listed with kind=episode."""
        chosen = {"thread_id": thread_id, "since": since, "until": until}
        page = {"limit": limit, "offset": offset}
        return reply(space.records(kinds=kind, status=status or CURRENT, **chosen, **page))

    def record(id: str, space: Own) -> Any:
        """Get one record."""
        return reply(space.get(id))

    def correct(id: str, body: bodies.Correct, space: Own) -> Any:
        """Correct a record's text, or pin or unpin it."""
        edited = None if body.text is None else space.edit(id, body.text)
        return reply(edited if body.pinned is None else space.pin(id, body.pinned))

    def forget(id: str, space: Own, dry_run: bool = False) -> Any:
        """Forget a record."""
        return reply(space.forget(id, dry_run=dry_run))

    def export(space: Own) -> Any:
        """Export every record, as JSON Lines."""
        lines = (json.dumps(line) + "\n" for line in space.export())
        return StreamingResponse(lines, media_type=_NDJSON)

    def erase(space: Own) -> Any:
        """Erase the user, or with a scope only that."""
        return reply(space.erase())

    router.post("/recall", response_model=list[Hit])(recall)
    router.post("/records", response_model=Record, status_code=201)(remember)
    router.get("/records", response_model=list[Record])(records)
    router.get("/records/{id}", response_model=Record)(record)
    router.patch("/records/{id}", response_model=Record)(correct)
    router.delete("/records/{id}", response_model=Receipt)(forget)
    lines = {200: {"content": {_NDJSON: {"schema": {"type": "string"}}}}}
    router.get("/export", response_class=StreamingResponse, responses=lines)(export)
    router.delete("/user", response_model=Receipt)(erase)
