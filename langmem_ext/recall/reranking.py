"""Adding up opinions that are on different scales, a reranker's among them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from langmem_ext.errors import hosts_code
from langmem_ext.support.arrays import Floats

RERANKED = 30


class Reranker(Protocol):
    """LangChain's `BaseCrossEncoder`."""

    def score(self, text_pairs: list[tuple[str, str]]) -> Sequence[float]: ...


def standard(scores: Floats) -> Floats:
    return np.asarray((scores - scores.mean()) / (scores.std() + 1e-6))


def votes(reranker: Reranker, query: str, texts: Sequence[str]) -> Floats:
    with hosts_code():
        return standard(np.array(list(reranker.score([(query, t) for t in texts])), np.float32))
