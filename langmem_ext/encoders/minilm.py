"""The default model: quantized all-MiniLM-L6-v2 on ONNX Runtime."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.support import process

logger = logging.getLogger("langmem_ext")
REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
_SHA256 = (
    "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
)
_MAX_TOKENS = 256
_SIGN_BITS = 128


def locate(folder: Path | None, *, download: bool = True) -> list[Path]:
    """Return the model's files: from `folder`, else the local cache, else a download."""
    if folder is None:
        return [_fetched(name, download=download) for name in _FILES]
    paths = [_in_folder(folder, name) for name in _FILES]
    for path in (
        path for name, path in zip(_FILES, paths, strict=True) if not _is_sound(name, path)
    ):
        logger.warning("%s is not that of %s at revision %.7s.", path, REPOSITORY, REVISION)
    return paths


def is_at_hand(folder: Path | None) -> bool:
    return folder is not None or all(map(_cached, _FILES))


def _fetched(name: str, *, download: bool) -> Path:
    path = _cached(name)
    if path and _is_sound(name, path):
        return path
    if download:
        from huggingface_hub import hf_hub_download

        path = Path(
            str(hf_hub_download(REPOSITORY, name, revision=REVISION, force_download=bool(path)))
        )
        if _is_sound(name, path):
            return path
    raise ValueError(f"{name} does not have the checksum of revision {REVISION:.7}")


def _is_sound(name: str, path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == _SHA256[_FILES.index(name)]


def word_pieces(folder: Path | None) -> Mapping[str, int]:
    """Each word piece with its rank, or none if that would take a download."""
    try:
        path = _in_folder(folder, _FILES[1]) if folder else _cached(_FILES[1])
        return _vocabulary(path) if path else {}
    except (OSError, ValueError, KeyError):  # Loading the model reports what is wrong with it.
        return {}


@cache
def _vocabulary(path: Path) -> Mapping[str, int]:
    return dict(json.loads(path.read_text(encoding="utf-8"))["model"]["vocab"])


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    return Path(path) if isinstance(path, str) else None


def _in_folder(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / Path(name).name):
        if path.is_file():
            return path
    raise FileNotFoundError(f"{folder} has no {name}; copy it there from {REPOSITORY}")


class MiniLM:
    """Turns a text into word pieces and one contextual vector for each."""

    def __init__(self, folder: Path | None, *, download: bool = True) -> None:
        self._load(*locate(folder, download=download))

    @process.busy()
    def _load(self, weights: Path, vocabulary: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Texts are short: concurrent callers use the cores better than a spinning pool would.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            str(weights), options, providers=["CPUExecutionProvider"]
        )
        spec = json.loads(vocabulary.read_text(encoding="utf-8"))
        tokenizer: Any = Tokenizer.from_str(
            json.dumps(spec | {"padding": None, "truncation": None})
        )
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self.rotation = _rotation()

    @process.busy()
    def run(self, text: str) -> tuple[list[int], NDArray[np.float32]]:
        """Encode one text. Batches are avoided: quantization makes their members interact."""
        ids = list(self._tokenizer.encode(text).ids)
        if len(ids) > _MAX_TOKENS:
            ids = [*ids[: _MAX_TOKENS - 1], ids[-1]]
        row = np.array([ids], dtype=np.int64)
        feed = {
            "input_ids": row,
            "attention_mask": np.ones_like(row),
            "token_type_ids": np.zeros_like(row),
        }
        return ids, self._session.run(None, feed)[0][0]

    def piece(self, token_id: int) -> str:
        return str(self._tokenizer.id_to_token(token_id))


def _rotation() -> NDArray[np.float32]:
    """The projection behind stored token vectors. It is part of the file format."""
    # RandomState's stream is frozen across NumPy versions, and fixing the signs makes QR unique.
    q, r = np.linalg.qr(np.random.RandomState(0).standard_normal((384, _SIGN_BITS)))
    return np.asarray(q * np.sign(np.diag(r)), dtype=np.float32)
