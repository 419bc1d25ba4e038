"""Estimating tokens without tiktoken's vocabulary. The estimate errs on the high side."""

import math
import re
from typing import Protocol

from langmem_ext.text.english.words import STOP_WORDS

_PIECES = re.compile(
    r"(?P<short> ?(?:I'(?:m|ve|ll)|[Ii]t's|don't)(?![\w']))|(?P<word> ?[A-Z]?[a-z]+)"
    r"|(?P<digits>[0-9]+)"
    r"|(?P<single>(?<=[a-z])['\u2019](?:[stmd]|re|ve|ll)\b|(?<=\w)[.:!?,]\n\n?| ?\*\*| ?[\"'][:,])"
    r"|(?P<run>(?P<mark>[ \n#=-])(?P=mark)+)| ?[!-/:-@\[-`{-~]|.",
    re.DOTALL,
)
# Greek, Cyrillic, Hebrew, Arabic, typographic marks, kana and Han: the usual ones save a byte.
_WELL_SERVED = re.compile("[\u03b1-\u045f\u05d0-\u064a\u2013-\u2026\u3001-\u9fff]")
# The reader's vocabulary is in order of frequency, and rarer pieces take more of OpenAI's tokens.
_COMMON_RANK, _USUAL_CHARACTER = 8_000, 30_000
_COSTS = ((_COMMON_RANK, 1.02), (30_000, 1.2), (80_000, 1.5), (math.inf, 1.9))
_RARITY_IN_ENGLISH, _ENGLISH_SHARE = 0.3, 0.18
"""Where this share of the words are English stop words, a rare word is far less dear."""
_CAPITAL_COST, _UNSPACED_COST = 0.35, 0.55
_LONGEST_WORD = 36
_MARGIN = 1


class Pieces(Protocol):
    """A vocabulary that knows how common words and characters are. Rank 0 is unknown."""

    def ranks(self, word: str) -> list[int]: ...

    def rank(self, piece: str) -> int: ...


def estimate(text: str, pieces: Pieces | None) -> int:
    """Count a word by how rare it is among the reader's `pieces`, and the rest at its worst.

    With no pieces, every word counts as random letters would.
    """
    total, guessed, words = 0.0, False, text.lower().split()
    english = sum(len(w) > 1 and w in STOP_WORDS for w in words) > _ENGLISH_SHARE * len(words)
    rarity = _RARITY_IN_ENGLISH if english else 1
    for match in _PIECES.finditer(text):
        piece = match[0]
        if match["word"]:
            cost = _word(piece, pieces, rarity)
            total, guessed = total + cost, guessed or cost > _COSTS[0][1]
        elif match["digits"]:
            total += math.ceil(len(piece) / 3)
        elif match["run"]:
            total += 1 + math.ceil((len(piece) - 2) / 8)
        elif match["single"] or piece.isascii():
            total += 1
        else:
            known = bool(
                pieces and _WELL_SERVED.match(piece) and 0 < pieces.rank(piece) < _USUAL_CHARACTER
            )
            total += len(piece.encode(errors="surrogatepass")) - known
    # Errors even out over a long text, and not over a short one.
    return math.ceil(total) + _MARGIN * guessed


def _word(piece: str, pieces: Pieces | None, rarity: float) -> float:
    word = piece.lstrip().lower()
    as_random_letters = (3 * len(piece) + 3) // 4
    if pieces is None or len(word) > _LONGEST_WORD:
        return as_random_letters
    if (parts := len(ranks := pieces.ranks(word))) > 1:
        # Letters that make no word fall into pieces of one or two.
        return (
            as_random_letters
            if len(word) < (2 + rarity / 2) * parts
            else min(parts + rarity - 0.3, as_random_letters)
        )
    is_common = ranks[0] < _COMMON_RANK
    if len(word) < 4 and not is_common:
        return min(1 + rarity, as_random_letters)
    cost = 1 + rarity * next(cost - 1 for limit, cost in _COSTS if ranks[0] < limit)
    unusual = _CAPITAL_COST * (piece != piece.lower()) + _UNSPACED_COST * (piece[0] != " ")
    return min(cost + unusual * (0.4 if is_common else 1), as_random_letters)
