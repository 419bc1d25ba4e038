"""A deadline for an encoder that is a service, and so may stall."""

import contextvars
import threading
from collections.abc import Sequence
from concurrent.futures import Future

from langmem_ext.encoders.encoder import Encoded, EncodedQuery, Encoder, Floats
from langmem_ext.errors import EncoderError

WAIT_SECONDS = 2.0


class Impatient(Encoder):
    """While a call that it gave up on is still out, it makes no other."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.name, self.former_name = encoder.name, encoder.former_name
        self._abandoned: threading.Thread | None = None

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        if self._abandoned and self._abandoned.is_alive():
            raise EncoderError(f"{self.name} has still not answered an earlier call.")
        answer: Future[list[Encoded]] = Future()

        def call() -> None:
            try:
                answer.set_result(self._encoder.passages(texts))
            except Exception as error:
                answer.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True)
        thread.start()
        try:
            return answer.result(WAIT_SECONDS)
        except TimeoutError:
            self._abandoned = thread
            raise EncoderError(f"{self.name} did not answer in {WAIT_SECONDS:g} s.") from None

    def query(self, text: str) -> EncodedQuery:
        return self._encoder.query(text)

    def rescale(self, cosines: Floats) -> Floats:
        return self._encoder.rescale(cosines)
