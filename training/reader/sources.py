"""All that the reader is trained on, as scenes. Some of them are labelled only in part."""

import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks import datasets
from langmem_ext.reader.slots import SLOTS
from langmem_ext.text.sentences import sentences
from langmem_ext.text.splitting import split
from training.reader import contrasts
from training.scenes import Message, Scene, Sentence, read_scenes

FOLDER = Path(__file__).parents[1]
UNLABELLED = "?"
"""The kind of a real user's words, which are only taken not to be binding."""
_KINDS = {
    "C": "safety always rule",
    "T": "taste rule",
    "L": "fact decision log todo",
    "X": "change fact taste rule decision safety always",
    "P": "state log todo fact",
    "N": "none ask",
}
"""What each of the coarser labels in `pairs/` may be."""
_REQUESTS = {"task": "task", "general": "general", "past": "past reply list"}
_LIKE_A_RULE = re.compile(
    r"\b(?:always|never|from now|only|language|respond|reply|answer|tone|call me|every|avoid"
    r"|can't|cannot|injur\w*|diet|health)\b",
    re.IGNORECASE,
)
_MAY_BE_A_CONSTRAINT = re.compile(
    r"allerg|intoleran|vegan|vegetarian|pescatarian|gluten|halal|kosher|pregnan|diabet|asthma"
    r"|wheelchair|sober|epilep|blind|deaf|blood sugar|fasting"
    r"|(?:not|n't) (?:eat|drink)|from now on",
    re.IGNORECASE,
)
SLOT_CLASSES = ("none", *SLOTS, *(f"{slot} new" for slot in SLOTS))
_IN_A_SLOT = "fact taste rule decision change log state todo"
_MAY_BIND = ("diet", "drink", "medicine", "smoking", "name")
_PAIRS_SHARE, _REAL_SENTENCES, _REAL_PROSE = 0.7, 12_000, 1_500
_MIXED, _ASIDE_CHARS, _REAL_CHARS = 400, 25, 160


def for_epoch(rng: random.Random) -> list[Scene]:
    """Every labelled conversation, and a new sample of the rest."""
    written, lesser = _written()
    alike, others, prose = _real_chats()
    return [
        *written,
        *contrasts.made(written, rng),
        *_mixed(written, rng),
        *rng.sample(lesser, round(_PAIRS_SHARE * len(lesser))),
        *rng.sample(alike, _REAL_SENTENCES // 12),
        *rng.sample(others, _REAL_SENTENCES),
        *rng.sample(prose, _REAL_PROSE),
    ]


@cache
def _written() -> tuple[list[Scene], list[Scene]]:
    """The scenes that have all their labels, and those that have some."""
    return labelled("data"), [*_pairs(), *_requests(), *_slots()]


def _mixed(scenes: list[Scene], rng: random.Random) -> list[Scene]:
    """Single sentences, each among asides that are taken from other scenes."""
    said = [(s, m) for s in scenes for m in s.messages[:1] if len(m.sentences) == 1]
    openings = (m.sentences[0] for s in scenes for m in s.messages if m.sentences)
    asides = [
        each
        for each in openings
        if (each.kind, each.voice, each.leaning) == ("none", "own", False)
        and len(each.text) < _ASIDE_CHARS
    ]
    return [
        Scene(scene.languages, [_between(*rng.sample(asides, 2), message, rng)])
        for scene, message in rng.sample(said, _MIXED)
        if not (message.sentences[0].links or message.sentences[0].leaning)
    ]


def _between(before: Sentence, after: Sentence, message: Message, rng: random.Random) -> Message:
    """People greet in one language and go on in another."""
    parts = [before, *message.sentences, after][: rng.choice([2, 3])]
    said = [replace(part, text=_ended(part.text)) for part in parts]
    return Message("U", 1, " ".join(sentence.text for sentence in said), said)


def _ended(text: str) -> str:
    return f"{text}." if text[-1].isalnum() else text


def labelled(folder: str, pattern: str = "*") -> list[Scene]:
    paths = sorted((FOLDER / folder).glob(f"{pattern}.txt"))
    return [scene for path in paths for scene in read_scenes(path)]


def is_fitted_on(text: str) -> bool:
    """Half of LongMemEval's messages are left out, to count wrong pins on."""
    return zlib.crc32(text.encode()) % 2 == 0


def _scene(*sentences: Sentence) -> Scene:
    messages = [Message("U", number, each.text, [each]) for number, each in enumerate(sentences)]
    return Scene(["en"], messages, complete=False)


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def _pairs() -> Iterator[Scene]:
    for line in (line for path in sorted(FOLDER.glob("pairs/*.txt")) for line in _lines(path)):
        label, text, request = (part.strip() for part in [*line.split("|"), ""][:3])
        asked = Sentence(request, "ask", purpose="task", links={"needs": ["1"]})
        yield _scene(Sentence(text, _KINDS[label], name="1"), *[asked] * bool(request))


def _requests() -> Iterator[Scene]:
    for name, purpose in _REQUESTS.items():
        for text in _lines(FOLDER / "requests" / f"{name}.txt"):
            yield _scene(Sentence(text, "ask", purpose=purpose))


@cache
def needless(name: str = "*") -> list[str]:
    """The messages in `needless/`, for which no memory is of use."""
    return [line for path in sorted(FOLDER.glob(f"needless/{name}.txt")) for line in _lines(path)]


def slot_lines() -> Iterator[tuple[str, str]]:
    """Each sentence in `slots/`, after its class."""
    for path in sorted(FOLDER.glob("slots/*.txt")):
        yield from (line.partition(": ")[::2] for line in _lines(path))


def _slots() -> Iterator[Scene]:
    """Their language is not given, and their kind only in part."""
    for slot, text in slot_lines():
        kinds = _IN_A_SLOT + " safety always" * (slot.split()[0] in (*_MAY_BIND, "none"))
        said = Sentence(text, kinds + " none ask done" * (slot == "none"), slot=slot)
        yield replace(_scene(said), languages=[UNLABELLED])


@cache
def _real_chats() -> tuple[list[Scene], list[Scene], list[Scene]]:
    """From LongMemEval, tau-bench and XPersona: sentences like rules, others, and replies."""
    said = [m for history in datasets.longmemeval() for c in history.chats for m in c.messages]
    said += [message for run in datasets.tau_bench()[0] for message in run]
    said += [{"role": "user", "content": text} for text in datasets.xpersona()]
    alike, others, prose = [], [], []
    for role, text in dict.fromkeys((m["role"], m["content"]) for m in said if m["content"]):
        if is_fitted_on(text) and (spans := split(text[:1_500])):
            if role == "user" and not _MAY_BE_A_CONSTRAINT.search(text):
                for part in (text[start:stop] for start, stop in sentences(text[:1_500])):
                    if len(part) < _REAL_CHARS:
                        scene = _scene(Sentence(part, UNLABELLED))
                        (alike if _LIKE_A_RULE.search(part) else others).append(scene)
            elif role == "assistant":
                last = text[slice(*spans[-1])]
                prose.append(Scene(["en"], [Message("A", 0, last, [])], complete=False))
    return alike, others, prose
