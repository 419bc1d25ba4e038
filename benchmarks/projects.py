"""Data sets of long work with an assistant, in which rules, decisions and lists change.

As in `situations`, evidence is text, and nothing that ships is fitted on them.
"""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks import datasets
from benchmarks.datasets import DATA, Chat, History, Question
from benchmarks.situations import START, messages, read_json, split, words_of
from langmem_ext.text.terms import terms


def memorycode() -> Iterator[History]:
    """The mentor is the user. The evidence is the sentence that gave each rule's latest version."""
    for path in sorted((DATA / "memorycode").glob("*.json")):
        dialogue, chats, versions = read_json(path), [], defaultdict(list)
        mentor, mentee = (dialogue["context"][role] for role in ("mentor", "mentee"))
        sessions = zip(dialogue["sessions"], dialogue["instructions"], strict=True)
        for number, (session, rules) in enumerate(sessions):
            _, *parts = re.split(rf"(?m)^\W*({mentor}|{mentee})\W*?:\W*", session["text"])
            said = [
                ("user" if name == mentor else "assistant", text.strip())
                for name, text in zip(parts[::2], parts[1::2], strict=True)
            ]
            chats.append(Chat(f"{number}", START + timedelta(3 * number), messages(said, "")))
            own = [s for role, text in said if role == "user" for s in split(text)]
            kinds = zip(session["type"], session["topic"], strict=True)
            topics = [topic for kind, topic in kinds if kind.startswith("instruction")]
            for rule, topic in zip(rules, topics if own else (), strict=False):
                versions[rule[0]].append(_stating(topic, own))
        current = frozenset(said[-1] for said in versions.values())
        stale = tuple(
            (old, frozenset(said[-1:]))
            for said in versions.values()
            for old in said
            if old not in current
        )
        now = chats[-1].at + timedelta(3)
        questions = [
            Question(f"Write a Python {task}", now, evidence=current, stale=stale)
            for task in dialogue["sessions"][-1]["history_eval_query"]
        ]
        yield History(path.stem, chats, questions)


def _stating(rule: str, sentences: list[str]) -> str:
    literals, wanted = re.findall("'(.+?)'", rule), set(terms(rule))
    return max(
        sentences, key=lambda s: (all(x in s for x in literals), len(wanted & set(terms(s))))
    )


def sde_bench() -> Iterator[History]:
    """All discussions are one user's, and each half has half of the bug reports.

    The evidence is the words of the policy that were said in the discussion, and not in the report.
    """
    rng, questions = random.Random(0), []
    threads = [(rng.random(), said) for said in datasets.sde_decoys()]
    for task in read_json(DATA / "sde_bench" / "tasks.json"):
        talks = task["conversations"]
        talks = talks if task["source"].endswith("amended") else [talks]
        for place, talk in zip(sorted(rng.random() for _ in talks), talks, strict=True):
            threads.append((place, [{"role": t["role"], "content": t["text"]} for t in talk]))
        said = set(words_of(" ".join(turn["text"] for talk in talks for turn in talk)))
        words = set(words_of(task["policy"])) & said - set(words_of(task["bug_report"]))
        if words:
            now = START + timedelta(days=200)
            questions.append(Question(task["bug_report"], now, evidence=frozenset(words)))
    chats = [
        Chat(f"{day}", START + timedelta(day), said)
        for day, (_, said) in enumerate(sorted(threads, key=lambda thread: thread[0]))
    ]
    yield from (History("sde-bench", chats, questions[half::2]) for half in (0, 1))


def memora() -> Iterator[History]:
    """Each piece of evidence is what the user shared in one session. The calendar is left out."""
    for folder in sorted((DATA / "memora" / "monthly").iterdir()):
        lines = (folder / "conversations.jsonl").read_text(encoding="utf-8").splitlines()
        chats, shared = [], {}
        for session in map(json.loads, lines):
            turns, number = session["conversation"], session["session_id"]
            said = [
                ("user" if turn["speaker"] == "user_agent" else "assistant", turn["message"])
                for turn in turns
            ]
            at = _day(session["date"]) + timedelta(seconds=30 * number)
            chats.append(Chat(f"{number}", at, messages(said, "")))
            marked = zip(said, turns, strict=True)
            shared[number] = "\n".join(
                text for (role, text), turn in marked if role == "user" and turn.get("share_memory")
            )
        groups = read_json(folder / "questions.json")["questions"].values()
        questions = [
            Question(
                item["question"],
                _day(item["question_date"]) + timedelta(hours=12),
                evidence=frozenset(
                    filter(None, map(shared.get, _sessions(item["memory_evidence"])))
                ),
                stale=tuple(
                    (str(gone["value"]), frozenset(split(shared[gone["session_id"]])))
                    for gone in (item.get("forgetting_evidence") or {}).get("forgotten_items", ())
                    if shared.get(gone["session_id"])
                ),
            )
            for group in groups
            for item in group
            if "calendar" not in item["question_id"]
        ]
        yield History(f"memora-{folder.name}", chats, [q for q in questions if q.evidence])


def _sessions(evidence: object) -> Iterator[int]:
    if isinstance(evidence, dict):
        yield from (evidence.get("session_id"), *evidence.get("session_history", ()))
        evidence = list(evidence.values())
    for part in evidence if isinstance(evidence, list) else ():
        yield from _sessions(part)


def realmem() -> Iterator[History]:
    """A query is asked before its session. Evidence is each earlier turn behind `memory_used`."""
    for path in sorted((DATA / "realmem").glob("*.json")):
        chats, questions, sources = [], [], {}
        for number, session in enumerate(read_json(path)["dialogues"]):
            turns = session["dialogue_turns"]
            at = _day(session["current_time"][:10]) + timedelta(minutes=number)
            for turn, reply in zip(turns, turns[1:], strict=False):  # noqa: RUF007
                used = (sources.get(each["content"]) for each in reply.get("memory_used") or ())
                if turn["is_query"] and (evidence := frozenset(filter(None, used))):
                    questions.append(Question(turn["content"], at, evidence=evidence, after=number))
            said = [(turn["speaker"].lower(), turn["content"]) for turn in turns]
            chats.append(Chat(f"{number}", at, messages(said, "")))
            for memory in session["extracted_memory"]:
                sources[memory["content"]] = memory.get("source_content_snapshot")
        yield History(path.stem, chats, questions)


def _day(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(hour=8, tzinfo=UTC)
