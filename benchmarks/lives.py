"""Invented people's months of chats, and their later requests: see `training/README.md`.

They are model-written and model-labelled. Recall is fitted on `tuning`, and never on `held-out`.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from itertools import groupby
from pathlib import Path

from benchmarks.datasets import Chat, History, Question
from training.scenes import Message, Scene, read_scenes

FOLDER = Path(__file__).with_name("data") / "lives"
_ROLES = {"U": "user", "A": "assistant"}


def scenes(folder: Path) -> Iterator[tuple[str, Scene]]:
    return ((path.stem, read_scenes(path)[0]) for path in sorted(folder.glob("*.txt")))


def tuning() -> Iterator[History]:
    return (history(*named) for named in scenes(FOLDER / "tuning"))


def held_out() -> Iterator[History]:
    return (history(*named) for named in scenes(FOLDER / "held-out"))


def history(name: str, life: Scene) -> History:
    """A message's id is its place in `life.messages`."""
    told = [
        (place, message)
        for place, message in enumerate(life.messages)
        if message.conversation != life.requests_in and message.role in _ROLES
    ]
    chats = [
        Chat(
            f"chat-{number}",
            _moment(life, number),
            [{"role": _ROLES[m.role], "content": m.text, "id": str(place)} for place, m in said],
        )
        for number, said in groupby(told, lambda each: each[1].conversation)
    ]
    return History(name, chats, [_question(life, message) for message in requests(life)])


def requests(life: Scene) -> list[Message]:
    return [m for m in life.messages if m.conversation == life.requests_in and m.sentences]


def named_by(request: Message, link: str) -> set[str]:
    return {name for sentence in request.sentences for name in sentence.links.get(link, ())}


def successors(life: Scene) -> dict[str, set[str]]:
    """For each stale sentence's name, the texts of those that ended it, or ended them in turn."""
    found = defaultdict(set)
    for sentence in reversed([s for message in life.messages for s in message.sentences]):
        for old in (*sentence.links.get("replaces", ()), *sentence.links.get("closes", ())):
            found[old] |= {sentence.text, *found.get(sentence.name, ())}
    return dict(found)


def _question(life: Scene, request: Message) -> Question:
    told = [s for m in life.messages if m.conversation != life.requests_in for s in m.sentences]
    texts = {each.name: each.text for each in (*told, *life.messages) if each.name}
    needed = named_by(request, "needs")
    in_place = needed | named_by(request, "allows")
    return Question(
        request.text,
        _moment(life, request.conversation),
        evidence=frozenset(texts[name] for name in needed if name in texts),
        category=next((s.purpose for s in request.sentences if s.purpose), "task"),
        stale=tuple(
            (texts[name], frozenset(later))
            for name, later in successors(life).items()
            if name not in needed
        ),
        private=frozenset(
            s.text for s in told if s.private and not s.is_binding and s.name not in in_place
        ),
    )


def _moment(life: Scene, conversation: int) -> datetime:
    return datetime.combine(life.days[conversation], time(10), UTC) + timedelta(
        minutes=conversation
    )
