"""Ordering the chunks that keyword search and vector search have put forward."""

from collections.abc import Collection, Sequence
from copy import copy
from itertools import count
from typing import Any

import numpy as np

from langmem_ext.encoders.encoder import EncodedQuery, to_matrix
from langmem_ext.recall import interaction
from langmem_ext.recall.index import postings
from langmem_ext.recall.index.indexing import chunk_text
from langmem_ext.recall.reranking import RERANKED, Reranker, standard, votes
from langmem_ext.support.arrays import Floats, dots, unit
from langmem_ext.text.terms import hashes, identifiers, terms

_LEADERS = 3


class Keywords:
    """BM25 over a collection's chunks. A change makes a new one, so a search needs no lock."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        """By row. That of a removed chunk stays, and never scores."""
        self.row_of: dict[str, int] = {}
        self._postings = postings.Postings()
        self._lengths = np.zeros(0, np.intp)

    def changed(self, written: Sequence[Any], removed: Collection[str]) -> "Keywords":
        new, ids = copy(self), [row.id for row in written]
        new.row_of, new._postings = dict(self.row_of), copy(self._postings)
        old = np.array([new.row_of.pop(i) for i in (*removed, *ids) if i in new.row_of], np.intp)
        new._postings.remove(old, self._lengths[old])
        new.ids = self.ids + ids
        new.row_of |= zip(ids, count(len(self.ids)))
        added = new._postings.extend([row.terms for row in written])
        new._lengths = np.concatenate([self._lengths, added])
        return new

    def scores(self, query: str) -> Floats:
        # An identifier counts twice: whoever types one means exactly it.
        wanted = [*set(terms(query)), *identifiers(query)]
        return postings.bm25(self._postings, self._lengths, hashes(wanted))

    def weights(self, query: str) -> dict[str, float]:
        wanted = list(set(terms(query)))
        having = np.array(
            [len(rows) for rows, _ in self._postings.lookup(hashes(wanted))], np.float32
        )
        return dict(zip(wanted, postings.idf(having, len(self.row_of)).tolist(), strict=True))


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
        total += standard(dots(vectors, encoded.vector))
        if encoded.words and all(row.tokens for row in rows):
            matches = interaction.best_matches(encoded.tokens, [row.tokens for row in rows])
            weights = interaction.token_weights(encoded, keywords.weights(query))
            total += 0.5 * standard(matches @ weights)
        if len(rows) > 10 * _LEADERS:  # Chunks like the best few tend to be relevant too.
            leaders = unit(vectors[np.argsort(-total)[:_LEADERS]].mean(axis=0))
            total += standard(vectors @ leaders)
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
