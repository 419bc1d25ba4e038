"""Any LangChain `Embeddings`, as an encoder."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from langmem_ext.encoders.encoder import Encoded, EncodedQuery, Encoder, quantize, to_matrix
from langmem_ext.encoders.impatient import Impatient
from langmem_ext.errors import EncoderError
from langmem_ext.reader.reader import Reader
from langmem_ext.support import outages, process
from langmem_ext.support.arrays import Floats, unit
from langmem_ext.text.english.words import PROBES

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

logger = logging.getLogger("langmem_ext")
_DEFAULT_UNRELATED, _DEFAULT_RELATED = -0.05, 0.38
_NAMES = ("model", "model_name", "model_id", "dimensions", "size")


class ForeignEncoder(Encoder):
    """It has no token vectors."""

    def __init__(self, embeddings: "Embeddings", reader: Reader) -> None:
        self.embeddings, self.reader = embeddings, reader
        self._scale: tuple[float, float] | None = None
        self._batch = 2_048
        self.family = _name(embeddings, _NAMES)
        inner: Any = embeddings
        while hasattr(inner, "underlying_embeddings"):  # A cache does not change the vectors.
            inner = inner.underlying_embeddings
        # On Azure, `model` is only a hint for the tokenizer.
        self.name = _name(
            inner, (*_NAMES, "deployment") if hasattr(inner, "azure_endpoint") else _NAMES
        )
        self._impatient = Impatient(self)

    def impatient(self) -> Encoder:
        return self._impatient

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        encoded: list[Encoded] = []
        while batch := texts[len(encoded) : len(encoded) + self._batch]:
            encoded += self._halving(batch)[0]
        return encoded

    def _halving(self, texts: Sequence[str]) -> tuple[list[Encoded], int]:
        """Also gives the size of the largest batch that was taken, or 0 if a text was refused."""
        try:
            return self._documents(texts), len(texts)
        except EncoderError as error:
            if outages.is_outage(error):
                raise
        if len(texts) == 1:
            return [self._refused(texts[0])], 0
        middle = (len(texts) + 1) // 2
        first, taken = self._halving(texts[:middle])
        rest = texts[middle:]
        parts = [
            self._halving(rest[i : i + (taken or middle)])
            for i in range(0, len(rest), taken or middle)
        ]
        taken *= all(size for _, size in parts)
        self._batch = taken or self._batch
        return [*first, *(each for found, _ in parts for each in found)], taken

    def _refused(self, text: str) -> Encoded:
        """If the service takes other text, this one must not hold up those behind it."""
        (probe,) = self._documents([PROBES[0][1]])
        for length in (len(text), len(text) // 2, len(text) // 8):
            try:
                return self._documents([text[: length or 1]])[0]
            except EncoderError as error:
                if outages.is_outage(error):
                    raise
        logger.warning("%s refuses one text, which will be found by keyword alone.", self.name)
        return Encoded(bytes(len(probe.vector)))

    def _documents(self, texts: Sequence[str]) -> list[Encoded]:
        try:
            with process.busy():
                vectors = self.embeddings.embed_documents(list(texts))
            return [Encoded(quantize(vector)) for _, vector in zip(texts, vectors, strict=True)]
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
                return unit(self.embeddings.embed_query(text))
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


def _name(embeddings: object, attributes: Sequence[str]) -> str:
    details = (getattr(embeddings, name, None) for name in attributes)
    return ":".join(
        [type(embeddings).__name__, *(str(d) for d in details if isinstance(d, str | int))]
    )
