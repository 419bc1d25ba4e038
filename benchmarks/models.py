"""Another encoder, and a reranker: `python -m benchmarks.models [reranker|embeddings]`.

It needs sentence-transformers, which the package itself does not.
"""

import sys
from collections.abc import Sequence

from langchain_core.cross_encoders import BaseCrossEncoder
from langchain_core.embeddings import Embeddings
from sentence_transformers import CrossEncoder, SentenceTransformer

from benchmarks import corpus, datasets, report
from benchmarks.recall import share
from langmem_ext import Memory

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Model-written: a statement, and a question about it in another language.
ACROSS_LANGUAGES = [
    ("Ich bin allergisch gegen Erdnüsse", "What food am I allergic to?"),
    ("Ma sœur habite à Lyon", "¿Dónde vive mi hermana?"),
    ("我每天早上骑自行车上班", "How do I get to work?"),
    ("Mi perro se llama Toby", "Как зовут мою собаку?"),
    ("来月、新しいアパートに引っ越します", "Wann ziehe ich um?"),
    ("I play the violin in an orchestra", "我会演奏什么乐器？"),
]


class Reranker(BaseCrossEncoder):
    def __init__(self) -> None:
        self._model = CrossEncoder(RERANKER)

    def score(self, text_pairs: Sequence[tuple[str, str]]) -> list[float]:
        return self._model.predict(text_pairs, batch_size=8).tolist()


class Multilingual(Embeddings):
    model = MULTILINGUAL

    def __init__(self) -> None:
        self._model = SentenceTransformer(MULTILINGUAL)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._model.encode(texts).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self._model.encode(text).tolist()


def locomo(memory: Memory) -> dict[str, object]:
    loaded, found = corpus.load(memory, datasets.locomo()), {5: [], 10: []}
    for history, space in loaded:
        for question in history.questions:
            turns = [hit.record.message_id for hit in space.recall(question.text, now=question.now)]
            for k, shares in found.items():
                shares.append(share(question, turns[:k]))
    taken = report.median_ms(space.recall, [question.text for question in history.questions[:30]])
    return {
        "top 5": found[5],
        "top 10": found[10],
        "ms": taken,
    }


def reranker() -> None:
    with corpus.open_memory() as plain, corpus.open_memory(reranker=Reranker()) as reranked:
        report.table({"default": locomo(plain), RERANKER: locomo(reranked)})


def embeddings() -> None:
    with corpus.open_memory("multilingual", embeddings=Multilingual()) as memory:
        space = memory.user("polyglot")
        for statement, _ in ACROSS_LANGUAGES:
            space.remember(statement)
        best = [(said, space.recall(question)[0]) for said, question in ACROSS_LANGUAGES]
        across = [hit.text == said and hit.score >= 0.5 for said, hit in best]
        report.table({MULTILINGUAL: locomo(memory) | {"across languages": across}})


if __name__ == "__main__":
    for name in sys.argv[1:] or ("reranker", "embeddings"):
        {"reranker": reranker, "embeddings": embeddings}[name]()
