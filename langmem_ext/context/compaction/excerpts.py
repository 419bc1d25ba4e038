"""Cutting a long text down to the parts that matter, along its own structure."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from langmem_ext.context.compaction import values
from langmem_ext.context.counting import Meter
from langmem_ext.text.english.failures import TROUBLE
from langmem_ext.text.splitting import DEFINITION, split
from langmem_ext.text.terms import fold, terms

_PIECE_CHARS = 400
_GAP_TOKENS = 6
_MISSES = 30


def cut(text: str, query: str, room: int, meter: Meter, marker: str) -> str:
    """The most relevant pieces of `text`, in order, then `marker`. At worst, `marker` alone."""
    pieces, structured = _pieces(text)
    scores = _scores(pieces, query)
    left = room - meter.text(marker) - _GAP_TOKENS
    for_values = left // 2 if structured and len(text) < 30_000 else left // 8 if structured else 0
    chosen = _choose(pieces, scores, left - for_values, meter)
    while True:
        body = _join(pieces, chosen)
        if structured:
            rest = [value for value in values.values(text) if value.text not in body]
            if listed := values.best(rest, left - meter.text(body) - _GAP_TOKENS, meter):
                body += f"\nValues in the cut parts: {listed}"
        result = f"{body}\n{marker}".lstrip("\n")
        if meter.text(result) <= room or result == marker:
            return result
        if chosen:
            chosen.pop()
        else:
            structured = False


def relevance(pieces: Sequence[str], query: str) -> list[float]:
    """From 0 to 1: how much of the query each piece has, with rare words counting most."""
    folded = [fold(piece) for piece in pieces]
    scores = [0.0] * len(pieces)
    for term in list(dict.fromkeys(terms(query[:2_000])))[:60]:
        stem = term.removesuffix("i") if len(term) > 3 else term  # "policy" stems to "polici".
        rule = re.compile(
            rf"(?<![a-z0-9]){re.escape(stem)}{'(?![0-9])' if stem[-1:].isdigit() else ''}"
        )
        having = [i for i, piece in enumerate(folded) if stem in piece and rule.search(piece)]
        for i in having:
            scores[i] += math.log((len(pieces) + 1) / (len(having) + 0.5))
    top = max([*scores, math.log(len(pieces) + 1)])
    return [score / top for score in scores]


def _scores(pieces: Sequence[str], query: str) -> list[float]:
    # Lines of a log differ in their numbers. One whose shape is rare is news.
    shapes = [re.sub(r"\w*\d\w*", "0", piece[:200]) for piece in pieces]
    common = Counter(shapes)
    own = [
        3 * related + (0.5 + 2 * bool(TROUBLE.search(piece.lower()))) / math.sqrt(common[shape])
        for piece, shape, related in zip(pieces, shapes, relevance(pieces, query), strict=True)
    ]
    return [
        max(score, 0.45 * max(own[max(i - 2, 0) : i + 3])) + 0.9 / (1 + i) + 0.6 / (len(pieces) - i)
        for i, score in enumerate(own)
    ]


def _choose(pieces: Sequence[str], scores: Sequence[float], room: int, meter: Meter) -> list[int]:
    chosen: dict[int, None] = {}
    misses = 0
    for i in sorted(range(len(pieces)), key=lambda i: -scores[i]):
        touches = (i - 1 in chosen) + (i + 1 in chosen)
        cost = meter.text(pieces[i]) + 1 + _GAP_TOKENS * (1 - touches)
        if cost <= room:
            room -= cost
            chosen[i] = None
        elif (misses := misses + 1) > _MISSES:
            break
    return list(chosen)


def _join(pieces: Sequence[str], chosen: Sequence[int]) -> str:
    lines, expected = [], 0
    for i in sorted(chosen):
        if i > expected:
            lines.append(f"[… {i - expected} cut]")
        lines.append(pieces[i])
        expected = i + 1
    return "\n".join(lines)


def _pieces(text: str) -> tuple[list[str], bool]:
    """JSON rows, definitions in code, or lines. Also whether it was JSON."""
    try:
        data = json.loads(text)
        if isinstance(data, dict | list):
            return list(_rows(data, "")), True
    except (ValueError, RecursionError):
        pass
    blocks = DEFINITION.split(text)
    whole = 3 * _PIECE_CHARS if len(blocks) > 3 else 0
    pieces: list[str] = []
    for block in blocks:
        for part in [block.rstrip()] if len(block) <= whole else block.splitlines():
            short = len(part) <= max(whole, _PIECE_CHARS)
            pieces += [part] if short else [part[a:b] for a, b in split(part, _PIECE_CHARS // 2)]
    return [piece for piece in pieces if piece.strip()], False


def _rows(data: Any, path: str, *, is_row: bool = False) -> Iterator[str]:
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    if path and len(text) <= _PIECE_CHARS * (2 if is_row else 1):
        yield (
            text if is_row and path.startswith("[") and path.count("[") == 1 else f"{path}: {text}"
        )
    elif isinstance(data, dict):
        for key, item in data.items():
            yield from _rows(item, f"{path}.{key}".lstrip("."))
    elif isinstance(data, list):
        for number, item in enumerate(data):
            yield from _rows(item, f"{path}[{number}]", is_row=True)
    else:
        yield from (f"{path}: {piece}" for piece in _pieces(f"{data}\n.")[0][:-1])
