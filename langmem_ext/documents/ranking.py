"""Ordering the chunks that keyword search and vector search have put forward."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from langmem_ext.encoders.encoder import EncodedQuery, Floats, to_matrix, unit
from langmem_ext.recall.index import postings
from langmem_ext.recall.index.indexing import chunk_text
from langmem_ext.recall.rank import interaction
from langmem_ext.recall.rank.fusion import RERANKED, Reranker, standard, votes
from langmem_ext.text.terms import hashes, identifiers, terms

_LEADERS = 3


class Keywords:
    """BM25 over a collection's chunks."""

    def __init__(self, rows: Sequence[Any]) -> None:
        self.ids = [row.id for row in rows]
        self.row_of = {chunk_id: row for row, chunk_id in enumerate(self.ids)}
        self._postings = postings.Postings()
        self._lengths = self._postings.extend([row.terms for row in rows])

    def scores(self, query: str) -> Floats:
        # An identifier counts twice: whoever types one means exactly it.
        wanted = [*set(terms(query)), *identifiers(query)]
        return postings.bm25(self._postings, self._lengths, hashes(wanted))

    def weights(self, query: str) -> dict[str, float]:
        wanted = list(set(terms(query)))
        having = np.array(
            [len(rows) for rows, _ in self._postings.lookup(hashes(wanted))], np.float32
        )
        return dict(zip(wanted, postings.idf(having, len(self.ids)).tolist(), strict=True))


def rank(
    query: str,
    encoded: EncodedQuery | None,
    rows: Sequence[Any],
    bm25: Floats,
    keywords: Keywords,
    reranker: Reranker | None,
) -> Floats:
    """The sum of each signal's standard score. None of the weights is fitted."""
    total = standard(bm25)
    if encoded is not None and all(row.vector for row in rows):
        vectors = to_matrix([row.vector for row in rows])
        total += encoded.legible * standard(vectors @ encoded.vector)
        if encoded.words and all(row.tokens for row in rows):
            matches = interaction.best_matches(encoded.tokens, [row.tokens for row in rows])
            weights = interaction.token_weights(encoded, keywords.weights(query))
            total += 0.5 * encoded.legible * standard(matches @ weights)
        if len(rows) > 10 * _LEADERS:  # Chunks like the best few tend to be relevant too.
            leaders = unit(vectors[np.argsort(-total)[:_LEADERS]].mean(axis=0))
            total += encoded.legible * standard(vectors @ leaders)
        # A text that the encoder refused has no vector, so its keywords stand in for its meaning.
        refused = ~vectors.any(axis=1)
        total[refused] = 3 * standard(bm25)[refused]
    if reranker is not None:
        best = np.argsort(-total)[:RERANKED]
        opinions = votes(
            reranker, query, [chunk_text(rows[i].text, rows[i].metadata) for i in best]
        )
        total[best] += 1.5 * (opinions - opinions.min())
    return total
