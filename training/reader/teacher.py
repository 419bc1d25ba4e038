"""The published model's vectors, which the reader is kept close to so that search stays general."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from langmem_ext.reader import network
from langmem_ext.reader.network import WIDTH
from langmem_ext.reader.vocabulary import Vocabulary
from langmem_ext.text.splitting import PASSAGE_CHARS
from training.reader.model import Reader, unit
from training.scenes import Scene

_AT_ONCE = 48


def targets(
    scenes: Sequence[Scene], published: network.Published, vocabulary: Vocabulary, cache: Path
) -> dict[str, Tensor]:
    """Vectors by text, for half of the messages and all plain prose.

    Each is less the mean of its language. Otherwise all that is said in Spanish would be alike.
    """
    languages = {
        message.text: scene.languages[0]
        for scene in scenes
        for message in scene.messages
        if len(message.text) <= PASSAGE_CHARS
        and (zlib.crc32(message.text.encode()) & 2 or not (scene.complete or message.sentences))
    }
    known = pickle.loads(cache.read_bytes()) if cache.exists() else {}
    missing = sorted(languages.keys() - known.keys(), key=len)
    model = Reader(published)
    for start in range(0, len(missing), _AT_ONCE):
        texts = missing[start : start + _AT_ONCE]
        ids = [vocabulary.tokens(" ".join(text.split())).ids for text in texts]
        with torch.no_grad():
            states = model(ids)[:, WIDTH:].split([len(each) for each in ids])
        known |= {text: each[0].numpy().copy() for text, each in zip(texts, states, strict=True)}
    cache.write_bytes(pickle.dumps(known))

    by_language = defaultdict(list)
    for text, language in languages.items():
        by_language[language].append(torch.from_numpy(known[text]))
    overall = torch.stack([state for states in by_language.values() for state in states]).mean(0)
    means = {
        language: (torch.stack(states).sum(0) + 20 * overall) / (len(states) + 20)
        for language, states in by_language.items()
    }
    return {
        text: unit(torch.from_numpy(known[text]) - means[language])
        for text, language in languages.items()
    }
