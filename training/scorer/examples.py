"""What the scorer is fitted on: requests, each with the candidates that a real search gathers."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from itertools import count

import numpy as np

from benchmarks import corpus, datasets, lives
from benchmarks.cache import CachedEncoder
from benchmarks.datasets import History
from benchmarks.everyday import OFF_TOPIC, PAIRS
from benchmarks.situations import START, split
from benchmarks.workplaces import Workplace
from langmem_ext import Memory, Space
from langmem_ext.recall import search
from langmem_ext.recall.evidence import Features
from langmem_ext.recall.query import Scope
from langmem_ext.space import address_of
from langmem_ext.storage import entries
from langmem_ext.storage.passages import CUE
from langmem_ext.text.sentences import sentences
from langmem_ext.text.terms import terms
from training import calls, histories
from training.reader import sources
from training.scenes import Message, Scene, Sentence
from training.scorer import orders

ALLOWED, BY_KEYWORD = 0.05, 0.08
"""The label of a line that is only allowed, and the share of requests that get no vector."""
_DECISIVE = {"past": 1, "reply": 1, "list": 1, "overview": 0.3, "resume": 0.3}
_SAVED_AS = {"taste": "preference", "rule": "lesson", "always": "preference", "todo": "task"}
_SMALL, _MOST_SAVED, _CUED, _CROWDED = (1, 4, 15), 70, 0.25, 0.35
_DAYS = ("on %d %B", "on %B %d, %Y", "on %Y-%m-%d")
_ABOUT_A_DAY = (
    *("What did I tell you {}?", "what did we talk about {}", "What did I do {}?"),
    *("Remind me what happened {}.", "Sum up our chat {}", "what was I up to {}?"),
)
WHOLE = (0, 10**9)
Marks = Mapping[str, Sequence[tuple[tuple[int, int], float]]]
"""By a message's id, some of its spans, each with its label. NaN teaches nothing."""


@dataclass(frozen=True)
class Request:
    text: str
    now: datetime
    marks: Marks = field(default_factory=dict)
    decisive: float = 0


@dataclass(frozen=True)
class Example:
    group: str
    evidence: Features
    circumstances: Features
    labels: np.ndarray
    decisive: float


def jobs() -> Iterator[tuple]:
    """Each is a method of `Asker`, and its arguments."""
    yield from ((Asker.of_life, *named) for named in histories.written())
    yield from ((Asker.of_questions, "people", history) for history in histories.people())
    pooled = list(datasets.longmemeval_pooled())[::2]
    yield from ((Asker.of_questions, "longmemeval", history) for history in pooled)
    yield from ((Asker.of_scenes, *named) for named in histories.joined("bearing"))
    yield from ((Asker.of_workplace, place) for place in calls.places())
    yield (Asker.of_pairs,)


def examples_of(seed: int, job: tuple) -> list[Example]:
    """Pins are off, so that what they would show must be found too."""
    ask, *arguments = job
    with Memory(":memory:", embeddings=CachedEncoder(), auto_pin=0) as memory:
        return list(ask(Asker(memory, seed), *arguments))


