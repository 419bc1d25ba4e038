"""Scenes as a training step takes them: typed a little worse at random, and cut into passages."""

import random
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from langmem_ext.reader.context import EARLIER_MESSAGES, surroundings
from langmem_ext.reader.vocabulary import Tokens, Vocabulary
from langmem_ext.text.sentences import Span
from langmem_ext.text.splitting import PASSAGE_CHARS, split
from training.scenes import Message, Scene, Sentence

STEP_TOKENS = 1_500
_TYPOS, _CARELESS, _SHORT_PASSAGES, _STRANGERS = 0.15, 0.12, 0.25, 0.5
"""How often a message is misspelt, is unpunctuated, is cut early, and follows another scene."""
_APART = 0.3
"""How often a message's sentences are read one by one, as `Reader.read` also reads them."""
_STOP = re.compile(r"(?:\w{4}\.|[!?]) +(?=\w)|[。！？](?=\w)")


@dataclass
class Passage:
    tokens: Tokens
    scene: Scene
    said: list["Said"] = field(default_factory=list)
    around: list[tuple[int, int]] = field(default_factory=list)
    """The places and the numbers of the passages that it is read with."""
    after_stops: list[int] = field(default_factory=list)
    """Tokens that start a sentence, even where two sentences were labelled as one."""


@dataclass
class Said:
    sentence: Sentence
    passage: int
    message: int
    tokens: list[int]


def batches(
    scenes: Sequence[Scene], vocabulary: Vocabulary, rng: random.Random
) -> Iterator[list[Passage]]:
    batch, size, strangers = list[Passage](), 0, list[int]()
    for scene in rng.sample(scenes, len(scenes)):
        known = len(batch)
        _add(scene, batch, strangers, vocabulary, rng)
        strangers += range(known, len(batch)) if _is_plain(scene) else ()
        size += sum(len(passage.tokens.ids) for passage in batch[known:])
        if size >= STEP_TOKENS:
            yield batch
            batch, size, strangers = [], 0, []


def _add(
    scene: Scene,
    batch: list[Passage],
    strangers: Sequence[int],
    vocabulary: Vocabulary,
    rng: random.Random,
) -> None:
    """`strangers` are the passages of other scenes that may be put before its conversations."""
    conversation, answered, earlier = None, None, []
    for position, message in _messages(scene, rng):
        if message.conversation != conversation or conversation == scene.requests_in:
            conversation, answered, earlier = message.conversation, None, []
            if strangers and rng.random() < _STRANGERS:  # Real messages seldom open a chat.
                answered, *earlier = rng.choices(strangers, k=rng.randint(2, EARLIER_MESSAGES + 1))
        text, spans = _retyped(message, rng)
        short = len(spans) > 2 and rng.random() < _SHORT_PASSAGES
        parts = split(text, max(2 * len(text) // 3, 90) if short else PASSAGE_CHARS)
        parts = parts if spans else parts[-1:]
        numbers = range(len(batch), len(batch) + len(parts))
        for number, (start, stop) in zip(numbers, parts, strict=True):
            tokens = vocabulary.tokens(text[start:stop])
            batch.append(passage := Passage(tokens, scene))
            passage.around = surroundings(numbers, number - numbers[0], answered, earlier)
            starts = [start + tokens.starts[at] for at in tokens.worded]
            stops = {found.end() for found in _STOP.finditer(text[start:stop])}
            passage.after_stops = [at for at in tokens.worded if tokens.starts[at] in stops]
            for sentence, (a, b) in zip(message.sentences, spans, strict=True):
                if inside := tokens.worded[bisect_left(starts, a) : bisect_left(starts, b)]:
                    passage.said.append(Said(sentence, number, position, inside))
            passage.said += _run_together(passage.said)
        if message.role == "U" and numbers:
            answered, earlier = None, [numbers[0], *earlier]
        elif message.role == "A" and numbers:
            answered = numbers[-1]


def _messages(scene: Scene, rng: random.Random) -> Iterator[tuple[int, Message]]:
    for position, message in enumerate(scene.messages):
        said = message.sentences
        if len(said) > 1 and rng.random() < _APART and all(map(_stands_alone, said)):
            yield from ((position, replace(message, text=s.text, sentences=[s])) for s in said)
        else:
            yield position, message


def _stands_alone(sentence: Sentence) -> bool:
    return sentence.voice == "own" and not sentence.leaning and "needs" not in sentence.links


def _run_together(said: Sequence[Said]) -> list[Said]:
    """A constraint must be known even where the reader fails to cut it from the next clause."""
    return [
        replace(binding[0], tokens=first.tokens + second.tokens)
        for first, second in pairwise(said)
        if (binding := [each for each in (first, second) if each.sentence.is_binding])
        and first.sentence.voice == second.sentence.voice
        and not first.sentence.text.endswith(tuple(".!?。！？।"))
    ]


def _is_plain(scene: Scene) -> bool:
    said = (sentence for message in scene.messages for sentence in message.sentences)
    return scene.complete and all(sentence.voice == "own" for sentence in said)


def _retyped(message: Message, rng: random.Random) -> tuple[str, list[Span]]:
    """The message, perhaps with slips, and where each of its sentences is."""
    typos, careless = rng.random() < _TYPOS, rng.random() < _CARELESS
    text, spans, done = "", [], 0
    for sentence, (start, stop) in zip(message.sentences, message.spans(), strict=True):
        typed = message.text[start:stop]
        if sentence.voice == "own":
            typed = _careless(typed) if careless else typed
            typed = _misspelt(typed, rng) if typos else typed
        text += message.text[done:start]
        spans.append((len(text), len(text) + len(typed)))
        text, done = text + typed, stop
    return text + message.text[done:], spans


def _careless(text: str) -> str:
    bare = re.sub("[\u0300-\u036f'\u2019¿¡]|[.!?。]$", "", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare).lower() or text


def _misspelt(text: str, rng: random.Random) -> str:
    def slip(match: re.Match[str]) -> str:
        word, at = match[0], rng.randrange(1, len(match[0]) - 1)
        middle = rng.choice([word[at + 1], word[at] + word[at : at + 2], word[at + 1] + word[at]])
        return word[:at] + middle + word[at + 2 :] if rng.random() < 0.3 else word

    return re.sub(r"[^\W\d]{5,}", slip, text)
