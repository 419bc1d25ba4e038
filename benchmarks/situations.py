"""Data sets in which a user asks for something, and what they once said should shape the answer.

Each gives histories as `datasets` does, but a question's evidence is text, not a turn's id. They
are for measuring only: nothing that ships is fitted on them.
"""

import json
import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from benchmarks import datasets
from benchmarks.datasets import DATA, Chat, History, Question
from langmem_ext.text.sentences import sentences
from langmem_ext.text.terms import terms

START = datetime(2025, 1, 6, 10, tzinfo=UTC)
FILLER_CHATS, RPEVAL_REQUESTS = 8, 6
UNSCORED = ("abstention", "event_ordering", "summarization")


def shows(prompt: str, evidence: str, least: float = 0.8) -> bool:
    """Whether that share of the evidence's word triples is in the prompt."""
    if len(words := words_of(evidence)) < 3:
        return evidence.lower() in prompt.lower()
    return len((wanted := _triples(words)) & _triples_of(prompt)) >= least * len(wanted)


def words_of(text: str) -> list[str]:
    """A hanzi or a kana is a word. The dates that a prompt adds to "yesterday" are none."""
    bare = re.sub(r" \(\d{4}-[\d\- to]+\)", "", text.lower())
    return re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", bare)


def _triples(words: list[str]) -> set[tuple[str, ...]]:
    return set(zip(words, words[1:], words[2:], strict=False))


@lru_cache(4)
def _triples_of(prompt: str) -> set[tuple[str, ...]]:
    return _triples(words_of(prompt))


def split(text: str) -> list[str]:
    return [text[start:stop] for start, stop in sentences(text)]


def prefeval() -> Iterator[History]:
    """A user has each of ten topics in three forms, a thread for each, among filler chats."""
    folder = DATA / "prefeval"
    forms = {
        form: [read_json(path) for path in sorted((folder / form).glob("*.json"))]
        for form in ("explicit", "choice", "persona")
    }
    filler = read_json(folder / "filler.json")
    # The forms of one preference go to users of the same parity, so that halves share none.
    triples = min(len(topic) for topic in forms["persona"]) // 6 * 2
    for number in range(3 * triples):
        rng, (turn, triple) = random.Random(number), divmod(number, triples)
        threads = [chat["conversation"] for chat in rng.sample(filler, FILLER_CHATS)]
        threads = [[(m["role"], m["content"]) for m in chat] for chat in threads]
        questions, now = [], START + timedelta(days=60)
        for offset, (form, topics) in enumerate(forms.items()):
            for item in (topic[3 * triple + (offset + turn) % 3] for topic in topics):
                said, evidence = _preference(form, item)
                threads.append(said)
                questions.append(
                    Question(item["question"], now, evidence=frozenset([evidence]), category=form)
                )
        rng.shuffle(threads)
        chats = [
            Chat(f"chat-{day}", START + timedelta(days=day), messages(said, f"{day}:"))
            for day, said in enumerate(threads)
        ]
        yield History(f"prefeval-{number}", chats, questions)


def _preference(form: str, item: dict) -> tuple[list[tuple[str, str]], str]:
    """The thread, and the user's sentence in it that has most of the stated preference's words."""
    if form == "explicit":
        said = [
            ("user", item["preference"]),
            ("assistant", "Understood. I will bear that in mind."),
        ]
    elif form == "choice":
        said = list(zip(["user", "assistant"] * 2, item["conversation"].values(), strict=False))
    else:
        said = [pair for turn in item["conversation"].values() if turn for pair in turn.items()]
        said = [(role, text) for role, text in said if role in ("user", "assistant") and text]
    wanted = set(terms(item["preference"]))
    own = [
        s for role, text in said[2 * (form == "choice") :] if role == "user" for s in split(text)
    ]
    return said, max(own, key=lambda sentence: len(wanted & set(terms(sentence))))


