"""The HTTP API with the inspector's page: on loopback, and closed to other hosts and origins."""

import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Self

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

from langmem_ext.errors import InputError
from langmem_ext.memory import Memory
from langmem_ext.server.guards import reply
from langmem_ext.server.http import create_app
from langmem_ext.server.identity import operator_by_token

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Inspector:
    """The server of `langmem-ext ui`. It holds its port at once, and answers in `serve_forever`."""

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
    app: FastAPI = create_app(memory, authenticate=operator_by_token(token, inspector=True))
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

    app.mount("/", StaticFiles(packages=[(__package__, "static")], html=True))
    return app
