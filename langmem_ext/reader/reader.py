"""Reading a message in its context, and a request for what it is after."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from langmem_ext.reader.context import Context, surroundings
from langmem_ext.reader.labels import SENTENCE_LABELS, Aim, Labels
from langmem_ext.reader.loading import MODEL_DIR_VARIABLE, Loader, NoReaderError
from langmem_ext.reader.model import Model
from langmem_ext.reader.network import WIDTH
from langmem_ext.reader.vocabulary import Vocabulary
from langmem_ext.support.arrays import Floats, unit
from langmem_ext.support.threads import on_every_core
from langmem_ext.text import prose
from langmem_ext.text.sentences import Span
from langmem_ext.text.splitting import PASSAGE_CHARS

REVISION = "91d4863fcaa4"
"""The start of the shipped weights' checksum. With another, every database is read again."""
_FIRST_PASSAGES, _LAST_PASSAGES = 12, 4
"""Of a longer message, the middle is searched but not labelled."""
_CONTEXT_CHARS = 40 * PASSAGE_CHARS
_QUERY_CHARS = 1_000
TELLING = 0.04
"""The least chance of telling something at which a sentence is kept."""
_DOUBTED, _READ_ALONE = 0.1, 20
_loader = cache(Loader)


@dataclass(frozen=True)
class Reading:
    """A text's sentences, each with its vector and its labels."""

    spans: Sequence[Span]
    vectors: Floats
    labels: Labels
    language: str


class Reader:
    """Its model is loaded on first use and shared by the process, or it raises `NoReaderError`."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get(MODEL_DIR_VARIABLE)
        self._loader = _loader(Path(folder).expanduser() if folder else None)

    def load(self, patience: float = 0) -> Model:
        """Wait up to `patience` seconds for a download."""
        return self._loader.get(patience)

    def vocabulary(self) -> Vocabulary | None:
        with suppress(NoReaderError):
            return self.load().vocabulary
        return None

    def read(self, text: str, context: Context | None = None) -> Reading:
        """A sentence that tells something is then read alone too.

        Among its neighbours, its vector is as much theirs, and they may sway whether it binds.
        """
        reading, readable = self._read(text, context), prose.readable(text)
        labels, binding = reading.labels, reading.labels.binding
        worth = labels.telling * (labels.of("leaning", "choice") < 0.5) * (len(binding) > 1)
        rows = [row for row in np.argsort(-worth - binding)[:_READ_ALONE] if worth[row] > TELLING]
        sentences = [readable[slice(*reading.spans[row])] for row in rows]
        on_every_core(self.load().analyse, sentences)
        for row, sentence in zip(rows, sentences, strict=True):
            reading.vectors[row] = unit(self._read(sentence, None).vectors.sum(axis=0))
            if binding[row] > _DOUBTED:
                alone = self._read(sentence, context).labels
                best = int(alone.binding.argmax())
                if alone.binding[best] > binding[row]:
                    labels.kinds[row] = (labels.kinds[row] + alone.kinds[best]) / 2
                else:
                    labels.weaken_binding(row, math.sqrt(alone.binding[best] / binding[row]))
        return reading

    def _read(self, text: str, context: Context | None) -> Reading:
        model, parts = self.load(), list(prose.passages(text).items())
        del parts[_FIRST_PASSAGES:-_LAST_PASSAGES]
        if not parts:
            vectors, chances = (np.zeros((0, n), np.float32) for n in (WIDTH, len(SENTENCE_LABELS)))
            return Reading([], vectors, Labels(chances), "en")
        answering, earlier = context or Context()
        before = [_passage(answering[-_CONTEXT_CHARS:], -1)]
        before += [_passage(said[:_CONTEXT_CHARS], 0) for said in earlier]
        wanted = [*(part for _, part in parts), *filter(None, before)]
        known = dict(zip(wanted, on_every_core(model.analyse, wanted), strict=True))
        own = [known[part] for _, part in parts]
        around = known.get(before[0]), [known[part] for part in before[1:] if part]
        read = [model.heads.sentences(surroundings(own, n, *around)) for n in range(len(own))]
        return Reading(
            spans=[
                (start + a, start + b)
                for ((start, _), _), analysis in zip(parts, own, strict=True)
                for a, b in analysis.sentences
            ],
            vectors=np.vstack([vectors for vectors, _ in read]),
            labels=Labels(np.vstack([labels.chances for _, labels in read])),
            language=own[0].language,
        )

    def aim(self, request: str) -> Aim | None:
        """What a request is after, or None while there is no model."""
        with suppress(NoReaderError):
            model = self.load()
            return model.heads.aim(model.analyse(as_query(request)))
        return None


def as_query(text: str) -> str:
    """What is asked about a long paste comes before it or after it."""
    kept = prose.readable(text).strip()
    kept = kept.lower() if kept.isupper() else kept  # The model knows few words in capitals.
    if len(kept) > _QUERY_CHARS:
        kept = " ".join(kept.split())
    half = _QUERY_CHARS // 2
    return kept if len(kept) <= _QUERY_CHARS else f"{kept[: half - 1]} {kept[-half:]}"


def _passage(text: str, number: int) -> str:
    found = list(prose.passages(text).values())
    return found[number] if found else ""
