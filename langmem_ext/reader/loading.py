"""Loading the reader's model in the background, as a download may be slow or never answer."""

import logging
import threading
import time
from pathlib import Path

from langmem_ext.errors import EncoderError
from langmem_ext.reader import files
from langmem_ext.reader.model import Model
from langmem_ext.support import process

logger = logging.getLogger("langmem_ext")
MODEL_DIR_VARIABLE = "LANGMEM_EXT_MODEL_DIR"
FIRST_WAIT_SECONDS = 5.0
_RETRY_SECONDS = 30.0


class NoReaderError(EncoderError):
    """The model is not there yet. The loader has warned of that once, so no one else need."""


class Loader(process.ForkAware):
    """Only the first seconds of the first download are waited for. Callers then use keywords."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._model: Model | None = None
        self._lock = process.Lock()
        self._thread: threading.Thread | None = None
        self._problem = ""
        self._patient_until: float | None = None
        self._retry_at = 0.0
        self._warned = False
        self.watch_forks()

    def in_child(self) -> None:
        self._thread = None

    def get(self, patience: float = 0) -> Model:
        if self._model:
            return self._model
        with self._lock:
            now, running = time.monotonic(), self._thread and self._thread.is_alive()
            if not (self._model or running) and (patience or now >= self._retry_at):
                if files.is_at_hand(self._folder):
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
        message = (
            f"The reader could not be loaded: {self._problem}. Allow one download from "
            f"huggingface.co, or set {MODEL_DIR_VARIABLE} to a folder with {files.WEIGHTS} and "
            f"{files.VOCABULARY} of {files.REPOSITORY}."
        )
        if not self._warned:
            self._warned = True
            logger.warning("%s Until then, messages are stored and found by keyword.", message)
        raise NoReaderError(message)

    def _load(self, *, download: bool = True) -> None:
        try:
            self._model = Model(self._folder, download=download)
        except Exception as error:
            self._problem, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
