"""Loading the default model in the background, as a download may be slow or never answer."""

import threading
import time
from pathlib import Path

from langmem_ext.encoders.minilm import MiniLM, is_at_hand
from langmem_ext.errors import EncoderError
from langmem_ext.support import process

MODEL_DIR_VARIABLE = "LANGMEM_EXT_MODEL_DIR"
FIRST_WAIT_SECONDS = 5.0
_RETRY_SECONDS = 30.0


class Loader(process.ForkAware):
    """Only the first seconds of the first download are waited for. Callers then use keywords."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._model: MiniLM | None = None
        self._lock = process.Lock()
        self._thread: threading.Thread | None = None
        self._problem = ""
        self._patient_until: float | None = None
        self._retry_at = 0.0
        self.watch_forks()

    def in_child(self) -> None:
        self._thread = None

    def get(self, patience: float = 0) -> MiniLM:
        if self._model:
            return self._model
        with self._lock:
            now, running = time.monotonic(), self._thread and self._thread.is_alive()
            if not (self._model or running) and (patience or self._folder or now >= self._retry_at):
                if is_at_hand(self._folder):
                    self._load(download=False)
                if not (self._model or self._folder):
                    self._problem = "it is still being downloaded"
                    self._thread = threading.Thread(
                        target=self._load, name="langmem-download", daemon=True
                    )
                    self._thread.start()
            self._patient_until = self._patient_until or now + FIRST_WAIT_SECONDS
        if not self._model and self._thread:
            self._thread.join(max(self._patient_until - time.monotonic(), patience, 0))
        if self._model:
            return self._model
        raise EncoderError(
            f"The encoder could not be loaded: {self._problem}. Allow one download from "
            f"huggingface.co, or set {MODEL_DIR_VARIABLE} to a folder with the model."
        )

    def _load(self, *, download: bool = True) -> None:
        try:
            self._model = MiniLM(self._folder, download=download)
        except Exception as error:
            self._problem, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