class Asker:
    def __init__(self, memory: Memory, seed: int) -> None:
        self._memory, self._numbers, self._rng = memory, count(), random.Random(seed)

    def of_scenes(self, name: str, life: Scene) -> Iterator[Example]:
        ((history, space),) = corpus.load(self._memory, [lives.history(name, life)])
        yield from self._ask("scenes", space, _requests(life, history))

    def of_life(self, name: str, life: Scene) -> Iterator[Example]:
        """As it was written, with its sentences saved as memories, and in small parts."""
        history, rng = lives.history(name, life), self._rng
        loaded = histories.crowded(history, rng) if rng.random() < _CROWDED else history
        ((_, space),) = corpus.load(self._memory, [loaded])
        requests, now = _requests(life, history), history.questions[0].now
        general = [Request(text, now) for text in rng.sample(_general(), 8)]
        general += _needless(8, now, rng)
        broad = list(_about_everything(life, history, rng))
        broad += _about_a_day(history, rng)
        more = [*general, *broad * (loaded is history), *_by_keywords(loaded, 4, rng)]
        yield from self._ask("lives", space, [*requests, *more])
        told = {m["id"]: (m, chat.at) for chat in history.chats for m in chat.messages}
        for size in (*_SMALL, min(len(told), _MOST_SAVED)):
            asked = rng.sample(requests, 6 if size in _SMALL else min(10, len(requests)))
            wanted = [turn for r in asked[:2] for turn in r.marks if _is_needed(r, turn)]
            kept = sorted({*wanted[:size], *rng.sample(list(told), size - 1)}, key=int)
            small = self._memory.user(f"small-{next(self._numbers)}")
            saving = size not in _SMALL or rng.random() < 0.4
            for message, at in map(told.get, kept):
                if saving:
                    cued = (r for r in requests if _is_needed(r, message["id"]))
                    cues = [_keywords(r.text, 4) for r in cued if rng.random() < _CUED]
                    _save(small, life.messages[int(message["id"])], message["id"], at, cues)
                else:
                    small.observe([message], thread_id=str(at), at=at)
            asked += [*rng.sample(general, 3), broad[0], *_by_keywords(history, 2, rng, among=kept)]
            yield from self._ask("small", small, asked)

    def of_questions(self, group: str, history: History) -> Iterator[Example]:
        rng, name = self._rng, history.chats[0].messages[0].get("name")
        loaded = history if name else histories.crowded(history, rng)
        ((_, space),) = corpus.load(self._memory, [loaded])
        requests = [
            Request(
                q.text,
                q.now,
                {turn: [(WHOLE, 1)] for turn in q.evidence},
                float("preference" not in q.category),
            )
            for q in history.questions
        ]
        told = {m["id"]: (m, c.at) for c in history.chats for m in c.messages if m["content"]}
        signed = [f"{name} asks: {{}}", f"This is {name}. {{}}", f"{{}} - {name}"] if name else []
        frames, now = ["{}", "{}", *signed], requests[0].now
        general = [Request(rng.choice(frames).format(t), now) for t in rng.sample(_general(), 50)]
        general += _needless(15, now, rng)
        yield from self._ask(group, space, [*requests, *general, *_by_keywords(history, 8, rng)])
        own = [key for key, (message, _) in told.items() if message["role"] == "user"]
        for size in _SMALL * 2:
            asked, small = rng.sample(requests, 5), self._memory.user(f"{next(self._numbers)}")
            kept = {*asked[0].marks, *asked[1].marks, *rng.sample(own, size)} & told.keys()
            saving = name and rng.random() < 0.6
            for message, at in map(told.get, sorted(kept)):
                if saving:
                    text = f"{message['name']} said: {message['content']}"
                    small.remember(text, at=at, metadata={"turn": message["id"]})
                else:
                    small.observe([message], thread_id=message["id"], at=at)
            yield from self._ask("small", small, asked)

    def of_workplace(self, place: Workplace) -> Iterator[Example]:
        """A bare "fix ticket 412" needs none of the earlier work. Its steps bring up the rules."""
        rng, chats, now = self._rng, place.history.chats, place.now
        for size, asked in ((len(chats), 10), (8, 4), (5, 4), (2, 4), (1, 3)):
            kept = sorted(rng.sample(chats, size), key=lambda chat: chat.at)
            kept, given = orders.among(kept, rng)
            ((history, space),) = corpus.load(self._memory, [History(str(size), kept, [])])
            bare = [task.request for task in rng.sample(place.tasks, asked)]
            bare += [orders.renumbered(order, rng) for order in given[:asked]]
            needless = [*(Request(text, now) for text in bare), *_needless(asked, now, rng)]
            earlier = [*_resuming(history, now, 2, rng), *_again(history, now, rng)]
            yield from self._ask("work", space, [*needless, *earlier])

    def of_pairs(self) -> Iterator[Example]:
        rng = self._rng
        for wanted in [*range(len(PAIRS))] * 2:
            space, saving = self._memory.user(f"{next(self._numbers)}"), rng.random() < 0.6
            for number in {wanted, *rng.sample(range(len(PAIRS)), rng.choice([0, 1, 3, 8]))}:
                text, at = PAIRS[number][0], START - timedelta(rng.choice([0, 2, 30, 200]))
                if saving:
                    _save(space, Message("U", 0, text, [Sentence(text, "fact")]), str(number), at)
                else:
                    message = {"role": "user", "content": text, "id": str(number)}
                    space.observe([message], thread_id=str(number), at=at)
            marks = {str(wanted): [(WHOLE, 1)]}
            unrelated = [Request(rng.choice(OFF_TOPIC), START), *_needless(1, START, rng)]
            asked = Request(PAIRS[wanted][1], START, marks, float("nan"))
            yield from self._ask("small", space, [asked, *unrelated])

    def _ask(self, group: str, space: Space, requests: Sequence[Request]) -> Iterator[Example]:
        address = address_of(space)
        for request in requests:
            query = address.parse(request.text, request.now, encode=self._rng.random() > BY_KEYWORD)
            scope = Scope(now=request.now, for_model=self._rng.random() < 0.7)
            with address.read() as stored:
                if stored is None:
                    return
                with address.core.searcher.indexes.use(stored) as index:
                    given = search.candidates(stored, index, query, scope)
                    if query.parse_shortened(request.now):
                        given = search.candidates(stored, index, query, scope)
                    if given:
                        records = entries.by_seqs(stored, set(given.pool.seqs.tolist()))
                        labels = _labels(given.pool, {e.seq: e for e in records}, request.marks)
                        yield Example(
                            group, given.evidence, given.circumstances, labels, request.decisive
                        )


