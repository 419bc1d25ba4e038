"""Each dependency here stalls until the test lets it go, so nothing is timed."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.cross_encoders import BaseCrossEncoder
from sqlalchemy import event

from langmem_ext import Budget, ContextNode
from langmem_ext.support.arrays import dots
from tests.helpers import ANA, FakeModel, Switchable, chat_graph, eventually, run, texts, user


class Stalled(BaseCrossEncoder):
    def __init__(self):
        self.waiting, self.go = [], threading.Event()

    def score(self, pairs):
        self.waiting.append(pairs)
        self.go.wait(60)
        return [0.0] * len(pairs)


class StalledEmbeddings(Switchable):
    def __init__(self):
        super().__init__()
        self.go = threading.Event()

    def _reach(self):
        assert self.go.wait(60)


@pytest.fixture
def stalled(open_memory):
    memory = open_memory(reranker=(reranker := Stalled()))
    for text in ("Likes green tea", "Likes black tea"):
        memory.user(ANA).remember(text)
    yield memory, reranker
    reranker.go.set()


def test_a_stalled_reranker_holds_no_connection(stalled):
    memory, reranker = stalled
    node = ContextNode(memory, budget=Budget(500, deadline=None))

    with ThreadPoolExecutor(20) as pool:
        for _ in range(10):
            pool.submit(memory.user(ANA).recall, "tea")
            pool.submit(node.assemble, "Which tea do I like?", user_id=ANA)
        try:
            eventually(lambda: len(reranker.waiting) == 20)
            eventually(lambda: memory._core.db._engine.pool.checkedout() == 0)
            assert memory.user("bo").remember("Likes coffee").status == "active"
        finally:
            reranker.go.set()


@pytest.mark.asyncio
async def test_async_calls_leave_the_loops_own_executor_free(stalled):
    memory, reranker = stalled
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    recall = asyncio.create_task(memory.user(ANA).arecall("tea"))
    await asyncio.sleep(0)

    await asyncio.wait_for(asyncio.to_thread(eventually, lambda: reranker.waiting), 30)
    reranker.go.set()

    assert len(await recall) == 2


def test_a_turn_ends_while_the_embeddings_stall_and_its_text_is_encoded_later(open_memory):
    memory = open_memory(embeddings=(service := StalledEmbeddings()))
    graph = chat_graph(memory, FakeModel(), budget=Budget(500, deadline=0.5))

    graph.invoke({"messages": "My beagle is called Pip."}, run())
    assert service.seen == []
    service.go.set()
    memory.flush()

    assert texts(memory.user(ANA).recall("pet dog", k=1)) == ["My beagle is called Pip."]


def test_rules_are_chosen_by_keyword_while_the_embeddings_stall(open_memory, tmp_path):
    memory = open_memory(embeddings=(service := StalledEmbeddings()))
    sections = (f"# {name}\n{f'Take care over {name}. ' * 28}" for name in ("tests", "releases"))
    (tmp_path / "AGENTS.md").write_text("\n".join(sections))
    node = ContextNode(
        memory,
        budget=Budget(600, deadline=0.2),
        rules=tmp_path / "AGENTS.md",
    )

    prompt = node.assemble("How do releases go?", user_id=ANA).messages[0].text
    service.go.set()

    assert ("# releases" in prompt, "# tests" in prompt) == (True, False)


def test_no_connection_is_held_while_a_query_is_encoded(open_memory):
    class Watching(Switchable):
        def embed_query(self, text):
            held[text] = threading.get_ident() in holders.values()
            return super().embed_query(text)

    held, holders, memory = {}, {}, open_memory(embeddings=Watching())
    engine = memory._core.db._engine
    event.listen(engine, "checkout", lambda _, c, __: holders.update({c: threading.get_ident()}))
    event.listen(engine, "checkin", lambda _, c: holders.pop(c, None))
    memory.user(ANA).observe([user("I mended the roof", name="Bill")], thread_id="T")
    memory.user(ANA).recall("What is the capital of Peru, Bill?")

    assert len([text for text in held if "Peru" in text]) == 2
    assert set(held.values()) == {False}


@given(st.integers(0, 300), st.integers(0, 800), st.sampled_from([1, 128, 384]))
def test_a_product_in_pieces_is_the_product(height, count, width):
    rows, others = (
        np.random.default_rng(n).random((n, width), np.float32) for n in (height, count)
    )

    assert np.allclose(dots(rows, others), rows @ others.T, rtol=1e-4)
