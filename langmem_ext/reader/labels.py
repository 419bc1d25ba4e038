"""What the reader says of a sentence and of a request. `training/README.md` defines each label.

The order of a sentence's labels is part of the file format.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langmem_ext.support.arrays import Floats

KINDS = (
    *("safety", "always", "rule", "decision", "taste", "fact", "log", "todo", "done"),
    *("change", "deny", "forget", "state", "ask", "none"),
)
VOICES = ("own", "quoted", "played", "host")
TOPICS = (
    *("identity", "home", "work", "education", "belief", "contact", "partner", "family"),
    *("friends", "pets", "diet", "health", "medicine", "mind", "fitness", "access", "food"),
    *("money", "spending", "shopping", "legal", "travel", "transport", "schedule", "chores"),
    *("hobby", "media", "devices", "replies", "writing", "customers", "office", "project"),
    *("style", "stack", "testing", "review", "deploy", "data", "security", "misc"),
)
PURPOSES = ("task", "past", "reply", "list", "overview", "resume", "general")
FLAGS = ("other", "private", "leaning", "choice")
SENTENCE_CHOICES = (KINDS, VOICES, TOPICS, PURPOSES)
"""A sentence has one label of each of these, and any of `FLAGS`."""
SENTENCE_LABELS = (*KINDS, *VOICES, *TOPICS, *PURPOSES, *FLAGS)

LANGUAGES = (
    *("en", "es", "fr", "de", "it", "pt", "nl", "pl"),
    *("ru", "tr", "ar", "hi", "id", "zh", "ja", "ko"),
)
AIMS = (*PURPOSES, "tells")
"""A message has one of these. It may need any topics, and may be leaning."""
REQUEST_LABELS = (*AIMS, *TOPICS, "leaning")

LINKS = ("replaces", "closes", "repeats")
ASKING_BACK = ("past", "reply", "list", "overview")
"""The purposes of requests that only memory can answer."""

_COLUMNS = {name: column for column, name in enumerate(SENTENCE_LABELS)}
_TOPICS = slice(_COLUMNS[TOPICS[0]], _COLUMNS[TOPICS[-1]] + 1)


@dataclass(frozen=True)
class Labels:
    """The chance of each label, with a row for each of some sentences."""

    chances: Floats

    @classmethod
    def stored(cls, rows: Sequence[bytes]) -> "Labels":
        return cls.of_bytes(np.frombuffer(b"".join(rows), np.uint8))

    @classmethod
    def of_bytes(cls, flat: NDArray[np.uint8]) -> "Labels":
        return cls(flat.reshape(-1, len(SENTENCE_LABELS)) * np.float32(1 / 255))

    def __getitem__(self, rows: Sequence[int]) -> "Labels":
        return Labels(self.chances[list(rows)])

    def to_bytes(self) -> list[bytes]:
        return [row.tobytes() for row in np.round(self.chances * 255).astype(np.uint8)]

    def of(self, *names: str) -> Floats:
        """The chance of any of these labels, which must exclude each other."""
        return np.asarray(self.chances[:, [_COLUMNS[name] for name in names]].sum(axis=1))

    @property
    def kinds(self) -> Floats:
        return self.chances[:, : len(KINDS)]

    @property
    def topics(self) -> Floats:
        return self.chances[:, _TOPICS]

    @property
    def telling(self) -> Floats:
        """The chance that a sentence tells something, and is no request or small talk."""
        return np.asarray(1 - self.of("ask", "none"))

    @property
    def binding(self) -> Floats:
        """The chance that it is the speaker's own safety constraint, or rule for every answer."""
        return np.asarray(self.of("safety", "always") * self.of("own") * (1 - self.of("other")))

    @property
    def directing(self) -> Floats:
        """The chance that the speaker says how something is to be done."""
        return np.asarray(self.of("safety", "always", "rule", "decision", "taste") * self.of("own"))

    def weaken_binding(self, row: int, share: float) -> None:
        """Keep a share of its chance of binding. The rest goes to the nearest plain kinds."""
        for binding, plain in (("safety", "fact"), ("always", "rule")):
            lost = (1 - share) * self.chances[row, _COLUMNS[binding]]
            self.chances[row, [_COLUMNS[binding], _COLUMNS[plain]]] += (-lost, lost)

    @property
    def retracting(self) -> Floats:
        """The chance that the speaker denies something, or asks for it to be forgotten."""
        return np.asarray(self.of("deny", "forget") * self.of("own"))

    @property
    def private(self) -> Floats:
        """The chance that it should not come up unasked. A safety constraint always may."""
        return np.asarray(self.of("private") * (1 - self.of("safety")))

    @property
    def asking_back(self) -> Floats:
        return np.asarray(self.of("ask") * self.of(*ASKING_BACK))


@dataclass(frozen=True)
class Aim:
    """What a request is after."""

    chances: Floats
    need: Floats
    """The direction in which the sentences that bear on it lie."""
    vector: Floats
    """The direction of what it names."""
    language: str

    def of(self, *names: str) -> float:
        return float(sum(self.chances[REQUEST_LABELS.index(name)] for name in names))

    @property
    def topics(self) -> Floats:
        """For each topic, the chance that memories of it could change the answer."""
        return self.chances[-len(TOPICS) - 1 : -1]
