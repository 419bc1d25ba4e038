"""The searches that recall is compared with. All use the same encoder and the same turns."""

import logging
import os
import tempfile
from collections.abc import Callable, Sequence

import numpy as np
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import FakeListChatModel

from langmem_ext.recall.index import postings
from langmem_ext.recall.reranking import standard
from langmem_ext.text.splitting import split
from langmem_ext.text.terms import hashes, terms

Search = Callable[[str, int], list[int]]
"""From a query and k to the positions of the best texts."""


Scorer = Callable[[str], np.ndarray]
"""From a query to a score for each text."""


def bm25(texts: Sequence[str]) -> Scorer:
    """Stemmed, without stop words, over whole turns."""
    index = postings.Postings()
    lengths = index.extend([hashes(terms(text)).tobytes() for text in texts])
    return lambda query: postings.bm25(index, lengths, hashes(set(terms(query))))


def dense(texts: Sequence[str], embeddings: Embeddings) -> Scorer:
    """Each turn scores as its best passage."""
    pieces = _passages(texts)
    vectors = np.array(
        embeddings.embed_documents([p for found in pieces for p in found]), np.float32
    )
    starts = np.cumsum([0, *map(len, pieces[:-1])])
    return lambda query: np.maximum.reduceat(
        vectors @ np.float32(embeddings.embed_query(query)), starts
    )


def open_mem0(folder: str, embeddings: Embeddings):
    """Mem0's plain open-source install, with its telemetry off and a model that is never called."""
    os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": folder}
    logging.getLogger("mem0").setLevel(logging.ERROR)
    from mem0 import Memory

    store = {"path": f"{folder}/qdrant", "embedding_model_dims": 384}
    return Memory.from_config(
        {
            "embedder": {"provider": "langchain", "config": {"model": embeddings}},
            "llm": {"provider": "langchain", "config": {"model": FakeListChatModel(responses=[])}},
            "vector_store": {"provider": "qdrant", "config": store},
            "history_db_path": f"{folder}/history.db",
        }
    )


def mem0(texts: Sequence[str], embeddings: Embeddings) -> Search:
    """Its search over the same passages, stored without extraction."""
    folder = tempfile.TemporaryDirectory()
    memory, owners = open_mem0(folder.name, _Stored(embeddings)), {}
    for position, found in enumerate(_passages(texts)):
        owners |= dict.fromkeys(found, position)
    memory.add([{"role": "user", "content": text} for text in owners], user_id="u", infer=False)
    memory.embedding_model.langchain_model = embeddings

    def search(query: str, k: int, _kept=folder) -> list[int]:
        found = memory.search(query, top_k=k, filters={"user_id": "u"}, threshold=0)["results"]
        return list(dict.fromkeys(owners[hit["memory"]] for hit in found))

    return search


class _Stored(Embeddings):
    """Mem0 encodes what it stores as a query, which the benchmarks' cache does not keep."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embeddings.embed_documents(texts)

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def every(texts: Sequence[str], embeddings: Embeddings, *, slow: bool = True) -> dict[str, Search]:
    """Mem0 is `slow` to fill."""
    by_word, by_meaning = bm25(texts), dense(texts, embeddings)
    return {
        "BM25": lambda query, k: _top(by_word(query), k),
        "dense": lambda query, k: _top(by_meaning(query), k),
        "hybrid": lambda query, k: _top(standard(by_word(query)) + standard(by_meaning(query)), k),
        **({"Mem0": mem0(texts, embeddings)} if slow else {}),
    }


def _passages(texts: Sequence[str]) -> list[list[str]]:
    return [[text[a:b] for a, b in split(text)] or ["."] for text in map(str.strip, texts)]


def _top(scores: np.ndarray, k: int) -> list[int]:
    best = np.argpartition(-scores, min(k, len(scores)) - 1)[:k]
    return best[np.argsort(-scores[best], kind="stable")].tolist()
