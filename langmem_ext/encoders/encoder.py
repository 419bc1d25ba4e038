"""What an encoder is, and the local one."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import regex
from numpy.typing import ArrayLike

from langmem_ext.errors import EncoderError
from langmem_ext.reader.loading import NoReaderError
from langmem_ext.reader.reader import REVISION, Reader
from langmem_ext.support.arrays import Floats, dots, unit
from langmem_ext.support.threads import on_every_core

logger = logging.getLogger("langmem_ext")
T = TypeVar("T")
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w\p{M}]+")


@dataclass(frozen=True, slots=True)
class Encoded:
    """A passage as stored: an int8 vector, and 128 sign bits for each token if there are any."""

    vector: bytes
    tokens: bytes = b""


@dataclass(frozen=True, kw_only=True)
class EncodedQuery:
    """A query in floats. `words[i]` is the word that token `i` is a piece of."""

    vector: Floats
    tokens: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    words: Sequence[str] = ()

    def cosines(self, stored: Sequence[bytes]) -> Floats:
        """With each of the vectors. One stored value may hold several."""
        return dots(to_matrix(stored, len(self.vector)), self.vector)


class Encoder(ABC):
    """Turns text into vectors, or raises `EncoderError`."""

    name: str
    revision = ""
    family: str | None = None
    """Its class and model, which several deployments may share."""
    reader: Reader
    """It labels sentences, whichever model encodes passages."""

    @property
    def is_default(self) -> bool:
        """Whether its vectors are the reader's own."""
        return self.name == LocalEncoder.name

    @abstractmethod
    def passages(self, texts: Sequence[str]) -> list[Encoded]: ...

    @abstractmethod
    def query(self, text: str) -> EncodedQuery: ...

    def impatient(self) -> "Encoder":
        """The same encoder for a turn's writes: `passages` raises instead of keeping it waiting."""
        return self

    def promptly(self, work: Callable[[], T]) -> T:
        """Do work that encodes. An `impatient` encoder raises if that takes too long."""
        return work()

    def rescale(self, cosines: Floats) -> Floats:
        """Put similarities on the default model's scale, which the ranker was fitted on."""
        return cosines


class LocalEncoder(Encoder):
    """The reader's own vectors."""

    name = "langmem-ext-reader"
    revision = REVISION

    def __init__(self, reader: Reader | None = None) -> None:
        self.reader = reader or Reader()

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        return [
            Encoded(quantize(analysis.vector), np.packbits(analysis.tokens > 0).tobytes())
            for analysis in on_every_core(self.reader.load().analyse, texts)
        ]

    def query(self, text: str) -> EncodedQuery:
        analysis = self.reader.load().analyse(text)
        words = {at: m[0].lower() for m in _WORD.finditer(text) for at in range(*m.span())}
        return EncodedQuery(
            vector=analysis.vector,
            tokens=unit(analysis.tokens),
            words=[words.get(start, "") for start in analysis.starts],
        )


class AbsentEncoder(Encoder):
    """Stands for a database's own encoder in a process that does not have it."""

    def __init__(self, name: str) -> None:
        self.name, self.reader = name, Reader()
        self._message = f"This database is indexed with {name}; name it with --embeddings."

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        raise EncoderError(self._message)

    def query(self, text: str) -> EncodedQuery:
        raise EncoderError(self._message)


def report(consequence: str, error: EncoderError) -> None:
    """Log a failure to encode, unless it is the missing model of which there was a warning."""
    level = logging.DEBUG if isinstance(error, NoReaderError) else logging.WARNING
    logger.log(level, "%s %s", consequence, error)


def to_matrix(vectors: Sequence[bytes], dimensions: int | None = None) -> Floats:
    """Stored vectors as rows of unit length. With `dimensions`, each may hold several."""
    flat = np.frombuffer(b"".join(vectors), dtype=np.int8)
    return unit(flat.reshape(-1, dimensions or len(vectors[0])))


def quantize(vector: ArrayLike) -> bytes:
    array = np.asarray(vector, dtype=np.float32)
    if not np.isfinite(array).all():
        raise ValueError("a vector holds NaN or infinity")
    return np.round(array * (127 / max(float(np.abs(array).max()), 1e-12))).astype("i1").tobytes()
