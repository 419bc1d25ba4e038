"""Sentences that differ only in a "not", a "no longer" or a "forget", made from `contrasts.txt`.

People who write varied data avoid such pairs, and without them the reader goes by the subject.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from training.scenes import Message, Scene, Sentence

_PATH = Path(__file__).parents[1] / "contrasts.txt"
_ALLERGIES, _STATEMENTS, _ENGLISH_TIMES = 14, 16, 5
_LONGEST = 70


def made(scenes: Sequence[Scene], rng: random.Random) -> Iterator[Scene]:
    """About allergies, and about short statements that are taken from these scenes."""
    frames, statements = defaultdict(dict), defaultdict(list)
    for line in _PATH.read_text(encoding="utf-8").splitlines():
        name, _, listed = line.partition(": ")
        frames[name[:2]][name[3:]] = listed.split("; ")
    for scene in (scene for scene in scenes if scene.complete and len(scene.languages) == 1):
        said = (message.sentences[0] for message in scene.messages if message.sentences)
        statements[scene.languages[0]] += filter(_is_plain, said)
    for language, own in frames.items():
        times = _ENGLISH_TIMES if language == "en" else 1
        for _ in range(times * _ALLERGIES):
            yield _scene(language, _of_an_allergy(own, rng))
        for said in rng.choices(statements[language], k=times * _STATEMENTS):
            yield _scene(language, _of_a_statement(said, own, rng))


def _of_an_allergy(frames: dict[str, list[str]], rng: random.Random) -> list[Sentence]:
    things, kind = rng.sample(frames["things"], 2), rng.choice(["change", "deny", "forget"])
    topic = "medicine" if frames["things"].index(things[0]) == 2 else "diet"
    first, later = (rng.choice(frames[each]) for each in ("safety", kind))
    same = "«x»" not in later or rng.random() < 0.6
    return [
        Sentence(first.replace("«x»", things[0]), "safety", topic=topic, name="1"),
        Sentence(later.replace("«x»", things[not same]), kind, links={"replaces": ["1"] * same}),
    ]


def _of_a_statement(
    said: Sentence, frames: dict[str, list[str]], rng: random.Random
) -> list[Sentence]:
    use = rng.choice(["forget", "forget", "deny", "again"])
    inner = said.text if said.text[:2] in ("I ", "I'") else said.text[0].lower() + said.text[1:]
    text = rng.choice(frames[f"about a statement, {use}"]).replace("«x»", inner)
    kind, link = (said.kind, "repeats") if use == "again" else (use, "replaces")
    later = replace(said, text=text, kind=kind, name=None, links={link: ["1"]})
    return [replace(said, name="1", links={}), later]


def _is_plain(said: Sentence) -> bool:
    own = said.voice == "own" and not said.leaning and len(said.text) < _LONGEST
    return own and said.kind in ("fact", "taste", "safety")


def _scene(language: str, said: Sequence[Sentence]) -> Scene:
    return Scene([language], [Message("U", n, each.text, [each]) for n, each in enumerate(said)])
