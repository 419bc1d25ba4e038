import json
import os
import subprocess
import sys

import pytest
from fastapi import HTTPException
from fastapi.testclient import TestClient

from langmem_ext import Identity, create_app
from tests.helpers import user
from tests.servers import free_port, serving

CALLERS = {
    "ana": Identity(tenant_id="acme", user_id="ana"),
    "bo": Identity(tenant_id="acme", user_id="bo"),
    "app": Identity(tenant_id="acme", user_id="ana", scope="hr"),
    "admin": Identity(tenant_id="acme", operator=True),
    "sloppy": True,
}


@pytest.fixture
def call(memory):
    async def authenticate(request):
        return CALLERS.get(request.headers["who"])

    client = TestClient(create_app(memory, authenticate=authenticate))

    def request(who, route, status=200, **body):
        method, path = route.split()
        response = client.request(method, path, json=body or None, headers={"who": who})
        assert response.status_code == status, response.text
        return response.text if path == "/export" else response.json()

    return request


def test_a_user_can_do_everything_with_their_own_memory(call, memory):
    call("ana", "POST /observe", messages=[user("My cat is called Mabel.")], thread_id="a/b")
    record = call("ana", "POST /records", 201, text="Lives in Cork")

    prompt = call("ana", "POST /context", messages=[user("What is my pet called?")], budget=500)
    assert "Mabel" in prompt["messages"][-1]["content"]
    assert prompt["tokens"] <= 500
    assert call("ana", "POST /recall", query="my home town", k=1)[0]["text"] == "Lives in Cork"

    edited = call("ana", f"PATCH /records/{record['id']}", text="Lives in Oslo", pinned=True)
    assert (edited["text"], edited["pinned"], edited["source"]) == ("Lives in Oslo", True, "user")
    assert call("ana", "GET /records") == [edited]
    assert "Mabel" in call("ana", "GET /export")

    assert call("ana", "GET /threads") == ["a/b"]
    call("ana", "DELETE /threads/a/b")
    call("ana", f"DELETE /records/{record['id']}")
    assert call("ana", "GET /records?kind=fact&kind=episode") == []
    call("ana", "DELETE /user")
    assert memory.tenant("acme").users() == []


def test_an_identity_reaches_only_its_own(call):
    path = f"/records/{call('ana', 'POST /records', 201, text='Lives in Cork')['id']}"

    for route in (f"GET {path}", f"DELETE {path}"):
        call("bo", route, 404)
    call("bo", f"PATCH {path}", 404, text="Lives in Oslo")
    call("bo", "GET /records?user_id=ana", 403)
    call("bo", "DELETE /user?tenant_id=globex", 403)
    call("app", "GET /records?scope=sales", 403)
    call("admin", "GET /records?user_id=ana&tenant_id=globex", 403)
    call("app", "DELETE /user")
    assert [r["text"] for r in call("admin", "GET /records?user_id=ana")] == ["Lives in Cork"]


@pytest.mark.parametrize(
    ("who", "route", "body", "status", "words"),
    [
        ("nobody", "GET /records", {}, 401, "not authenticated"),
        ("sloppy", "GET /records", {}, 401, "not authenticated"),
        ("admin", "GET /records", {}, 422, "user_id"),
        ("ana", "GET /nowhere", {}, 404, "Not Found"),
        ("ana", "PUT /records", {}, 405, "Not Allowed"),
        ("ana", "POST /records", {"text": " "}, 422, "text"),
        ("ana", "POST /records", {"text": "a", "source": "operator"}, 422, "source"),
        ("ana", "POST /records", {"text": "a" * 4_000_001}, 413, "4,000,000"),
        ("ana", "POST /recall", {"query": "a", "where": {"n": {"$near": 1}}}, 422, "$near"),
        ("ana", "POST /observe", {"messages": [{"content": 1}], "thread_id": "t"}, 422, "essage"),
        ("ana", "POST /context", {"messages": [user("Hi")], "budget": 0}, 422, "udget"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("url", [":memory:"])
def test_errors_are_json_with_the_right_status(call, who, route, body, status, words):
    assert words in call(who, route, status, **body)["error"]


def test_serve_answers_curl_with_its_token_alone(tmp_path, require):
    port = free_port()
    command = [sys.executable, "-m", "langmem_ext.cli", "serve", "--port", str(port)]

    def curl(path, body=None, token="sesame"):
        options = ["-H", f"Authorization: Bearer {token}", "-H", "Content-Type: application/json"]
        options += ["-d", json.dumps(body)] if body else []
        address = f"http://127.0.0.1:{port}{path}"
        printed = subprocess.check_output(
            [require("curl"), "-s", "--noproxy", "*", "-w", "%{http_code}", *options, address]
        )
        return int(printed[-3:]), json.loads(printed[:-3])

    with serving(command, port, cwd=tmp_path, env=os.environ | {"LANGMEM_EXT_TOKEN": "sesame"}):
        assert curl("/records?user_id=ana", {"text": "Lives in Cork"})[0] == 201
        assert curl("/recall?user_id=ana", {"query": "Cork"})[1][0]["text"] == "Lives in Cork"
        assert curl("/records?user_id=ana&tenant_id=acme") == (200, [])
        assert curl("/records?user_id=ana", token="wrong")[0] == 401
        assert "/context" in curl("/openapi.json")[1]["paths"]


def test_tool_calls_come_back_as_they_were_sent(local):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    made = [
        {"id": "a", "type": "function", "function": {"name": "now", "arguments": ""}, **signed},
        {"id": "b", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}},
    ]
    messages = [user("Go"), {"role": "assistant", "tool_calls": made}]
    messages += [{"role": "tool", "tool_call_id": name, "content": "ok"} for name in "ab"]
    client = TestClient(create_app(local, authenticate=lambda request: CALLERS["ana"]))

    first, second = client.post("/context", json={"messages": messages}).json()["messages"][1][
        "tool_calls"
    ]

    assert first == made[0] | {"function": {"name": "now", "arguments": "{}"}}
    assert second == made[1]


def test_headers_and_the_description_say_what_a_client_needs(local):
    def busy(request):
        raise HTTPException(429, "Slow down.", {"Retry-After": "3"})

    client = TestClient(create_app(local, authenticate=busy))
    export = client.get("/openapi.json").json()["paths"]["/export"]["get"]

    assert client.get("/threads").headers["Retry-After"] == "3"
    assert "GET" in client.put("/threads").headers["Allow"]
    assert export["security"]
    assert {"409", "413", "503"} <= export["responses"].keys()
    assert list(export["responses"]["200"]["content"]) == ["application/x-ndjson"]
