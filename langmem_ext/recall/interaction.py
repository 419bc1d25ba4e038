"""Late interaction: for each token of a query, its best match among a passage's tokens."""

from collections.abc import Mapping, Sequence

import numpy as np

from langmem_ext.encoders.encoder import EncodedQuery
from langmem_ext.support.arrays import Floats, dots
from langmem_ext.text.english.words import STOP_WORDS
from langmem_ext.text.terms import terms

_BYTES = 16
_BLOCK = 1_024
# Signs keep about 0.8 of a cosine; this scale makes a token's match with itself about 1.
_SCALE = np.float32(1 / (0.8 * np.sqrt(8 * _BYTES)))


def best_matches(query_tokens: Floats, stored: Sequence[bytes]) -> Floats:
    """A row for each passage and a column for each query token. No passage may be empty."""
    bits = np.unpackbits(np.frombuffer(b"".join(stored), np.uint8)).reshape(-1, 8 * _BYTES)
    starts = np.cumsum([0, *(len(tokens) // _BYTES for tokens in stored[:-1])])
    products = np.empty((len(bits), len(query_tokens)), np.float32)
    # Converting a block at a time keeps the floats in the processor's cache.
    for start in range(0, len(bits), _BLOCK):
        block = slice(start, start + _BLOCK)
        products[block] = dots(bits[block].astype(np.float32), query_tokens)
    best = np.maximum.reduceat(np.ascontiguousarray(products.T), starts, axis=1)
    return np.asarray((2 * best.T - query_tokens.sum(axis=1)) * _SCALE)


def token_weights(query: EncodedQuery, term_weights: Mapping[str, float]) -> Floats:
    """Give each token its word's weight, shared among the word's pieces. They add up to 1."""
    weights = np.full(len(query.words), 0.02, np.float32)
    for word in set(query.words) - STOP_WORDS:
        places = [i for i, other in enumerate(query.words) if other == word]
        weight = max((term_weights.get(term, 0.0) for term in terms(word)), default=0.0)
        weights[places] += weight / np.sqrt(len(places))
    return np.asarray(weights / weights.sum())
