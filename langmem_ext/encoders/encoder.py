"""What an encoder is, and the local one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from langmem_ext.encoders.loading import MODEL_DIR_VARIABLE, Loader
from langmem_ext.encoders.minilm import REVISION, MiniLM, word_pieces
from langmem_ext.errors import EncoderError
from langmem_ext.support.arrays import dots
from langmem_ext.support.memo import Recent
from langmem_ext.support.threads import on_every_core

Floats = NDArray[np.float32]
T = TypeVar("T")
_loader = cache(Loader)
_KEPT_QUERIES = 32


@dataclass(frozen=True, slots=True)
class Encoded:
    """A passage as stored: an int8 vector, and 128 sign bits for each token if there are any."""

    vector: bytes
    tokens: bytes = b""


@dataclass(frozen=True, kw_only=True)
class EncodedQuery:
    """A query in floats. `words[i]` is the word that token `i` is a piece of."""

    vector: Floats
    states: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    tokens: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """`states`, the model's vector for each token, projected as stored tokens are."""
    words: Sequence[str] = ()
    legible: float = 1.0
    """How much of the query the model can read. It finds all texts in an unknown script alike."""

    def cosines(self, stored: Sequence[bytes]) -> Floats:
        """With each of the vectors. One stored value may hold several."""
        return dots(to_matrix(stored, len(self.vector)), self.vector)


class Encoder(ABC):
    """Turns text into vectors, or raises `EncoderError`."""

    name: str
    revision = ""
    family: str | None = None
    """Its class and model, which several deployments may share."""

    @property
    def is_default(self) -> bool:
        """Whether its vectors are those that the detector was fitted on."""
        return self.name == LocalEncoder.name

    @abstractmethod
    def passages(self, texts: Sequence[str]) -> list[Encoded]: ...

    @abstractmethod
    def query(self, text: str) -> EncodedQuery: ...

    def load(self, patience: float = 0) -> object:
        """Do any slow, once-only set-up now, and wait up to `patience` seconds for a download."""
        return None

    def impatient(self) -> "Encoder":
        """The same encoder for a turn's writes: `passages` raises instead of keeping it waiting."""
        return self

    def promptly(self, work: Callable[[], T]) -> T:
        """Do work that encodes. An `impatient` encoder raises if that takes too long."""
        return work()

    def similarity(self, one: str, other: str) -> float:
        """On the default model's scale; 0 if the encoder is unavailable or cannot read them."""
        try:
            first, second = self.query(one), self.query(other)
        except EncoderError:
            return 0.0
        cosine = self.rescale(np.asarray(first.vector @ second.vector))
        return float(cosine) * min(first.legible, second.legible)

    def word_pieces(self) -> Mapping[str, int]:
        """The default model's vocabulary, if it is on this machine, for estimating tokens."""
        return word_pieces(_model_folder(None))

    def rescale(self, cosines: Floats) -> Floats:
        """Put similarities on the default model's scale, which the ranker was fitted on."""
        return cosines


class LocalEncoder(Encoder):
    """The default model, loaded on first use and shared by the whole process."""

    name = "all-MiniLM-L6-v2"
    revision = REVISION

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._folder = _model_folder(folder)
        self._loader = _loader(self._folder)
        self._asked = Recent[int, Floats](_KEPT_QUERIES)
        """By hash, the model's output for the latest queries. Most are then stored as messages."""

    def load(self, patience: float = 0) -> MiniLM:
        return self._loader.get(patience)

    def word_pieces(self) -> Mapping[str, int]:
        with suppress(EncoderError):
            self.load()
        return word_pieces(self._folder)

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        model = self.load()

        def encode(text: str) -> Encoded:
            if (states := self._asked.pop(hash(text))) is None:
                _, states = model.run(text)
            signs = dots(_inner(states), model.rotation.T) > 0
            return Encoded(quantize(states.mean(axis=0)), np.packbits(signs).tobytes())

        return on_every_core(encode, texts)

    def query(self, text: str) -> EncodedQuery:
        model = self.load()
        ids, states = model.run(text)
        self._asked.put(hash(text), states)
        pieces = [model.piece(token_id) for token_id in ids[1:-1] or ids]
        return EncodedQuery(
            vector=unit(states.mean(axis=0)),
            tokens=unit(dots(_inner(states), model.rotation.T)),
            states=_inner(states),
            words=_whole_words(pieces),
            legible=min(_latin_share(text), 1 - pieces.count("[UNK]") / len(pieces)),
        )


class AbsentEncoder(Encoder):
    """Stands for a database's own encoder in a process that does not have it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._message = f"This database is indexed with {name}; name it with --embeddings."

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        raise EncoderError(self._message)

    def query(self, text: str) -> EncodedQuery:
        raise EncoderError(self._message)


def _model_folder(given: str | os.PathLike[str] | None) -> Path | None:
    folder = given or os.environ.get(MODEL_DIR_VARIABLE)
    return Path(folder).expanduser() if folder else None


def unit(vectors: ArrayLike) -> Floats:
    array = np.asarray(vectors, dtype=np.float32)
    lengths = np.sqrt(np.einsum("...i,...i->...", array, array))[..., None]
    return np.asarray(array / np.maximum(lengths, np.float32(1e-12)))


def to_matrix(vectors: Sequence[bytes], dimensions: int | None = None) -> Floats:
    """Stored vectors as rows of unit length. With `dimensions`, each may hold several."""
    flat = np.frombuffer(b"".join(vectors), dtype=np.int8)
    return unit(flat.reshape(-1, dimensions or len(vectors[0])))


def quantize(vector: ArrayLike) -> bytes:
    array = np.asarray(vector, dtype=np.float32)
    if not np.isfinite(array).all():
        raise ValueError("a vector holds NaN or infinity")
    return np.round(array * (127 / max(float(np.abs(array).max()), 1e-12))).astype("i1").tobytes()


def _inner(states: Floats) -> Floats:
    """Leave out the start and end markers, unless there is nothing else."""
    return states[1:-1] if len(states) > 2 else states


def _latin_share(text: str) -> float:
    letters = [char for char in text[:2000] if char.isalpha()]
    return sum(char < "\u0250" for char in letters) / len(letters) if letters else 1.0


def _whole_words(pieces: Sequence[str]) -> list[str]:
    words: list[list[str]] = []
    for piece in pieces:
        if piece.startswith("##") and words:
            words[-1].append(piece[2:])
        else:
            words.append(["" if piece == "[UNK]" else piece])
    return ["".join(word) for word in words for _ in word]
