"""Estimating tokens without tiktoken's vocabulary. The estimate errs on the high side."""

import math
import re
from collections.abc import Mapping

_PIECES = re.compile(
    r"(?P<short> ?(?:I'(?:m|ve|ll)|[Ii]t's|don't)(?![\w']))|(?P<word> ?[A-Z]?[a-z]+)"
    r"|(?P<digits>[0-9]+)"
    r"|(?P<single>(?<=[a-z])['\u2019](?:[stmd]|re|ve|ll)\b|(?<=\w)[.:!?,]\n\n?| ?\*\*| ?[\"'][:,])"
    r"|(?P<run>(?P<mark>[ \n#=-])(?P=mark)+)| ?[!-/:-@\[-`{-~]|.",
    re.DOTALL,
)
# Greek, Cyrillic, Hebrew, Arabic, typographic marks, kana and Han: the usual ones save a byte.
_WELL_SERVED = re.compile("[\u03b1-\u045f\u05d0-\u064a\u2013-\u2026\u3001-\u9fff]")
# The encoder's vocabulary is in order of frequency, and rarer words take more of OpenAI's tokens.
_COMMON_RANK = 3_500
_COSTS = ((_COMMON_RANK, 1.02), (8_000, 1.2), (14_000, 1.4), (math.inf, 1.8))
_CAPITAL_COST, _UNSPACED_COST = 0.35, 0.55
_LONGEST_PIECE = 18
_MARGIN = 1


def estimate(text: str, word_pieces: Mapping[str, int]) -> int:
    """Count a word by how rare it is among the encoder's `word_pieces`, and the rest at its worst.

    With no word pieces, every word counts as random letters would.
    """
    total, guessed = 0.0, False
    for match in _PIECES.finditer(text):
        piece = match[0]
        if match["word"]:
            cost = _word(piece, word_pieces)
            total, guessed = total + cost, guessed or cost > _COSTS[0][1]
        elif match["digits"]:
            total += math.ceil(len(piece) / 3)
        elif match["run"]:
            total += 1 + math.ceil((len(piece) - 2) / 8)
        elif match["single"] or piece.isascii():
            total += 1
        else:
            known = piece in word_pieces and bool(_WELL_SERVED.match(piece))
            total += len(piece.encode(errors="surrogatepass")) - known
    # Errors even out over a long text, and not over a short one.
    return math.ceil(total) + _MARGIN * guessed


def _word(piece: str, word_pieces: Mapping[str, int]) -> float:
    word = piece.lstrip().lower()
    as_random_letters = (3 * len(piece) + 3) // 4
    rank = word_pieces.get(word)
    if rank is None:
        parts = _parts(word, word_pieces)
        # Letters that make no word fall into pieces of one or two.
        return as_random_letters if len(word) < 2.5 * parts else min(parts + 1, as_random_letters)
    if len(word) < 4 and rank >= _COMMON_RANK:
        return min(2, as_random_letters)
    cost = next(cost for limit, cost in _COSTS if rank < limit)
    unusual = _CAPITAL_COST * (piece != piece.lower()) + _UNSPACED_COST * (piece[0] != " ")
    return min(cost + unusual * (0.4 if rank < _COMMON_RANK else 1), as_random_letters)


def _parts(word: str, word_pieces: Mapping[str, int]) -> int:
    """How many word pieces it takes, choosing the longest each time."""
    if len(word) > 2 * _LONGEST_PIECE or not word_pieces:
        return len(word)
    start = parts = 0
    while start < len(word):
        lead = "##" if start else ""
        stops = range(min(len(word), start + _LONGEST_PIECE), start, -1)
        start = next((stop for stop in stops if lead + word[start:stop] in word_pieces), start + 1)
        parts += 1
    return parts
