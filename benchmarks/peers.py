"""The searches that recall is compared with. All use the same encoder and the same turns."""

from collections.abc import Callable, Sequence

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from langmem_ext.recall.index import postings
from langmem_ext.text.splitting import split
from langmem_ext.text.terms import hashes, terms

Search = Callable[[str, int], list[int]]
"""From a query and k to the positions of the best texts."""


def bm25(texts: Sequence[str]) -> Search:
    """Stemmed, without stop words, over whole turns."""
    index = postings.Postings()
    lengths = index.extend([hashes(terms(text)).tobytes() for text in texts])
    return lambda query, k: _top(postings.bm25(index, lengths, hashes(set(terms(query)))), k)


def dense(texts: Sequence[str], embeddings: Embeddings) -> Search:
    """Each turn scores as its best passage."""
    pieces = _passages(texts)
    vectors = np.array(
        embeddings.embed_documents([p for found in pieces for p in found]), np.float32
    )
    starts = np.cumsum([0, *map(len, pieces[:-1])])
    return lambda query, k: _top(
        np.maximum.reduceat(vectors @ np.float32(embeddings.embed_query(query)), starts), k
    )


def in_memory_store(texts: Sequence[str], embeddings: Embeddings) -> Search:
    store = InMemoryStore(index={"dims": 384, "embed": embeddings, "fields": ["passages[*]"]})
    for position, found in enumerate(_passages(texts)):
        store.put(("turns",), str(position), {"passages": list(dict.fromkeys(found))})
    return lambda query, k: [
        int(item.key) for item in store.search(("turns",), query=query, limit=k)
    ]


def every(texts: Sequence[str], embeddings: Embeddings) -> dict[str, Search]:
    return {
        "BM25": bm25(texts),
        "dense": dense(texts, embeddings),
        "InMemoryStore": in_memory_store(texts, embeddings),
    }


def _passages(texts: Sequence[str]) -> list[list[str]]:
    return [[text[a:b] for a, b in split(text)] or ["."] for text in map(str.strip, texts)]


def _top(scores: np.ndarray, k: int) -> list[int]:
    best = np.argpartition(-scores, min(k, len(scores)) - 1)[:k]
    return best[np.argsort(-scores[best], kind="stable")].tolist()
