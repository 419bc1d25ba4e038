"""The transformer: the published weights plus our low-rank changes, in 8 bits on ONNX Runtime."""

import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langmem_ext.reader.files import to_floats
from langmem_ext.support.arrays import Floats, unit

LAYERS, WIDTH, HEADS = 6, 384, 12
MIDDLE_LAYER = 3
"""The last layer whose tokens still stand for their own words more than for the whole text."""
MATRICES = {
    "attend": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "mix": ("attention.output.dense",),
    "expand": ("intermediate.dense",),
    "reduce": ("output.dense",),
}
"""Each layer's matrices, and the published ones that they are stacked from."""
NORMS = {"mix_norm": "attention.output.LayerNorm", "reduce_norm": "output.LayerNorm"}
_FIRST_POSITION, WORDING_SCALE = 2, 20
Published = Mapping[str, NDArray[np.uint16]]


def parameters(published: Published) -> Iterator[tuple[str, Floats]]:
    """The published weights, less the words' and positions', under the names of our graph."""
    for part in ("weight", "bias"):
        yield f"input_norm.{part}", to_floats(published[f"embeddings.LayerNorm.{part}"])
        for layer in range(LAYERS):
            for ours, theirs in (MATRICES | {k: (v,) for k, v in NORMS.items()}).items():
                stacked = [published[f"encoder.layer.{layer}.{name}.{part}"] for name in theirs]
                yield f"layers.{layer}.{ours}.{part}", to_floats(np.concatenate(stacked))


class Embeddings:
    """Only the rows of the words that are met are ever read from the file."""

    def __init__(self, published: Published) -> None:
        self.words = published["embeddings.word_embeddings.weight"]
        positions = published["embeddings.position_embeddings.weight"][_FIRST_POSITION:]
        segment = published["embeddings.token_type_embeddings.weight"][0]
        self.positions = to_floats(positions) + to_floats(segment)

    def __call__(self, ids: Sequence[int]) -> Floats:
        return to_floats(self.words[list(ids)]) + self.positions[: len(ids)]

    def wording(self, ids: Sequence[int]) -> Floats:
        """The words' mean direction. It shows the language, which the layers learn to ignore."""
        return (
            unit(unit(to_floats(self.words[list(ids[1:-1] or ids)])).mean(axis=0)) * WORDING_SCALE
        )


class Network:
    def __init__(self, published: Published, tuned: Mapping[str, Floats]) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.embed = Embeddings(published)
        options = onnxruntime.SessionOptions()
        # Texts are short: concurrent callers use the cores better than a spinning pool would.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        merged = dict(_merged(published, tuned))
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, merged.values()))
        options.add_external_initializers(list(merged), values)
        graph = files(__package__).joinpath("graph.onnx").read_bytes()
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"]
        )

    def run(self, ids: Sequence[int]) -> Floats:
        """For each token, its standardized states in the middle and the last layer, side by side.

        It takes one text at a time, because quantization would make a batch's members interact.
        """
        return np.asarray(self._session.run(None, {"embedded": self.embed(ids)[None]})[0][0])


def _merged(published: Published, tuned: Mapping[str, Floats]) -> Iterator[tuple[str, Any]]:
    for name, value in parameters(published):
        stem = name.removesuffix(".weight")
        if value.ndim == 1:
            yield name, tuned.get(name, value)
            continue
        if f"{stem}.up" in tuned:
            value += tuned[f"{stem}.up"] @ tuned[f"{stem}.down"]
        # Seven bits, because without VNNI the sum of two 8-bit products can overflow.
        scale = np.abs(value).max(axis=1) / 63
        yield name, np.ascontiguousarray(np.rint(value / scale[:, None]).astype(np.int8).T)
        yield f"{stem}.scale", scale
