"""The fake chat model, which is the only fake in these tests, and some shorthand."""

import json
import os
import subprocess
import sys
import time

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import Field

from langmem_ext import ContextNode, Memory, MemoryCheckpointer, Proposal, WriterNode
from langmem_ext.storage import schema
from langmem_ext.text.messages import text_of

ANA = "ana@example.com"
THOROUGH = bool(os.environ.get("LANGMEM_EXT_THOROUGH"))


def examples(quick, thorough):
    """How many cases a property is tried on."""
    return thorough if THOROUGH else quick


class FakeModel(BaseChatModel):
    """Gives its replies in order, then "ok". One may be a function of the prompt, or an error."""

    replies: list = Field(default_factory=list)
    prompts: list = Field(default_factory=list)
    otherwise: object = "ok"

    @property
    def _llm_type(self):
        return "fake"

    def bind_tools(self, tools, **kwargs):
        return self

    def with_structured_output(self, schema, **kwargs):
        raise NotImplementedError

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.prompts.append(messages)
        reply = self.replies.pop(0) if self.replies else self.otherwise
        reply = reply(messages) if callable(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        message = AIMessage(reply) if isinstance(reply, str) else reply
        return ChatResult(generations=[ChatGeneration(message=message)])

    @property
    def last(self):
        return flat(self.prompts[-1])


class Switchable(Embeddings):
    """The real encoder as a LangChain `Embeddings` with no token vectors, which can be cut off."""

    def __init__(self, model="reader"):
        self.model, self.down, self.delay, self.seen = model, False, 0, []
        with Memory(":memory:") as memory:
            self._real = memory.embeddings

    def embed_documents(self, texts):
        self._reach()
        self.seen += texts
        return self._real.embed_documents(texts)

    def embed_query(self, text):
        self._reach()
        return self._real.embed_query(text)

    def _reach(self):
        time.sleep(self.delay)
        if self.down:
            raise ConnectionError("the embedding service is down")


def flat(messages):
    return "\n".join(map(text_of, messages))


def texts(found):
    return [item.text for item in found]


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def assistant(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def calls(*named, content="", **args):
    """An assistant message with one tool call for each "name" or "name:id"."""
    parts = [[*name.split(":"), name][:2] for name in named]
    return AIMessage(content, tool_calls=[{"name": n, "id": i, "args": args} for n, i in parts])


def result(call_id, content, **fields):
    text = content if isinstance(content, str) else json.dumps(content)
    return ToolMessage(text, tool_call_id=call_id, **{"name": call_id, **fields})


def run(thread_id="T-1", user_id=ANA, **more):
    return {"configurable": {"user_id": user_id, "thread_id": thread_id, **more}}


def extractor(script):
    """Proposes `script[quote]` for each quote in the turn. `on` finds the target by its words."""

    def extract(turn):
        proposals = []
        for quote, fields in script.items():
            if quote in flat(turn.messages):
                fields = {"text": quote, **fields}
                if words := fields.pop("on", None):
                    fields["target"] = next(r.id for r in turn.known if words in r.text)
                proposals.append(Proposal(quote=quote, **fields))
        return proposals

    return extract


def chat_graph(memory, model, *, tools=(), state=MessagesState, checkpointer=None, **options):
    builder = StateGraph(state)
    context = ContextNode(memory, **{"budget": 2000, "tools": tools, **options})
    builder.add_node("agent", context.with_model(model))
    builder.add_node("tools", ToolNode(tools))
    builder.add_node("remember", WriterNode(memory))
    builder.add_edge(START, "agent")
    builder.add_conditional_edges(
        "agent", tools_condition, {"tools": "tools", "__end__": "remember"}
    )
    builder.add_edge("tools", "agent")
    return builder.compile(
        checkpointer=MemoryCheckpointer(memory) if checkpointer is None else checkpointer
    )


def python(code, *arguments, **options):
    """Start another process."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, text=True, stdout=subprocess.PIPE, **options)


def finish(process):
    try:
        output, _ = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0
    return output


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return outcome


def dump(memory):
    """Every table but the checkpoints', which are the host's own state, as one text."""
    hosts = (schema.checkpoints, schema.writes, schema.blobs, schema.links)
    with memory._core.db.read() as conn:
        tables = (table for table in schema.metadata.sorted_tables if table not in hosts)
        return "\n".join(repr(row) for table in tables for row in conn.execute(table.select()))