def _labels(pool, records: Mapping, marks: Marks) -> np.ndarray:
    """Where only a whole message is labelled, nothing is known of each of its parts."""
    labels = np.zeros(len(pool), np.float32)
    columns = (pool.seqs, pool.column("start"), pool.column("stop"), pool.is_part)
    for line, (seq, start, stop, is_part) in enumerate(zip(*columns, strict=True)):
        record = records[seq]
        offset, found = record.metadata.get("offset", 0), []
        start, stop = (0, len(record.text)) if start == CUE else (start, stop)
        for (a, b), label in marks.get(record.message_id or record.metadata["turn"], ()):
            shared = min(b, stop + offset) - max(a, start + offset)
            if shared >= min(b - a, stop - start) / 2:
                unsure = (a, b) == WHOLE and (is_part or (start > 0 and record.source == "agent"))
                found.append(np.nan if unsure else label)
        labels[line] = 1 if 1 in found else np.max(found, initial=0)
    return labels


def _requests(life: Scene, history: History) -> list[Request]:
    said = [s for message in life.messages for s in message.sentences]
    # Links take care of what is stale, and pins of what binds.
    unknown = {*lives.successors(life), *(s.name for s in said if s.is_binding)}
    found = []
    for request, question in zip(lives.requests(life), history.questions, strict=True):
        needed = lives.named_by(request, "needs")
        twins = ({s.name, *s.links["repeats"]} for s in said if "repeats" in s.links)
        labels = dict.fromkeys(lives.named_by(request, "allows"), ALLOWED)
        labels |= dict.fromkeys(unknown.union(*(t for t in twins if t & needed)), np.nan)
        labels |= dict.fromkeys(needed, 1)
        decisive = _DECISIVE.get(question.category, 0)
        found.append(Request(question.text, question.now, _marks(life, labels), decisive))
    return found


def _about_everything(life: Scene, history: History, rng: random.Random) -> Iterator[Request]:
    """An overview needs whatever lasts."""
    said, now = [s for m in life.messages for s in m.sentences], history.questions[0].now
    lasting = {"safety": 1, "fact": 0.6, "taste": 0.6, "always": 0.6, "rule": 0.3, "change": 0.3}
    labels = {
        s.name: lasting.get(s.kind, 0) * (0.5 if s.about_other else 1) * (s.voice == "own")
        for s in said
    }
    labels |= dict.fromkeys(lives.successors(life), np.nan)
    for text in rng.sample(_asked_for("overview"), 2):
        yield Request(text, now, _marks(life, labels), _DECISIVE["overview"])
    yield from _resuming(history, now, 2, rng)


def _about_a_day(history: History, rng: random.Random) -> Iterator[Request]:
    """Such a question names no subject, and needs whatever the user said on that day."""
    last, now = history.chats[-1].at, history.questions[0].now
    days = [
        (chat.at, chat.at.strftime(rng.choice(_DAYS)), now) for chat in rng.sample(history.chats, 3)
    ]
    for at, day, asked_at in [*days, (last, "yesterday", last + timedelta(1))]:
        said = (m for chat in history.chats if chat.at.date() == at.date() for m in chat.messages)
        marks = {m["id"]: [(WHOLE, 1 if m["role"] == "user" else np.nan)] for m in said}
        yield Request(rng.choice(_ABOUT_A_DAY).format(day), asked_at, marks, 1)


