"""Read and check the labelled scenes that README.md describes."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from langmem_ext.reader import labels as known
from langmem_ext.reader.labels import PURPOSES, TOPICS

KINDS = frozenset({*known.KINDS, "call"})
KINDS_WITH_TOPIC = KINDS - {"deny", "forget", "state", "ask", "none", "call"}
VOICES = frozenset(known.VOICES) - {"own"}
FLAGS = ("about_other", "private", "leaning", "choice")
LINKS = frozenset({*known.LINKS, "needs", "allows", "corrects"})

_LABELS = re.compile(r"\{((?:" + "|".join(sorted(KINDS)) + r")(?: [^{}]*)?)\} ?")
_NAMED_REPLY = re.compile(r"#(\w+) (.+)", re.DOTALL)
_LANGUAGES = re.compile(r"\[([a-z]{2,3}(?:\+[a-z]{2,3})*)\]")


@dataclass
class Sentence:
    text: str
    kind: str
    voice: str = "own"
    about_other: bool = False
    private: bool = False
    leaning: bool = False
    choice: bool = False
    topic: str | None = None
    purpose: str | None = None
    needed_topics: list[str] = field(default_factory=list)
    slot: str | None = None
    name: str | None = None
    links: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_binding(self) -> bool:
        """Whether it should be pinned."""
        return self.kind in ("safety", "always") and self.voice == "own" and not self.about_other


@dataclass
class Message:
    role: str
    conversation: int
    text: str
    sentences: list[Sentence]
    name: str | None = None
    """That of an assistant's message, which has no sentences to name."""

    def spans(self) -> list[tuple[int, int]]:
        """Where each sentence is in the text."""
        spans = [(0, 0)]
        for text in (sentence.text for sentence in self.sentences):
            start = self.text.index(text, spans[-1][1])
            spans.append((start, start + len(text)))
        return spans[1:]


@dataclass
class Scene:
    languages: list[str]
    messages: list[Message] = field(default_factory=list)
    conversations: int = 1
    names: set[str] = field(default_factory=set)
    complete: bool = True
    """Whether it has all its labels, as scenes in files do."""
    marks_leaning: bool = False
    days: dict[int, date] = field(default_factory=dict)
    """In a life, the day of each conversation."""
    requests_in: int | None = None
    """In a life, the last conversation, which holds the later requests."""


def read_scenes(path: Path) -> list[Scene]:
    """Parse a file, or raise a `ValueError` that lists every faulty line."""
    scenes: list[Scene] = []
    faults = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        try:
            _read_line(line.strip(), scenes)
        except ValueError as fault:
            faults.append(f"{path}:{number}: {fault}")
    if faults:
        raise ValueError("\n".join(faults))
    marked = any(s.leaning for scene in scenes for m in scene.messages for s in m.sentences)
    for scene in scenes:
        scene.marks_leaning = marked
    return scenes


def _read_line(line: str, scenes: list[Scene]) -> None:
    if not line:
        return
    if header := _LANGUAGES.fullmatch(line):
        scenes.append(Scene(header[1].split("+")))
        return
    if not scenes:
        raise ValueError("a scene starts with its languages, such as [en]")
    scene = scenes[-1]
    mark, _, day = line.partition(" ")
    if mark in ("--", "=="):
        scene.conversations += 1
        if day or mark == "==":
            scene.days[scene.conversations] = date.fromisoformat(day)
        scene.requests_in = scene.conversations if mark == "==" else None
        return
    role, _, body = line.replace("\\n", "\n").partition(": ")
    if role not in ("U", "A", "T"):
        raise ValueError("a line starts with U:, A:, T:, -- or [language]")
    before, *parts = _LABELS.split(body)
    if role == "A" and parts:
        raise ValueError("an assistant's message has no labels")
    if role != "A" and (before or not parts):
        raise ValueError("the message must start with labels, the first of them a kind")
    sentences = [
        _sentence(labels.split(), text.strip().replace("\n ", "\n"), scene.names)
        for labels, text in zip(parts[::2], parts[1::2], strict=True)
    ]
    if any((sentence.kind == "call") != (role == "T") for sentence in sentences):
        raise ValueError("`call` is the kind of T: lines, and of no others")
    text = (before + "".join(parts[1::2])).replace("\n ", "\n")
    message = Message(role, scene.conversations, text, sentences)
    if role == "A" and scene.days and (named := _NAMED_REPLY.fullmatch(text)):
        if named[1] in scene.names:
            raise ValueError(f"#{named[1]} is repeated")
        message.name, message.text = named.groups()
        scene.names.add(message.name)
    scene.messages.append(message)


def _sentence(labels: list[str], text: str, names: set[str]) -> Sentence:
    sentence = Sentence(text, kind=labels[0])
    for label in labels[1:]:
        link, _, targets = label.partition(":")
        if label in VOICES and sentence.voice == "own":
            sentence.voice = label
        elif label == "other":
            sentence.about_other = True
        elif label in ("private", "leaning", "choice"):
            setattr(sentence, label, True)
        elif label in TOPICS and not sentence.topic and sentence.kind not in ("ask", "call"):
            sentence.topic = label
        elif label in PURPOSES and not sentence.purpose and sentence.kind == "ask":
            sentence.purpose = label
        elif label[0] == "@" and label[1:] in TOPICS and sentence.kind in ("ask", "call"):
            sentence.needed_topics.append(label[1:])
        elif label[0] == "#" and label[1:] not in names:
            sentence.name = label[1:]
        elif link in LINKS and names.issuperset(targets.split(",")):
            sentence.links[link] = targets.split(",")
        else:
            raise ValueError(f"`{label}` is unknown, repeated or out of place in {labels}")
    if sentence.name:
        names.add(sentence.name)
    if not text:
        raise ValueError(f"{labels} has no text")
    if sentence.kind in KINDS_WITH_TOPIC and not sentence.topic:
        raise ValueError(f"{labels} needs a topic")
    if sentence.kind == "ask" and not sentence.purpose:
        raise ValueError(f"{labels} needs a purpose")
    return sentence


def describe(scenes: list[Scene]) -> str:
    """Count the labelled messages, and each language and label among them."""
    labelled = [(scene, m) for scene in scenes for m in scene.messages if m.sentences]
    sentences = [sentence for _, message in labelled for sentence in message.sentences]
    counts = {
        "languages": Counter("+".join(scene.languages) for scene, _ in labelled),
        "kinds": Counter(s.kind for s in sentences),
        "voices": Counter(s.voice for s in sentences),
        "flags": Counter(f for s in sentences for f in FLAGS if getattr(s, f)),
        "topics": Counter(s.topic for s in sentences if s.topic),
        "purposes": Counter(s.purpose for s in sentences if s.purpose),
        "links": Counter(link for s in sentences for link in s.links),
    }
    distinct = len({message.text for _, message in labelled})
    lines = [f"{len(labelled)} labelled messages ({distinct} distinct), {len(sentences)} sentences"]
    for name, counter in counts.items():
        lines.append(f"{name}: " + ", ".join(f"{key} {n}" for key, n in counter.most_common()))
    return "\n".join(lines)


if __name__ == "__main__":
    try:
        print(describe([scene for name in sys.argv[1:] for scene in read_scenes(Path(name))]))
    except ValueError as error:
        sys.exit(str(error))
