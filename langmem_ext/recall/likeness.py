"""The records that are most like some statements.

The fitted ranker is for questions, and did worse here than plain similarity with keywords.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langmem_ext.recall.index.postings import bm25
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.query import Query
from langmem_ext.text.terms import hashes

_KEYWORD_WEIGHT = 0.015
_COMPARED = 1_000


def closest(
    index: SpaceIndex, allowed: NDArray[np.bool_], queries: Sequence[Query], most: int
) -> dict[int, float]:
    """By seq, best first, how alike each is to the nearest query, on the scale of a cosine.

    Beyond the best `most`, each query keeps its own best, or a long message's main subject would
    crowd out its asides.
    """
    rows = np.flatnonzero(allowed)
    if not len(rows) or not queries:
        return {}
    best = np.full(len(rows), -1, np.float32)
    leaders: set[int] = set()
    for query in queries:
        scores = (
            _KEYWORD_WEIGHT
            * bm25(index.postings, index.passages["length"], hashes(query.terms))[rows]
        )
        if query.encoded and not index.foreign and index.vectors.width == len(query.encoded.vector):
            near, cosines = index.vectors.nearest(query.encoded.vector, rows, _COMPARED)
            scores[near] += query.encoder.rescale(cosines)
        best = np.maximum(best, scores)
        leaders.add(int(scores.argmax()))
    found: dict[int, float] = {}
    seqs = index.passages["seq"][rows]
    for place in np.argsort(-best, kind="stable"):
        if len(found) == most:
            break
        found.setdefault(int(seqs[place]), float(best[place]))
    for place in sorted(leaders, key=lambda place: -best[place])[:most]:
        found.setdefault(int(seqs[place]), float(best[place]))
    return found