def _resuming(history: History, now: datetime, count: int, rng: random.Random) -> Iterator[Request]:
    """Picking up work needs how the last conversation began and ended."""
    said = [m for m in history.chats[-1].messages if m["content"] and m["role"] != "tool"]
    ending = {message["id"]: [(WHOLE, 1)] for message in (said[0], *said[-3:])}
    for text in rng.sample(_asked_for("resume"), count):
        yield Request(text, now, ending, _DECISIVE["resume"])


def _needless(count: int, now: datetime, rng: random.Random) -> list[Request]:
    """Pleasantries, tasks that stand alone, and orders for work that is new."""
    return [Request(text, now) for text in rng.sample(sources.needless(), count)]


def _again(history: History, now: datetime, rng: random.Random) -> Iterator[Request]:
    """An order for a ticket that has been worked on needs how that began and ended."""
    every = [(chat, message) for chat in history.chats for message in chat.messages]
    named = [chat for chat in history.chats if orders.ticket_in(chat.messages[0]["content"])]
    for chat in rng.sample(named, min(len(named), 3)):
        first, last = chat.messages[0], chat.messages[-1]
        ticket = orders.ticket_in(first["content"])
        marks = {m["id"]: [(WHOLE, np.nan)] for its, m in every if its is chat or ticket in str(m)}
        marks |= {message["id"]: [(WHOLE, 1)] for message in (first, last)}
        text = first["content"] if rng.random() < 0.3 else orders.for_ticket(ticket, rng)
        yield Request(text, now, marks)


def _by_keywords(
    history: History, count: int, rng: random.Random, among: Sequence[str] | None = None
) -> Iterator[Request]:
    """As an operator or an agent searches. Half of those for a part of a history find nothing.

    Such a search sets its own stakes. A user's terse message must not be taken to have them.
    """
    said = {m["id"]: m["content"] for chat in history.chats for m in chat.messages}
    for number in range(count):
        text = said[rng.choice(among if among and number % 2 else list(said))]
        query = _keywords(rng.choice(split(text) or [""]), rng.choice([1, 2, 3, 6]))
        if wanted := set(terms(query)):
            marks = {
                key: [(span, 1) for span in sentences(t) if wanted <= set(terms(t[slice(*span)]))]
                for key, t in said.items()
                if query.split()[0] in t
            }
            yield Request(query, history.questions[0].now, marks, np.nan)


def _keywords(text: str, most: int) -> str:
    words = [
        word for word in re.findall(r"\w{1,6}(?<=[\u3040-\u9fff])|[\w-]+", text) if terms(word)
    ]
    longest = sorted(words, key=len)[-most:]
    return " ".join(word for word in words if word in longest) or text[:20]


def _is_needed(request: Request, turn: str) -> bool:
    return any(label == 1 for _, label in request.marks.get(turn, ()))


def _marks(life: Scene, labels: Mapping[str | None, float]) -> Marks:
    marks = defaultdict(list)
    for place, message in enumerate(life.messages):
        whole = message, (0, len(message.text))
        for named, span in (whole, *zip(message.sentences, message.spans(), strict=True)):
            if named.name and named.name in labels:
                marks[str(place)].append((span, labels[named.name]))
    return marks


def _save(space: Space, message: Message, turn: str, at: datetime, cues=()) -> None:
    for said, (start, _) in zip(message.sentences, message.spans(), strict=True):
        if said.kind not in ("ask", "none") and said.voice == "own" and not said.leaning:
            kind, details = _SAVED_AS.get(said.kind, "fact"), {"turn": turn, "offset": start}
            space.remember(said.text, kind=kind, at=at, cues=cues, metadata=details)


@cache
def _general() -> list[str]:
    real = [text for text in datasets.general_questions() if sources.is_fitted_on(text)]
    return [*real[:400], *OFF_TOPIC]


@cache
def _asked_for(purpose: str) -> list[str]:
    """Short requests that have this purpose, and name no subject."""
    messages = (m for scene in sources.labelled("data") for m in scene.messages)
    return [
        m.text
        for m in messages
        if any(s.purpose == purpose and not s.needed_topics for s in m.sentences)
        and all(s.kind in ("ask", "none") for s in m.sentences)
        and len(m.text) < 60
    ]


def without_tokens(example: Example) -> Example:
    """As it would be with `embeddings=`."""
    evidence, setting = (
        {
            name: column
            for name, column in side.items()
            if "tokens." not in name and ".late_" not in name
        }
        for side in (example.evidence, example.circumstances)
    )
    setting["request.has_tokens"] = np.zeros(len(example.labels))
    return replace(example, evidence=evidence, circumstances=setting)
