"""Cutting text into the model's tokens."""

from pathlib import Path
from typing import NamedTuple

_START, _BREAK, _UNKNOWN = 0, 2, 3
_MOST_TOKENS = 510


class Tokens(NamedTuple):
    ids: list[int]
    """With a marker at the start, at each line break and at the end."""
    starts: list[int]
    """Where each begins in the text. A marker is where the next token is."""
    worded: list[int]
    """The positions of those that are no marker."""


class Vocabulary:
    def __init__(self, path: Path) -> None:
        # The `tokenizers` library takes five times the memory and the time to load these pieces.
        from sentencepiece import SentencePieceProcessor

        self._pieces = SentencePieceProcessor(model_file=str(path))

    def ranks(self, word: str) -> list[int]:
        """For each of a word's pieces, its place in the order of frequency. 0 is unknown."""
        return list(self._pieces.encode(word))

    def rank(self, piece: str) -> int:
        return int(self._pieces.piece_to_id(piece))

    def tokens(self, text: str) -> Tokens:
        found = self._pieces.encode(text, return_type="offset_mapping")
        ids, starts, worded = [_START], [0], []
        for piece, (start, stop) in zip(found["ids"], found["offsets"], strict=True):
            if len(ids) >= _MOST_TOKENS:
                break
            first = stop - len(text[start:stop].lstrip())
            if "\n" in text[start:first]:
                ids.append(_BREAK)
                starts.append(first)
            worded.append(len(ids))
            ids.append(piece + 1 if piece else _UNKNOWN)  # The model's ids are shifted by one.
            starts.append(first)
        return Tokens([*ids, _BREAK], [*starts, len(text)], worded)
