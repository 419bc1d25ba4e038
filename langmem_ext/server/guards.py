"""What every HTTP request passes: a limit on its body, and errors as JSON with the right status."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from langmem_ext.errors import (
    AccessError,
    BudgetError,
    EncoderError,
    InputError,
    LangmemError,
    NotFoundError,
    StorageError,
    WriteError,
)
from langmem_ext.records import to_json

logger = logging.getLogger("langmem_ext")
MAX_BODY_BYTES = 4_000_000
NDJSON = "application/x-ndjson"
LINES: Any = {200: {"content": {NDJSON: {"schema": {"type": "string"}}}}}
"""Describes a response in JSON Lines."""
_STATUSES = {
    AccessError: 403,
    NotFoundError: 404,
    WriteError: 409,
    InputError: 422,
    BudgetError: 422,
    StorageError: 503,
    EncoderError: 503,
}


def reply(value: Any, status: int = 200, more: Mapping[str, str] | None = None) -> Response:
    """In ASCII, since an id may hold a lone surrogate."""
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    headers |= {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    headers |= more or {}
    return Response(json.dumps(to_json(value)), status, headers, "application/json")


def install(app: FastAPI) -> None:
    app.add_middleware(_Limited)
    for kind in (LangmemError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refusal)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return reply({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 422)
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
    if status < 500:
        return reply({"error": str(error)}, status)
    logger.error("A request failed: %r", error)  # It may name the database, so it is not sent.
    return reply(
        {"error": "Memory is unavailable. The server's log says why."},
        status,
        {"Retry-After": "5"} if status == 503 else None,
    )


class _Limited:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, f"A request may have {MAX_BODY_BYTES:,} bytes.")
            return message

        await self._app(scope, counted, send)