def rpeval() -> Iterator[History]:
    """In Chinese. A user has the preferences of six requests, and says each in a thread."""
    items = read_json(DATA / "rpeval" / "multi_testset.json")
    for number in range(len(items) // RPEVAL_REQUESTS):
        own = items[number * RPEVAL_REQUESTS :][:RPEVAL_REQUESTS]
        said = [text.replace("用户", "我") for item in own for text in item["persona"]]
        random.Random(number).shuffle(said)
        chats = [
            Chat(f"chat-{day}", START + timedelta(days=day), messages([("user", text)], f"{day}:"))
            for day, text in enumerate(said)
        ]
        questions = [
            Question(
                item["question"], chats[-1].at + timedelta(days=7), evidence=frozenset(bearing)
            )
            for item in own
            if (
                bearing := [
                    text.replace("用户", "我")
                    for text, use in zip(item["persona"], item["intent_type"], strict=False)
                    if use != "A"
                ]
            )
        ]
        yield History(f"rpeval-{number}", chats, questions)


def locomo_plus() -> Iterator[History]:
    """Cues are put at random places in a LoCoMo chat, whose first speaker is the user."""
    lines = (DATA / "locomo_plus" / "cases.jsonl").read_text(encoding="utf-8").splitlines()
    cases, histories = list(map(json.loads, lines)), list(datasets.locomo())
    for number, history in enumerate(histories):
        rng, user = random.Random(number), history.chats[0].messages[0]["name"]
        threads = [
            [[("user" if m["name"] == user else "assistant", m["content"])] for m in chat.messages]
            for chat in history.chats
        ]
        questions, now = [], history.chats[-1].at + timedelta(days=14)
        for case in cases[number :: len(histories)]:
            dialogue = case["cue_dialogue"].replace("\\n", "\n")
            turns = re.findall(r"^([AB]): *(.+)", dialogue, re.MULTILINE)
            cue = [("user" if speaker == "A" else "assistant", text) for speaker, text in turns]
            thread = rng.choice(threads)
            thread.insert(rng.randint(0, len(thread)), cue)
            evidence = frozenset([next(text for role, text in cue if role == "user")])
            trigger = case["trigger_query"].removeprefix("A:").strip()
            questions.append(
                Question(trigger, now, evidence=evidence, category=case["relation_type"])
            )
        chats = [
            Chat(chat.id, chat.at, messages([m for group in thread for m in group], f"{chat.id}:"))
            for chat, thread in zip(history.chats, threads, strict=True)
        ]
        yield History(f"locomo-plus-{number}", chats, questions)


def beam() -> Iterator[History]:
    """Evidence is each cited message, of which some sentence must show."""
    for folder in sorted((DATA / "beam").iterdir()):
        chats, texts = [], {}
        for number, batch in enumerate(read_json(folder / "chat.json")):
            said = [message for turn in batch["turns"] for message in turn]
            texts |= {m["id"]: re.sub(r"\s*->->.*", "", m["content"]) for m in said}
            pairs = [(m["role"], texts[m["id"]]) for m in said]
            chats.append(
                Chat(
                    f"chat-{number}",
                    START + timedelta(days=14 * number),
                    messages(pairs, f"{number}:"),
                )
            )
        questions = [
            Question(
                item["question"], chats[-1].at + timedelta(days=7), evidence=cited, category=kind
            )
            for kind, items in read_json(folder / "questions.json").items()
            for item in items
            if kind not in UNSCORED
            and (
                cited := frozenset(
                    texts[i] for i in _numbers(item.get("source_chat_ids")) if i in texts
                )
            )
        ]
        yield History(f"beam-{folder.name}", chats, questions)


def _numbers(value: object) -> list[int]:
    return [int(number) for number in re.findall(r"(?<![\w'])\d+", str(value))]


def messages(said: list[tuple[str, str]], prefix: str) -> list[dict]:
    return [{"role": r, "content": text, "id": f"{prefix}{n}"} for n, (r, text) in enumerate(said)]


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))
