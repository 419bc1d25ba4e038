"""Encoders: the local model, and any LangChain `Embeddings` behind the same interface."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from langmem_ext.encoders.minilm import REVISION, MiniLM, word_pieces
from langmem_ext.errors import EncoderError
from langmem_ext.support import process
from langmem_ext.text.english.words import PROBES

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

Floats = NDArray[np.float32]
MODEL_DIR_VARIABLE = "LANGMEM_EXT_MODEL_DIR"
_RETRY_SECONDS = 30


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
        return to_matrix(stored, len(self.vector)) @ self.vector


class Encoder(ABC):
    """Turns text into vectors, or raises `EncoderError`."""

    name: str
    revision = ""

    @property
    def is_default(self) -> bool:
        """Whether its vectors are those that the detector was fitted on."""
        return self.name == LocalEncoder.name

    @abstractmethod
    def passages(self, texts: Sequence[str]) -> list[Encoded]: ...

    @abstractmethod
    def query(self, text: str) -> EncodedQuery: ...

    def load(self) -> object:
        """Do any slow, once-only set-up now."""
        return None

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
    _models: dict[Path | None, MiniLM] = {}  # noqa: RUF012
    _lock = process.Lock()

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._folder = _model_folder(folder)
        self._failure = ""
        self._retry_at = 0.0

    def load(self) -> MiniLM:
        with self._lock:
            if self._folder not in self._models:
                if time.monotonic() < self._retry_at:
                    raise EncoderError(self._failure)
                try:
                    self._models[self._folder] = MiniLM(self._folder)
                except Exception as error:
                    self._retry_at = time.monotonic() + _RETRY_SECONDS
                    self._failure = (
                        f"The encoder could not be loaded: {error}. Allow one download from "
                        f"huggingface.co, or set {MODEL_DIR_VARIABLE} to a folder with the model."
                    )
                    raise EncoderError(self._failure) from error
            return self._models[self._folder]

    def word_pieces(self) -> Mapping[str, int]:
        with suppress(EncoderError):
            self.load()
        return word_pieces(self._folder)

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        model = self.load()
        encoded = []
        for text in texts:
            _, states = model.run(text)
            signs = _inner(states) @ model.rotation > 0
            encoded.append(Encoded(_quantize(states.mean(axis=0)), np.packbits(signs).tobytes()))
        return encoded

    def query(self, text: str) -> EncodedQuery:
        model = self.load()
        ids, states = model.run(text)
        pieces = [model.piece(token_id) for token_id in ids[1:-1] or ids]
        return EncodedQuery(
            vector=unit(states.mean(axis=0)),
            tokens=unit(_inner(states) @ model.rotation),
            states=_inner(states),
            words=_whole_words(pieces),
            legible=min(_latin_share(text), 1 - pieces.count("[UNK]") / len(pieces)),
        )


_DEFAULT_UNRELATED, _DEFAULT_RELATED = 0.03, 0.47


class ForeignEncoder(Encoder):
    """A LangChain `Embeddings`, which has no token vectors."""

    def __init__(self, embeddings: "Embeddings") -> None:
        self._embeddings = embeddings
        self._scale: tuple[float, float] | None = None
        names = ("model", "model_name", "model_id", "dimensions", "size")
        details = (getattr(embeddings, name, None) for name in names)
        self.name = ":".join(
            [type(embeddings).__name__, *(str(d) for d in details if isinstance(d, str | int))]
        )

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        try:
            with process.busy():
                vectors = self._embeddings.embed_documents(list(texts))
            return [Encoded(_quantize(vector)) for _, vector in zip(texts, vectors, strict=True)]
        except Exception as error:
            raise EncoderError(f"{self.name} failed: {error!r}") from error

    def query(self, text: str) -> EncodedQuery:
        self._scale = self._scale or self._measure_scale()
        return EncodedQuery(vector=self._embed(text))

    def rescale(self, cosines: Floats) -> Floats:
        unrelated, slope = self._scale or (_DEFAULT_UNRELATED, 1.0)
        return np.clip((cosines - unrelated) * slope + _DEFAULT_UNRELATED, -1, 1)

    def _embed(self, text: str) -> Floats:
        try:
            with process.busy():
                return unit(self._embeddings.embed_query(text))
        except Exception as error:
            raise EncoderError(f"{self.name} failed: {error!r}") from error

    def _measure_scale(self) -> tuple[float, float]:
        questions = np.array([self._embed(question) for question, _ in PROBES])
        answers = to_matrix([e.vector for e in self.passages([answer for _, answer in PROBES])])
        cosines = questions @ answers.T
        unrelated = float(cosines[~np.eye(len(PROBES), dtype=bool)].mean())
        gap = float(cosines.diagonal().mean()) - unrelated
        if gap < 0.02:  # The model cannot tell these apart, so they say nothing of its scale.
            return _DEFAULT_UNRELATED, 1.0
        return unrelated, (_DEFAULT_RELATED - _DEFAULT_UNRELATED) / gap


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


def _quantize(vector: ArrayLike) -> bytes:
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
