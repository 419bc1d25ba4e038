"""A disk cache in front of the real reader: LongMemEval takes hours to encode."""

import hashlib
import os
import pickle
import sqlite3
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np

from langmem_ext.encoders.encoder import EncodedQuery, LocalEncoder
from langmem_ext.reader.heads import Analysis
from langmem_ext.reader.reader import REVISION, Reader

WORK = Path(os.environ.get("LANGMEM_EXT_WORK", Path.home() / ".cache" / "langmem-ext-benchmarks"))


class CachedEncoder(LocalEncoder):
    """Remembers passages. Queries do not go through it, so their timings are real."""

    def __init__(self) -> None:
        super().__init__(_CachedReader())

    def query(self, text: str) -> EncodedQuery:
        return LocalEncoder().query(text)


class _CachedReader(Reader):
    """It stands in for its own model."""

    def __init__(self) -> None:
        super().__init__()
        self._model = super().load(patience=600)
        self.heads, self._guard = self._model.heads, threading.Lock()
        WORK.mkdir(parents=True, exist_ok=True)
        path = WORK / f"analyses-{REVISION}.sqlite"
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS analyses (key BLOB PRIMARY KEY, value BLOB)"
        )

    def load(self, patience: float = 0) -> "_CachedReader":
        return self

    def vocabulary(self):
        return self._model.vocabulary

    def analyse(self, text: str) -> Analysis:
        """Of its tokens, only the signs are kept, which is all that is stored of them."""
        key = hashlib.sha1(text.encode()).digest()
        with self._guard:
            row = self._db.execute("SELECT value FROM analyses WHERE key=?", (key,)).fetchone()
        if row:
            kept = pickle.loads(row[0])
            return replace(kept, tokens=np.unpackbits(kept.tokens, axis=1))
        analysis = self._model.analyse(text)
        value = pickle.dumps(replace(analysis, tokens=np.packbits(analysis.tokens > 0, axis=1)))
        with self._guard:
            self._db.execute("INSERT OR IGNORE INTO analyses VALUES (?, ?)", (key, value))
        return analysis
