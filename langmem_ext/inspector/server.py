"""The HTTP API with the inspector's page: on loopback, and closed to other hosts and origins."""

import json
import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Self

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.staticfiles import StaticFiles

from langmem_ext.errors import InputError, LangmemError, NotFoundError, WriteError
from langmem_ext.inspector import api
from langmem_ext.memory import Memory
from langmem_ext.server.guards import reply
from langmem_ext.server.http import create_app
from langmem_ext.server.identity import operator_by_token

_MAX_BODY = 1_000_000
_STATUSES = {
    NotFoundError: 404,
    WriteError: 409,
    ValueError: 400,
    TypeError: 400,
    RecursionError: 400,
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Inspector:
    """It holds its port from the start, and answers once `serve_forever` is called."""

    def __init__(self, memory: Memory, port: int = 0) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on port {port}: {error}. Choose another --port."
            ) from error
        # Otherwise a reply's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server_address: tuple[str, int] = self._socket.getsockname()
        self.server_port, self.token = self.server_address[1], secrets.token_urlsafe(24)
        # A fragment is never sent in a request, so the token stays out of logs.
        self.url = f"http://127.0.0.1:{self.server_port}/#token={self.token}"
        app = _app(memory, self.token, self.server_port)
        config = uvicorn.Config(app, access_log=False, log_config=None, lifespan="off", ws="none")
        self._server = uvicorn.Server(config)

    def serve_forever(self) -> None:
        self._server.run([self._socket])

    def shutdown(self) -> None:
        self._server.should_exit = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._socket.close()


def _app(memory: Memory, token: str, port: int) -> FastAPI:
    authenticate = operator_by_token(token)
    app: FastAPI = create_app(memory, authenticate=authenticate)
    hosts = {f"{host}:{port}" for host in ("127.0.0.1", "localhost")}

    @app.middleware("http")
    async def guard(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """The Host check stops DNS rebinding; the Origin check, other sites' scripts."""
        host = request.headers.get("Host")
        if host in hosts and request.headers.get("Origin") in (None, f"http://{host}"):
            response = await proceed(request)
        else:
            response = reply({"error": "Only this machine's own page may connect."}, 403)
        response.headers.update(_HEADERS)
        return response

    @app.post("/api/{action}", include_in_schema=False)
    async def act(action: str, request: Request) -> Response:
        length = request.headers.get("Content-Length", "")
        if not authenticate(request):
            raise HTTPException(
                401, "Open the address that `langmem-ext ui` printed, with its token."
            )
        if not length.isdecimal() or int(length[:12]) > _MAX_BODY:
            raise HTTPException(413, f"A request may have {_MAX_BODY:,} bytes.")
        return await run_in_threadpool(_answer, memory, action, await request.body())

    app.mount("/", StaticFiles(packages=[(__package__, "static")], html=True))
    return app


def _answer(memory: Memory, action: str, body: bytes) -> Response:
    """Only the operator is here, so every error says its cause."""
    try:
        return reply(api.answer(memory, action, dict(json.loads(body))))
    except (LangmemError, *_STATUSES) as error:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
        return reply({"error": str(error)}, status)
