"""The published model that the reader is built on: where its files are, and what they hold."""

import hashlib
import json
import mmap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from langmem_ext.support.arrays import Floats

REPOSITORY = "ibm-granite/granite-embedding-107m-multilingual"
REVISION = "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"
WEIGHTS, VOCABULARY = "model.safetensors", "sentencepiece.bpe.model"
_SHA256 = {
    WEIGHTS: "ae6f20cc5dc433041118c900b652d87532e1335dade78c37765f0b94d1161283",
    VOCABULARY: "cfc8146abe2a0488e9e2a0c56de7952f7c11ab059eca145a0a727afce0db2865",
}


def is_at_hand(folder: Path | None) -> bool:
    """Whether loading would need no download."""
    return folder is not None or all(map(_cached, _SHA256))


def locate(name: str, folder: Path | None, *, download: bool = True) -> Path:
    """Return a checked file: from `folder`, else from the hub's local cache, else by a download."""
    path = folder / name if folder else _cached(name)
    if folder and not (path and path.is_file()):
        raise FileNotFoundError(f"{folder} has no {name}; copy it there from {REPOSITORY}")
    if path and _is_sound(name, path):
        return path
    if download and not folder:
        from huggingface_hub import hf_hub_download

        fetched = hf_hub_download(REPOSITORY, name, revision=REVISION, force_download=bool(path))
        if _is_sound(name, path := Path(str(fetched))):
            return path
    raise ValueError(f"{path or name} does not have the checksum of revision {REVISION:.7}")


def _is_sound(name: str, path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == _SHA256[name]


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    return Path(path) if isinstance(path, str) else None


def tensors(path: Path) -> dict[str, NDArray[np.uint16]]:
    """Map the weights into memory. They are bfloat16, which NumPy and its loaders do not know."""
    with path.open("rb") as file:
        whole = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = 8 + int.from_bytes(whole[:8], "little")
    return {
        name: np.ndarray(place["shape"], "<u2", whole, start + place["data_offsets"][0])
        for name, place in json.loads(whole[8:start]).items()
        if "shape" in place
    }


def to_floats(bfloat16: NDArray[np.uint16]) -> Floats:
    return (bfloat16.astype(np.uint32) << 16).view(np.float32)
