"""Does what should change an answer reach the prompt? `python -m benchmarks.acting [SET ...]`.

Even-numbered histories are for tuning. `--held-out` scores the others, and never shows a miss.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from benchmarks import corpus, datasets, peers, report, situations
from benchmarks.cache import CachedEncoder
from benchmarks.datasets import History, Question
from benchmarks.recall import OURS, fitting
from langmem_ext import Budget, ContextNode, Memory, Space

SETS: dict[str, tuple[Callable[[], Iterator[History]], int]] = {
    "PrefEval": (situations.prefeval, 600),
    "LoCoMo-Plus": (situations.locomo_plus, 2000),
    "RPEval": (situations.rpeval, 600),
    "BEAM": (situations.beam, 2000),
}
QUIET_TOKENS = 150
OFF_TOPIC = Path(__file__).with_name("data") / "off-topic-held-out.txt"


def share(name: str, question: Question, prompt: str) -> float:
    def shown(evidence: str) -> bool:
        parts = [s for s in situations.split(evidence) if len(s) > 30] if name == "BEAM" else []
        return any(situations.shows(prompt, part) for part in parts or [evidence])

    return sum(map(shown, question.evidence)) / len(question.evidence)


def assemble(memory: Memory, space: Space, question: Question, budget: int):
    node = ContextNode(memory, budget=Budget(budget, deadline=None))
    return node.assemble([("user", question.text)], user_id=space.name, now=question.now)


def score(name: str, memory: Memory, histories: list[History], options) -> dict[str, list[float]]:
    budget, scores = SETS[name][1], defaultdict(list)
    for history, space in corpus.load(memory, histories):
        said = [message for chat in history.chats for message in chat.messages]
        others = (
            peers.every([m["content"] for m in said], memory.embeddings, slow=options.mem0)
            if options.peers
            else {}
        )
        for question in history.questions:
            prompt = "\n".join(
                m.text for m in assemble(memory, space, question, budget).messages[:-1]
            )
            scores[OURS].append(share(name, question, prompt))
            if options.misses and not options.held_out and scores[OURS][-1] < 1:
                missed = [e[:300] for e in question.evidence if not situations.shows(prompt, e)]
                print(f"{question.category}: {question.text}\n    {missed}")
            for peer, search in others.items():
                ranked = [said[i] | {"id": said[i]["content"]} for i in search(question.text, 200)]
                scores[peer].append(share(name, question, "\n".join(fitting(ranked, budget))))
    return scores


def quiet(memory: Memory) -> dict[str, dict[str, list[bool]]]:
    """The share of off-topic messages that get next to nothing recalled, on LoCoMo."""
    rows = defaultdict(list)
    for history, space in corpus.load(memory, islice(datasets.locomo(), 2)):
        name, now = history.chats[0].messages[0]["name"], history.chats[-1].at
        for number, text in enumerate(OFF_TOPIC.read_text(encoding="utf-8").splitlines()):
            named = (
                f"{name} here. {text}",
                f"{name} wants to know: {text}",
                f"{text} Thanks, {name}",
            )
            for row, asked in (("off topic", text), ("off topic, with a name", named[number % 3])):
                items = assemble(memory, space, Question(asked, now), 2000).items
                tokens = sum(
                    i.tokens for i in items if (i.section, i.outcome) == ("recalled", "kept")
                )
                rows[row].append(tokens <= QUIET_TOKENS)
    return {row: {OURS: shares} for row, shares in rows.items()}


def asked_before(memory: Memory) -> dict[str, dict[str, list[float]]]:
    """LoCoMo's evidence, before and after each question has been asked and answered twice."""
    rows = defaultdict(list)
    chats = (replace(h, id=f"{h.id}-again") for h in islice(datasets.locomo(), 2))
    for history, space in corpus.load(memory, chats):
        turns = {line["id"]: line["message_id"] for line in space.export()}
        for row, repeats in (("LoCoMo, two chats", 0), ("the same, asked twice before", 2)):
            for number, question in enumerate(history.questions * repeats):
                said = [("user", question.text), ("assistant", f"{question.answer}.")]
                space.observe(said, thread_id=f"asked-{number}", at=question.now)
            for question in history.questions:
                items = assemble(memory, space, question, 2000).items
                shown = {turns.get(item.ref) for item in items if item.outcome == "kept"}
                rows[row].append(len(question.evidence & shown) / len(question.evidence))
    return {row: {OURS: shares} for row, shares in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*SETS, "off-topic", "asked-before"])
    for flag in ("--held-out", "--peers", "--mem0", "--misses"):
        parser.add_argument(flag, action="store_true")
    options, rows = parser.parse_args(), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(f"{folder}/acting.db", embeddings=CachedEncoder()) as memory,
    ):
        for name in options.sets:
            if name == "off-topic":
                rows |= quiet(memory)
            elif name == "asked-before":
                rows |= asked_before(memory)
            else:
                histories = list(SETS[name][0]())[options.held_out :: 2]
                rows[f"{name}, {SETS[name][1]:,} tokens"] = score(name, memory, histories, options)
    report.table(rows)


if __name__ == "__main__":
    main()
