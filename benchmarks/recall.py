"""Evidence recall beside the peers: `python -m benchmarks.recall [--only SET ...] [--mem0]`.

The scorer is fitted on none of LoCoMo, and on none of the pooled LongMemEval that is scored here.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from benchmarks import corpus, datasets, peers, report, situations
from benchmarks.datasets import History, Question
from langmem_ext import Context, ContextNode, Memory, Space
from langmem_ext.text.splitting import split
from langmem_ext.text.tokens import default_counter

OURS = "langmem-ext"
BUDGET = 2000
SETS = {
    "LoCoMo": datasets.locomo,
    "LongMemEval-pooled": lambda: list(datasets.longmemeval_pooled())[1::2],
    "LongMemEval": datasets.longmemeval,
}
Scores = dict[str, dict[str, list[float]]]


def share(question: Question, turns: Iterable[str]) -> float:
    return len(question.evidence.intersection(turns)) / len(question.evidence)


def ask(memory: Memory, space: Space, question: Question, budget: int) -> Context:
    node = ContextNode(memory, budget=budget)
    context = node.assemble([("user", question.text)], user_id=space.name, now=question.now)
    counted = sum(default_counter()(message.text) + 4 for message in context.messages) + 3
    if counted > budget:
        raise SystemExit(f"A prompt of {counted} tokens passed its budget of {budget}.")
    return context


def fitting(ranked: Sequence[dict], budget: int) -> Iterator[str]:
    """A peer fills its budget with bare text: no dates, speakers or question."""
    for message in ranked:
        if (cost := default_counter()(message["content"])) <= budget:
            budget -= cost
            yield message["id"]


def measure(
    memory: Memory,
    history: History,
    space: Space,
    scores: Scores,
    mem0: bool,
) -> None:
    messages = [m | {"chat": chat.id} for chat in history.chats for m in chat.messages]
    by_id = {message["id"]: message for message in messages}
    # A peer has no notion of a speaker, so it gets the name in the text.
    lines = [f"{m['name']}: {m['content']}" if "name" in m else m["content"] for m in messages]
    others = peers.every(lines, memory.embeddings, slow=mem0)
    for question in history.questions:
        found = {
            k: [
                by_id[h.record.message_id]
                for h in space.recall(question.text, k=k, now=question.now)
            ]
            for k in (10, 80)
        }
        rankings = {OURS: found[80]} | {
            name: [messages[i] for i in search(question.text, 200)]
            for name, search in others.items()
        }
        for name, ranked in rankings.items():
            top = found[10] if name == OURS else ranked[:10]
            scores["evidence in the top 10"][name].append(share(question, (m["id"] for m in top)))
            if question.evidence_chats:
                chats = list(dict.fromkeys(message["chat"] for message in ranked))[:5]
                scores["an evidence chat in the first five"][name].append(
                    bool(question.evidence_chats & set(chats))
                )
            if name == OURS:
                prompt = "\n".join(
                    m.text for m in ask(memory, space, question, BUDGET).messages[:-1]
                )
                turns = [turn for turn in question.evidence if _shows(prompt, by_id[turn])]
            else:
                turns = fitting(ranked, BUDGET)
            scores[f"evidence in {BUDGET:,} tokens"][name].append(share(question, turns))


def _shows(prompt: str, turn: dict) -> bool:
    """70% of its word triples must show or, of a turn too long for that, of one passage's."""
    text = turn["content"]
    return any(situations.shows(prompt, text[a:b], 0.7) for a, b in split(text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mem0", action="store_true", help="it is slow to fill")
    parser.add_argument("--only", choices=list(SETS), nargs="+", default=list(SETS)[:2])
    options = parser.parse_args()
    with corpus.open_memory() as memory:
        for name in options.only:
            scores: Scores = defaultdict(lambda: defaultdict(list))
            loaded = corpus.load(memory, SETS[name]())
            for history, space in loaded:
                measure(memory, history, space, scores, options.mem0)
            print(
                f"{name}, {sum(len(h.questions) for h, _ in loaded)} questions, no prompt over "
                "budget\n"
            )
            report.table(scores)


if __name__ == "__main__":
    main()
