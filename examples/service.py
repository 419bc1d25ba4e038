"""A support service for two organisations, behind FastAPI."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel

from examples.common import ShowPrompts, stage
from langmem_ext import Documents, Memory, MemoryCheckpointer, MemoryMiddleware

# In place of your own sign-in.
ACCOUNTS = {
    "key-1": {"tenant_id": "acme", "user_id": "ana", "roles": ["public"]},
    "key-2": {"tenant_id": "acme", "user_id": "sam", "roles": ["public", "staff"]},
    "key-3": {"tenant_id": "globex", "user_id": "ana", "roles": ["public"]},
}
POLICIES = [
    ("acme", "public", "Refunds take five days."),
    ("acme", "staff", "Staff may approve refunds of up to 200 euros."),
    ("globex", "public", "Refunds are paid as vouchers."),
]


def account(key: Annotated[str, Header()]) -> dict[str, Any]:
    if key not in ACCOUNTS:
        raise HTTPException(401)
    return ACCOUNTS[key]


def service(memory: Memory, model: BaseChatModel) -> FastAPI:
    for tenant, audience, text in POLICIES:
        Documents(memory.tenant(tenant)).add(Document(text, metadata={"audience": audience}))
    docs = Documents(memory).as_retriever(
        where=lambda config: {"audience": {"$in": config["configurable"]["roles"]}}
    )
    agent = create_agent(
        model,
        middleware=[MemoryMiddleware(memory, budget=2000, docs=docs)],
        checkpointer=MemoryCheckpointer(memory),
    )
    app = FastAPI()

    @app.post("/chat/{thread}")
    def chat(
        thread: str,
        text: Annotated[str, Body()],
        who: Annotated[dict[str, Any], Depends(account)],
        private: bool = False,
    ) -> StreamingResponse:
        run = {
            "thread_id": f"{who['user_id']}/{thread}",
            "memory_mode": "read" if private else "on",
        }
        config: Any = {"configurable": who | run, "callbacks": [ShowPrompts()]}

        async def reply() -> AsyncIterator[str]:
            async for part, _ in agent.astream({"messages": text}, config, stream_mode="messages"):
                yield part.text

        return StreamingResponse(reply(), media_type="text/plain")

    @app.get("/remembered")
    def remembered(who: Annotated[dict[str, Any], Depends(account)]) -> list[str]:
        space = memory.tenant(who["tenant_id"]).user(who["user_id"])
        records = space.records(kinds=["fact", "preference", "task", "episode"])
        return [record.text for record in records if record.source == "user"]

    return app


if __name__ == "__main__":
    with stage() as s, TestClient(service(s.memory, s.model)) as client:
        for key, path, text in [
            ("key-2", "/chat/1", "Which refunds may staff approve?"),
            ("key-3", "/chat/1", "I want a refund for my toaster."),
            ("key-1", "/chat/1", "I want a refund for my blender."),
            ("key-1", "/chat/1?private=true", "I need the refund to pay a debt."),
            ("key-1", "/chat/1", "Thanks."),
            ("key-1", "/chat/2", "When will my refund come, and who may approve it?"),
        ]:
            answer = client.post(path, json=text, headers={"key": key}).text
            print(f"=== reply ===\n{answer}")
        print("=== remembered ===", client.get("/remembered", headers={"key": "key-1"}).json())
