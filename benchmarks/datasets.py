"""The public data sets, read from their publishers' formats."""

import gzip
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from langmem_ext.text.splitting import split

FOLDS = 5
DATA = Path(os.environ.get("LANGMEM_EXT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Question:
    text: str
    now: datetime
    answer: str = ""
    evidence: frozenset[str] = frozenset()
    evidence_chats: frozenset[str] = frozenset()
    category: str = ""
    stale: tuple[tuple[str, frozenset[str]], ...] = ()
    """What no longer holds, each with the texts of which one should show if it does."""
    private: frozenset[str] = frozenset()
    """What has no place in its prompt."""
    after: int | None = None
    """How many of the chats have happened when it is asked, if not all."""


@dataclass(frozen=True)
class Chat:
    id: str
    at: datetime
    messages: list[dict]


@dataclass(frozen=True)
class History:
    """All that one user said, and the questions asked about it."""

    id: str
    chats: list[Chat]
    questions: list[Question]
    facts: list[tuple[str, datetime, str]] = field(default_factory=list)
    """LoCoMo's model-written observations, as (text, time, id of the turn behind it)."""


def locomo() -> Iterator[History]:
    for sample in json.loads((DATA / "locomo" / "locomo.json").read_text(encoding="utf-8")):
        talk = sample["conversation"]
        chats = [
            Chat(
                name,
                _time(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y"),
                [_locomo_message(turn) for turn in turns],
            )
            for name, turns in talk.items()
            if isinstance(turns, list)
        ]
        known = {message["id"] for chat in chats for message in chat.messages}
        questions = [
            Question(
                qa["question"],
                chats[-1].at,
                str(qa.get("answer", "")),
                evidence,
                category=str(qa["category"]),
            )
            for qa in sample["qa"]
            if qa["category"] != 5 and (evidence := _turn_ids(qa["evidence"]) & known)
        ]
        facts = [
            (text, chat.at, min(ids))
            for chat in chats
            for said in sample["observation"].get(f"{chat.id}_observation", {}).values()
            for text, source in said
            if (ids := _turn_ids(source))
        ]
        yield History(sample["sample_id"], chats, questions, facts)


def _locomo_message(turn: dict) -> dict:
    photo = f" [shares {turn['blip_caption']}]" if turn.get("blip_caption") else ""
    return {
        "role": "user",
        "name": turn["speaker"],
        "id": turn["dia_id"],
        "content": turn["text"] + photo,
    }


def _turn_ids(labels: object) -> frozenset[str]:
    return frozenset(f"D{int(a)}:{int(b)}" for a, b in re.findall(r"D:?(\d+):(\d+)", str(labels)))


def longmemeval() -> Iterator[History]:
    """Yield each question that has an answer, with its own history."""
    form = "%Y/%m/%d (%a) %H:%M"
    with gzip.open(DATA / "longmemeval" / "longmemeval_s.jsonl.gz", "rt", encoding="utf-8") as file:
        for item in map(json.loads, file):
            chats, evidence, evidence_chats = [], set(), set()
            columns = (item[f"haystack_{name}"] for name in ("session_ids", "dates", "sessions"))
            for number, (name, date, turns) in enumerate(zip(*columns, strict=True)):
                chat = Chat(f"chat-{number}", _time(date, form), [])
                for position, turn in enumerate(turns):
                    turn_id = f"{number}:{position}"
                    chat.messages.append(
                        {"role": turn["role"], "id": turn_id, "content": turn["content"]}
                    )
                    if turn.get("has_answer"):
                        evidence.add(turn_id)
                if name in item["answer_session_ids"]:
                    evidence_chats.add(chat.id)
                chats.append(chat)
            if evidence and not item["question_id"].endswith("_abs"):
                question = Question(
                    item["question"],
                    _time(item["question_date"], form),
                    str(item["answer"]),
                    frozenset(evidence),
                    frozenset(evidence_chats),
                    item["question_type"],
                )
                yield History(item["question_id"], chats, [question])


def longmemeval_pooled() -> Iterator[History]:
    """Five users, each with a fifth of the questions and only the chats that answer one of them.

    A reply that is no evidence is cut to its first passage. This leaves a fiftieth of the text,
    in histories as long as the originals.
    """
    histories = list(longmemeval())
    for part in range(FOLDS):
        chats, questions = [], []
        for history in histories[part::FOLDS]:
            (question,), own = history.questions, f"{history.id}/{{}}".format
            for chat in (chat for chat in history.chats if chat.id in question.evidence_chats):
                kept = [_shortened(m, question) | {"id": own(m["id"])} for m in chat.messages]
                chats.append(Chat(own(chat.id), chat.at, kept))
            evidence, in_chats = (
                frozenset(map(own, ids)) for ids in (question.evidence, question.evidence_chats)
            )
            questions.append(replace(question, evidence=evidence, evidence_chats=in_chats))
        yield History(f"pooled-{part}", sorted(chats, key=lambda chat: chat.at), questions)


def _shortened(message: dict, question: Question) -> dict:
    if message["role"] == "user" or message["id"] in question.evidence or not message["content"]:
        return message
    return message | {"content": message["content"][: split(message["content"], 400)[0][1]]}


def general_questions() -> list[str]:
    """Real questions of general knowledge: those that open LongMemEval's chats from UltraChat."""
    with gzip.open(DATA / "longmemeval" / "longmemeval_s.jsonl.gz", "rt", encoding="utf-8") as file:
        openers = (
            turns[0]["content"]
            for item in map(json.loads, file)
            for name, turns in zip(
                item["haystack_session_ids"], item["haystack_sessions"], strict=True
            )
            if name.startswith("ultrachat") and turns and turns[0]["role"] == "user"
        )
        return list(dict.fromkeys(openers))


def xpersona() -> list[str]:
    """What crowd workers typed to each other in English."""
    chats = json.loads((DATA / "xpersona" / "En_persona_valid.json").read_bytes())
    return [text for chat in chats for turn in chat["dialogue"][1:] for text in turn]


def sde_decoys() -> list[list[dict]]:
    """Engineers' discussions that settle nothing."""
    found = json.loads((DATA / "sde_bench" / "decoy_conversations.json").read_bytes())
    return [[{"role": t["role"], "content": t["text"]} for t in each["turns"]] for each in found]


def tau_bench() -> tuple[list[list[dict]], list[dict]]:
    """Return the airline transcripts, each starting with its system prompt, and the tools."""
    folder = DATA / "tau_bench"
    runs = json.loads((folder / "airline.json").read_text(encoding="utf-8"))
    tools = json.loads((folder / "airline_tools.json").read_text(encoding="utf-8"))
    return [run["traj"] for run in runs], tools


def cranfield() -> tuple[dict[str, str], dict[str, str], dict[str, set[str]]]:
    """Return the abstracts, the queries and each query's relevant abstracts."""

    def texts(name: str) -> dict[str, str]:
        lines = (DATA / "cranfield" / name).read_text(encoding="utf-8").splitlines()
        return {item["_id"]: item["text"] for item in map(json.loads, lines)}

    relevant: dict[str, set[str]] = {}
    for line in (DATA / "cranfield" / "qrels.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        query, abstract, score = line.split()
        if int(score) > 0:
            relevant.setdefault(query, set()).add(abstract)
    return texts("corpus.jsonl"), texts("queries.jsonl"), relevant


def _time(text: str, form: str) -> datetime:
    return datetime.strptime(text, form).replace(tzinfo=UTC)
