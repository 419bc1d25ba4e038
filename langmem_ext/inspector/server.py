"""The inspector's HTTP server: loopback only, and closed to other hosts and origins."""

import json
import logging
import secrets
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from langmem_ext.errors import InputError, LangmemError, NotFoundError
from langmem_ext.inspector import api
from langmem_ext.memory import Memory

logger = logging.getLogger("langmem_ext")

_MAX_BODY = 1_000_000
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_STATIC = {
    f"/{file.name}": file for file in files("langmem_ext.inspector").joinpath("static").iterdir()
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Inspector(ThreadingHTTPServer):
    def __init__(self, memory: Memory, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on port {port}: {error}. Choose another --port."
            ) from error
        self.memory = memory
        self.token = secrets.token_urlsafe(24)
        self.hosts = {f"{host}:{self.server_port}" for host in ("127.0.0.1", "localhost")}
        # A fragment is never sent in a request, so the token stays out of logs.
        self.url = f"http://127.0.0.1:{self.server_port}/#token={self.token}"


class _Handler(BaseHTTPRequestHandler):
    server: Inspector
    timeout = 30

    def do_GET(self) -> None:
        file = _STATIC.get("/index.html" if self.path == "/" else self.path)
        if not self._is_local():
            self._refuse(HTTPStatus.FORBIDDEN, "Only this machine's own page may connect.")
        elif file is None:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        else:
            self._send(HTTPStatus.OK, _TYPES[file.name.rpartition(".")[2]], file.read_bytes())

    def do_POST(self) -> None:
        given = self.headers.get("Authorization", "").encode(errors="replace")
        length = self.headers.get("Content-Length", "")
        if not self._is_local():
            self._refuse(HTTPStatus.FORBIDDEN, "Only this machine's own page may connect.")
        elif not secrets.compare_digest(given, f"Bearer {self.server.token}".encode()):
            self._refuse(
                HTTPStatus.UNAUTHORIZED,
                "Open the address that `langmem-ext ui` printed, with its token.",
            )
        elif not length.isdecimal() or int(length[:12]) > _MAX_BODY:
            self._refuse(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A request may have {_MAX_BODY:,} bytes."
            )
        else:
            self._answer(self.path.removeprefix("/api/"), self.rfile.read(int(length)))

    def log_message(self, format: str, *args: Any) -> None:
        logger.debug(format, *args)

    def _answer(self, action: str, body: bytes) -> None:
        try:
            result = api.answer(self.server.memory, action, dict(json.loads(body)))
        except NotFoundError as error:
            self._refuse(HTTPStatus.NOT_FOUND, str(error))
        except (ValueError, TypeError, RecursionError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except LangmemError as error:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        else:
            self._send(HTTPStatus.OK, "application/json", json.dumps(result).encode())

    def _is_local(self) -> bool:
        """The Host check stops DNS rebinding; the Origin check, other sites' scripts."""
        host = self.headers.get("Host")
        return host in self.server.hosts and self.headers.get("Origin") in (None, f"http://{host}")

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "application/json", json.dumps({"error": message}).encode())

    def _send(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        headers = {
            "Content-Type": f"{content_type}; charset=utf-8",
            "Content-Length": str(len(body)),
        }
        for name, value in (_HEADERS | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
