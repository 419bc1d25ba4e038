"""Chroma's real client, against a loopback server that stands for a proxy in front of Chroma."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from langmem_ext import StorageError
from langmem_ext.documents import chroma

IDENTITY = {"user_id": "", "tenant": "default_tenant", "databases": []}
NAMED = {"tenant": "default_tenant", "name": "n", "id": "1"}


@pytest.mark.parametrize("stalls_at", ["heartbeat", "collections"])
def test_a_url_keeps_its_path_and_credentials_and_a_stall_ends(monkeypatch, stalls_at):
    seen, over = set(), threading.Event()

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.add((self.path[:14], self.headers["Authorization"]))
            if stalls_at in self.path:
                over.wait()
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(IDENTITY if "identity" in self.path else NAMED).encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setattr(chroma, "TIMEOUT_SECONDS", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        server = chroma.Server(f"http://ana:p%40ss@127.0.0.1:{proxy.server_port}/chroma/")
        try:
            with (
                pytest.raises(StorageError, match="timed out") as raised,
                server.client() as client,
            ):
                client.list_collections()
        finally:
            over.set()
            proxy.shutdown()

    assert seen == {("/chroma/api/v2", "Basic YW5hOnBAc3M=")}
    assert "p%40ss" not in str(raised.value)
