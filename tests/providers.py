"""A loopback mock of OpenAI's and Anthropic's chat endpoints, which enforces their rules."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI


def check_strict(schema):
    if schema.get("type") == "object":
        assert schema["additionalProperties"] is False
        assert set(schema["required"]) == set(schema["properties"])
    for part in (
        *schema.get("properties", {}).values(),
        *schema.get("anyOf", ()),
        schema.get("items"),
    ):
        if part:
            check_strict(part)


def openai_reply(request, text, cut_off):
    waiting = set()
    roles = [message["role"] for message in request["messages"]]
    assert ("user", "user") not in pairwise(roles)
    for message in request["messages"]:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, "a tool call has no result"
            waiting = {call["id"] for call in message.get("tool_calls", ())}
        assert "cache_control" not in json.dumps(message)
    if wanted := request.get("response_format"):
        assert wanted["json_schema"]["strict"]
        check_strict(wanted["json_schema"]["schema"])
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": "length" if cut_off else "stop",
    }
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 0,
        "model": "gpt-4o",
        "choices": [choice],
    }


def marks(value):
    if isinstance(value, dict):
        yield from [value["cache_control"]] if "cache_control" in value else ()
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from marks(item)


def anthropic_reply(request, text, cut_off):
    assert request["messages"][0]["role"] == "user"
    assert json.dumps(request).count('"cache_control"') <= 4
    lives = [
        m.get("ttl", "5m") for m in marks([request.get(k) for k in ("tools", "system", "messages")])
    ]
    lives += [request["cache_control"].get("ttl", "5m")] if "cache_control" in request else []
    assert lives == sorted(lives), "a five-minute mark precedes a one-hour mark"
    waiting = []
    for message in request["messages"]:
        assert message["content"], "a message is empty"
        blocks = message["content"] if isinstance(message["content"], list) else []
        assert [b.get("tool_use_id") for b in blocks[: len(waiting)]] == waiting
        assert sum(b["type"] == "tool_result" for b in blocks) == len(waiting)
        waiting = [b["id"] for b in blocks if b["type"] == "tool_use"]
    block = {"type": "text", "text": text}
    if request.get("tool_choice", {}).get("name") and text.startswith("{"):
        block = {
            "type": "tool_use",
            "id": "t",
            "name": request["tool_choice"]["name"],
            "input": json.loads(text),
        }
    reply = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "claude",
        "content": [block],
    }
    return reply | {
        "stop_reason": "max_tokens" if cut_off else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        answer = self.server.answer
        status, text, cut_off = answer(request) if callable(answer) else answer
        reply = openai_reply if self.path.endswith("/chat/completions") else anthropic_reply
        try:
            body = reply(request, text, cut_off) if status == 200 else {"error": {"message": text}}
        except (AssertionError, KeyError) as error:
            status, body = 400, {"error": {"message": repr(error)}}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def provider(name):
    """Yield the real client, and the server whose `answer` is (status, text, whether cut off).

    It may be a function of the request.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.headers, server.answer = [], {}, (200, "ok", False)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        options = {"api_key": "none", "base_url": server.url, "max_retries": 0}
        if name == "openai":
            yield ChatOpenAI(model="gpt-4o", **options), server
        else:
            yield ChatAnthropic(model="claude-sonnet-4-5", **options), server
        server.shutdown()
