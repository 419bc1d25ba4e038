"""A deadline for an encoder that is a service, and so may stall."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from langmem_ext.encoders.encoder import Encoded, EncodedQuery, Encoder
from langmem_ext.errors import EncoderError
from langmem_ext.support import process
from langmem_ext.support.arrays import Floats
from langmem_ext.support.threads import in_background

WAIT_SECONDS = 2.0
T = TypeVar("T")


class Impatient(Encoder, process.ForkAware):
    """While a call that it gave up on is still out, it makes no other."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.name, self.family, self.reader = encoder.name, encoder.family, encoder.reader
        self._abandoned: Future[Any] | None = None
        self.watch_forks()

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        return self.promptly(partial(self._encoder.passages, texts))

    def promptly(self, work: Callable[[], T]) -> T:
        if self._abandoned and not self._abandoned.done():
            raise EncoderError(f"{self.name} has still not answered an earlier call.")
        answer = in_background(work)
        if wait([answer], WAIT_SECONDS).done:
            return answer.result()
        self._abandoned = answer
        raise EncoderError(f"{self.name} did not answer in {WAIT_SECONDS:g} s.")

    def in_child(self) -> None:
        self._abandoned = None

    def query(self, text: str) -> EncodedQuery:
        return self._encoder.query(text)

    def rescale(self, cosines: Floats) -> Floats:
        return self._encoder.rescale(cosines)
