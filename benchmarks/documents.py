"""Cranfield nDCG@10 beside BM25 and dense search: `python -m benchmarks.documents`."""

import math
from collections.abc import Sequence

from langchain_core.documents import Document

from benchmarks import datasets, peers, report
from benchmarks.cache import CachedEncoder
from langmem_ext import Documents, Memory


def ndcg(ranked: Sequence[str], relevant: set[str]) -> float:
    discounts = [1 / math.log2(rank + 2) for rank in range(10)]
    gain = sum(
        discount for discount, name in zip(discounts, ranked, strict=False) if name in relevant
    )
    return gain / sum(discounts[: len(relevant)])


def main() -> None:
    abstracts, queries, relevant = datasets.cranfield()
    names, texts = list(abstracts), list(abstracts.values())
    with Memory(":memory:", embeddings=CachedEncoder()) as memory:
        documents = Documents(memory)
        documents.add(Document(text, metadata={"source": name}) for name, text in abstracts.items())
        retriever = documents.as_retriever(k=25)
        rankers = {
            "langmem-ext": lambda q: list(
                dict.fromkeys(d.metadata["source"] for d in retriever.invoke(q))
            )
        }
        others = peers.every(texts, memory.embeddings, slow=False)
        for name in ("BM25", "dense"):
            rankers[name] = lambda q, search=others[name]: [names[i] for i in search(q, 10)]
        scores = {
            name: [ndcg(rank(queries[q]), relevant[q]) for q in queries]
            for name, rank in rankers.items()
        }
    report.table({f"nDCG@10, {len(queries)} queries": scores})


if __name__ == "__main__":
    main()
