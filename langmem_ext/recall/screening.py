"""Which of many shared spaces are worth searching for a query."""

from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush

import numpy as np
from numpy.typing import NDArray

from langmem_ext.recall.index.cache import IndexCache
from langmem_ext.recall.index.postings import idf
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.query import Query, Scope
from langmem_ext.recall.visibility import visible
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text.terms import hashes

_KEYWORD_WEIGHT = 0.6


def by_promise(
    indexes: IndexCache, spaces: Sequence[StoredSpace], query: Query, scope: Scope
) -> Iterator[tuple[StoredSpace, float]]:
    """Best first, by their nearest passage and by having the words that few of them have.

    What the scope hides can only lower a promise, so it is worked out for the leaders alone.
    """
    wanted = hashes(query.terms)

    def look(index: SpaceIndex) -> tuple[float, NDArray[np.bool_]] | None:
        holds = index.may_hold(scope.kinds)
        return (_nearest(index, query), index.postings.has(wanted)) if holds else None

    looked = [(space, *seen) for space in spaces if (seen := indexes.glance(space, look))]
    if not looked:
        return
    candidates, nearest, having = map(list, zip(*looked, strict=True))
    rarity = idf(np.sum(having, axis=0, dtype=np.float32), len(candidates))
    by_word = (_KEYWORD_WEIGHT * (having * rarity).sum(axis=1) / max(rarity.sum(), 1e-6)).tolist()
    scaled = query.encoder.rescale(np.array(nearest, np.float32)).tolist()
    queue = [(-scaled[n] - by_word[n], n, False) for n in range(len(candidates))]
    heapify(queue)
    while queue:
        minus_promise, n, settled = heappop(queue)
        if settled:
            yield candidates[n], -minus_promise
            continue
        with indexes.use(candidates[n]) as index:
            if (allowed := visible(candidates[n], index, scope)).any():
                cosine = query.encoder.rescale(np.array([_nearest(index, query, allowed)]))[0]
                heappush(queue, (-float(cosine) - by_word[n], n, True))


def _nearest(index: SpaceIndex, query: Query, allowed: NDArray[np.bool_] | None = None) -> float:
    encoded = query.encoded
    if not encoded or index.foreign or index.vectors.width != len(encoded.vector):
        return 0.0
    cosines = index.vectors.cosines(encoded.vector)
    return float((cosines if allowed is None else cosines[allowed]).max())
