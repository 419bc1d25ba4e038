"""What becomes of a good model's proposals: `python -m benchmarks.extraction [--show]`.

Each turn goes through the real pipeline, in a fresh copy of a space with 500 facts, and the model's
part is played from a recording. `--model provider:name --answers FILE` records another model's.
The facts, the hard turns, the shipped answers and their labels were all written by a model.
"""

import argparse
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks import datasets, report
from benchmarks.cache import CachedEncoder
from langmem_ext import Memory, Record, Space
from langmem_ext.memory import load_model
from langmem_ext.text.messages import read
from langmem_ext.text.tokens import default_counter
from langmem_ext.writing.extraction import answers, screening

DATA = Path(__file__).parent / "data" / "extraction"
LEARNED, NOW = "2026-01-01", "2026-02-10T10:00"
REAL_TURNS = 20
"""From each public set."""


@dataclass(frozen=True)
class Case:
    id: str
    earlier: list[BaseMessage]
    turn: list[BaseMessage]
    changes: frozenset[str] = frozenset()
    """The facts that no longer hold after it."""

    @property
    def text(self) -> str:
        return "\n".join(said.text for said in read(self.turn))


def facts() -> dict[int, tuple[str, str]]:
    rows = (line.split("|", 2) for line in (DATA / "facts.txt").read_text("utf-8").splitlines())
    return {int(number): (kind.strip(), text.strip()) for number, kind, text in rows}


def cases() -> Iterator[Case]:
    known = facts()
    for line in map(json.loads, (DATA / "turns.jsonl").read_text("utf-8").splitlines()):
        changes = frozenset(known[number][1] for number in line["changes"])
        yield Case(line["id"], _messages(line["earlier"]), _messages(line["turn"]), changes)
    sets = {
        "longmemeval": (c.messages for h in datasets.longmemeval() for c in h.chats[:2]),
        "tau-bench": (run[1:] for run in datasets.tau_bench()[0]),
        "locomo": (_as_assistant(c.messages) for h in datasets.locomo() for c in h.chats),
    }
    for name, chats in sets.items():
        for number, chat in enumerate(islice(filter(None, chats), REAL_TURNS)):
            said = convert_to_messages(m | {"content": m["content"] or ""} for m in chat)
            starts = [i for i, message in enumerate(said) if message.type == "human"]
            place = number % len(starts)
            start, stop = starts[place], [*starts, len(said)][place + 1]
            yield Case(f"{name}-{number}", said[max(start - 2, 0) : start], said[start:stop])


def _as_assistant(chat: list[dict]) -> list[dict]:
    roles = {chat[0]["name"]: "user"}
    return [{"role": roles.get(m["name"], "assistant"), "content": m["content"]} for m in chat]


def _messages(pairs: list[list[str]]) -> list[BaseMessage]:
    said: list[BaseMessage] = []
    for role, text in pairs:
        if role == "call":
            name, _, arguments = text.partition("(")
            call = {"name": name, "id": str(len(said)), "args": json.loads(arguments[:-1] or "{}")}
            said.append(AIMessage("", tool_calls=[call]))
        elif role in ("tool", "error"):
            status = "error" if role == "error" else "success"
            said.append(ToolMessage(text, tool_call_id=str(len(said) - 1), status=status))
        else:
            said += convert_to_messages([(role, text)])
    return said


class Tape(BaseChatModel):
    """Plays one turn's answers, or records those of `real`.

    On tape, a target is its record's text. A quote from a public set is its place in the turn.
    """

    case: Any
    answers: list[list[dict]]
    real: Any = None
    offered: set[str] = set()  # noqa: RUF012
    given: list[dict] = []  # noqa: RUF012
    tokens: list[int] = []  # noqa: RUF012

    @property
    def _llm_type(self) -> str:
        return "tape"

    def _generate(self, messages: list[BaseMessage], *_: object, **__: object) -> ChatResult:
        data, call = json.loads(messages[1].text), len(self.tokens)
        aliases = {known["text"]: known["id"] for known in data["known"]}
        self.offered |= aliases.keys()
        self.tokens.append(sum(default_counter()(message.text) + 4 for message in messages))
        if self.real:
            texts = {alias: text for text, alias in aliases.items()}
            found = self.real(messages[0].text, data)
            self.answers.append(
                [self._taped(m.model_dump(exclude_defaults=True), texts) for m in found]
            )
        self.given = self.answers[min(call, len(self.answers) - 1)]
        memories = [
            m | {"quote": self.quote(m), "target": aliases.get(m.get("target"))} for m in self.given
        ]
        reply = AIMessage(json.dumps({"memories": memories}))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def quote(self, memory: dict) -> str:
        quote = memory["quote"]
        return quote if isinstance(quote, str) else self.case.text[slice(*quote)]

    def _taped(self, memory: dict, texts: dict[str, str]) -> dict:
        if (
            not self.case.id.startswith("hard")
            and (at := self.case.text.find(memory["quote"])) >= 0
        ):
            memory["quote"] = [at, at + len(memory["quote"])]
        return memory | ({"target": texts.get(memory["target"])} if "target" in memory else {})


