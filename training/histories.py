"""The long, labelled histories that links and the scorer are fitted on."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import islice
from pathlib import Path

from benchmarks import datasets, lives
from training.reader import sources
from training.scenes import Message, Scene, Sentence

FOLDER = Path(__file__).parent
_JOINED_MESSAGES, _FILLER, _FILLER_MESSAGES = 110, 40, 4
_FIRST_DAY = date(2025, 1, 6)


def written() -> Iterator[tuple[str, Scene]]:
    """Those that were written whole. The reader has seen none of them."""
    yield from lives.scenes(lives.FOLDER / "tuning")
    yield from lives.scenes(FOLDER / "lives")


def joined(folder: str) -> Iterator[tuple[str, Scene]]:
    """Lives that are made of a folder's short scenes, several in one language to each."""
    rng, by_language = random.Random(0), defaultdict(list)
    for scene in sources.labelled(folder):
        by_language[scene.languages[0]].append(scene)
    for language, scenes in by_language.items():
        rng.shuffle(scenes)
        count = max(sum(len(scene.messages) for scene in scenes) // _JOINED_MESSAGES, 1)
        for number in range(count):
            yield f"{folder}-{language}{number}", _life(scenes[number::count], rng)


def crowded(history: datasets.History, rng: random.Random) -> datasets.History:
    """With real chats about other things among its own. Their replies are as long as real ones."""
    moments = [chat.at - timedelta(hours=1) for chat in history.chats]
    others = [replace(chat, at=rng.choice(moments)) for chat in rng.sample(_filler(), _FILLER // 2)]
    return replace(history, chats=sorted([*history.chats, *others], key=lambda chat: chat.at))


@cache
def _filler() -> list[datasets.Chat]:
    """Short ones from LongMemEval that answer none of its questions."""
    found = [
        datasets.Chat(
            f"{each.id}/{chat.id}",
            chat.at,
            [m | {"id": f"{each.id}/{m['id']}"} for m in chat.messages[:_FILLER_MESSAGES]],
        )
        for each in islice(datasets.longmemeval(), 0, 15, datasets.FOLDS)
        for chat in each.chats
        if chat.id not in each.questions[0].evidence_chats
    ]
    return random.Random(0).sample(found, _FILLER)


def origin(sentence: Sentence) -> str:
    """In a joined life, which scene a sentence is from."""
    return (sentence.name or "").rpartition(".")[0]


def _life(scenes: Sequence[Scene], rng: random.Random) -> Scene:
    """Another scene's sentence on the same topic might bear on a request, so it is allowed."""
    life, chats, requests = Scene(scenes[0].languages), [], []
    for number, scene in enumerate(scenes):
        days = sorted(rng.randrange(170) for _ in range(scene.conversations))
        for place, message in enumerate(scene.messages):
            renamed = _renamed(message, number, place)
            told = (days[message.conversation - 1], number, message.conversation), renamed
            requests.append(renamed) if _is_request(message) else chats.append(told)
    keys = sorted({key for key, _ in chats})
    for key, message in sorted(chats, key=lambda each: each[0]):
        life.messages.append(replace(message, conversation=keys.index(key)))
    life.days = {n: _FIRST_DAY + timedelta(day) for n, (day, *_) in enumerate(keys)}
    life.requests_in, life.days[len(keys)] = len(keys), _FIRST_DAY + timedelta(180)
    said = {s.name: s for message in life.messages for s in message.sentences}
    stale = lives.successors(life).keys()
    for request in requests:
        needed, first = lives.named_by(request, "needs"), request.sentences[0]
        if needed <= said.keys() - stale:
            topics = {said[name].topic for name in needed} - {None}
            first.links["allows"] = [
                name for name, s in said.items() if s.topic in topics and origin(s) != origin(first)
            ]
            life.messages.append(replace(request, conversation=len(keys)))
    return life


def _is_request(message: Message) -> bool:
    said = message.sentences
    stands_alone = all(s.kind in ("ask", "none", "call") and not s.leaning for s in said)
    return stands_alone and any(
        "needs" in s.links or s.purpose == "general" or s.kind == "call" for s in said
    )


def _renamed(message: Message, scene: int, place: int) -> Message:
    said = [
        replace(
            each,
            name=f"{scene}.{each.name or f'{place}-{number}'}",
            links={link: [f"{scene}.{n}" for n in names] for link, names in each.links.items()},
        )
        for number, each in enumerate(message.sentences)
    ]
    return replace(message, sentences=said)


def people() -> Iterator[datasets.History]:
    """The chats in `people/`, each with the questions about it."""
    for path in sorted((FOLDER / "people").glob("*.txt")):
        chats, questions = [], []
        for line in filter(str.strip, path.read_text(encoding="utf-8").splitlines()):
            mark, _, rest = line.partition(" ")
            if mark == "@":
                at = datetime.fromisoformat(rest.strip()).replace(hour=12, tzinfo=UTC)
                chats.append(datasets.Chat(rest, at, []))
            elif mark == "?":
                text, _, turns = rest.rpartition(" | ")
                evidence = frozenset(turn.strip() for turn in turns.split(","))
                questions.append(datasets.Question(text, chats[-1].at, evidence=evidence))
            else:
                name, _, text = rest.partition(": ")
                chats[-1].messages.append(
                    {"role": "user", "name": name, "id": mark, "content": text}
                )
        yield datasets.History(path.stem, chats, questions)
