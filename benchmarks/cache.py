"""A disk cache in front of the real encoder: LongMemEval takes most of an hour to encode."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path

from langmem_ext.encoders.encoder import Encoded, LocalEncoder

WORK = Path(os.environ.get("LANGMEM_EXT_WORK", Path.home() / ".cache" / "langmem-ext-benchmarks"))


class CachedEncoder(LocalEncoder):
    """Remembers passages. Queries are always encoded afresh, so their timings are real."""

    def __init__(self) -> None:
        super().__init__()
        WORK.mkdir(parents=True, exist_ok=True)
        self._guard = threading.Lock()
        self._db = sqlite3.connect(WORK / "encoded.sqlite", timeout=60, check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS encoded (key BLOB PRIMARY KEY, vector BLOB, tokens BLOB)"
        )

    def passages(self, texts: Sequence[str]) -> list[Encoded]:
        with self._guard:
            return [self._one(text) for text in texts]

    def _one(self, text: str) -> Encoded:
        key = hashlib.sha1(text.encode()).digest()
        row = self._db.execute("SELECT vector, tokens FROM encoded WHERE key=?", (key,)).fetchone()
        if row:
            return Encoded(*row)
        (encoded,) = super().passages([text])
        with self._db:
            self._db.execute(
                "INSERT OR IGNORE INTO encoded VALUES (?, ?, ?)",
                (key, encoded.vector, encoded.tokens),
            )
        return encoded
