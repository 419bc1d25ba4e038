"""The reader as it is loaded: the vocabulary, the transformer and the heads."""

from collections.abc import Mapping
from functools import partial
from importlib.resources import files as package_files
from pathlib import Path

import numpy as np

from langmem_ext.reader import files
from langmem_ext.reader.heads import Analysis, Heads
from langmem_ext.reader.network import Network
from langmem_ext.reader.vocabulary import Vocabulary
from langmem_ext.support import process
from langmem_ext.support.arrays import Floats
from langmem_ext.support.memo import Recent

_KEPT_BYTES = 24_000_000


def _shipped_weights() -> dict[str, Floats]:
    with package_files(__package__).joinpath("weights.npz").open("rb") as file:
        return {name: value.astype(np.float32) for name, value in np.load(file).items()}


class Model:
    def __init__(self, folder: Path | None, *, download: bool = True) -> None:
        locate = partial(files.locate, folder=folder, download=download)
        self._load(locate(files.WEIGHTS), locate(files.VOCABULARY), _shipped_weights())
        self._recent = Recent[int, Analysis](_KEPT_BYTES, lambda analysis: analysis.nbytes)
        """By hash. A message is searched for, then stored, then the context of the next ones."""

    @process.busy()
    def _load(self, published: Path, pieces: Path, weights: Mapping[str, Floats]) -> None:
        self.vocabulary = Vocabulary(pieces)
        self._network = Network(files.tensors(published), weights)
        self.heads = Heads(weights)

    def analyse(self, text: str) -> Analysis:
        if (analysis := self._recent.get(hash(text))) is None:
            self._recent.put(hash(text), analysis := self._analyse(text))
        return analysis

    @process.busy()
    def _analyse(self, text: str) -> Analysis:
        tokens = self.vocabulary.tokens(text)
        states, wording = self._network.run(tokens.ids), self._network.embed.wording(tokens.ids)
        return self.heads.analyse(text, tokens, states, wording)