@contextmanager
def seeded() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        with Memory(path := Path(folder, "facts.db"), embeddings=CachedEncoder()) as memory:
            for kind, text in facts().values():
                memory.user("u").remember(text, kind=kind, at=LEARNED)
        yield path


@contextmanager
def played(seed: Path, tape: Tape) -> Iterator[Space]:
    path = shutil.copy(seed, seed.with_name("turn.db"))
    options = {"embeddings": CachedEncoder(), "clock": lambda: NOW}
    with Memory(path, auto_pin=0, **options) as memory:
        memory.user("u").observe(tape.case.earlier, thread_id="T")
    with Memory(path, model=tape, **options) as memory:
        memory.user("u").observe(tape.case.turn, thread_id="T")
        memory.flush()
        yield memory.user("u")


def record(model: BaseChatModel, path: Path) -> None:
    """The model is asked about every turn, so that what screening loses can be counted."""
    asker, lines = answers.Asker(model), []
    with seeded() as seed, patch.object(screening, "is_idle", return_value=False):
        for case in cases():
            with played(seed, tape := Tape(case=case, answers=[], real=asker)):
                lines.append(
                    json.dumps({"id": case.id, "answers": tape.answers}, ensure_ascii=False)
                )
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def is_kept(proposal: dict, records: list[Record]) -> bool:
    """Whether it has had its effect. A date may have been added to its text."""
    target = next((r for r in records if r.text == proposal.get("target")), None)
    if proposal.get("verdict") == "repeats" and target:
        return bool(target.derived_from)
    words = set(proposal["text"].rstrip(".").split())
    stored = [r for r in records if r.derived_from and words <= set(r.text.rstrip(".").split())]
    replaced = (
        target is None
        or proposal.get("verdict") == "refines"
        or target.valid_to
        or target.status == "disputed"
    )
    return any(r.status != "quarantined" for r in stored) and bool(replaced)


def replay(path: Path, *, show: bool) -> None:
    """A proposal is good unless it is labelled `"good": false`. A line may label more `changes`."""
    taped = {line["id"]: line for line in map(json.loads, path.read_text("utf-8").splitlines())}
    counts: Counter[str] = Counter()
    with seeded() as seed:
        for case in cases():
            tape = Tape(case=case, answers=taped[case.id]["answers"] or [[]])
            with played(seed, tape) as space:
                records = space.records(status=None)
            given = tape.given if tape.tokens else tape.answers[-1]
            good = [proposal for proposal in given if proposal.get("good", True)]
            fuller = {p.get("target") for p in good if p.get("verdict") == "refines"}
            retired = {r.text for r in records if r.valid_to and not r.derived_from} - fuller
            faults = {
                "lost": [p["text"] for p in good if not is_kept(p, records)],
                "not offered": case.changes - tape.offered,
                "wrongly retired": retired - case.changes - set(taped[case.id].get("changes", ())),
                "left active": case.changes - retired - fuller,
            }
            counts.update({name: len(found) for name, found in faults.items()})
            counts.update(
                turns=1, good=len(good), changes=len(case.changes), calls=len(tape.tokens)
            )
            counts["tokens"] += sum(tape.tokens)
            for name, found in faults.items() if show else ():
                print(*(f"{case.id}, {name}: {text}\n" for text in found), sep="", end="")
    rows = {
        f"good proposals kept, of {counts['good']}": 1 - counts["lost"] / max(counts["good"], 1),
        f"records to change that were offered, of {counts['changes']}": 1
        - counts["not offered"] / counts["changes"],
        "of those to change, left active": counts["left active"],
        "wrongly retired": counts["wrongly retired"],
        f"calls for each of {counts['turns']} turns": counts["calls"] / counts["turns"],
        "input tokens for each turn": round(counts["tokens"] / counts["turns"]),
    }
    report.table({name: {"langmem-ext": value} for name, value in rows.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", metavar="PROVIDER:NAME")
    parser.add_argument("--answers", type=Path)
    parser.add_argument("--show", action="store_true", help="print each fault")
    options = parser.parse_args()
    if options.model and not options.answers:
        parser.error("--model needs --answers, the file to record in")
    if options.model:
        record(load_model(options.model), options.answers)
    replay(options.answers or DATA / "answers.jsonl", show=options.show)


if __name__ == "__main__":
    main()
